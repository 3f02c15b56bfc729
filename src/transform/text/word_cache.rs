//! The ids of short words, shared by all threads.

use std::sync::OnceLock;

use crate::random::digest::{SPREAD, fold};
use crate::system::pages::{HUGE, prefer_huge_pages};
use crate::system::processor::announce;

/// 4 MiB, for up to 131,072 words.
const BUCKETS: usize = 1 << 16;
/// The most ids that a word in the cache has.
pub(super) const IDS: usize = 3;
const NO_ID: u32 = u32::MAX;

/// A word of up to 15 bytes with its length. Longer words all have the key 0, which is never found.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Key([u32; 4]);

impl Key {
    /// The key of the first `len` bytes of `text`.
    #[inline]
    pub fn new(text: &[u8], len: usize) -> Self {
        if len > 15 {
            return Self::default();
        }
        let bytes = text
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|at| text.get(at).copied().unwrap_or(0)));
        let key = u128::from_le_bytes(bytes) & ((1 << (8 * len)) - 1) | (len as u128) << 120;
        Self([0, 32, 64, 96].map(|shift| (key >> shift) as u32))
    }

    #[inline]
    fn bucket(self) -> usize {
        let [a, b, c, d] = self.0.map(u64::from);
        fold((a | b << 32) ^ SPREAD, (c | d << 32) ^ 0xe703_7ed1_a0b4_28db) as usize % BUCKETS
    }
}

struct Word {
    key: Key,
    ids: [u32; IDS],
}

/// One cache line.
#[derive(Default)]
#[repr(align(64))]
struct Bucket([OnceLock<Word>; 2]);

/// Nothing is ever replaced, so reading takes no lock. Common words come early and find a place.
pub(super) struct WordCache {
    buckets: Vec<Bucket>,
    /// Those before this one only lead up to a huge page. In small pages, a twelfth of all the time
    /// of encoding would go to the page tables.
    first: usize,
}

impl WordCache {
    pub fn new() -> Self {
        let mut buckets =
            prefer_huge_pages(Vec::<Bucket>::with_capacity(BUCKETS + HUGE / size_of::<Bucket>()));
        let first = buckets.as_ptr().align_offset(HUGE).min(buckets.capacity() - BUCKETS);
        buckets.resize_with(first + BUCKETS, Bucket::default);
        Self { buckets, first }
    }

    #[inline]
    fn bucket(&self, key: Key) -> &Bucket {
        &self.buckets[self.first + key.bucket()]
    }

    /// Starts loading what [`get`](Self::get) will read.
    #[inline]
    pub fn announce(&self, key: Key) {
        announce(self.bucket(key));
    }

    /// The word's ids, and how many of them count.
    #[inline]
    pub fn get(&self, key: Key) -> Option<([u32; IDS], usize)> {
        let mut words = self.bucket(key).0.iter().filter_map(OnceLock::get);
        let ids = words.find(|word| word.key == key)?.ids;
        Some((ids, ids.iter().filter(|&&id| id != NO_ID).count()))
    }

    /// Keeps a word, if it is short and has a place.
    pub fn offer(&self, key: Key, ids: &[u32]) {
        if key == Key::default() || ids.len() > IDS || ids.contains(&NO_ID) {
            return;
        }
        let word = || Word { key, ids: std::array::from_fn(|at| *ids.get(at).unwrap_or(&NO_ID)) };
        let _has_a_place = self.bucket(key).0.iter().any(|slot| slot.get_or_init(word).key == key);
    }
}
