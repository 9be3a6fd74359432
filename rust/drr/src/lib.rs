//! Digitally reconstructed radiographs (DRRs) of a volume, and their similarity to an X-ray.
//!
//! The projector is a perspective shear-warp. Rays are indexed by their two slopes against the
//! volume's slices. On a regular grid of slopes (the *sheet*), each slice is seen merely scaled
//! and shifted, so it is resampled with contiguous loads and no gathers. One warp then takes the
//! sum of the slices from the sheet to the detector.

mod distortion;
mod fft;
mod linearize;
mod matching;
mod projector;
mod rays;
mod reduce;
mod score;
mod shear;
mod stack;
mod tile;
mod volume;
mod warp;

pub use distortion::Distortion;
pub use fft::SIDE_MULTIPLE;
pub use linearize::{Linearization, Motion};
pub use matching::{Images, Match, best_matches};
pub use projector::{Part, Projector, linearize};
pub use rays::Rays;
pub use reduce::{Window, reduce};
pub use score::{BINS, Metric, PATCH, Target};

/// Why a volume, camera or target cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the {0} does not have the stated shape, or is empty")]
    Shape(&'static str),
    #[error("the {0} holds NaN or infinite values")]
    NotFinite(&'static str),
    #[error("no memory for a volume of {0} bytes")]
    OutOfMemory(usize),
}

impl From<swarmfit_machine::OutOfMemory> for Error {
    fn from(error: swarmfit_machine::OutOfMemory) -> Self {
        Self::OutOfMemory(error.0)
    }
}
