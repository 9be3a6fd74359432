//! Large arrays.

use std::ops::{Deref, DerefMut};

pub use bytemuck::Pod;
use memmap2::MmapMut;

/// Below this many bytes the allocator is faster than a mapping.
const MAPPED: usize = 1 << 21;
const CACHE_LINE: usize = 64;

/// The system has no room for this many bytes.
#[derive(Debug, PartialEq)]
pub struct OutOfMemory(pub usize);

/// Numbers that start on a cache line. Large ones lie in huge pages where Linux has them, which
/// are several times faster to touch first, and to stream through.
pub enum Buffer<T> {
    Small { storage: Vec<T>, start: usize },
    Large(MmapMut),
}

impl<T: Pod> Buffer<T> {
    pub fn zeros(len: usize) -> Result<Self, OutOfMemory> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes < MAPPED {
            let mut storage = Vec::<T>::with_capacity(len + CACHE_LINE);
            let start = storage.as_ptr().align_offset(CACHE_LINE);
            storage.resize(start + len, T::zeroed());
            return Ok(Self::Small { storage, start });
        }
        let map = MmapMut::map_anon(bytes).map_err(|_| OutOfMemory(bytes))?;
        #[cfg(target_os = "linux")]
        let _only_a_hint = map.advise(memmap2::Advice::HugePage);
        Ok(Self::Large(map))
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        match self {
            Self::Small { storage, start } => &storage[*start..],
            Self::Large(map) => bytemuck::cast_slice(map),
        }
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::Small { storage, start } => &mut storage[*start..],
            Self::Large(map) => bytemuck::cast_slice_mut(map),
        }
    }
}
