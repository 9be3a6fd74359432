//! Sums a stack's slices on a sheet.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::stack::{Occupied, Stack};
use crate::tile::Sheet;
use crate::warp::Integral;

/// The sum of a pair of interpolation weights. Eight slices of 16-bit voxels then fit 32 bits.
pub(crate) const WEIGHT_SUM: f32 = 4096.0;

/// A sum under way. Its memory is kept from one sheet to the next.
pub(crate) struct Shear<S: Simd> {
    next_slice: usize,
    /// The sums, in strips one vector wide.
    strips: Vec<S::f32s>,
    /// The same with each slice divided by its depth. Empty unless they are asked for.
    moments: Vec<S::f32s>,
    rows_needed: Vec<Range<usize>>,
    /// For each row of the sheet: the entry of `resampled` above it, and how far below that it is.
    above: Vec<i32>,
    below_share: Vec<f32>,
    /// One strip of a slab's rows, resampled along the rows. Row r lies at r + 1.
    resampled: Vec<S::f32s>,
}

impl<S: Simd> Shear<S> {
    pub fn new() -> Self {
        Self {
            next_slice: 0,
            strips: vec![],
            moments: vec![],
            rows_needed: vec![],
            above: vec![],
            below_share: vec![],
            resampled: vec![],
        }
    }

    #[inline(always)]
    pub fn start(&mut self, simd: S, stack: &Stack, sheet: &Sheet, with_moments: bool) {
        self.next_slice = sheet.slices.start;
        let lanes = S::f32s::LEN;
        let (rows, strips) = (sheet.rows.count, sheet.columns.count.div_ceil(lanes));
        let zero = S::f32s::splat(simd, 0.0);
        self.strips.clear();
        self.strips.resize(rows * strips, zero);
        self.moments.clear();
        self.moments.resize(if with_moments { rows * strips } else { 0 }, zero);
        self.resampled.resize(stack.rows + 3, zero);
        self.above.resize(rows + lanes, 0);
        self.below_share.resize(rows + lanes, 0.0);
        self.rows_needed.clear();
        self.rows_needed
            .extend((0..strips).map(|strip| sheet.rows_needed(strip * lanes..(strip + 1) * lanes)));
    }

    /// Adds the slabs that start before the slice `end`.
    #[inline(always)]
    pub fn add_until(&mut self, simd: S, stack: &Stack, sheet: &Sheet, end: usize) {
        while self.next_slice < end.min(sheet.slices.end) {
            let slice = self.next_slice;
            self.next_slice += match sheet.thickest_slab.min(sheet.slices.end - slice) {
                8.. => self.add_slab::<8>(simd, stack, sheet, slice),
                6.. => self.add_slab::<6>(simd, stack, sheet, slice),
                4.. => self.add_slab::<4>(simd, stack, sheet, slice),
                3 => self.add_slab::<3>(simd, stack, sheet, slice),
                2 => self.add_slab::<2>(simd, stack, sheet, slice),
                _ => self.add_slab::<1>(simd, stack, sheet, slice),
            };
        }
    }

    /// Writes the sums to `out` row after row, and returns the length of a row.
    #[inline(always)]
    pub fn finish(&self, sheet: &Sheet, integral: Integral, out: &mut Vec<f32>) -> usize {
        let lanes = S::f32s::LEN;
        let (rows, strips) = (sheet.rows.count, sheet.columns.count.div_ceil(lanes));
        let pitch = strips * lanes;
        out.resize(rows * pitch, 0.0);
        let sums = match integral {
            Integral::Attenuation => &self.strips,
            Integral::OverDepth => &self.moments,
        };
        for (index, strip) in sums.chunks_exact(rows).enumerate() {
            for (sums, line) in strip.iter().zip(out.chunks_exact_mut(pitch)) {
                sums.store_slice(&mut line[index * lanes..][..lanes]);
            }
        }
        pitch
    }

    /// Adds `N` slices from `first` on, and returns `N`.
    #[inline(always)]
    fn add_slab<const N: usize>(
        &mut self,
        simd: S,
        stack: &Stack,
        sheet: &Sheet,
        first: usize,
    ) -> usize {
        let lanes = S::f32s::LEN;
        let Some(occupied) = stack.occupied[first..first + N].iter().fold(None, Occupied::union)
        else {
            return N;
        };
        let depths: [f64; N] = std::array::from_fn(|index| sheet.depth(first + index));
        let depth = (depths[0] + depths[N - 1]) / 2.0;
        let rows = sheet.rows.touched_by(&occupied.rows, depth);
        let near = sheet.columns.touched_by(&occupied.columns, depths[0]);
        let far = sheet.columns.touched_by(&occupied.columns, depths[N - 1]);
        let lane = S::f32s::from_fn(simd, |lane| lane as f32);

        let (start, step) = sheet.rows.at_depth(depth);
        for row in rows.clone().step_by(lanes) {
            let y = lane.mul_add(step as f32, (start + 1.0 + step * row as f64) as f32);
            let y = y.max(occupied.rows.start as f32).min((occupied.rows.end + 1) as f32);
            let above = y.floor();
            above.to_int::<S::i32s>().store_slice(&mut self.above[row..][..lanes]);
            (y - above).store_slice(&mut self.below_share[row..][..lanes]);
        }
        for empty in [occupied.rows.start, occupied.rows.end + 1, occupied.rows.end + 2] {
            self.resampled[empty] = S::f32s::splat(simd, 0.0);
        }

        let pitch = stack.pitch();
        for strip in near.start.min(far.start) / lanes..near.end.max(far.end).div_ceil(lanes) {
            let needed = &self.rows_needed[strip];
            let rows = rows.start.max(needed.start)..rows.end.min(needed.end);
            if rows.is_empty() {
                continue;
            }
            let above = &self.above[rows.clone()];
            let top = (above[0] as usize).max(occupied.rows.start + 1);
            let bottom = (above[above.len() - 1] as usize + 1).min(occupied.rows.end);
            if top > bottom {
                continue;
            }

            let mut taps = [Taps::none(simd); N];
            for (index, taps) in taps.iter_mut().enumerate() {
                let (start, step) = sheet.columns.at_depth(depths[index]);
                let start = start + 1.0 + step * (strip * lanes) as f64;
                *taps = Taps::new(lane.mul_add(step as f32, start as f32), stack.columns);
                taps.offset += ((first + index) * stack.rows + top - 1) * pitch;
            }
            resample_rows(simd, &stack.voxels, pitch, taps, &mut self.resampled[top..=bottom]);

            let sums = &mut self.strips[strip * sheet.rows.count..][rows.clone()];
            let sums = sums.iter_mut().zip(above).zip(&self.below_share[rows.clone()]);
            // Holding the index below `last` lets the compiler drop its bounds checks.
            let resampled = &self.resampled[..];
            let last = resampled.len().checked_sub(2).expect("it has spare rows");
            if self.moments.is_empty() {
                for ((sum, &above), &share) in sums {
                    let pair = &resampled[(above as u32 as usize).min(last)..][..2];
                    *sum = (pair[1] - pair[0]).mul_add(share, *sum + pair[0]);
                }
            } else {
                let moments = &mut self.moments[strip * sheet.rows.count..][rows];
                let inverse_depth = depth.recip() as f32;
                for (((sum, &above), &share), moment) in sums.zip(moments) {
                    let pair = &resampled[(above as u32 as usize).min(last)..][..2];
                    let value = (pair[1] - pair[0]).mul_add(share, pair[0]);
                    (*sum, *moment) = (*sum + value, value.mul_add(inverse_depth, *moment));
                }
            }
        }
        N
    }
}

/// How to interpolate a row of voxels at each lane's position: one load, shuffle and multiply.
#[derive(Clone, Copy)]
struct Taps<S: Simd> {
    offset: usize,
    /// For each lane, the bytes of its two voxels in the vector at `offset`.
    bytes: S::u8s,
    weights: S::i16s,
}

impl<S: Simd> Taps<S> {
    #[inline(always)]
    fn none(simd: S) -> Self {
        Self { offset: 0, bytes: S::u8s::splat(simd, 0), weights: S::i16s::splat(simd, 0) }
    }

    /// `x` rises from lane to lane, and counts from the zero before the row.
    #[inline(always)]
    fn new(x: S::f32s, columns: usize) -> Self {
        let x = x.max(0.0).min((columns + 1) as f32);
        let fixed: S::i32s = x.mul_add(WEIGHT_SUM, 0.5).to_int();
        let (left, right_weight) =
            (fixed >> WEIGHT_SUM.log2() as u32, fixed & (WEIGHT_SUM as i32 - 1));
        let offset = left[0];
        let weights = (right_weight << 16) - right_weight + WEIGHT_SUM as i32;
        let bytes = (left - offset) * 0x0202_0202 + 0x0302_0100;
        Self { offset: offset as usize, bytes: bytes.bitcast(), weights: weights.bitcast() }
    }
}

/// The sum over `N` slices, for consecutive rows.
#[inline(always)]
fn resample_rows<S: Simd, const N: usize>(
    simd: S,
    voxels: &[i16],
    pitch: usize,
    taps: [Taps<S>; N],
    out: &mut [S::f32s],
) {
    let len = S::i16s::LEN;
    let reach = (out.len() - 1) * pitch + len;
    let slices: [&[i16]; N] = std::array::from_fn(|index| &voxels[taps[index].offset..][..reach]);
    for (row, out) in out.iter_mut().enumerate() {
        let mut sum = S::i32s::splat(simd, 0);
        for (slice, taps) in slices.iter().zip(&taps) {
            // SAFETY: row < out.len(), so the range ends within `reach`, the length of `slice`.
            let window = unsafe { slice.get_unchecked(row * pitch..row * pitch + len) };
            let pairs = S::i16s::from_slice(simd, window).swizzle_dyn(taps.bytes);
            sum += pairs.pairwise_dot_product(taps.weights);
        }
        *out = sum.to_float();
    }
}
