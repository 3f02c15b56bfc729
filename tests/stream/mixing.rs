//! The combinators beside those of other crates, with both traits in scope.

use std::rc::Rc;
use std::time::Duration;

use batchline::prelude::*;

#[tokio::test]
async fn they_mix_with_the_combinators_of_futures() {
    use futures::{StreamExt, TryStreamExt, stream};

    // `then` with an async closure makes a stream that is not `Unpin`.
    let sums = stream::iter(0..12)
        .then(async |n| n)
        .par_map(2, |n| n * 10)
        .filter(|&n| std::future::ready(n != 50))
        .sort_pool(4, |&n| -n)
        .map(Ok::<i32, String>)
        .try_batch(4)
        .map_ok(|batch| (batch[0], batch.iter().sum::<i32>()))
        .try_prefetch(2);
    assert_eq!(sums.try_collect::<Vec<_>>().await.unwrap(), [(30, 60), (80, 250), (110, 300)]);
}

#[tokio::test(start_paused = true)]
async fn they_mix_with_the_combinators_of_tokio_stream() {
    use tokio_stream::StreamExt;

    let batches = tokio_stream::iter(0..7)
        .throttle(Duration::from_millis(10))
        .map_async(2, async |n| n + 1)
        .filter(|&n| n != 4)
        .batch(3)
        .prefetch(1)
        .timeout(Duration::from_secs(1))
        .map(Result::unwrap);
    assert_eq!(batches.collect::<Vec<_>>().await, [[1, 2, 3], [5, 6, 7]]);
}

#[tokio::test]
async fn a_borrowed_pipeline_is_a_plain_stream_of_results() {
    use futures::TryStreamExt;

    let mut numbers = sampler::sequential(5);
    let batches: Vec<_> = (&mut numbers).try_batch(2).try_collect().await.unwrap();
    assert_eq!(batches, [vec![0, 1], vec![2, 3], vec![4]]);
}

#[test]
fn those_without_tasks_need_no_runtime_and_take_borrowed_items() {
    use futures::{StreamExt, executor::block_on, stream};

    let words: Vec<Rc<str>> = ["ccc", "a", "bb", "d"].map(Rc::from).into();
    let batches = stream::iter(&words)
        .shuffle(4, 0)
        .sort_pool(4, |word| word.len())
        .batch_by_tokens(3, |word| word.len())
        .map(|batch| batch.iter().map(|word| word.len()).collect::<Vec<_>>());
    assert_eq!(block_on(batches.collect::<Vec<_>>()), [vec![1, 1], vec![2], vec![3]]);
}

#[tokio::test]
async fn a_chain_can_move_to_another_task() {
    use futures::{StreamExt, stream};

    let chain = stream::iter(0..100u32)
        .shuffle(10, 0)
        .sort_pool(10, |n: &u32| *n)
        .par_map(2, |n| n + 1)
        .map_async(2, async |n| n * 2)
        .batch_by_tokens(Budget::items(100), |_: &u32| 1)
        .prefetch(1);
    let expected = Vec::from_iter((1..=100).map(|n| n * 2));
    assert_eq!(tokio::spawn(chain.concat()).await.unwrap(), expected);
}
