//! The gradient correlation's derivatives, for any number of parameters, from one rendering.
//!
//! When a camera moves, what lies at the depth w moves in the image by h + e / w, for two flow
//! fields h and e. So a DRR I = ∫μ changes by −(h·∇I + e·∇M), where M = ∫μ / w is its moment.

use fearless_simd::{Level as SimdLevel, dispatch, f32x8, prelude::*};
use rayon::prelude::*;

use crate::rays::Region;
use crate::score::{PatchFit, load};
use crate::{PATCH, Target};

/// A patch's curvature grows with its correlation. Far from the peak that is near 0, and this
/// takes its place, so that steps stay short.
const LEAST_CORRELATION: f32 = 0.1;
/// A patch whose contrast is below this share of its norm is flat, and is passed over.
const FLAT: f32 = 0.15;
/// Rows of patches that are one task.
const TASK: usize = 4;
/// A patch's lines, each with two gradients.
const VALUES: usize = 2 * PATCH * PATCH;

/// [H | e], for a unit change of one parameter: a point at the pixel q = (column, row, 1) and the
/// depth w gains H·q + e / w in homogeneous coordinates.
pub type Motion = [[f32; 4]; 3];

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
    /// The DRR, its moment, and the DRR with the backdrop.
    moving: &'a [f32],
    moment: &'a [f32],
    image: &'a [f32],
    motions: &'a [Motion],
    polarity: f32,
}

impl Linearization {
    pub(crate) fn new(
        simd_level: SimdLevel,
        target: &Target,
        [moving, moment]: [&[f32]; 2],
        shown: &Region,
        motions: &[Motion],
    ) -> Self {
        let image = &mut moving.to_vec();
        target.add_backdrop(image);
        let (columns, region) = (target.shape()[1], target.patches_near(shown));
        let (count, across) = (motions.len(), columns / PATCH);
        let mut fits = vec![PatchFit::default(); image.len() / (PATCH * PATCH)];
        dispatch!(simd_level, simd => for patch in target.patches(&region) {
            let index = patch / columns / PATCH * across + patch % columns / PATCH;
            fits[index] = target.correlate_patch(simd, image, patch);
        });
        let score: f32 = fits.iter().map(|fit| fit.mass * target.emphasized(fit.correlation)).sum();
        let inputs = Inputs { target, moving, moment, image, motions, polarity: score.signum() };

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
        let (target, count, columns) = (self.target, self.motions.len(), self.target.shape()[1]);
        let across = columns / PATCH;
        let mut changes = vec![0.0; count * ((PATCH + 2) * columns + 2)];
        let mut filled_row = None;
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
                self.fill_changes(row, &mut changes);
            }
            self.differentiate(simd, [row, column], fit, &changes, &mut jacobian, &mut out[2..]);
            for (first, a) in jacobian.iter().enumerate() {
                for (b, sum) in jacobian[..=first].iter().zip(&mut products[first * count..]) {
                    let mut dot = S::f32s::splat(simd, 0.0);
                    for (a, b) in a.chunks_exact(S::f32s::LEN).zip(b.chunks_exact(S::f32s::LEN)) {
                        dot =
                            S::f32s::from_slice(simd, a).mul_add(S::f32s::from_slice(simd, b), dot);
                    }
                    *sum += dot;
                }
            }
        }
        products.iter().map(|sum| sum.reduce_sum()).collect()
    }

    /// For each parameter, the DRR's change in a row of patches and in the lines around it.
    /// A spare value at each end lets the first and last columns be differenced.
    #[inline(always)]
    fn fill_changes(&self, top: usize, changes: &mut [f32]) {
        let [rows, columns] = self.target.shape();
        let inner = columns - 2;
        for (motion, changes) in
            self.motions.iter().zip(changes.chunks_mut((PATCH + 2) * columns + 2))
        {
            for (line, out) in changes[1..].chunks_exact_mut(columns).enumerate() {
                let row = (top + line).clamp(2, rows - 1) - 1;
                let at = row * columns + 1;
                let neighbours = [at - 1, at + 1, at - columns, at + columns];
                let [left, right, up, down] = neighbours.map(|at| &self.moving[at..][..inner]);
                let moment = neighbours.map(|at| &self.moment[at..][..inner]);
                let y = row as f32;
                // Halved, since the differences span two pixels.
                let [x_terms, y_terms, z_terms] = motion
                    .map(|[per_x, per_y, one, e]| [per_x, per_y * y + one, e].map(|t| -0.5 * t));
                let inside = &mut out[1..][..inner];
                for n in 0..inner {
                    let x = (n as i32 + 1) as f32;
                    let [hx, hy, hz] = [x_terms, y_terms, z_terms].map(|t| t[0] * x + t[1]);
                    inside[n] = (hx - x * hz) * (right[n] - left[n])
                        + (hy - y * hz) * (down[n] - up[n])
                        + (x_terms[2] - x * z_terms[2]) * (moment[1][n] - moment[0][n])
                        + (y_terms[2] - y * z_terms[2]) * (moment[3][n] - moment[2][n]);
                }
                (out[0], out[columns - 1]) = (out[1], out[inner]);
            }
        }
    }

    /// Writes a patch's derivatives, and the rows whose products are its curvature.
    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
        fit: &PatchFit,
        changes: &[f32],
        jacobian: &mut [[f32; VALUES]],
        derivatives: &mut [f32],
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

        let planes = changes.chunks((PATCH + 2) * columns + 2);
        for ((plane, jacobian), derivative) in planes.zip(jacobian).zip(derivatives) {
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
            *derivative = slope * (with_xray.reduce_sum() - fit.correlation * with_drr);
            // A change of the mean or of the norm leaves the correlation as it is.
            for (line, out) in jacobian.chunks_exact_mut(2 * PATCH).enumerate() {
                let ([.., x, y], [dx, dy]) = (lines[line], differences[line]);
                (x.mul_add(-with_drr, dx - mean_x) * scales[line]).store_slice(&mut out[..PATCH]);
                (y.mul_add(-with_drr, dy - mean_y) * scales[line]).store_slice(&mut out[PATCH..]);
            }
        }
    }
}
