//! From stored voxel values to a coarser grid of attenuation.

use fearless_simd::{Level as SimdLevel, dispatch};
use rayon::prelude::*;
use swarmfit_machine::with_threads;

use crate::Error;

/// Maps a stored value v to `gain`·(v − `low`), with v held between `low` and `high`.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub low: f32,
    pub high: f32,
    pub gain: f32,
}

/// Applies `window`, then averages blocks of `factors` voxels into `out`.
///
/// Blocks that reach past the end count the missing voxels as 0, so every line integral is kept.
pub fn reduce<T: Copy + Sync + Into<f32>>(
    simd_level: SimdLevel,
    voxels: &[T],
    shape: [usize; 3],
    window: Window,
    factors: [usize; 3],
    out: &mut [f32],
) -> Result<(), Error> {
    if voxels.is_empty() || voxels.len() != shape.iter().product() || factors.contains(&0) {
        return Err(Error::Shape("volume"));
    }
    let [planes, rows, columns] = [0, 1, 2].map(|axis| shape[axis].div_ceil(factors[axis]));
    if out.len() != planes * rows * columns {
        return Err(Error::Shape("reduced volume"));
    }
    let gain = window.gain / factors.iter().product::<usize>() as f32;
    let plane_len = shape[1] * shape[2];
    let reduce_plane = |(out, slab): (&mut [f32], &[T])| {
        let mut sums = vec![0.0; columns * factors[2]];
        for (row, out) in out.chunks_mut(columns).enumerate() {
            sums.fill(0.0);
            let first = row * factors[1];
            let block = first * shape[2]..(first + factors[1]).min(shape[1]) * shape[2];
            for plane in slab.chunks(plane_len) {
                for line in plane[block.clone()].chunks(shape[2]) {
                    dispatch!(simd_level, _ => add_windowed(&mut sums, line, window));
                }
            }
            match factors[2] {
                1 => sum_runs(&sums, 1, gain, out),
                2 => sum_runs(&sums, 2, gain, out),
                run => sum_runs(&sums, run, gain, out),
            }
        }
    };
    let slabs = voxels.par_chunks(factors[0] * plane_len);
    with_threads(|| out.par_chunks_mut(rows * columns).zip(slabs).for_each(reduce_plane));
    Ok(())
}

#[inline(always)]
fn add_windowed<T: Copy + Into<f32>>(sums: &mut [f32], line: &[T], window: Window) {
    for (sum, &voxel) in sums.iter_mut().zip(line) {
        *sum += voxel.into().max(window.low).min(window.high) - window.low;
    }
}

/// Inlined, so that a constant `run` vectorizes.
#[inline(always)]
fn sum_runs(values: &[f32], run: usize, gain: f32, out: &mut [f32]) {
    for (out, values) in out.iter_mut().zip(values.chunks_exact(run)) {
        *out = values.iter().sum::<f32>() * gain;
    }
}
