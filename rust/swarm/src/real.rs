//! What differs between `f32` and `f64`, and the elementary functions on vectors of either.

use fearless_simd::{SimdFloatElement, f32x16, f64x8, i32x16, i64x8, prelude::*, u32x16, u64x8};

use serde::{Serialize, de::DeserializeOwned};

use crate::random::Cursor;

pub(crate) const VECTOR_BYTES: usize = 64;

/// 512 bits at every SIMD level. Narrower registers then work on independent parts, which hides the
/// latency of the velocity update's long dependency chains.
pub(crate) type Vector<T, S> = <T as Real>::Wide<S>;
pub(crate) type Mask<T, S> = <Vector<T, S> as SimdBase<S>>::Mask;

/// `f32` or `f64`.
pub trait Real:
    SimdFloatElement
    + swarmfit_machine::Pod
    + Into<f64>
    + Send
    + Sync
    + Serialize
    + DeserializeOwned
    + 'static
{
    type Wide<S: Simd>: SimdFloat<S, Element = Self>;

    /// Far enough below the largest number that the velocity rule cannot overflow in the box.
    const LARGEST_BOUND: f64;
    const TINY: f64;
    /// ε in the ISA of `Inertia::Adaptive`, as a fraction of the dimension's range.
    const ISA_EPSILON: f64;
    /// sin(πx) / x as a polynomial in x² for |x| ≤ ½, the highest power first.
    const SINE: &[f64];
    /// 2ˣ for |x| ≤ ½, the highest power first.
    const EXP2: &[f64];

    fn of(value: f64) -> Self;

    /// The nearest number that is not below `value`.
    fn at_least(value: f64) -> Self;

    /// 2ⁿ for whole numbers `n`.
    fn power_of_two<S: Simd>(n: Vector<Self, S>) -> Vector<Self, S>;

    /// `x` where `keep` holds, else 0. With AVX2, this is one instruction less than a `select`.
    fn or_zero<S: Simd>(keep: Mask<Self, S>, x: Vector<Self, S>) -> Vector<Self, S>;

    /// The counters of draws 0, `step`, 2·`step`…, in the lane order that [`Real::draw`] expects.
    fn counters<S: Simd>(simd: S, step: u32) -> u32x16<S>;

    /// (r1, r2) in [0, 1). Draw number n takes them from the counters 2n and 2n + 1.
    fn draw<S: Simd>(cursor: Cursor<S>) -> [Vector<Self, S>; 2];
}

impl Real for f32 {
    type Wide<S: Simd> = f32x16<S>;

    const LARGEST_BOUND: f64 = 1e30;
    const TINY: f64 = f32::MIN_POSITIVE as f64;
    const ISA_EPSILON: f64 = 1e-9;
    const SINE: &[f64] = &[0.07765591228, -0.5982904113, 2.550077387, -5.167710077, 3.14159264];
    const EXP2: &[f64] =
        &[0.001339086336, 0.009676031918, 0.05550357114, 0.2402210749, 0.693147188, 1.000000075];

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }

    fn at_least(value: f64) -> Self {
        let nearest = value as f32;
        if f64::from(nearest) < value { nearest.next_up() } else { nearest }
    }

    #[inline(always)]
    fn power_of_two<S: Simd>(n: f32x16<S>) -> f32x16<S> {
        // Adding 2²³ leaves the biased exponent in the lowest bits.
        f32x16::<S>::from_bits((n + (8_388_608.0 + 127.0)).to_bits() << 23)
    }

    #[inline(always)]
    fn or_zero<S: Simd>(keep: Mask<Self, S>, x: f32x16<S>) -> f32x16<S> {
        (keep.to_vector() & x.bitcast::<i32x16<S>>()).bitcast()
    }

    #[inline(always)]
    fn counters<S: Simd>(simd: S, step: u32) -> u32x16<S> {
        u32x16::<S>::from_fn(simd, |lane| 2 * lane as u32) * step
    }

    #[inline(always)]
    fn draw<S: Simd>(cursor: Cursor<S>) -> [f32x16<S>; 2] {
        let one = 1f32.to_bits();
        let (first, second) = (cursor.bits(), cursor.ahead(1).bits());
        [
            f32x16::<S>::from_bits((first >> 9) | one) - 1.0,
            f32x16::<S>::from_bits((second >> 9) | one) - 1.0,
        ]
    }
}

impl Real for f64 {
    type Wide<S: Simd> = f64x8<S>;

    const LARGEST_BOUND: f64 = 1e300;
    const TINY: f64 = f64::MIN_POSITIVE;
    const ISA_EPSILON: f64 = 1e-15;
    const SINE: &[f64] = &[
        -2.113362735205297e-5,
        0.0004659870158043378,
        -0.0073703643265304155,
        0.08214587881631043,
        -0.599264528825224,
        2.5501640398618677,
        -5.1677127800497855,
        std::f64::consts::PI,
    ];
    const EXP2: &[f64] = &[
        1.0205905413765595e-7,
        1.325964524488711e-6,
        1.5252672924850737e-5,
        0.0001540343375125101,
        0.0013333558200794592,
        0.009618129193934313,
        0.05550410866465167,
        0.2402265069564034,
        std::f64::consts::LN_2,
        1.0,
    ];

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    fn at_least(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn power_of_two<S: Simd>(n: f64x8<S>) -> f64x8<S> {
        f64x8::<S>::from_bits((n + (4_503_599_627_370_496.0 + 1023.0)).to_bits() << 52)
    }

    #[inline(always)]
    fn or_zero<S: Simd>(keep: Mask<Self, S>, x: f64x8<S>) -> f64x8<S> {
        (keep.to_vector() & x.bitcast::<i64x8<S>>()).bitcast()
    }

    #[inline(always)]
    fn counters<S: Simd>(simd: S, step: u32) -> u32x16<S> {
        // Each 64-bit lane holds both counters of its draw.
        u32x16::<S>::from_fn(simd, |half| (half as u32 & !1).wrapping_mul(step) + (half as u32 & 1))
    }

    #[inline(always)]
    fn draw<S: Simd>(cursor: Cursor<S>) -> [f64x8<S>; 2] {
        let both: u64x8<S> = cursor.bits().bitcast();
        // The last mantissa bit of 2²⁰ is worth 2⁻³², so 32 random low bits add a number in [0, 1).
        let base = 1_048_576f64;
        [
            f64x8::<S>::from_bits((both & u64::from(u32::MAX)) | base.to_bits()) - base,
            f64x8::<S>::from_bits((both >> 32) | base.to_bits()) - base,
        ]
    }
}

#[inline(always)]
pub(crate) fn splat<T: Real, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, T::of(value))
}

#[inline(always)]
fn polynomial<T: Real, S: Simd>(simd: S, terms: &[f64], x: Vector<T, S>) -> Vector<T, S> {
    let mut sum = splat::<T, S>(simd, terms[0]);
    for &term in &terms[1..] {
        sum = sum.mul_add(x, T::of(term));
    }
    sum
}

/// sin²(π·turns), which is (1 − cos(2π·turns)) / 2 without the cancellation near zero.
#[inline(always)]
pub(crate) fn haversine<T: Real, S: Simd>(simd: S, turns: Vector<T, S>) -> Vector<T, S> {
    let rest = turns - turns.round_ties_even();
    let sine = polynomial::<T, S>(simd, T::SINE, rest * rest) * rest;
    sine * sine
}

/// 2ˣ, with x held within ±60 so that nothing downstream overflows or becomes subnormal.
#[inline(always)]
pub(crate) fn exp2<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let x = x.max(T::of(-60.0)).min(T::of(60.0));
    let whole = x.round_ties_even();
    polynomial::<T, S>(simd, T::EXP2, x - whole) * T::power_of_two::<S>(whole)
}
