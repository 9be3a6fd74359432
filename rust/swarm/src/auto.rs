//! The default strategy: several kinds of swarm in turn, with restarts and a local polish.
//!
//! It works on the free dimensions, scaled to [−1, 1], so their units do not matter.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use swarmfit_machine::SimdLevel;

use crate::polish::Polish;
use crate::{
    Boundary, Draws, Error, Inertia, Schedule, Settings, Strategy, Stream, Swarm, Topology,
};

/// With more dimensions, principal axes cost more than most objectives and adapt too slowly.
const PRINCIPAL_AXES_UP_TO: usize = 47;
/// Limits particles × dimensions as restarts grow the swarm.
const MAX_SWARM_COORDINATES: usize = 1 << 21;
/// With no budget, the search ends after this many rounds in a row without improvement, or after
/// `MAX_ROUNDS` in all.
const MAX_IDLE_ROUNDS: u32 = 2;
const MAX_ROUNDS: u32 = 8;

const EXPLORATION: Strategy = Strategy::paper(Inertia::Adaptive { alpha: 0.72, beta: -0.636 });
const COORDINATE_SEARCH: Strategy = Strategy {
    boundary: Boundary::Clip,
    ..Strategy::paper(Inertia::Scheduled(Schedule::constant(0.3)))
};
const CONVERGING: Strategy = Strategy {
    inertia: Inertia::Scheduled(Schedule::constant(0.7)),
    cognitive: Schedule::constant(1.5),
    social: Schedule::constant(1.7),
    ..Strategy::constriction()
};
const MEMORYLESS: Strategy = Strategy {
    inertia: Inertia::Scheduled(Schedule::constant(0.65)),
    social: Schedule::constant(2.2),
    boundary: Boundary::Reflect,
    topology: Topology::Centroid,
    ..CONVERGING
};

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Task {
    /// A brief TAIW swarm over the whole box.
    #[serde(rename = "Scout")]
    Explore,
    /// A swarm that runs until it converges or stagnates. A memoryless one keeps no personal bests
    /// and follows its centroid, so it tracks the global trend rather than small local minima.
    Converge {
        particles: usize,
        #[serde(rename = "forgetful")]
        memoryless: bool,
    },
    /// A swarm along one dimension through the best point, for problems that are nearly separable.
    #[serde(rename = "Line")]
    CoordinateSearch {
        dimension: usize,
    },
    /// A quick polish of the last swarm's best, to tell whether its basin is promising.
    PolishLast,
    PolishBest,
    /// Repeats `Explore` and `PolishLast` until the run has made this many evaluations.
    #[serde(rename = "ScoutUntil")]
    ExploreUntil(u64),
    /// Searches along each dimension and polishes, for as long as the best is below this value.
    #[serde(rename = "LinesBelow")]
    CoordinateSearchesBelow(f64),
}

#[derive(Serialize, Deserialize)]
enum Step {
    Swarm {
        swarm: Box<Swarm<f64>>,
        task: Task,
        /// The lowest midpoint of the better half's values so far, to detect stagnation.
        #[serde(rename = "record")]
        lowest_midpoint: f64,
        #[serde(rename = "gained_at")]
        improved_at: u64,
    },
    Polish(Polish),
    Done,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Auto {
    #[serde(skip, default = "crate::settings::default_simd_level")]
    simd_level: SimdLevel,
    dimensions: usize,
    seed: u64,
    first_particles: usize,
    /// Whether to keep restarting until `budget` evaluations are spent.
    endless: bool,
    budget: u64,
    guesses: Vec<f64>,
    #[serde(rename = "agenda")]
    queue: VecDeque<Task>,
    step: Step,
    swarms: u64,
    evaluations: u64,
    best: (Vec<f64>, f64),
    last: (Vec<f64>, f64),
    /// The first values' lower quartile minus their minimum. Improvements are measured against it,
    /// so adding a constant to the objective changes nothing.
    scale: f64,
    round: u32,
    idle_rounds: u32,
    value_before_round: f64,
}

impl Auto {
    pub fn new(
        settings: &Settings,
        dimensions: usize,
        guesses: Vec<f64>,
        endless: bool,
        seed: u64,
    ) -> Result<Self, Error> {
        let unevaluated = (vec![0.0; dimensions], f64::INFINITY);
        let mut auto = Self {
            simd_level: settings.simd_level,
            dimensions,
            seed,
            first_particles: settings.particles,
            endless,
            budget: settings.max_evaluations,
            guesses,
            queue: VecDeque::from([
                Task::Explore,
                Task::PolishBest,
                Task::CoordinateSearchesBelow(f64::INFINITY),
            ]),
            step: Step::Done,
            swarms: 0,
            evaluations: 0,
            best: unevaluated.clone(),
            last: unevaluated,
            scale: 0.0,
            round: 0,
            idle_rounds: 0,
            value_before_round: f64::INFINITY,
        };
        auto.next_step()?;
        Ok(auto)
    }

    /// Appends the points that need a value: none once the search is over.
    pub fn ask(&self, points: &mut Vec<f64>) {
        match &self.step {
            Step::Swarm { swarm, task, .. } => {
                let mut own = vec![0.0; swarm.waiting() * swarm.dimensions()];
                swarm.ask(&mut own);
                own.chunks(swarm.dimensions()).for_each(|point| self.embed(*task, point, points));
            }
            Step::Polish(polish) => polish.ask(points),
            Step::Done => {}
        }
    }

    fn embed(&self, task: Task, point: &[f64], points: &mut Vec<f64>) {
        if let Task::CoordinateSearch { dimension } = task {
            let at = points.len() + dimension;
            points.extend(&self.best.0);
            points[at] = point[0];
        } else {
            points.extend(point);
        }
    }

    pub fn tell(&mut self, values: &[f64]) -> Result<(), Error> {
        self.evaluations += values.len() as u64;
        if self.scale == 0.0 {
            let mut finite: Vec<f64> =
                values.iter().copied().filter(|value| value.abs() < 1e150).collect();
            finite.sort_by(f64::total_cmp);
            self.scale = finite.get(finite.len() / 4).map_or(0.0, |quartile| quartile - finite[0]);
        }
        // With no budget to spend, a swarm that does not beat the best stops short of full
        // precision.
        let resolution = if self.endless { 0.0 } else { 1e-6 * self.scale };
        self.last = match &mut self.step {
            Step::Swarm { swarm, task, lowest_midpoint, improved_at } => {
                if matches!(task, Task::Converge { memoryless: true, .. }) {
                    swarm.reset_personal_bests();
                }
                swarm.tell(values)?;
                let check_due = matches!(task, Task::Converge { .. }) && swarm.iteration() % 5 == 0;
                if !(swarm.is_done()
                    || check_due
                        && has_ended(swarm, lowest_midpoint, improved_at, self.best.1, resolution))
                {
                    return Ok(());
                }
                let (task, point, value) =
                    (*task, swarm.best_position().to_vec(), swarm.best_value());
                let mut whole = Vec::new();
                self.embed(task, &point, &mut whole);
                (whole, value)
            }
            Step::Polish(polish) => {
                polish.tell(values);
                if !polish.is_done() {
                    return Ok(());
                }
                (std::mem::take(&mut polish.point), polish.value)
            }
            Step::Done => return Err(Error::Finished),
        };
        if self.last.1 < self.best.1 {
            self.best = self.last.clone();
        }
        self.next_step()
    }

    fn has_improved(&self, before: f64) -> bool {
        self.best.1 < before - 1e-12 * self.scale
    }

    fn next_step(&mut self) -> Result<(), Error> {
        self.step = loop {
            let Some(task) = self.queue.pop_front().or_else(|| self.plan_round()) else {
                break Step::Done;
            };
            let tasks = match task {
                Task::Explore | Task::Converge { .. } | Task::CoordinateSearch { .. } => {
                    break self.start_swarm(task)?;
                }
                Task::PolishLast | Task::PolishBest => {
                    let (quick, (point, value)) = match task {
                        Task::PolishLast => (true, self.last.clone()),
                        _ => (false, self.best.clone()),
                    };
                    let polish = Polish::new(point, value, 0.02, if quick { 1e-3 } else { 1e-15 });
                    if !polish.is_done() {
                        break Step::Polish(polish);
                    }
                    continue;
                }
                Task::ExploreUntil(evaluations) if self.evaluations < evaluations => {
                    vec![Task::Explore, Task::PolishLast, task]
                }
                Task::CoordinateSearchesBelow(before)
                    if self.has_improved(before) && self.evaluations < self.budget / 2 =>
                {
                    let searches =
                        (0..self.dimensions).map(|dimension| Task::CoordinateSearch { dimension });
                    searches
                        .chain([
                            Task::PolishBest,
                            Task::CoordinateSearchesBelow(self.best.1 - 1e-7 * self.scale),
                        ])
                        .collect()
                }
                Task::ExploreUntil(_) | Task::CoordinateSearchesBelow(_) => continue,
            };
            tasks.into_iter().rev().for_each(|task| self.queue.push_front(task));
        };
        Ok(())
    }

    /// Queues the next round's tasks, and takes the first.
    fn plan_round(&mut self) -> Option<Task> {
        self.idle_rounds =
            if self.has_improved(self.value_before_round) { 0 } else { self.idle_rounds + 1 };
        if !self.endless && (self.idle_rounds >= MAX_IDLE_ROUNDS || self.round >= MAX_ROUNDS) {
            return None;
        }
        let memoryless = !self.round.is_multiple_of(3);
        let grown = self.first_particles as f64
            * 1.5f64.powi(self.round as i32)
            * if memoryless { 2.0 } else { 1.0 };
        // A swarm needs a few hundred iterations to converge.
        let affordable =
            self.budget.saturating_sub(self.evaluations) / (30 * self.dimensions as u64);
        let particles =
            (grown as u64).min(affordable.max(self.first_particles as u64 / 2)) as usize;
        let particles = particles.min(MAX_SWARM_COORDINATES / self.dimensions).max(4);
        let exploration = Task::ExploreUntil(self.evaluations + 60 * particles as u64);
        self.queue.extend([
            exploration,
            Task::Converge { particles, memoryless },
            Task::PolishLast,
            Task::PolishBest,
        ]);
        if self.round < 2 {
            self.queue.push_back(Task::CoordinateSearchesBelow(f64::INFINITY));
        }
        (self.round, self.value_before_round) = (self.round + 1, self.best.1);
        self.queue.pop_front()
    }

    fn start_swarm(&mut self, task: Task) -> Result<Step, Error> {
        let cube = |dimensions| vec![(-1.0, 1.0); dimensions];
        let mut settings = match task {
            Task::CoordinateSearch { dimension } => Settings {
                guesses: vec![self.best.0[dimension]],
                ..Settings::new(cube(1), COORDINATE_SEARCH, 24, 8)
            },
            Task::Converge { particles, memoryless } => {
                let mut strategy = if memoryless { MEMORYLESS } else { CONVERGING };
                if self.dimensions <= PRINCIPAL_AXES_UP_TO {
                    strategy.draws = Draws::PerPrincipalAxis;
                }
                Settings::new(
                    cube(self.dimensions),
                    strategy,
                    particles,
                    500 + 100 * self.dimensions.min(PRINCIPAL_AXES_UP_TO) as u64,
                )
            }
            _ => Settings::new(cube(self.dimensions), EXPLORATION, 20, 4),
        };
        if self.swarms == 0 {
            settings.guesses = std::mem::take(&mut self.guesses);
            settings.particles += settings.guesses.len() / self.dimensions;
        }
        settings.simd_level = self.simd_level;
        self.swarms += 1;
        let swarm = Box::new(Swarm::new(&settings, Stream::new(self.seed, self.swarms).key())?);
        Ok(Step::Swarm { swarm, task, lowest_midpoint: f64::INFINITY, improved_at: 0 })
    }
}

/// Whether the swarm has converged to a point or a plateau, cannot catch up with `best`, or has
/// stagnated.
fn has_ended(
    swarm: &Swarm<f64>,
    lowest_midpoint: &mut f64,
    improved_at: &mut u64,
    best: f64,
    resolution: f64,
) -> bool {
    let (values, positions) = swarm.spread();
    if swarm.best_value() + values / 2.0 < *lowest_midpoint - 0.05 * values {
        (*lowest_midpoint, *improved_at) = (swarm.best_value() + values / 2.0, swarm.iteration());
    }
    let patience = 80 + 2 * swarm.dimensions().min(PRINCIPAL_AXES_UP_TO) as u64;
    let behind = swarm.best_value() - best;
    let hopeless = behind >= 0.0 && positions < 0.01 && values <= resolution;
    hopeless
        || values <= 1e-13 * swarm.best_value().abs()
        || positions < 1e-13
        || swarm.iteration() > *improved_at + patience
}
