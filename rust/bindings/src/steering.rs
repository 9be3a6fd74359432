//! The engine's step on arrays that Python owns.

use numpy::{PyReadonlyArray1, PyReadwriteArray1, PyReadwriteArray2};
use pyo3::prelude::*;
use swarmfit_machine::simd_level;
use swarmfit_swarm::{self as core, Lent};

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
    fn lend(&mut self) -> PyResult<Lent<'_, f32>> {
        Ok(Lent {
            positions: self.0.as_slice_mut()?,
            velocities: self.1.as_slice_mut()?,
            bests: self.2.as_slice_mut()?,
            best_values: self.3.as_slice_mut()?,
        })
    }
}

#[pyclass(module = "swarmfit._native")]
pub struct Steering(core::Steering<f32>);

#[pymethods]
impl Steering {
    #[new]
    fn new(strategy: &Bound<PyAny>, shape: [usize; 2], seed: u64) -> PyResult<Self> {
        core::Steering::new(read_strategy(strategy)?, shape, simd_level().1, seed)
            .map(Self)
            .map_err(from_swarm)
    }

    fn tell(&self, py: Python, mut rows: Rows, values: PyReadonlyArray1<f32>) -> PyResult<()> {
        let (rows, values) = (rows.lend()?, values.as_slice()?);
        py.detach(|| self.0.tell(rows, values)).map_err(from_swarm)
    }

    fn fly(&mut self, py: Python, mut rows: Rows, iteration: u64, progress: f64) -> PyResult<()> {
        let rows = rows.lend()?;
        py.detach(|| self.0.fly(rows, iteration, progress)).map_err(from_swarm)
    }
}
