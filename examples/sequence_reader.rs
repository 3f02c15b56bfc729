//! CNTK's reader as a pipeline: a CTF file, a block shuffle, transforms, truncated BPTT and a seek.
//!
//! ```sh
//! cargo run --release --example sequence_reader
//! cargo run --release --example sequence_reader -- --stream words:sparse:2000 --stream tags:sparse:9 train.ctf
//! ```

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use batchline::data::{ElementType, Grid, Record, Schema, Storage, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};
use batchline::sampler::{ShuffleWindow, Timeline};
use batchline::transform::{self, Transforms};
use clap::Parser;

/// Reads CTF files, or a built-in one, for a recurrent network.
#[derive(Parser)]
#[command(name = "sequence_reader")]
struct Options {
    /// Files, folders, globs or brace ranges
    #[arg(requires = "streams")]
    paths: Vec<PathBuf>,
    /// A stream to read; repeat the option. In each sequence, they must have equal lengths
    #[arg(long = "stream", value_name = "NAME:dense|sparse:DIM", value_parser = stream, requires = "paths")]
    streams: Vec<StreamDescription>,
    /// The samples in a batch
    #[arg(long, default_value_t = 96)]
    samples: usize,
    /// The steps in time of a batch
    #[arg(long, default_value_t = 24)]
    steps: usize,
    /// Skip up to this many bad samples or lines
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip_errors: u64,
    /// The seed of the order and of the dropout
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn stream(text: &str) -> Result<StreamDescription, BoxError> {
    let (name, storage, dim) = match text.split(':').collect::<Vec<_>>()[..] {
        [name, "dense", dim] => (name, Storage::Dense, dim),
        [name, "sparse", dim] => (name, Storage::Sparse, dim),
        _ => return Err("write it as features:dense:784 or words:sparse:2000".into()),
    };
    Ok(StreamDescription::dense(name, ElementType::F32, [dim.parse()?]).with_storage(storage))
}

/// Writes a file with a sequence for each sentence: its letters, and the one after each.
fn built_in(path: &Path) -> Result<Schema, BoxError> {
    let mut ctf = String::new();
    for (id, sentence) in include_str!("train_text/ferry.txt").lines().enumerate() {
        for pair in sentence.as_bytes().windows(2) {
            writeln!(ctf, "{id} |letter {} |next {}:1", pair[0], pair[1])?;
        }
    }
    std::fs::write(path, ctf)?;
    let letter = StreamDescription::dense("letter", ElementType::U8, []);
    Ok(Schema::new([letter, StreamDescription::sparse("next", ElementType::F32, [256])])?)
}

/// Makes the first stream dense floats, and drops some of them in the first epoch.
fn transforms(schema: &Schema) -> batchline::Result<Transforms> {
    let dropout = transform::from_fn(|mut samples, context| {
        let share = if context.epoch() == 0 { 0.1 } else { 0.0 };
        for value in samples.values_mut::<f32>()?.iter_mut().filter(|value| **value != 0.0) {
            *value *= f32::from(context.rng().uniform() >= share);
        }
        Ok(samples)
    });
    let (input, list) = (&schema.streams()[0], Transforms::new(schema));
    let list = match input.element_type() {
        Some(ElementType::U8) => {
            list.then(input.name(), transform::one_hot(256, Storage::Dense))?
        }
        _ => list.then(input.name(), transform::to_dense())?,
    };
    list.then(input.name(), dropout)
}

/// A line for each row. `[` starts a sequence, and `.` is a gap.
fn picture(grid: &Grid) -> String {
    let mut rows = vec![vec!['.'; grid.steps()]; grid.rows()];
    for span in grid.spans() {
        for step in span.start().max(0)..span.end().min(grid.steps() as isize) {
            rows[span.row()][step as usize] = if step == span.start() { '[' } else { '=' };
        }
    }
    rows.iter().map(|row| format!("    {}\n", String::from_iter(row))).collect()
}

fn run(options: &Options) -> Result<String, BoxError> {
    let own = tempfile::NamedTempFile::new()?;
    let (files, schema) = match options.paths.is_empty() {
        true => (Files::from(own.path()), built_in(own.path())?),
        false => (Files::new(&options.paths), Schema::new(options.streams.clone())?),
    };
    let ctf: Ctf = CtfOptions::new().max_errors(options.skip_errors).open(files, &schema)?;
    let transforms = transforms(&schema)?;
    let timeline = ctf.timeline().shuffle(ShuffleWindow::Chunks(8)).epochs(2);
    let minibatches = |timeline: Timeline| -> Pipeline<Minibatch<Vec<Record>>> {
        let sequences = timeline.read(ctf.clone(), options.samples);
        sequences.transform(Auto, &transforms).seed(options.seed).replicated()
    };
    let (sequences, sweep, skipped) = (ctf.len(), timeline.sweep_size(), ctf.skipped());
    let mut report =
        format!("{sequences} sequences of {sweep} samples; {skipped} errors skipped\n");
    writeln!(report, "read as        {schema}\ntransformed to {}", transforms.schema())?;

    let batches = minibatches(timeline.clone()).truncated_bptt(
        transforms.schema(),
        options.samples,
        options.steps,
    );
    let (mut count, mut samples) = (0, 0);
    for batch in batches.prefetch(4).blocking() {
        let batch = batch?;
        let grid = &batch.data()[schema.streams()[0].name()];
        count += 1;
        samples += grid.mask().iter().filter(|&&is_sample| is_sample).count();
        if batch.epoch() == 0 && (count <= 3 || batch.ends_epoch()) {
            write!(report, "batch {count}:\n{}", picture(grid))?;
        }
        if batch.ends_epoch() {
            writeln!(report, "epoch {}: {samples} samples in {count} batches", batch.epoch())?;
            (count, samples) = (0, 0);
        }
    }

    // A seek gives what reading up to there gives, dropout included.
    let mut read = minibatches(timeline.clone())
        .filter(move |step| step.positions().end > sweep / 2)
        .blocking();
    let reached = read.next().ok_or("the timeline ended early")??;
    let position = reached.positions().start;
    let sought = minibatches(timeline.seek(position)).blocking().next().transpose()?;
    writeln!(
        report,
        "a seek to sample {position} gives the same minibatch: {}",
        sought == Some(reached)
    )?;
    Ok(report)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(report) => _ = std::io::stdout().write_all(report.as_bytes()),
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
