//! Fourier transforms of small images. Each lane of a vector transforms its own column, so the
//! butterflies need no shuffles.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::TAU;
use std::ops::{Add, Sub};

use fearless_simd::prelude::*;

/// Lanes in the widest vector. An image's sides are multiples of it.
pub const SIDE_MULTIPLE: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Complex<S: Simd> {
    pub re: S::f32s,
    pub im: S::f32s,
}

impl<S: Simd> Add for Complex<S> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<S: Simd> Sub for Complex<S> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self { re: S::f32s::splat(simd, 0.0), im: S::f32s::splat(simd, 0.0) }
    }

    #[inline(always)]
    pub fn times_conjugate(self, other: Self) -> Self {
        Self {
            re: self.re.mul_add(other.re, self.im * other.im),
            im: self.im.mul_sub(other.re, self.re * other.im),
        }
    }

    #[inline(always)]
    fn times(self, [re, im]: [f32; 2]) -> Self {
        Self { re: self.re.mul_sub(re, self.im * im), im: self.im.mul_add(re, self.re * im) }
    }

    #[inline(always)]
    fn scaled(self, factor: f32) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }

    /// `self` − i·`other`, and `self` + i·`other`.
    #[inline(always)]
    fn with_turned(self, other: Self) -> [Self; 2] {
        [
            Self { re: self.re + other.im, im: self.im - other.re },
            Self { re: self.re - other.im, im: self.im + other.re },
        ]
    }
}

/// A transform of one length, by decimation in frequency.
pub(crate) struct Fft {
    /// Each pass's radix, and the twiddle factors of each of its butterflies.
    passes: Vec<(usize, Vec<[f32; 2]>)>,
    /// Where `apply` leaves each frequency.
    pub places: Vec<usize>,
}

impl Fft {
    /// None unless `length` is a product of threes, fours and eights.
    pub fn new(length: usize) -> Option<Self> {
        let (mut passes, mut span) = (vec![], length);
        let mut places = vec![0; length];
        while span > 1 {
            // Sixteen is 4 × 4, since there is no pass of radix 2.
            let radix = [3, 8, 4].into_iter().find(|&r| span % r == 0 && (span, r) != (16, 8))?;
            let twiddle = |n: usize| {
                let (sin, cos) = (-TAU * (n / radix * (n % radix)) as f64 / span as f64).sin_cos();
                [cos as f32, sin as f32]
            };
            passes.push((radix, (0..span).map(twiddle).collect()));
            for (frequency, place) in places.iter_mut().enumerate() {
                *place += frequency / (length / span) % radix * (span / radix);
            }
            span /= radix;
        }
        Some(Self { passes, places })
    }

    pub fn len(&self) -> usize {
        self.places.len()
    }

    #[inline(always)]
    pub fn apply<S: Simd>(&self, values: &mut [Complex<S>]) {
        for (radix, twiddles) in &self.passes {
            match radix {
                8 => pass::<S, 8>(values, twiddles),
                4 => pass::<S, 4>(values, twiddles),
                _ => pass::<S, 3>(values, twiddles),
            }
        }
    }

    /// Writes strip number `strip`, as `apply` left it, into the strips of the transposed image.
    #[inline(always)]
    pub fn transpose<S: Simd>(&self, values: &[Complex<S>], strip: usize, out: &mut [Complex<S>]) {
        let lanes = S::f32s::LEN;
        let length = out.len() * lanes / self.len();
        for (places, out) in self.places.chunks_exact(lanes).zip(out.chunks_exact_mut(length)) {
            let out = &mut out[strip * lanes..][..lanes];
            let mut square = [values[0].re; SIDE_MULTIPLE];
            (0..lanes).for_each(|n| square[n] = values[places[n]].re);
            transpose_square::<S>(&mut square);
            (0..lanes).for_each(|n| out[n].re = square[n]);
            (0..lanes).for_each(|n| square[n] = values[places[n]].im);
            transpose_square::<S>(&mut square);
            (0..lanes).for_each(|n| out[n].im = square[n]);
        }
    }
}

#[inline(always)]
fn transpose_square<S: Simd>(square: &mut [S::f32s; SIDE_MULTIPLE]) {
    let half = S::f32s::LEN / 2;
    for _ in 0..S::f32s::LEN.ilog2() {
        let before = *square;
        for n in 0..half {
            (square[2 * n], square[2 * n + 1]) = before[n].interleave(before[n + half]);
        }
    }
}

#[inline(always)]
fn pass<S: Simd, const RADIX: usize>(values: &mut [Complex<S>], twiddles: &[[f32; 2]]) {
    let twiddles = twiddles.as_chunks::<RADIX>().0;
    let stride = twiddles.len();
    if stride == 1 {
        for block in values.as_chunks_mut::<RADIX>().0 {
            butterfly(block);
        }
        return;
    }
    for block in values.chunks_exact_mut(RADIX * stride) {
        for (first, twiddles) in twiddles.iter().enumerate() {
            let mut taps = [block[first]; RADIX];
            for n in 1..RADIX {
                taps[n] = block[first + n * stride];
            }
            butterfly(&mut taps);
            block[first] = taps[0];
            for n in 1..RADIX {
                block[first + n * stride] = taps[n].times(twiddles[n]);
            }
        }
    }
}

#[inline(always)]
fn butterfly<S: Simd>(x: &mut [Complex<S>]) {
    match *x {
        [a, b, c] => {
            let (sum, sine) = (b + c, (b - c).scaled(0.75f32.sqrt()));
            let [first, second] = (a - sum.scaled(0.5)).with_turned(sine);
            x.copy_from_slice(&[a + sum, first, second]);
        }
        [a, b, c, d] => x.copy_from_slice(&four([a, b, c, d])),
        _ => {
            let (even, odd) = (four([x[0], x[2], x[4], x[6]]), four([x[1], x[3], x[5], x[7]]));
            let first = odd[1].with_turned(odd[1])[0].scaled(FRAC_1_SQRT_2);
            let third = odd[3].with_turned(odd[3])[1].scaled(FRAC_1_SQRT_2);
            [x[0], x[4]] = [even[0] + odd[0], even[0] - odd[0]];
            [x[1], x[5]] = [even[1] + first, even[1] - first];
            [x[2], x[6]] = even[2].with_turned(odd[2]);
            [x[3], x[7]] = [even[3] - third, even[3] + third];
        }
    }
}

#[inline(always)]
fn four<S: Simd>([a, b, c, d]: [Complex<S>; 4]) -> [Complex<S>; 4] {
    let [first, third] = (a - c).with_turned(b - d);
    [(a + c) + (b + d), first, (a + c) - (b + d), third]
}
