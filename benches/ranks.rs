//! What `distribute` costs: against no split, on lanes that two ranks share, and among many ranks.
//!
//! ```sh
//! cargo bench --bench ranks -- 'corpus/*.jsonl'
//! ```

use std::path::{Path, PathBuf};
use std::time::Instant;

use batchline::prelude::*;
use clap::Parser;
use serde_json::json;

#[derive(Parser)]
struct Options {
    /// JSON Lines with a "text" field; without it, only the checkpoints of many ranks are measured
    corpus: Option<PathBuf>,
    /// Each case takes its turn in each round, and the median of the ratios counts
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(serde::Deserialize)]
struct Doc {
    text: String,
}

fn rows(corpus: &Path) -> Pipeline<PackedRow> {
    let tokenizer = Tokenizer::bytes();
    let kept = jsonl::<Doc>(corpus).filter(|doc| doc.text.len() > 20).shuffle(1000);
    let documents = kept.try_par_map(Auto, move |doc| tokenizer.encode(&doc.text));
    documents.pack(Packing::best_fit(2048, 1000)).repeat()
}

/// The CPU time of this process so far, in ticks of the kernel's clock.
fn cpu_time() -> Result<f64, BoxError> {
    let status = std::fs::read_to_string("/proc/self/stat")?;
    let times = status.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    Ok(times.map(str::parse::<f64>).sum::<Result<_, _>>()?)
}

fn cost(batches: Pipeline<PackedBatch>) -> Result<f64, BoxError> {
    let before = cpu_time()?;
    batches.take(4000).blocking().try_for_each(|batch| batch.map(drop))?;
    Ok(cpu_time()? - before)
}

/// Each rank's CPU time for steps of 16 rows, over that of the same rows with no split.
fn against_no_split(corpus: &Path, rounds: usize) -> Result<(), BoxError> {
    let cases = [(0, 1, 1), (3, 8, 8)].into_iter().chain((0..5).map(|rank| (rank, 5, 8)));
    for (rank, world, lanes) in cases {
        let mut ratios = Vec::new();
        for _ in 0..rounds {
            let whole = rows(corpus).batch(16).try_par_map(Auto, |it| PackedBatch::stack(&it, 0));
            let steps = rows(corpus).distribute(GlobalBatch::new(16 * world).lanes(lanes));
            let steps = steps.try_par_map(Auto, |step| PackedBatch::stack(&step, 0));
            ratios.push(cost(steps.replica(Replica::new(rank, world)?))? / cost(whole)?);
        }
        ratios.sort_by(f64::total_cmp);
        let ratio = ratios.get(rounds / 2);
        println!("{}", json!({"rank": rank, "ranks": world, "lanes": lanes, "cpu_ratio": ratio}));
    }
    Ok(())
}

/// Every rank makes three steps of a mix of 20 sources, each of 64 files, and saves.
fn many_ranks(data: &Path, world: usize, rounds: usize) -> Result<(), BoxError> {
    let build = |rank, world| {
        let add = |mix: Mix<String>, at: usize| {
            mix.source(&format!("source {at}"), 1, lines(data.join(at.to_string())).shuffle(16))
        };
        let mix = (0..20).fold(Mix::new(Stop::Never), add).build();
        Replica::new(rank, world).map(|replica| mix.distribute(32 * 1024).replica(replica))
    };
    let temporary = tempfile::tempdir()?;
    let folder = CheckpointFolder::new(temporary.path());
    for rank in 0..world {
        let mut steps = build(rank, world)?.blocking();
        steps.nth(2).ok_or("no step")??;
        steps.save_to(&folder)?;
    }
    let (mut merges, mut firsts, mut bytes) = (Vec::new(), Vec::new(), 0);
    for round in 0..rounds {
        let began = Instant::now();
        let saved = folder.load()?.ok_or("no step is complete")?;
        merges.push(began.elapsed().as_secs_f64());
        bytes = serde_json::to_string(&saved)?.len();
        let began = Instant::now();
        let mut steps = build(round, world / 2)?.resume(saved).blocking();
        steps.next().ok_or("no step")??;
        firsts.push(began.elapsed().as_secs_f64());
    }
    let [merge, first] = [merges, firsts].map(|mut times| {
        times.sort_by(f64::total_cmp);
        times.get(rounds / 2).copied()
    });
    println!(
        "{}",
        json!({"ranks": world, "bytes": bytes, "merge_s": merge, "first_batch_s": first})
    );
    Ok(())
}

fn main() -> Result<(), BoxError> {
    let Options { corpus, rounds, .. } = Options::parse();
    corpus.map_or(Ok(()), |corpus| against_no_split(&corpus, rounds))?;
    let data = tempfile::tempdir()?;
    for (source, file) in (0..20).flat_map(|source| (0..64).map(move |file| (source, file))) {
        let folder = data.path().join(source.to_string());
        std::fs::create_dir_all(&folder)?;
        let text: String = (0..1000).map(|line| format!("{source} {file} {line}\n")).collect();
        std::fs::write(folder.join(format!("{file}.txt")), text)?;
    }
    [128, 1024].into_iter().try_for_each(|world| many_ranks(data.path(), world, rounds))
}
