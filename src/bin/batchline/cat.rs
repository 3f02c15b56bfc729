//! `batchline cat`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use batchline::data::StreamDescription;
use batchline::prelude::*;
use clap::Args;

use crate::records::{self, Fields, Format};
use crate::{ctf, tell};

/// How many of the skipped records are shown.
const SHOWN: u64 = 10;

#[derive(Args)]
pub struct Options {
    /// Files, folders, globs or brace ranges; plain, gzip or zstd
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// The files' format [default: from their extension]
    #[arg(long, value_name = "F", ignore_case = true)]
    format: Option<Format>,
    /// Print only these fields
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,
    /// Shuffle the order of the files, interleave them, and shuffle a window
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The shuffle window of each lane; it needs --seed
    #[arg(long, value_name = "N", default_value_t = 10_000, requires = "seed")]
    window: usize,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 1)]
    epochs: u64,
    /// Lanes, which the world size must divide now and after a resume [default: the world size]
    #[arg(long, value_name = "N")]
    lanes: Option<usize>,
    /// This rank, from 0 [default: from the launcher]
    #[arg(long, value_name = "R", requires = "world_size")]
    rank: Option<usize>,
    /// The number of ranks [default: from the launcher]
    #[arg(long, value_name = "W", requires = "rank")]
    world_size: Option<usize>,
    /// Stop after this many records on this rank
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
    /// One stream of a CTF file; repeat the option for each
    #[arg(long = "stream", value_name = "NAME:dense|sparse:DIM", value_parser = ctf::stream)]
    streams: Vec<StreamDescription>,
}

pub fn run(options: &Options) -> Result<(), BoxError> {
    let replica = match options.rank.zip(options.world_size) {
        Some((rank, world_size)) => Replica::new(rank, world_size)?,
        None => Replica::from_env()?,
    };
    let (files, fields) = (Files::new(&options.paths), Fields::new(&options.fields));
    let listed = files.paths()?;
    let format = options.format.map_or_else(|| Format::of(&listed), Ok)?;
    let mut skipped = 0;
    let records = match format {
        Format::Ctf => {
            let sequences = ctf::open(files, &options.streams, options.skip_errors.unwrap_or(0))?;
            let (count, first) = sequences.skipped();
            first.iter().take(SHOWN as usize).for_each(|bad| tell(format_args!("skipping {bad}")));
            skipped = count;
            ctf::read(sequences, options.seed.is_some(), fields.clone())
        }
        _ if !options.streams.is_empty() => {
            return Err("--stream is for CTF files: add --format ctf".into());
        }
        Format::Text => records::text(files, fields.clone()),
        Format::Jsonl => records::json_lines(files, fields.clone()),
    };
    let mut records = records.named("print");
    if let Some(seed) = options.seed {
        records = records.shuffle(options.window).seed(seed);
    }
    let lanes = Lanes::uneven(options.lanes.unwrap_or(replica.world_size()));
    let records = records.epochs(options.epochs).lanes(lanes).replica(replica);
    let mut records = records.resume(resumed(&options.resume)?).blocking();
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
        tell(format_args!("skipped {skipped} bad record{}", if skipped == 1 { "" } else { "s" }));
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
