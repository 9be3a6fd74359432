//! The velocity rule along the principal axes of the better half's bests.

use fearless_simd::{Level, dispatch};
use nalgebra::{DMatrix, SymmetricEigen};
use swarmfit_machine::Buffer;

use crate::flight::{Flight, Rule};
use crate::flock::{Flock, Sweep, Values};
use crate::layout::Layout;
use crate::{Error, Real};

pub(crate) struct Frame<T> {
    layout: Layout,
    /// Of points that are measured in widths of the box, smoothed over the moves.
    pub covariance: DMatrix<f64>,
    widths: Vec<f64>,
    /// The flock, its guides and a unit box, as seen along the axes.
    turned: Flock<T>,
    guides: Buffer<T>,
}

impl<T: Real> Frame<T> {
    pub fn new(bounds: &[(f64, f64)], layout: Layout) -> Result<Self, Error> {
        Ok(Self {
            layout,
            covariance: DMatrix::zeros(bounds.len(), bounds.len()),
            widths: bounds.iter().map(|(low, high)| high - low).collect(),
            turned: Flock::new(layout)?,
            guides: Buffer::zeros(layout.len())?,
        })
    }

    /// Gives the flock the velocities of `flight`, and returns what is left of the move.
    pub fn steer<'a>(
        &mut self,
        level: Level,
        flock: &mut Flock<T>,
        origin: &[T],
        flight: Flight<'a, T>,
    ) -> Flight<'a, T> {
        let (layout, size) = (self.layout, self.layout.dimensions);
        let axes = self.learn(flock, origin);
        let entries = |entry: &dyn Fn(usize, usize) -> f64| {
            (0..size * size).map(|n| T::of(entry(n / size, n % size))).collect::<Vec<_>>()
        };
        let onto_axes = entries(&|axis, d| axes[(d, axis)] * inverse(self.widths[d]));
        let back = entries(&|d, axis| axes[(d, axis)] * self.widths[d]);
        let zeros = vec![T::default(); size];

        let origins = [origin, &zeros, origin];
        for ((to, from), origin) in
            self.turned.arrays_mut().into_iter().zip(flock.arrays()).zip(origins)
        {
            turn(level, layout, &onto_axes, origin, from, to);
        }
        let one_point = Layout { width: 1, stride: flight.guide.len(), ..layout };
        turn(
            level,
            if flight.rule.guided { layout } else { one_point },
            &onto_axes,
            origin,
            flight.guide,
            &mut self.guides,
        );

        let rule = Rule { limited: false, boundary: None, ..flight.rule };
        let free = Flight { guide: &self.guides, rule, ..flight };
        self.turned.sweep(Sweep {
            level,
            flight: Some(&free),
            values: Values::Later,
            record: T::default(),
        });
        turn(level, layout, &back, &zeros, self.turned.arrays()[1], flock.arrays_mut()[1]);
        flight.coasting()
    }

    /// Takes in the bests as they are now, and returns the axes as columns.
    fn learn(&mut self, flock: &Flock<T>, origin: &[T]) -> DMatrix<f64> {
        let (size, half) = (self.layout.dimensions, self.layout.particles.div_ceil(2));
        let mut points = DMatrix::zeros(size, half);
        let mut point = vec![T::default(); size];
        for (mut column, particle) in points.column_iter_mut().zip(flock.bests().ranking()) {
            self.layout.read(flock.arrays()[2], particle, &mut point);
            (0..size)
                .for_each(|d| column[d] = (point[d] - origin[d]).into() * inverse(self.widths[d]));
        }
        let mean = points.column_mean();
        points.column_iter_mut().for_each(|mut column| column -= &mean);
        // Only the shape counts: else the wide swarm of long ago would outweigh today's.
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

/// 0 for a dimension that is held fixed.
fn inverse(width: f64) -> f64 {
    if width > 0.0 { width.recip() } else { 0.0 }
}

/// `matrix`·(point − `origin`) for each point.
fn turn<T: Real>(
    level: Level,
    layout: Layout,
    matrix: &[T],
    origin: &[T],
    from: &[T],
    to: &mut [T],
) {
    dispatch!(level, _ => match layout.width {
        1 => turn_groups::<T, 1>(layout, matrix, origin, from, to),
        8 => turn_groups::<T, 8>(layout, matrix, origin, from, to),
        _ => turn_groups::<T, 16>(layout, matrix, origin, from, to),
    });
}

#[inline(always)]
fn turn_groups<T: Real, const WIDTH: usize>(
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
