//! Built-in and compiled functions, and studies of the former.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use swarmfit_machine::simd_level;
use swarmfit_swarm::{self as core, Compiled, Function, Real};

use crate::errors::{choose, from_swarm};
use crate::interrupt::interruptible;
use crate::settings::Settings;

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

/// The lowest value of a built-in function that each seed's run finds.
#[pyfunction]
pub fn study(
    py: Python,
    settings: &Settings,
    function: &str,
    seeds: Vec<u64>,
) -> PyResult<Vec<f64>> {
    let function = function_named(function)?;
    let values = interruptible(py, |cancelled| match settings.single_precision {
        true => core::study::<f32>(|seed| settings.start(seed), function, &seeds, cancelled)
            .map(|v| v.into_iter().map(f64::from).collect()),
        false => core::study::<f64>(|seed| settings.start(seed), function, &seeds, cancelled),
    });
    values?.map_err(from_swarm)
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
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (compiled, dimensions, mut points) =
        (compiled_from(function)?, points.shape()[1].max(1), points.to_vec()?);
    let values: Vec<_> = function
        .py()
        .detach(|| points.chunks_mut(dimensions).map(|point| compiled.call(point)).collect());
    Ok(values.into_pyarray(function.py()))
}
