//! Built-in and compiled functions, and studies of the former.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use swarmfit_machine::simd_level;
use swarmfit_swarm::{self as core, Compiled, Function, Optimizer, Real};

use crate::errors::{choose, from_swarm};
use crate::interrupt::interruptible;
use crate::settings::Settings;

type Numbers<'py> = Bound<'py, PyArray1<f64>>;

pub fn function_named(name: &str) -> PyResult<Function> {
    let functions = [
        ("sphere", Function::Sphere),
        ("rastrigin", Function::Rastrigin),
        ("griewank", Function::Griewank),
        ("rosenbrock", Function::Rosenbrock),
    ];
    choose("function", name, &functions)
}

#[derive(FromPyObject)]
pub enum Points<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
}

/// A built-in function's value at each row of `points`.
#[pyfunction]
pub fn evaluate<'py>(function: &str, points: Points<'py>) -> PyResult<Bound<'py, PyAny>> {
    fn of<T: Real + Element>(
        function: Function,
        points: PyReadonlyArray2<T>,
    ) -> PyResult<Bound<PyAny>> {
        let values = function.evaluate(simd_level().1, points.as_slice()?, points.shape()[1]);
        Ok(values.map_err(from_swarm)?.into_pyarray(points.py()).into_any())
    }
    match points {
        Points::Double(points) => of(function_named(function)?, points),
        Points::Single(points) => of(function_named(function)?, points),
    }
}

/// The value, point and curve of each trial: a run's settings, all of one precision, and its seed.
#[pyfunction]
pub fn study<'py>(
    py: Python<'py>,
    trials: Vec<(Py<Settings>, u64)>,
    function: &str,
    traced: bool,
) -> PyResult<Vec<(f64, Numbers<'py>, Numbers<'py>)>> {
    fn start<T: Real>((settings, seed): &(Py<Settings>, u64)) -> Result<Optimizer<T>, core::Error> {
        settings.get().start(*seed)
    }
    let function = function_named(function)?;
    let is_single = trials.iter().all(|(settings, _)| settings.get().single_precision);
    let outcomes = interruptible(py, |cancelled| match is_single {
        true => core::study(&trials, start::<f32>, function, traced, cancelled),
        false => core::study(&trials, start::<f64>, function, traced, cancelled),
    });
    let outcomes = outcomes?.map_err(from_swarm)?.into_iter();
    Ok(outcomes
        .map(|run| (run.value, run.point.into_pyarray(py), run.curve.into_pyarray(py)))
        .collect())
}

/// `function` is the capsule of a `scipy.LowLevelCallable`, whose name is its C signature.
pub fn compiled_from(function: &Bound<PyCapsule>) -> PyResult<Compiled> {
    let (address, context) = match function.pointer_checked(Some(c"double (int, double *)")) {
        Ok(address) => (address, None),
        Err(_) => (
            function.pointer_checked(Some(c"double (int, double *, void *)"))?,
            Some(function.context()? as usize),
        ),
    };
    // SAFETY: the capsule's name gives the function's type, and each caller holds the capsule
    // for as long as it uses the result.
    Ok(unsafe { Compiled::new(address.as_ptr() as usize, context) })
}

/// A compiled function's value at each row of `points`.
#[pyfunction]
pub fn evaluate_compiled<'py>(
    function: &Bound<'py, PyCapsule>,
    points: PyReadonlyArray2<f64>,
) -> PyResult<Numbers<'py>> {
    let (compiled, dimensions, mut points) =
        (compiled_from(function)?, points.shape()[1].max(1), points.to_vec()?);
    let values: Vec<_> = function
        .py()
        .detach(|| points.chunks_mut(dimensions).map(|point| compiled.call(point)).collect());
    Ok(values.into_pyarray(function.py()))
}
