//! JSON Lines, GPT-2 tokens cut at 512, sort pools of 4,096, and padded `i64` batches of 64.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::sync::Arc;

use batchline::SeededRng;
use batchline::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::pipeline::{EncodeOptions, PipelineToken};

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

fn pipeline(job: &Job) -> Result<Value, BoxError> {
    #[derive(Deserialize)]
    struct Doc {
        text: String,
    }

    job.measure::<Tokens, _, _, _>(|| {
        let tokenizer = Tokenizer::from_file(job.data.join("tokenizer.json"))?;
        let tokenizer = tokenizer.special_tokens(false).truncate(MAX_TOKENS);
        let batches = jsonl::<Doc>(job.data.join("text"))
            .repeat()
            .try_par_map(Auto, move |doc| tokenizer.encode(&doc.text))
            .batch_sorted(POOL, Budget::items(BATCH), Vec::len)
            .par_map(Auto, pad(PAD))
            .prefetch(16);
        Ok(batches.blocking().map(|batch| {
            let (ids, mask, _lengths) = batch?.into_parts();
            Ok::<_, BoxError>((ids, mask))
        }))
    })
}

/// Each thread does the whole job on its own shards, in buffers that it reuses.
fn ceiling(job: &Job) -> Result<Value, BoxError> {
    #[derive(Deserialize)]
    struct Doc<'a> {
        #[serde(borrow)]
        text: Cow<'a, str>,
    }

    job.measure::<Tokens, _, _, _>(|| {
        let json = tokenizers::canonicalize_file(job.data.join("tokenizer.json"))?;
        let (tokenizer, shards) =
            (Arc::new(tokenizers::from_json(&json)?), job.files(WORKLOAD.inputs)?);
        on_every_core(POOL / BATCH, move |thread, threads, batches| {
            let (options, mut rng) = (EncodeOptions::no_specials(), SeededRng::new(thread as u64));
            let (mut line, mut tokens, mut rows) = (Vec::new(), Vec::new(), Vec::new());
            for shard in shards.iter().skip(thread).step_by(threads).cycle() {
                let mut file = BufReader::with_capacity(1 << 17, File::open(shard)?);
                while file.read_until(b'\n', &mut line)? > 0 {
                    let (doc, start): (Doc, _) = (serde_json::from_slice(&line)?, tokens.len());
                    let mut text: &str = &doc.text;
                    while !text.is_empty() && tokens.len() - start < MAX_TOKENS {
                        let piece = words(text, 4 * (start + MAX_TOKENS - tokens.len()));
                        tokenizer.encode_into(piece, &options, &mut tokens)?;
                        text = &text[piece.len()..];
                    }
                    tokens.truncate(start + MAX_TOKENS);
                    rows.push(start..tokens.len());
                    line.clear();
                    if rows.len() == POOL {
                        rows.sort_by_key(Range::len);
                        let mut groups: Vec<_> = rows.chunks(BATCH).collect();
                        rng.shuffle(&mut groups);
                        for group in groups {
                            batches.send(Ok(padded(group, &tokens))).map_err(|_| "no consumer")?;
                        }
                        tokens.clear();
                        rows.clear();
                    }
                }
            }
            Ok(())
        })
    })
}

/// The start of `text`, up to the first end of a word after `bytes`.
fn words(text: &str, bytes: usize) -> &str {
    let ends_word = |&at: &usize| matches!(text.as_bytes()[at - 1..], [b'a'..=b'z', b' ', ..]);
    &text[..(bytes.max(64)..text.len()).find(ends_word).unwrap_or(text.len())]
}

fn padded(sorted_rows: &[Range<usize>], tokens: &[PipelineToken]) -> Arrays {
    let cells = BATCH * sorted_rows[BATCH - 1].len();
    let (mut ids, mut mask) = (Vec::with_capacity(cells), Vec::with_capacity(cells));
    for (row, number) in sorted_rows.iter().zip(1..) {
        ids.extend(tokens[row.clone()].iter().map(|token| i64::from(token.id())));
        mask.resize(ids.len(), 1);
        ids.resize(number * cells / BATCH, PAD);
        mask.resize(ids.len(), 0);
    }
    (ids, mask)
}

#[derive(Default)]
struct Tokens {
    tokens: i64,
    cells: usize,
}

impl Tally<Arrays> for Tokens {
    fn check((ids, mask): &Arrays) {
        assert!(ids.len() == mask.len() && ids.len() % BATCH == 0);
        assert!(ids.len() <= BATCH * MAX_TOKENS);
        assert!(ids.iter().zip(mask).all(|(&id, &mask)| mask == 1 || id == PAD));
    }

    fn add(&mut self, (_, mask): &Arrays) -> usize {
        self.tokens += mask.iter().sum::<i64>();
        self.cells += mask.len();
        BATCH
    }

    fn report(&self, seconds: f64, result: &mut Value) {
        result["tokens_per_s"] = json!((self.tokens as f64 / seconds) as u64);
        result["padding"] = json!(rounded(1.0 - self.tokens as f64 / self.cells as f64, 4));
    }
}
