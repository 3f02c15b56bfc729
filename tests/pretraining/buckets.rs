//! Batches by length bucket.

use std::collections::BTreeSet;
use std::time::Duration;

use batchline::prelude::*;
use batchline::{ErrorKind, SeededRng};

use crate::common::{all, assert_says, checkpoint_after};
use crate::support::{assert_bad_setup, assert_refused, assert_resumes_twice, sorted};

const EDGES: [usize; 4] = [8, 16, 32, 64];

/// From 0 to 64.
fn length(index: &usize) -> usize {
    SeededRng::new(*index as u64).below(65)
}

fn longest(batch: &[usize]) -> usize {
    batch.iter().map(length).max().unwrap()
}

fn bucket(index: &usize) -> usize {
    EDGES.iter().position(|&edge| length(index) <= edge).unwrap()
}

/// What each of four ranks gets.
async fn on_four_ranks(build: impl Fn() -> Pipeline<Vec<usize>>) -> Vec<Vec<Vec<usize>>> {
    let mut ranks = Vec::new();
    for rank in 0..4 {
        ranks.push(all(build().replica(Replica::new(rank, 4).unwrap())).await);
    }
    ranks
}

#[tokio::test]
async fn given_edges_fill_batches_to_the_size_that_each_allows() {
    let build =
        || sampler::sequential(500).batch_by_bucket(500, Buckets::from_edges(EDGES), 128, length);
    let (batches, mut expected) = (all(build()).await, Vec::new());
    for (number, edge) in EDGES.into_iter().enumerate() {
        let members = Vec::from_iter((0..500).filter(|index| bucket(index) == number));
        expected.extend(members.chunks(128 / edge).map(<[usize]>::to_vec));
    }
    assert!(!batches.is_sorted_by_key(|batch| bucket(&batch[0])));
    assert_ne!(all(build().epoch(1)).await, batches);
    assert_eq!(sorted(batches), sorted(expected));
}

#[tokio::test]
async fn estimated_edges_divide_the_tokens_evenly() {
    // There are 24 tokens in items of each length.
    let lengths = [vec![2; 12], vec![4; 6], vec![12; 2]].concat();
    let batches = |count| {
        let items = Pipeline::from_vec(lengths.clone()).shuffle(20);
        all(items.batch_by_bucket(20, Buckets::estimated(count), 1000, |&len| len))
    };
    for count in [3, 50, usize::MAX] {
        assert_eq!(sorted(batches(count).await), [vec![2; 12], vec![4; 6], vec![12; 2]]);
    }
    assert_eq!(batches(1).await.len(), 1);
}

#[tokio::test]
async fn each_item_comes_once_within_the_budget() {
    for case in 0..120 {
        let mut rng = SeededRng::new(case);
        let buckets = match rng.below(2) {
            0 => Buckets::estimated(1 + rng.below(9)),
            _ => Buckets::from_edges(BTreeSet::from_iter(
                (0..rng.below(5)).map(|_| 1 + rng.below(150)),
            )),
        };
        let (tokens, items, multiple) = (72 + rng.below(200), 1 + rng.below(20), 1 + rng.below(8));
        let budget = Budget::tokens(tokens).max_items(items).multiple_of(multiple);
        let (count, pool) =
            if case == 0 { (3000, 2000) } else { (rng.below(90), 1 + rng.below(60)) };
        let buckets = buckets.in_runs_of(1 + rng.below(4));
        let batches =
            all(sampler::random(count).batch_by_bucket(pool, buckets, budget, length)).await;
        for batch in &batches {
            let padded = batch.len() * longest(batch).max(1).next_multiple_of(multiple);
            assert!(padded <= tokens && batch.len() <= items, "case {case}: {batch:?}");
        }
        assert_eq!(sorted(batches.concat()), Vec::from_iter(0..count), "case {case}");
    }
}

#[tokio::test]
async fn an_item_over_the_budget_is_a_bad_record_that_comes_first() {
    let items = Pipeline::from_vec(vec![3, 11, 4]);
    let mut batches = items.batch_by_bucket(9, Buckets::estimated(1), 10, |&len| len);
    let error = batches.next().await.unwrap().unwrap_err();
    assert_eq!((error.kind(), error.origin().unwrap().record()), (ErrorKind::BadRecord, 1));
    assert_says(error, &["11 tokens", "budget of 10"]);
    assert_eq!(all(batches).await, [[3, 4]]);
}

#[tokio::test]
async fn dealt_in_runs_the_ranks_of_a_step_get_one_bucket() {
    let mixed_steps = async |run| {
        let buckets = Buckets::from_edges(EDGES).in_runs_of(run);
        let batches = || sampler::random(1500).batch_by_bucket(500, buckets.clone(), 128, length);
        let ranks = on_four_ranks(|| batches().deal(Tail::Uneven)).await;
        assert_eq!(sorted(ranks.concat().concat()), Vec::from_iter(0..1500));
        assert!(run == 1 || ranks.iter().all(|rank| rank.len() == ranks[0].len()));
        let buckets =
            |step: usize| BTreeSet::from_iter(ranks.iter().map(|rank| bucket(&rank[step][0])));
        (0..ranks[3].len()).filter(|&step| buckets(step).len() > 1).count()
    };
    // In each of the three pools, one step can lie across each of the three inner edges.
    assert!(mixed_steps(4).await <= 9);
    assert!(mixed_steps(8).await <= 9);
    assert!(mixed_steps(1).await > 60);
}

#[tokio::test]
async fn sharded_the_ranks_of_a_step_get_one_bucket() {
    let batches =
        || sampler::random(900).batch_by_bucket(300, Buckets::from_edges(EDGES), 512, length);
    let ranks = on_four_ranks(|| batches().shard(Tail::Uneven)).await;
    assert_eq!(sorted(ranks.concat().concat()), Vec::from_iter(0..900));
    assert!(ranks.iter().all(|rank| rank.len() == ranks[0].len()));
    for step in 0..ranks[0].len() {
        let buckets = BTreeSet::from_iter(ranks.iter().flat_map(|rank| &rank[step]).map(bucket));
        assert_eq!(buckets.len(), 1, "step {step}");
    }
}

#[tokio::test]
async fn buckets_resume_anywhere() {
    for buckets in [Buckets::from_edges([8, 30]), Buckets::estimated(3).in_runs_of(2)] {
        assert_resumes_twice(&buckets, || {
            let items =
                sampler::random(40).try_map(|i| if i % 9 == 0 { Err("torn") } else { Ok(i) });
            items.batch_by_bucket(15, buckets.clone(), 60, length).epochs(2)
        })
        .await;
    }
}

#[tokio::test]
async fn other_edges_or_lengths_are_refused_on_resume() {
    let build = |edge, len: fn(&usize) -> usize| {
        sampler::sequential(60).batch_by_bucket(60, Buckets::from_edges([edge]), 128, len)
    };
    let saved = checkpoint_after(build(16, length), 2).await;
    assert_refused(build(17, length).resume(saved.clone()), ErrorKind::Checkpoint, &["[17]"]).await;
    assert_refused(build(16, |i| *i).resume(saved), ErrorKind::Checkpoint, &["has changed"]).await;
}

#[tokio::test]
async fn bad_arguments_are_refused_with_the_cause() {
    let (fine, budget) = (|| Buckets::estimated(2), Budget::tokens(64));
    for (pool, buckets, budget, cause) in [
        (0, fine(), budget, "pool"),
        (9, Buckets::estimated(0), budget, "the number of buckets"),
        (9, Buckets::from_edges([8, 4]), budget, "[8, 4] must rise"),
        (9, Buckets::from_edges([4, 4]), budget, "[4, 4] must rise"),
        (9, Buckets::from_edges([0, 4]), budget, "the first edge"),
        (9, fine().in_runs_of(0), budget, "the run of batches"),
        (9, fine(), Budget::tokens(0), "the token budget"),
        (9, fine(), budget.max_wait(Duration::from_secs(1)), "max_wait"),
    ] {
        let batches = sampler::sequential(9).batch_by_bucket(pool, buckets, budget, length);
        assert_bad_setup(batches, &["batch_by_bucket", cause]).await;
    }
}
