//! Template matching: the best shift of each of many queries across each of many templates.

use fearless_simd::{Level as SimdLevel, dispatch, prelude::*};
use rayon::prelude::*;
use swarmfit_machine::with_threads;

use crate::Error;
use crate::fft::{Complex, Fft, SIDE_MULTIPLE};

/// Queries in one task. Their spectra and one template's stay in a core's cache.
const TASK: usize = 4;

/// Images of one shape (rows, columns), one after another.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub pixels: &'a [f32],
    pub shape: [usize; 2],
}

impl Images<'_> {
    fn size(&self) -> usize {
        self.shape[0] * self.shape[1]
    }

    fn is_whole(&self) -> bool {
        !self.pixels.is_empty() && self.pixels.len().is_multiple_of(self.size())
    }
}

/// The template's pixel under the query's middle one, which is (rows / 2, columns / 2).
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Match {
    pub score: f32,
    pub row: usize,
    pub column: usize,
}

/// For each query, then each template: the greatest magnitude of their circular correlation, times
/// the template's `weights` at that place. One row of those serves 16 of its rows.
///
/// A template's sides must be 16 times a product of twos and threes, and at least a query's.
pub fn best_matches(
    simd_level: SimdLevel,
    templates: Images,
    weights: &[f32],
    queries: Images,
) -> Result<Vec<Match>, Error> {
    let [down, across] =
        templates.shape.map(|side| Fft::new(side).filter(|_| side.is_multiple_of(SIDE_MULTIPLE)));
    let (Some(down), Some(across), true) = (
        down,
        across,
        templates.is_whole() && weights.len() * SIDE_MULTIPLE == templates.pixels.len(),
    ) else {
        return Err(Error::Shape("template"));
    };
    if !queries.is_whole() || (0..2).any(|axis| queries.shape[axis] > templates.shape[axis]) {
        return Err(Error::Shape("query"));
    }
    let matcher = Matcher { down, across };
    Ok(with_threads(
        || dispatch!(simd_level, simd => matcher.all(simd, templates, weights, queries)),
    ))
}

/// An image is held as strips, each one vector wide. Its spectrum is held transposed.
struct Matcher {
    down: Fft,
    across: Fft,
}

impl Matcher {
    #[inline(always)]
    fn all<S: Simd>(
        &self,
        simd: S,
        templates: Images,
        weights: &[f32],
        queries: Images,
    ) -> Vec<Match> {
        let spectra: Vec<_> = (templates.pixels.par_chunks(templates.size()))
            .map(|pixels| {
                simd.vectorize(
                    #[inline(always)]
                    || self.spectrum(simd, Images { pixels, ..templates }, [0, 0]),
                )
            })
            .collect();
        let mut matches =
            vec![Match::default(); queries.pixels.len() / queries.size() * spectra.len()];
        let tasks = queries.pixels.par_chunks(TASK * queries.size());
        tasks.zip(matches.par_chunks_mut(TASK * spectra.len())).for_each(|(pixels, out)| {
            simd.vectorize(
                #[inline(always)]
                || self.task(simd, &spectra, weights, Images { pixels, ..queries }, out),
            );
        });
        matches
    }

    /// Two queries share each transform, as its real and its imaginary part.
    #[inline(always)]
    fn task<S: Simd>(
        &self,
        simd: S,
        templates: &[Vec<Complex<S>>],
        weights: &[f32],
        queries: Images,
        out: &mut [Match],
    ) {
        let (mut pairs, middle) = (vec![], queries.shape.map(|side| side / 2));
        for pixels in queries.pixels.chunks(2 * queries.size()) {
            pairs.push(self.spectrum(simd, Images { pixels, ..queries }, middle));
        }
        let mut strip = vec![Complex::zero(simd); self.across.len()];
        let mut image = templates[0].clone();
        let weights = weights.chunks(self.down.len() * self.across.len() / SIDE_MULTIPLE);
        for (index, (template, weights)) in templates.iter().zip(weights).enumerate() {
            for (pair, out) in pairs.iter().zip(out.chunks_mut(2 * templates.len())) {
                let strips = pair.chunks_exact(strip.len()).zip(template.chunks_exact(strip.len()));
                for (number, (pair, template)) in strips.enumerate() {
                    for ((product, a), b) in strip.iter_mut().zip(pair).zip(template) {
                        *product = a.times_conjugate(*b);
                    }
                    self.across.apply(&mut strip);
                    self.across.transpose(&strip, number, &mut image);
                }
                let found = self.finish(simd, &mut image, weights);
                for (out, found) in out.chunks_mut(templates.len()).zip(found) {
                    out[index] = found;
                }
            }
        }
    }

    /// Transforms the columns, and finds the best of the real and of the imaginary parts.
    #[inline(always)]
    fn finish<S: Simd>(&self, simd: S, image: &mut [Complex<S>], weights: &[f32]) -> [Match; 2] {
        let (lanes, columns) = (S::f32s::LEN, self.across.len());
        // Floats above 0 are ordered as their bits are, so the lowest bits can carry the row.
        let row_bits = self.down.len().next_power_of_two() as i32 - 1;
        let mut best = [(0, 0); 2];
        for (number, strip) in image.chunks_exact_mut(self.down.len()).enumerate() {
            self.down.apply(strip);
            let mut highest = [S::i32s::splat(simd, 0); 2];
            for (row, &place) in self.down.places.iter().enumerate() {
                let weight = &weights[row / SIDE_MULTIPLE * columns + number * lanes..][..lanes];
                let weight = S::f32s::from_slice(simd, weight);
                for (highest, part) in highest.iter_mut().zip([strip[place].re, strip[place].im]) {
                    let bits: S::i32s = (part * weight).bitcast();
                    *highest = highest.max((bits & (i32::MAX - row_bits)) | row as i32);
                }
            }
            for (best, highest) in best.iter_mut().zip(highest) {
                let top = highest.reduce_max();
                if top > best.0 {
                    let lane = highest.as_slice().iter().position(|&bits| bits == top);
                    *best = (top, number * lanes + lane.unwrap_or(0));
                }
            }
        }
        best.map(|(bits, column)| Match {
            score: f32::from_bits(bits as u32) / (self.down.len() * columns) as f32,
            row: (bits & row_bits) as usize,
            column,
        })
    }

    /// Of one image, or of two as real and imaginary parts, with the pixel `origin` at (0, 0).
    #[inline(always)]
    fn spectrum<S: Simd>(&self, simd: S, images: Images, origin: [usize; 2]) -> Vec<Complex<S>> {
        let (lanes, rows, columns) = (S::f32s::LEN, self.down.len(), self.across.len());
        let mut parts = vec![0.0; 2 * rows * columns];
        for (image, part) in
            images.pixels.chunks(images.size()).zip(parts.chunks_mut(rows * columns))
        {
            for (row, line) in image.chunks(images.shape[1]).enumerate() {
                let out = &mut part[(row + rows - origin[0]) % rows * columns..][..columns];
                out[..line.len()].copy_from_slice(line);
                out.rotate_left(origin[1]);
            }
        }
        let mut spectrum = vec![Complex::zero(simd); rows * columns / lanes];
        let mut strip = vec![Complex::zero(simd); rows];
        for number in 0..columns / lanes {
            for (row, value) in strip.iter_mut().enumerate() {
                let at = row * columns + number * lanes;
                value.re = S::f32s::from_slice(simd, &parts[at..][..lanes]);
                value.im = S::f32s::from_slice(simd, &parts[rows * columns + at..][..lanes]);
            }
            self.down.apply(&mut strip);
            self.down.transpose(&strip, number, &mut spectrum);
        }
        for strip in spectrum.chunks_exact_mut(columns) {
            self.across.apply(strip);
            let in_order: Vec<_> = self.across.places.iter().map(|&place| strip[place]).collect();
            strip.copy_from_slice(&in_order);
        }
        spectrum
    }
}
