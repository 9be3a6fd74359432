use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;
use swarmfit_machine::with_threads;

use crate::{Error, Function, Real, Settings, Swarm};

/// The lowest value that each seed's run finds. Runs are spread over the threads.
///
/// Setting `cancelled` ends the study within milliseconds, with values of no use.
pub fn study<T: Real>(
    settings: &Settings,
    function: Function,
    seeds: &[u64],
    cancelled: &AtomicBool,
) -> Result<Vec<T>, Error> {
    let run = |&seed: &u64| {
        if cancelled.load(Ordering::Relaxed) {
            return Ok(T::of(f64::NAN));
        }
        let mut swarm = Swarm::new(settings, seed)?;
        while !swarm.is_done() && !cancelled.load(Ordering::Relaxed) {
            swarm.run(function, swarm.brief_iterations());
        }
        Ok(swarm.best_value())
    };
    with_threads(|| seeds.par_iter().with_max_len(1).map(run).collect())
}
