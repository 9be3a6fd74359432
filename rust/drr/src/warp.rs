//! Takes a sheet's sums to the detector.

use fearless_simd::prelude::*;

use crate::Rays;
use crate::stack::Axes;
use crate::tile::{Sheet, Tile};

/// Pixels that go through each pass together: enough that no pass waits for the last one's stores.
const BATCH: usize = 512;

/// What is integrated along each ray.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Integral {
    Attenuation,
    /// Attenuation divided by depth, which is counted in lengths of the ray's direction.
    OverDepth,
}

/// A sheet with its sums, and all else that gives a pixel its value.
pub(crate) struct Summed<'a> {
    pub rays: &'a Rays,
    pub tile: &'a Tile,
    pub axes: Axes,
    pub sheet: &'a Sheet,
    pub sums: &'a [f32],
    pub integral: Integral,
    pub pitch: usize,
    /// The attenuation that one unit of the sums stands for.
    pub unit: f32,
    pub world_from_index: [[f64; 3]; 3],
}

/// Working memory, kept from one tile to the next.
pub(crate) struct Warp<S: Simd> {
    /// For each vector of pixels: how far down and right of its sample it is, and its ray's length.
    blends: Vec<[S::f32s; 3]>,
    indices: Vec<i32>,
    upper: Vec<[f32; 2]>,
    lower: Vec<[f32; 2]>,
}

impl<S: Simd> Warp<S> {
    pub fn new() -> Self {
        Self { blends: vec![], indices: vec![], upper: vec![], lower: vec![] }
    }

    /// Writes the tile's pixels into `lines`, its rows of an image `width` pixels wide.
    #[inline(always)]
    pub fn apply(&mut self, simd: S, summed: &Summed, lines: &mut [f32], width: usize) {
        let lanes = S::f32s::LEN;
        let Summed { tile, sheet, sums, pitch, .. } = *summed;
        let padded = tile.columns.len().next_multiple_of(lanes);
        let batch_rows = BATCH.div_ceil(padded);
        self.indices.resize(batch_rows * padded, 0);
        self.upper.resize(batch_rows * padded, [0.0; 2]);
        self.lower.resize(batch_rows * padded, [0.0; 2]);
        self.blends.resize(batch_rows * padded / lanes, [S::f32s::splat(simd, 0.0); 3]);
        let (forms, corner_speed) = summed.linear_forms();
        let lane = S::f32s::from_fn(simd, |lane| lane as f32);
        let (last_row, last_column) =
            ((sheet.rows.count - 1) as f32, (sheet.columns.count - 1) as f32);

        for (batch, lines) in lines.chunks_mut(batch_rows * width).enumerate() {
            let rows = lines.len() / width;
            let mut vector = 0;
            for row in batch * batch_rows..batch * batch_rows + rows {
                let starts = forms.map(|[corner, _, per_row]| corner + per_row * row as f32);
                for column in (0..padded).step_by(lanes) {
                    let column = lane + column as f32;
                    let mut values = [column; 6];
                    for ((value, form), start) in values.iter_mut().zip(&forms).zip(starts) {
                        *value = column.mul_add(form[1], start);
                    }
                    let [forward, down, right, x, y, z] = values;
                    let inverse = forward.recip();
                    let down = (down * inverse).max_precise(0.0).min(last_row);
                    let right = (right * inverse).max_precise(0.0).min(last_column);
                    let (top, left) =
                        (down.floor().min(last_row - 1.0), right.floor().min(last_column - 1.0));
                    let index = top.to_int::<S::i32s>() * pitch as i32 + left.to_int::<S::i32s>();
                    index.store_slice(&mut self.indices[vector * lanes..][..lanes]);
                    let length = x.mul_add(x, y.mul_add(y, z * z)).sqrt() * summed.unit;
                    let length = match summed.integral {
                        Integral::Attenuation => length * inverse,
                        Integral::OverDepth => length * corner_speed,
                    };
                    self.blends[vector] = [down - top, right - left, length];
                    vector += 1;
                }
            }

            let pairs = self.upper.iter_mut().zip(&mut self.lower);
            for (&index, (upper, lower)) in self.indices[..rows * padded].iter().zip(pairs) {
                let square = &sums[index as u32 as usize..][..pitch + 2];
                (*upper, *lower) = ([square[0], square[1]], [square[pitch], square[pitch + 1]]);
            }

            let mut vector = 0;
            for line in lines.chunks_exact_mut(width) {
                for pixels in line[tile.columns.clone()].chunks_mut(lanes) {
                    let [down, right, length] = self.blends[vector];
                    let upper = blend_pairs::<S>(simd, &self.upper[vector * lanes..], right);
                    let lower = blend_pairs::<S>(simd, &self.lower[vector * lanes..], right);
                    let values = (lower - upper).mul_add(down, upper) * length;
                    if pixels.len() == lanes {
                        values.store_slice(pixels);
                    } else {
                        pixels.copy_from_slice(&values.as_slice()[..pixels.len()]);
                    }
                    vector += 1;
                }
            }
        }
    }
}

#[inline(always)]
fn blend_pairs<S: Simd>(simd: S, pairs: &[[f32; 2]], share: S::f32s) -> S::f32s {
    let (first, second) = pairs[..S::f32s::LEN].as_flattened().split_at(S::f32s::LEN);
    let (left, right) =
        S::f32s::from_slice(simd, first).deinterleave(S::f32s::from_slice(simd, second));
    (right - left).mul_add(share, left)
}

impl Summed<'_> {
    /// Six functions of a pixel, each as (value at the tile's corner, per column, per row): the
    /// ray's speed across the slices, that times its row and column on the sheet, and its
    /// direction in the world. All are divided by the speed at the corner, which comes with them.
    fn linear_forms(&self) -> ([[f32; 3]; 6], f32) {
        let Self { rays, tile, axes, sheet, .. } = *self;
        let corner = rays.direction(tile.columns.start as f64, tile.rows.start as f64);
        let scale = 1.0 / corner[tile.axis].abs();
        let terms = [corner, rays.per_column, rays.per_row].map(|d| {
            let forward = d[tile.axis] * tile.sign;
            let [x, y, z] = self.world_from_index.map(|m| m[0] * d[0] + m[1] * d[1] + m[2] * d[2]);
            let down = (d[axes[1]] - sheet.rows.first * forward) / sheet.rows.step;
            let right = (d[axes[2]] - sheet.columns.first * forward) / sheet.columns.step;
            [forward, down, right, x, y, z]
        });
        let forms = std::array::from_fn(|form| terms.map(|term| (term[form] * scale) as f32));
        (forms, scale.recip() as f32)
    }
}
