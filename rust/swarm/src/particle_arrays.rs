//! The particles' arrays, and a sweep over them on one or several threads.

use fearless_simd::{Level as SimdLevel, dispatch, prelude::*};
use rayon::prelude::*;
use swarmfit_machine::{Buffer, with_threads};

use crate::functions::Objective;
use crate::layout::Layout;
use crate::real::{Mask, Vector};
use crate::velocity_update::{Chunk, TAIW, TEXTBOOK, VelocityUpdate};
use crate::{Error, Real};

/// Numbers in one thread's task. They take tens of microseconds, far more than scheduling it does.
const CHUNK_LEN: usize = 1 << 15;

/// Where a sweep gets the particles' values.
#[derive(Clone, Copy)]
pub(crate) enum Values<'a, T> {
    /// Nowhere yet: a later sweep evaluates the particles.
    Later,
    Native(&'a Objective<T>),
    /// One for each lane of each group.
    Given(&'a [T]),
}

/// One pass over the groups, which moves each one, evaluates it, or does both.
#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a, T> {
    pub simd_level: SimdLevel,
    pub update: Option<&'a VelocityUpdate<'a, T>>,
    pub values: Values<'a, T>,
    /// The global best value: a particle below it becomes the leader.
    pub best_value: T,
}

/// What a sweep found.
#[derive(Clone, Copy)]
pub(crate) struct SweepResult<T> {
    pub evaluations: u64,
    pub best_value: T,
    pub new_leader: Option<usize>,
}

impl<T: Real> SweepResult<T> {
    /// Ties go to `self`, which has the lower indices.
    fn merge(self, later: Self) -> Self {
        let best = if later.best_value < self.best_value { later } else { self };
        Self { evaluations: self.evaluations + later.evaluations, ..best }
    }
}

/// The personal bests and their values.
#[derive(Clone, Copy)]
pub(crate) struct Bests<'a, T> {
    pub points: &'a [T],
    pub values: &'a [T],
}

impl<T: Real> Bests<'_, T> {
    /// The particles' indices, by ascending best value.
    pub fn ranking(self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.values.len()).collect();
        order.sort_by(|&a, &b| self.values[a].into().total_cmp(&self.values[b].into()));
        order
    }
}

pub(crate) struct ParticleArrays<T> {
    layout: Layout,
    /// Positions, velocities and personal bests. One allocation, so too large a swarm fails at
    /// once.
    arrays: Buffer<T>,
    pub best_values: Buffer<T>,
    /// For each group, a bit for each particle that needs a value.
    pub waiting: Vec<u32>,
}

impl<T: Real> ParticleArrays<T> {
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

    /// Keeps the first `count` waiting particles, and skips the evaluation of the rest.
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

    pub fn sweep(&mut self, sweep: Sweep<T>) -> SweepResult<T> {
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
    numbers >= 2 * CHUNK_LEN
}

fn thirds<T>(arrays: &mut [T]) -> [&mut [T]; 3] {
    let (first, rest) = arrays.split_at_mut(arrays.len() / 3);
    let (second, third) = rest.split_at_mut(first.len());
    [first, second, third]
}

/// Consecutive groups of particles.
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
    pub fn sweep_all(self, sweep: Sweep<T>) -> SweepResult<T> {
        match is_large(self.positions.len()) {
            true => with_threads(|| self.sweep_parallel(sweep)),
            false => self.sweep(sweep),
        }
    }

    /// Splits across particles, then across the dimensions of a long row.
    fn sweep_parallel(mut self, sweep: Sweep<T>) -> SweepResult<T> {
        if !is_large(self.positions.len()) {
            return self.sweep(sweep);
        }
        if self.waiting.len() > 1 {
            let (left, right) = self.halves();
            let (left, right) =
                rayon::join(|| left.sweep_parallel(sweep), || right.sweep_parallel(sweep));
            return left.merge(right);
        }
        if let Some(update) = sweep.update {
            self.step_long_row(sweep.simd_level, update);
        }
        self.sweep(Sweep { update: None, ..sweep })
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

    fn step_long_row(&mut self, simd_level: SimdLevel, update: &VelocityUpdate<T>) {
        let first_particle = self.first;
        let chunks = (
            self.positions.par_chunks_mut(CHUNK_LEN),
            self.velocities.par_chunks_mut(CHUNK_LEN),
            self.bests.par_chunks(CHUNK_LEN),
        );
        self.waiting[0] = chunks
            .into_par_iter()
            .enumerate()
            .map(|(index, (positions, velocities, bests))| {
                let first_dimension = index * CHUNK_LEN;
                let chunk = Chunk { positions, velocities, bests, first_particle, first_dimension };
                dispatch!(simd_level, simd => update.step::<_, true>(simd, chunk))
            })
            .reduce(|| 1, |a, b| a & b);
    }

    fn sweep(self, sweep: Sweep<T>) -> SweepResult<T> {
        if self.layout.is_rows() {
            dispatch!(sweep.simd_level, simd => self.sweep_with::<_, true>(simd, sweep))
        } else {
            dispatch!(sweep.simd_level, simd => self.sweep_tiles(simd, sweep))
        }
    }

    /// A tile is little work, so the common rules are selected once, outside the loop over tiles.
    #[inline(always)]
    fn sweep_tiles<S: Simd>(self, simd: S, sweep: Sweep<T>) -> SweepResult<T> {
        macro_rules! with_rule {
            ($update:ident, $rule:ident) => {{
                let update = Some(&VelocityUpdate { rule: $rule, ..*$update });
                self.sweep_with::<S, false>(simd, Sweep { update, ..sweep })
            }};
        }
        match sweep.update {
            Some(update) if update.rule == TEXTBOOK => with_rule!(update, TEXTBOOK),
            Some(update) if update.rule == TAIW => with_rule!(update, TAIW),
            _ => self.sweep_with::<S, false>(simd, sweep),
        }
    }

    /// Moves and evaluates each group and updates its bests in one go, while it is in the L1 cache.
    #[inline(always)]
    fn sweep_with<S: Simd, const ROWS: bool>(self, simd: S, sweep: Sweep<T>) -> SweepResult<T> {
        let lanes = Vector::<T, S>::LEN;
        let (stride, width) = (self.layout.stride, if ROWS { 1 } else { lanes });
        let mut result =
            SweepResult { evaluations: 0, best_value: sweep.best_value, new_leader: None };
        for (index, waiting) in self.waiting.iter_mut().enumerate() {
            let first_particle = (self.first + index) * width;
            let positions = &mut self.positions[index * stride..][..stride];
            let bests = &mut self.bests[index * stride..][..stride];
            if let Some(update) = sweep.update {
                let velocities = &mut self.velocities[index * stride..][..stride];
                let chunk =
                    Chunk { positions, velocities, bests, first_particle, first_dimension: 0 };
                *waiting =
                    update.step::<S, ROWS>(simd, chunk) & self.layout.occupied(self.first + index);
            }
            let values = match sweep.values {
                Values::Later => continue,
                _ if *waiting == 0 => continue,
                Values::Native(objective) => objective.values(simd, positions),
                Values::Given(values) => {
                    along_particles::<T, S, ROWS>(simd, &values[first_particle..])
                }
            };
            result.evaluations += u64::from(waiting.count_ones());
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
            if after.simd_lt(result.best_value).any_true() {
                for (lane, &value) in best_values.iter().enumerate() {
                    if value < result.best_value {
                        (result.best_value, result.new_leader) =
                            (value, Some(first_particle + lane));
                    }
                }
            }
        }
        result
    }
}

/// Loads the first entries of a per-particle array into the lanes of a group.
#[inline(always)]
fn along_particles<T: Real, S: Simd, const ROWS: bool>(simd: S, values: &[T]) -> Vector<T, S> {
    if ROWS {
        Vector::<T, S>::splat(simd, values[0])
    } else {
        Vector::<T, S>::from_slice(simd, &values[..Vector::<T, S>::LEN])
    }
}
