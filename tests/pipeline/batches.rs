//! What goes into which batch.

use batchline::ErrorKind;
use batchline::prelude::*;

use crate::common::{all, assert_says};
use crate::support::{next_n, range, sorted};

#[tokio::test(flavor = "multi_thread")]
async fn batches_are_the_same_with_any_number_of_workers() {
    let expected: Vec<Vec<usize>> = range(0..46).chunks(8).map(<[_]>::to_vec).collect();
    for workers in [1, 3, 16] {
        let ids = || sampler::sequential(46).par_map(workers, |id| id);
        assert_eq!(all(ids().batch(8)).await, expected);
        assert_eq!(all(ids().batch_drop_last(8)).await, expected[..5]);
    }
}

#[tokio::test]
async fn a_token_budget_counts_the_padding() {
    let batches = Pipeline::from_vec(vec![10, 10, 10, 70]).batch_by_tokens(100, |&len| len);
    assert_eq!(all(batches).await, [vec![10, 10, 10], vec![70]]);
}

fn lengths(count: usize) -> Vec<usize> {
    (0..count).map(|i| i * 7919 % 100 + 1).collect()
}

#[tokio::test]
async fn no_padded_batch_is_over_the_budget_and_no_item_is_lost() {
    let items = || Pipeline::from_vec(lengths(1000));
    for (batches, multiple) in [
        (items().batch_by_tokens(256, |&len| len), 1),
        (items().sort_pool(128, |&len| len).batch_by_tokens(256, |&len| len), 1),
        (items().batch_sorted(128, 256, |&len| len), 1),
        (items().batch_sorted(128, Budget::tokens(256).multiple_of(16), |&len| len), 16),
    ] {
        let batches = all(batches).await;
        for batch in &batches {
            let width = batch.iter().max().unwrap().next_multiple_of(multiple);
            assert!(batch.len() * width <= 256, "{batch:?}");
        }
        assert_eq!(sorted(batches.concat()), sorted(lengths(1000)));
    }
}

/// The share of pairs of batches in which the later has the longer items: a half without a trend.
fn rising(batches: &[Vec<usize>]) -> f64 {
    let later =
        |at: usize| batches[at + 1..].iter().map(move |later| later[0].cmp(&batches[at][0]));
    let unequal: Vec<_> = (0..batches.len()).flat_map(later).filter(|o| o.is_ne()).collect();
    unequal.iter().filter(|order| order.is_gt()).count() as f64 / unequal.len() as f64
}

#[tokio::test]
async fn the_batches_of_a_sorted_pool_show_no_trend_in_length() {
    let items = || Pipeline::from_vec(lengths(2000));
    let in_order = all(items().sort_pool(2000, |&len| len).batch_by_tokens(400, |&len| len)).await;
    let shuffled = all(items().batch_sorted(2000, 400, |&len| len)).await;
    assert_eq!(rising(&in_order), 1.0);
    assert!((0.4..0.6).contains(&rising(&shuffled)), "{}", rising(&shuffled));
    assert_eq!(sorted(shuffled), sorted(in_order));
}

#[tokio::test]
async fn shuffling_batches_keeps_their_members() {
    let batches = all(sampler::sequential(40).batch(4).shuffle(10)).await;
    assert!(!batches.is_sorted());
    assert_eq!(sorted(batches), range(0..40).chunks(4).collect::<Vec<_>>());
}

#[tokio::test]
async fn an_item_over_the_budget_is_a_bad_record() {
    let items = || Pipeline::from_vec(vec![2, 500, 3]);
    for mut batches in
        [items().batch_by_tokens(100, |&len| len), items().batch_sorted(9, 100, |&len| len)]
    {
        let error = batches.try_next().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRecord);
        assert_says(error, &["index 1", "500 tokens", "budget of 100"]);
        assert_eq!(next_n(&mut batches, 1).await, [[2, 3]]);
    }
}
