//! `swarmfit._native`: the only crate that sees Python.

mod drr;
mod errors;
mod functions;
mod interrupt;
mod settings;
mod stepper;
mod swarm;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::drr::{Projector, Target, best_matches, linearize, rays, reduce};
    #[pymodule_export]
    use crate::functions::{evaluate, evaluate_compiled, study};
    #[pymodule_export]
    use crate::settings::Settings;
    #[pymodule_export]
    use crate::stepper::Stepper;
    #[pymodule_export]
    use crate::swarm::Swarm;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const BINS: usize = swarmfit_drr::BINS;
    #[pymodule_export]
    const PATCH: usize = swarmfit_drr::PATCH;
    #[pymodule_export]
    const SIDE_MULTIPLE: usize = swarmfit_drr::SIDE_MULTIPLE;
    #[pymodule_export]
    const ROW_MULTIPLE: usize = swarmfit_swarm::ROW_MULTIPLE;

    /// The SIMD level in use.
    #[pyfunction]
    fn simd_level() -> &'static str {
        swarmfit_machine::simd_level().0
    }

    /// The SIMD levels that the processor has, the widest first.
    #[pyfunction]
    fn simd_levels() -> Vec<&'static str> {
        swarmfit_machine::simd_levels().into_iter().map(|(name, _)| name).collect()
    }

    #[pyfunction]
    fn thread_count() -> usize {
        swarmfit_machine::thread_count()
    }
}
