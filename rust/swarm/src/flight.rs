//! The velocity rule: one move of a group of particles.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use swarmfit_machine::Buffer;

use crate::layout::Layout;
use crate::real::{Mask, Vector, exp2, splat};
use crate::{Boundary, Draws, Error, Inertia, Real, Settings, Stream};

/// The box, with a number for each padded dimension.
pub(crate) struct Space<T> {
    pub low: Buffer<T>,
    pub high: Buffer<T>,
}

impl<T: Real> Space<T> {
    /// Rounds inwards, so that no `f32` point lies outside the bounds as they were given.
    pub fn new(bounds: &[(f64, f64)], layout: Layout) -> Result<Self, Error> {
        let mut low = Buffer::zeros(layout.padded_dimensions())?;
        let mut high = Buffer::zeros(layout.padded_dimensions())?;
        for (dimension, &(from, to)) in bounds.iter().enumerate() {
            let inner = (T::at_least(from), -T::at_least(-to));
            (low[dimension], high[dimension]) =
                if inner.0 <= inner.1 { inner } else { (T::of(from), T::of(from)) };
        }
        Ok(Self { low, high })
    }

    pub fn nearest(&self, dimension: usize, x: f64) -> T {
        T::of(x.clamp(self.low[dimension].into(), self.high[dimension].into()))
    }
}

/// The entries of a per-dimension array that match vector number `vector` of a group.
#[inline(always)]
pub(crate) fn along_dimensions<T: Real, S: Simd>(
    simd: S,
    rows: bool,
    values: &[T],
    vector: usize,
) -> Vector<T, S> {
    let lanes = Vector::<T, S>::LEN;
    if rows {
        Vector::<T, S>::from_slice(simd, &values[vector * lanes..][..lanes])
    } else {
        Vector::<T, S>::splat(simd, values[vector])
    }
}

/// A group, or a stretch of a long row.
pub(crate) struct Stretch<'a, T> {
    pub positions: &'a mut [T],
    pub velocities: &'a mut [T],
    pub bests: &'a [T],
    pub first_particle: usize,
    pub first_dimension: usize,
}

/// What all particles share in one move.
pub(crate) struct Flight<'a, T> {
    layout: Layout,
    space: &'a Space<T>,
    leader: &'a [T],
    stream: Stream,
    boundary: Boundary,
    draws: Draws,
    inertia: Weight<T>,
    cognitive: T,
    social: T,
}

#[derive(Clone, Copy)]
enum Weight<T> {
    Fixed(T),
    Adaptive { rate: T, beta: T },
}

impl<'a, T: Real> Flight<'a, T> {
    /// Move number `iteration`, counted from 1.
    pub fn new(
        settings: &Settings,
        layout: Layout,
        space: &'a Space<T>,
        leader: &'a [T],
        seed: u64,
        iteration: u64,
    ) -> Self {
        let strategy = settings.strategy;
        let progress = iteration as f64 / settings.iterations as f64;
        Self {
            layout,
            space,
            leader,
            stream: Stream::new(seed, iteration),
            boundary: strategy.boundary,
            draws: strategy.draws,
            inertia: match strategy.inertia {
                Inertia::Scheduled(schedule) => Weight::Fixed(T::of(schedule.at(progress))),
                Inertia::Adaptive { alpha, beta } => {
                    Weight::Adaptive { rate: T::of(-alpha * LOG2_E), beta: T::of(beta) }
                }
            },
            cognitive: T::of(strategy.cognitive.at(progress)),
            social: T::of(strategy.social.at(progress)),
        }
    }

    /// Moves the stretch, and returns a bit for each of its particles that is in the box.
    #[inline(always)]
    pub fn fly<S: Simd, const ROWS: bool>(&self, simd: S, stretch: Stretch<T>) -> u32 {
        let lanes = Vector::<T, S>::LEN;
        let Stretch { positions, velocities, bests, first_particle, first_dimension } = stretch;
        let dimensions = self.layout.dimensions;
        let span =
            first_dimension..first_dimension + positions.len() / if ROWS { 1 } else { lanes };
        let leader = &self.leader[span.clone()];
        let (lows, highs) = (&self.space.low[span.clone()], &self.space.high[span]);

        let per_dimension = self.draws == Draws::PerDimension;
        let (first_draw, lane_step) = match per_dimension {
            true => {
                (first_particle * dimensions + first_dimension, if ROWS { 1 } else { dimensions })
            }
            false => (first_particle, usize::from(!ROWS)),
        };
        let mut counters = T::counters(simd, lane_step as u32) + (2 * first_draw) as u32;
        let mut pulls = self.pulls::<S>(counters);

        let mut inside = Mask::<T, S>::splat(simd, true);
        let state = positions.chunks_exact_mut(lanes).zip(velocities.chunks_exact_mut(lanes));
        for (index, ((position, velocity), best)) in
            state.zip(bests.chunks_exact(lanes)).enumerate()
        {
            let x = Vector::<T, S>::from_slice(simd, position);
            let v = Vector::<T, S>::from_slice(simd, velocity);
            let p = Vector::<T, S>::from_slice(simd, best);
            let g = along_dimensions(simd, ROWS, leader, index);
            let low = along_dimensions(simd, ROWS, lows, index);
            let high = along_dimensions(simd, ROWS, highs, index);
            if per_dimension && index > 0 {
                counters += if ROWS { 2 * lanes as u32 } else { 2 };
                pulls = self.pulls::<S>(counters);
            }

            let inertia = self.inertia(simd, p - x, g - p, high - low);
            let v = inertia.mul_add(v, pulls[0].mul_add(p - x, pulls[1] * (g - x)));
            let flown = x + v;

            let (x, unhindered) = match self.boundary {
                Boundary::Clip => {
                    let clipped = flown.max_precise(low).min(high);
                    (clipped, clipped.simd_eq(flown))
                }
                Boundary::Fly => {
                    // ω > 1, or its pole, overflows in the end: start again from the personal best.
                    let finite = flown.abs().simd_le(T::of(T::LARGEST_BOUND * 1e3));
                    let x = finite.select(flown, p);
                    inside &= x.simd_ge(low) & x.simd_le(high);
                    (x, finite)
                }
            };
            x.store_slice(position);
            unhindered.select(v, splat::<T, S>(simd, 0.0)).store_slice(velocity);
        }
        if ROWS { u32::from(inside.all_true()) } else { inside.to_bitmask() as u32 }
    }

    /// c1·r1 and c2·r2.
    #[inline(always)]
    fn pulls<S: Simd>(&self, counters: S::u32s) -> [Vector<T, S>; 2] {
        let [r1, r2] = T::draw::<S>(self.stream, counters);
        [r1 * self.cognitive, r2 * self.social]
    }

    #[inline(always)]
    fn inertia<S: Simd>(
        &self,
        simd: S,
        to_own_best: Vector<T, S>,
        between_bests: Vector<T, S>,
        width: Vector<T, S>,
    ) -> Vector<T, S> {
        match self.inertia {
            Weight::Fixed(weight) => Vector::<T, S>::splat(simd, weight),
            Weight::Adaptive { rate, beta } => {
                let epsilon = width.mul_add(T::of(T::ISA_EPSILON), T::of(T::TINY));
                let isa = to_own_best.abs() / (between_bests.abs() + epsilon);
                let odds = exp2::<T, S>(simd, isa * rate) * beta;
                odds / (odds + T::of(1.0))
            }
        }
    }
}
