//! The volume as 16-bit slices across one axis.

use std::ops::Range;

use rayon::prelude::*;
use swarmfit_machine::{Buffer, OutOfMemory};

/// The most voxels that one vector load reads.
const OVERREAD: usize = 32;
/// Voxels in a cache line.
const LINE: usize = 32;
/// Slices packed together, so that a transposing pack uses the whole of each cache line.
const BUNDLE: usize = 16;

/// The volume's axes by their part in a stack: across the slices, down a slice, along a row.
pub(crate) type Axes = [usize; 3];

/// The rows and columns of a slice that hold anything but zeros.
#[derive(Clone, Debug)]
pub(crate) struct Occupied {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

impl Occupied {
    pub fn union(a: Option<Self>, b: &Option<Self>) -> Option<Self> {
        let span = |a: &Range<usize>, b: &Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        match (a, b) {
            (Some(a), Some(b)) => {
                Some(Self { rows: span(&a.rows, &b.rows), columns: span(&a.columns, &b.columns) })
            }
            (a, b) => a.or_else(|| b.clone()),
        }
    }
}

pub(crate) struct Stack {
    /// Each row has a zero before it and after it, so column c lies at c + 1.
    pub voxels: Buffer<i16>,
    pub rows: usize,
    pub columns: usize,
    pub occupied: Vec<Option<Occupied>>,
}

impl Stack {
    pub fn new(volume: &[i16], shape: [usize; 3], axes: Axes) -> Result<Self, OutOfMemory> {
        let [slices, rows, columns] = axes.map(|axis| shape[axis]);
        let strides = axes.map(|axis| [shape[1] * shape[2], shape[2], 1][axis]);
        let pitch = pitch_of(columns);
        let slice_len = rows * pitch;
        let mut voxels = Buffer::zeros(slices * slice_len + OVERREAD)?;
        let bundles = voxels[..slices * slice_len].par_chunks_mut(BUNDLE * slice_len);
        bundles.enumerate().for_each(|(bundle, packed)| {
            for row in 0..rows {
                for (slice, packed) in packed.chunks_mut(slice_len).enumerate() {
                    let line = &mut packed[row * pitch + 1..][..columns];
                    let from = &volume[(bundle * BUNDLE + slice) * strides[0] + row * strides[1]..];
                    if strides[2] == 1 {
                        line.copy_from_slice(&from[..columns]);
                    } else {
                        line.iter_mut().enumerate().for_each(|(c, to)| *to = from[c * strides[2]]);
                    }
                }
            }
        });
        let occupied =
            voxels.par_chunks(slice_len).take(slices).map(|slice| occupied(slice, pitch));
        Ok(Self { occupied: occupied.collect(), voxels, rows, columns })
    }

    pub fn pitch(&self) -> usize {
        pitch_of(self.columns)
    }
}

/// An odd number of cache lines, so that a column of voxels is spread over all of a cache's sets.
fn pitch_of(columns: usize) -> usize {
    ((columns + 2).div_ceil(LINE) | 1) * LINE
}

fn occupied(slice: &[i16], pitch: usize) -> Option<Occupied> {
    let mut in_column = vec![0; pitch];
    let mut rows: Option<Range<usize>> = None;
    for (row, line) in slice.chunks(pitch).enumerate() {
        in_column.iter_mut().zip(line).for_each(|(bits, voxel)| *bits |= voxel);
        if line.iter().fold(0, |bits, voxel| bits | voxel) != 0 {
            rows.get_or_insert(row..row).end = row + 1;
        }
    }
    let first = in_column.iter().position(|&bits| bits != 0)?;
    let last = in_column.iter().rposition(|&bits| bits != 0)?;
    Some(Occupied { rows: rows?, columns: first - 1..last })
}
