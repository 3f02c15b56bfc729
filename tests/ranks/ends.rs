//! How finite lanes end.

use std::sync::{Barrier, Mutex};

use batchline::prelude::*;

use crate::common::{all, assert_says, failure};
use crate::support::{World, on, shares, sorted};

/// Over four lanes, the first has 2 of these, and the others 5, 8 and 11.
fn is_kept(id: &usize) -> bool {
    id / 4 < 2 + 3 * (id % 4)
}

fn lopsided(lanes: impl Into<Lanes>) -> Pipeline<usize> {
    sampler::sequential(48).filter(is_kept).lanes(lanes)
}

fn kept() -> Vec<usize> {
    (0..48).filter(is_kept).collect()
}

#[tokio::test]
async fn finite_lanes_need_an_end_on_several_ranks() {
    assert_eq!(all(lopsided(4).replicated()).await, kept());
    let error = failure(on(lopsided(4), 0, 2)).await;
    assert_says(error, &["hang", "repeat()", "Lanes::uneven", "Lanes::voted"]);
    assert_says(failure(on(lopsided(Lanes::voted(4)), 0, 2)).await, &["next_by_vote"]);
}

#[tokio::test]
async fn a_step_count_ends_repeating_lanes_together() {
    let build = || sampler::sequential(10).repeat().lanes(4).take(7);
    assert_eq!(on(build(), 1, 2).len(), Some(7));
    assert_eq!(Vec::from_iter(shares(2, build).await.iter().map(Vec::len)), [7, 7]);
}

#[tokio::test]
async fn uneven_lanes_give_every_record() {
    let ranks = shares(4, || lopsided(Lanes::uneven(4))).await;
    assert_eq!(Vec::from_iter(ranks.iter().map(Vec::len)), [2, 5, 8, 11]);
    assert_eq!(sorted(ranks.concat()), kept());
}

#[tokio::test]
async fn uneven_lanes_are_resized_after_some_ranks_have_ended() {
    for batch in [1, 3] {
        let build = || lopsided(Lanes::uneven(4)).batch(batch);
        for (steps, sizes) in
            (0..13).flat_map(|steps| [[4, 2, 4], [2, 4, 1], [4, 4, 2]].map(|sizes| (steps, sizes)))
        {
            let (mut ids, mut saved) = (Vec::new(), None);
            for (size, steps) in sizes.into_iter().zip([steps, 2, usize::MAX]) {
                let mut world = World::new(size, saved.as_ref(), build);
                ids.extend(world.steps(steps).await.concat());
                saved = Some(world.merged());
            }
            assert_eq!(sorted(ids), kept(), "{steps} steps of {batch} on {sizes:?}");
            assert!(saved.unwrap().is_finished());
        }
    }
}

#[tokio::test]
async fn a_bad_record_at_the_end_of_a_lane_comes_once() {
    let build = || {
        let ids = sampler::sequential(4).try_map(|id| if id == 3 { Err("bad") } else { Ok(id) });
        ids.filter(|&id| id != 2).lanes(Lanes::uneven(2))
    };
    let mut alone = World::new(1, None, build);
    assert_eq!(alone.steps(2).await, [0, 1]);
    let mut two = World::new(2, Some(&alone.merged()), build);
    assert_eq!((two.rest().await, two.bad.len()), (vec![], 1));
    let mut last = World::new(1, Some(&two.merged()), build);
    assert_eq!((last.rest().await, last.bad.len()), (vec![], 0));
}

/// Runs four ranks on threads, with a barrier as their collective.
fn voting<T: Send + 'static>(
    build: impl Fn() -> Pipeline<T> + Sync,
) -> Vec<(Vec<Result<T, String>>, Checkpoint)> {
    let (barrier, votes) = (Barrier::new(4), Mutex::new([true; 4]));
    let run = |rank: usize| {
        let all_have = |mine| {
            votes.lock().unwrap()[rank] = mine;
            barrier.wait();
            let all = *votes.lock().unwrap() == [true; 4];
            barrier.wait();
            all
        };
        let mut items = on(build(), rank, 4).blocking();
        let got = std::iter::from_fn(|| items.next_by_vote(all_have))
            .map(|item| item.map_err(|error| error.to_string()))
            .collect();
        (got, items.checkpoint().unwrap())
    };
    std::thread::scope(|scope| {
        let threads = [0, 1, 2, 3].map(|rank| scope.spawn(move || run(rank)));
        threads.map(|thread| thread.join().unwrap()).into()
    })
}

#[test]
fn a_vote_goes_on_with_marked_fillers_until_the_last_rank_has_ended() {
    let build = || lopsided(Lanes::voted(4)).with_origin();
    let (ranks, saved): (Vec<_>, Vec<_>) = voting(build).into_iter().unzip();
    for (rank, items) in ranks.into_iter().enumerate() {
        let items = items.into_iter().map(Result::unwrap);
        let real = items.map(|(origin, id)| (!origin.is_filler()).then_some(id));
        let expected = (0..11).map(|step| Some(4 * step + rank).filter(is_kept));
        assert_eq!(Vec::from_iter(real), Vec::from_iter(expected));
    }
    let rest = build().replicated().resume(Checkpoint::merge(saved).unwrap());
    assert_eq!(rest.blocking().count(), 0);
}

#[test]
fn where_the_split_has_no_fillers_a_vote_stops_at_the_first_rank_and_loses_nothing() {
    let (ids, saved): (Vec<_>, Vec<_>) = voting(|| lopsided(Lanes::uneven(4))).into_iter().unzip();
    assert_eq!(ids, [0, 1, 2, 3].map(|rank| [Ok(rank), Ok(rank + 4)]));
    let rest = lopsided(Lanes::uneven(4)).replicated().resume(Checkpoint::merge(saved).unwrap());
    assert_eq!(rest.blocking().collect::<Result<Vec<_>, _>>().unwrap(), kept()[8..]);
}

#[test]
fn a_failure_on_one_rank_leaves_none_waiting() {
    let build = || {
        let check = |id| match id {
            1 => Err(BoxError::from("a bad record")),
            10 => Err(batchline::Error::fatal("the disk is gone").into()),
            _ => Ok(id),
        };
        sampler::sequential(40).try_map(check).lanes(Lanes::voted(4))
    };
    let ranks = Vec::from_iter(voting(build).into_iter().map(|(ids, _)| ids));
    let ids = ranks.iter().map(|own| Vec::from_iter(own.iter().map(|id| id.clone().ok())));
    assert_eq!(
        Vec::from_iter(ids),
        [
            vec![Some(0), Some(4), None],
            vec![None, Some(5), Some(9), None],
            vec![Some(2), Some(6), None],
            vec![Some(3), Some(7), None],
        ]
    );
    assert_says(ranks[2][2].as_ref().unwrap_err(), &["the disk is gone"]);
    assert_says(ranks[3][2].as_ref().unwrap_err(), &["rank 2 has failed"]);
}

#[tokio::test]
async fn a_vote_on_truth_values_can_run_on_any_task() {
    let mut items = on(lopsided(Lanes::voted(4)), 3, 4);
    let first = tokio::spawn(async move { items.next_by_vote(async |mine| mine).await });
    assert_eq!(first.await.unwrap().unwrap().unwrap(), 3);
}

#[tokio::test]
async fn a_closure_that_decides_the_number_of_steps_is_refused_after_any_split() {
    type Stage = fn(Pipeline<usize>) -> Pipeline<usize>;
    let stages: [(&str, Stage); 2] = [
        ("flat_map", |ids| ids.flat_map(|id| vec![id; id % 2])),
        ("window", |ids| ids.window(2, |ids, _| ids.into_iter().filter(|id| id % 2 == 1))),
    ];
    let ids = || sampler::sequential(8);
    for (name, stage) in stages {
        for split in [ids().deal(Tail::Drop), ids().batch(2).shard(Tail::Pad).map(|own| own[0])] {
            let refusal = failure(on(stage(split), 0, 2)).await;
            assert_eq!(refusal.stage(), Some(name));
            assert_says(refusal, &["hang", "before the split", "`Lanes::voted`", "`Tail::Uneven`"]);
        }
        assert_eq!(all(stage(ids().deal(Tail::Drop))).await, [1, 3, 5, 7]);
        assert_eq!(all(on(stage(ids().deal(Tail::Uneven)), 1, 2)).await, [1, 3, 5, 7]);
        assert_eq!(all(on(stage(ids().repeat().deal(Tail::Drop)).take(2), 1, 2)).await, [1, 3]);
    }
}
