//! The SIMD level, threads and memory that swarmfit's kernels run on.

mod memory;

use std::sync::{Mutex, OnceLock, PoisonError};

pub use fearless_simd::Level as SimdLevel;
pub use memory::{Buffer, OutOfMemory, Pod};
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Every SIMD level that this processor has, by name, the widest first.
pub fn simd_levels() -> Vec<(&'static str, SimdLevel)> {
    let best = SimdLevel::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    let levels = [
        ("avx512", best.as_avx512().map(SimdLevel::Avx512)),
        ("avx2", best.as_avx2().map(SimdLevel::Avx2)),
        ("sse4.2", best.as_sse4_2().map(SimdLevel::Sse4_2)),
        ("sse2", best.as_sse2().map(SimdLevel::Sse2)),
    ];
    #[cfg(target_arch = "aarch64")]
    let levels = [("neon", Some(best))];
    #[cfg(not(any(target_arch = "x86", target_arch = "x86_64", target_arch = "aarch64")))]
    let levels = [("scalar", Some(best))];
    levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// The level that `SWARMFIT_SIMD` names if the processor has it, else the widest.
pub fn simd_level() -> (&'static str, SimdLevel) {
    static CHOSEN: OnceLock<(&'static str, SimdLevel)> = OnceLock::new();
    *CHOSEN.get_or_init(|| {
        let wanted = std::env::var("SWARMFIT_SIMD").unwrap_or_default();
        let levels = simd_levels();
        *levels.iter().find(|(name, _)| *name == wanted).unwrap_or(&levels[0])
    })
}

/// Runs `work` where rayon's parallel iterators may be used: in the caller's pool, else in ours.
///
/// rayon's global pool has no threads after a `fork`, so each process gets a pool of its own.
/// Its size is `RAYON_NUM_THREADS`, or the number of cores.
pub fn with_threads<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if rayon::current_thread_index().is_some() {
        return work();
    }
    process_pool().install(work)
}

/// How many threads [`with_threads`] provides.
pub fn thread_count() -> usize {
    match rayon::current_thread_index() {
        Some(_) => rayon::current_num_threads(),
        None => process_pool().current_num_threads(),
    }
}

fn process_pool() -> &'static ThreadPool {
    static POOL: Mutex<Option<(u32, &'static ThreadPool)>> = Mutex::new(None);
    let process = std::process::id();
    let mut slot = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    match *slot {
        Some((owner, pool)) if owner == process => pool,
        _ => {
            let pool = ThreadPoolBuilder::new().build().expect("threads can be started");
            // Leaked, since dropping a parent's pool would signal threads that are not there.
            slot.insert((process, Box::leak(Box::new(pool)))).1
        }
    }
}
