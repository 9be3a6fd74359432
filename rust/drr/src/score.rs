//! How like an X-ray a DRR is. `score.wgsl` computes the same on a GPU.

use fearless_simd::{Level as SimdLevel, dispatch, f32x8, prelude::*};

use crate::Error;
use crate::rays::Region;

/// The side of a patch, in pixels.
pub const PATCH: usize = 8;
pub const BINS: usize = 16;
const TINY: f32 = 1e-30;

/// A measure of similarity: higher is better, and 0 is what unrelated images get.
///
/// Each reads three planes of the X-ray, (`weight`, `a`, `b`), made so that sums suffice here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// The weighted mean over patches of ρ·(1 − e + e·|ρ|), where the `emphasis` e favours patches
    /// that fit well. (`a`, `b`) is the weighted gradient, which in each patch has the mean 0 and
    /// a norm that makes ρ a correlation.
    GradientCorrelation,
    /// `a` is the weighted, standardized image.
    Correlation,
    /// Σ weight·cos·|cos| of the angle between the gradients. (`a`, `b`) is the unit gradient.
    GradientOrientation,
    /// In nats. `a` is the pixel's bin, below 16.
    MutualInformation,
}

/// An X-ray, readied for one metric. Its weights sum to 1, and are 0 in the outermost pixels.
pub struct Target {
    metric: Metric,
    shape: [usize; 2],
    planes: [Vec<f32>; 3],
    /// Added to the DRR's squared gradient, so that a flat DRR matches nothing.
    floor: f32,
    emphasis: f32,
}

/// A patch of a DRR's gradient, compared with the X-ray's.
#[derive(Clone, Copy, Default)]
pub(crate) struct PatchFit {
    /// The sum of its weights.
    pub mass: f32,
    pub mean: [f32; 2],
    /// Of the gradient less its mean: the weighted norm, without the floor and with it.
    pub contrast: f32,
    pub norm: f32,
    pub correlation: f32,
}

impl Target {
    /// Rows and columns must be multiples of [`PATCH`].
    pub fn new(
        metric: Metric,
        shape: [usize; 2],
        planes: [Vec<f32>; 3],
        floor: f32,
        emphasis: f32,
    ) -> Result<Self, Error> {
        let whole_patches = shape.iter().all(|&side| side > 0 && side % PATCH == 0);
        if !whole_patches || planes.iter().any(|plane| plane.len() != shape[0] * shape[1]) {
            return Err(Error::Shape("target"));
        }
        Ok(Self { metric, shape, planes, floor, emphasis })
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// The score of an image of the target's shape.
    pub fn score(&self, simd_level: SimdLevel, image: &[f32]) -> Result<f32, Error> {
        if image.len() != self.shape[0] * self.shape[1] {
            return Err(Error::Shape("image"));
        }
        Ok(
            dispatch!(simd_level, simd => self.score_with(simd, image, &self.shape.map(|side| 0..side))),
        )
    }

    #[inline(always)]
    pub(crate) fn score_with<S: Simd>(&self, simd: S, image: &[f32], region: &Region) -> f32 {
        match self.metric {
            Metric::GradientCorrelation => {
                let mut score = 0.0;
                for patch in self.patches(region) {
                    let fit = self.correlate_patch(simd, image, patch);
                    score += fit.mass * self.emphasized(fit.correlation);
                }
                score
            }
            Metric::GradientOrientation => self.gradient_orientation(simd, image, region),
            Metric::Correlation => self.correlation(image),
            Metric::MutualInformation => self.mutual_information(image),
        }
    }

    /// The whole patches that have a gradient, if a DRR is 0 outside `shown`.
    pub(crate) fn patches_near(&self, shown: &Region) -> Region {
        [0, 1].map(|axis| {
            let end = (shown[axis].end + 1).next_multiple_of(PATCH).min(self.shape[axis]);
            shown[axis].start.saturating_sub(1) / PATCH * PATCH..end
        })
    }

    /// The index of the first pixel of each patch in `region`.
    pub(crate) fn patches(&self, [rows, columns]: &Region) -> impl Iterator<Item = usize> {
        let width = self.shape[1];
        rows.clone().step_by(PATCH).flat_map(move |row| {
            (row * width + columns.start..row * width + columns.end).step_by(PATCH)
        })
    }

    /// Where each line of a patch starts, but for the image's first and last.
    #[inline(always)]
    pub(crate) fn lines(&self, patch: usize) -> impl Iterator<Item = usize> {
        let [rows, columns] = self.shape;
        (0..PATCH)
            .map(move |row| patch + row * columns)
            .filter(move |at| (columns..(rows - 1) * columns).contains(at))
    }

    /// For one line of a patch: weight, a, b, and the image's two gradients.
    #[inline(always)]
    pub(crate) fn line<S: Simd>(&self, simd: S, image: &[f32], at: usize) -> [f32x8<S>; 5] {
        let (width, [weight, a, b]) = (self.shape[1], &self.planes);
        [
            load(simd, weight, at),
            load(simd, a, at),
            load(simd, b, at),
            load(simd, image, at + 1) - load(simd, image, at - 1),
            load(simd, image, at + width) - load(simd, image, at - width),
        ]
    }

    #[inline(always)]
    pub(crate) fn emphasized(&self, correlation: f32) -> f32 {
        correlation * (1.0 - self.emphasis + self.emphasis * correlation.abs())
    }

    #[inline(always)]
    pub(crate) fn emphasized_slope(&self, correlation: f32) -> f32 {
        1.0 - self.emphasis + 2.0 * self.emphasis * correlation.abs()
    }

    #[inline(always)]
    pub(crate) fn correlate_patch<S: Simd>(
        &self,
        simd: S,
        image: &[f32],
        patch: usize,
    ) -> PatchFit {
        let [mut mass, mut sum_x, mut sum_y, mut energy, mut product] =
            [f32x8::splat(simd, 0.0); 5];
        for at in self.lines(patch) {
            let [weight, a, b, x, y] = self.line(simd, image, at);
            mass += weight;
            sum_x = weight.mul_add(x, sum_x);
            sum_y = weight.mul_add(y, sum_y);
            energy = weight.mul_add(x.mul_add(x, y * y), energy);
            product = a.mul_add(x, b.mul_add(y, product));
        }
        let mass = mass.reduce_sum() + TINY;
        let mean = [sum_x.reduce_sum() / mass, sum_y.reduce_sum() / mass];
        let mean_energy = (mean[0].powi(2) + mean[1].powi(2)) * mass;
        let variation = (energy.reduce_sum() - mean_energy).max(0.0);
        let norm = (variation + self.floor * mass + TINY).sqrt();
        let correlation = product.reduce_sum() / norm;
        PatchFit { mass, mean, contrast: variation.sqrt(), norm, correlation }
    }

    #[inline(always)]
    fn gradient_orientation<S: Simd>(&self, simd: S, image: &[f32], region: &Region) -> f32 {
        let mut score = f32x8::splat(simd, 0.0);
        for patch in self.patches(region) {
            for at in self.lines(patch) {
                let [weight, a, b, x, y] = self.line(simd, image, at);
                let along = a.mul_add(x, b * y);
                score += weight * along * along.abs() / (x.mul_add(x, y * y) + (self.floor + TINY));
            }
        }
        score.reduce_sum()
    }

    /// The weighted mean and variance of the image.
    #[inline(always)]
    fn moments(&self, image: &[f32]) -> (f32, f32) {
        let weights = &self.planes[0];
        let mean = sum_of(weights, image, |weight, pixel| weight * pixel);
        (
            mean,
            sum_of(weights, image, |weight, pixel| weight * (pixel - mean).powi(2))
                + self.floor
                + TINY,
        )
    }

    #[inline(always)]
    fn correlation(&self, image: &[f32]) -> f32 {
        let (mean, variance) = self.moments(image);
        sum_of(&self.planes[1], image, |a, pixel| a * (pixel - mean)) / variance.sqrt()
    }

    #[inline(always)]
    fn mutual_information(&self, image: &[f32]) -> f32 {
        // The image's bins span ±2.5 standard deviations, and share each pixel linearly.
        let (mean, variance) = self.moments(image);
        let (last, scale) = ((BINS - 1) as f32, (BINS - 1) as f32 / (5.0 * variance.sqrt()));
        let mut joint = [[0.0f32; BINS]; BINS];
        for ((weight, bin), pixel) in self.planes[0].iter().zip(&self.planes[1]).zip(image) {
            let position = ((pixel - mean) * scale + last / 2.0).clamp(0.0, last);
            let left = (position as usize).min(BINS - 2);
            let (row, share) = (&mut joint[*bin as usize % BINS], position - left as f32);
            row[left] += weight * (1.0 - share);
            row[left + 1] += weight * share;
        }
        let entropy = |shares: &[f32]| -shares.iter().map(|p| p * (p + TINY).ln()).sum::<f32>();
        let rows = joint.map(|row| row.iter().sum());
        let columns: [f32; BINS] =
            std::array::from_fn(|bin| joint.iter().map(|row| row[bin]).sum());
        entropy(&rows) + entropy(&columns) - entropy(joint.as_flattened())
    }
}

#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, plane: &[f32], at: usize) -> f32x8<S> {
    f32x8::from_slice(simd, &plane[at..at + PATCH])
}

/// Σ term(a, b), in 16 running sums so that it vectorizes.
#[inline(always)]
fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let mut sums = [0.0; 16];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    for (a, b) in a.iter().zip(b) {
        (0..16).for_each(|lane| sums[lane] += term(a[lane], b[lane]));
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f32>()
}
