//! Changes at a resume: those that a stored checkpoint records, and those that an older one cannot have.

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::sampler::{random, sequential};
use serde::Deserialize;
use serde_json::Value;

use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::{fixtures, is_recording};

/// The checkpoint after the first item of a case, from before checkpoints recorded changes.
fn after_one_item(case: &str) -> Checkpoint {
    let text = std::fs::read_to_string(fixtures().join("runs-format-2.jsonl")).unwrap();
    let mut runs = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    Checkpoint::deserialize(&runs.find(|run| run["case"] == case).unwrap()["stops"][0][1][0])
        .unwrap()
}

#[tokio::test]
async fn an_older_checkpoint_can_only_change_after_a_further_item() {
    let mix =
        || Mix::new(Stop::FirstEnds).source("a", 2, random(8)).source("b", 1, random(100..105));
    let (saved, changed) = (
        after_one_item("mix, until the first ends"),
        mix().change_weights([("b", 1)]).build().seed(42),
    );
    let error = failure(changed.fresh().resume(saved.clone())).await;
    assert_eq!(error.kind(), ErrorKind::Checkpoint);
    assert_says(error, &["earlier release", "at a later checkpoint"]);

    let saved = checkpoint_after(mix().build().seed(42).resume(saved), 1).await;
    let rest = all(changed.resume(saved)).await;
    assert!(rest.len() == 4 && rest.iter().all(|&index| index >= 100), "{rest:?}");
}

#[tokio::test]
async fn a_new_width_is_not_replayed_from_before_rows_were_counted() {
    let document = |id: usize| vec![id as u32; 1 + id * 3 % 7];
    let rows = |packing| sequential(12).map(document).pack(packing).map(|row| row.width()).seed(42);
    let saved = after_one_item("pack, by concatenation");
    let saved = checkpoint_after(rows(Packing::concat(5)).resume(saved), 1).await;
    let wider = rows(Packing::concat(5).change_width(6));
    let later = checkpoint_after(wider.fresh().resume(saved.clone()), 1).await;
    assert_says(failure(wider.fresh().replay(later.clone())).await, &["earlier release"]);
    assert_eq!(all(wider.resume(saved).replay(later)).await[0], 6);
}

/// Rows of the numbers below 100 and of those from 100 on, before or after each kind of change.
fn steps(is_changed: bool, file: &std::path::Path) -> Pipeline<Vec<Vec<usize>>> {
    let (mut files, mut packing, mut batch) =
        (Files::from(file), Packing::concat(1), GlobalBatch::new(1));
    if is_changed {
        (files, packing) =
            (files.leave_out(["low.jsonl, line 1", "low.jsonl, line 3"]), packing.change_width(2));
        batch = GlobalBatch::new(2).skip_steps(3..4);
    }
    let mix = Mix::new(Stop::AllEnd).source("low", 1, jsonl(files)).source(
        "high",
        1,
        sequential(100..120),
    );
    let mix = if is_changed { mix.change_weights([("low", 1)]) } else { mix };
    let rows = mix.build().map(|number| vec![number]).pack(packing).map(|row| row.ids().to_vec());
    rows.distribute(batch).map(Step::into_samples)
}

#[tokio::test]
async fn recorded_changes_are_resumed_and_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let (file, path) = (folder.path().join("low.jsonl"), fixtures().join("changes.json"));
    std::fs::write(&file, (0..12).map(|number| format!("{number}\n")).collect::<String>()).unwrap();
    if is_recording() && !path.exists() {
        let saved = checkpoint_after(steps(false, &file), 2).await;
        checkpoint_after(steps(true, &file).resume(saved), 1).await.save(&path).unwrap();
    }
    let saved = Checkpoint::load(path).unwrap();
    assert_eq!(saved.changes().count(), 5);
    let expected =
        [vec![vec![0]], vec![vec![100]], vec![vec![1, 3], vec![4, 5]], vec![vec![10, 11]]];
    assert_eq!(all(steps(true, &file).resume(saved.clone())).await, expected[3..]);
    assert_eq!(all(steps(true, &file).replay(saved)).await, expected);
}
