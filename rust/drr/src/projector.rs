//! A volume made ready to be projected, and the batches of work on it.

use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::{Level, dispatch, prelude::*};
use rayon::prelude::*;
use swarmfit_machine::{Buffer, with_threads};

use crate::shear::{Shear, WEIGHT_SUM};
use crate::stack::{Axes, Stack};
use crate::tile::{Quality, Sheet, Tile};
use crate::warp::{Summed, Warp};
use crate::{Error, Rays, Target};

/// Rows of an image that are one task.
const BAND: usize = 256;
/// For a score the volume is reduced to the pixels' size, so one sample a pixel is enough.
const SCORE: Quality = Quality { detail: 1.0, row_shift: 0.2 };
/// An image of a small volume is quick anyway, so every voxel is put in its exact place.
const SMALL_IMAGE: Quality = Quality { detail: 128.0, row_shift: 0.0 };
const LARGE_IMAGE: Quality = Quality { detail: 128.0, row_shift: 0.35 };
const LARGE_VOLUME: usize = 1 << 23;
/// Sheets that are summed side by side, so that a large volume comes from memory once for all.
const TOGETHER: usize = 8;
/// Voxels that each of them adds in its turn: few enough to stay in a cache.
const TURN: usize = 1 << 18;
const CHUNK: usize = 1 << 16;

/// Line integrals through a volume that is interpolated linearly, and is zero outside.
pub struct Projector {
    level: Level,
    shape: [usize; 3],
    world_from_index: [[f64; 3]; 3],
    voxels: Buffer<i16>,
    /// The attenuation of a voxel whose value is 1.
    quantum: f32,
    /// One for each axis, made when a view first needs it.
    stacks: [OnceLock<Stack>; 3],
}

/// Some rows of one camera's image.
struct Band<'a> {
    rays: &'a Rays,
    first_row: usize,
    tiles: Vec<Tile>,
}

struct Workspace<S: Simd> {
    shears: Vec<Shear<S>>,
    warp: Warp<S>,
    sums: Vec<f32>,
}

impl Projector {
    /// `attenuation` is in row-major order. `world_from_index` takes a step in indices to lengths.
    pub fn new(
        level: Level,
        attenuation: &[f32],
        shape: [usize; 3],
        world_from_index: [[f64; 3]; 3],
    ) -> Result<Self, Error> {
        if attenuation.is_empty() || attenuation.len() != shape.iter().product() {
            return Err(Error::Shape("volume"));
        }
        with_threads(|| {
            let chunks = attenuation.par_chunks(CHUNK);
            let largest =
                chunks.clone().map(|chunk| dispatch!(level, _ => largest_bits(chunk))).max();
            let largest = f32::from_bits(largest.unwrap_or_default());
            if !largest.is_finite()
                || !world_from_index.as_flattened().iter().all(|x| x.is_finite())
            {
                return Err(Error::NotFinite("volume"));
            }
            let quantum = (largest / f32::from(i16::MAX)).max(f32::MIN_POSITIVE);
            let mut voxels = Buffer::zeros(attenuation.len())?;
            voxels.par_chunks_mut(CHUNK).zip(chunks).for_each(|(voxels, chunk)| {
                dispatch!(level, _ => quantize(chunk, quantum.recip(), voxels));
            });
            Ok(Self { level, shape, world_from_index, voxels, quantum, stacks: Default::default() })
        })
    }

    /// Writes one image of `shape` (rows, columns) for each camera.
    pub fn render(
        &self,
        cameras: &[Rays],
        shape: [usize; 2],
        images: &mut [f32],
    ) -> Result<(), Error> {
        let [rows, columns] = shape;
        if shape.contains(&0) || images.len() != cameras.len() * rows * columns {
            return Err(Error::Shape("image"));
        }
        with_threads(|| {
            let bands = (0..rows).step_by(BAND).map(|first| first..(first + BAND).min(rows));
            let bands = self.plan(cameras, bands, columns)?;
            let outputs = images
                .chunks_mut(rows * columns)
                .flat_map(|image| image.chunks_mut(BAND * columns));
            let mut work: Vec<_> = bands.iter().zip(outputs).collect();
            let share = share_of(work.len());
            let quality = if self.voxels.len() < LARGE_VOLUME { SMALL_IMAGE } else { LARGE_IMAGE };
            work.par_chunks_mut(share).for_each(|work| {
                work.iter_mut().for_each(|(_, lines)| lines.fill(0.0));
                dispatch!(self.level, simd => self.draw(simd, &mut Workspace::new(), work, columns, quality));
            });
            Ok(())
        })
    }

    /// How like `target` each camera's image is.
    pub fn score(&self, cameras: &[Rays], target: &Target) -> Result<Vec<f32>, Error> {
        let [rows, columns] = target.shape();
        with_threads(|| {
            let bands = self.plan(cameras, std::iter::once(0..rows), columns)?;
            let mut scores = vec![0.0; cameras.len()];
            let share = share_of(cameras.len());
            bands.par_chunks(share).zip(scores.par_chunks_mut(share)).for_each(
                |(bands, scores)| {
                    dispatch!(self.level, simd => self.score_images(simd, bands, target, scores));
                },
            );
            Ok(scores)
        })
    }

    /// Tiles each band of each camera, and makes the stacks that the tiles need.
    fn plan<'a>(
        &self,
        cameras: &'a [Rays],
        bands: impl Iterator<Item = Range<usize>> + Clone,
        columns: usize,
    ) -> Result<Vec<Band<'a>>, Error> {
        let mut planned = Vec::new();
        for rays in cameras {
            if !rays.is_finite() {
                return Err(Error::NotFinite("camera"));
            }
            for rows in bands.clone() {
                let mut band = Band { rays, first_row: rows.start, tiles: Vec::new() };
                Tile::cover(rays, rows, 0..columns, &mut band.tiles);
                for &Tile { axis, .. } in &band.tiles {
                    // Not `get_or_init`: while it waits, this thread may pick up another caller's plan.
                    if self.stacks[axis].get().is_none() {
                        let _ = self.stacks[axis].set(Stack::new(
                            &self.voxels,
                            self.shape,
                            self.axes(axis),
                        )?);
                    }
                }
                planned.push(band);
            }
        }
        Ok(planned)
    }

    /// The finer of the slices' two axes runs along the rows, where two voxels cost as one.
    fn axes(&self, across: usize) -> Axes {
        let spacing =
            |axis: usize| self.world_from_index.iter().map(|row| row[axis].powi(2)).sum::<f64>();
        let [outer, inner] = [[1, 2], [0, 2], [0, 1]][across];
        if spacing(inner) > 1.5 * spacing(outer) {
            [across, inner, outer]
        } else {
            [across, outer, inner]
        }
    }

    #[inline(always)]
    fn score_images<S: Simd>(&self, simd: S, bands: &[Band], target: &Target, scores: &mut [f32]) {
        let [rows, columns] = target.shape();
        let together = if self.voxels.len() > TURN { TOGETHER.min(bands.len()) } else { 1 };
        let (mut workspace, mut images) = (Workspace::new(), vec![0.0; together * rows * columns]);
        for (bands, scores) in bands.chunks(together).zip(scores.chunks_mut(together)) {
            images.fill(0.0);
            let mut work: Vec<_> = bands.iter().zip(images.chunks_mut(rows * columns)).collect();
            self.draw(simd, &mut workspace, &mut work, columns, SCORE);
            for ((_, image), score) in work.iter_mut().zip(scores) {
                target.add_backdrop(image);
                *score = target.score_with(simd, image);
            }
        }
    }

    /// Writes the pixels of each band whose rays may meet the volume.
    fn draw<S: Simd>(
        &self,
        simd: S,
        workspace: &mut Workspace<S>,
        work: &mut [(&Band, &mut [f32])],
        width: usize,
        quality: Quality,
    ) {
        let Workspace { shears, warp, sums } = workspace;
        let mut sheets = Vec::new();
        for (index, &(band, _)) in work.iter().enumerate() {
            for tile in &band.tiles {
                let stack = self.stacks[tile.axis].get().expect("`plan` made the stack");
                let sheet = Sheet::new(band.rays, tile, self.axes(tile.axis), self.shape, quality);
                sheets.extend(sheet.map(|sheet| (index, tile, stack, sheet)));
            }
        }
        sheets.sort_by_key(|(_, tile, ..)| tile.axis);
        for sheets in
            sheets.chunk_by(|a, b| a.1.axis == b.1.axis).flat_map(|alike| alike.chunks(TOGETHER))
        {
            let (_, &Tile { axis, .. }, stack, _) = sheets[0];
            let turn = (TURN / (stack.rows * stack.columns)).max(1);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (shear, (.., sheet)) in shears.iter_mut().zip(sheets) {
                        shear.start(simd, stack, sheet);
                    }
                    for first in (0..self.shape[axis]).step_by(turn) {
                        for (shear, (.., sheet)) in shears.iter_mut().zip(sheets) {
                            shear.add_until(simd, stack, sheet, first + turn);
                        }
                    }
                },
            );
            for (shear, &(index, tile, _, ref sheet)) in shears.iter().zip(sheets) {
                let (Band { rays, first_row, .. }, lines) = &mut work[index];
                let lines =
                    &mut lines[(tile.rows.start - first_row) * width..][..tile.rows.len() * width];
                let (unit, world_from_index, axes) =
                    (self.quantum / WEIGHT_SUM, self.world_from_index, self.axes(axis));
                simd.vectorize(
                    #[inline(always)]
                    || {
                        let pitch = shear.finish(sheet, sums);
                        let summed =
                            Summed { rays, tile, axes, sheet, sums, pitch, unit, world_from_index };
                        warp.apply(simd, &summed, lines, width);
                    },
                );
            }
        }
    }
}

impl<S: Simd> Workspace<S> {
    fn new() -> Self {
        Self {
            shears: (0..TOGETHER).map(|_| Shear::new()).collect(),
            warp: Warp::new(),
            sums: Vec::new(),
        }
    }
}

/// Items in one task: few enough to balance the threads, and enough to reuse a workspace.
fn share_of(items: usize) -> usize {
    let threads = rayon::current_num_threads();
    (items / (8 * threads)).max(items.div_ceil(2 * threads).min(TOGETHER)).max(1)
}

/// The bits of the largest magnitude, which order as integers do, with NaN on top.
#[inline(always)]
fn largest_bits(values: &[f32]) -> u32 {
    values.iter().fold(0, |largest, value| largest.max(value.abs().to_bits()))
}

#[inline(always)]
fn quantize(values: &[f32], scale: f32, out: &mut [i16]) {
    // Adding 1.5·2²³ rounds, and leaves the whole number in the lowest bits.
    out.iter_mut()
        .zip(values)
        .for_each(|(out, value)| *out = (value * scale + 12_582_912.0).to_bits() as i16);
}
