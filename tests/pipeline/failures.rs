//! A failure comes once, after all finished output, ends the stream and leaves a valid checkpoint.

use batchline::prelude::*;
use batchline::{Error, ErrorKind};

use crate::common::{all, assert_says, failure, stored};
use crate::support::{Corrupt, next_n, range};

fn explode(id: usize) -> usize {
    assert!(id != 7, "no sevens");
    id
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_comes_after_the_items_before_it_and_names_its_stage_and_record() {
    let ids = || sampler::sequential(100);
    let data = dataset::from_fn(100, async |id| Ok::<_, BoxError>(explode(id)));
    for stage in [
        ids().par_map(1, explode),
        ids().par_map(16, explode),
        ids().map(explode),
        ids().map_async(16, async |id| explode(id)),
        ids().map_async(16, |id| std::future::ready(explode(id))),
        ids().fetch(data, 16),
        ids().filter(|&id| explode(id) < 100),
        ids().flat_map(|id| [explode(id)]),
        ids().flat_map(|id| [id].into_iter().map(explode)),
        ids().scan((), |(), id| explode(id)),
        ids().window(1, |ids, _| [explode(ids[0])]),
        ids().sort_pool(7, |&id| explode(id)),
        ids().prefetch_bytes(1 << 20, |&id| explode(id)),
    ] {
        let mut items = stage.named("decode").skip_errors(100).prefetch(4);
        assert_eq!(next_n(&mut items, 7).await, range(0..7), "{items:?}");
        let error = items.try_next().await.unwrap_err();
        assert_eq!((error.kind(), error.stage()), (ErrorKind::Panic, Some("decode")));
        assert_says(error, &["index 7", "panicked", "no sevens"]);
        assert!(items.next().await.is_none());
    }
}

/// `0..40` from a database that is down from id `down` on.
fn query(down: usize) -> Pipeline<usize> {
    let read = move |id| if id < down { Ok(id) } else { Err(Error::fatal(Corrupt(id))) };
    sampler::sequential(40).try_par_map(4, read).named("query")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_resume_after_a_failure_goes_on_as_if_there_had_been_none() {
    let build = |down| query(down).skip_errors(100).shuffle(10).batch(4).prefetch(8);
    let whole = all(build(40)).await;

    // Two windows are complete, which is five batches.
    let mut first = build(27);
    assert_eq!(next_n(&mut first, 5).await, whole[..5]);
    let before = first.checkpoint().unwrap();
    let error = first.try_next().await.unwrap_err();
    assert_eq!((error.kind(), error.stage()), (ErrorKind::Environment, Some("query")));
    assert_eq!(error.downcast_ref(), Some(&Corrupt(27)));
    assert!(first.next().await.is_none() && first.next().await.is_none());

    let after = stored(&first.checkpoint().unwrap());
    assert!(after == before && !after.is_finished());
    assert_eq!(all(build(40).resume(after)).await, whole[5..]);
}

#[tokio::test]
async fn a_failure_straight_after_a_resume_keeps_the_place() {
    let mut first = query(9);
    next_n(&mut first, 9).await;
    let mut second = query(9).resume(first.checkpoint().unwrap());
    assert!(second.try_next().await.unwrap_err().is_fatal());
    assert_eq!(all(query(40).resume(second.checkpoint().unwrap())).await, range(9..40));
}

#[tokio::test]
async fn a_failure_is_not_taken_for_the_end_of_a_batch_a_pass_or_an_input() {
    let mut batches = query(5).batch(4);
    assert_eq!(next_n(&mut batches, 1).await, [[0, 1, 2, 3]]);
    assert!(batches.try_next().await.unwrap_err().is_fatal());

    let ids = || sampler::sequential(9);
    for mut items in [query(5).repeat(), query(5).chain(ids()), ids().zip(query(5)).map(|p| p.1)] {
        assert_eq!(next_n(&mut items, 5).await, range(0..5));
        assert_eq!(failure(items).await.stage(), Some("query"));
    }
}

#[tokio::test]
async fn a_failure_that_was_only_read_ahead_is_not_reported() {
    assert_eq!(all(query(5).prefetch(20).take(5)).await, range(0..5));
}
