use serde::{Deserialize, Serialize};
use swarmfit_machine::{SimdLevel, simd_level};

use crate::{Draws, Error, Real, Strategy};

/// Each coordinate needs two 32-bit random counters.
pub(crate) const MAX_COORDINATES: usize = 1 << 31;

/// The time to find principal axes grows with the cube of the number of dimensions.
pub(crate) const MAX_PRINCIPAL_DIMENSIONS: usize = 256;

/// Everything that determines a run, except its seed and objective.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    /// (low, high) for each dimension.
    pub bounds: Vec<(f64, f64)>,
    pub strategy: Strategy,
    pub particles: usize,
    /// Iterations after the initial evaluation; the schedules span these.
    pub iterations: u64,
    pub max_evaluations: u64,
    /// The first particles' starting points, concatenated. The others start at random.
    pub guesses: Vec<f64>,
    #[serde(skip, default = "default_simd_level")]
    pub simd_level: SimdLevel,
}

pub(crate) fn default_simd_level() -> SimdLevel {
    simd_level().1
}

impl Settings {
    pub fn new(
        bounds: Vec<(f64, f64)>,
        strategy: Strategy,
        particles: usize,
        iterations: u64,
    ) -> Self {
        Self {
            bounds,
            strategy,
            particles,
            iterations,
            max_evaluations: u64::MAX,
            guesses: Vec::new(),
            simd_level: default_simd_level(),
        }
    }

    pub(crate) fn check<T: Real>(&self) -> Result<(), Error> {
        let (particles, dimensions) = (self.particles, self.bounds.len());
        if dimensions == 0 {
            return Err(Error::NoDimensions);
        }
        for (dimension, &(low, high)) in self.bounds.iter().enumerate() {
            let limit = T::LARGEST_BOUND;
            if !(low.abs() <= limit && high.abs() <= limit) {
                return Err(Error::UnboundedBounds { dimension, low, high, limit });
            }
            if low > high {
                return Err(Error::ReversedBounds { dimension, low, high });
            }
        }
        if particles == 0 {
            return Err(Error::Zero("particles"));
        }
        if self.max_evaluations == 0 {
            return Err(Error::Zero("maxfev"));
        }
        if particles.saturating_mul(dimensions) > MAX_COORDINATES {
            return Err(Error::TooLarge { particles, dimensions });
        }
        if self.strategy.draws == Draws::PerPrincipalAxis && dimensions > MAX_PRINCIPAL_DIMENSIONS {
            return Err(Error::TooManyAxes(dimensions));
        }
        self.check_guesses()
    }

    fn check_guesses(&self) -> Result<(), Error> {
        let guesses = self.guesses.chunks(self.bounds.len());
        if guesses.len() > self.particles {
            return Err(Error::TooManyGuesses {
                guesses: guesses.len(),
                particles: self.particles,
            });
        }
        for (index, guess) in guesses.enumerate() {
            crate::error::expect_count("coordinates in a guess", self.bounds.len(), guess.len())?;
            if !guess.iter().zip(&self.bounds).all(|(x, (low, high))| low <= x && x <= high) {
                return Err(Error::GuessOutside(index));
            }
        }
        Ok(())
    }
}
