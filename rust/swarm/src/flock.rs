//! The particles' arrays, and one sweep over them: on one thread, or split among several.

use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;
use swarmfit_machine::{Buffer, with_threads};

use crate::flight::{Flight, Stretch, TAIW, TEXTBOOK};
use crate::functions::Objective;
use crate::layout::Layout;
use crate::real::{Mask, Vector};
use crate::{Error, Real};

/// Numbers in one thread's share of work: some tens of microseconds, well above a hand-over.
const SHARE: usize = 1 << 15;

/// Where a sweep gets the particles' values.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a, T> {
    /// From a later sweep.
    Later,
    Native(&'a Objective<T>),
    /// One for each lane of each group.
    Given(&'a [T]),
}

/// What a sweep does to each group: move it, then take its values, either or both.
#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a, T> {
    pub level: Level,
    pub flight: Option<&'a Flight<'a, T>>,
    pub values: Values<'a, T>,
    /// A particle takes the lead with a value below this.
    pub record: T,
}

/// What a sweep found.
#[derive(Clone, Copy)]
pub(crate) struct Tally<T> {
    pub evaluations: u64,
    pub record: T,
    pub new_leader: Option<usize>,
}

impl<T: Real> Tally<T> {
    /// Ties go to `self`, which has the lower indices.
    fn then(self, later: Self) -> Self {
        let best = if later.record < self.record { later } else { self };
        Self { evaluations: self.evaluations + later.evaluations, ..best }
    }
}

/// The personal bests, and a value for each.
#[derive(Clone, Copy)]
pub(crate) struct Bests<'a, T> {
    pub points: &'a [T],
    pub values: &'a [T],
}

impl<T: Real> Bests<'_, T> {
    /// The particles, the one with the lowest value first.
    pub fn ranking(self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.values.len()).collect();
        order.sort_by(|&a, &b| self.values[a].into().total_cmp(&self.values[b].into()));
        order
    }
}

pub(crate) struct Flock<T> {
    layout: Layout,
    /// Positions, velocities and personal bests: one allocation, which fails at once if too large.
    arrays: Buffer<T>,
    pub best_values: Buffer<T>,
    /// For each group, a bit for each particle that needs a value.
    pub waiting: Vec<u32>,
}

impl<T: Real> Flock<T> {
    pub fn new(layout: Layout) -> Result<Self, Error> {
        let arrays = Buffer::zeros(3 * layout.len())?;
        let mut best_values = Buffer::zeros(layout.groups() * layout.width)?;
        best_values.fill(T::of(f64::INFINITY));
        let waiting = (0..layout.groups()).map(|group| layout.occupied(group)).collect();
        Ok(Self { layout, arrays, best_values, waiting })
    }

    /// Positions, velocities and personal bests.
    pub fn arrays(&self) -> [&[T]; 3] {
        let len = self.layout.len();
        [0, 1, 2].map(|array| &self.arrays[array * len..][..len])
    }

    pub fn arrays_mut(&mut self) -> [&mut [T]; 3] {
        thirds(&mut self.arrays)
    }

    /// The particles that need a value, in order.
    pub fn waiting_particles(&self) -> impl Iterator<Item = usize> {
        let width = self.layout.width;
        self.waiting.iter().enumerate().flat_map(move |(group, bits)| {
            (0..width)
                .filter(move |lane| bits >> lane & 1 == 1)
                .map(move |lane| group * width + lane)
        })
    }

    pub fn waiting_count(&self) -> usize {
        self.waiting.iter().map(|bits| bits.count_ones() as usize).sum()
    }

    /// Lets only the first `count` waiting particles wait on.
    pub fn limit_waiting(&mut self, count: usize) {
        let mut left = count;
        for bits in &mut self.waiting {
            while bits.count_ones() as usize > left {
                *bits ^= 1 << bits.ilog2();
            }
            left -= bits.count_ones() as usize;
        }
    }

    pub fn bests(&self) -> Bests<'_, T> {
        Bests { points: self.arrays()[2], values: &self.best_values[..self.layout.particles] }
    }

    /// Whether a sweep is worth several threads.
    pub fn is_large(&self) -> bool {
        is_large(self.layout.len())
    }

    pub fn sweep(&mut self, sweep: Sweep<T>) -> Tally<T> {
        let [positions, velocities, bests] = thirds(&mut self.arrays);
        let all = Groups {
            layout: self.layout,
            first: 0,
            positions,
            velocities,
            bests,
            best_values: &mut self.best_values,
            waiting: &mut self.waiting,
        };
        all.sweep_all(sweep)
    }
}

fn is_large(numbers: usize) -> bool {
    numbers >= 2 * SHARE
}

fn thirds<T>(arrays: &mut [T]) -> [&mut [T]; 3] {
    let (first, rest) = arrays.split_at_mut(arrays.len() / 3);
    let (second, third) = rest.split_at_mut(first.len());
    [first, second, third]
}

/// Consecutive groups of a flock.
pub(crate) struct Groups<'a, T> {
    pub layout: Layout,
    pub first: usize,
    pub positions: &'a mut [T],
    pub velocities: &'a mut [T],
    pub bests: &'a mut [T],
    pub best_values: &'a mut [T],
    pub waiting: &'a mut [u32],
}

impl<T: Real> Groups<'_, T> {
    pub fn sweep_all(self, sweep: Sweep<T>) -> Tally<T> {
        match is_large(self.positions.len()) {
            true => with_threads(|| self.share_out(sweep)),
            false => self.sweep(sweep),
        }
    }

    /// Splits across particles, then across the dimensions of a long row.
    fn share_out(mut self, sweep: Sweep<T>) -> Tally<T> {
        if !is_large(self.positions.len()) {
            return self.sweep(sweep);
        }
        if self.waiting.len() > 1 {
            let (left, right) = self.halves();
            let (left, right) = rayon::join(|| left.share_out(sweep), || right.share_out(sweep));
            return left.then(right);
        }
        if let Some(flight) = sweep.flight {
            self.fly_long_row(sweep.level, flight);
        }
        self.sweep(Sweep { flight: None, ..sweep })
    }

    fn halves(self) -> (Self, Self) {
        let Self { layout, first, .. } = self;
        let groups = self.waiting.len() / 2;
        let positions = self.positions.split_at_mut(groups * layout.stride);
        let velocities = self.velocities.split_at_mut(groups * layout.stride);
        let bests = self.bests.split_at_mut(groups * layout.stride);
        let best_values = self.best_values.split_at_mut(groups * layout.width);
        let waiting = self.waiting.split_at_mut(groups);
        macro_rules! half {
            ($side:tt, $first:expr) => {
                Self {
                    layout,
                    first: $first,
                    positions: positions.$side,
                    velocities: velocities.$side,
                    bests: bests.$side,
                    best_values: best_values.$side,
                    waiting: waiting.$side,
                }
            };
        }
        (half!(0, first), half!(1, first + groups))
    }

    fn fly_long_row(&mut self, level: Level, flight: &Flight<T>) {
        let first_particle = self.first;
        let stretches = (
            self.positions.par_chunks_mut(SHARE),
            self.velocities.par_chunks_mut(SHARE),
            self.bests.par_chunks(SHARE),
        );
        self.waiting[0] = stretches
            .into_par_iter()
            .enumerate()
            .map(|(index, (positions, velocities, bests))| {
                let first_dimension = index * SHARE;
                let stretch =
                    Stretch { positions, velocities, bests, first_particle, first_dimension };
                dispatch!(level, simd => flight.fly::<_, true>(simd, stretch))
            })
            .reduce(|| 1, |a, b| a & b);
    }

    fn sweep(self, sweep: Sweep<T>) -> Tally<T> {
        if self.layout.is_rows() {
            dispatch!(sweep.level, simd => self.sweep_with::<_, true>(simd, sweep))
        } else {
            dispatch!(sweep.level, simd => self.sweep_tiles(simd, sweep))
        }
    }

    /// A tile is little work, so with the usual rules all that tiles share is set up before them.
    #[inline(always)]
    fn sweep_tiles<S: Simd>(self, simd: S, sweep: Sweep<T>) -> Tally<T> {
        macro_rules! known {
            ($flight:ident, $rule:ident) => {{
                let flight = Some(&Flight { rule: $rule, ..*$flight });
                self.sweep_with::<S, false>(simd, Sweep { flight, ..sweep })
            }};
        }
        match sweep.flight {
            Some(flight) if flight.rule == TEXTBOOK => known!(flight, TEXTBOOK),
            Some(flight) if flight.rule == TAIW => known!(flight, TAIW),
            _ => self.sweep_with::<S, false>(simd, sweep),
        }
    }

    /// Moves, evaluates and remembers each group in turn, while it is in the nearest cache.
    #[inline(always)]
    fn sweep_with<S: Simd, const ROWS: bool>(self, simd: S, sweep: Sweep<T>) -> Tally<T> {
        let lanes = Vector::<T, S>::LEN;
        let (stride, width) = (self.layout.stride, if ROWS { 1 } else { lanes });
        let mut tally = Tally { evaluations: 0, record: sweep.record, new_leader: None };
        for (index, waiting) in self.waiting.iter_mut().enumerate() {
            let first_particle = (self.first + index) * width;
            let positions = &mut self.positions[index * stride..][..stride];
            let bests = &mut self.bests[index * stride..][..stride];
            if let Some(flight) = sweep.flight {
                let velocities = &mut self.velocities[index * stride..][..stride];
                let stretch =
                    Stretch { positions, velocities, bests, first_particle, first_dimension: 0 };
                *waiting =
                    flight.fly::<S, ROWS>(simd, stretch) & self.layout.occupied(self.first + index);
            }
            let values = match sweep.values {
                Values::Later => continue,
                _ if *waiting == 0 => continue,
                Values::Native(objective) => objective.values(simd, positions),
                Values::Given(values) => {
                    along_particles::<T, S, ROWS>(simd, &values[first_particle..])
                }
            };
            tally.evaluations += u64::from(waiting.count_ones());
            let evaluated = match ROWS {
                true => Mask::<T, S>::splat(simd, true),
                false => Mask::<T, S>::from_bitmask(simd, u64::from(*waiting)),
            };
            *waiting = 0;

            // NaN compares false, so it never becomes a best.
            let best_values = &mut self.best_values[index * width..][..width];
            let before = along_particles::<T, S, ROWS>(simd, best_values);
            let improved = values.simd_lt(before) & evaluated;
            // For a tile, a branch that is hard to predict costs more than the blend.
            if ROWS && improved.all_false() {
                continue;
            }
            let after = improved.select(values, before);
            best_values.copy_from_slice(&after.as_slice()[..width]);
            for (best, position) in bests.chunks_exact_mut(lanes).zip(positions.chunks_exact(lanes))
            {
                let x = Vector::<T, S>::from_slice(simd, position);
                improved.select(x, Vector::<T, S>::from_slice(simd, best)).store_slice(best);
            }
            if after.simd_lt(tally.record).any_true() {
                for (lane, &value) in best_values.iter().enumerate() {
                    if value < tally.record {
                        (tally.record, tally.new_leader) = (value, Some(first_particle + lane));
                    }
                }
            }
        }
        tally
    }
}

/// The first entries of a per-particle array, as they match the lanes of a group.
#[inline(always)]
fn along_particles<T: Real, S: Simd, const ROWS: bool>(simd: S, values: &[T]) -> Vector<T, S> {
    if ROWS {
        Vector::<T, S>::splat(simd, values[0])
    } else {
        Vector::<T, S>::from_slice(simd, &values[..Vector::<T, S>::LEN])
    }
}
