//! The swarm, its test functions and studies.

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use swarmfit_machine::simd_level;
use swarmfit_swarm::{self as core, Function, Real, Snapshot};

use crate::errors::{choose, from_swarm};
use crate::interrupt::interruptible;
use crate::settings::Settings;

enum Either {
    Single(core::Swarm<f32>),
    Double(core::Swarm<f64>),
}

/// Evaluates `$body` with `$swarm` bound to the swarm, whichever its precision.
macro_rules! either {
    ($either:expr, $swarm:ident => $body:expr) => {
        match $either {
            Either::Single($swarm) => $body,
            Either::Double($swarm) => $body,
        }
    };
}

#[pyclass(module = "swarmfit._native")]
pub struct Swarm(Either);

#[pymethods]
impl Swarm {
    #[new]
    fn new(py: Python, settings: &Settings, seed: u64) -> PyResult<Self> {
        let swarm = py.detach(|| match settings.single_precision {
            true => core::Swarm::new(&settings.core, seed).map(Either::Single),
            false => core::Swarm::new(&settings.core, seed).map(Either::Double),
        });
        swarm.map(Self).map_err(from_swarm)
    }

    #[getter]
    fn waiting(&self) -> usize {
        either!(&self.0, swarm => swarm.waiting())
    }

    #[getter]
    fn iteration(&self) -> u64 {
        either!(&self.0, swarm => swarm.iteration())
    }

    #[getter]
    fn evaluations(&self) -> u64 {
        either!(&self.0, swarm => swarm.evaluations())
    }

    /// The best point so far, and its value.
    fn best<'py>(&self, py: Python<'py>) -> (Bound<'py, PyAny>, f64) {
        either!(&self.0, swarm => best(py, swarm))
    }

    fn ask<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        either!(&self.0, swarm => ask(py, swarm))
    }

    fn tell(&mut self, py: Python, values: PyReadonlyArray1<f64>) -> PyResult<()> {
        either!(&mut self.0, swarm => tell(py, swarm, values))
    }

    /// Minimizes a built-in function to the end of the run.
    fn run(&mut self, py: Python, function: &str) -> PyResult<()> {
        let function = function_named(function)?;
        either!(&mut self.0, swarm => while !swarm.is_done() {
            py.detach(|| swarm.run(function, swarm.brief_iterations()));
            py.check_signals()?;
        });
        Ok(())
    }

    fn snapshot<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        either!(&self.0, swarm => to_dict(py, swarm.snapshot()))
    }

    fn restore(&mut self, snapshot: &Bound<PyAny>) -> PyResult<()> {
        either!(&mut self.0, swarm => swarm.restore(&from_dict(snapshot)?).map_err(from_swarm))
    }
}

fn best<'py, T: Real + Element>(
    py: Python<'py>,
    swarm: &core::Swarm<T>,
) -> (Bound<'py, PyAny>, f64) {
    (PyArray1::from_slice(py, swarm.best_position()).into_any(), swarm.best_value().into())
}

fn ask<'py, T: Real + Element>(
    py: Python<'py>,
    swarm: &core::Swarm<T>,
) -> PyResult<Bound<'py, PyAny>> {
    if swarm.is_done() {
        return Err(from_swarm(core::Error::Finished));
    }
    let points = PyArray2::zeros(py, [swarm.waiting(), swarm.dimensions()], false);
    swarm.ask(points.readwrite().as_slice_mut()?);
    Ok(points.into_any())
}

fn tell<T: Real>(
    py: Python,
    swarm: &mut core::Swarm<T>,
    values: PyReadonlyArray1<f64>,
) -> PyResult<()> {
    let values: Vec<T> = values.as_array().iter().map(|&value| T::of(value)).collect();
    py.detach(|| swarm.tell(&values)).map_err(from_swarm)
}

const ARRAYS: [&str; 3] = ["positions", "velocities", "bests"];

fn to_dict<T: Element>(py: Python, snapshot: Snapshot<T>) -> PyResult<Bound<PyDict>> {
    let dict = PyDict::new(py);
    for (name, array) in ARRAYS.into_iter().zip(snapshot.arrays) {
        dict.set_item(name, array.into_pyarray(py))?;
    }
    dict.set_item("best_values", snapshot.best_values.into_pyarray(py))?;
    dict.set_item("waiting", snapshot.waiting)?;
    dict.set_item("leader", snapshot.leader)?;
    dict.set_item("iteration", snapshot.iteration)?;
    dict.set_item("evaluations", snapshot.evaluations)?;
    Ok(dict)
}

fn from_dict<T: Element>(dict: &Bound<PyAny>) -> PyResult<Snapshot<T>> {
    let array =
        |name| PyResult::Ok(dict.get_item(name)?.extract::<PyReadonlyArray1<T>>()?.to_vec()?);
    Ok(Snapshot {
        arrays: [array(ARRAYS[0])?, array(ARRAYS[1])?, array(ARRAYS[2])?],
        best_values: array("best_values")?,
        waiting: dict.get_item("waiting")?.extract()?,
        leader: dict.get_item("leader")?.extract()?,
        iteration: dict.get_item("iteration")?.extract()?,
        evaluations: dict.get_item("evaluations")?.extract()?,
    })
}

fn function_named(name: &str) -> PyResult<Function> {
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
    let (function, core) = (function_named(function)?, &settings.core);
    let values = interruptible(py, |cancelled| match settings.single_precision {
        true => core::study::<f32>(core, function, &seeds, cancelled)
            .map(|v| v.into_iter().map(f64::from).collect()),
        false => core::study::<f64>(core, function, &seeds, cancelled),
    });
    values?.map_err(from_swarm)
}
