//! A swarm, or the default strategy, with the rules that end its run.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::auto::Auto;
use crate::error::expect_count;
use crate::layout::Layout;
use crate::velocity_update::SearchSpace;
use crate::{Error, Function, Real, Settings, Swarm};

/// When to stop, besides at the end of the budget.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct StoppingRules {
    /// At this value or below.
    pub target: Option<f64>,
    /// After this many iterations without a lower value.
    pub patience: Option<u64>,
    /// Whether the default strategy keeps restarting when it no longer improves.
    pub endless: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Iterations,
    Evaluations,
    Target,
    Stagnation,
    Converged,
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
enum Search<T: Real> {
    Swarm(Box<Swarm<T>>),
    Auto(Box<ScaledAuto<T>>),
}

/// The default strategy, with its cube [−1, 1] mapped onto the bounds.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
struct ScaledAuto<T: Real> {
    settings: Settings,
    /// The bounds, rounded to `T`.
    #[serde(rename = "walls")]
    bounds: Vec<(f64, f64)>,
    /// `None` when no dimension is free.
    auto: Option<Auto>,
    points: Vec<T>,
    best: (Vec<T>, T),
    iteration: u64,
    evaluations: u64,
}

impl<T: Real> ScaledAuto<T> {
    fn new(settings: &Settings, endless: bool, seed: u64) -> Result<Self, Error> {
        settings.check::<T>()?;
        let size = settings.bounds.len();
        let space = SearchSpace::<T>::new(&settings.bounds, Layout::new::<T>(1, size))?;
        let bounds: Vec<(f64, f64)> =
            (0..size).map(|d| (space.low[d].into(), space.high[d].into())).collect();
        let free = bounds.iter().filter(|(low, high)| low < high).count();
        let guesses = settings
            .guesses
            .iter()
            .zip(bounds.iter().cycle())
            .filter(|(_, (low, high))| low < high);
        let guesses =
            guesses.map(|(x, (low, high))| (2.0 * (x - low) / (high - low) - 1.0).clamp(-1.0, 1.0));
        let auto = (free > 0)
            .then(|| Auto::new(settings, free, guesses.collect(), endless, seed))
            .transpose()?;
        let best =
            (bounds.iter().map(|&(low, _)| T::of(low)).collect::<Vec<_>>(), T::of(f64::INFINITY));
        let mut this = Self {
            settings: settings.clone(),
            bounds,
            auto,
            points: best.0.clone(),
            best,
            iteration: 0,
            evaluations: 0,
        };
        if free > 0 {
            this.fetch_points();
        }
        // The guesses come first. Copy them in, since scaling to the cube and back would round
        // them.
        this.points
            .iter_mut()
            .zip(&settings.guesses)
            .enumerate()
            .for_each(|(n, (x, &guess))| *x = space.nearest(n % size, guess));
        this.best.0.copy_from_slice(&this.points[..size]);
        Ok(this)
    }

    fn fetch_points(&mut self) {
        let mut cube = Vec::new();
        self.auto.iter().for_each(|auto| auto.ask(&mut cube));
        let (mut cube, mut left) =
            (cube.into_iter(), self.settings.max_evaluations - self.evaluations);
        self.points.clear();
        while cube.len() > 0 && left > 0 {
            left -= 1;
            self.points.extend(self.bounds.iter().map(|&(low, high)| {
                let x = if low < high { cube.next().unwrap_or_default() } else { 0.0 };
                let inner = (low + high) / 2.0 + x * (high - low) / 2.0;
                T::of(if x.abs() < 1.0 {
                    inner.clamp(low, high)
                } else if x > 0.0 {
                    high
                } else {
                    low
                })
            }));
        }
    }

    fn tell(&mut self, values: &[T]) -> Result<(), Error> {
        expect_count("values", self.points.len() / self.bounds.len(), values.len())?;
        for (point, &value) in self.points.chunks(self.bounds.len()).zip(values) {
            if value < self.best.1 {
                self.best.0.copy_from_slice(point);
                self.best.1 = value;
            }
        }
        self.evaluations += values.len() as u64;
        self.points.clear();
        let has_budget = self.evaluations < self.settings.max_evaluations
            && self.iteration < self.settings.iterations;
        if let Some(auto) = self.auto.as_mut().filter(|_| has_budget) {
            auto.tell(&values.iter().map(|&value| value.into()).collect::<Vec<_>>())?;
            self.fetch_points();
            self.iteration += u64::from(!self.points.is_empty());
        }
        Ok(())
    }
}

/// A whole minimization, driven by ask and tell or by a built-in function. It can be serialized.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Optimizer<T: Real> {
    search: Search<T>,
    rules: StoppingRules,
    limits: (u64, u64),
    #[serde(rename = "record")]
    best_value: f64,
    #[serde(rename = "gained_at")]
    improved_at: u64,
    stop: Option<Stop>,
}

impl<T: Real> Optimizer<T> {
    /// With `auto`, the default strategy takes the place of the one in `settings`.
    pub fn new(
        settings: &Settings,
        auto: bool,
        rules: StoppingRules,
        seed: u64,
    ) -> Result<Self, Error> {
        let search = match auto {
            true => Search::Auto(Box::new(ScaledAuto::new(settings, rules.endless, seed)?)),
            false => Search::Swarm(Box::new(Swarm::new(settings, seed)?)),
        };
        let limits = (settings.iterations, settings.max_evaluations);
        Ok(Self { search, rules, limits, best_value: f64::INFINITY, improved_at: 0, stop: None })
    }

    pub fn stop(&self) -> Option<Stop> {
        self.stop
    }

    /// The best point so far, and its value.
    pub fn best(&self) -> (&[T], T) {
        match &self.search {
            Search::Swarm(swarm) => (swarm.best_position(), swarm.best_value()),
            Search::Auto(auto) => (&auto.best.0, auto.best.1),
        }
    }

    /// Iterations and evaluations so far.
    pub fn counts(&self) -> (u64, u64) {
        match &self.search {
            Search::Swarm(swarm) => (swarm.iteration(), swarm.evaluations()),
            Search::Auto(auto) => (auto.iteration, auto.evaluations),
        }
    }

    pub fn dimensions(&self) -> usize {
        self.best().0.len()
    }

    /// How many points need a value: at least one, until the run is over.
    pub fn waiting(&self) -> usize {
        match &self.search {
            _ if self.stop.is_some() => 0,
            Search::Swarm(swarm) => swarm.waiting(),
            Search::Auto(auto) => auto.points.len() / auto.bounds.len(),
        }
    }

    /// Writes the [`Self::waiting`] points, one after another.
    pub fn ask(&self, points: &mut [T]) {
        match &self.search {
            Search::Swarm(swarm) => swarm.ask(points),
            Search::Auto(auto) => points.copy_from_slice(&auto.points[..points.len()]),
        }
    }

    pub fn tell(&mut self, values: &[T]) -> Result<(), Error> {
        let iteration = self.counts().0;
        match &mut self.search {
            _ if self.stop.is_some() => return Err(Error::Finished),
            Search::Swarm(swarm) => swarm.tell(values)?,
            Search::Auto(auto) => auto.tell(values)?,
        }
        self.apply_rules(iteration);
        Ok(())
    }

    /// One iteration, with `evaluate` giving the values of points that lie one after another.
    pub fn step(
        &mut self,
        evaluate: impl FnOnce(&[T]) -> Result<Vec<T>, Error>,
    ) -> Result<(), Error> {
        let mut points = vec![T::default(); self.waiting() * self.dimensions()];
        self.ask(&mut points);
        self.tell(&evaluate(&points)?)
    }

    /// Minimizes `function` until `deadline` or the end of the run, for at least one iteration.
    pub fn run(&mut self, function: Function, deadline: Instant) -> Result<(), Error> {
        let check_each_iteration = self.rules.target.is_some() || self.rules.patience.is_some();
        let (dimensions, mut iterations) = (self.dimensions(), 1);
        while self.stop.is_none() {
            let (before, began) = (self.counts().0, Instant::now());
            match &mut self.search {
                Search::Swarm(swarm) => {
                    swarm.run(function, iterations);
                    self.apply_rules(before);
                }
                Search::Auto(auto) => {
                    let simd_level = auto.settings.simd_level;
                    self.step(|points| function.evaluate(simd_level, points, dimensions))?;
                }
            }
            // Batch iterations: each then takes one pass over the swarm instead of two.
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
            if !check_each_iteration {
                iterations = (iterations as f64 * left.div_duration_f64(began.elapsed()).min(16.0))
                    as u64
                    + 1;
            }
        }
        Ok(())
    }

    /// `told` is the iteration whose values have just come in.
    fn apply_rules(&mut self, told: u64) {
        let (value, (iteration, evaluations)) = (self.best().1.into(), self.counts());
        if value < self.best_value {
            (self.best_value, self.improved_at) = (value, told);
        }
        self.stop = if self.rules.target.is_some_and(|target| value <= target) {
            Some(Stop::Target)
        } else if self.waiting() > 0 {
            self.rules
                .patience
                .filter(|&patience| told - self.improved_at >= patience)
                .map(|_| Stop::Stagnation)
        } else if evaluations >= self.limits.1 {
            Some(Stop::Evaluations)
        } else {
            Some(if iteration >= self.limits.0 { Stop::Iterations } else { Stop::Converged })
        };
    }
}
