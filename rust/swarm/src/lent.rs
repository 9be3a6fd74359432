//! A swarm with no box, whose arrays belong to the caller: the weights of a network, say.
//! Between steps the caller may move any position, or score any personal best afresh.

use fearless_simd::Level;

use crate::error::expect_count;
use crate::flight::Flight;
use crate::flock::{Bests, Groups, Sweep, Values};
use crate::guides::Guides;
use crate::layout::Layout;
use crate::settings::MAX_COORDINATES;
use crate::{Draws, Error, Real, Strategy, Stream};

/// A row's length is a multiple of this, which fills whole vectors. Padding is zero.
pub const ROW_MULTIPLE: usize = 16;

/// A row for each particle in each of the first three.
pub struct Lent<'a, T> {
    pub positions: &'a mut [T],
    pub velocities: &'a mut [T],
    pub bests: &'a mut [T],
    pub best_values: &'a mut [T],
}

/// What moves the rows.
pub struct Steering<T> {
    strategy: Strategy,
    level: Level,
    seed: u64,
    layout: Layout,
    guides: Guides<T>,
}

impl<T: Real> Steering<T> {
    pub fn new(
        strategy: Strategy,
        [particles, dimensions]: [usize; 2],
        level: Level,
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
        Ok(Self { strategy, level, seed, layout, guides: Guides::new(strategy.topology, layout)? })
    }

    /// Makes each position its particle's best where its value is lower. NaN ranks worst.
    pub fn tell(&self, rows: Lent<T>, values: &[T]) -> Result<(), Error> {
        self.check(&rows)?;
        expect_count("values", self.layout.particles, values.len())?;
        sweep(self.layout, self.level, rows, None, Values::Given(values));
        Ok(())
    }

    /// Makes move number `iteration`, when the share `progress` of the run is over.
    pub fn fly(&mut self, rows: Lent<T>, iteration: u64, progress: f64) -> Result<(), Error> {
        self.check(&rows)?;
        let Self { strategy, level, seed, layout, .. } = *self;
        let bests = Bests { points: rows.bests, values: rows.best_values };
        let leader = rows.bests[bests.ranking()[0] * layout.stride..][..layout.stride].to_vec();
        let guide = self.guides.update(bests, &leader, Stream::new(seed, iteration));
        let flight = Flight::new(strategy, layout, None, guide, seed, iteration, progress);
        sweep(layout, level, rows, Some(&flight), Values::Later);
        Ok(())
    }

    fn check(&self, rows: &Lent<T>) -> Result<(), Error> {
        for array in [&rows.positions, &rows.velocities, &rows.bests] {
            expect_count("coordinates", self.layout.len(), array.len())?;
        }
        expect_count("best values", self.layout.particles, rows.best_values.len())
    }
}

fn sweep<T: Real>(
    layout: Layout,
    level: Level,
    rows: Lent<T>,
    flight: Option<&Flight<T>>,
    values: Values<T>,
) {
    let Lent { positions, velocities, bests, best_values } = rows;
    let waiting = &mut vec![1; layout.particles];
    let all = Groups { layout, first: 0, positions, velocities, bests, best_values, waiting };
    all.sweep_all(Sweep { level, flight, values, record: T::of(f64::NEG_INFINITY) });
}
