//! The loader of a pre-training run: weighted sources, packed rows, any number of ranks, and a
//! resume on another number of them. There is no model, so each step only looks at its batch.
//!
//! ```sh
//! cargo build --release --example pretrain
//! mpirun -n 3 target/release/examples/pretrain --checkpoints run web:7:'web/*.zst' code:3:code
//! mpirun -n 2 target/release/examples/pretrain --checkpoints run web:7:'web/*.zst' code:3:code
//! ```

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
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
    /// Gives the same steps on any number of ranks from the start [default: from the first run's ranks]
    #[arg(long)]
    lanes: Option<usize>,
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
    /// Only print the records of this step, counted from 1, from the last checkpoint before it
    #[arg(long, value_name = "STEP", value_parser = clap::value_parser!(u64).range(1..))]
    show_step: Option<u64>,
    /// Append a JSON line with each step's records; ranks may share the file
    #[arg(long, value_name = "FILE")]
    // torchrun would take `--log` for one of its own options.
    records: Option<PathBuf>,
}

/// The whole loader. Each batch comes with the origins of its documents.
fn batches(options: &Options) -> Result<Pipeline<(PackedBatch, Vec<Origin>)>, BoxError> {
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
    let stack = |step: Step<(Origin, PackedRow)>| {
        let documents = step.samples().iter().flat_map(|(row, _)| row.samples()).cloned().collect();
        PackedBatch::stack(&step.map(|(_, row)| row), END_OF_TEXT).map(|batch| (batch, documents))
    };
    let batch = options.lanes.into_iter().fold(options.global_batch.into(), GlobalBatch::lanes);
    Ok(mix
        .by_tokens(Vec::len)
        .build()
        .pack(Packing::best_fit(options.width, 1000))
        .with_origin()
        // A loop with a collective would read finite data through `next_voted` instead.
        .distribute(if options.once { batch.uneven() } else { batch })
        .try_par_map(Auto, stack)
        .named("stack")
        .prefetch(4)
        .seed(options.seed))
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

/// Prints the file and line of each document in a step, as one would after a spike in the loss.
fn show(options: &Options, number: u64) -> Result<(), BoxError> {
    let folder = options.checkpoints.as_ref().map(CheckpointFolder::new);
    let saved = folder.map(|folder| folder.load_before(0, number)).transpose()?.flatten();
    if saved.is_none() && options.lanes.is_none() {
        return Err("no checkpoint lies before that step, so give the run's --lanes".into());
    }
    let rows = batches(options)?.resume(saved).blocking().records_of_step(number)?;
    let mut documents = rows.iter().flat_map(Origin::samples);
    Ok(documents
        .try_for_each(|origin| writeln!(std::io::stdout(), "{}", json!(origin.to_string())))?)
}

fn run(options: &Options) -> Result<(), BoxError> {
    if let Some(step) = options.show_step {
        return show(options, step - 1);
    }
    let replica = Replica::from_env()?;
    let (rank, world) = (replica.rank(), replica.world_size());
    let folder = options.checkpoints.as_ref().map(CheckpointFolder::new);
    let resumed = folder.as_ref().map(CheckpointFolder::load).transpose()?.flatten();
    let mut step = resumed.as_ref().map_or(0, Checkpoint::steps);
    let mut batches = batches(options)?.resume(resumed).blocking();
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
        if let Some(folder) = folder.as_ref().filter(|_| step % options.save_every == 0) {
            batches.save_to(folder)?;
        }
    }
    folder.iter().try_for_each(|folder| batches.save_to(folder))?;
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
