//! The velocity and position update for a group of particles.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use swarmfit_machine::Buffer;

use crate::layout::Layout;
use crate::random::Cursor;
use crate::real::{Mask, Vector, exp2, splat};
use crate::{Boundary, Draws, Error, Inertia, Real, Strategy, Stream, Topology};

/// The lower and upper bound of each dimension, padding included.
pub(crate) struct SearchSpace<T> {
    pub low: Buffer<T>,
    pub high: Buffer<T>,
}

impl<T: Real> SearchSpace<T> {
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

/// A group of particles, or part of a long row.
pub(crate) struct Chunk<'a, T> {
    pub positions: &'a mut [T],
    pub velocities: &'a mut [T],
    pub bests: &'a [T],
    pub first_particle: usize,
    pub first_dimension: usize,
}

/// The parameters that all particles share in one iteration.
#[derive(Clone, Copy)]
pub(crate) struct VelocityUpdate<'a, T> {
    pub layout: Layout,
    /// The lower and upper bounds; empty if the search is unbounded.
    pub bounds: [&'a [T]; 2],
    /// g: one point for the swarm, or with `Rule::local_best` one for each particle.
    pub neighbourhood_best: &'a [T],
    pub stream: Stream,
    pub rule: Rule,
    /// The inertia weight ω, or β if `Rule::adaptive` is set.
    pub inertia: T,
    /// −α·log₂e.
    pub rate: T,
    pub cognitive: T,
    pub social: T,
    pub velocity_limit: T,
}

/// The options that the innermost loop branches on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Rule {
    pub adaptive: bool,
    pub per_dimension: bool,
    pub local_best: bool,
    pub limited: bool,
    /// `None` if the search is unbounded: the range of each dimension then counts as 1.
    pub boundary: Option<Boundary>,
}

pub(crate) const TEXTBOOK: Rule = Rule {
    adaptive: false,
    per_dimension: true,
    local_best: false,
    limited: false,
    boundary: Some(Boundary::Clip),
};
pub(crate) const TAIW: Rule =
    Rule { adaptive: true, per_dimension: false, boundary: Some(Boundary::Fly), ..TEXTBOOK };

impl<'a, T: Real> VelocityUpdate<'a, T> {
    /// The update for `iteration`, counted from 1.
    pub fn new(
        strategy: Strategy,
        layout: Layout,
        space: Option<&'a SearchSpace<T>>,
        neighbourhood_best: &'a [T],
        seed: u64,
        iteration: u64,
        progress: f64,
    ) -> Self {
        let shared = strategy.inertia.shared(seed, iteration, progress);
        let (alpha, inertia) = match strategy.inertia {
            Inertia::Adaptive { alpha, beta } => (alpha, beta),
            _ => (0.0, shared.unwrap_or_default()),
        };
        Self {
            layout,
            bounds: space.map_or([&[], &[]], |space| [&space.low, &space.high]),
            neighbourhood_best,
            stream: Stream::new(seed, iteration),
            rule: Rule {
                adaptive: shared.is_none(),
                per_dimension: strategy.draws != Draws::PerParticle,
                local_best: !matches!(strategy.topology, Topology::Global | Topology::Centroid),
                limited: strategy.velocity_limit.is_some(),
                boundary: space.map(|_| strategy.boundary),
            },
            inertia: T::of(inertia),
            rate: T::of(-alpha * LOG2_E),
            cognitive: T::of(strategy.cognitive.at(progress)),
            social: T::of(strategy.social.at(progress)),
            velocity_limit: T::of(strategy.velocity_limit.unwrap_or_default()),
        }
    }

    /// An update that keeps the velocities, and applies only the velocity limit and the bounds.
    pub fn limits_only(self) -> Self {
        let rule = Rule { adaptive: false, per_dimension: false, ..self.rule };
        Self { rule, inertia: T::of(1.0), cognitive: T::of(0.0), social: T::of(0.0), ..self }
    }

    /// Moves the chunk, and returns a bit for each of its particles that is within the bounds.
    #[inline(always)]
    pub fn step<S: Simd, const ROWS: bool>(&self, simd: S, chunk: Chunk<T>) -> u32 {
        // The two common rules get their own loops, so that their branches are resolved at compile
        // time.
        match self.rule {
            TEXTBOOK => self.step_with::<S, ROWS>(simd, chunk, TEXTBOOK),
            TAIW => self.step_with::<S, ROWS>(simd, chunk, TAIW),
            rule => self.step_with::<S, ROWS>(simd, chunk, rule),
        }
    }

    #[inline(always)]
    fn step_with<S: Simd, const ROWS: bool>(&self, simd: S, chunk: Chunk<T>, rule: Rule) -> u32 {
        let lanes = Vector::<T, S>::LEN;
        let Chunk { positions, velocities, bests, first_particle, first_dimension } = chunk;
        let (dimensions, width) = (self.layout.dimensions, if ROWS { 1 } else { lanes });
        let span = first_dimension..first_dimension + positions.len() / width;
        let neighbourhood_best = match rule.local_best {
            true => {
                &self.neighbourhood_best
                    [first_particle / width * self.layout.stride + first_dimension..]
                    [..positions.len()]
            }
            false => &self.neighbourhood_best[span.clone()],
        };
        let (lows, highs) = match rule.boundary {
            Some(_) => (&self.bounds[0][span.clone()], &self.bounds[1][span]),
            None => self.bounds.into(),
        };

        let (first_draw, lane_step) = match rule.per_dimension {
            true => {
                (first_particle * dimensions + first_dimension, if ROWS { 1 } else { dimensions })
            }
            false => (first_particle, usize::from(!ROWS)),
        };
        let mut cursor =
            self.stream.at(T::counters(simd, lane_step as u32)).ahead((2 * first_draw) as u32);
        let mut accelerations = self.accelerations(cursor);

        let mut inside = Mask::<T, S>::splat(simd, true);
        let state = positions.chunks_exact_mut(lanes).zip(velocities.chunks_exact_mut(lanes));
        for (index, ((position, velocity), best)) in
            state.zip(bests.chunks_exact(lanes)).enumerate()
        {
            let x = Vector::<T, S>::from_slice(simd, position);
            let v = Vector::<T, S>::from_slice(simd, velocity);
            let p = Vector::<T, S>::from_slice(simd, best);
            let g = along_dimensions(simd, ROWS || rule.local_best, neighbourhood_best, index);
            let (low, high) = match rule.boundary {
                Some(_) => (
                    along_dimensions(simd, ROWS, lows, index),
                    along_dimensions(simd, ROWS, highs, index),
                ),
                None => (splat::<T, S>(simd, 0.0), splat::<T, S>(simd, 1.0)),
            };
            if rule.per_dimension {
                accelerations = self.accelerations(cursor);
                cursor = cursor.ahead(if ROWS { 2 * lanes as u32 } else { 2 });
            }

            let inertia = match rule.adaptive {
                true => self.adaptive_inertia(simd, p - x, g - p, high - low),
                false => Vector::<T, S>::splat(simd, self.inertia),
            };
            let mut v =
                inertia.mul_add(v, accelerations[0].mul_add(p - x, accelerations[1] * (g - x)));
            if rule.limited {
                let limit = (high - low) * self.velocity_limit;
                v = v.max_precise(-limit).min(limit);
            }

            let boundary = rule.boundary.unwrap_or(Boundary::Fly);
            let (x, v) = apply_boundary::<T, S>(boundary, x + v, v, p, [low, high]);
            if rule.boundary == Some(Boundary::Fly) {
                inside &= x.simd_ge(low) & x.simd_le(high);
            }
            x.store_slice(position);
            v.store_slice(velocity);
        }
        if ROWS { u32::from(inside.all_true()) } else { inside.to_bitmask() as u32 }
    }

    /// The random acceleration coefficients, c1·r1 and c2·r2.
    #[inline(always)]
    fn accelerations<S: Simd>(&self, cursor: Cursor<S>) -> [Vector<T, S>; 2] {
        let [r1, r2] = T::draw(cursor);
        [r1 * self.cognitive, r2 * self.social]
    }

    #[inline(always)]
    fn adaptive_inertia<S: Simd>(
        &self,
        simd: S,
        to_own_best: Vector<T, S>,
        between_bests: Vector<T, S>,
        width: Vector<T, S>,
    ) -> Vector<T, S> {
        let epsilon = width.mul_add(T::of(T::ISA_EPSILON), T::of(T::TINY));
        let isa = to_own_best.abs() / (between_bests.abs() + epsilon);
        let odds = exp2::<T, S>(simd, isa * self.rate) * self.inertia;
        odds / (odds + T::of(1.0))
    }
}

/// Applies the boundary handling to a particle at `moved`, and returns its position and velocity.
#[inline(always)]
fn apply_boundary<T: Real, S: Simd>(
    boundary: Boundary,
    moved: Vector<T, S>,
    velocity: Vector<T, S>,
    best: Vector<T, S>,
    [low, high]: [Vector<T, S>; 2],
) -> (Vector<T, S>, Vector<T, S>) {
    if boundary == Boundary::Clip {
        // NaN goes to the lower bound. x86's `max` does that in one instruction; others need two.
        let raised = match cfg!(target_arch = "x86_64") {
            true => moved.max(low),
            false => moved.simd_gt(low).select(moved, low),
        };
        let clipped = raised.min(high);
        return (clipped, T::or_zero::<S>(clipped.simd_eq(moved), velocity));
    }
    // With ω > 1, or at the pole of the adaptive ω, the position eventually overflows. It then
    // restarts from the personal best.
    let finite = moved.abs().simd_le(T::of(T::LARGEST_BOUND * 1e3));
    let (x, v) = (finite.select(moved, best), T::or_zero::<S>(finite, velocity));
    if boundary == Boundary::Fly {
        return (x, v);
    }
    let width = high - low;
    let period = if boundary == Boundary::Reflect { width + width } else { width };
    let along = (x - low) - ((x - low) / period).floor() * period;
    let (inside, returning) = (x.simd_ge(low) & x.simd_le(high), along.simd_gt(width));
    let folded = (low + returning.select(period - along, along)).max_precise(low).min(high);
    (inside.select(x, folded), (returning & !inside).select(-v, v))
}
