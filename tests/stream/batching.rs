//! When a batch leaves.

use std::time::Duration;

use batchline::prelude::*;
use futures::{FutureExt, Stream, StreamExt, executor::block_on, stream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;

/// A channel that gets each item at its millisecond, and closes after a second.
fn arrivals<T: Send + 'static>(schedule: Vec<(u64, T)>) -> impl Stream<Item = T> {
    let ((sender, receiver), began) = (mpsc::unbounded_channel(), Instant::now());
    tokio::spawn(async move {
        for (at, item) in schedule {
            sleep_until(began + Duration::from_millis(at)).await;
            assert!(sender.send(item).is_ok());
        }
        sleep_until(began + Duration::from_secs(1)).await;
    });
    UnboundedReceiverStream::new(receiver)
}

/// Each output with the millisecond at which it came.
async fn departures<S: Stream>(batches: S) -> Vec<(u128, S::Item)> {
    let began = Instant::now();
    batches.map(|batch| (began.elapsed().as_millis(), batch)).collect().await
}

fn within(ms: u64) -> Budget {
    Budget::tokens(100).max_wait(Duration::from_millis(ms))
}

#[test]
fn the_budget_counts_padding() {
    let batches = stream::iter([10, 10, 10, 70]).batch_by_tokens(100, |&len| len);
    assert_eq!(block_on(batches.collect::<Vec<_>>()), [vec![10, 10, 10], vec![70]]);
}

#[test]
fn an_item_over_the_budget_is_a_batch_of_one() {
    let batches = stream::iter([1, usize::MAX, 101, 1, 1]).batch_by_tokens(100, |&len| len);
    let expected = [vec![1], vec![usize::MAX], vec![101], vec![1, 1]];
    assert_eq!(block_on(batches.collect::<Vec<_>>()), expected);
}

#[test]
fn empty_items_cannot_grow_a_batch_without_limit() {
    let mut batches = stream::repeat("").batch_by_tokens(5, |text| text.len());
    assert_eq!(block_on(batches.next()), Some(vec![""; 5]));
}

#[test]
fn a_full_batch_leaves_without_waiting_for_the_next_item() {
    let two_then_silence = || stream::iter([40, 40]).chain(stream::pending());
    assert_eq!(two_then_silence().batch(2).next().now_or_never(), Some(Some(vec![40, 40])));
    let mut by_tokens = two_then_silence().batch_by_tokens(100, |&len| len);
    assert_eq!(by_tokens.next().now_or_never(), Some(Some(vec![40, 40])));
}

#[test]
fn the_number_of_batches_is_hinted_exactly() {
    assert_eq!(stream::iter(0..46).batch(8).size_hint(), (6, Some(6)));
    assert_eq!(stream::iter(0..46).batch_drop_last(8).size_hint(), (5, Some(5)));
}

#[tokio::test(start_paused = true)]
async fn the_wait_counts_from_the_first_item_of_each_batch() {
    let requests = arrivals(vec![(10, 1), (12, 2), (14, 3), (16, 4), (100, 5)]);
    let batches = departures(requests.batch_by_tokens(within(5), |&len| len)).await;
    assert_eq!(batches, [(15, vec![1, 2, 3]), (21, vec![4]), (105, vec![5])]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_fills_leaves_early_and_the_next_waits_afresh() {
    let requests = arrivals(vec![(10, 50), (12, 50), (20, 10), (23, 60), (998, 1)]);
    let batches = departures(requests.batch_by_tokens(within(5), |&len| len)).await;
    assert_eq!(batches, [(12, vec![50, 50]), (23, vec![10]), (23, vec![60]), (1000, vec![1])]);

    let requests = arrivals(vec![(0, 30), (1, 30), (3, 40)]);
    let batches = departures(requests.batch_by_tokens(within(5), |&len| len)).await;
    assert_eq!(batches, [(3, vec![30, 30]), (8, vec![40])]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_of_zero_sends_what_has_arrived() {
    let bursts = stream::iter([1, 2]).chain(arrivals(vec![(1, 3)]));
    let batches = departures(bursts.batch_by_tokens(within(0), |&len| len)).await;
    assert_eq!(batches, [(0, vec![1, 2]), (1, vec![3])]);
}

#[tokio::test(start_paused = true)]
async fn without_a_wait_a_short_batch_stays_until_the_end() {
    let batches = arrivals(vec![(10, 1), (500, 2)]).batch_by_tokens(100, |&len| len);
    assert_eq!(departures(batches).await, [(1000, vec![1, 2])]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_possible_wait_is_no_wait_limit() {
    let budget = Budget::tokens(100).max_wait(Duration::MAX);
    let batches = arrivals(vec![(10, 1), (500, 2)]).batch_by_tokens(budget, |&len| len);
    assert_eq!(departures(batches).await, [(1000, vec![1, 2])]);
}

#[tokio::test(start_paused = true)]
async fn an_error_waits_no_longer_than_an_item() {
    let requests = arrivals(vec![(10, Err("a")), (12, Ok(1)), (50, Err("b"))]);
    let batches = departures(requests.try_batch_by_tokens(within(5), |&len| len)).await;
    assert_eq!(batches, [(15, Err("a")), (15, Ok(vec![1])), (55, Err("b"))]);
}
