//! An image intensifier's distortion, as `distortion.py` defines it.

use crate::rays::Region;

/// Past this squared distance from the centre, which is a square image's corner, it grows no more.
const REACH: f32 = 2.0;

/// Pairs are (column, row). The pixel at the offset d from `center`, as a complex number in units
/// of `radius`, shows what a pinhole camera has at d·(1 − `strength`·|d|²).
#[derive(Clone, Copy, Debug)]
pub struct Distortion {
    pub center: [f32; 2],
    pub radius: [f32; 2],
    pub strength: [f32; 2],
}

impl Distortion {
    pub const NONE: Self = Self { center: [0.0; 2], radius: [1.0; 2], strength: [0.0; 2] };

    /// How far some `strength` has moved what the pixel shows.
    #[inline(always)]
    pub(crate) fn flow(&self, [re, im]: [f32; 2], column: f32, row: f32) -> [f32; 2] {
        let x = (column - self.center[0]) * self.radius[0].recip();
        let y = (row - self.center[1]) * self.radius[1].recip();
        let square = (x * x + y * y).min(REACH);
        [(re * x - im * y) * square * self.radius[0], (re * y + im * x) * square * self.radius[1]]
    }

    /// Distorts a DRR and its moment, which are 0 outside `shown`, and widens that to match.
    #[inline(always)]
    pub(crate) fn apply(&self, planes: &mut Vec<f32>, shape: [usize; 2], shown: &mut Region) {
        if self.strength == [0.0; 2] {
            return;
        }
        let [rows, columns] = shape;
        let longest = self.flow(self.strength, columns as f32, rows as f32);
        let longest = [longest, self.flow(self.strength, 0.0, 0.0)].map(|[x, y]| x.hypot(y));
        let margin = longest[0].max(longest[1]).min(columns as f32) as usize + 1;
        for (range, side) in shown.iter_mut().zip(shape) {
            *range = range.start.saturating_sub(margin)..(range.end + margin).min(side);
        }
        let mut distorted = vec![0.0; planes.len()];
        let mut places = vec![[0.0; 2]; shown[1].len()];
        for row in shown[0].clone() {
            for (place, column) in places.iter_mut().zip(shown[1].start as i32..) {
                let [right, down] = self.flow(self.strength, column as f32, row as f32);
                let x = (column as f32 - right).max(0.0).min(columns as f32 - 1.001);
                *place = [x, (row as f32 - down).max(0.0).min(rows as f32 - 1.001)];
            }
            for (&[x, y], column) in places.iter().zip(shown[1].clone()) {
                let (left, top) = (x as i32, y as i32);
                let (right, down) = (x - left as f32, y - top as f32);
                for plane in [0, rows * columns] {
                    let square = &planes[plane + top as usize * columns + left as usize..];
                    let [upper, lower] =
                        [0, columns].map(|n| square[n] + (square[n + 1] - square[n]) * right);
                    distorted[plane + row * columns + column] = upper + (lower - upper) * down;
                }
            }
        }
        *planes = distorted;
    }
}
