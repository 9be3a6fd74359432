//! The engine's step on arrays that Python owns.

use numpy::{PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::prelude::*;
use swarmfit_machine::simd_level;
use swarmfit_swarm::{self as core, BorrowedParticles};

use crate::errors::from_swarm;
use crate::settings::read_strategy;

/// Positions, velocities, personal bests, and the values of those.
#[derive(FromPyObject)]
struct Rows<'py>(
    PyReadwriteArray2<'py, f32>,
    PyReadwriteArray2<'py, f32>,
    PyReadwriteArray2<'py, f32>,
    PyReadwriteArray1<'py, f32>,
);

impl Rows<'_> {
    fn as_particles(&mut self) -> PyResult<BorrowedParticles<'_, f32>> {
        Ok(BorrowedParticles {
            positions: self.0.as_slice_mut()?,
            velocities: self.1.as_slice_mut()?,
            bests: self.2.as_slice_mut()?,
            best_values: self.3.as_slice_mut()?,
        })
    }
}

#[pyclass(module = "swarmfit._native")]
pub struct Stepper(core::Stepper<f32>);

#[pymethods]
impl Stepper {
    #[new]
    fn new(strategy: &Bound<PyAny>, shape: [usize; 2], seed: u64) -> PyResult<Self> {
        core::Stepper::new(read_strategy(strategy)?, shape, simd_level().1, seed)
            .map(Self)
            .map_err(from_swarm)
    }

    fn tell(&self, py: Python, mut rows: Rows, values: PyReadonlyArray1<f32>) -> PyResult<()> {
        let (rows, values) = (rows.as_particles()?, values.as_slice()?);
        py.detach(|| self.0.tell(rows, values)).map_err(from_swarm)
    }

    fn step(&mut self, py: Python, mut rows: Rows, iteration: u64, progress: f64) -> PyResult<()> {
        let rows = rows.as_particles()?;
        py.detach(|| self.0.step(rows, iteration, progress)).map_err(from_swarm)
    }
}
