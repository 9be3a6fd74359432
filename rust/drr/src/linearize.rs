//! The gradient correlation's derivatives, for any number of parameters, from one rendering.
//!
//! When a camera moves, what lies at the depth w moves in the image by h + e / w, for two flow
//! fields h and e. So a DRR I = ∫μ changes by −(h·∇I + e·∇M), where M = ∫μ / w is its moment.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::{Level as SimdLevel, dispatch, f32x8, prelude::*};
use rayon::prelude::*;

use crate::rays::Region;
use crate::score::{PatchFit, load};
use crate::{Distortion, PATCH, Target};

/// A patch's curvature grows with its correlation. Far from the peak that is near 0, and this
/// takes its place, so that steps stay short.
const LEAST_CORRELATION: f32 = 0.1;
/// A patch whose contrast is below this share of its norm is flat, and is passed over.
const FLAT: f32 = 0.15;
/// Rows of patches that are one task.
const TASK: usize = 4;
/// A patch's lines, each with two gradients.
const VALUES: usize = 2 * PATCH * PATCH;

/// What a unit change of one parameter does to the image of one part of the scene.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Motion {
    /// [H | e]: a point at the pixel q = (column, row, 1) and the depth w gains H·q + e / w in
    /// homogeneous coordinates.
    pub camera: [[f32; 4]; 3],
    /// The change of the distortion's strength.
    pub distortion: [f32; 2],
}

/// One rigid part of the scene, rendered.
pub(crate) struct Layer<'a> {
    /// Its DRR, and then the moment. Both are 0 outside `shown`.
    pub planes: Vec<f32>,
    pub shown: Region,
    /// One for each parameter.
    pub motions: &'a [Motion],
}

/// The score near one camera, as a quadratic in the parameters.
pub struct Linearization {
    /// For each patch, row by row: its share of the score, the most that the DRR's own contrast
    /// there would allow, and the share's derivative by each parameter.
    pub patches: Vec<f32>,
    /// The Gauss–Newton estimate of the negated Hessian of the score's magnitude.
    pub curvature: Vec<f32>,
}

struct Inputs<'a> {
    target: &'a Target,
    /// Each layer, with the patches that it reaches.
    layers: Vec<(&'a Layer<'a>, Region)>,
    /// The sum of their DRRs.
    image: &'a [f32],
    distortion: &'a Distortion,
    count: usize,
    polarity: f32,
}

impl Linearization {
    pub(crate) fn new(
        simd_level: SimdLevel,
        target: &Target,
        layers: &[Layer],
        distortion: &Distortion,
    ) -> Self {
        let [rows, columns] = target.shape();
        let mut image = Cow::from(&layers[0].planes[..rows * columns]);
        let mut shown = layers[0].shown.clone();
        for layer in &layers[1..] {
            let lines = layer.shown[0].start * columns..layer.shown[0].end * columns;
            let sums = image.to_mut()[lines.clone()].iter_mut();
            sums.zip(&layer.planes[lines]).for_each(|(sum, pixel)| *sum += pixel);
            for (all, own) in shown.iter_mut().zip(&layer.shown) {
                *all = all.start.min(own.start)..all.end.max(own.end);
            }
        }
        let (image, region) = (&image[..], target.patches_near(&shown));
        let (count, across) = (layers[0].motions.len(), columns / PATCH);
        let mut fits = vec![PatchFit::default(); image.len() / (PATCH * PATCH)];
        dispatch!(simd_level, simd => for patch in target.patches(&region) {
            let index = patch / columns / PATCH * across + patch % columns / PATCH;
            fits[index] = target.correlate_patch(simd, image, patch);
        });
        let score: f32 = fits.iter().map(|fit| fit.mass * target.emphasized(fit.correlation)).sum();
        let layers =
            layers.iter().map(|layer| (layer, target.patches_near(&layer.shown))).collect();
        let inputs = Inputs { target, layers, image, distortion, count, polarity: score.signum() };

        let mut patches = vec![0.0; fits.len() * (2 + count)];
        let tasks = patches.par_chunks_mut(TASK * across * (2 + count));
        let parts: Vec<_> = (tasks.zip(fits.par_chunks(TASK * across)).enumerate())
            .map(|(task, (out, fits))| {
                dispatch!(simd_level, simd => inputs.rows_of_patches(simd, task * TASK * PATCH, fits, out))
            })
            .collect();
        let entry = |n: usize| {
            let (row, column) = (n / count, n % count);
            parts.iter().map(|part| part[row.max(column) * count + row.min(column)]).sum()
        };
        Self { patches, curvature: (0..count * count).map(entry).collect() }
    }
}

impl Inputs<'_> {
    /// Fills `out` for the patches from the row `top` on. Returns their curvature's lower triangle.
    #[inline(always)]
    fn rows_of_patches<S: Simd>(
        &self,
        simd: S,
        top: usize,
        fits: &[PatchFit],
        out: &mut [f32],
    ) -> Vec<f32> {
        let (target, count, columns) = (self.target, self.count, self.target.shape()[1]);
        let across = columns / PATCH;
        let mut changes = vec![0.0; count * ((PATCH + 2) * columns + 2)];
        let mut filled_row = None;
        let (mut spans, mut active) = (vec![0..0; count], vec![]);
        let mut jacobian = vec![[0.0; VALUES]; count];
        let mut products = vec![S::f32s::splat(simd, 0.0); count * count];
        for (index, (fit, out)) in fits.iter().zip(out.chunks_mut(2 + count)).enumerate() {
            let (row, column) = (top + index / across * PATCH, index % across * PATCH);
            if fit.contrast == 0.0 {
                continue;
            }
            out[0] = fit.mass * target.emphasized(fit.correlation);
            out[1] = fit.mass * target.emphasized(fit.contrast / fit.norm);
            if fit.contrast < FLAT * fit.norm {
                continue;
            }
            if filled_row.replace(row) != Some(row) {
                self.fill_changes(row, &mut changes, &mut spans);
            }
            active.clear();
            active.extend((0..count).filter(|&parameter| spans[parameter].contains(&column)));
            let results = (&mut jacobian[..], &mut out[2..]);
            self.differentiate(simd, [row, column], fit, &changes, &active, results);
            for (index, (a, first)) in jacobian.iter().zip(&active).enumerate() {
                for (b, second) in jacobian[..=index].iter().zip(&active) {
                    let mut dot = S::f32s::splat(simd, 0.0);
                    for (a, b) in a.chunks_exact(S::f32s::LEN).zip(b.chunks_exact(S::f32s::LEN)) {
                        dot =
                            S::f32s::from_slice(simd, a).mul_add(S::f32s::from_slice(simd, b), dot);
                    }
                    products[first * count + second] += dot;
                }
            }
        }
        products.iter().map(|sum| sum.reduce_sum()).collect()
    }

    /// For each parameter: the DRR's change in a row of patches and in the lines around it, and the
    /// columns of the patches that change. A spare value at each end lets the first and last
    /// columns be differenced.
    #[inline(always)]
    fn fill_changes(&self, top: usize, changes: &mut [f32], spans: &mut [Range<usize>]) {
        let [rows, columns] = self.target.shape();
        let planes = changes.chunks_mut((PATCH + 2) * columns + 2);
        for (parameter, (changes, span)) in planes.zip(spans).enumerate() {
            if std::mem::replace(span, 0..0).end > 0 {
                changes.fill(0.0);
            }
            for (layer, [down, across]) in &self.layers {
                let motion = &layer.motions[parameter];
                if !down.contains(&top) || across.is_empty() || *motion == Motion::default() {
                    continue;
                }
                let start = if span.end == 0 { across.start } else { span.start.min(across.start) };
                *span = start..span.end.max(across.end);
                let inner = across.start.max(1)..across.end.min(columns - 1);
                for (line, out) in changes[1..].chunks_exact_mut(columns).enumerate() {
                    let row = (top + line).clamp(2, rows - 1) - 1;
                    self.add_change(layer, motion, [row, inner.start], &mut out[inner.clone()]);
                    (out[0], out[columns - 1]) = (out[1], out[columns - 2]);
                }
            }
        }
    }

    /// Adds a layer's change to a run of pixels that starts at (`row`, `first`).
    #[inline(always)]
    fn add_change(
        &self,
        layer: &Layer,
        motion: &Motion,
        [row, first]: [usize; 2],
        out: &mut [f32],
    ) {
        let ([rows, columns], length) = (self.target.shape(), out.len());
        let at = row * columns + first;
        let neighbours = [at - 1, at + 1, at - columns, at + columns];
        let [left, right, up, down] = neighbours.map(|at| &layer.planes[at..][..length]);
        let moment = neighbours.map(|at| &layer.planes[rows * columns + at..][..length]);
        let y = row as f32;
        // Halved, since the differences span two pixels.
        let [x_terms, y_terms, z_terms] = (motion.camera)
            .map(|[per_x, per_y, one, e]| [per_x, per_y * y + one, e].map(|t| -0.5 * t));
        for n in 0..length {
            let x = (n as i32 + first as i32) as f32;
            let [hx, hy, hz] = [x_terms, y_terms, z_terms].map(|t| t[0] * x + t[1]);
            out[n] += (hx - x * hz) * (right[n] - left[n])
                + (hy - y * hz) * (down[n] - up[n])
                + (x_terms[2] - x * z_terms[2]) * (moment[1][n] - moment[0][n])
                + (y_terms[2] - y * z_terms[2]) * (moment[3][n] - moment[2][n]);
        }
        if motion.distortion != [0.0; 2] {
            for n in 0..length {
                let x = (n as i32 + first as i32) as f32;
                let [across, along] = self.distortion.flow(motion.distortion, x, y);
                out[n] -= 0.5 * (across * (right[n] - left[n]) + along * (down[n] - up[n]));
            }
        }
    }

    /// Writes a patch's derivatives by the `active` parameters, and the rows whose products are its curvature.
    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
        fit: &PatchFit,
        changes: &[f32],
        active: &[usize],
        (jacobian, derivatives): (&mut [[f32; VALUES]], &mut [f32]),
    ) {
        let (target, columns) = (self.target, self.target.shape()[1]);
        let (first, zero) = (row * columns + column, f32x8::splat(simd, 0.0));
        // For each line: the weight, the X-ray's gradient, and the DRR's, centred and normalized.
        let mut lines = [[zero; 5]; PATCH];
        for at in target.lines(first) {
            let [weight, a, b, x, y] = target.line(simd, self.image, at);
            let (x, y) =
                ((x - fit.mean[0]) * fit.norm.recip(), (y - fit.mean[1]) * fit.norm.recip());
            lines[(at - first) / columns] = [weight, a, b, x, y];
        }
        let slope = fit.mass * target.emphasized_slope(fit.correlation) / fit.norm;
        let gain = slope * (self.polarity * fit.correlation).max(LEAST_CORRELATION) / fit.norm;
        let mut scales = [zero; PATCH];
        for (scale, line) in scales.iter_mut().zip(&lines) {
            *scale = (line[0] * gain).sqrt();
        }

        for (&parameter, jacobian) in active.iter().zip(jacobian) {
            let plane = &changes[parameter * ((PATCH + 2) * columns + 2)..];
            let mut differences = [[zero; 2]; PATCH];
            let [mut sum_x, mut sum_y, mut with_drr, mut with_xray] = [zero; 4];
            for (line, &[weight, a, b, x, y]) in lines.iter().enumerate() {
                let at = 1 + (line + 1) * columns + column;
                let dx = load(simd, plane, at + 1) - load(simd, plane, at - 1);
                let dy = load(simd, plane, at + columns) - load(simd, plane, at - columns);
                differences[line] = [dx, dy];
                (sum_x, sum_y) = (weight.mul_add(dx, sum_x), weight.mul_add(dy, sum_y));
                with_drr = weight.mul_add(x.mul_add(dx, y * dy), with_drr);
                with_xray = a.mul_add(dx, b.mul_add(dy, with_xray));
            }
            let (mean_x, mean_y) = (sum_x.reduce_sum() / fit.mass, sum_y.reduce_sum() / fit.mass);
            let with_drr = with_drr.reduce_sum();
            derivatives[parameter] = slope * (with_xray.reduce_sum() - fit.correlation * with_drr);
            // A change of the mean or of the norm leaves the correlation as it is.
            for (line, out) in jacobian.chunks_exact_mut(2 * PATCH).enumerate() {
                let ([.., x, y], [dx, dy]) = (lines[line], differences[line]);
                (x.mul_add(-with_drr, dx - mean_x) * scales[line]).store_slice(&mut out[..PATCH]);
                (y.mul_add(-with_drr, dy - mean_y) * scales[line]).store_slice(&mut out[PATCH..]);
            }
        }
    }
}
