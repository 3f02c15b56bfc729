//! `epoch`, `epochs` and `repeat` name the same passes.

use batchline::prelude::*;

use crate::common::{all, checkpoint_after};
use crate::support::range;

fn train() -> Pipeline<(usize, u64)> {
    sampler::random(12).shuffle(5).map_seeded(|id, rng| (id, rng.next_u64())).seed(3)
}

async fn each_epoch<T: Send + 'static>(train: &Pipeline<T>, count: u64) -> Vec<Vec<T>> {
    let mut epochs = Vec::new();
    for epoch in 0..count {
        epochs.push(all(train.epoch(epoch)).await);
    }
    epochs
}

#[tokio::test]
async fn epochs_and_repeat_give_each_epoch_in_turn() {
    let epochs = each_epoch(&train(), 4).await;
    assert_eq!(all(train()).await, epochs[0]);
    assert_eq!(all(train().epochs(4)).await, epochs.concat());
    assert_eq!(all(train().repeat().take(48)).await, epochs.concat());
    assert_eq!(all(train().epoch(2).epochs(2)).await, epochs[2..].concat());
    assert_eq!(all(train().epochs(2).epochs(2)).await, epochs.concat());
    assert_eq!(all(train().epoch(1).chain(train().epoch(2))).await, epochs[1..3].concat());
    assert_eq!(all(train().epochs(0)).await, []);
}

#[tokio::test]
async fn a_loop_over_all_epochs_resumes_as_it_stands() {
    let whole = each_epoch(&train(), 4).await;
    let saved = checkpoint_after(train().epoch(2), 7).await;
    assert_eq!((saved.epoch(), saved.delivered()), (2, 7));
    let resumed = train().resume(saved);
    assert_eq!(each_epoch(&resumed, 4).await, [&[], &[], &whole[2][7..], &whole[3][..]]);
    assert_eq!(all(resumed).await, whole[2][7..]);
}

#[tokio::test]
async fn saving_after_an_epoch_that_was_passed_over_keeps_the_place() {
    let saved = checkpoint_after(train().epoch(2), 7).await;
    let mut past = train().resume(saved.clone()).epoch(0);
    assert!(past.next().await.is_none());
    assert_eq!(past.checkpoint().unwrap(), saved);
}

#[tokio::test]
async fn a_checkpoint_in_a_later_epoch_of_a_resumed_loop_is_that_epochs() {
    let resumed = train().resume(checkpoint_after(train().epoch(1), 7).await);
    for n in [0, 4] {
        let expected = checkpoint_after(train().epoch(2), n).await;
        assert_eq!(checkpoint_after(resumed.epoch(2), n).await, expected);
    }
}

#[tokio::test]
async fn batches_span_passes_only_when_they_come_after_them() {
    let ids = || sampler::sequential(3);
    assert_eq!(all(ids().epochs(2).batch(2)).await, [[0, 1], [2, 0], [1, 2]]);
    assert_eq!(all(ids().batch(2).epochs(2)).await, [vec![0, 1], vec![2], vec![0, 1], vec![2]]);
}

#[tokio::test]
async fn counts_start_again_in_each_pass() {
    let numbered = sampler::sequential(9).skip(1).take(2).enumerate().epochs(2);
    assert_eq!(all(numbered).await, [(0, 1), (1, 2), (0, 1), (1, 2)]);
    let overall = sampler::sequential(2).epochs(3).enumerate().map(|(n, _)| n as usize);
    assert_eq!(all(overall).await, range(0..6));
}

#[tokio::test]
async fn the_number_of_passes_cannot_change_inside_a_later_epoch() {
    let passes = |count| sampler::sequential(3).epochs(count).epoch(1);
    let saved = checkpoint_after(passes(2), 4).await;
    assert_eq!(all(passes(2).resume(saved.clone())).await, [1, 2]);
    let refusal = crate::common::failure(passes(3).resume(saved)).await;
    crate::common::assert_says(refusal, &["has 2 epochs", "has 3"]);
}

#[tokio::test]
async fn nested_repeats_share_no_pass_between_epochs() {
    let draws =
        sampler::sequential(1).map_seeded(|_, rng| rng.next_u64()).repeat().repeat().take(20);
    let first = all(draws.epoch(0)).await;
    assert!(all(draws.epoch(1)).await.iter().all(|draw| !first.contains(draw)));
}
