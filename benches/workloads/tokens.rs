//! Random windows of 1,024 tokens from a mapped `u16` file, as `i64` batches of 32.

use std::fs::File;
use std::sync::Arc;

use batchline::SeededRng;
use batchline::data::Tensor;
use batchline::prelude::*;
use batchline::reader::{TokenFiles, TokenType, TokenWindow};
use serde_json::Value;

use crate::measure::{Entry, Job, Tally, Workload, on_every_core};

const WINDOW: usize = 1024;
const BATCH: usize = 32;

pub const WORKLOAD: Workload = Workload {
    name: "tokens",
    inputs: "tokens.u16",
    entries: &[
        Entry { peer: "batchline", settings: "{}", run: pipeline },
        Entry { peer: "ceiling", settings: r#"{"group": 8, "queue": 8}"#, run: ceiling::<8, 8> },
        Entry { peer: "ceiling", settings: r#"{"group": 16, "queue": 4}"#, run: ceiling::<16, 4> },
        Entry { peer: "ceiling", settings: r#"{"group": 4, "queue": 2}"#, run: ceiling::<4, 2> },
    ],
};

fn pipeline(job: &Job) -> Result<Value, BoxError> {
    job.measure::<Windows, _, _, _>(|| {
        let windows =
            TokenFiles::open(job.data.join(WORKLOAD.inputs), TokenType::U16)?.windows(WINDOW, 1)?;
        let batches = sampler::with_replacement(windows.len(), windows.len())
            .repeat()
            .fetch(windows, Auto)
            .batch(BATCH)
            .try_par_map(job.workers(), |windows| TokenWindow::tensor::<i64>(&windows));
        Ok(job.finish(batches))
    })
}

fn ceiling<const GROUP: usize, const QUEUE: usize>(job: &Job) -> Result<Value, BoxError> {
    job.measure::<Windows, _, _, _>(|| {
        let file = File::open(job.data.join(WORKLOAD.inputs))?;
        #[expect(unsafe_code, reason = "the workload asks for a map")]
        // SAFETY: nothing changes the file while the benchmark runs.
        let map = Arc::new(unsafe { memmap2::Mmap::map(&file)? });
        // Several batches to a message, because waking the consumer costs as much as one.
        let groups = on_every_core(QUEUE, move |thread, _, groups| {
            let (ids, mut rng) = (map.as_chunks::<2>().0, SeededRng::new(thread as u64));
            let mut batch = |_| {
                let mut batch = Vec::with_capacity(BATCH * WINDOW);
                for start in [(); BATCH].map(|()| rng.below(ids.len() - WINDOW + 1)) {
                    batch.extend(
                        ids[start..][..WINDOW].iter().map(|&id| i64::from(u16::from_le_bytes(id))),
                    );
                }
                batch
            };
            loop {
                groups
                    .send(Ok(Vec::from_iter((0..GROUP).map(&mut batch))))
                    .map_err(|_| "the consumer has gone")?;
            }
        })?;
        Ok(groups.map_while(Result::ok).flatten().map(Ok::<_, BoxError>))
    })
}

#[derive(Default)]
struct Windows;

fn check(ids: &[i64]) {
    assert!(ids.len() == BATCH * WINDOW && ids.iter().all(|id| (0..=50256).contains(id)));
}

impl Tally<Tensor> for Windows {
    fn check(batch: &Tensor) {
        check(batch.values().expect("the ids are i64"));
    }

    fn add(&mut self, _: &Tensor) -> usize {
        BATCH
    }
}

impl Tally<Vec<i64>> for Windows {
    fn check(batch: &Vec<i64>) {
        check(batch);
    }

    fn add(&mut self, _: &Vec<i64>) -> usize {
        BATCH
    }
}
