//! Saves a shuffled stream of JSON Lines at 90% of an epoch, restores it in a fresh process, and compares.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use batchline::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::measure::{Entry, Job, Workload, rounded};

const BATCH: usize = 64;
const BUFFER: usize = 10_000;
const ROWS_IN_A_SHARD: usize = 12_800;
/// Tells a child process to restore from this file.
const RESTORE: &str = "BATCHLINE_RESTORE";

pub const WORKLOAD: Workload = Workload {
    name: "resume",
    inputs: "text/*.jsonl",
    entries: &[Entry { peer: "batchline", settings: r#"{"workers": 2}"#, run: trial }],
};

#[derive(Deserialize)]
struct Doc {
    id: u64,
    #[expect(dead_code, reason = "the peers parse it too")]
    text: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Run {
    /// The ids of each.
    batches: Vec<Vec<u64>>,
    first_batch_s: f64,
    save_s: f64,
    seconds: f64,
}

fn loader(shards: &[PathBuf], workers: usize) -> Pipeline<Vec<Doc>> {
    jsonl::<Doc>(shards).shuffle(BUFFER).batch(BATCH).prefetch(Auto).cpu_budget(workers)
}

/// Reads up to `most` batches, and saves after some if `save` says so.
fn run(
    build: impl FnOnce() -> Result<Pipeline<Vec<Doc>>, BoxError>,
    most: usize,
    save: Option<(usize, &Path)>,
) -> Result<Run, BoxError> {
    let (began, mut run) = (Instant::now(), Run::default());
    let mut batches = build()?.blocking();
    while run.batches.len() < most
        && let Some(batch) = batches.next()
    {
        run.batches.push(batch?.iter().map(|doc| doc.id).collect());
        if run.batches.len() == 1 {
            run.first_batch_s = began.elapsed().as_secs_f64();
        }
        if let Some((_, path)) = save.filter(|&(at, _)| at == run.batches.len()) {
            let saving = Instant::now();
            batches.checkpoint()?.save(path)?;
            run.save_s = saving.elapsed().as_secs_f64();
        }
    }
    Ok(Run { seconds: began.elapsed().as_secs_f64(), ..run })
}

fn difference<'a>(
    wanted: impl Iterator<Item = &'a u64>,
    got: impl Iterator<Item = &'a u64>,
) -> Value {
    let mut surplus = HashMap::<u64, i64>::new();
    for (id, change) in wanted.map(|id| (id, -1)).chain(got.map(|id| (id, 1))) {
        *surplus.entry(*id).or_default() += change;
    }
    let total = |sign: i64| surplus.values().map(|count| (sign * count).max(0)).sum::<i64>();
    json!({"lost": total(-1), "duplicated": total(1)})
}

fn trial(job: &Job) -> Result<Value, BoxError> {
    let shards = job.files(WORKLOAD.inputs)?;
    let restored = |path: &Path, workers| {
        run(|| Ok(loader(&shards, workers).resume(Checkpoint::load(path)?)), usize::MAX, None)
    };
    if let Some(path) = std::env::var_os(RESTORE) {
        return Ok(json!(restored(Path::new(&path), 2)?));
    }
    let (rows, folder) = (shards.len() * ROWS_IN_A_SHARD, tempfile::tempdir()?);
    let (at, saved) = (rows / BATCH * 9 / 10, folder.path().join("state"));
    let whole = run(|| Ok(loader(&shards, 2)), usize::MAX, Some((at, &saved)))?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok()
    });

    let mut child = Command::new(std::env::current_exe()?);
    let output = child
        .args(std::env::args_os().skip(1))
        .env(RESTORE, &saved)
        .stderr(Stdio::inherit())
        .output()?;
    let resumed: Run = serde_json::from_slice(&output.stdout)?;
    let verdict = |run: &Run| {
        let mut verdict =
            difference(whole.batches[at..].iter().flatten(), run.batches.iter().flatten());
        verdict["exact"] = json!(run.batches == whole.batches[at..]);
        verdict
    };

    let on_ranks = |rank, world| {
        Ok(loader(&shards, 2).lanes(Lanes::uneven(4)).replica(Replica::new(rank, world)?))
    };
    let (mut parts, mut states) = (Vec::new(), Vec::new());
    for rank in 0..2 {
        let path = folder.path().join(rank.to_string());
        parts.extend(run(|| on_ranks(rank, 2), at / 2, Some((at / 2, &path)))?.batches);
        states.push(Checkpoint::load(path)?);
    }
    let merged = Checkpoint::merge(states)?;
    for rank in 0..4 {
        parts.extend(
            run(|| Ok(on_ranks(rank, 4)?.resume(merged.clone())), usize::MAX, None)?.batches,
        );
    }

    let distinct = rows / job.copies;
    let everything = Vec::from_iter((0..rows).map(|row| (row % distinct) as u64));
    let complete = difference(everything.iter(), whole.batches.iter().flatten())
        == json!({"lost": 0, "duplicated": 0});
    let mut result = json!({
        "items_per_s": (rows as f64 / whole.seconds) as u64,
        "first_batch_s": rounded(resumed.first_batch_s, 4),
        // Of the first run alone, and resident, which is never less.
        "peak_pss_mb": peak.map(|kib| kib * 1024 / 1_000_000),
        "cold_first_batch_s": rounded(whole.first_batch_s, 4),
        "save_s": rounded(whole.save_s, 4),
        "state_bytes": saved.metadata()?.len(),
        "epoch_complete": complete,
        "same_order_other_workers": run(|| Ok(loader(&shards, 3)), 100, None)?.batches == whole.batches[..100],
        "resume_other_workers": verdict(&restored(&saved, 3)?),
        "resume_other_world": difference(everything.iter(), parts.iter().flatten()),
    });
    for (name, value) in verdict(&resumed).as_object().into_iter().flatten() {
        result[name] = value.clone();
    }
    Ok(result)
}
