//! The velocity rule: one move of a group of particles.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use swarmfit_machine::Buffer;

use crate::layout::Layout;
use crate::random::Cursor;
use crate::real::{Mask, Vector, exp2, splat};
use crate::{Boundary, Draws, Error, Inertia, Real, Strategy, Stream, Topology};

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
#[derive(Clone, Copy)]
pub(crate) struct Flight<'a, T> {
    pub layout: Layout,
    /// The lows and the highs, where there is a box.
    pub walls: [&'a [T]; 2],
    /// g: one point, or with `Rule::guided` one for each particle.
    pub guide: &'a [T],
    pub stream: Stream,
    pub rule: Rule,
    /// ω, or with `Rule::adaptive` β.
    pub inertia: T,
    /// −α·log₂e.
    pub rate: T,
    pub cognitive: T,
    pub social: T,
    pub velocity_limit: T,
}

/// The choices in the innermost loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Rule {
    pub adaptive: bool,
    pub per_dimension: bool,
    pub guided: bool,
    pub limited: bool,
    /// `None` where there is no box: lengths are then relative to 1.
    pub boundary: Option<Boundary>,
}

pub(crate) const TEXTBOOK: Rule = Rule {
    adaptive: false,
    per_dimension: true,
    guided: false,
    limited: false,
    boundary: Some(Boundary::Clip),
};
pub(crate) const TAIW: Rule =
    Rule { adaptive: true, per_dimension: false, boundary: Some(Boundary::Fly), ..TEXTBOOK };

impl<'a, T: Real> Flight<'a, T> {
    /// Move number `iteration`, counted from 1.
    pub fn new(
        strategy: Strategy,
        layout: Layout,
        space: Option<&'a Space<T>>,
        guide: &'a [T],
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
            walls: space.map_or([&[], &[]], |space| [&space.low, &space.high]),
            guide,
            stream: Stream::new(seed, iteration),
            rule: Rule {
                adaptive: shared.is_none(),
                per_dimension: strategy.draws != Draws::PerParticle,
                guided: !matches!(strategy.topology, Topology::Global | Topology::Centroid),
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

    /// The same move with the velocities as they are: only their limit and the walls apply.
    pub fn coasting(self) -> Self {
        let rule = Rule { adaptive: false, per_dimension: false, ..self.rule };
        Self { rule, inertia: T::of(1.0), cognitive: T::of(0.0), social: T::of(0.0), ..self }
    }

    /// Moves the stretch, and returns a bit for each of its particles that is in the box.
    #[inline(always)]
    pub fn fly<S: Simd, const ROWS: bool>(&self, simd: S, stretch: Stretch<T>) -> u32 {
        // The two usual rules get loops of their own, with every choice made at compile time.
        match self.rule {
            TEXTBOOK => self.fly_by::<S, ROWS>(simd, stretch, TEXTBOOK),
            TAIW => self.fly_by::<S, ROWS>(simd, stretch, TAIW),
            rule => self.fly_by::<S, ROWS>(simd, stretch, rule),
        }
    }

    #[inline(always)]
    fn fly_by<S: Simd, const ROWS: bool>(&self, simd: S, stretch: Stretch<T>, rule: Rule) -> u32 {
        let lanes = Vector::<T, S>::LEN;
        let Stretch { positions, velocities, bests, first_particle, first_dimension } = stretch;
        let (dimensions, width) = (self.layout.dimensions, if ROWS { 1 } else { lanes });
        let span = first_dimension..first_dimension + positions.len() / width;
        let guide = match rule.guided {
            true => {
                &self.guide[first_particle / width * self.layout.stride + first_dimension..]
                    [..positions.len()]
            }
            false => &self.guide[span.clone()],
        };
        let (lows, highs) = match rule.boundary {
            Some(_) => (&self.walls[0][span.clone()], &self.walls[1][span]),
            None => self.walls.into(),
        };

        let (first_draw, lane_step) = match rule.per_dimension {
            true => {
                (first_particle * dimensions + first_dimension, if ROWS { 1 } else { dimensions })
            }
            false => (first_particle, usize::from(!ROWS)),
        };
        let mut cursor =
            self.stream.at(T::counters(simd, lane_step as u32)).ahead((2 * first_draw) as u32);
        let mut pulls = self.pulls(cursor);

        let mut inside = Mask::<T, S>::splat(simd, true);
        let state = positions.chunks_exact_mut(lanes).zip(velocities.chunks_exact_mut(lanes));
        for (index, ((position, velocity), best)) in
            state.zip(bests.chunks_exact(lanes)).enumerate()
        {
            let x = Vector::<T, S>::from_slice(simd, position);
            let v = Vector::<T, S>::from_slice(simd, velocity);
            let p = Vector::<T, S>::from_slice(simd, best);
            let g = along_dimensions(simd, ROWS || rule.guided, guide, index);
            let (low, high) = match rule.boundary {
                Some(_) => (
                    along_dimensions(simd, ROWS, lows, index),
                    along_dimensions(simd, ROWS, highs, index),
                ),
                None => (splat::<T, S>(simd, 0.0), splat::<T, S>(simd, 1.0)),
            };
            if rule.per_dimension {
                pulls = self.pulls(cursor);
                cursor = cursor.ahead(if ROWS { 2 * lanes as u32 } else { 2 });
            }

            let inertia = match rule.adaptive {
                true => self.adaptive_inertia(simd, p - x, g - p, high - low),
                false => Vector::<T, S>::splat(simd, self.inertia),
            };
            let mut v = inertia.mul_add(v, pulls[0].mul_add(p - x, pulls[1] * (g - x)));
            if rule.limited {
                let limit = (high - low) * self.velocity_limit;
                v = v.max_precise(-limit).min(limit);
            }

            let boundary = rule.boundary.unwrap_or(Boundary::Fly);
            let (x, v) = meet_walls::<T, S>(boundary, x + v, v, p, [low, high]);
            if rule.boundary == Some(Boundary::Fly) {
                inside &= x.simd_ge(low) & x.simd_le(high);
            }
            x.store_slice(position);
            v.store_slice(velocity);
        }
        if ROWS { u32::from(inside.all_true()) } else { inside.to_bitmask() as u32 }
    }

    /// c1·r1 and c2·r2.
    #[inline(always)]
    fn pulls<S: Simd>(&self, cursor: Cursor<S>) -> [Vector<T, S>; 2] {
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

/// The position and velocity of a particle that would be at `flown`.
#[inline(always)]
fn meet_walls<T: Real, S: Simd>(
    boundary: Boundary,
    flown: Vector<T, S>,
    velocity: Vector<T, S>,
    best: Vector<T, S>,
    [low, high]: [Vector<T, S>; 2],
) -> (Vector<T, S>, Vector<T, S>) {
    if boundary == Boundary::Clip {
        // NaN goes to the wall. x86's `max` does that in one instruction, where others need two.
        let raised = match cfg!(target_arch = "x86_64") {
            true => flown.max(low),
            false => flown.simd_gt(low).select(flown, low),
        };
        let clipped = raised.min(high);
        return (clipped, T::or_zero::<S>(clipped.simd_eq(flown), velocity));
    }
    // ω > 1, or its pole, overflows in the end: start again from the personal best.
    let finite = flown.abs().simd_le(T::of(T::LARGEST_BOUND * 1e3));
    let (x, v) = (finite.select(flown, best), T::or_zero::<S>(finite, velocity));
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
