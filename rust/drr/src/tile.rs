//! Geometry: which slices serve each part of the detector, and the sheet that it needs.

use std::ops::Range;

use crate::Rays;
use crate::stack::Axes;

/// A ray that moves further than this from slice to slice, in voxels, steps over detail.
const MAX_SLOPE: f64 = 1.4;
/// One vector load must hold the voxels of all its lanes, at two voxels a lane.
const MAX_STEP: f64 = 1.98;
/// Linear interpolation has little to show at steps finer than this, in voxels.
const MIN_STEP: f64 = 1.0 / 3.0;

/// The furthest that a slice may be moved, in voxels.
const MAX_ROW_SHIFT: f64 = 0.35;

/// A rectangle of pixels whose rays all cross the same slices steeply enough.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// The axis across the slices.
    pub axis: usize,
    /// 1 if the rays go up that axis, else −1.
    pub sign: f64,
}

impl Tile {
    /// Covers a rectangle with tiles.
    pub fn cover(rays: &Rays, rows: Range<usize>, columns: Range<usize>, tiles: &mut Vec<Tile>) {
        let directions = corners(&rows, &columns).map(|(column, row)| rays.direction(column, row));
        let slope = |axis: usize| {
            let sign = directions[0][axis].signum();
            let slopes = directions.map(|d| {
                let across = d[(axis + 1) % 3].abs().max(d[(axis + 2) % 3].abs());
                if d[axis] * sign > 0.0 { across / d[axis].abs() } else { f64::INFINITY }
            });
            (slopes.into_iter().fold(0.0, f64::max), axis, sign)
        };
        let (slope, axis, sign) =
            [slope(1), slope(2)].into_iter().fold(slope(0), |a, b| if b.0 < a.0 { b } else { a });
        let middle = |range: &Range<usize>| range.start + range.len() / 2;
        if slope <= MAX_SLOPE {
            tiles.push(Tile { rows, columns, axis, sign });
        } else if rows.len() > columns.len() {
            Self::cover(rays, rows.start..middle(&rows), columns.clone(), tiles);
            Self::cover(rays, middle(&rows)..rows.end, columns, tiles);
        } else if columns.len() > 1 {
            Self::cover(rays, rows.clone(), columns.start..middle(&columns), tiles);
            Self::cover(rays, rows, middle(&columns)..columns.end, tiles);
        }
    }
}

/// (column, row) of the corner pixels, in order around the rectangle.
fn corners(rows: &Range<usize>, columns: &Range<usize>) -> [(f64, f64); 4] {
    let (top, bottom) = (rows.start as f64, (rows.end - 1) as f64);
    let (left, right) = (columns.start as f64, (columns.end - 1) as f64);
    [(left, top), (right, top), (right, bottom), (left, bottom)]
}

/// Evenly spaced slopes, in voxels a slice, along one axis of the slices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slopes {
    pub first: f64,
    pub step: f64,
    pub count: usize,
    /// From one of the detector's pixels to the next, in voxels.
    pub pixel: f64,
    /// The source's coordinate on this axis.
    pub source: f64,
}

impl Slopes {
    /// Where sample 0 meets the slice at `depth` from the source, and the step to the next.
    pub fn at_depth(self, depth: f64) -> (f64, f64) {
        (self.source + self.first * depth, self.step * depth)
    }

    /// The samples that are touched by `voxels` of the slice at `depth`.
    pub fn touched_by(self, voxels: &Range<usize>, depth: f64) -> Range<usize> {
        let (start, step) = self.at_depth(depth);
        let sample = |voxel: f64| (((voxel - start) / step + 1.0) as usize).min(self.count);
        sample(voxels.start as f64 - 1.0)..sample(voxels.end as f64)
    }

    pub fn steepest(self) -> f64 {
        self.first.abs().max((self.first + self.step * self.count as f64).abs())
    }
}

/// What is given up for speed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quality {
    /// The fewest samples across the volume, however large the pixels.
    pub detail: f64,
    /// How far, in pixels, a slice may move so that it can share the rows of its neighbours.
    pub row_shift: f64,
}

/// The grid of slopes on which a tile's slices are summed.
#[derive(Clone, Debug)]
pub(crate) struct Sheet {
    pub rows: Slopes,
    pub columns: Slopes,
    /// The slices in front of the source.
    pub slices: Range<usize>,
    /// How many slices may share one pass over the rows. Rays cross a thick-sliced CT's rows slowly.
    pub thickest_slab: usize,
    /// The tile's corners as (row, column) of the sheet.
    outline: [[f64; 2]; 4],
    source: f64,
    sign: f64,
}

impl Sheet {
    /// `None` where the tile's rays miss the volume.
    pub fn new(
        rays: &Rays,
        tile: &Tile,
        axes: Axes,
        shape: [usize; 3],
        quality: Quality,
    ) -> Option<Self> {
        let (source, sign, count) = (rays.source[tile.axis], tile.sign, shape[tile.axis]);
        let slices = match sign > 0.0 {
            true => (source + 1.001) as usize..count,
            false => 0..((source + 0.999) as usize).min(count),
        };
        if slices.is_empty() {
            return None;
        }
        let depths = [slices.start, slices.end - 1].map(|slice| (slice as f64 - source) * sign);
        let deepest = depths[0].max(depths[1]);
        let corners = corners(&tile.rows, &tile.columns);
        let directions = corners.map(|(column, row)| rays.direction(column, row));
        let middle = [0, 1, 2].map(|i| (directions[0][i] + directions[2][i]) / 2.0);
        let slope = |d: [f64; 3], axis: usize| d[axis] / d[tile.axis].abs();

        let slopes = |axis: usize| {
            let (source, size) = (rays.source[axis], shape[axis] as f64);
            let seen = directions.map(|d| slope(d, axis));
            let filled = [(-1.0, 0), (-1.0, 1), (size, 0), (size, 1)]
                .map(|(voxel, end)| (voxel - source) / depths[end]);
            let least = |slopes: [f64; 4]| slopes.into_iter().fold(f64::INFINITY, f64::min);
            let most = |slopes: [f64; 4]| slopes.into_iter().fold(f64::NEG_INFINITY, f64::max);
            let (first, last) = (least(seen).max(least(filled)), most(seen).min(most(filled)));
            let change = |d: [f64; 3]| {
                (d[axis] - slope(middle, axis) * d[tile.axis] * sign) / middle[tile.axis]
            };
            let pixel =
                (change(rays.per_column).powi(2) + change(rays.per_row).powi(2)).sqrt() * deepest;
            let step = pixel.clamp(MIN_STEP, MAX_STEP).min(size / quality.detail) / deepest;
            // Past 2²⁴ voxels from the source, `f32` cannot tell the rays apart.
            (first <= last && deepest < 1e7).then(|| Slopes {
                first,
                step,
                count: ((last - first) / step) as usize + 2,
                pixel,
                source,
            })
        };
        let (rows, columns) = (slopes(axes[1])?, slopes(axes[2])?);
        let outline = directions.map(|d| {
            [
                (slope(d, axes[1]) - rows.first) / rows.step,
                (slope(d, axes[2]) - columns.first) / columns.step,
            ]
        });
        let row_shift = (quality.row_shift * rows.pixel).min(MAX_ROW_SHIFT);
        let thickest_slab = (1.0 + 2.0 * row_shift / rows.steepest()) as usize;
        Some(Self { rows, columns, slices, thickest_slab, outline, source, sign })
    }

    /// How many slices lie between the source and `slice`.
    pub fn depth(&self, slice: usize) -> f64 {
        (slice as f64 - self.source) * self.sign
    }

    /// The rows that the warp reads in `columns`: far from all, if the detector is turned.
    pub fn rows_needed(&self, columns: Range<usize>) -> Range<usize> {
        let (left, right) = (columns.start as f64 - 1.01, columns.end as f64 + 0.01);
        let (mut top, mut bottom) = (f64::INFINITY, f64::NEG_INFINITY);
        for corner in 0..4 {
            let ([row, column], [next_row, next_column]) =
                (self.outline[corner], self.outline[(corner + 1) % 4]);
            if column.max(next_column) < left || column.min(next_column) > right {
                continue;
            }
            let run = next_column - column;
            let shares = if run == 0.0 {
                [0.0, 1.0]
            } else {
                [(left - column) / run, (right - column) / run]
            };
            for share in shares {
                let row = row + (next_row - row) * share.clamp(0.0, 1.0);
                (top, bottom) = (top.min(row), bottom.max(row));
            }
        }
        (top - 0.01) as usize..((bottom + 2.01) as usize).min(self.rows.count)
    }
}
