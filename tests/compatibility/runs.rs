//! Each case gives the items in `runs.jsonl`, from its start and from each checkpoint there.

use std::fs::{self, File};
use std::io::Write;

use batchline::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cases::{self, Case, Ranks};
use crate::common::{checkpoint_after, outcomes};
use crate::{fixtures, is_recording};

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

async fn check(case: &Case, run: &Run) {
    let name = case.name;
    assert_eq!(items(case.pipeline.fresh()).await, run.items, "{name}");
    for (rank, expected) in two_ranks(case).into_iter().zip(&run.on_two_ranks) {
        assert_eq!(items(rank).await, *expected, "{name}, on two ranks");
    }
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
    let path = fixtures().join("runs.jsonl");
    let text = fs::read_to_string(&path).unwrap();
    let runs: Vec<Run> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let cases = cases::all(&fixtures().join("data"));
    for case in &cases {
        // A later format adds a line for the same case.
        let recorded = Vec::from_iter(runs.iter().filter(|run| run.case == case.name));
        for run in &recorded {
            check(case, run).await;
        }
        if recorded.is_empty() {
            assert!(is_recording(), "{} has no fixture: run with BATCHLINE_RECORD=1", case.name);
            let run = record(case).await;
            check(case, &run).await;
            let mut file = File::options().append(true).open(&path).unwrap();
            writeln!(file, "{}", serde_json::to_string(&run).unwrap()).unwrap();
        }
    }
    if cfg!(all(feature = "cli", feature = "image")) {
        for run in runs {
            assert!(cases.iter().any(|case| case.name == run.case), "{} is gone", run.case);
        }
    }
}
