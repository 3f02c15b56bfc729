//! The costs of a large run: packing's waste, a resume among many ranks, and wide pipelines.
//!
//! ```sh
//! cargo bench --all-features --bench scale -- --corpus 'corpus-*.jsonl.gz' --tokenizer tokenizer.json
//! ```

use std::hint::black_box;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use batchline::prelude::*;
use clap::Parser;
use serde_json::json;

#[derive(Parser)]
struct Options {
    /// JSON Lines with a "text" field; without it, packing is not measured
    #[arg(long)]
    corpus: Option<PathBuf>,
    /// A tokenizer.json [default: bytes]
    #[cfg(feature = "tokenizer")]
    #[arg(long)]
    tokenizer: Option<PathBuf>,
    /// Also measure a resume at 90% of ten billion indices, which takes minutes to reach
    #[arg(long)]
    resume: bool,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

fn packing(corpus: &PathBuf, tokenizer: &Tokenizer) -> Result<(), BoxError> {
    #[derive(serde::Deserialize)]
    struct Doc {
        text: String,
    }

    for pool in [256, 1024, 4096] {
        let (tokenizer, mut rows, mut tokens) = (tokenizer.clone(), 0, 0);
        let documents =
            jsonl::<Doc>(corpus).try_par_map(Auto, move |doc| tokenizer.encode(&doc.text));
        for row in documents.pack(Packing::best_fit(2048, pool)).blocking() {
            (rows, tokens) = (rows + 1, tokens + row?.ids().len());
        }
        let waste = 1.0 - tokens as f64 / f64::from(rows * 2048);
        println!("{}", json!({"case": "best fit", "pool": pool, "rows": rows, "waste": waste}));
    }
    Ok(())
}

/// Every simulated rank resumes from the checkpoint of one that has really come that far.
fn resume() -> Result<(), BoxError> {
    const INDICES: usize = 10_000_000_000;
    const RANKS: usize = 1024;
    const BATCH: usize = 32 * RANKS;

    let build = |rank| {
        let samples = dataset::from_fn(INDICES, async |index| Ok::<_, BoxError>(index));
        let shares = sampler::random(INDICES).batch(BATCH).shard(Tail::Drop).fetch(samples, Auto);
        Replica::new(rank, RANKS).map(|replica| shares.replica(replica))
    };
    eprintln!("running one rank to 90% of {INDICES} indices, which takes minutes");
    let mut first = build(0)?.blocking();
    first.by_ref().take(INDICES / BATCH / 10 * 9).try_for_each(|batch| batch.map(drop))?;
    let (folder, mut slowest) = (tempfile::tempdir()?, 0.0f64);
    let path = folder.path().join("saved.json");
    first.checkpoint()?.save(&path)?;
    drop(first);
    for rank in 0..RANKS {
        let began = Instant::now();
        let mut resumed = build(rank)?.resume(Checkpoint::load(&path)?).blocking();
        assert_eq!(resumed.next().ok_or("no batch")??.len(), BATCH / RANKS);
        slowest = slowest.max(began.elapsed().as_secs_f64());
    }
    let bytes = std::fs::metadata(path)?.len();
    println!(
        "{}",
        json!({"case": "resume", "slowest_first_batch_s": slowest, "checkpoint_bytes": bytes})
    );
    Ok(())
}

fn mixed(source: impl Fn() -> Pipeline<usize>) -> Pipeline<usize> {
    let add =
        |mix: Mix<usize>, weight: u32| mix.source(&format!("source {weight}"), weight, source());
    (1..=20).fold(Mix::new(Stop::Never), add).build().lanes(64)
}

fn wide() -> Result<(), BoxError> {
    const ITEMS: usize = 20_000_000;

    let mut batches = mixed(|| sampler::random(1 << 30)).batch(256).prefetch(16).blocking();
    batches.nth(1000);
    let began = Instant::now();
    batches.take(ITEMS / 256).try_for_each(|batch| batch.map(drop))?;
    let nanos = began.elapsed().as_nanos() as f64 / ITEMS as f64;

    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    static MOST: AtomicUsize = AtomicUsize::new(0);
    let work = |index| {
        MOST.fetch_max(RUNNING.fetch_add(1, Relaxed) + 1, Relaxed);
        (0..2000).for_each(|round| _ = black_box(round));
        RUNNING.fetch_sub(1, Relaxed);
        index
    };
    let mut items = mixed(|| sampler::random(1 << 30).par_map(Auto, work)).blocking();
    items.nth(500_000);
    let threads = std::fs::read_dir("/proc/self/task").map(Iterator::count).ok();
    let cores = std::thread::available_parallelism()?;
    println!(
        "{}",
        json!({
            "case": "64 lanes of 20 sources", "ns_per_item": nanos,
            "cores": cores, "most_workers_at_once": MOST.load(Relaxed), "threads": threads,
        })
    );
    Ok(())
}

fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    #[cfg(feature = "tokenizer")]
    let tokenizer = options.tokenizer.map_or(Ok(Tokenizer::bytes()), Tokenizer::from_file)?;
    #[cfg(not(feature = "tokenizer"))]
    let tokenizer = Tokenizer::bytes();
    if let Some(corpus) = &options.corpus {
        packing(corpus, &tokenizer)?;
    }
    wide()?;
    if options.resume {
        resume()?;
    }
    Ok(())
}
