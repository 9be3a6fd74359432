//! One run, and the loops that drive it without going back to Python's own.

use std::time::{Duration, Instant};

use numpy::prelude::*;
use numpy::{Element, PyArray1, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyFloat, PyList};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use swarmfit_machine::with_threads;
use swarmfit_swarm::{Compiled, Error, Optimizer, Real, Stop};

use crate::errors::from_swarm;
use crate::functions::{compiled_from, function_named};
use crate::settings::Settings;

/// Below this many coordinates, a move is quicker than letting go of the GIL.
const DETACHED_FROM: usize = 1 << 14;

#[derive(Serialize, Deserialize)]
enum Either {
    Single(Optimizer<f32>),
    Double(Optimizer<f64>),
}

/// Evaluates `$body` with `$run` bound to the optimizer, whichever its precision.
macro_rules! either {
    ($either:expr, $run:ident => $body:expr) => {
        match $either {
            Either::Single($run) => $body,
            Either::Double($run) => $body,
        }
    };
}

/// Each `run_` method makes one iteration, and more until `seconds` have passed.
#[pyclass(module = "swarmfit._native")]
pub struct Swarm(Either);

#[pymethods]
impl Swarm {
    #[new]
    fn new(py: Python, settings: &Settings, seed: u64) -> PyResult<Self> {
        let either = py.detach(|| match settings.single_precision {
            true => settings.start(seed).map(Either::Single),
            false => settings.start(seed).map(Either::Double),
        });
        either.map(Self).map_err(from_swarm)
    }

    #[getter]
    fn waiting(&self) -> usize {
        either!(&self.0, run => run.waiting())
    }

    /// Iterations and evaluations so far.
    #[getter]
    fn counts(&self) -> (u64, u64) {
        either!(&self.0, run => run.counts())
    }

    #[getter]
    fn stop(&self) -> Option<&'static str> {
        either!(&self.0, run => run.stop()).map(|stop| match stop {
            Stop::Iterations => "maxiter",
            Stop::Evaluations => "maxfev",
            Stop::Target => "target",
            Stop::Stagnation => "stagnation",
            Stop::Converged => "converged",
        })
    }

    /// The best point so far, and its value.
    fn best<'py>(&self, py: Python<'py>) -> (Bound<'py, PyAny>, f64) {
        either!(&self.0, run => best(py, run))
    }

    fn ask<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        either!(&self.0, run => ask(py, run))
    }

    fn tell(&mut self, py: Python, values: PyReadonlyArray1<f64>) -> PyResult<()> {
        either!(&mut self.0, run => tell(py, run, values.as_array().iter().copied()))
    }

    fn run_builtin(&mut self, py: Python, function: &str, seconds: f64) -> PyResult<()> {
        let function = function_named(function)?;
        either!(&mut self.0, run => py.detach(|| run.run(function, after(seconds))))
            .map_err(from_swarm)
    }

    fn run_compiled(
        &mut self,
        py: Python,
        function: &Bound<PyCapsule>,
        threaded: bool,
        seconds: f64,
    ) -> PyResult<()> {
        let compiled = compiled_from(function)?;
        either!(&mut self.0, run => py.detach(|| run_compiled(run, compiled, threaded, after(seconds)))).map_err(from_swarm)
    }

    /// `check(returned, count)` turns what is no plain float, or array of them, into one.
    /// If `function` raises, `untold` gets the values that it has given in that iteration.
    fn run_python(
        this: &Bound<Self>,
        function: &Bound<PyAny>,
        vectorized: bool,
        check: &Bound<PyAny>,
        untold: &Bound<PyList>,
        seconds: f64,
    ) -> PyResult<()> {
        let (py, pause, mut values) = (this.py(), after(seconds), Vec::<f64>::new());
        // Nothing stays borrowed while the objective runs, since it may look at this swarm.
        loop {
            let (points, count) = (this.try_borrow()?.ask(py)?, this.try_borrow()?.waiting());
            values.clear();
            if vectorized {
                let mut returned = function.call1((points,))?;
                if !returned.cast_exact::<PyArray1<f64>>().is_ok_and(|array| array.len() == count) {
                    returned = check.call1((returned, count))?;
                }
                values.extend(returned.cast::<PyArray1<f64>>()?.try_readonly()?.as_array());
            } else {
                let called = match points.cast::<PyArray2<f64>>() {
                    Ok(points) => call_each(function, points, check, &mut values),
                    Err(_) => {
                        call_each(function, points.cast::<PyArray2<f32>>()?, check, &mut values)
                    }
                };
                if called.is_err() {
                    untold.call_method1("extend", (values,))?;
                    return called;
                }
            }
            let mut swarm = this.try_borrow_mut()?;
            either!(&mut swarm.0, run => tell(py, run, values.iter().copied()))?;
            if swarm.stop().is_some() || Instant::now() >= pause {
                return Ok(());
            }
        }
    }

    /// The whole state, as CBOR.
    fn dump(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        ciborium::into_writer(&self.0, &mut bytes).expect("a Vec takes any bytes");
        bytes
    }

    #[staticmethod]
    fn load(bytes: &[u8]) -> PyResult<Self> {
        ciborium::from_reader(bytes).map(Self).map_err(|_| from_swarm(Error::DamagedSnapshot))
    }
}

fn after(seconds: f64) -> Instant {
    Instant::now() + Duration::try_from_secs_f64(seconds.min(1e6)).unwrap_or_default()
}

fn best<'py, T: Real + Element>(py: Python<'py>, run: &Optimizer<T>) -> (Bound<'py, PyAny>, f64) {
    (PyArray1::from_slice(py, run.best().0).into_any(), run.best().1.into())
}

fn ask<'py, T: Real + Element>(py: Python<'py>, run: &Optimizer<T>) -> PyResult<Bound<'py, PyAny>> {
    if run.stop().is_some() {
        return Err(from_swarm(Error::Finished));
    }
    let points = PyArray2::zeros(py, [run.waiting(), run.dimensions()], false);
    // SAFETY: the array is new, so nothing else refers to its memory.
    run.ask(unsafe { points.as_slice_mut()? });
    Ok(points.into_any())
}

fn tell<T: Real>(
    py: Python,
    run: &mut Optimizer<T>,
    values: impl Iterator<Item = f64>,
) -> PyResult<()> {
    let values: Vec<T> = values.map(T::of).collect();
    let is_large = values.len() * run.dimensions() >= DETACHED_FROM;
    if is_large { py.detach(|| run.tell(&values)) } else { run.tell(&values) }.map_err(from_swarm)
}

/// Calls `function` on each row. One array serves them all, unless `function` keeps or alters it.
fn call_each<T: Element + Copy>(
    function: &Bound<PyAny>,
    points: &Bound<PyArray2<T>>,
    check: &Bound<PyAny>,
    values: &mut Vec<f64>,
) -> PyResult<()> {
    let (py, dimensions, points) = (function.py(), points.shape()[1], points.try_readonly()?);
    let mut point = PyArray1::<T>::zeros(py, dimensions, false);
    let dtype = point.dtype();
    let is_as_made = |array: &Bound<PyArray1<T>>| {
        // SAFETY: the array is alive, and the GIL is held.
        let is_ours = unsafe { pyo3::ffi::Py_REFCNT(array.as_ptr()) == 1 };
        is_ours
            && array.shape() == [dimensions]
            && array.is_c_contiguous()
            && array.dtype().is(&dtype)
            && is_writeable(array)
    };
    for row in points.as_slice()?.chunks_exact(dimensions) {
        if !is_as_made(&point) {
            point = PyArray1::zeros(py, dimensions, false);
        }
        // SAFETY: nothing else refers to the array, and its type and memory are as they were made.
        unsafe { point.as_slice_mut()? }.copy_from_slice(row);
        let returned = function.call1((&point,))?;
        values.push(match returned.cast::<PyFloat>() {
            Ok(float) => float.value(),
            Err(_) => check.call1((returned,))?.extract()?,
        });
    }
    Ok(())
}

fn is_writeable<T: Element>(array: &Bound<PyArray1<T>>) -> bool {
    // SAFETY: the array is alive, and the GIL is held.
    unsafe { (*array.as_array_ptr()).fields.flags & numpy::npyffi::NPY_ARRAY_WRITEABLE != 0 }
}

fn run_compiled<T: Real>(
    run: &mut Optimizer<T>,
    function: Compiled,
    threaded: bool,
    pause: Instant,
) -> Result<(), Error> {
    let dimensions = run.dimensions();
    let value = |point: &mut [f64]| T::of(function.call(point));
    loop {
        run.step(|points| {
            let mut points: Vec<f64> = points.iter().map(|&x| x.into()).collect();
            Ok(match threaded {
                true => with_threads(|| points.par_chunks_mut(dimensions).map(value).collect()),
                false => points.chunks_mut(dimensions).map(value).collect(),
            })
        })?;
        if run.stop().is_some() || Instant::now() >= pause {
            return Ok(());
        }
    }
}
