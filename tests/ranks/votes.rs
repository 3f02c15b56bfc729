//! Ranks that end by a vote.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchline::ThreadVote;
use batchline::prelude::*;
use futures::FutureExt;
use futures::future::join_all;

use crate::common::{assert_says, stored};
use crate::support::{on, sorted};

/// What one rank got: its items, the real samples of all ranks in each, its errors, and where it stopped.
struct Outcome<T> {
    items: Vec<T>,
    real: Vec<Option<u64>>,
    errors: Vec<String>,
    saved: Checkpoint,
}

/// Runs each rank on a task, for up to so many steps.
async fn run<T: Send + 'static>(
    world: usize,
    steps: usize,
    build: impl Fn() -> Pipeline<T>,
) -> Vec<Outcome<T>> {
    let rank = |mut vote: ThreadVote| {
        let mut pipeline = build().replica(vote.replica());
        tokio::spawn(async move {
            let (mut items, mut real, mut errors) = (Vec::new(), Vec::new(), Vec::new());
            while items.len() < steps {
                match pipeline.next_voted(async |counts| vote.sum_async(counts).await).await {
                    Some(Ok(item)) => (items.push(item), real.push(pipeline.global_real())).0,
                    Some(Err(error)) => errors.push(error.to_string()),
                    None => break,
                }
            }
            Outcome { items, real, errors, saved: stored(&pipeline.checkpoint().unwrap()) }
        })
    };
    join_all(ThreadVote::ranks(world).into_iter().map(rank))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

fn merged<T>(ranks: &[Outcome<T>]) -> Checkpoint {
    stored(&Checkpoint::merge(ranks.iter().map(|rank| rank.saved.clone())).unwrap())
}

/// Four lanes, with 0, 3, 6 and 9 items.
fn lopsided() -> Pipeline<u32> {
    Pipeline::from_vec((0..48).collect()).filter(|id| id / 4 < 3 * (id % 4))
}

const STEPS: [&[u32]; 5] =
    [&[1, 5, 2, 6, 3, 7], &[9, 10, 14, 11, 15], &[18, 22, 19, 23], &[27, 31], &[35]];

fn steps() -> Pipeline<(u64, Step<u32>)> {
    lopsided().distribute(GlobalBatch::new(8).lanes(4)).par_map_each(Auto, |id| id).enumerate()
}

fn whole(ranks: &[Outcome<(u64, Step<u32>)>], at: usize) -> Vec<u32> {
    ranks.iter().flat_map(|rank| rank.items[at].1.samples()).copied().collect()
}

#[tokio::test]
async fn the_run_goes_on_while_any_rank_has_data() {
    for world in 1..=8 {
        let ranks = run(world, usize::MAX, steps).await;
        for (rank, outcome) in ranks.iter().enumerate() {
            assert_eq!(
                outcome.real,
                STEPS.map(|step| Some(step.len() as u64)),
                "{:?}",
                outcome.errors
            );
            assert!(outcome.errors.is_empty() && outcome.saved.is_finished());
            for ((count, step), number) in outcome.items.iter().zip(0..) {
                let slots = (rank + 1) * 8 / world - rank * 8 / world;
                assert_eq!((*count, step.number(), step.rows().len()), (number, number, slots));
            }
        }
        assert_eq!([0, 1, 2, 3, 4].map(|at| whole(&ranks, at)), STEPS);
    }
}

#[tokio::test]
async fn a_resize_at_any_step_loses_nothing_though_some_ranks_give_fillers() {
    for (first, worlds) in
        (0..=5).flat_map(|first| [[4, 4, 4], [8, 3, 8], [3, 8, 1]].map(|worlds| (first, worlds)))
    {
        let (mut seen, mut saved) = (Vec::new(), None);
        for (world, most) in worlds.into_iter().zip([first, 1, usize::MAX]) {
            let ranks = run(world, most, || steps().resume(saved.clone())).await;
            for at in 0..ranks[0].items.len() {
                let numbers =
                    ranks.iter().map(|rank| (rank.items[at].0, rank.items[at].1.number()));
                assert!(numbers.eq(vec![(seen.len() as u64, seen.len() as u64); world]));
                seen.push(whole(&ranks, at));
            }
            saved = Some(merged(&ranks));
        }
        assert_eq!(seen, STEPS, "{first} steps, on {worlds:?}");
    }
}

#[tokio::test]
async fn fillers_map_no_record_twice_and_are_the_same_after_a_resume() {
    let calls = Arc::new(AtomicUsize::new(0));
    let build = || {
        let (calls, ids) = (calls.clone(), Pipeline::from_vec((0..20u32).collect()));
        let ids = ids.inspect(move |_| _ = calls.fetch_add(1, Relaxed));
        ids.filter(|id| id % 2 == 0 || *id < 6).distribute(GlobalBatch::new(2).skip_steps(4..6))
    };
    let whole = run(2, usize::MAX, build).await;
    assert_eq!(calls.load(Relaxed), 20);
    let last = whole[1].items.iter().map(|step| (step.number(), step.rows()[0], step.real()));
    assert_eq!(
        Vec::from_iter(last.skip(2)),
        [(2, 5, 1), (3, 1, 0), (6, 1, 0), (7, 1, 0), (8, 1, 0), (9, 1, 0)]
    );
    for steps in 1..8 {
        let saved = merged(&run(2, steps, build).await);
        let rest = run(2, usize::MAX, || build().resume(saved.clone())).await;
        assert_eq!(rest[1].items, whole[1].items[steps..]);
    }
}

#[tokio::test]
async fn a_failure_ends_all_ranks_before_its_step_and_names_its_rank() {
    let build = |breaks: bool| {
        let check = move |id| match id {
            14 if breaks => Err(batchline::Error::fatal("the disk is gone")),
            _ => Ok(id),
        };
        lopsided().try_map(check).distribute(8).enumerate()
    };
    let ranks = run(4, usize::MAX, || build(true)).await;
    for (rank, outcome) in ranks.iter().enumerate() {
        assert_eq!((outcome.items.len(), outcome.errors.len()), (1, 1));
        assert_says(
            &outcome.errors[0],
            &[if rank == 2 { "the disk is gone" } else { "rank 2 has failed" }],
        );
    }
    let rest = run(2, usize::MAX, || build(false).resume(merged(&ranks))).await;
    assert_eq!([0, 1, 2, 3].map(|at| whole(&rest, at)), STEPS[1..]);
}

#[tokio::test]
async fn stages_that_change_the_number_of_steps_may_follow_a_voted_split() {
    let ranks = run(4, usize::MAX, || steps().filter(|(_, step)| step.real() != 1).batch(2)).await;
    assert!(ranks.iter().all(|rank| rank.items.len() == 2 && rank.errors.is_empty()));
    let kept =
        ranks.iter().flat_map(|rank| rank.items.concat()).flat_map(|(_, step)| step.into_samples());
    assert_eq!(sorted(kept), sorted(STEPS.concat().into_iter().filter(|id| ![9, 35].contains(id))));

    let ranks = run(4, usize::MAX, || steps().filter(|(_, step)| step.real() > 0)).await;
    assert_says(&ranks[0].errors[0], &["drops all its fillers"]);
    assert_says(&ranks[3].errors[0], &["rank 0 has failed"]);
}

#[test]
fn a_call_may_be_dropped_while_it_waits_for_an_item_or_a_filler() {
    let rank = |mut vote: ThreadVote| {
        let steps = steps().filter(|(_, step)| step.real() > 0);
        let mut steps = steps.replica(vote.replica()).dedicated_runtime();
        std::thread::spawn(move || {
            loop {
                match steps.next_voted(async |counts| vote.sum(counts)).now_or_never() {
                    Some(Some(Err(failure))) => return failure,
                    polled => assert!(!matches!(polled, Some(None))),
                }
                std::thread::yield_now();
            }
        })
    };
    let ranks = Vec::from_iter(ThreadVote::ranks(4).into_iter().map(rank));
    let failures = Vec::from_iter(ranks.into_iter().map(|rank| rank.join().unwrap()));
    assert_says(&failures[0], &["drops all its fillers"]);
}

#[tokio::test]
async fn data_with_no_sample_gives_no_step() {
    let ranks = run(2, usize::MAX, || lopsided().filter(|_| false).distribute(2)).await;
    assert!(ranks.iter().all(|rank| rank.items.is_empty() && rank.errors.is_empty()));
}

#[tokio::test]
async fn a_vote_that_cannot_be_right_is_an_error() {
    let not_added = on(steps(), 1, 2).next_voted(async |_| Ok::<_, BoxError>(())).await;
    assert_says(not_added.unwrap().unwrap_err(), &["counts 1 ranks", "has 2"]);

    let mut votes = ThreadVote::ranks(2);
    votes.pop();
    let alone = on(steps(), 0, 2).next_voted(async |counts| votes[0].sum_async(counts).await).await;
    assert_says(alone.unwrap().unwrap_err(), &["the vote has failed", "rank 1 has left"]);

    let later = merged(&run(2, 1, steps).await);
    let saved = std::cell::RefCell::new(Some(later));
    let ranks = run(2, usize::MAX, || steps().resume(saved.take())).await;
    ranks.iter().for_each(|rank| assert_says(&rank.errors[0], &["different steps"]));

    let ranks = run(4, usize::MAX, || lopsided().lanes(Lanes::uneven(4))).await;
    assert_says(&ranks[0].errors[0], &["makes no fillers"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_dropped_in_its_vote_loses_no_step_in_silence() {
    let (mut pipeline, second) = (on(steps(), 1, 2), std::time::Duration::from_secs(1));
    let never = async |_: &mut [u64]| std::future::pending::<Result<(), BoxError>>().await;
    assert!(tokio::time::timeout(second, pipeline.next_voted(never)).await.is_err());
    assert_eq!(pipeline.checkpoint().unwrap().steps(), 0);
    assert_says(pipeline.next_voted(never).await.unwrap().unwrap_err(), &["dropped", "resume"]);
}

#[tokio::test]
async fn a_filler_is_not_drawn_from_a_source_that_was_retired_after_a_phase() {
    // The second lane has 8 of these, and the first has 20.
    let kept = || Pipeline::from_vec((0..40u32).collect()).filter(|id| id % 2 == 0 || *id < 16);
    let old = || Mix::new(Stop::AllEnd).source("old", 1, Pipeline::from_vec((100..140).collect()));
    let phased = |mix: Mix<u32>| mix.source("kept", 1, kept()).phase(2, [("old", 1), ("kept", 1)]);
    let changed = |mix: Mix<u32>| phased(mix).change_weights([("kept", 1)]);
    let steps = |mix: Mix<u32>| mix.build().shuffle(4).distribute(2);
    let first = run(2, 4, || steps(phased(old()))).await;
    let second = run(2, 7, || steps(changed(old())).resume(merged(&first))).await;
    let gone = || Mix::new(Stop::AllEnd).retired_source("old", 1);
    let third = run(2, usize::MAX, || steps(changed(gone())).resume(merged(&second))).await;
    assert!(third.iter().all(|rank| rank.errors.is_empty()), "{:?}", third[1].errors);
    assert!(third[1].items.iter().all(|step| step.real() == 0 && step.rows()[0] < 40));

    let all = [first, second, third].into_iter().flatten().flat_map(|rank| rank.items);
    let ids = sorted(all.flat_map(Step::into_samples).filter(|id| *id < 40));
    assert!(ids.into_iter().eq((0..16).chain((16..40).step_by(2))));
}
