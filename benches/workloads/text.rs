//! JSON Lines, GPT-2 tokens cut at 512, sort pools of 4,096, and padded `i64` batches of 64.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};

use batchline::SeededRng;
use batchline::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::measure::{Entry, Job, Tally, Workload, on_every_core, rounded};

const POOL: usize = 4096;
const BATCH: usize = 64;
const MAX_TOKENS: usize = 512;
const PAD: i64 = 50256;

pub const WORKLOAD: Workload = Workload {
    name: "text",
    inputs: "text/*.jsonl",
    entries: &[
        Entry { peer: "batchline", settings: "{}", run: pipeline },
        Entry { peer: "ceiling", settings: "{}", run: ceiling },
    ],
};

/// Ids and mask.
type Arrays = (Vec<i64>, Vec<i64>);

trait Padded {
    fn ids_and_mask(&self) -> (&[i64], &[i64]);
}

impl Padded for Arrays {
    fn ids_and_mask(&self) -> (&[i64], &[i64]) {
        (&self.0, &self.1)
    }
}

impl Padded for PaddedBatch {
    fn ids_and_mask(&self) -> (&[i64], &[i64]) {
        (self.ids(), self.mask())
    }
}

fn pipeline(job: &Job) -> Result<Value, BoxError> {
    #[derive(Deserialize)]
    struct Doc {
        text: String,
    }

    job.measure::<Tokens, _, _, _>(|| {
        let tokenizer = tokenizer(job)?;
        let batches = jsonl::<Doc>(job.files(WORKLOAD.inputs)?)
            .repeat()
            .try_par_map(job.workers(), move |doc| tokenizer.encode(&doc.text))
            .batch_sorted(POOL, Budget::items(BATCH), Vec::len)
            .par_map(job.workers(), pad(PAD));
        Ok(job.finish(batches))
    })
}

/// Each thread does the whole job on its own shards. It uses our tokenizer, which stops at the last token that is kept.
fn ceiling(job: &Job) -> Result<Value, BoxError> {
    #[derive(Deserialize)]
    struct Doc<'a> {
        #[serde(borrow)]
        text: Cow<'a, str>,
    }

    job.measure::<Tokens, _, _, _>(|| {
        let (tokenizer, shards) = (tokenizer(job)?, job.files(WORKLOAD.inputs)?);
        on_every_core(POOL / BATCH, move |thread, threads, batches| {
            let (mut line, mut rows, mut rng) =
                (Vec::new(), Vec::new(), SeededRng::new(thread as u64));
            for shard in shards.iter().skip(thread).step_by(threads).cycle() {
                let mut file = BufReader::with_capacity(1 << 17, File::open(shard)?);
                while file.read_until(b'\n', &mut line)? > 0 {
                    rows.push(tokenizer.encode(&serde_json::from_slice::<Doc>(&line)?.text)?);
                    line.clear();
                    if rows.len() == POOL {
                        rows.sort_by_key(Vec::len);
                        let mut groups: Vec<_> = rows.chunks(BATCH).collect();
                        rng.shuffle(&mut groups);
                        for group in groups {
                            batches.send(Ok(padded(group))).map_err(|_| "the consumer has gone")?;
                        }
                        rows.clear();
                    }
                }
            }
            Ok(())
        })
    })
}

fn tokenizer(job: &Job) -> Result<Tokenizer, BoxError> {
    let whole = Tokenizer::from_file(job.data.join("tokenizer.json"))?;
    Ok(whole.special_tokens(false).truncate(MAX_TOKENS))
}

fn padded(sorted_rows: &[Vec<u32>]) -> Arrays {
    let width = sorted_rows[BATCH - 1].len();
    let (mut ids, mut mask) =
        (Vec::with_capacity(BATCH * width), Vec::with_capacity(BATCH * width));
    for (row, number) in sorted_rows.iter().zip(1..) {
        ids.extend(row.iter().map(|&id| i64::from(id)));
        mask.resize(ids.len(), 1);
        ids.resize(number * width, PAD);
        mask.resize(ids.len(), 0);
    }
    (ids, mask)
}

#[derive(Default)]
struct Tokens {
    tokens: i64,
    cells: usize,
}

impl<B: Padded> Tally<B> for Tokens {
    fn check(batch: &B) {
        let (ids, mask) = batch.ids_and_mask();
        assert!(ids.len() == mask.len() && ids.len() % BATCH == 0);
        assert!(ids.len() <= BATCH * MAX_TOKENS);
        assert!(ids.iter().zip(mask).all(|(&id, &mask)| mask == 1 || id == PAD));
    }

    fn add(&mut self, batch: &B) -> usize {
        let (_, mask) = batch.ids_and_mask();
        self.tokens += mask.iter().sum::<i64>();
        self.cells += mask.len();
        BATCH
    }

    fn report(&self, seconds: f64, result: &mut Value) {
        result["tokens_per_s"] = json!((self.tokens as f64 / seconds) as u64);
        result["padding"] = json!(rounded(1.0 - self.tokens as f64 / self.cells as f64, 4));
    }
}
