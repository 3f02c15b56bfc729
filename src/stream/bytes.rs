//! Counting the bytes that buffers hold.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use crate::data::size::heap_bytes;
use crate::data::{Record, Tensor};

/// A size as sums count it. No item is as large as the cap, which keeps them from overflowing.
#[inline]
pub(crate) fn counted(bytes: usize) -> u64 {
    (bytes as u64).min(1 << 40)
}

/// The bytes behind an item of a common type or a batch of those, or else 0.
///
/// It is called for every item. Being generic lets the compiler pick the case.
#[inline]
pub(crate) fn known_bytes<T: Any>(item: &T) -> usize {
    macro_rules! batches_of {
        ($($sample:ty),*) => {
            None$(.or_else(|| {
                let batch: &Vec<$sample> = (item as &dyn Any).downcast_ref()?;
                Some(batch.iter().map(|sample| heap_bytes(sample)).sum())
            }))*
        };
    }
    batches_of!(Vec<u8>, Vec<u16>, Vec<u32>, Vec<i32>, Vec<i64>, Vec<f32>, Vec<f64>)
        .or_else(|| batches_of!(String, Bytes, Tensor, Record))
        .unwrap_or_else(|| heap_bytes(item))
}

/// The bytes that all the stages of a pipeline hold together, and the limit on them.
pub(crate) struct ByteBudget {
    limit: u64,
    held: AtomicU64,
}

impl ByteBudget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit: limit as u64, held: AtomicU64::new(0) })
    }
}

/// A size, which counts towards the budget, if there is one, for as long as this value lives.
#[derive(Default)]
pub(crate) struct Weight {
    bytes: usize,
    charged: u64,
    budget: Option<Arc<ByteBudget>>,
}

impl Weight {
    pub fn new(bytes: usize, budget: Option<Arc<ByteBudget>>) -> Self {
        let charged = counted(bytes);
        budget.iter().for_each(|budget| _ = budget.held.fetch_add(charged, Relaxed));
        Self { bytes, charged, budget }
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes over the weight of another item. The budget's count stays as it is.
    pub fn add(&mut self, mut other: Self) {
        self.budget = other.budget.take().or(self.budget.take());
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.charged += other.charged;
    }

    /// The weight of one of `count` items that are made of this one.
    pub fn part(&self, count: usize) -> Self {
        Self::new(self.bytes.div_ceil(count.max(1)), self.budget.clone())
    }
}

impl Drop for Weight {
    #[inline]
    fn drop(&mut self) {
        self.budget.iter().for_each(|all| _ = all.held.fetch_sub(self.charged, Relaxed));
    }
}

/// What one buffer may hold: so many bytes of its own, while the whole budget has room.
#[derive(Clone)]
pub(crate) struct ByteLimit {
    own: u64,
    budget: Option<Arc<ByteBudget>>,
}

impl ByteLimit {
    pub const NONE: Self = Self::of(u64::MAX);

    pub const fn of(bytes: u64) -> Self {
        Self { own: bytes, budget: None }
    }

    /// One of `shares` equal parts of `budget`.
    pub fn share(budget: &Arc<ByteBudget>, shares: usize) -> Self {
        Self { own: budget.limit / shares.max(1) as u64, budget: Some(budget.clone()) }
    }

    pub fn has_budget(&self) -> bool {
        self.budget.is_some()
    }

    /// The bytes that are left to a buffer which holds `held`, or `None` if it is past a limit.
    #[inline]
    pub fn room(&self, held: u64) -> Option<u64> {
        let own = self.own.checked_sub(held)?;
        match &self.budget {
            Some(all) => Some(own.min(all.limit.checked_sub(all.held.load(Relaxed))?)),
            None => Some(own),
        }
    }

    /// Keeps room for items that are still being made.
    pub fn reserve(&self, bytes: u64) -> Weight {
        Weight::new(usize::try_from(bytes).unwrap_or(usize::MAX), self.budget.clone())
    }
}

/// How a parallel stage finds the sizes of its items, and the limits on those that it holds.
pub(crate) struct Sizing<T, W> {
    pub inputs: fn(&[T]) -> u64,
    pub output: W,
    pub input_limit: ByteLimit,
    pub output_limit: ByteLimit,
}

/// The sizing of a plain stream, which has only the types of its items to go by.
pub(crate) fn by_type<T: 'static, U: 'static>() -> Sizing<T, impl Fn(&U) -> usize + use<T, U>> {
    Sizing {
        inputs: |items| items.iter().map(|item| counted(known_bytes(item))).sum(),
        output: known_bytes::<U>,
        input_limit: ByteLimit::NONE,
        output_limit: ByteLimit::NONE,
    }
}
