//! The neighbourhood best g, which attracts each particle.

use swarmfit_machine::Buffer;

use crate::layout::Layout;
use crate::particle_arrays::Bests;
use crate::{Error, Real, Stream, Topology};

pub(crate) struct NeighbourhoodBest<T> {
    topology: Topology,
    layout: Layout,
    points: Buffer<T>,
}

impl<T: Real> NeighbourhoodBest<T> {
    pub fn new(topology: Topology, layout: Layout) -> Result<Self, Error> {
        let len = match topology {
            Topology::Global => 0,
            Topology::Centroid => layout.padded_dimensions(),
            _ => layout.len(),
        };
        Ok(Self { topology, layout, points: Buffer::zeros(len)? })
    }

    /// Returns one point for the whole swarm, or one for each particle in the particles' layout.
    pub fn update<'a>(
        &'a mut self,
        bests: Bests<T>,
        leader_best: &'a [T],
        stream: Stream,
    ) -> &'a [T] {
        let count = self.layout.particles;
        let side = count.isqrt();
        match self.topology {
            Topology::Global => return leader_best,
            Topology::Centroid => self.compute_centroid(bests, leader_best),
            Topology::Ring => self.copy_best_neighbours(bests, |_| [1, count - 1]),
            Topology::VonNeumann => {
                self.copy_best_neighbours(bests, |_| [1, count - 1, side, count - side])
            }
            Topology::Random => self.copy_best_neighbours(bests, |particle| {
                [0, 1, 2].map(|draw| {
                    (stream.uniform((3 * particle + draw) as u64) * count as f64) as usize
                })
            }),
        }
        &self.points
    }

    /// `offsets` gives a particle's neighbours, relative to its own index.
    fn copy_best_neighbours<const N: usize>(
        &mut self,
        bests: Bests<T>,
        offsets: impl Fn(usize) -> [usize; N],
    ) {
        let (layout, values) = (self.layout, bests.values);
        let mut point = vec![T::default(); layout.dimensions];
        for particle in 0..layout.particles {
            let neighbours = offsets(particle).map(|offset| (particle + offset) % layout.particles);
            let best = neighbours
                .into_iter()
                .fold(particle, |a, b| if values[b] < values[a] { b } else { a });
            layout.read(bests.points, best, &mut point);
            layout.write(&mut self.points, particle, point.iter().copied());
        }
    }

    fn compute_centroid(&mut self, bests: Bests<T>, leader_best: &[T]) {
        let layout = self.layout;
        let half = layout.particles.div_ceil(2);
        let weight = |rank: usize| ((half as f64 + 0.5) / (rank as f64 + 1.0)).ln();
        let total: f64 = (0..half).map(weight).sum();
        let mut point = vec![T::default(); layout.dimensions];
        // Sum offsets from the leader, so that rounding cannot move a fixed dimension.
        self.points.copy_from_slice(leader_best);
        for (rank, &particle) in bests.ranking()[..half].iter().enumerate() {
            layout.read(bests.points, particle, &mut point);
            let share = T::of(weight(rank) / total);
            for ((mean, &x), &origin) in self.points.iter_mut().zip(&point).zip(leader_best) {
                *mean += share * (x - origin);
            }
        }
    }
}
