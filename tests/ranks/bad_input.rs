//! Mistakes are refused with their cause and their remedy.

use batchline::prelude::*;

use crate::common::{all, assert_says, failure};
use crate::support::{World, numbered, on, write};

fn endless() -> Pipeline<usize> {
    sampler::random(100).repeat().lanes(4)
}

async fn saved_after<T: Send + 'static>(
    steps: usize,
    size: usize,
    build: impl Fn() -> Pipeline<T>,
) -> Vec<Checkpoint> {
    let mut world = World::new(size, None, build);
    world.steps(steps).await;
    world.checkpoints()
}

fn refusal<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> batchline::Error {
    Checkpoint::merge(checkpoints.into_iter().cloned()).unwrap_err()
}

#[test]
fn a_rank_outside_the_world() {
    assert_says(Replica::new(4, 4).unwrap_err(), &["rank 4", "world of 4", "0 to 3"]);
    assert_says(Replica::new(0, 0).unwrap_err(), &["world size is 0", "at least 1"]);
}

#[tokio::test]
async fn dropping_the_tail_of_every_batch() {
    let (ids, len) = (|| sampler::random(40), |id: &usize| 1 + id % 9);
    for batches in [
        ids().batch_by_tokens(9, len),
        ids().batch_sorted(20, 9, len).repeat(),
        ids().batch_by_bucket(20, Buckets::estimated(2), 9, len).shuffle(4),
        ids().batch_by_tokens(9, len).filter(|_| true).sort_pool(3, Vec::len),
        ids().batch(2).chain(ids().batch_by_tokens(9, len)),
        Pipeline::interleave([ids().batch_sorted(10, Budget::items(4), len), ids().batch(2)]),
    ] {
        // On one rank too, or that run could never grow.
        let error = failure(batches.fresh().shard(Tail::Drop)).await;
        assert_says(error, &["vary in size", "Tail::Pad", "`deal`"]);
        assert!(on(batches.shard(Tail::Pad), 0, 2).try_next().await.unwrap().is_some());
    }
}

#[tokio::test]
async fn sorted_batches_of_one_size_are_cut_as_any_others_are() {
    let shares =
        || sampler::random(64).batch_sorted(32, Budget::items(8), |&id| id).shard(Tail::Drop);
    assert_eq!(Vec::from_iter(all(on(shares(), 1, 2)).await.iter().map(Vec::len)), [4; 8]);
    assert_says(failure(on(shares(), 1, 3)).await, &["3 ranks", "batch of 8"]);
}

#[tokio::test]
async fn the_checkpoint_of_another_rank() {
    let saved = saved_after(3, 2, endless).await.remove(0);
    let error = failure(on(endless(), 1, 2).resume(saved)).await;
    assert_says(error, &["is rank 0's, and this is rank 1"]);
}

#[tokio::test]
async fn a_world_that_does_not_divide_the_lanes_or_the_batch() {
    for size in [3, 8] {
        let error = failure(on(endless(), 0, size)).await;
        assert_says(error, &[&format!("{size} ranks"), "4 lanes", "divides 4"]);
    }
    for tail in [Tail::Drop, Tail::Pad] {
        let batches = sampler::random(100).batch(8).shuffle(3).repeat().shard(tail);
        assert_says(failure(on(batches, 0, 3)).await, &["3 ranks", "batch of 8", "Tail::Uneven"]);
    }
}

#[tokio::test]
async fn a_pipeline_that_never_splits() {
    let error = failure(on(sampler::sequential(3), 1, 2)).await;
    assert_says(error, &["each of the 2 ranks", "`shard`", "`lanes`", "replicated()"]);
    let half = sampler::sequential(4).deal(Tail::Drop).chain(sampler::random(4));
    assert_says(failure(on(half, 1, 2)).await, &["random", "each of the 2 ranks"]);
    assert_eq!(all(on(sampler::sequential(3), 1, 2).replicated()).await, [0, 1, 2]);
}

#[tokio::test]
async fn two_splits() {
    let twice = [
        (endless().deal(Tail::Drop), "\"lanes\""),
        (endless().lanes(2), "\"lanes\""),
        (sampler::random(9).deal(Tail::Pad).lanes(2), "\"deal\""),
        (endless().batch(2).shard(Tail::Pad).map(|batch| batch[0]), "\"lanes\""),
    ];
    for (pipeline, first) in twice {
        assert_says(failure(on(pipeline, 0, 2)).await, &[first, "split it once"]);
    }
}

#[tokio::test]
async fn no_lanes_or_too_many() {
    for (count, parts) in [(0, ["number of lanes", "at least 1"]), (usize::MAX, ["lanes", "65536"])]
    {
        let pipeline = sampler::random(9).lanes(count).replicated();
        assert!(pipeline.len().is_none() && pipeline.checkpoint().is_err());
        assert_says(failure(pipeline).await, &parts);
    }
}

#[tokio::test]
async fn a_missing_or_doubled_checkpoint() {
    let saved = saved_after(3, 4, endless).await;
    assert_says(refusal([]), &["no checkpoints"]);
    assert_says(refusal(&saved[..3]), &["rank 3 is missing", "all 4 ranks"]);
    assert_says(
        refusal([0, 1, 1, 3].map(|rank| &saved[rank])),
        &["two checkpoints of rank 1", "one for each"],
    );
    let error = failure(on(endless(), 0, 2).resume(saved[0].clone())).await;
    assert_says(error, &["rank 1 is missing", "merge"]);
}

#[tokio::test]
async fn a_stale_checkpoint() {
    let builds: [fn() -> Pipeline<usize>; 4] = [
        endless,
        || endless().shuffle(7),
        || sampler::random(100).deal(Tail::Drop),
        || sampler::random(100).lanes(Lanes::uneven(4)),
    ];
    for (build, (stale, fresh)) in
        builds.into_iter().flat_map(|b| [(0, 3), (2, 3), (2, 60)].map(|at| (b, at)))
    {
        let (old, new) = (saved_after(stale, 2, build).await, saved_after(fresh, 2, build).await);
        for pair in [[&old[0], &new[1]], [&new[0], &old[1]]] {
            let cause = format!("after {stale}");
            assert_says(refusal(pair), &["not from one step", &cause, "every rank saved"]);
        }
    }
}

#[tokio::test]
async fn checkpoints_of_different_runs() {
    let ours = saved_after(2, 2, endless).await;
    for (theirs, cause) in [
        (saved_after(2, 2, || endless().seed(1)).await, "seeds (0 and 1)"),
        (saved_after(2, 4, endless).await, "world sizes (2 and 4)"),
        (saved_after(2, 2, || endless().epoch(1)).await, "epochs (0 and 1)"),
        (saved_after(2, 2, || endless().enumerate()).await, "stages"),
    ] {
        assert_says(refusal([&ours[0], &theirs[1]]), &[cause, "one run"]);
    }
}

#[tokio::test]
async fn a_changed_seed_lane_count_or_file() {
    let folder = numbered(3, 10);
    let build = |lanes: usize| jsonl::<usize>(folder.path()).repeat().lanes(lanes);
    let before = saved_after(2, 2, || build(4)).await;
    let saved = Checkpoint::merge(before.clone()).unwrap();
    let resume = |pipeline| failure(on(pipeline, 3, 4).resume(saved.clone()));
    assert_says(resume(build(4).seed(9)).await, &["seed 9", "use seed 0"]);
    assert_says(resume(build(8)).await, &["lanes(4)", "lanes(8)", "start afresh"]);
    write(&folder.path().join("001.jsonl"), "1\n2\n", false);
    assert_says(resume(build(4)).await, &["data has changed", "restore the data"]);
    let after = saved_after(2, 2, || build(4)).await;
    assert_says(refusal([&before[0], &after[1]]), &["different data", "one run"]);
}

#[tokio::test]
async fn one_replicated_input_does_not_turn_off_the_split_of_another() {
    let (split, whole) =
        (|| sampler::random(8).deal(Tail::Drop), || sampler::random(8).replicated());
    let mix = |a, b| Mix::new(Stop::AllEnd).source("a", 1, a).source("b", 1, b).build();
    for joined in [
        split().chain(whole()),
        whole().chain(split()),
        mix(split(), whole()),
        mix(whole(), split()),
    ] {
        assert_says(failure(joined).await, &["`replicated` was called on one input"]);
    }
    assert_eq!(all(mix(whole(), whole()).chain(whole())).await.len(), 24);
}
