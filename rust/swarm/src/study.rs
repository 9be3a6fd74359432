//! Many runs on a built-in function.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use swarmfit_machine::with_threads;

use crate::{Error, Function, Optimizer, Real};

const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// How a run ended.
#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    pub value: f64,
    pub point: Vec<f64>,
    /// If traced: the best value after each iteration, from the first evaluation on.
    pub curve: Vec<f64>,
}

/// Runs the optimizer that `start` gives for each trial, spreading the trials over the threads.
///
/// Setting `cancelled` ends the study within about `CANCEL_POLL_INTERVAL`. Its outcomes are then
/// meaningless.
pub fn study<T: Real, Trial: Sync>(
    trials: &[Trial],
    start: impl Fn(&Trial) -> Result<Optimizer<T>, Error> + Sync,
    function: Function,
    traced: bool,
    cancelled: &AtomicBool,
) -> Result<Vec<Outcome>, Error> {
    let run = |trial: &Trial| {
        if cancelled.load(Ordering::Relaxed) {
            return Ok(Outcome::default());
        }
        let (mut optimizer, mut curve) = (start(trial)?, Vec::new());
        while optimizer.stop().is_none() && !cancelled.load(Ordering::Relaxed) {
            optimizer.run(function, Instant::now() + CANCEL_POLL_INTERVAL * u32::from(!traced))?;
            if traced {
                // `run` skips iterations with every particle out of bounds, so fill in their
                // entries.
                let next = optimizer.counts().0 + u64::from(optimizer.stop().is_some());
                curve.resize(next as usize, optimizer.best().1.into());
            }
        }
        let (point, value) = optimizer.best();
        Ok(Outcome { value: value.into(), point: point.iter().map(|&x| x.into()).collect(), curve })
    };
    with_threads(|| trials.par_iter().with_max_len(1).map(run).collect())
}
