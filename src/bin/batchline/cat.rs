//! `batchline cat`.

use batchline::reader::FileFormat;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use batchline::prelude::*;
use clap::Args;
use serde_json::value::RawValue;

use crate::input::{Input, Skipped};
use crate::print::Fields;
use crate::{counted, tell};

/// How many of the skipped records are shown.
const SHOWN: u64 = 10;

#[derive(Args)]
pub struct Options {
    /// Shuffle the order of the files, interleave them, and shuffle a window
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The shuffle window of each lane; it needs --seed
    #[arg(long, value_name = "N", default_value_t = 10_000, requires = "seed")]
    window: usize,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u64,
    /// Print a line for each step of this many records over all ranks; it resumes on any number of them
    #[arg(long, value_name = "N")]
    global_batch: Option<usize>,
    /// Lanes, which must divide --global-batch, or else be a multiple of the world size now and after a
    /// resume [default: the world size, or with --global-batch what the checkpoint has]
    #[arg(long, value_name = "N")]
    lanes: Option<usize>,
    /// This rank, from 0 [default: from the launcher]
    #[arg(long, value_name = "R", requires = "world_size")]
    rank: Option<usize>,
    /// The number of ranks [default: from the launcher]
    #[arg(long, value_name = "W", requires = "rank")]
    world_size: Option<usize>,
    /// Stop after this many records on this rank, or steps with --global-batch
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Write the position after the last record printed; {rank} in the name stands for the rank
    #[arg(long, value_name = "FILE")]
    save_checkpoint: Option<String>,
    /// Continue from a checkpoint; repeat the option for each former rank
    #[arg(long, value_name = "FILE")]
    resume: Vec<PathBuf>,
    /// Skip up to this many bad records, and report the count
    #[arg(long, value_name = "N")]
    skip_errors: Option<u64>,
    #[command(flatten)]
    input: Input,
}

pub fn run(options: &Options) -> Result<(), BoxError> {
    let replica = match options.rank.zip(options.world_size) {
        Some((rank, world_size)) => Replica::new(rank, world_size)?,
        None => Replica::from_env()?,
    };
    let ((files, format), fields) = (options.input.open()?, Fields::new(options.input.fields()));
    let chosen = fields.clone();
    let (records, Skipped { count: mut skipped, first }) = if format == FileFormat::Jsonl {
        // The raw text keeps the digits of the numbers.
        let print = move |record: Box<RawValue>| chosen.print(record.get());
        (jsonl(files).try_par_map(Auto, print), Skipped::default())
    } else {
        let (shuffled, budget) = (options.seed.is_some(), options.skip_errors.unwrap_or(0));
        let (records, skipped) = options.input.read(files, format, shuffled, budget)?;
        let print = move |record| chosen.print(&serde_json::to_string(&record)?);
        (records.try_par_map(Auto, print), skipped)
    };
    first.iter().take(SHOWN as usize).for_each(|bad| tell(format_args!("skipping {bad}")));
    let mut records = records.named("print");
    if let Some(seed) = options.seed {
        records = records.shuffle(options.window).seed(seed);
    }
    let records = records.epochs(options.epochs);
    let records = match options.global_batch {
        Some(size) => {
            let batch = options.lanes.into_iter().fold(GlobalBatch::new(size), GlobalBatch::lanes);
            records.distribute(batch.uneven()).map(|step| {
                format!(r#"{{"step":{},"records":[{}]}}"#, step.number(), step.samples().join(","))
            })
        }
        None => records.lanes(Lanes::uneven(options.lanes.unwrap_or(replica.world_size()))),
    };
    let mut records = records.replica(replica).resume(resumed(&options.resume)?).blocking();
    // A checkpoint that does not fit is an error even with `--limit 0`.
    records.checkpoint()?;

    let (mut out, mut printed) = (BufWriter::new(io::stdout().lock()), 0);
    while options.limit != Some(printed) {
        match (records.next(), options.skip_errors) {
            (None, _) => break,
            (Some(Ok(record)), _) => {
                writeln!(out, "{record}")?;
                printed += 1;
            }
            (Some(Err(bad)), Some(budget)) if !bad.is_fatal() => {
                if skipped == budget {
                    return Err(format!("more than {budget} bad records; the last: {bad}").into());
                }
                skipped += 1;
                if skipped <= SHOWN {
                    tell(format_args!("skipping {bad}"));
                }
            }
            (Some(Err(error)), _) => return Err(error.into()),
        }
    }
    out.flush()?;
    if options.skip_errors.is_some() {
        tell(format_args!("skipped {}", counted(skipped, "bad record")));
    }
    for field in fields.never_seen().filter(|_| printed > 0) {
        tell(format_args!("warning: no record had the field {field:?}"));
    }
    if let Some(path) = &options.save_checkpoint {
        records.checkpoint()?.save(path.replace("{rank}", &replica.rank().to_string()))?;
    }
    Ok(())
}

/// One checkpoint may be this rank's own. Several must be those of all former ranks.
fn resumed(paths: &[PathBuf]) -> batchline::Result<Option<Checkpoint>> {
    let mut all = paths.iter().map(Checkpoint::load).collect::<Result<Vec<_>, _>>()?;
    if all.len() > 1 { Checkpoint::merge(all).map(Some) } else { Ok(all.pop()) }
}
