//! What a pipeline knows of its length.

use batchline::prelude::*;

use crate::common::{all, checkpoint_after};
use crate::support::next_n;

fn ids(len: usize) -> Pipeline<usize> {
    sampler::random(len)
}

#[tokio::test]
async fn a_known_length_is_the_number_of_items() {
    let flat = |batches: Pipeline<Vec<usize>>| batches.map(|batch| batch[0]);
    for (pipeline, len) in [
        (ids(0), 0),
        (Pipeline::from_vec(vec![1, 2, 3]), 3),
        (ids(46).par_map(2, |id| id).shuffle(5).sort_pool(7, |&id| id).prefetch(2), 46),
        (flat(ids(46).batch(8)), 6),
        (flat(ids(48).batch(8)), 6),
        (flat(ids(46).batch_drop_last(8)), 5),
        (flat(ids(46).batch_sorted(10, Budget::items(4), |&id| id)), 14),
        (ids(10).take(4), 4),
        (ids(10).take(40), 10),
        (ids(10).skip(4), 6),
        (ids(10).skip(40), 0),
        (ids(10).epochs(3), 30),
        (ids(10).filter(|_| true).epochs(0), 0),
        (ids(10).filter(|id| id % 2 == 0).repeat().take(25), 25),
        (ids(10).chain(ids(5)), 15),
        (ids(10).zip(ids(5)).map(|pair| pair.0), 5),
        (ids(10).zip(ids(5).repeat()).map(|pair| pair.0), 10),
    ] {
        assert_eq!((pipeline.len(), pipeline.remaining()), (Some(len), Some(len)), "{pipeline:?}");
        assert_eq!(all(pipeline).await.len() as u64, len);
    }
}

#[test]
fn a_length_that_depends_on_the_data_or_has_no_end_is_unknown() {
    for pipeline in [
        ids(10).filter(|_| true),
        ids(10).filter(|_| true).take(3),
        ids(10).flat_map(|id| [id]),
        ids(10).window(3, |ids, _| ids),
        ids(10).batch_by_tokens(9, |_| 1).map(|batch| batch[0]),
        ids(10).batch_sorted(5, 9, |_| 1).map(|batch| batch[0]),
        ids(10).repeat(),
        ids(10).chain(ids(10).repeat()),
        ids(10).epochs(u64::MAX),
        lines("unread.txt").map(|line| line.len()),
    ] {
        assert_eq!((pipeline.len(), pipeline.remaining()), (None, None), "{pipeline:?}");
    }
}

#[tokio::test]
async fn what_remains_counts_deliveries_and_goes_on_after_a_resume() {
    let build = || ids(46).batch(8).prefetch(9);
    let mut resumed = build().resume(checkpoint_after(build(), 2).await);
    assert_eq!((resumed.len(), resumed.remaining()), (Some(6), Some(4)));
    next_n(&mut resumed, 3).await;
    assert_eq!((resumed.len(), resumed.remaining()), (Some(6), Some(1)));
}

#[tokio::test]
async fn what_remains_of_each_epoch_follows_the_checkpoint() {
    let train = ids(10).resume(checkpoint_after(ids(10).epoch(1), 3).await);
    assert_eq!([0, 1, 2].map(|epoch| train.epoch(epoch).remaining()), [0, 7, 10].map(Some));
}

#[tokio::test]
async fn nothing_remains_after_the_end() {
    let mut few = ids(3).filter(|_| false);
    assert!(few.next().await.is_none());
    assert_eq!(few.remaining(), Some(0));
}
