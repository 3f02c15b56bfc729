//! The memory of tensors: the one place where it is allocated and freed.
//!
//! It is a plain `Vec` with up to 64 bytes of padding in front. An allocation with a larger alignment
//! could never become a `Vec` again, and that is what candle and `ndarray` take over.

use std::fmt::{self, Debug};
use std::io::{self, Read};
use std::ops::{Deref, DerefMut};
use std::thread::{self, ThreadId};

use super::element::Element;
use super::pool::BufferPool;
use crate::error::{Error, Result};
use crate::system::pages::prefer_huge_pages;

/// In bytes. It is a cache line, and JAX copies any array that has less.
pub(super) const ALIGNMENT: usize = 64;

/// An empty `Vec` with room for `len` values. A size that a file claims may be far too large.
pub(crate) fn with_room<E>(len: usize) -> Result<Vec<E>> {
    let mut values = Vec::new();
    let full =
        |error| Error::fatal(error).context(format_args!("there is no room for {len} values"));
    values.try_reserve_exact(len).map_err(full)?;
    Ok(values)
}

/// [`with_room`] for `len` zeros, whose pages the system need not supply until they are written.
#[cfg(feature = "image")]
pub(crate) fn zeros<E: Clone + Default>(len: usize) -> Result<Vec<E>> {
    drop(with_room::<E>(len)?);
    Ok(vec![E::default(); len])
}

type Free<E> = fn(Vec<E>, ThreadId);

/// Values with one owner, who fills them and then shares them as a tensor.
pub(crate) struct Buffer<E> {
    memory: Vec<E>,
    /// The length of the padding.
    start: usize,
    /// If the memory is ours: what returns it to the pool, and the thread that took it.
    free: Option<(Free<E>, ThreadId)>,
}

impl<E: Copy + Default + Send + 'static> Buffer<E> {
    /// An empty, aligned buffer with room for `len` values. It loses its alignment if it outgrows that.
    pub fn with_room(len: usize) -> Result<Self> {
        Self::allocate(len, 0, with_room)
    }

    /// An aligned buffer of `len` values that are all still to be written. They may be a dropped batch's.
    #[cfg(feature = "image")]
    pub fn to_overwrite(len: usize) -> Result<Self> {
        Self::allocate(len, len, zeros)
    }

    fn allocate(room: usize, len: usize, new: fn(usize) -> Result<Vec<E>>) -> Result<Self> {
        let size = size_of::<E>().max(1);
        let room = room.saturating_add((ALIGNMENT - 1) / size);
        let spare = BufferPool::for_capacity::<E>(room).and_then(|pool| pool.take(room));
        let mut memory = spare.map_or_else(|| new(room).map(prefer_huge_pages), Ok)?;
        let start = memory.as_ptr().addr().wrapping_neg() % ALIGNMENT / size;
        memory.resize(start + len, E::default());
        let free: Free<E> = |memory, writer| {
            if let Some(pool) = BufferPool::for_capacity::<E>(memory.capacity()) {
                pool.keep(memory, writer);
            }
        };
        Ok(Self { memory, start, free: Some((free, thread::current().id())) })
    }
}

impl<E: Element> Buffer<E> {
    /// Appends values of another type, or else gives the first that does not fit.
    pub fn extend_cast<From: Element>(&mut self, values: &[From]) -> Result<(), From> {
        let cast = |value: &From| E::narrow(value.widen());
        // Two loops with no early exit, which can then be vectorised.
        if !values.iter().fold(true, |fits, value| fits & cast(value).is_some()) {
            return values.iter().try_for_each(|value| cast(value).map(drop).ok_or(*value));
        }
        self.extend(values.iter().map(|value| cast(value).unwrap_or_default()));
        Ok(())
    }
}

impl Buffer<u8> {
    /// Appends all that `source` has.
    pub fn read_from(&mut self, mut source: impl Read) -> io::Result<usize> {
        source.read_to_end(&mut self.memory)
    }
}

impl AsRef<[u8]> for Buffer<u8> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl<E: Clone> Buffer<E> {
    pub fn resize(&mut self, len: usize, value: E) {
        self.memory.resize(self.start + len, value);
    }

    pub fn extend_from_slice(&mut self, values: &[E]) {
        self.memory.extend_from_slice(values);
    }
}

impl<E> Buffer<E> {
    #[inline(always)]
    pub fn extend(&mut self, values: impl IntoIterator<Item = E>) {
        self.memory.extend(values);
    }

    /// The memory, and where the values start in it.
    pub fn into_padded_vec(mut self) -> (Vec<E>, usize) {
        (std::mem::take(&mut self.memory), self.start)
    }

    pub fn into_vec(self) -> Vec<E> {
        let (mut memory, start) = self.into_padded_vec();
        memory.drain(..start);
        memory
    }
}

impl<E> Drop for Buffer<E> {
    fn drop(&mut self) {
        if let Some((free, writer)) = self.free {
            free(std::mem::take(&mut self.memory), writer);
        }
    }
}

/// Keeps the `Vec` where it is, aligned or not.
impl<E> From<Vec<E>> for Buffer<E> {
    fn from(memory: Vec<E>) -> Self {
        Self { memory, start: 0, free: None }
    }
}

impl<E: Clone> Clone for Buffer<E> {
    fn clone(&self) -> Self {
        self.to_vec().into()
    }
}

impl<E> Deref for Buffer<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        &self.memory[self.start..]
    }
}

impl<E> DerefMut for Buffer<E> {
    fn deref_mut(&mut self) -> &mut [E] {
        &mut self.memory[self.start..]
    }
}

impl<E: PartialEq> PartialEq for Buffer<E> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<E: Eq> Eq for Buffer<E> {}

impl<E: Debug> Debug for Buffer<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
