//! Batches of a fixed size from groups of rows.

use std::collections::BTreeSet;
use std::ops::Range;

use batchline::Lanes;
use batchline::data::{Record, Tensor};
use batchline::prelude::*;
use batchline::testing::{check_pipeline, check_stage};

use crate::common::{all, assert_says, failure, outcomes};
use crate::support::*;

fn record(ids: Range<i64>) -> Record {
    let pairs = Vec::from_iter(ids.clone().flat_map(|id| [id, -id]));
    let pairs = Tensor::new([pairs.len() / 2, 2], pairs).unwrap();
    Record::new().with("id", Vec::from_iter(ids)).with("pair", pairs)
}

fn groups(count: i64, size: i64) -> Pipeline<Record> {
    Pipeline::from_vec((0..count).map(|at| record(at * size..(at + 1) * size)).collect())
}

/// The ids of each batch, whose streams must still belong together.
fn ids(batches: Pipeline<Record>) -> Pipeline<Vec<i64>> {
    batches.map(|batch| {
        let ids = batch["id"].values::<i64>().unwrap().to_vec();
        assert_eq!(batch["pair"].sample_shape(), [2]);
        assert!(
            ids.iter()
                .flat_map(|&id| [id, -id])
                .eq(batch["pair"].values::<i64>().unwrap().to_vec())
        );
        ids
    })
}

#[tokio::test]
async fn each_window_is_cut_in_order_and_empty_records_do_not_matter() {
    let records = vec![record(0..2), Record::new(), record(2..7), record(7..7), record(7..9)];
    let batches = all(ids(Pipeline::from_vec(records).batch_samples(3, 3))).await;
    assert_eq!(batches, [0..3, 3..6, 6..7, 7..9].map(Vec::from_iter));
}

#[tokio::test]
async fn each_window_is_shuffled_in_its_own_way_and_across_its_records() {
    let shuffled = || ids(groups(8, 100).shuffle_samples(4, 50));
    let mut orders = BTreeSet::new();
    for pipeline in [shuffled(), shuffled().seed(99), shuffled().epoch(1)] {
        let batches = all(pipeline).await;
        for batch in &batches {
            assert_eq!(BTreeSet::from_iter(batch.iter().map(|id| id / 100)).len(), 4);
        }
        for window in batches.concat().chunks(400) {
            let first = window[0] / 400 * 400;
            assert_eq!(sorted(window.to_vec()), Vec::from_iter(first..first + 400));
            assert!(orders.insert(Vec::from_iter(window.iter().map(|id| id - first))));
        }
        assert_eq!(sorted(batches.concat()), Vec::from_iter(0..800));
    }
}

#[tokio::test]
async fn every_order_of_a_window_is_as_likely() {
    let mut counts = std::collections::BTreeMap::<_, u32>::new();
    let records =
        Pipeline::from_vec((0..1200).flat_map(|_| [record(0..1), record(1..3)]).collect());
    for order in all(ids(records.shuffle_samples(2, 3))).await {
        *counts.entry(order).or_default() += 1;
    }
    // Each of six is expected 200 times, give or take 13.
    assert!(
        counts.len() == 6 && counts.values().all(|count| count.abs_diff(200) < 55),
        "{counts:?}"
    );
}

#[tokio::test]
async fn batches_of_samples_resume_at_every_position() {
    let of = |n: usize| record(n as i64 * 2..n as i64 * 2 + n as i64 % 3);
    check_stage(|input| input.map(of).shuffle_samples(20, 12)).await.unwrap();
    check_pipeline(groups(5, 3).batch_samples(2, 4)).await.unwrap();
    let served = Served::new(Parquet.write(&docs(0, &[5, 3, 7, 4, 6])));
    let batches = || {
        let records =
            Parquet.groups(served.files()).map(|ids| record(ids[0]..ids[0] + ids.len() as i64));
        ids(records.shuffle_samples(2, 4)).lanes(Lanes::uneven(2))
    };
    assert_eq!(sorted(all(batches()).await.concat()), Vec::from_iter(0..25));
    check_pipeline(batches()).await.unwrap();
}

#[tokio::test]
async fn a_record_with_streams_of_different_lengths_is_a_bad_one() {
    let records = vec![record(0..2), record(2..4).with("id", vec![2i64]), record(4..5)];
    let batches = outcomes(ids(Pipeline::from_vec(records).batch_samples(3, 8))).await;
    assert_says(batches[0].as_ref().unwrap_err(), &["\"id\" has 1 samples, and another has 2"]);
    assert_eq!(batches[1..], [Ok(vec![0, 1, 4])]);
}

#[tokio::test]
async fn unlike_records_fail_their_window_before_its_first_batch() {
    let cases = [
        (record(2..4).with("more", vec![0u8; 2]), "no stream \"more\""),
        (record(2..4).with("id", vec![0f32; 2]), "stream \"id\""),
        (record(2..4).with("pair", vec![0i64; 2]), "stream \"pair\""),
    ];
    for (unlike, why) in cases {
        for records in [[record(0..2), unlike.clone()], [unlike, record(0..2)]] {
            let mut batches = Pipeline::from_vec(records.into()).batch_samples(2, 2);
            let error = batches.try_next().await.unwrap_err();
            assert!(error.is_fatal());
            assert_says(error, &[why]);
        }
    }
}

#[tokio::test]
async fn sizes_of_zero_are_refused() {
    assert_says(failure(groups(1, 1).shuffle_samples(0, 1)).await, &["the number of records"]);
    assert_says(failure(groups(1, 1).batch_samples(1, 0)).await, &["the batch size"]);
}
