//! The loader of a pre-training run: weighted sources, packed rows, any number of ranks, and a
//! resume on another number of them. There is no model, so each step only looks at its batch.
//!
//! ```sh
//! cargo build --release --example pretrain
//! mpirun -n 3 target/release/examples/pretrain --checkpoints run web:7:'web/*.zst' code:3:code
//! mpirun -n 2 target/release/examples/pretrain --checkpoints run web:7:'web/*.zst' code:3:code
//! ```

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use batchline::Origin;
use batchline::prelude::*;
use clap::Parser;
use serde_json::json;

/// One more than the byte tokenizer's highest id.
const END_OF_TEXT: u32 = 256;

/// Loads packed rows from a mix of JSON Lines sources, or of a built-in text.
#[derive(Parser)]
#[command(name = "pretrain")]
struct Options {
    /// Sources with a "text" field; a weight is a share of the tokens
    #[arg(value_name = "NAME:WEIGHT:PATH")]
    sources: Vec<String>,
    /// The tokens in a row
    #[arg(long, default_value_t = 2048)]
    width: usize,
    /// The rows in a step, over all ranks
    #[arg(long, default_value_t = 24)]
    global_batch: usize,
    /// The run can use any number of ranks that divides this and the global batch
    #[arg(long, default_value_t = 24)]
    lanes: usize,
    /// The seed of the data's order
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Stop when the run, counted from its first start, has made this many steps
    #[arg(long, default_value_t = 200)]
    steps: u64,
    /// Read each record once, and let the ranks end unevenly
    #[arg(long)]
    once: bool,
    /// Sleep this long in each step, where a model would work
    #[arg(long, value_name = "MS", default_value_t = 0)]
    step_ms: u64,
    /// Save there, and continue from the last step that all former ranks saved
    #[arg(long, value_name = "FOLDER")]
    checkpoints: Option<PathBuf>,
    /// The steps between checkpoints
    #[arg(long, value_name = "STEPS", default_value_t = 50, value_parser = clap::value_parser!(u64).range(1..))]
    save_every: u64,
    /// Append a JSON line with each step's records; ranks may share the file
    #[arg(long, value_name = "FILE")]
    // torchrun would take `--log` for one of its own options.
    records: Option<PathBuf>,
}

/// The whole loader. Each batch comes with the origins of its documents.
fn batches(
    options: &Options,
    replica: Replica,
) -> Result<Pipeline<(PackedBatch, Vec<Origin>)>, BoxError> {
    let (world, global_batch) = (replica.world_size(), options.global_batch);
    if !global_batch.is_multiple_of(world) {
        return Err(format!("{world} ranks cannot share a --global-batch of {global_batch}").into());
    }
    let mut mix = Mix::new(if options.once { Stop::AllEnd } else { Stop::Never });
    for (name, weight, texts) in sources(&options.sources)? {
        let tokenizer = Tokenizer::bytes();
        let documents =
            texts.shuffle(1000).try_par_map(Auto, move |doc| tokenizer.encode(&doc.text));
        let ended = documents.named("tokenize").map(|mut ids| {
            ids.push(END_OF_TEXT);
            ids
        });
        mix = mix.source(name, weight, ended.named("end of text"));
    }
    let stack = |rows: Vec<(Origin, PackedRow)>| {
        let documents = rows.iter().flat_map(|(row, _)| row.samples()).cloned().collect();
        let rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
        PackedBatch::stack(&rows, END_OF_TEXT).map(|batch| (batch, documents))
    };
    Ok(mix
        .by_tokens(Vec::len)
        .build()
        .pack(Packing::best_fit(options.width, 1000))
        .lanes(if options.once { Lanes::uneven(options.lanes) } else { options.lanes.into() })
        .with_origin()
        .batch(global_batch / world)
        .try_par_map(Auto, stack)
        .named("stack")
        .prefetch(4)
        .seed(options.seed)
        .replica(replica))
}

#[derive(Clone, serde::Deserialize)]
struct Doc {
    text: String,
}

/// A name, a weight and the documents.
type Weighted<'a> = (&'a str, f64, Pipeline<Doc>);

fn sources(arguments: &[String]) -> Result<Vec<Weighted<'_>>, String> {
    if arguments.is_empty() {
        let docs =
            include_str!("train_text/ferry.txt").lines().map(|text| Doc { text: text.into() });
        let (long, short) = docs.partition(|doc| doc.text.len() > 80);
        return Ok(vec![
            ("long", 3.0, Pipeline::from_vec(long)),
            ("short", 1.0, Pipeline::from_vec(short)),
        ]);
    }
    let each = arguments.iter().map(|argument| {
        let mut parts = argument.splitn(3, ':');
        match (parts.next(), parts.next().and_then(|weight| weight.parse().ok()), parts.next()) {
            (Some(name), Some(weight), Some(path)) => Ok((name, weight, jsonl(path))),
            _ => Err(format!("{argument:?} is not NAME:WEIGHT:PATH, such as web:0.7:data/web")),
        }
    });
    each.collect()
}

/// The merged checkpoint of the last step that every rank saved before it was stopped.
fn last_complete(folder: &Path) -> Result<Option<Checkpoint>, BoxError> {
    let unusable = |error| format!("cannot use {folder:?}: {error}");
    fs::create_dir_all(folder).map_err(unusable)?;
    let mut steps = BTreeMap::<(usize, usize), Vec<PathBuf>>::new();
    for entry in fs::read_dir(folder).map_err(unusable)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let numbers: Vec<usize> =
            name.split(['-', '.']).filter_map(|part| part.parse().ok()).collect();
        if let (&[step, _rank, world], true) = (&numbers[..], name.starts_with("step-")) {
            steps.entry((step, world)).or_default().push(entry.path());
        }
    }
    let Some((_, paths)) = steps.iter().rfind(|((_, world), paths)| paths.len() == *world) else {
        return Ok(None);
    };
    let all: Vec<_> = paths.iter().map(Checkpoint::load).collect::<Result<_, _>>()?;
    Ok(Some(Checkpoint::merge(all)?))
}

fn run(options: &Options) -> Result<(), BoxError> {
    let replica = Replica::from_env()?;
    let (rank, world) = (replica.rank(), replica.world_size());
    let resumed = options.checkpoints.as_deref().map(last_complete).transpose()?.flatten();
    let mut step = resumed.as_ref().map_or(0, Checkpoint::delivered);
    let mut batches = batches(options, replica)?.resume(resumed).blocking();
    let open = |path| {
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .map_err(|error| format!("cannot open {path:?}: {error}"))
    };
    let mut log = options.records.as_ref().map(open).transpose()?;

    let (first, mut tokens, mut cells) = (step, 0, 0);
    while step < options.steps {
        let Some((batch, documents)) = batches.next().transpose()? else { break };
        std::thread::sleep(Duration::from_millis(options.step_ms));
        step += 1;
        tokens += batch.segment_ids().iter().filter(|&&segment| segment > 0).count();
        cells += batch.ids().len();
        if let Some(log) = &mut log {
            let records: Vec<_> = documents.iter().map(Origin::to_string).collect();
            let line = json!({"step": step, "rank": rank, "process": std::process::id(), "records": records});
            log.write_all(format!("{line}\n").as_bytes())?;
        }
        let is_due = step % options.save_every == 0 || step == options.steps;
        if let Some(folder) = options.checkpoints.as_ref().filter(|_| is_due) {
            batches
                .checkpoint()?
                .save(folder.join(format!("step-{step}.rank-{rank}-of-{world}.json")))?;
        }
    }
    let unused = 100.0 * (cells - tokens) as f64 / cells.max(1) as f64;
    let table = if rank == 0 { format!("{}\n", batches.stats()) } else { String::new() };
    let summary = format!(
        "{table}rank {rank} of {world}: from step {first} to {step}, {tokens} tokens, {unused:.2}% padding\n"
    );
    let _closed = std::io::stdout().write_all(summary.as_bytes());
    Ok(())
}

fn main() -> ExitCode {
    run(&Options::parse()).map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}
