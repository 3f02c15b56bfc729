//! Trains a small next-token model on streamed text, and can be killed and resumed exactly.
//!
//! ```sh
//! cargo run --release --example train_text
//! cargo run --release --example train_text -- --checkpoint run.ckpt 'corpus-*.jsonl.gz'
//! ```

#[path = "train_text/model.rs"]
mod model;
#[path = "train_text/report.rs"]
mod report;
#[path = "train_text/saved.rs"]
mod saved;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use batchline::prelude::*;
use batchline::reader::Json;
use batchline::{Error, Stats};
use clap::Parser;
use indicatif::{ProgressBar, ProgressStyle};

use model::Model;
use report::{Log, Report};
use saved::Saved;

/// Longer texts are cut into several rows.
const ROW_TOKENS: usize = 256;
const SHUFFLE_WINDOW: usize = 10_000;
const SORT_POOL: usize = 2048;
const SAVE_EVERY: u64 = 100;

/// Trains a small next-token model on JSON Lines, or on a built-in text.
#[derive(Parser)]
#[command(name = "train_text")]
struct Options {
    /// JSON Lines files, folders, globs or brace ranges; plain, gzip or zstd
    paths: Vec<PathBuf>,
    /// The JSON field that holds the text
    #[arg(long, value_name = "NAME", default_value = "text", requires = "paths")]
    field: String,
    /// Read the files as plain text, one sample on each line
    #[arg(long, conflicts_with = "field", requires = "paths")]
    plain: bool,
    /// A tokenizer.json, which needs `--features tokenizer` [default: bytes]
    #[arg(long, value_name = "FILE")]
    tokenizer: Option<PathBuf>,
    /// The seed of the data's order and of the model
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// CPU workers, which never change the batches [default: one a core]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// Stop when the run, counted from its first start, has made this many steps
    #[arg(long, value_name = "N", default_value_t = 500)]
    steps: u64,
    /// The most tokens in a batch, padding included
    #[arg(long, value_name = "N", default_value_t = 2048)]
    batch_tokens: usize,
    /// Skip up to this many bad records in each pass
    #[arg(long, value_name = "N")]
    skip_errors: Option<u64>,
    /// Save there every 100 steps, on Ctrl-C and at the end, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Append a JSON line for each step
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

/// The whole loader.
fn batches(options: &Options, tokenizer: Tokenizer) -> Pipeline<PaddedBatch> {
    let workers = options.workers.map_or(Auto.into(), Concurrency::from);
    let row_tokens = ROW_TOKENS.min(options.batch_tokens);
    let batches = texts(options)
        .shuffle(SHUFFLE_WINDOW)
        .try_par_map(workers, move |text| tokenizer.encode(&text))
        .named("tokenize")
        .skip_errors(options.skip_errors.unwrap_or(0))
        .flat_map(move |ids| ids.chunks(row_tokens).map(<[u32]>::to_vec).collect::<Vec<_>>())
        .named("cut into rows")
        .batch_sorted(SORT_POOL, options.batch_tokens, Vec::len)
        .repeat()
        .par_map(workers, pad(0))
        .named("pad")
        .prefetch(32)
        .seed(options.seed);
    match options.workers {
        Some(workers) => batches.cpu_budget(workers),
        None => batches,
    }
}

fn texts(options: &Options) -> Pipeline<String> {
    if options.paths.is_empty() {
        let text = include_str!("train_text/ferry.txt");
        return Pipeline::from_vec(text.lines().map(String::from).collect());
    }
    if options.plain {
        return lines(&options.paths);
    }
    // A program that knows its field would write `jsonl::<Doc>` with a serde struct.
    let field = options.field.clone();
    jsonl::<Json>(&options.paths).try_map(move |record| take_text(record, &field)).named("field")
}

fn take_text(record: Json, field: &str) -> Result<String, String> {
    let Json::Object(mut record) = record else {
        return Err("the record is not a JSON object".into());
    };
    match record.remove(field) {
        Some(Json::String(text)) => Ok(text),
        Some(_) => Err(format!("the field \"{field}\" is not a string")),
        None => {
            let names = record.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            Err(format!("missing field \"{field}\" (the record has: {names:.200}); see --field"))
        }
    }
}

fn tokenizer(options: &Options) -> Result<Tokenizer, BoxError> {
    match &options.tokenizer {
        None => Ok(Tokenizer::bytes()),
        #[cfg(feature = "tokenizer")]
        Some(path) => Ok(Tokenizer::from_file(path)?),
        #[cfg(not(feature = "tokenizer"))]
        Some(_) => Err("--tokenizer needs a build with `--features tokenizer`".into()),
    }
}

/// A loader's error, in the terms of this program's options.
fn explain(error: &Error, options: &Options, stats: &Stats) -> String {
    match (error.downcast_ref::<Error>(), options.skip_errors) {
        (Some(bad_record), None) => {
            format!("{bad_record}; --skip-errors N passes over such records")
        }
        _ if error.stage() == Some("repeat") => {
            let skipped = stats.stage("skip_errors").map_or(0, |stage| stage.skipped());
            format!("there is no text in {:?}, with {skipped} bad records skipped", options.paths)
        }
        _ => error.to_string(),
    }
}

async fn train(options: &Options) -> Result<ExitCode, BoxError> {
    let tokenizer = tokenizer(options)?;
    let mut model = Model::new(tokenizer.vocab_size(), options.seed);
    // The loader cannot see inside closures, so what steers them is saved beside it.
    let input = format!("field {:?} with {} token ids", options.field, tokenizer.vocab_size());
    let saved = options.checkpoint.as_deref().map(|path| Saved::new(path, input));
    let resumed = saved.as_ref().map(|saved| saved.load(&mut model)).transpose()?.flatten();
    // Bad records never get this far, so the loader's count of items is the step.
    let mut step = resumed.as_ref().map_or(0, Checkpoint::delivered);

    let mut batches = batches(options, tokenizer).resume(resumed);
    // A bad option, a mismatched checkpoint or a folder that cannot be written shows before any work.
    batches.checkpoint()?;
    match &saved {
        Some(_) if step > 0 => eprintln!("continuing after step {step}"),
        Some(saved) => saved.check_writable()?,
        None => {}
    }
    let mut log = options.log.as_deref().map(Log::open).transpose()?;
    let mut report = Report::new(options.batch_tokens);
    let style = ProgressStyle::with_template("{bar:40} step {pos}/{len}  {msg}  {eta} left")?;
    let bar = ProgressBar::new(options.steps).with_position(step).with_style(style);
    let mut ctrl_c = std::pin::pin!(tokio::signal::ctrl_c());

    while step < options.steps {
        let batch = tokio::select! {
            biased;
            Ok(()) = &mut ctrl_c => break,
            batch = batches.try_next() => batch.map_err(|error| explain(&error, options, &batches.stats()))?.ok_or("the data ended")?,
        };
        let loss = model.train(&batch);
        step += 1;
        if let Some(log) = &mut log {
            log.append(step, loss, &batch)?;
        }
        if let Some(saved) = saved.as_ref().filter(|_| step % SAVE_EVERY == 0) {
            saved.store(batches.checkpoint()?, &model)?;
        }
        report.add(loss, &batch).await;
        bar.set_message(format!("loss {loss:.3}"));
        bar.inc(1);
    }
    bar.finish_and_clear();
    if let Some(saved) = &saved {
        saved.store(batches.checkpoint()?, &model)?;
    }

    let summary = report.finish(step, &batches.stats()).await;
    match writeln!(io::stdout(), "{summary}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        // A shell expects 130 from a program that Ctrl-C stopped.
        _ => Ok(ExitCode::from(if step < options.steps { 130 } else { 0 })),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(usage) => {
            let _closed = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    train(&options).await.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
