//! Which Python exception each error of the core becomes.

use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};

pub fn from_swarm(error: swarmfit_swarm::Error) -> PyErr {
    use swarmfit_swarm::Error::*;
    match error {
        OutOfMemory(_) | TooLarge { .. } => PyMemoryError::new_err(error.to_string()),
        Finished => PyRuntimeError::new_err(error.to_string()),
        _ => PyValueError::new_err(error.to_string()),
    }
}

pub fn from_drr(error: swarmfit_drr::Error) -> PyErr {
    match error {
        swarmfit_drr::Error::OutOfMemory(_) => PyMemoryError::new_err(error.to_string()),
        _ => PyValueError::new_err(error.to_string()),
    }
}

/// The choice called `name`, or an error that lists the names.
pub fn choose<T: Copy>(what: &str, name: &str, choices: &[(&str, T)]) -> Result<T, PyErr> {
    choices.iter().find(|(known, _)| *known == name).map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(known, _)| *known).collect();
        PyValueError::new_err(format!("unknown {what} {name:?}: choose from {}", names.join(", ")))
    })
}
