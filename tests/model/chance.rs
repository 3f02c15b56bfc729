//! What the model draws its random numbers from.
//!
//! Keys and shuffles are written out again here on raw `rand_chacha` output, so a change to the
//! crate's own shows as a difference. Only the orders of `sampler::random` and of a timeline's chunks
//! are asked of the crate, from a pipeline of that one stage, and are checked to be permutations.

use batchline::Pipeline;
use batchline::sampler::{self, ShuffleWindow, Timeline};
use rand::{Rng as _, SeedableRng as _};
use rand_chacha::ChaCha8Rng;

use crate::common::all;

fn absorb(hash: u64, word: u64) -> u64 {
    let product =
        u128::from(hash.wrapping_add(0x9e37_79b9_7f4a_7c15) ^ word) * 0xd6e8_feb8_6659_fd93;
    product as u64 ^ (product >> 64) as u64
}

fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(0, absorb)
}

fn words(text: &str) -> impl Iterator<Item = u64> {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
    [text.len() as u64].into_iter().chain(text.as_bytes().chunks(8).map(word))
}

/// The epoch with which a `repeat` starts.
pub fn first_pass(epoch: u64) -> u64 {
    if epoch < 1 << 32 { epoch << 32 } else { hash([epoch]) }
}

/// The seed of a mix's source, and the salt of its items.
pub fn of_source(seed: u64, name: &str) -> (u64, u64) {
    (hash([seed].into_iter().chain(words(name))), hash(words(name)))
}

/// One of `count` openings of a stream.
#[derive(Clone, Copy)]
pub struct Lane {
    pub index: usize,
    pub count: usize,
}

impl Lane {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Its part of an epoch's splits. The dealing goes on where the last epoch stopped, and moves on
    /// by one lane whenever that has come full circle.
    pub fn dealt<T>(self, splits: Vec<T>, epoch: u64) -> Vec<T> {
        let (len, count, epoch) = (splits.len() as u128, self.count as u128, u128::from(epoch));
        let circle = (1..).find(|epochs| (epochs * len).is_multiple_of(count)).unwrap();
        let is_own =
            |(_, at): &(T, u128)| (epoch * len + epoch / circle + at) % count == self.index as u128;
        splits.into_iter().zip(0..).filter(is_own).map(|(split, _)| split).collect()
    }

    /// Its part of a sequence whose length the pipeline does not know.
    pub fn strided<T>(self, items: Vec<T>, epoch: u64) -> Vec<T> {
        let is_own =
            |(_, at): &(T, u64)| at.wrapping_add(epoch) % self.count as u64 == self.index as u64;
        items.into_iter().zip(0..).filter(is_own).map(|(item, _)| item).collect()
    }
}

pub struct Draws(ChaCha8Rng);

impl Draws {
    /// For one window or item, in the `nth` stage that draws for `purpose`.
    pub fn new(seed: u64, epoch: u64, stage: (&str, u64), subject: u64) -> Self {
        Self::in_lane(Lane::WHOLE, seed, epoch, stage, subject)
    }

    pub fn in_lane(
        lane: Lane,
        seed: u64,
        epoch: u64,
        (purpose, nth): (&str, u64),
        subject: u64,
    ) -> Self {
        let label = hash(words(purpose).chain([nth]));
        let label = if lane.count > 1 { hash([label, lane.index as u64]) } else { label };
        let key = [seed, epoch, label, subject].map(u64::to_le_bytes).concat();
        Self(ChaCha8Rng::from_seed(key.try_into().unwrap()))
    }

    pub fn word(&mut self) -> u64 {
        self.0.next_u64()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        ((u128::from(self.word()) * bound as u128) >> 64) as usize
    }

    pub fn uniform(&mut self) -> f64 {
        (self.word() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Fisher-Yates. With so few items, a draw that has to be made again never comes up.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// The order of a sampler that has `duplicates` like it on its left.
pub fn permutation(len: usize, seed: u64, epoch: u64, duplicates: u64) -> Vec<usize> {
    let chain = |rest, _| sampler::random(0).chain(rest);
    order_of((0..duplicates).fold(sampler::random(len), chain).seed(seed).epoch(epoch), len)
}

/// The order of so many chunks in a sweep of a shuffled timeline.
pub fn chunk_order(len: usize, seed: u64, sweep: u64) -> Vec<usize> {
    let whole = Timeline::new(vec![1; len]).shuffle(ShuffleWindow::All).minibatches(len);
    order_of(whole.flat_map(|sweep| sweep.into_data()).seed(seed).epoch(sweep), len)
}

fn order_of(indices: Pipeline<usize>, len: usize) -> Vec<usize> {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let order = runtime.block_on(all(indices));
    assert!(order.len() == len && (0..len).all(|index| order.contains(&index)), "{order:?}");
    order
}

/// Where an item came from, which is all that its own generator may depend on.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    pub record: u64,
    pub epoch: u64,
    pub file: u64,
    pub occurrence: u32,
    pub part: Option<u32>,
    /// Its draws do not depend on this.
    pub is_filler: bool,
}

impl Lineage {
    pub fn new(epoch: u64, record: u64) -> Self {
        Self { epoch, record, ..Self::default() }
    }

    pub fn subject(&self) -> u64 {
        hash([self.word()])
    }

    pub fn child(self, n: usize) -> Self {
        let occurrence = hash([self.occurrence.into(), self.part_word(), 0]) as u32;
        Self { occurrence, part: Some(n as u32), ..self }
    }

    /// Told apart from its equals: by the sources on the left of a join, for one.
    pub fn salted(self, salt: u64) -> Self {
        Self {
            occurrence: self.occurrence.wrapping_mul(0x9e37_79b1).wrapping_add(salt as u32),
            ..self
        }
    }

    pub fn pair(self, right: Self) -> Self {
        Self { occurrence: hash([self.occurrence.into(), right.word()]) as u32, ..self }
    }

    pub fn group(members: &[Self]) -> Self {
        Self { occurrence: hash(members.iter().map(Self::word)) as u32, ..members[0] }
    }

    fn word(&self) -> u64 {
        let visit = u64::from(self.occurrence) << 32 | self.part_word();
        hash([self.epoch, self.file << 32, visit]) ^ self.record
    }

    fn part_word(&self) -> u64 {
        self.part.map_or(0, |part| u64::from(part) + 1)
    }
}
