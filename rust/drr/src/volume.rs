//! A volume in 16 bits, and how bands of images are drawn from it.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

use fearless_simd::{Level as SimdLevel, dispatch, prelude::*};
use rayon::prelude::*;
use swarmfit_machine::{Buffer, with_threads};

use crate::rays::Region;
use crate::shear::{Shear, WEIGHT_SUM};
use crate::stack::{Axes, Stack};
use crate::tile::{Quality, Sheet, Tile};
use crate::warp::{Integral, Summed, Warp};
use crate::{Error, Rays};

// The first two were tuned with benches/test_drr.py, on cores with 1 MB of L2 cache.

/// Sheets that are summed side by side, so that a large volume comes from memory once for all.
pub(crate) const TOGETHER: usize = 18;
/// Voxels that each of them adds in its turn: few enough to stay in a cache.
pub(crate) const TURN: usize = 1 << 19;
/// Samples of the largest sheet whose memory a thread keeps.
const KEPT_SHEET: usize = 1 << 18;
const CHUNK: usize = 1 << 16;

pub(crate) struct Volume {
    shape: [usize; 3],
    world_from_index: [[f64; 3]; 3],
    voxels: Buffer<i16>,
    /// The attenuation of a voxel whose value is 1.
    quantum: f32,
    /// One for each axis, made when a view first needs it.
    stacks: [OnceLock<Stack>; 3],
}

/// Some rows of one camera's image.
pub(crate) struct Band<'a> {
    rays: &'a Rays,
    first_row: usize,
    /// The part of the whole image that shows the volume.
    pub shown: Region,
    tiles: Vec<Tile>,
}

/// A band, and the lines that it is drawn into.
pub(crate) struct Canvas<'a> {
    pub band: &'a Band<'a>,
    pub lines: &'a mut [f32],
    /// For [`Integral::OverDepth`], or empty.
    pub moments: &'a mut [f32],
}

thread_local! {
    /// Kept from call to call, since fresh pages cost a tenth of a DRR's time.
    static WORKSPACE: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

struct Workspace<S: Simd> {
    shears: Vec<Shear<S>>,
    warp: Warp<S>,
    sums: Vec<f32>,
}

impl Volume {
    pub fn new(
        simd_level: SimdLevel,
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
                chunks.clone().map(|chunk| dispatch!(simd_level, _ => largest_bits(chunk))).max();
            let largest = f32::from_bits(largest.unwrap_or_default());
            if !largest.is_finite()
                || !world_from_index.as_flattened().iter().all(|x| x.is_finite())
            {
                return Err(Error::NotFinite("volume"));
            }
            let quantum = (largest / f32::from(i16::MAX)).max(f32::MIN_POSITIVE);
            let mut voxels = Buffer::zeros(attenuation.len())?;
            voxels.par_chunks_mut(CHUNK).zip(chunks).for_each(|(voxels, chunk)| {
                dispatch!(simd_level, _ => quantize(chunk, quantum.recip(), voxels));
            });
            Ok(Self { shape, world_from_index, voxels, quantum, stacks: Default::default() })
        })
    }

    pub fn voxel_count(&self) -> usize {
        self.voxels.len()
    }

    /// Tiles each band of each camera, and makes the stacks that the tiles need.
    pub fn plan<'a>(
        &self,
        cameras: &'a [Rays],
        bands: impl Iterator<Item = Range<usize>> + Clone,
        shape: [usize; 2],
    ) -> Result<Vec<Band<'a>>, Error> {
        let mut planned = Vec::new();
        for rays in cameras {
            if !rays.is_finite() {
                return Err(Error::NotFinite("camera"));
            }
            let shown = rays.region_showing([[-1.0; 3], self.shape.map(|n| n as f64)], shape);
            for rows in bands.clone() {
                let mut band =
                    Band { rays, first_row: rows.start, shown: shown.clone(), tiles: Vec::new() };
                let rows = rows.start.max(shown[0].start)..rows.end.min(shown[0].end);
                if !rows.is_empty() && !shown[1].is_empty() {
                    Tile::cover(rays, rows, shown[1].clone(), &mut band.tiles);
                }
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

    /// A key that sorts bands together if they cross the same rows of the same slices.
    pub fn locality(&self, band: &Band) -> Option<(usize, usize, i64)> {
        let Tile { rows, columns, axis, .. } = band.tiles.first()?;
        let [column, row] = [columns, rows].map(|pixels| (pixels.start + pixels.end) as f64 / 2.0);
        let direction = band.rays.direction(column, row);
        let slope = direction[self.axes(*axis)[1]] / direction[*axis];
        Some((*axis, band.first_row, (1e3 * slope) as i64))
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

    /// Writes the pixels of each band whose rays may meet the volume.
    pub fn draw<S: Simd>(&self, simd: S, work: &mut [Canvas], width: usize, quality: Quality) {
        let mut workspace = Workspace::take();
        let Workspace { shears, warp, sums } = &mut *workspace;
        let mut sheets = Vec::new();
        for (index, &Canvas { band, .. }) in work.iter().enumerate() {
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
                    for (shear, (index, .., sheet)) in shears.iter_mut().zip(sheets) {
                        shear.start(simd, stack, sheet, !work[*index].moments.is_empty());
                    }
                    for first in (0..self.shape[axis]).step_by(turn) {
                        for (shear, (.., sheet)) in shears.iter_mut().zip(sheets) {
                            shear.add_until(simd, stack, sheet, first + turn);
                        }
                    }
                },
            );
            for (shear, &(index, tile, _, ref sheet)) in shears.iter().zip(sheets) {
                let Canvas { band: Band { rays, first_row, .. }, lines, moments } =
                    &mut work[index];
                let (unit, world_from_index, axes) =
                    (self.quantum / WEIGHT_SUM, self.world_from_index, self.axes(axis));
                for (integral, lines) in
                    [(Integral::Attenuation, lines), (Integral::OverDepth, moments)]
                {
                    if lines.is_empty() {
                        continue;
                    }
                    let lines = &mut lines[(tile.rows.start - first_row) * width..]
                        [..tile.rows.len() * width];
                    simd.vectorize(
                        #[inline(always)]
                        || {
                            let pitch = shear.finish(sheet, integral, sums);
                            let summed = Summed {
                                rays,
                                tile,
                                axes,
                                sheet,
                                sums,
                                integral,
                                pitch,
                                unit,
                                world_from_index,
                            };
                            warp.apply(simd, &summed, lines, width);
                        },
                    );
                }
            }
        }
        if sheets.iter().all(|(.., sheet)| sheet.rows.count * sheet.columns.count < KEPT_SHEET) {
            WORKSPACE.set(Some(workspace));
        }
    }
}

impl<'a> Canvas<'a> {
    pub fn new((band, lines): (&'a Band, &'a mut [f32])) -> Self {
        Self { band, lines, moments: &mut [] }
    }
}

impl<S: Simd> Workspace<S> {
    fn take() -> Box<Self> {
        let kept = WORKSPACE.take().and_then(|any| any.downcast().ok());
        kept.unwrap_or_else(|| Box::new(Self::new()))
    }

    fn new() -> Self {
        Self {
            shears: (0..TOGETHER).map(|_| Shear::new()).collect(),
            warp: Warp::new(),
            sums: Vec::new(),
        }
    }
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
