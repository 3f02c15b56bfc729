//! The line for each step, and the summary at the end.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use batchline::{BatchStreamExt, PaddedBatch, SeededRng, Stats};
use futures::{StreamExt, stream};

/// The final loss is the mean of this many steps.
const LAST_STEPS: usize = 20;
/// Rows are batched again without sorting, for comparison, this many at a time.
const COMPARED_ROWS: usize = 10_000;

pub struct Log<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> Log<'a> {
    pub fn open(path: &'a Path) -> Result<Self, String> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Self { path, file: file.map_err(|error| format!("cannot open {path:?}: {error}"))? })
    }

    /// One unbuffered write, so that a kill leaves whole lines.
    pub fn append(&mut self, step: u64, loss: f32, batch: &PaddedBatch) -> Result<(), String> {
        // FNV-1a over the ids, with -1 after each row.
        let ids = batch.rows().flat_map(|row| row.iter().copied().chain([-1]));
        let hash = ids.flat_map(i64::to_le_bytes).fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
        let line =
            format!("{{\"step\":{step},\"loss\":{loss:.5},\"batch_hash\":\"{hash:016x}\"}}\n");
        let written = self.file.write_all(line.as_bytes());
        written.map_err(|error| format!("cannot write to {:?}: {error}", self.path))
    }
}

#[derive(Default)]
pub struct Report {
    batch_tokens: usize,
    first_loss: Option<f32>,
    last_losses: VecDeque<f32>,
    tokens: usize,
    cells: usize,
    /// The cells that the same rows would have taken with no sort pool.
    unsorted_cells: usize,
    uncompared: Vec<usize>,
}

impl Report {
    pub fn new(batch_tokens: usize) -> Self {
        Self { batch_tokens, ..Self::default() }
    }

    pub async fn add(&mut self, loss: f32, batch: &PaddedBatch) {
        self.first_loss.get_or_insert(loss);
        self.last_losses.push_front(loss);
        self.last_losses.truncate(LAST_STEPS);
        self.tokens += batch.lengths().iter().sum::<usize>();
        self.cells += batch.ids().len();
        self.uncompared.extend(batch.lengths());
        if self.uncompared.len() >= COMPARED_ROWS {
            self.compare().await;
        }
    }

    async fn compare(&mut self) {
        SeededRng::new(0).shuffle(&mut self.uncompared);
        let lengths = stream::iter(self.uncompared.drain(..));
        let mut batches = lengths.batch_by_tokens(self.batch_tokens, |&length| length);
        while let Some(batch) = batches.next().await {
            self.unsorted_cells += batch.len() * batch.iter().max().unwrap_or(&0);
        }
    }

    pub async fn finish(mut self, step: u64, stats: &Stats) -> String {
        let Some(first_loss) = self.first_loss else {
            return format!("steps: {step}, none of them new");
        };
        self.compare().await;
        let loss = self.last_losses.iter().sum::<f32>() / self.last_losses.len() as f32;
        let speed = self.tokens as f64 / stats.elapsed().as_secs_f64();
        let percent = |part: usize, whole: usize| 100.0 * part as f64 / whole as f64;
        let (padding, unsorted) = (self.cells - self.tokens, self.unsorted_cells - self.tokens);
        format!(
            "steps: {step}\nloss: {loss:.3}, from {first_loss:.3}\ntokens per second: {speed:.0}\n\
             padding: {:.1}%, against {:.1}% with no sort pool, which saved {} cells\n\n{stats}",
            percent(padding, self.cells),
            percent(unsorted, self.unsorted_cells),
            unsorted.saturating_sub(padding),
        )
    }
}
