//! The velocity update along the principal axes of the better half of the personal bests.

use fearless_simd::{Level as SimdLevel, dispatch};
use nalgebra::{DMatrix, SymmetricEigen};
use swarmfit_machine::Buffer;

use crate::layout::Layout;
use crate::particle_arrays::{ParticleArrays, Sweep, Values};
use crate::velocity_update::{Rule, VelocityUpdate};
use crate::{Error, Real};

pub(crate) struct PrincipalAxes<T> {
    layout: Layout,
    /// The covariance of those bests, with each dimension scaled by its range, smoothed over
    /// iterations.
    pub covariance: DMatrix<f64>,
    widths: Vec<f64>,
    /// The particles and their neighbourhood bests, scaled to a unit box and rotated onto the axes.
    rotated: ParticleArrays<T>,
    neighbourhood_best: Buffer<T>,
}

impl<T: Real> PrincipalAxes<T> {
    pub fn new(bounds: &[(f64, f64)], layout: Layout) -> Result<Self, Error> {
        Ok(Self {
            layout,
            covariance: DMatrix::zeros(bounds.len(), bounds.len()),
            widths: bounds.iter().map(|(low, high)| high - low).collect(),
            rotated: ParticleArrays::new(layout)?,
            neighbourhood_best: Buffer::zeros(layout.len())?,
        })
    }

    /// Updates the velocities along the axes, and returns the rest of `update`: the velocity limit,
    /// the position update and the bounds.
    pub fn update_velocities<'a>(
        &mut self,
        simd_level: SimdLevel,
        particles: &mut ParticleArrays<T>,
        origin: &[T],
        update: VelocityUpdate<'a, T>,
    ) -> VelocityUpdate<'a, T> {
        let (layout, size) = (self.layout, self.layout.dimensions);
        let axes = self.update_axes(particles, origin);
        let entries = |entry: &dyn Fn(usize, usize) -> f64| {
            (0..size * size).map(|n| T::of(entry(n / size, n % size))).collect::<Vec<_>>()
        };
        let onto_axes = entries(&|axis, d| axes[(d, axis)] * inverse(self.widths[d]));
        let back = entries(&|d, axis| axes[(d, axis)] * self.widths[d]);
        let zeros = vec![T::default(); size];

        let origins = [origin, &zeros, origin];
        for ((to, from), origin) in
            self.rotated.arrays_mut().into_iter().zip(particles.arrays()).zip(origins)
        {
            transform(simd_level, layout, &onto_axes, origin, from, to);
        }
        let one_point = Layout { width: 1, stride: update.neighbourhood_best.len(), ..layout };
        transform(
            simd_level,
            if update.rule.local_best { layout } else { one_point },
            &onto_axes,
            origin,
            update.neighbourhood_best,
            &mut self.neighbourhood_best,
        );

        let rule = Rule { limited: false, boundary: None, ..update.rule };
        let unbounded =
            VelocityUpdate { neighbourhood_best: &self.neighbourhood_best, rule, ..update };
        self.rotated.sweep(Sweep {
            simd_level,
            update: Some(&unbounded),
            values: Values::Later,
            best_value: T::default(),
        });
        transform(
            simd_level,
            layout,
            &back,
            &zeros,
            self.rotated.arrays()[1],
            particles.arrays_mut()[1],
        );
        update.limits_only()
    }

    /// Updates the covariance from the current bests, and returns the axes as columns.
    fn update_axes(&mut self, particles: &ParticleArrays<T>, origin: &[T]) -> DMatrix<f64> {
        let (size, half) = (self.layout.dimensions, self.layout.particles.div_ceil(2));
        let mut points = DMatrix::zeros(size, half);
        let mut point = vec![T::default(); size];
        for (mut column, particle) in points.column_iter_mut().zip(particles.bests().ranking()) {
            self.layout.read(particles.arrays()[2], particle, &mut point);
            (0..size)
                .for_each(|d| column[d] = (point[d] - origin[d]).into() * inverse(self.widths[d]));
        }
        let mean = points.column_mean();
        points.column_iter_mut().for_each(|mut column| column -= &mean);
        // Normalize, or the wide swarm of early iterations would outweigh the current one.
        let extent = points.amax();
        if extent > 0.0 {
            points /= extent;
            let rate = (0.5 * half as f64 / (size * size) as f64).min(0.5);
            let scale = rate / points.norm_squared();
            self.covariance.gemm(scale, &points, &points.transpose(), 1.0 - rate);
        }
        let eigen = SymmetricEigen::try_new(self.covariance.clone(), f64::EPSILON, 100 * size);
        eigen
            .map(|eigen| eigen.eigenvectors)
            .filter(|axes| axes.iter().all(|x| x.is_finite()))
            .unwrap_or_else(|| DMatrix::identity(size, size))
    }
}

/// 1 / `width`, or 0 for a fixed dimension.
fn inverse(width: f64) -> f64 {
    if width > 0.0 { width.recip() } else { 0.0 }
}

/// `matrix`·(point − `origin`) for each point.
fn transform<T: Real>(
    simd_level: SimdLevel,
    layout: Layout,
    matrix: &[T],
    origin: &[T],
    from: &[T],
    to: &mut [T],
) {
    dispatch!(simd_level, _ => match layout.width {
        1 => transform_groups::<T, 1>(layout, matrix, origin, from, to),
        8 => transform_groups::<T, 8>(layout, matrix, origin, from, to),
        _ => transform_groups::<T, 16>(layout, matrix, origin, from, to),
    });
}

#[inline(always)]
fn transform_groups<T: Real, const WIDTH: usize>(
    layout: Layout,
    matrix: &[T],
    origin: &[T],
    from: &[T],
    to: &mut [T],
) {
    for (from, to) in from.chunks_exact(layout.stride).zip(to.chunks_exact_mut(layout.stride)) {
        for (row, out) in matrix.chunks_exact(layout.dimensions).zip(to.as_chunks_mut::<WIDTH>().0)
        {
            let mut sums = [T::default(); WIDTH];
            for ((&entry, &origin), lanes) in
                row.iter().zip(origin).zip(from.as_chunks::<WIDTH>().0)
            {
                for lane in 0..WIDTH {
                    sums[lane] += entry * (lanes[lane] - origin);
                }
            }
            *out = sums;
        }
    }
}
