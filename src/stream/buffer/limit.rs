//! The rule by which every buffer decides whether it has room.

use crate::stream::bytes::ByteLimit;

/// A number of items, and their size as far as that is known.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub items: usize,
    pub bytes: u64,
}

/// What a buffer may hold at present.
///
/// An empty buffer always takes an item, so a full budget cannot stop the stream, and no buffer has
/// to be woken when another frees bytes.
#[derive(Clone)]
pub(crate) struct Limit {
    /// The most items, which is the buffer's depth.
    pub items: usize,
    /// It holds `least` items whatever their size, and more only while they take less than `bytes`.
    pub least: usize,
    pub bytes: u64,
    /// Its share of the pipeline's budget, which also binds the first `least`.
    pub budget: ByteLimit,
}

impl Limit {
    pub const NONE: Self =
        Self { items: usize::MAX, least: 0, bytes: u64::MAX, budget: ByteLimit::NONE };

    /// Whether sizes matter, and so are worth finding out.
    pub fn counts_bytes(&self) -> bool {
        self.bytes < u64::MAX
    }

    /// Whether a buffer may take one more item.
    #[inline]
    pub fn admits(&self, Amount { items, bytes }: Amount) -> bool {
        let has_room = items < self.items && (bytes < self.bytes || items < self.least);
        (has_room && self.budget.room(bytes).is_some()) || items == 0
    }

    /// How much more a buffer may take. `unmade` of the items that it holds have no size yet, and
    /// each is expected to take `size` bytes, which is 0 if that is not known.
    pub fn room(&self, held: Amount, unmade: u64, size: u64) -> Amount {
        let bytes = self.bytes.saturating_sub(held.bytes);
        let mut items = if bytes > 0 { self.items } else { self.least }.saturating_sub(held.items);
        if self.budget.has_budget() {
            let room = self.budget.room(held.bytes.saturating_add(size.saturating_mul(unmade)));
            // Until a size is known, two are made at a time.
            let fitting = room.unwrap_or(0).checked_div(size).map(usize::try_from);
            let fitting = fitting.unwrap_or(Ok(2usize.saturating_sub(held.items)));
            items = items.min(fitting.unwrap_or(usize::MAX));
        }
        let bytes = bytes.min(self.budget.room(held.bytes).unwrap_or(0));
        Amount { items: items.max(usize::from(held.items == 0)), bytes }
    }

    /// How full a buffer is, from 0 to 1.
    pub fn fill(&self, held: Amount) -> f64 {
        let (items, bytes) = (held.items as f64, held.bytes as f64 / self.bytes as f64);
        (items / self.items as f64).max(bytes.min(items / self.least as f64)).min(1.0)
    }

    /// Makes room for twice as many workers.
    pub fn double(&mut self) {
        (self.least, self.bytes) = (self.least.saturating_mul(2), self.bytes.saturating_mul(2));
        self.items = self.items.max(self.least);
    }
}
