//! Counter-based random numbers: a function of (seed, iteration, counter), so they do not depend on
//! the order of work or the number of threads.

use fearless_simd::{prelude::*, u32x16};

const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;
const WEYL: u32 = 0x9E37_79B9;
// The multipliers of Wellons' two-round 32-bit mixer.
const FIRST: u32 = 0x21F0_AAAD;
const SECOND: u32 = 0x735A_2D97;

/// SplitMix64's output number `counter`.
fn split_mix(seed: u64, counter: u64) -> u64 {
    let mut z = seed.wrapping_add(counter.wrapping_add(1).wrapping_mul(GOLDEN));
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// The random numbers of one iteration.
#[derive(Clone, Copy)]
pub struct Stream(u64);

impl Stream {
    pub fn new(seed: u64, iteration: u64) -> Self {
        Self(split_mix(split_mix(seed, 0), iteration))
    }

    /// The key that identifies this stream.
    pub fn key(self) -> u64 {
        self.0
    }

    /// A number in [0, 1) with all 53 bits, for starting positions.
    pub fn uniform(self, counter: u64) -> f64 {
        (split_mix(self.0, counter) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A cursor into this stream, with one counter for each lane.
    #[inline(always)]
    pub fn at<S: Simd>(self, counters: u32x16<S>) -> Cursor<S> {
        Cursor { states: counters * WEYL + self.0 as u32, salt: (self.0 >> 32) as u32 }
    }
}

/// A position in a stream for each lane. It advances by addition, which saves the loops a
/// multiplication.
#[derive(Clone, Copy)]
pub struct Cursor<S: Simd> {
    states: u32x16<S>,
    salt: u32,
}

impl<S: Simd> Cursor<S> {
    #[inline(always)]
    pub fn ahead(self, steps: u32) -> Self {
        Self { states: self.states + steps.wrapping_mul(WEYL), ..self }
    }

    /// 32 random bits for each lane: only AVX-512 can multiply wider lanes.
    #[inline(always)]
    pub fn bits(self) -> u32x16<S> {
        let mut z = (self.states ^ (self.states >> 16)) * FIRST;
        // Mix in the key's upper half, or two streams would be shifted copies of each other.
        z = (z ^ (z >> 15) ^ self.salt) * SECOND;
        z ^ (z >> 15)
    }
}
