//! A run's settings, from Python's values.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use swarmfit_swarm::{
    self as core, Boundary, Draws, Inertia, Optimizer, Real, Schedule, StoppingRules, Strategy,
    Topology,
};

use crate::errors::choose;

/// Everything that determines a run, except its seed and objective.
#[pyclass(frozen, module = "swarmfit._native")]
pub struct Settings {
    core: core::Settings,
    auto: bool,
    rules: StoppingRules,
    pub single_precision: bool,
}

impl Settings {
    pub fn start<T: Real>(&self, seed: u64) -> Result<Optimizer<T>, core::Error> {
        Optimizer::new(&self.core, self.auto, self.rules, seed)
    }
}

/// The fields of a `swarmfit.optimize.plan.Plan`.
#[derive(FromPyObject)]
struct Plan<'py> {
    bounds: PyReadonlyArray2<'py, f64>,
    guesses: PyReadonlyArray2<'py, f64>,
    strategy: Option<Bound<'py, PyAny>>,
    particles: usize,
    maxiter: Option<u64>,
    maxfev: Option<u64>,
    target: Option<f64>,
    patience: Option<u64>,
    endless: bool,
    single_precision: bool,
}

#[pymethods]
impl Settings {
    #[new]
    fn new(plan: Plan) -> PyResult<Self> {
        let bounds =
            plan.bounds.as_slice()?.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect();
        let strategy =
            plan.strategy.as_ref().map_or(Ok(Strategy::constriction()), read_strategy)?;
        let core = core::Settings {
            max_evaluations: plan.maxfev.unwrap_or(u64::MAX),
            guesses: plan.guesses.as_slice()?.to_vec(),
            ..core::Settings::new(
                bounds,
                strategy,
                plan.particles,
                plan.maxiter.unwrap_or(u64::MAX),
            )
        };
        let rules =
            StoppingRules { target: plan.target, patience: plan.patience, endless: plan.endless };
        Ok(Self {
            core,
            auto: plan.strategy.is_none(),
            rules,
            single_precision: plan.single_precision,
        })
    }
}

const BOUNDARIES: &[(&str, Boundary)] = &[
    ("fly", Boundary::Fly),
    ("clip", Boundary::Clip),
    ("reflect", Boundary::Reflect),
    ("periodic", Boundary::Periodic),
];
const DRAWS: &[(&str, Draws)] = &[
    ("particle", Draws::PerParticle),
    ("dimension", Draws::PerDimension),
    ("principal-axis", Draws::PerPrincipalAxis),
];
const TOPOLOGIES: &[(&str, Topology)] = &[
    ("global", Topology::Global),
    ("ring", Topology::Ring),
    ("von-neumann", Topology::VonNeumann),
    ("random", Topology::Random),
    ("centroid", Topology::Centroid),
];

/// Reads a `swarmfit.Strategy`.
pub fn read_strategy(strategy: &Bound<PyAny>) -> PyResult<Strategy> {
    let word = |name: &str| strategy.getattr(name)?.extract::<String>();
    let inertia = strategy.getattr("inertia")?;
    Ok(Strategy {
        inertia: match inertia.getattr("kind")?.extract()? {
            "adaptive" => {
                let Schedule { start: alpha, end: beta } = pair(&inertia, "alpha", "beta")?;
                Inertia::Adaptive { alpha, beta }
            }
            "random" => Inertia::Random(pair(&inertia, "low", "high")?),
            "chaotic" => Inertia::Chaotic(pair(&inertia, "start", "end")?),
            _ => Inertia::Scheduled(pair(&inertia, "start", "end")?),
        },
        cognitive: pair(&strategy.getattr("cognitive")?, "start", "end")?,
        social: pair(&strategy.getattr("social")?, "start", "end")?,
        boundary: choose("boundary", &word("boundary")?, BOUNDARIES)?,
        draws: choose("draws", &word("draws")?, DRAWS)?,
        topology: choose("topology", &word("topology")?, TOPOLOGIES)?,
        velocity_limit: strategy.getattr("velocity_limit")?.extract()?,
    })
}

fn pair(of: &Bound<PyAny>, first: &str, second: &str) -> PyResult<Schedule> {
    Ok(Schedule { start: of.getattr(first)?.extract()?, end: of.getattr(second)?.extract()? })
}
