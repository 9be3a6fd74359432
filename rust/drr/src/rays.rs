//! A camera, as the rays that it sends through a volume.

use std::ops::Range;

/// A camera, in the volume's voxel indices.
#[derive(Clone, Copy, Debug)]
pub struct Rays {
    pub source: [f64; 3],
    /// The direction of the ray through pixel (0, 0), and its change from pixel to pixel.
    pub corner: [f64; 3],
    pub per_column: [f64; 3],
    pub per_row: [f64; 3],
}

impl Rays {
    /// From the matrix that takes voxel indices to pixels. A direction then has the depth 1.
    pub fn from_matrix(matrix: [[f64; 4]; 3]) -> Self {
        let [a, b, c] = matrix.map(|[x, y, z, _]| [x, y, z]);
        let determinant = dot(a, cross(b, c));
        let [per_column, per_row, corner] =
            [cross(b, c), cross(c, a), cross(a, b)].map(|v| v.map(|x| x / determinant));
        let offsets = matrix.map(|row| row[3]);
        let source = [0, 1, 2].map(|i| -dot([per_column[i], per_row[i], corner[i]], offsets));
        Self { source, corner, per_column, per_row }
    }

    /// The pixels of an image of `shape` whose rays may meet the box from `low` to `high`.
    pub(crate) fn region_showing(&self, [low, high]: [[f64; 3]; 2], shape: [usize; 2]) -> Region {
        let (a, b, c) = (self.per_column, self.per_row, self.corner);
        let matrix = [cross(b, c), cross(c, a), cross(a, b)];
        let sign = dot(a, matrix[0]).signum();
        let (mut least, mut most) = ([f64::INFINITY; 2], [f64::NEG_INFINITY; 2]);
        for corner in 0..8 {
            let offset = [0, 1, 2].map(|i| [low, high][corner >> i & 1][i] - self.source[i]);
            let [column, row, depth] = matrix.map(|line| dot(line, offset));
            if depth * sign <= 0.0 {
                return shape.map(|side| 0..side);
            }
            for (axis, place) in [row / depth, column / depth].into_iter().enumerate() {
                (least[axis], most[axis]) = (least[axis].min(place), most[axis].max(place));
            }
        }
        [0, 1].map(|axis| {
            let pixel = |place: f64| (place as usize).min(shape[axis]);
            pixel(least[axis])..pixel(most[axis] + 2.0).max(pixel(least[axis]))
        })
    }

    pub fn direction(&self, column: f64, row: f64) -> [f64; 3] {
        [0, 1, 2].map(|i| self.corner[i] + column * self.per_column[i] + row * self.per_row[i])
    }

    pub(crate) fn is_finite(&self) -> bool {
        [self.source, self.corner, self.per_column, self.per_row]
            .as_flattened()
            .iter()
            .all(|x| x.is_finite())
    }
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

/// Rows and columns of an image.
pub(crate) type Region = [Range<usize>; 2];
