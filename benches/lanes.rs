//! What many lanes cost in one process, against one. Linux only.
//!
//! ```sh
//! cargo bench --features parquet --bench lanes -- --data DIR
//! ```
//!
//! `DIR` is the data folder of `benches/peers`. Each run is a process of its own, so that it has its own peak of memory.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use batchline::prelude::*;
use batchline::reader::{parquet, parquet_tables};
use clap::Parser;
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as Reader;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Each case, with its number of lanes.
const CASES: [(&str, usize); 9] = [
    ("gzip", 8),
    ("rows of 1 group", 8),
    ("tables of 1 group", 8),
    ("rows of 10 groups", 8),
    ("tables of 10 groups", 8),
    ("zstd shards", 64),
    ("zstd shards, 16 at a time", 64),
    ("repeat, shuffle", 256),
    ("shuffle, repeat", 256),
];

#[derive(Parser)]
struct Options {
    /// Only the cases whose names contain this
    #[arg(default_value = "")]
    case: String,
    /// The folder that benches/peers/prepare.py has filled, with text/ and table/
    #[arg(long)]
    data: PathBuf,
    /// How often each run is made; the median counts
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Makes one run on this many lanes, on the inputs in `--data`.
    #[arg(long, hide = true)]
    lanes: Option<usize>,
    #[arg(long, hide = true, default_value = "")]
    split: String,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    first_item_s: f64,
    cpu_s: f64,
    peak_mb: f64,
}

#[derive(Clone, Deserialize)]
#[expect(dead_code, reason = "it is only parsed")]
struct Doc {
    text: String,
}

/// All columns are decoded and only one is parsed, so that parsing hides no work that is done twice.
#[derive(Clone, Deserialize)]
#[expect(dead_code, reason = "it is only parsed")]
struct Row {
    label: i64,
}

/// Makes the inputs of all cases in `folder`.
fn prepare(data: &Path, folder: &Path) -> Result<(), BoxError> {
    let mut gzip = GzEncoder::new(File::create(folder.join("all.gz"))?, Default::default());
    for (path, number) in Files::from(data.join("text")).paths()?.iter().zip(0..) {
        io::copy(&mut File::open(path)?, &mut gzip)?;
        let shard = File::create(folder.join(format!("{number}.zst")))?;
        zstd::stream::copy_encode(File::open(path)?, shard, 3)?;
    }
    gzip.finish()?;

    let tables = Files::from(data.join("table")).paths()?;
    fs::copy(&tables[0], folder.join("10.parquet"))?;
    let schema = Reader::try_new(File::open(&tables[0])?)?.schema().clone();
    let snappy = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let mut one =
        ArrowWriter::try_new(File::create(folder.join("1.parquet"))?, schema, Some(snappy))?;
    for path in &tables[..2] {
        for batch in Reader::try_new(File::open(path)?)?.build()? {
            one.write(&batch?)?;
        }
    }
    one.close()?;
    fs::write(folder.join("tiny.txt"), "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n")?;
    Ok(())
}

/// Takes up to `most` items, which `distribute` gives in steps of `step`.
fn measure<T: Clone + Send + 'static>(
    items: Pipeline<T>,
    options: &Options,
    step: usize,
    most: usize,
) -> Result<Cost, BoxError> {
    fn drain<T: Send + 'static>(items: Pipeline<T>, most: usize) -> Result<f64, BoxError> {
        let (began, mut items) = (Instant::now(), items.blocking().take(most));
        items.next().ok_or("no item")??;
        let first = began.elapsed().as_secs_f64();
        items.try_for_each(|item| item.map(drop))?;
        Ok(first)
    }

    let lanes = options.lanes.unwrap_or(1);
    let first_item_s = match &*options.split {
        "lanes" => drain(items.lanes(lanes).batch(step), most / step)?,
        _ => drain(items.distribute(GlobalBatch::new(step).lanes(lanes)), most / step)?,
    };
    let (stat, status) =
        (fs::read_to_string("/proc/self/stat")?, fs::read_to_string("/proc/self/status")?);
    // User and system time are the 14th and 15th fields, in hundredths of a second.
    let ticks = stat.split_whitespace().skip(13).take(2).map(str::parse::<f64>);
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    let peak_mb = peak.ok_or("no peak of memory")?.parse::<f64>()? * 1024.0 / 1e6;
    Ok(Cost { first_item_s, cpu_s: ticks.sum::<Result<f64, _>>()? / 100.0, peak_mb })
}

fn run(options: &Options) -> Result<Cost, BoxError> {
    let (case, lanes) = (&*options.case, options.lanes.unwrap_or(1));
    let path = |name: &str| options.data.join(name);
    let table = path(if case.contains("10") { "10.parquet" } else { "1.parquet" });
    let shards = Files::new(vec![path("*.zst"); 64]).shuffle(true);
    let columns = (0..32).map(|at| format!("f{at}")).chain(["label".into()]);
    let tiny = lines(path("tiny.txt"));
    match case {
        "gzip" => measure(jsonl::<Doc>(path("all.gz")).epochs(3), options, 256, usize::MAX),
        "zstd shards" => measure(jsonl::<Doc>(shards), options, 256, 1 << 20),
        "zstd shards, 16 at a time" => {
            measure(jsonl::<Doc>(shards.interleave(16)), options, 256, 1 << 22)
        }
        "repeat, shuffle" => measure(tiny.repeat().shuffle(1000), options, 256, 256),
        "shuffle, repeat" => measure(tiny.shuffle(1000).repeat(), options, 256, 256),
        _ if case.starts_with("rows") => measure(
            parquet::<Row>(Files::from(table).columns(columns)).epochs(3),
            options,
            256,
            usize::MAX,
        ),
        _ => measure(parquet_tables(table).epochs(10), options, lanes, usize::MAX),
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[values.len() / 2] * 100.0).round() / 100.0
}

fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    if options.lanes.is_some() {
        println!("{}", json!(run(&options)?));
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    prepare(&options.data, folder.path())?;
    for (case, lanes) in CASES.into_iter().filter(|(case, _)| case.contains(&options.case)) {
        for split in ["distribute", "lanes"] {
            let cost = |lanes: usize| -> Result<Cost, BoxError> {
                let mut child = Command::new(std::env::current_exe()?);
                child.args([case, "--split", split, "--lanes", &lanes.to_string(), "--data"]);
                Ok(serde_json::from_slice(
                    &child.arg(folder.path()).stderr(Stdio::inherit()).output()?.stdout,
                )?)
            };
            let rounds = (0..options.rounds).map(|_| Ok((cost(1)?, cost(lanes)?)));
            let rounds: Vec<_> = rounds.collect::<Result<_, BoxError>>()?;
            let of = |figure: fn(&Cost, &Cost) -> f64| {
                median(rounds.iter().map(|(one, many)| figure(one, many)))
            };
            let result = json!({
                "case": case, "split": split, "lanes": lanes,
                "cpu_ratio": of(|one, many| many.cpu_s / one.cpu_s.max(0.01)),
                "memory_ratio": of(|one, many| many.peak_mb / one.peak_mb),
                "cpu_s": of(|_, many| many.cpu_s),
                "peak_mb": of(|_, many| many.peak_mb),
                "first_item_s": of(|_, many| many.first_item_s),
            });
            println!("{result}");
        }
    }
    Ok(())
}
