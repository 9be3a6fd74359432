//! The choices that make one swarm differ from another.

/// A value that goes linearly from `start` to `end` over a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Schedule {
    pub start: f64,
    pub end: f64,
}

impl Schedule {
    pub const fn constant(value: f64) -> Self {
        Self { start: value, end: value }
    }

    /// The value when the share `progress` of the run is over.
    pub fn at(self, progress: f64) -> f64 {
        self.start + (self.end - self.start) * progress
    }
}

/// The weight ω of a particle's previous velocity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Inertia {
    Scheduled(Schedule),
    /// ω = 1 − 1 / (1 + β·exp(−α·ISA)) for each coordinate, with ISA = |x − p| / (|p − g| + ε).
    Adaptive {
        alpha: f64,
        beta: f64,
    },
}

/// What happens to a particle that leaves the box.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// It flies on, and is not evaluated until it is back.
    Fly,
    /// It stops at the wall.
    Clip,
}

/// How often r1 and r2 are drawn in an iteration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draws {
    PerParticle,
    PerDimension,
}

/// The terms of v ← ω·v + c1·r1·(p − x) + c2·r2·(g − x).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strategy {
    pub inertia: Inertia,
    /// c1, the pull of a particle's own best.
    pub cognitive: Schedule,
    /// c2, the pull of the swarm's best.
    pub social: Schedule,
    pub boundary: Boundary,
    pub draws: Draws,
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
        }
    }
}
