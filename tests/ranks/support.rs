//! A world of simulated ranks, and files for it to read.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use batchline::prelude::*;
use flate2::{Compression, write::GzEncoder};

use crate::common::{all, stored};

pub fn on<T: Send + 'static>(pipeline: Pipeline<T>, rank: usize, world: usize) -> Pipeline<T> {
    pipeline.replica(Replica::new(rank, world).unwrap())
}

/// All that each rank gets.
pub async fn shares<T: Send + 'static>(
    world: usize,
    build: impl Fn() -> Pipeline<T>,
) -> Vec<Vec<T>> {
    let ranks = (0..world).map(|rank| all(on(build(), rank, world)));
    futures::future::join_all(ranks).await
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}

/// The ranks of one run, which take their steps together.
pub struct World<T> {
    pub ranks: Vec<Pipeline<T>>,
    /// The messages of the bad records that any rank has met.
    pub bad: Vec<String>,
}

impl<T: Send + 'static> World<T> {
    pub fn new(size: usize, saved: Option<&Checkpoint>, build: impl Fn() -> Pipeline<T>) -> Self {
        let ranks = (0..size).map(|rank| on(build(), rank, size).resume(saved.cloned()));
        Self { ranks: ranks.collect(), bad: Vec::new() }
    }

    /// The next good item of each rank that has one.
    pub async fn step(&mut self) -> Vec<T> {
        let mut items = Vec::new();
        for rank in &mut self.ranks {
            while let Some(item) = rank.next().await {
                match item {
                    Ok(item) => {
                        items.push(item);
                        break;
                    }
                    Err(error) if error.is_fatal() => panic!("{error}"),
                    Err(error) => self.bad.push(error.to_string()),
                }
            }
        }
        items
    }

    /// The items of so many steps, or of all that are left, in the global order.
    pub async fn steps(&mut self, steps: usize) -> Vec<T> {
        let mut items = Vec::new();
        for _ in 0..steps {
            match self.step().await {
                step if step.is_empty() => break,
                step => items.extend(step),
            }
        }
        items
    }

    pub async fn rest(&mut self) -> Vec<T> {
        self.steps(usize::MAX).await
    }

    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        self.ranks.iter().map(|rank| stored(&rank.checkpoint().unwrap())).collect()
    }

    pub fn merged(&self) -> Checkpoint {
        stored(&Checkpoint::merge(self.checkpoints().into_iter().rev()).unwrap())
    }
}

/// The real samples of all ranks in the next step of `distribute`.
pub async fn whole_step<T: Send + 'static>(world: &mut World<Step<T>>) -> Vec<T> {
    world.step().await.into_iter().flat_map(Step::into_samples).collect()
}

pub fn write(path: &Path, text: &str, gzip: bool) {
    if gzip {
        let mut file = GzEncoder::new(std::fs::File::create(path).unwrap(), Compression::fast());
        file.write_all(text.as_bytes()).unwrap();
        file.finish().unwrap();
    } else {
        std::fs::write(path, text).unwrap();
    }
}

/// A folder of files that together hold the numbers from 0, one on each line.
pub fn numbered(files: usize, each: usize) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for file in 0..files {
        let text: String = (file * each..(file + 1) * each).map(|id| format!("{id}\n")).collect();
        write(&folder.path().join(format!("{file:03}.jsonl")), &text, false);
    }
    folder
}

/// SplitMix64, so that the cases owe nothing to the library.
pub struct Dice(pub u64);

impl Dice {
    pub fn within(&mut self, range: Range<usize>) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        range.start + ((mixed ^ (mixed >> 31)) % range.len() as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..choices.len())]
    }

    pub fn flip(&mut self) -> bool {
        self.pick(&[false, true])
    }
}
