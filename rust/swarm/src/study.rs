use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::prelude::*;
use swarmfit_machine::with_threads;

use crate::{Error, Function, Optimizer, Real};

/// The lowest value that each seed's run finds. Runs are spread over the threads.
///
/// Setting `cancelled` ends the study within a blink, with values of no use.
pub fn study<T: Real>(
    start: impl Fn(u64) -> Result<Optimizer<T>, Error> + Sync,
    function: Function,
    seeds: &[u64],
    cancelled: &AtomicBool,
) -> Result<Vec<T>, Error> {
    let run = |&seed: &u64| {
        if cancelled.load(Ordering::Relaxed) {
            return Ok(T::of(f64::NAN));
        }
        let mut optimizer = start(seed)?;
        while optimizer.stop().is_none() && !cancelled.load(Ordering::Relaxed) {
            optimizer.run(function, Instant::now() + Duration::from_millis(50))?;
        }
        Ok(optimizer.best().1)
    };
    with_threads(|| seeds.par_iter().with_max_len(1).map(run).collect())
}
