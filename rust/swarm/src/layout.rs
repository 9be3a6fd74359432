//! Where each coordinate of each particle lies in memory.

use crate::Real;
use crate::real::VECTOR_BYTES;

/// From this many dimensions on, one particle fills vectors well by itself.
const ROW_DIMENSIONS: usize = 48;

/// Particles are stored in groups, each a whole number of vectors long.
///
/// With few dimensions a group is a *tile*: one particle in each lane, one vector for each
/// dimension. With many, it is a *row*: one particle, padded with zeros.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub particles: usize,
    pub dimensions: usize,
    /// Particles in a group.
    pub width: usize,
    /// Numbers in a group.
    pub stride: usize,
}

impl Layout {
    pub fn new<T: Real>(particles: usize, dimensions: usize) -> Self {
        let lanes = VECTOR_BYTES / size_of::<T>();
        let width = if dimensions < ROW_DIMENSIONS { lanes } else { 1 };
        Self { particles, dimensions, width, stride: (dimensions * width).next_multiple_of(lanes) }
    }

    pub fn is_rows(self) -> bool {
        self.width == 1
    }

    pub fn groups(self) -> usize {
        self.particles.div_ceil(self.width)
    }

    pub fn len(self) -> usize {
        self.groups() * self.stride
    }

    /// The length of an array with a number for each dimension, padding included.
    pub fn padded_dimensions(self) -> usize {
        self.stride / self.width
    }

    /// A bit for each lane of `group` that holds a particle.
    pub fn occupied(self, group: usize) -> u32 {
        (1 << (self.particles - group * self.width).min(self.width)) - 1
    }

    fn start(self, particle: usize) -> usize {
        // The width is a power of two, so shift: a division would slow down every `ask`.
        (particle >> self.width.trailing_zeros()) * self.stride + (particle & (self.width - 1))
    }

    pub fn read<T: Copy>(self, data: &[T], particle: usize, point: &mut [T]) {
        let (point, data) = (&mut point[..self.dimensions], &data[self.start(particle)..]);
        if self.is_rows() {
            return point.copy_from_slice(&data[..self.dimensions]);
        }
        for (dimension, x) in point.iter_mut().enumerate() {
            *x = data[dimension * self.width];
        }
    }

    pub fn write<T>(self, data: &mut [T], particle: usize, point: impl IntoIterator<Item = T>) {
        let slots = data[self.start(particle)..].iter_mut().step_by(self.width);
        slots.zip(point).for_each(|(slot, x)| *slot = x);
    }
}
