//! The memory of dropped tensors and blocks of files, kept for the next ones.
//!
//! An allocator gives large blocks back to the system, so each page of the next batch would be a fault.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, ThreadId};

use crate::system::fork::PerProcess;
use crate::system::sync::lock;

/// Allocators reuse smaller blocks well by themselves.
const LEAST_BYTES: usize = 32 << 10;
/// The pool holds this much, or else [`FEW`] buffers of any size, as batches of images need.
const MOST_BYTES: usize = 64 << 20;
const FEW: usize = 4;
/// A buffer that nobody has wanted while this many others came back is freed.
const MOST_AGE: u64 = 1024;

/// The pool that all tensors of the process share. It lives, with its memory, for as long as somebody
/// holds it, as a running pipeline does.
#[derive(Default)]
pub(crate) struct BufferPool(Mutex<Spares>);

#[derive(Default)]
struct Spares {
    /// The oldest first.
    buffers: VecDeque<Spare>,
    bytes: usize,
    returns: u64,
}

struct Spare {
    /// A `Vec` of any element type.
    memory: Box<dyn Any + Send>,
    bytes: usize,
    returned_at: u64,
    writer: ThreadId,
}

fn current() -> &'static Mutex<Weak<BufferPool>> {
    static CURRENT: PerProcess<Mutex<Weak<BufferPool>>> = PerProcess::new();
    CURRENT.get_or_init(Mutex::default)
}

impl BufferPool {
    /// Makes the process reuse buffers until the result is dropped.
    pub fn hold() -> Arc<Self> {
        let mut current = lock(current());
        let pool = current.upgrade().unwrap_or_default();
        *current = Arc::downgrade(&pool);
        pool
    }

    /// The pool, if somebody holds it and `capacity` values are enough for it to keep.
    pub(super) fn for_capacity<E>(capacity: usize) -> Option<Arc<Self>> {
        let is_large = capacity.saturating_mul(size_of::<E>()) >= LEAST_BYTES;
        is_large.then(|| lock(current()).upgrade())?
    }

    /// A buffer with room for `len` values, and for at most twice as many. It is not cleared. It is the
    /// latest that this thread has written, which is still in its core's cache, or else the latest of all.
    pub(super) fn take<E: 'static>(&self, len: usize) -> Option<Vec<E>> {
        let has_room = |memory: &Vec<E>| (len..=len.saturating_mul(2)).contains(&memory.capacity());
        let fits = |spare: &Spare| spare.memory.downcast_ref().is_some_and(has_room);
        let (mut spares, this) = (lock(&self.0), thread::current().id());
        let own = spares.buffers.iter().rposition(|spare| spare.writer == this && fits(spare));
        let at = own.or_else(|| spares.buffers.iter().rposition(fits))?;
        spares.remove(at)?.memory.downcast().ok().map(|memory| *memory)
    }

    pub(super) fn keep<E: Send + 'static>(&self, memory: Vec<E>, writer: ThreadId) {
        let (bytes, memory) = (memory.capacity() * size_of::<E>(), Box::new(memory));
        // Declared first, so that these are freed once the lock is released.
        let mut evicted = Vec::new();
        let mut spares = lock(&self.0);
        let returned_at = spares.returns;
        spares.buffers.push_back(Spare { memory, bytes, returned_at, writer });
        spares.bytes += bytes;
        spares.returns += 1;
        while (spares.bytes > MOST_BYTES && spares.buffers.len() > FEW)
            || returned_at - spares.buffers[0].returned_at >= MOST_AGE
        {
            evicted.push(spares.remove(0));
        }
    }
}

impl Spares {
    fn remove(&mut self, at: usize) -> Option<Spare> {
        self.buffers.remove(at).inspect(|spare| self.bytes -= spare.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep<E: Send + 'static>(pool: &BufferPool, memory: Vec<E>) {
        pool.keep(memory, thread::current().id());
    }

    #[test]
    fn a_thread_gets_its_own_buffer_before_a_later_one() {
        let (pool, other) = (BufferPool::default(), thread::spawn(|| ()).thread().id());
        keep(&pool, Vec::<u8>::with_capacity(10));
        pool.keep(Vec::<u8>::with_capacity(11), other);
        assert_eq!([9; 2].map(|len| pool.take::<u8>(len).unwrap().capacity()), [10, 11]);
    }

    fn mebibytes_kept(pool: &BufferPool) -> Vec<usize> {
        lock(&pool.0).buffers.iter().map(|spare| spare.bytes >> 20).collect()
    }

    #[test]
    fn it_hands_out_the_latest_buffer_of_the_type_that_is_not_much_too_large() {
        let pool = BufferPool::default();
        [1000, 1100, 5000]
            .map(Vec::<f32>::with_capacity)
            .into_iter()
            .for_each(|it| keep(&pool, it));
        assert!(pool.take::<i32>(1000).is_none() && pool.take::<f32>(2000).is_none());
        let taken = [900; 3].map(|len| pool.take::<f32>(len).map(|memory| memory.capacity()));
        assert_eq!(taken, [Some(1100), Some(1000), None]);
    }

    #[test]
    fn it_keeps_64_mebibytes_or_else_four_buffers() {
        let pool = BufferPool::default();
        let give = |all: &[usize]| {
            all.iter().for_each(|size| keep(&pool, Vec::<u8>::with_capacity(size << 20)));
            mebibytes_kept(&pool)
        };
        assert_eq!(give(&[9, 10, 11, 12, 13, 14]), [10, 11, 12, 13, 14]);
        assert_eq!(give(&[40, 41, 42, 43, 44]), [41, 42, 43, 44]);
    }

    #[test]
    fn it_frees_a_buffer_that_nobody_wants() {
        let pool = BufferPool::default();
        keep(&pool, Vec::<u8>::with_capacity(50 << 20));
        let reuse = || keep(&pool, pool.take::<u8>(1 << 20).unwrap_or(Vec::with_capacity(1 << 20)));
        (0..1023).for_each(|_| reuse());
        assert_eq!(mebibytes_kept(&pool), [50, 1]);
        reuse();
        assert_eq!(mebibytes_kept(&pool), [1]);
    }
}
