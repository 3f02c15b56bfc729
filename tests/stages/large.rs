//! States that grow with the data, and the example that has one.

use std::collections::HashSet;
use std::time::Duration;

use batchline::prelude::*;
use batchline::testing::{check_custom_stage, check_pipeline};
use serde::{Deserialize, Serialize};

use crate::common::{all, checkpoint_after};
use crate::example::DropNearRepeats;

/// Each of 1,500 lines comes twice, the second time in capitals.
fn line(at: usize) -> String {
    if at % 4 < 2 {
        format!("line {}", at / 4 * 2 + at % 2)
    } else {
        format!("LINE {}!", at / 4 * 2 + at % 2)
    }
}

fn by_stage() -> Pipeline<String> {
    sampler::sequential(3000).map(line).stage(DropNearRepeats::default())
}

fn by_scan() -> Pipeline<String> {
    let first = |seen: &mut HashSet<String>, line: String| {
        seen.insert(line.to_lowercase().replace('!', "")).then_some(line)
    };
    sampler::sequential(3000).map(line).scan(HashSet::new(), first).filter_map(|line| line)
}

fn on(pipeline: &Pipeline<String>, rank: usize, world: usize) -> Pipeline<String> {
    pipeline.fresh().replica(Replica::new(rank, world).unwrap())
}

#[tokio::test]
async fn the_example_passes_the_check() {
    check_custom_stage(DropNearRepeats::default(), (0..60).map(line).collect()).await.unwrap();
}

#[tokio::test]
async fn a_large_state_resumes_at_every_item() {
    check_pipeline(by_stage().skip(100).take(60)).await.unwrap();
    check_pipeline(by_scan().skip(100).take(60)).await.unwrap();
}

#[tokio::test]
async fn a_run_on_two_ranks_continues_on_three() {
    for (dealt, steps) in [(by_stage(), 3), (by_stage(), 400), (by_scan(), 400)] {
        let dealt = dealt.deal(Tail::Uneven);
        let saved = [
            checkpoint_after(on(&dealt, 0, 2), steps).await,
            checkpoint_after(on(&dealt, 1, 2), steps).await,
        ];
        let saved = Checkpoint::merge(saved).unwrap();
        for rank in 0..3 {
            let expected =
                Vec::from_iter((2 * steps + rank..1500).step_by(3).map(|n| format!("line {n}")));
            assert_eq!(all(on(&dealt, rank, 3).resume(saved.clone())).await, expected);
        }
    }
}

#[tokio::test]
async fn ranks_at_different_steps_are_not_merged() {
    let dealt = by_stage().deal(Tail::Drop);
    let saved = [
        checkpoint_after(on(&dealt, 0, 2), 400).await,
        checkpoint_after(on(&dealt, 1, 2), 401).await,
    ];
    assert!(Checkpoint::merge(saved).is_err());
}

#[tokio::test]
async fn lanes_continue_on_another_number_of_ranks() {
    let lanes = by_stage().lanes(Lanes::uneven(4));
    let saved = [
        checkpoint_after(on(&lanes, 0, 2), 601).await,
        checkpoint_after(on(&lanes, 1, 2), 601).await,
    ];
    // Each lane has every fourth line, and so no repeat.
    let rest = all(on(&lanes, 0, 1).resume(Checkpoint::merge(saved).unwrap())).await;
    assert_eq!(rest, Vec::from_iter((1202..3000).map(line)));
}

/// With `cost`, a copy of the state takes so long that this rank keeps one of its first snapshots.
fn counted(cost: Duration) -> Pipeline<usize> {
    #[derive(Serialize, Deserialize)]
    struct Counts(Vec<u8>, #[serde(skip)] Duration);

    impl Clone for Counts {
        fn clone(&self) -> Self {
            std::thread::sleep(self.1);
            Self(self.0.clone(), self.1)
        }
    }

    let numbers =
        || sampler::sequential(200).try_map(|n| if n % 10 == 9 { Err("bad") } else { Ok(n) });
    let input = numbers().shuffle(20).chain(numbers()).skip_errors(40);
    input.scan(Counts(vec![0; 200], cost), |_, n| n).deal(Tail::Drop)
}

#[tokio::test]
async fn ranks_merge_however_far_apart_their_snapshots_are() {
    let rank =
        |ms, rank| counted(Duration::from_millis(ms)).replica(Replica::new(rank, 2).unwrap());
    let whole = all(counted(Duration::ZERO).replicated()).await;
    for costs in [[50, 0], [0, 50]] {
        let saved = [
            checkpoint_after(rank(costs[0], 0), 150).await,
            checkpoint_after(rank(costs[1], 1), 150).await,
        ];
        let rest = counted(Duration::ZERO).replicated().resume(Checkpoint::merge(saved).unwrap());
        assert_eq!(all(rest).await, whole[300..]);
    }
}
