//! One swarm's run: its budget, its leader (the particle with the global best), and the order of
//! moving and evaluating.

use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use swarmfit_machine::{Buffer, with_threads};

use crate::error::expect_count;
use crate::functions::Objective;
use crate::layout::Layout;
use crate::neighbourhood_best::NeighbourhoodBest;
use crate::particle_arrays::{ParticleArrays, Sweep, Values};
use crate::principal_axes::PrincipalAxes;
use crate::velocity_update::{SearchSpace, VelocityUpdate};
use crate::{Draws, Error, Function, Real, Settings, Stream};

/// A swarm. Between calls, either some particles wait for values or the run is over.
pub struct Swarm<T> {
    settings: Settings,
    seed: u64,
    layout: Layout,
    space: SearchSpace<T>,
    particle_arrays: ParticleArrays<T>,
    leader: usize,
    /// A copy of the leader's best, which every thread reads while the bests are written.
    leader_best: Buffer<T>,
    neighbourhood_best: NeighbourhoodBest<T>,
    principal_axes: Option<PrincipalAxes<T>>,
    iteration: u64,
    evaluations: u64,
}

/// The state that changes during a run, in a layout that does not depend on the processor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot<T> {
    /// Positions, velocities and personal bests, each stored particle by particle.
    pub arrays: [Vec<T>; 3],
    pub best_values: Vec<T>,
    /// The covariance that gives the principal axes; empty if the strategy uses none.
    pub covariance: Vec<f64>,
    pub waiting: Vec<usize>,
    pub leader: usize,
    pub iteration: u64,
    pub evaluations: u64,
}

impl<T: Real> Swarm<T> {
    /// A swarm with zero velocities, spread uniformly within the bounds.
    pub fn new(settings: &Settings, seed: u64) -> Result<Self, Error> {
        settings.check::<T>()?;
        let dimensions = settings.bounds.len();
        let layout = Layout::new::<T>(settings.particles, dimensions);
        let space = SearchSpace::new(&settings.bounds, layout)?;
        let mut particle_arrays = ParticleArrays::new(layout)?;
        initialize_positions(&mut particle_arrays, settings, layout, &space, Stream::new(seed, 0));
        let mut swarm = Self {
            settings: settings.clone(),
            seed,
            layout,
            space,
            particle_arrays,
            leader: 0,
            leader_best: Buffer::zeros(layout.padded_dimensions())?,
            neighbourhood_best: NeighbourhoodBest::new(settings.strategy.topology, layout)?,
            principal_axes: (settings.strategy.draws == Draws::PerPrincipalAxis)
                .then(|| PrincipalAxes::new(&settings.bounds, layout))
                .transpose()?,
            iteration: 0,
            evaluations: 0,
        };
        swarm.set_leader(0);
        swarm.keep_to_budget();
        Ok(swarm)
    }

    pub fn dimensions(&self) -> usize {
        self.layout.dimensions
    }

    pub fn particles(&self) -> usize {
        self.layout.particles
    }

    /// Iterations so far.
    pub fn iteration(&self) -> u64 {
        self.iteration
    }

    pub fn evaluations(&self) -> u64 {
        self.evaluations
    }

    /// The lowest value so far; infinity at first.
    pub fn best_value(&self) -> T {
        self.particle_arrays.best_values[self.leader]
    }

    pub fn best_position(&self) -> &[T] {
        &self.leader_best[..self.dimensions()]
    }

    /// The spread of the better half of the personal bests: the range of their values, and their
    /// largest distance from the global best along any dimension.
    pub(crate) fn spread(&self) -> (f64, f64) {
        let ([.., bests], ranking) =
            (self.particle_arrays.arrays(), self.particle_arrays.bests().ranking());
        let better = &ranking[..ranking.len().div_ceil(2)];
        let (mut point, mut farthest) = (self.best_position().to_vec(), 0f64);
        for &particle in better {
            self.layout.read(bests, particle, &mut point);
            farthest = point
                .iter()
                .zip(self.best_position())
                .fold(farthest, |most, (&a, &b)| most.max((a - b).into().abs()));
        }
        (
            self.particle_arrays.best_values[better[better.len() - 1]].into()
                - self.best_value().into(),
            farthest,
        )
    }

    /// Lets the next values replace every personal best but the leader's.
    pub(crate) fn reset_personal_bests(&mut self) {
        let best_value = self.best_value();
        self.particle_arrays.best_values.fill(T::of(f64::INFINITY));
        self.particle_arrays.best_values[self.leader] = best_value;
    }

    /// How many points need a value: at least one, until the run is over.
    pub fn waiting(&self) -> usize {
        self.particle_arrays.waiting_count()
    }

    pub fn is_done(&self) -> bool {
        self.particle_arrays.waiting.iter().all(|&bits| bits == 0)
    }

    /// Writes the [`Self::waiting`] points, one after another.
    pub fn ask(&self, points: &mut [T]) {
        let [positions, ..] = self.particle_arrays.arrays();
        let mut points = points.chunks_exact_mut(self.dimensions());
        self.particle_arrays.waiting_particles().for_each(|particle| {
            if let Some(point) = points.next() {
                self.layout.read(positions, particle, point);
            }
        });
    }

    /// Takes the values of the points last asked for, and moves the particles. NaN ranks worst.
    pub fn tell(&mut self, values: &[T]) -> Result<(), Error> {
        if self.is_done() {
            return Err(Error::Finished);
        }
        expect_count("values", self.waiting(), values.len())?;
        let mut by_particle = vec![T::default(); self.particle_arrays.best_values.len()];
        self.particle_arrays.waiting_particles().enumerate().for_each(|(index, particle)| {
            by_particle[particle] = values[index];
        });
        self.sweep(false, Values::Given(&by_particle));
        self.move_until_asking();
        Ok(())
    }

    /// Minimizes `function` for `iterations` more iterations, or to the end of the run.
    pub fn run(&mut self, function: Function, iterations: u64) {
        if self.particle_arrays.is_large() {
            // Enter the thread pool once, so that its threads stay awake between iterations.
            with_threads(|| self.run_here(function, iterations));
        } else {
            self.run_here(function, iterations);
        }
    }

    fn run_here(&mut self, function: Function, iterations: u64) {
        let objective = Objective::new(function, self.layout);
        let values = Values::Native(&objective);
        let last = self.iteration.saturating_add(iterations);
        self.sweep(false, values);
        while self.can_move() && self.iteration + 1 < last {
            if self.evaluations_left() >= self.particles() as u64 {
                self.sweep(true, values);
            } else {
                self.sweep(true, Values::Later);
                self.keep_to_budget();
                self.sweep(false, values);
            }
        }
        self.move_until_asking();
    }

    fn evaluations_left(&self) -> u64 {
        self.settings.max_evaluations.saturating_sub(self.evaluations)
    }

    fn can_move(&self) -> bool {
        self.iteration < self.settings.iterations && self.evaluations_left() > 0
    }

    fn keep_to_budget(&mut self) {
        if self.evaluations_left() < self.particles() as u64 {
            self.particle_arrays.limit_waiting(self.evaluations_left() as usize);
        }
    }

    /// Moves once, and again while every particle is outside the box.
    fn move_until_asking(&mut self) {
        while self.is_done() && self.can_move() {
            self.sweep(true, Values::Later);
        }
        self.keep_to_budget();
    }

    fn sweep(&mut self, moving: bool, values: Values<T>) {
        self.iteration += u64::from(moving);
        let best_value = self.best_value();
        let Self {
            settings,
            layout,
            space,
            leader_best,
            neighbourhood_best,
            principal_axes,
            seed,
            iteration,
            particle_arrays,
            ..
        } = self;
        let update = moving.then(|| {
            let neighbourhood_best = neighbourhood_best.update(
                particle_arrays.bests(),
                leader_best,
                Stream::new(*seed, *iteration),
            );
            let (strategy, progress) =
                (settings.strategy, *iteration as f64 / settings.iterations as f64);
            let update = VelocityUpdate::new(
                strategy,
                *layout,
                Some(space),
                neighbourhood_best,
                *seed,
                *iteration,
                progress,
            );
            match principal_axes {
                Some(principal_axes) => principal_axes.update_velocities(
                    settings.simd_level,
                    particle_arrays,
                    leader_best,
                    update,
                ),
                None => update,
            }
        });
        let result = particle_arrays.sweep(Sweep {
            simd_level: settings.simd_level,
            update: update.as_ref(),
            values,
            best_value,
        });
        self.evaluations += result.evaluations;
        if let Some(leader) = result.new_leader {
            self.set_leader(leader);
        }
    }

    fn set_leader(&mut self, leader: usize) {
        self.leader = leader;
        let [.., bests] = self.particle_arrays.arrays();
        self.layout.read(bests, leader, &mut self.leader_best);
    }

    pub fn snapshot(&self) -> Snapshot<T> {
        let arrays = self.particle_arrays.arrays().map(|array| {
            let mut points = vec![T::default(); self.particles() * self.dimensions()];
            for (particle, point) in points.chunks_mut(self.dimensions()).enumerate() {
                self.layout.read(array, particle, point);
            }
            points
        });
        Snapshot {
            arrays,
            best_values: self.particle_arrays.best_values[..self.particles()].to_vec(),
            covariance: self
                .principal_axes
                .as_ref()
                .map(|principal_axes| principal_axes.covariance.as_slice().to_vec())
                .unwrap_or_default(),
            waiting: self.particle_arrays.waiting_particles().collect(),
            leader: self.leader,
            iteration: self.iteration,
            evaluations: self.evaluations,
        }
    }

    /// Continues from a snapshot of a swarm with the same settings and seed.
    pub fn restore(&mut self, snapshot: &Snapshot<T>) -> Result<(), Error> {
        let layout @ Layout { particles, dimensions, width, .. } = self.layout;
        let fits = snapshot.arrays.iter().all(|array| array.len() == particles * dimensions)
            && snapshot.covariance.len()
                == self
                    .principal_axes
                    .as_ref()
                    .map_or(0, |principal_axes| principal_axes.covariance.len())
            && snapshot.best_values.len() == particles
            && snapshot.waiting.iter().chain([&snapshot.leader]).all(|&index| index < particles);
        if !fits {
            return Err(Error::DamagedSnapshot);
        }
        for (array, points) in self.particle_arrays.arrays_mut().into_iter().zip(&snapshot.arrays) {
            for (particle, point) in points.chunks(dimensions).enumerate() {
                layout.write(array, particle, point.iter().copied());
            }
        }
        self.particle_arrays.best_values[..particles].copy_from_slice(&snapshot.best_values);
        if let Some(principal_axes) = &mut self.principal_axes {
            principal_axes.covariance.copy_from_slice(&snapshot.covariance);
        }
        self.particle_arrays.waiting.fill(0);
        for particle in &snapshot.waiting {
            self.particle_arrays.waiting[particle / width] |= 1 << (particle % width);
        }
        (self.iteration, self.evaluations) = (snapshot.iteration, snapshot.evaluations);
        self.set_leader(snapshot.leader);
        Ok(())
    }
}

/// Sets each position and personal best to its starting guess, or to a random point.
fn initialize_positions<T: Real>(
    particle_arrays: &mut ParticleArrays<T>,
    settings: &Settings,
    layout: Layout,
    space: &SearchSpace<T>,
    stream: Stream,
) {
    let (is_large, (lows, highs)) = (particle_arrays.is_large(), (&*space.low, &*space.high));
    let place = |(group, (positions, bests)): (usize, (&mut [T], &mut [T]))| {
        for lane in 0..layout.occupied(group).count_ones() as usize {
            let first = (group * layout.width + lane) * layout.dimensions;
            let guess = settings.guesses.get(first..first + layout.dimensions);
            for (dimension, (&low, &high)) in
                lows[..layout.dimensions].iter().zip(highs).enumerate()
            {
                let (low, high): (f64, f64) = (low.into(), high.into());
                let drawn = low + (high - low) * stream.uniform((first + dimension) as u64);
                let x = guess.map_or(drawn, |guess| guess[dimension]);
                positions[dimension * layout.width + lane] = T::of(x.max(low).min(high));
            }
        }
        bests.copy_from_slice(positions);
    };
    let ([positions, _, bests], stride) = (particle_arrays.arrays_mut(), layout.stride);
    if is_large {
        with_threads(|| {
            positions
                .par_chunks_mut(stride)
                .zip(bests.par_chunks_mut(stride))
                .enumerate()
                .for_each(place)
        });
    } else {
        positions.chunks_mut(stride).zip(bests.chunks_mut(stride)).enumerate().for_each(place);
    }
}

impl<T: Real> Serialize for Swarm<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.settings, self.seed, self.snapshot()).serialize(serializer)
    }
}

impl<'de, T: Real> Deserialize<'de> for Swarm<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (settings, seed, snapshot) = <(Settings, u64, Snapshot<T>)>::deserialize(deserializer)?;
        let restored = Self::new(&settings, seed)
            .and_then(|mut swarm| swarm.restore(&snapshot).map(|()| swarm));
        restored.map_err(serde::de::Error::custom)
    }
}
