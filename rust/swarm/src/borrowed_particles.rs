//! An unbounded swarm on arrays that the caller owns, such as a network's weights. Between steps
//! the caller may change any position, or re-evaluate any personal best.

use fearless_simd::Level as SimdLevel;

use crate::error::expect_count;
use crate::layout::Layout;
use crate::neighbourhood_best::NeighbourhoodBest;
use crate::particle_arrays::{Bests, Groups, Sweep, Values};
use crate::settings::MAX_COORDINATES;
use crate::velocity_update::VelocityUpdate;
use crate::{Draws, Error, Real, Strategy, Stream};

/// A row's length is a multiple of this, which fills whole vectors. Padding is zero.
pub const ROW_MULTIPLE: usize = 16;

/// The caller's arrays. `positions`, `velocities` and `bests` have a row for each particle.
pub struct BorrowedParticles<'a, T> {
    pub positions: &'a mut [T],
    pub velocities: &'a mut [T],
    pub bests: &'a mut [T],
    pub best_values: &'a mut [T],
}

/// Advances borrowed particles one iteration at a time.
pub struct Stepper<T> {
    strategy: Strategy,
    simd_level: SimdLevel,
    seed: u64,
    layout: Layout,
    neighbourhood_best: NeighbourhoodBest<T>,
}

impl<T: Real> Stepper<T> {
    pub fn new(
        strategy: Strategy,
        [particles, dimensions]: [usize; 2],
        simd_level: SimdLevel,
        seed: u64,
    ) -> Result<Self, Error> {
        if particles == 0 || dimensions == 0 {
            return Err(Error::Zero("the number of particles, and of weights,"));
        }
        if particles.saturating_mul(dimensions) > MAX_COORDINATES {
            return Err(Error::TooLarge { particles, dimensions });
        }
        if strategy.draws == Draws::PerPrincipalAxis {
            return Err(Error::AxesWithoutBox);
        }
        let stride = dimensions.next_multiple_of(ROW_MULTIPLE);
        let layout = Layout { particles, dimensions, width: 1, stride };
        Ok(Self {
            strategy,
            simd_level,
            seed,
            layout,
            neighbourhood_best: NeighbourhoodBest::new(strategy.topology, layout)?,
        })
    }

    /// Updates the personal bests from the positions' `values`. NaN ranks worst.
    pub fn tell(&self, rows: BorrowedParticles<T>, values: &[T]) -> Result<(), Error> {
        self.check(&rows)?;
        expect_count("values", self.layout.particles, values.len())?;
        sweep(self.layout, self.simd_level, rows, None, Values::Given(values));
        Ok(())
    }

    /// Updates the velocities and positions. `progress` is the fraction of the run that is over.
    pub fn step(
        &mut self,
        rows: BorrowedParticles<T>,
        iteration: u64,
        progress: f64,
    ) -> Result<(), Error> {
        self.check(&rows)?;
        let Self { strategy, simd_level, seed, layout, .. } = *self;
        let bests = Bests { points: rows.bests, values: rows.best_values };
        let leader = rows.bests[bests.ranking()[0] * layout.stride..][..layout.stride].to_vec();
        let neighbourhood_best =
            self.neighbourhood_best.update(bests, &leader, Stream::new(seed, iteration));
        let update = VelocityUpdate::new(
            strategy,
            layout,
            None,
            neighbourhood_best,
            seed,
            iteration,
            progress,
        );
        sweep(layout, simd_level, rows, Some(&update), Values::Later);
        Ok(())
    }

    fn check(&self, rows: &BorrowedParticles<T>) -> Result<(), Error> {
        for array in [&rows.positions, &rows.velocities, &rows.bests] {
            expect_count("coordinates", self.layout.len(), array.len())?;
        }
        expect_count("best values", self.layout.particles, rows.best_values.len())
    }
}

fn sweep<T: Real>(
    layout: Layout,
    simd_level: SimdLevel,
    rows: BorrowedParticles<T>,
    update: Option<&VelocityUpdate<T>>,
    values: Values<T>,
) {
    let BorrowedParticles { positions, velocities, bests, best_values } = rows;
    let waiting = &mut vec![1; layout.particles];
    let all = Groups { layout, first: 0, positions, velocities, bests, best_values, waiting };
    all.sweep_all(Sweep { simd_level, update, values, best_value: T::of(f64::NEG_INFINITY) });
}
