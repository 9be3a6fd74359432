//! The default strategy: several kinds of swarm in turn, with restarts and a local finish.
//!
//! All of it works in the cube [−1, 1] of the dimensions that are free, so scales do not matter.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use swarmfit_machine::Level;

use crate::polish::Polish;
use crate::{
    Boundary, Draws, Error, Inertia, Schedule, Settings, Strategy, Stream, Swarm, Topology,
};

/// Past this, principal axes cost more than most objectives, and take too long to learn.
const PRINCIPAL_DIMENSIONS: usize = 47;
/// The most coordinates in a swarm that restarts have grown.
const LARGEST_SWARM: usize = 1 << 21;
/// With no budget, the search ends after this many rounds in a row with no gain, or after the most.
const IDLE_ROUNDS: u32 = 2;
const MOST_ROUNDS: u32 = 8;

const SCOUTING: Strategy = Strategy::paper(Inertia::Adaptive { alpha: 0.72, beta: -0.636 });
const ALONG_A_LINE: Strategy = Strategy {
    boundary: Boundary::Clip,
    ..Strategy::paper(Inertia::Scheduled(Schedule::constant(0.3)))
};
const CONVERGING: Strategy = Strategy {
    inertia: Inertia::Scheduled(Schedule::constant(0.7)),
    cognitive: Schedule::constant(1.5),
    social: Schedule::constant(1.7),
    ..Strategy::constriction()
};
const FORGETFUL: Strategy = Strategy {
    inertia: Inertia::Scheduled(Schedule::constant(0.65)),
    social: Schedule::constant(2.2),
    boundary: Boundary::Reflect,
    topology: Topology::Centroid,
    ..CONVERGING
};

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Task {
    /// A brief TAIW swarm over the whole box.
    Scout,
    /// A swarm that runs until it has converged or stalled. A forgetful one keeps no personal bests
    /// and follows its centroid, so it sees through small basins to the shape of the whole.
    Converge {
        particles: usize,
        forgetful: bool,
    },
    /// A swarm along one dimension through the best point, for problems that are nearly separable.
    Line {
        dimension: usize,
    },
    /// From the last swarm's best: quickly, to tell whether its basin is any good.
    PolishLast,
    PolishBest,
    /// Scouts, each with its polish, until this many evaluations have been made in all.
    ScoutUntil(u64),
    /// Lines along all dimensions and a polish, for as long as they beat this value.
    LinesBelow(f64),
}

#[derive(Serialize, Deserialize)]
enum Step {
    Swarm { swarm: Box<Swarm<f64>>, task: Task, record: f64, gained_at: u64 },
    Polish(Polish),
    Done,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Auto {
    #[serde(skip, default = "crate::settings::default_level")]
    level: Level,
    dimensions: usize,
    seed: u64,
    first_particles: usize,
    /// Whether a budget is to be spent, and how many evaluations it has.
    endless: bool,
    budget: u64,
    guesses: Vec<f64>,
    agenda: VecDeque<Task>,
    step: Step,
    swarms: u64,
    evaluations: u64,
    best: (Vec<f64>, f64),
    last: (Vec<f64>, f64),
    /// How far the first values lay apart: the yardstick of a gain, which no offset changes.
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
        let nothing = (vec![0.0; dimensions], f64::INFINITY);
        let mut auto = Self {
            level: settings.level,
            dimensions,
            seed,
            first_particles: settings.particles,
            endless,
            budget: settings.max_evaluations,
            guesses,
            agenda: VecDeque::from([
                Task::Scout,
                Task::PolishBest,
                Task::LinesBelow(f64::INFINITY),
            ]),
            step: Step::Done,
            swarms: 0,
            evaluations: 0,
            best: nothing.clone(),
            last: nothing,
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
        if let Task::Line { dimension } = task {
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
        // With no budget to spend, a swarm that is not ahead is not followed into the last digits.
        let resolution = if self.endless { 0.0 } else { 1e-6 * self.scale };
        self.last = match &mut self.step {
            Step::Swarm { swarm, task, record, gained_at } => {
                if matches!(task, Task::Converge { forgetful: true, .. }) {
                    swarm.forget();
                }
                swarm.tell(values)?;
                let watched = matches!(task, Task::Converge { .. }) && swarm.iteration() % 5 == 0;
                if !(swarm.is_done()
                    || watched && has_ended(swarm, record, gained_at, self.best.1, resolution))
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

    fn is_gain(&self, before: f64) -> bool {
        self.best.1 < before - 1e-12 * self.scale
    }

    fn next_step(&mut self) -> Result<(), Error> {
        self.step = loop {
            let Some(task) = self.agenda.pop_front().or_else(|| self.plan_round()) else {
                break Step::Done;
            };
            let tasks = match task {
                Task::Scout | Task::Converge { .. } | Task::Line { .. } => {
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
                Task::ScoutUntil(evaluations) if self.evaluations < evaluations => {
                    vec![Task::Scout, Task::PolishLast, task]
                }
                Task::LinesBelow(before)
                    if self.is_gain(before) && self.evaluations < self.budget / 2 =>
                {
                    let lines = (0..self.dimensions).map(|dimension| Task::Line { dimension });
                    lines
                        .chain([
                            Task::PolishBest,
                            Task::LinesBelow(self.best.1 - 1e-7 * self.scale),
                        ])
                        .collect()
                }
                Task::ScoutUntil(_) | Task::LinesBelow(_) => continue,
            };
            tasks.into_iter().rev().for_each(|task| self.agenda.push_front(task));
        };
        Ok(())
    }

    /// Fills the agenda, and takes its first task.
    fn plan_round(&mut self) -> Option<Task> {
        self.idle_rounds =
            if self.is_gain(self.value_before_round) { 0 } else { self.idle_rounds + 1 };
        if !self.endless && (self.idle_rounds >= IDLE_ROUNDS || self.round >= MOST_ROUNDS) {
            return None;
        }
        let forgetful = !self.round.is_multiple_of(3);
        let grown = self.first_particles as f64
            * 1.5f64.powi(self.round as i32)
            * if forgetful { 2.0 } else { 1.0 };
        // A swarm needs some hundreds of moves to converge.
        let affordable =
            self.budget.saturating_sub(self.evaluations) / (30 * self.dimensions as u64);
        let particles =
            (grown as u64).min(affordable.max(self.first_particles as u64 / 2)) as usize;
        let particles = particles.min(LARGEST_SWARM / self.dimensions).max(4);
        let scouting = Task::ScoutUntil(self.evaluations + 60 * particles as u64);
        self.agenda.extend([
            scouting,
            Task::Converge { particles, forgetful },
            Task::PolishLast,
            Task::PolishBest,
        ]);
        if self.round < 2 {
            self.agenda.push_back(Task::LinesBelow(f64::INFINITY));
        }
        (self.round, self.value_before_round) = (self.round + 1, self.best.1);
        self.agenda.pop_front()
    }

    fn start_swarm(&mut self, task: Task) -> Result<Step, Error> {
        let cube = |dimensions| vec![(-1.0, 1.0); dimensions];
        let mut settings = match task {
            Task::Line { dimension } => Settings {
                guesses: vec![self.best.0[dimension]],
                ..Settings::new(cube(1), ALONG_A_LINE, 24, 8)
            },
            Task::Converge { particles, forgetful } => {
                let mut strategy = if forgetful { FORGETFUL } else { CONVERGING };
                if self.dimensions <= PRINCIPAL_DIMENSIONS {
                    strategy.draws = Draws::PerPrincipalAxis;
                }
                Settings::new(
                    cube(self.dimensions),
                    strategy,
                    particles,
                    500 + 100 * self.dimensions.min(PRINCIPAL_DIMENSIONS) as u64,
                )
            }
            _ => Settings::new(cube(self.dimensions), SCOUTING, 20, 4),
        };
        if self.swarms == 0 {
            settings.guesses = std::mem::take(&mut self.guesses);
            settings.particles += settings.guesses.len() / self.dimensions;
        }
        settings.level = self.level;
        self.swarms += 1;
        let swarm = Box::new(Swarm::new(&settings, Stream::new(self.seed, self.swarms).key())?);
        Ok(Step::Swarm { swarm, task, record: f64::INFINITY, gained_at: 0 })
    }
}

/// Whether the swarm has closed in on a point or a plateau, cannot catch up with `best`, or has
/// long found nothing better.
fn has_ended(
    swarm: &Swarm<f64>,
    record: &mut f64,
    gained_at: &mut u64,
    best: f64,
    resolution: f64,
) -> bool {
    let (values, positions) = swarm.spread();
    if swarm.best_value() + values / 2.0 < *record - 0.05 * values {
        (*record, *gained_at) = (swarm.best_value() + values / 2.0, swarm.iteration());
    }
    let patience = 80 + 2 * swarm.dimensions().min(PRINCIPAL_DIMENSIONS) as u64;
    let behind = swarm.best_value() - best;
    let hopeless = behind >= 0.0 && positions < 0.01 && values <= resolution;
    hopeless
        || values <= 1e-13 * swarm.best_value().abs()
        || positions < 1e-13
        || swarm.iteration() > *gained_at + patience
}
