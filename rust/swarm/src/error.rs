use crate::settings::{MAX_COORDINATES, MAX_PRINCIPAL_DIMENSIONS};

/// Why a swarm cannot be made or advanced.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("bounds is empty: give one (low, high) for each dimension")]
    NoDimensions,
    #[error("bounds[{dimension}] is reversed: low {low} is above high {high}")]
    ReversedBounds { dimension: usize, low: f64, high: f64 },
    #[error("bounds[{dimension}] is ({low:e}, {high:e}): both must be finite, within ±{limit:.0e}")]
    UnboundedBounds { dimension: usize, low: f64, high: f64, limit: f64 },
    #[error("{0} must be at least 1")]
    Zero(&'static str),
    #[error(
        "{particles} particles × {dimensions} dimensions is past the limit of {MAX_COORDINATES}"
    )]
    TooLarge { particles: usize, dimensions: usize },
    #[error("draws along principal axes take up to {MAX_PRINCIPAL_DIMENSIONS} dimensions, not {0}")]
    TooManyAxes(usize),
    #[error("a swarm over weights cannot draw along principal axes")]
    AxesWithoutBox,
    #[error("no memory for a swarm of {0} bytes")]
    OutOfMemory(usize),
    #[error("expected {expected} {what}, got {found}")]
    Count { what: &'static str, expected: usize, found: usize },
    #[error("starting guess {0} lies outside the bounds")]
    GuessOutside(usize),
    #[error("{guesses} starting guesses need at least as many particles, not {particles}")]
    TooManyGuesses { guesses: usize, particles: usize },
    #[error("the swarm has finished")]
    Finished,
    #[error("the saved swarm is damaged")]
    DamagedSnapshot,
}

pub(crate) fn expect_count(what: &'static str, expected: usize, found: usize) -> Result<(), Error> {
    if expected == found { Ok(()) } else { Err(Error::Count { what, expected, found }) }
}

impl From<swarmfit_machine::OutOfMemory> for Error {
    fn from(error: swarmfit_machine::OutOfMemory) -> Self {
        Self::OutOfMemory(error.0)
    }
}
