//! A swarm's settings, from Python's values.

use numpy::PyReadonlyArray2;
use pyo3::prelude::*;
use swarmfit_swarm::{self as core, Boundary, Draws, Inertia, Schedule, Strategy};

use crate::errors::choose;

/// All that decides a run, but for its seed and objective.
#[pyclass(frozen, module = "swarmfit._native")]
pub struct Settings {
    pub core: core::Settings,
    pub single_precision: bool,
}

#[pymethods]
impl Settings {
    #[new]
    fn new(
        bounds: PyReadonlyArray2<f64>,
        strategy: &Bound<PyAny>,
        particles: usize,
        iterations: u64,
        max_evaluations: Option<u64>,
        guesses: PyReadonlyArray2<f64>,
        single_precision: bool,
    ) -> PyResult<Self> {
        let bounds = bounds.as_slice()?.chunks_exact(2).map(|pair| (pair[0], pair[1])).collect();
        let mut core = core::Settings::new(bounds, read_strategy(strategy)?, particles, iterations);
        core.max_evaluations = max_evaluations.unwrap_or(u64::MAX);
        core.guesses = guesses.as_slice()?.to_vec();
        Ok(Self { core, single_precision })
    }
}

/// Reads a `swarmfit.Strategy`.
fn read_strategy(strategy: &Bound<PyAny>) -> PyResult<Strategy> {
    let number = |of: &Bound<PyAny>, name: &str| of.getattr(name)?.extract::<f64>();
    let schedule = |of: Bound<PyAny>| {
        PyResult::Ok(Schedule { start: number(&of, "start")?, end: number(&of, "end")? })
    };
    let word = |name: &str| strategy.getattr(name)?.extract::<String>();
    let inertia = strategy.getattr("inertia")?;
    Ok(Strategy {
        inertia: match inertia.hasattr("alpha")? {
            true => Inertia::Adaptive {
                alpha: number(&inertia, "alpha")?,
                beta: number(&inertia, "beta")?,
            },
            false => Inertia::Scheduled(schedule(inertia)?),
        },
        cognitive: schedule(strategy.getattr("cognitive")?)?,
        social: schedule(strategy.getattr("social")?)?,
        boundary: choose(
            "boundary",
            &word("boundary")?,
            &[("fly", Boundary::Fly), ("clip", Boundary::Clip)],
        )?,
        draws: choose(
            "draws",
            &word("draws")?,
            &[("particle", Draws::PerParticle), ("dimension", Draws::PerDimension)],
        )?,
    })
}
