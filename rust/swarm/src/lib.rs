//! A particle swarm engine: one velocity rule, generic over `f32` and `f64`, driven by ask and
//! tell or by a built-in function.
//!
//! ```
//! use swarmfit_swarm::{Function, Settings, Strategy, Swarm};
//!
//! let settings = Settings::new(vec![(-5.0, 5.0); 3], Strategy::constriction(), 40, 200);
//! let mut swarm = Swarm::<f64>::new(&settings, 0)?;
//! swarm.run(Function::Sphere, u64::MAX);
//! assert!(swarm.best_value() < 1e-9);
//! # Ok::<(), swarmfit_swarm::Error>(())
//! ```

mod auto;
mod borrowed_particles;
mod error;
mod functions;
mod layout;
mod neighbourhood_best;
mod optimizer;
mod particle_arrays;
mod polish;
mod principal_axes;
mod random;
mod real;
mod settings;
mod strategy;
mod study;
mod swarm;
mod velocity_update;

pub use borrowed_particles::{BorrowedParticles, ROW_MULTIPLE, Stepper};
pub use error::Error;
pub use functions::{Compiled, Function};
pub use optimizer::{Optimizer, Stop, StoppingRules};
pub use random::Stream;
pub use real::Real;
pub use settings::Settings;
pub use strategy::{Boundary, Draws, Inertia, Schedule, Strategy, Topology};
pub use study::{Outcome, study};
pub use swarm::{Snapshot, Swarm};
