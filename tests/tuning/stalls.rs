//! A stall is reported with its stage, its record and its time.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, mpsc};

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::storage::{Object, Remote, Store};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::common::{all, assert_says, failure};
use crate::ms;

async fn never_13(id: usize) -> usize {
    if id == 13 {
        std::future::pending::<()>().await;
    }
    id
}

#[tokio::test(start_paused = true)]
async fn an_item_that_never_finishes_is_named_and_the_checkpoint_goes_on_before_it() {
    let build = |stuck: bool| {
        let decode = move |id| async move { if stuck { never_13(id).await } else { id } };
        sampler::sequential(100).map_async(4, decode).named("decode").batch(5).prefetch(2)
    };
    let (mut batches, began) = (build(true).stall_limit(ms(200)), Instant::now());
    for _ in 0..2 {
        batches.try_next().await.unwrap();
    }
    let error = batches.try_next().await.unwrap_err();
    assert_eq!((error.kind(), began.elapsed()), (ErrorKind::Stalled, ms(200)));
    assert_says(error, &["index 13", "stage \"decode\"", "for 200ms", "0.20 s"]);
    assert!(batches.next().await.is_none());
    let rest = all(build(false).resume(batches.checkpoint().unwrap())).await;
    assert_eq!(rest.concat(), Vec::from_iter(10..100));
}

#[tokio::test(start_paused = true)]
async fn a_read_of_a_dataset_is_named() {
    let samples = dataset::from_fn(100, async |id| Ok::<_, BoxError>(never_13(id).await));
    let batches = sampler::random(100).batch(8).fetch(samples, Auto).stall_limit(ms(200));
    assert_says(failure(batches.skip_errors(9)).await, &["index 13", "stage \"fetch\""]);
}

#[test]
fn a_closure_that_holds_its_thread_is_named_on_a_worker_and_inline() {
    for on_workers in [true, false] {
        let (_release, held) = mpsc::channel::<()>();
        let held = Mutex::new(held);
        let decode = move |id: usize| (id == 13).then(|| held.lock().unwrap().recv());
        let ids = sampler::sequential(10_000);
        let decoded = if on_workers { ids.par_map(2, decode) } else { ids.map(decode) };
        let error = decoded.named("decode").stall_limit(ms(1000)).blocking().find_map(Result::err);
        assert_says(error.unwrap(), &["index 13", "stage \"decode\"", "for 1s"]);
    }
}

struct Silent;

impl Store for Silent {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, 10))
    }

    fn read(&self, _: &Object, _: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::pending()
    }
}

#[test]
fn a_file_that_gives_nothing_is_named() {
    let files =
        Files::from("mock://data/a.txt").remote(Remote::new().store("mock://data/", Silent));
    let error =
        lines(files).shuffle(9).stall_limit(ms(1500)).blocking().next().unwrap().unwrap_err();
    assert_says(error, &["stage \"lines\"", "mock://data/a.txt has given nothing"]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_never_wakes_is_named() {
    let socket = Pipeline::from_stream(stream::iter(0..3).chain(stream::pending())).named("socket");
    let error = failure(socket.par_map(2, |id| id).batch(9).stall_limit(ms(200))).await;
    assert_says(error, &["stage \"socket\"", "after giving 3 items"]);
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_and_slow_items_within_the_limit_are_no_stall() {
    let mut items = sampler::sequential(50).map_async(1, |_| sleep(ms(190))).stall_limit(ms(200));
    for at in 0..50 {
        items.try_next().await.unwrap().unwrap();
        sleep(ms(if at % 20 == 0 { 5000 } else { 0 })).await;
    }
    assert!(items.next().await.is_none());
}

#[tokio::test]
async fn a_limit_of_zero_is_refused() {
    assert_says(failure(sampler::sequential(1).stall_limit(ms(0))).await, &["stall limit is 0"]);
}

#[test]
fn a_source_that_holds_its_thread_is_named() {
    let (_release, held) = mpsc::channel::<()>();
    let socket = Pipeline::from_stream(stream::once(async move { held.recv() })).named("socket");
    let error = socket.batch(9).stall_limit(ms(1000)).blocking().next().unwrap().unwrap_err();
    assert_says(error, &["stage \"socket\"", "has given nothing"]);
}
