//! A service that batches with `max_wait` answers as soon as a plain loop over the batches would.

#[path = "../../examples/micro_batch.rs"]
#[allow(dead_code, reason = "only its service is run")]
mod example;

use std::time::Duration;

use batchline::prelude::*;
use futures::{Stream, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::ReceiverStream;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A cycle is the model's 20 ms and the batch's 5. A request waits half of one, and then for the model.
/// A worker is a real thread, so it can move a batch to either side of a request.
const LOWEST: std::ops::RangeInclusive<Duration> = ms(31)..=ms(34);

type Reply = oneshot::Sender<()>;

fn budget() -> Budget {
    Budget::items(64).max_wait(ms(5))
}

async fn model(batch: Vec<Reply>) {
    sleep(ms(20)).await;
    batch.into_iter().for_each(|reply| reply.send(()).unwrap());
}

/// The median latency of requests that come one each millisecond.
async fn median<R: Send + 'static, A: Send + 'static>(
    request: fn(oneshot::Sender<A>) -> R,
    serve: impl AsyncFnOnce(mpsc::Receiver<R>),
) -> Duration {
    let (service, requests) = mpsc::channel(1024);
    let clients = async move {
        let mut latencies = Vec::new();
        for _ in 0..1000 {
            let ((reply, answer), sent) = (oneshot::channel(), Instant::now());
            assert!(service.send(request(reply)).await.is_ok());
            latencies.push(tokio::spawn(async move { answer.await.map(|_| sent.elapsed()) }));
            sleep(ms(1)).await;
        }
        latencies
    };
    let (latencies, ()) = tokio::join!(tokio::spawn(clients), serve(requests));
    let latencies = futures::future::join_all(latencies.unwrap()).await;
    let mut latencies = Vec::from_iter(latencies.into_iter().map(|took| took.unwrap().unwrap()));
    latencies.sort();
    latencies[latencies.len() / 2]
}

async fn median_of<S: Stream>(stages: impl FnOnce(ReceiverStream<Reply>) -> S) -> Duration {
    let serve = async |requests| _ = stages(ReceiverStream::new(requests)).count().await;
    median(|reply| reply, serve).await
}

#[tokio::test(start_paused = true)]
async fn a_model_after_a_timed_batcher_has_the_lowest_latency_however_it_is_called() {
    let batches = |requests: ReceiverStream<Reply>| requests.batch_by_tokens(budget(), |_| 1);
    let piped = |requests| Pipeline::from_stream(requests).batch_by_tokens(budget(), |_| 1);
    let medians = [
        median_of(|all| batches(all).then(model)).await,
        median_of(|all| batches(all).map_async(1, model)).await,
        median_of(|all| batches(all).map_async_unordered(1, model)).await,
        median_of(|all| batches(all).map(|batch| batch).boxed().map_async(1, model)).await,
        median_of(|all| batches(all).par_map(2, |batch| batch).map_async(1, model)).await,
        median_of(|all| piped(all).map_async(1, model)).await,
        median_of(|all| piped(all).par_map(2, |batch| batch).map_async(1, model)).await,
        median_of(|all| StreamExt::then(piped(all), |batch| model(batch.unwrap()))).await,
    ];
    assert!(medians.iter().all(|median| LOWEST.contains(median)), "{medians:?}");
}

#[tokio::test(start_paused = true)]
async fn the_example_has_the_lowest_latency() {
    let request = |reply| example::Request { ids: vec![1, 2, 3], reply };
    let median = median(request, async |requests| _ = example::serve(requests).await).await;
    assert!(LOWEST.contains(&median), "{median:?}");
}

#[tokio::test(start_paused = true)]
async fn full_batches_are_still_worked_on_while_the_consumer_is_busy() {
    let batches = futures::stream::iter(0..640).batch_by_tokens(budget(), |_| 1);
    let began = Instant::now();
    batches.map_async(1, |_| sleep(ms(20))).for_each(|()| sleep(ms(20))).await;
    assert_eq!(began.elapsed(), ms(11 * 20));
}
