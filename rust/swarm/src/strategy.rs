//! The options of a swarm: inertia, acceleration coefficients, topology and boundary handling.

use serde::{Deserialize, Serialize};

use crate::Stream;

/// A value that goes linearly from `start` to `end` over a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    pub start: f64,
    pub end: f64,
}

impl Schedule {
    pub const fn constant(value: f64) -> Self {
        Self { start: value, end: value }
    }

    /// The value when the fraction `progress` of the run is over.
    pub fn at(self, progress: f64) -> f64 {
        self.start + (self.end - self.start) * progress
    }
}

/// The weight ω of a particle's previous velocity.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inertia {
    Scheduled(Schedule),
    /// Drawn for each iteration, between `start` and `end`.
    Random(Schedule),
    /// (start − end)·(1 − progress) + end·z, where z follows the logistic map z ← 4z(1 − z).
    Chaotic(Schedule),
    /// ω = 1 − 1 / (1 + β·exp(−α·ISA)) for each coordinate, with ISA = |x − p| / (|p − g| + ε).
    Adaptive {
        alpha: f64,
        beta: f64,
    },
}

impl Inertia {
    /// The ω that all particles share in an iteration, or `None` if each has its own.
    pub(crate) fn shared(self, seed: u64, iteration: u64, progress: f64) -> Option<f64> {
        let draw = |iteration| Stream::new(seed, iteration).uniform(u64::MAX);
        match self {
            Self::Scheduled(schedule) => Some(schedule.at(progress)),
            Self::Random(range) => Some(range.at(draw(iteration))),
            Self::Chaotic(Schedule { start, end }) => {
                // Doubling θ advances sin²(πθ) by one step of the logistic map. Taking θ from a
                // sliding window of random bits therefore gives the sequence without keeping state.
                let bits = (0..52).rev().map(|ahead| f64::from(draw(iteration + ahead) < 0.5));
                let angle = bits.fold(0.0, |angle, bit| (angle + bit) / 2.0);
                Some(
                    (start - end) * (1.0 - progress)
                        + end * (std::f64::consts::PI * angle).sin().powi(2),
                )
            }
            Self::Adaptive { .. } => None,
        }
    }
}

/// How the neighbourhood best g is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Topology {
    /// The best of the whole swarm.
    Global,
    /// The best of a particle and the two beside it.
    Ring,
    /// The best of a particle and its four neighbours on a torus.
    VonNeumann,
    /// The best of a particle and three others, drawn again in each iteration.
    Random,
    /// The mean of the better half of the personal bests, weighted by rank.
    Centroid,
}

/// What happens to a particle that leaves the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Boundary {
    /// It keeps moving, and is not evaluated until it is back inside.
    Fly,
    /// It stops at the bound.
    Clip,
    /// It is reflected at the bound.
    Reflect,
    /// It wraps around to the opposite bound.
    Periodic,
}

/// How often r1 and r2 are drawn in an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Draws {
    PerParticle,
    PerDimension,
    /// Once for each principal axis of the better half of the personal bests, which makes the
    /// update rotation invariant.
    PerPrincipalAxis,
}

/// The terms of v ← ω·v + c1·r1·(p − x) + c2·r2·(g − x).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strategy {
    pub inertia: Inertia,
    /// c1, the attraction to the personal best.
    pub cognitive: Schedule,
    /// c2, the attraction to the neighbourhood best.
    pub social: Schedule,
    pub boundary: Boundary,
    pub draws: Draws,
    pub topology: Topology,
    /// The largest step along a dimension, as a fraction of its range.
    pub velocity_limit: Option<f64>,
}

impl Strategy {
    /// The swarm of Krämer et al. (2025), with the given inertia.
    pub const fn paper(inertia: Inertia) -> Self {
        Self {
            inertia,
            cognitive: Schedule { start: 1.5, end: 0.0 },
            social: Schedule { start: 0.0, end: 1.5 },
            boundary: Boundary::Fly,
            draws: Draws::PerParticle,
            topology: Topology::Global,
            velocity_limit: None,
        }
    }

    /// The textbook swarm, with Clerc and Kennedy's constriction coefficients.
    pub const fn constriction() -> Self {
        Self {
            inertia: Inertia::Scheduled(Schedule::constant(0.7298)),
            cognitive: Schedule::constant(1.49618),
            social: Schedule::constant(1.49618),
            boundary: Boundary::Clip,
            draws: Draws::PerDimension,
            topology: Topology::Global,
            velocity_limit: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weights(inertia: Inertia) -> Vec<f64> {
        (1..2000).map(|iteration| inertia.shared(7, iteration, 1.0).unwrap()).collect()
    }

    #[test]
    fn chaotic_inertia_follows_the_logistic_map() {
        let orbit = weights(Inertia::Chaotic(Schedule::constant(1.0)));
        assert!(orbit.windows(2).all(|z| (z[1] - 4.0 * z[0] * (1.0 - z[0])).abs() < 1e-12));
    }

    #[test]
    fn random_inertia_fills_its_range() {
        let drawn = weights(Inertia::Random(Schedule { start: 0.5, end: 1.0 }));
        assert!(drawn.iter().all(|weight| (0.5..1.0).contains(weight)));
        assert!((drawn.iter().sum::<f64>() / drawn.len() as f64 - 0.75).abs() < 0.01);
    }
}
