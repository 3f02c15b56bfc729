//! Where minibatches end, who owns their sequences, and their flags.

use batchline::sampler::{MinibatchSize, Timeline};

use crate::common::all;
use crate::model::{Case, Indices, Size, on, steps};

/// Each step as its sequences, its positions, and `s` or `e` if it ends a sweep or an epoch.
async fn spelled(pipeline: Indices) -> String {
    let each = steps(pipeline).await.into_iter().map(|step| {
        let flags = [(step.ends_sweep, "s"), (step.ends_epoch, "e")];
        let flags = flags.map(|(is_set, flag)| if is_set { flag } else { "" }).concat();
        format!("{:?}{:?}{flags}", step.data, step.positions)
    });
    each.collect::<Vec<_>>().join(" ")
}

fn four() -> Timeline {
    Timeline::new([3, 1, 2, 4])
}

#[tokio::test]
async fn every_rank_takes_the_steps_of_a_sequential_model() {
    for (case, mut rng) in Case::each(16) {
        let model = case.model().await;
        for world in [1, 2, 3, 5] {
            let size = Size::draw(&mut rng);
            for rank in 0..world {
                let found = steps(case.open(size, rank, world)).await;
                let expected = model.steps(0, size, rank, world);
                assert_eq!(found, expected, "rank {rank} of {world}, {size:?}, {case:?}");
            }
        }
    }
}

#[tokio::test]
async fn minibatches_end_at_their_budget_at_an_epoch_and_unless_allowed_at_a_sweep() {
    let table = [
        (four(), 2, "[0]0..3 [1]3..4 [2]4..6 [3]6..10se"),
        (four(), 6, "[0, 1, 2]0..6 [3]6..10se"),
        (four().epochs(2).across_sweeps(), usize::MAX, "[0, 1, 2, 3]0..10se [0, 1, 2, 3]10..20se"),
        (four().epoch_size(14), 8, "[0, 1, 2]0..6 [3]6..10s [0, 1]10..14e"),
        (four().epoch_size(14).across_sweeps(), 7, "[0, 1, 2]0..6 [3, 0]6..13s [1]13..14e"),
        (four().epoch_size(5).epochs(2), 99, "[0, 1, 2]0..6e [3]6..10se"),
        (four().epoch_size(1).epochs(4), 99, "[0]0..3e [1]3..4e"),
        (four().epochs(0), 99, ""),
    ];
    for (timeline, size, expected) in table {
        assert_eq!(spelled(timeline.minibatches(size)).await, expected);
    }
}

#[tokio::test]
async fn a_rank_passes_over_the_samples_of_others_and_may_get_nothing() {
    let table = [
        (4.into(), 0, 2, "[0]0..4 [2]4..6 []6..10se"),
        (4.into(), 1, 2, "[1]0..4 []4..6 [3]6..10se"),
        (MinibatchSize::global(9).local(4), 0, 2, "[0]0..4 [2]4..10se"),
        (MinibatchSize::global(9).local(4), 1, 2, "[1]0..6 [3]6..10se"),
        (MinibatchSize::divided(9), 0, 2, "[0, 2]0..10se"),
        (MinibatchSize::divided(9), 1, 2, "[1]0..6 [3]6..10se"),
        (MinibatchSize::divided(1), 1, 3, "[1]0..10se"),
        (MinibatchSize::divided(1), 2, 3, "[]0..4 [2]4..10se"),
        (6.into(), 4, 5, "[]0..6 []6..10se"),
        (usize::MAX.into(), 4, 5, "[]0..10se"),
    ];
    for (size, rank, world, expected) in table {
        assert_eq!(spelled(on(four().minibatches(size), rank, world)).await, expected, "{size:?}");
    }
}

#[tokio::test]
async fn epochs_are_the_same_one_by_one_as_passes_and_as_one_timeline() {
    for (case, _) in Case::each(2) {
        let whole = steps(case.open(7, 1, 2)).await;
        let one = case.sweeps().epoch_size(case.epoch_size);
        let one = if case.across_sweeps { one.across_sweeps() } else { one };
        let open = |timeline: Timeline| on(timeline.minibatches(7).seed(case.seed), 1, 2);
        for epoch in 0..case.epochs.min(6) {
            let own: Vec<_> = whole.iter().filter(|step| step.epoch == epoch).cloned().collect();
            assert_eq!(steps(open(one.clone()).epoch(epoch)).await, own, "{epoch} of {case:?}");
        }
        assert_eq!(steps(open(one.clone()).epochs(case.epochs)).await, whole, "{case:?}");
        assert_eq!(steps(open(one.repeat()).take(whole.len() as u64)).await, whole, "{case:?}");
    }
}

#[tokio::test]
async fn a_long_timeline_gives_every_step() {
    for (size, count) in [(1, 9000), (7, 1286), (5000, 2)] {
        let found = steps(Timeline::new([1; 9000]).minibatches(size)).await;
        assert_eq!(found.len(), count);
        assert!(found.into_iter().flat_map(|step| step.data).eq(0..9000));
    }
}

#[tokio::test]
async fn a_mapped_minibatch_keeps_its_place() {
    let last = all(four().epoch_size(5).minibatches(9).epoch(1)).await.remove(0);
    assert_eq!(last.clone().try_map(|_| Err::<(), _>("no")), Err("no"));
    let last = last.map(|data| data[0]).try_map(u8::try_from).unwrap();
    assert_eq!((*last.data(), last.positions(), last.epoch()), (3, 6..10, 1));
    assert!(last.ends_sweep() && last.ends_epoch());
    assert_eq!(four().sweep_size(), 10);
}
