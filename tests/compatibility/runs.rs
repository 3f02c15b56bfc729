//! Each case gives the items in `runs.jsonl`, from its start and from each checkpoint there.
//!
//! `runs-order-2.jsonl` has the cases whose draws changed in order 2, and some that came later. The
//! checkpoints in those two files have format 1. `runs-format-2.jsonl` has the cases of order 2 in
//! format 2, and `runs-order-3.jsonl` those that changed in order 3 or came later.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use batchline::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cases::{self, Case, Ranks};
use crate::common::{checkpoint_after, outcomes};
use crate::{fixtures, is_recording};

/// The cases in which two inputs had the same draws in order 1. Only a resumed run still has those.
const REDRAWN: [&str; 3] = ["chain", "zip", "many stages"];

/// The cases in which lanes had unequal shares of files in orders 1 and 2.
const RESHARED: [&str; 2] = ["lanes, by file", "lanes, by row group"];

#[derive(Serialize, Deserialize)]
struct Run {
    case: String,
    /// On one rank, with null for a bad record.
    items: Vec<Value>,
    /// On each of two ranks, if the case is split.
    on_two_ranks: Vec<Vec<Value>>,
    /// How many of `items` had been given, and each rank's checkpoint then.
    stops: Vec<(usize, Vec<Value>)>,
}

async fn items(pipeline: Pipeline<Value>) -> Vec<Value> {
    outcomes(pipeline).await.into_iter().map(Result::unwrap_or_default).collect()
}

fn two_ranks(case: &Case) -> Vec<Pipeline<Value>> {
    let ranks = if case.ranks == Ranks::One { 0..0 } else { 0..2 };
    ranks.map(|rank| case.pipeline.fresh().replica(Replica::new(rank, 2).unwrap())).collect()
}

/// As `Checkpoint::save` writes it.
async fn saved_after(pipeline: Pipeline<Value>, steps: usize) -> Value {
    let text = serde_json::to_value(checkpoint_after(pipeline, steps).await).unwrap();
    serde_json::from_str(text.as_str().unwrap()).unwrap()
}

async fn record(case: &Case) -> Run {
    let mut run = Run {
        case: case.name.into(),
        items: items(case.pipeline.fresh()).await,
        on_two_ranks: Vec::new(),
        stops: Vec::new(),
    };
    assert!(
        run.items.len() >= 3 && !run.items.last().unwrap().is_null(),
        "{}: {:?}",
        case.name,
        outcomes(case.pipeline.fresh()).await
    );
    for given in [1, run.items.len() / 2 + 1] {
        run.stops.push((given, vec![saved_after(case.pipeline.fresh(), given).await]));
    }
    let mut saved = Vec::new();
    for rank in two_ranks(case) {
        saved.push(saved_after(rank.fresh(), 3).await);
        run.on_two_ranks.push(items(rank).await);
    }
    if !saved.is_empty() {
        run.stops.push((if case.ranks == Ranks::InTurn { 6 } else { 3 }, saved));
    }
    run
}

async fn check_fresh(case: &Case, run: &Run) {
    let name = case.name;
    assert_eq!(items(case.pipeline.fresh()).await, run.items, "{name}");
    for (rank, expected) in two_ranks(case).into_iter().zip(&run.on_two_ranks) {
        assert_eq!(items(rank).await, *expected, "{name}, on two ranks");
    }
}

async fn check_resumed(case: &Case, run: &Run) {
    let name = case.name;
    for (given, saved) in &run.stops {
        let saved = saved.iter().map(|saved| Checkpoint::deserialize(saved).unwrap());
        let rest = case.pipeline.fresh().resume(Checkpoint::merge(saved).unwrap());
        let rest = outcomes(rest).await;
        let values = Vec::from_iter(rest.iter().cloned().map(Result::unwrap_or_default));
        assert_eq!(values, run.items[*given..], "{name}, after {given}: {rest:?}");
    }
}

#[tokio::test]
async fn every_stage_keeps_its_order_and_opens_its_checkpoints() {
    let read = |path: &Path| -> Vec<Run> {
        let text = fs::read_to_string(path).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };
    let path = fixtures().join("runs-order-3.jsonl");
    let files = ["runs.jsonl", "runs-order-2.jsonl", "runs-format-2.jsonl", "runs-order-3.jsonl"];
    let [order_1, order_2, format_2, order_3] = files.map(|name| read(&fixtures().join(name)));
    let all = || order_1.iter().chain(&order_2).chain(&format_2).chain(&order_3);
    let cases = cases::all(&fixtures().join("data"));
    for case in &cases {
        let is_own = |run: &&Run| run.case == case.name;
        for run in all().filter(is_own) {
            check_resumed(case, run).await;
        }
        let is_kept = |_: &&Run| !RESHARED.contains(&case.name);
        let current = || format_2.iter().filter(is_kept).chain(&order_3).filter(is_own);
        let earlier = order_1.iter().filter(|_| !REDRAWN.contains(&case.name)).chain(&order_2);
        for run in earlier.filter(is_kept).filter(is_own).chain(current()) {
            check_fresh(case, run).await;
        }
        if current().next().is_none() {
            assert!(is_recording(), "{} has no fixture: run with BATCHLINE_RECORD=1", case.name);
            let run = record(case).await;
            check_resumed(case, &run).await;
            let mut file = File::options().append(true).open(&path).unwrap();
            writeln!(file, "{}", serde_json::to_string(&run).unwrap()).unwrap();
        }
    }
    if cfg!(all(feature = "cli", feature = "image")) {
        for run in all() {
            assert!(cases.iter().any(|case| case.name == run.case), "{} is gone", run.case);
        }
    }
}
