//! Whole loading jobs, measured as the scripts in `benches/peers` measure other loaders.
//!
//! ```sh
//! cargo bench --all-features --bench workloads -- text --data DIR
//! ```

#[cfg(feature = "burn-example")]
mod burn_loader;
#[cfg(feature = "image")]
mod image;
mod measure;
mod overhead;
#[cfg(feature = "http")]
mod remote;
mod resume;
#[cfg(feature = "parquet")]
mod table;
#[cfg(feature = "tokenizer")]
mod text;
mod tokens;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

use batchline::BoxError;
use clap::Parser;
use serde_json::{Value, json};

use measure::{Job, Tuning, Workload, pss_mb};

const WORKLOADS: &[Workload] = &[
    overhead::WORKLOAD,
    #[cfg(feature = "tokenizer")]
    text::WORKLOAD,
    #[cfg(feature = "image")]
    image::WORKLOAD,
    #[cfg(feature = "http")]
    remote::WORKLOAD,
    tokens::WORKLOAD,
    #[cfg(feature = "parquet")]
    table::WORKLOAD,
    resume::WORKLOAD,
];

/// Prints one JSON line for batchline and one for a hand-written ceiling, each at its best setting.
#[derive(Parser)]
struct Options {
    workload: Option<String>,
    /// The folder that benches/peers/prepare.py filled
    #[arg(long)]
    data: Option<PathBuf>,
    /// The length of the timed window
    #[arg(long, default_value_t = 5.0)]
    seconds: f64,
    /// Only this peer (may be repeated)
    #[arg(long)]
    peer: Vec<String>,
    /// Try only the best known setting of each peer
    #[arg(long)]
    quick: bool,
    /// Read each file this many times in an epoch
    #[arg(long, default_value_t = 1)]
    copies: usize,
    /// Then let the consumer sleep through steps that take this share of the loader's speed, such as 0.8
    #[arg(long)]
    load: Option<f64>,
    #[command(flatten)]
    tuning: Tuning,
    /// Run the entry with this number, in this process
    #[arg(long, hide = true)]
    entry: Option<usize>,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn run(options: Options) -> Result<(), BoxError> {
    let names = WORKLOADS.iter().map(|workload| workload.name).collect::<Vec<_>>().join(", ");
    let Some(name) = &options.workload else {
        // A plain `cargo bench` should go on to the other benchmarks.
        eprintln!("workloads: name one of {names}, and give --data DIR");
        return Ok(());
    };
    let workload = WORKLOADS.iter().find(|workload| workload.name == name);
    let workload = workload.ok_or_else(|| {
        format!("this build has no workload {name:?}, only {names}; some need --all-features")
    })?;
    let data = options.data.ok_or("--data DIR is missing")?;
    let window = Duration::try_from_secs_f64(options.seconds)?;
    let Options { copies, load, tuning, .. } = options;
    let job = Job { data, window, copies, load, tuning, starved: Default::default() };
    if let Some(entry) = options.entry {
        let entry = workload.entries.get(entry).ok_or("there is no such entry")?;
        println!("{}", (entry.run)(&job)?);
        // Endless threads are still running.
        std::process::exit(0);
    }

    let numbered: Vec<_> = workload.entries.iter().enumerate().collect();
    for entries in numbered.chunk_by(|(_, a), (_, b)| a.peer == b.peer) {
        let peer = entries[0].1.peer;
        if !options.peer.is_empty() && !options.peer.iter().any(|wanted| wanted == peer) {
            continue;
        }
        let mut results = Vec::new();
        for (number, entry) in &entries[..if options.quick { 1 } else { entries.len() }] {
            job.warm(workload.inputs)?;
            let mut result = in_fresh_process(*number)?;
            result["workload"] = json!(name);
            result["peer"] = json!(peer);
            result["version"] = json!(env!("CARGO_PKG_VERSION"));
            result["settings"] = serde_json::from_str(entry.settings)?;
            eprintln!("tried {result}");
            results.push(result);
        }
        let best = results.iter().max_by_key(|result| result["items_per_s"].as_u64());
        writeln!(io::stdout(), "{}", best.expect("each peer has an entry"))?;
    }
    Ok(())
}

/// Runs one entry, and samples its memory from outside.
fn in_fresh_process(entry: usize) -> Result<Value, BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(std::env::args_os().skip(1)).arg(format!("--entry={entry}"));
    let (mut child, mut peak) = (command.stdout(Stdio::piped()).spawn()?, 0);
    while child.try_wait()?.is_none() {
        // The child may end between the two calls.
        peak = peak.max(pss_mb(child.id()).unwrap_or(0));
        std::thread::sleep(Duration::from_millis(500));
    }
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(format!("the run failed with {}", output.status).into());
    }
    let mut result: Value = serde_json::from_slice(&output.stdout)?;
    if result["peak_pss_mb"].is_null() {
        result["peak_pss_mb"] = json!(peak);
    }
    Ok(result)
}

fn main() -> ExitCode {
    match run(Options::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
