//! The order that `shuffle` gives, and how much a window holds.

use std::collections::HashMap;

use batchline::prelude::*;
use futures::{Stream, StreamExt, executor::block_on, stream};

use crate::common::all;
use crate::input::counted;

fn shuffled(len: usize, size: usize, seed: u64) -> Vec<usize> {
    block_on(stream::iter(0..len).shuffle(size, seed).collect())
}

#[tokio::test]
async fn a_plain_shuffle_gives_the_order_of_a_pipeline_with_that_seed() {
    // The pipeline shuffles the larger of these windows on a worker.
    for (size, seed) in [(10, 0), (64, 42), (2000, 7)] {
        let plain: Vec<_> = stream::iter(0..4500).shuffle(size, seed).collect().await;
        assert_eq!(plain, all(sampler::sequential(4500).shuffle(size).seed(seed)).await);
        assert!(!plain.is_sorted());
    }
}

#[test]
fn each_seed_and_each_window_has_an_order_of_its_own() {
    assert_ne!(shuffled(50, 50, 0), shuffled(50, 50, 1));
    let places: Vec<_> = shuffled(100, 50, 0).iter().map(|n| n % 50).collect();
    assert_ne!(places[..50], places[50..]);
}

#[test]
fn all_orders_of_a_window_are_equally_likely() {
    let mut counts = HashMap::<Vec<usize>, u32>::new();
    for window in shuffled(3 * 6000, 3, 1).chunks(3) {
        *counts.entry(window.iter().map(|n| n % 3).collect()).or_default() += 1;
    }
    assert_eq!(counts.len(), 6);
    // The standard deviation is 29.
    assert!(counts.values().all(|count| (900..1100).contains(count)), "{counts:?}");
}

#[test]
fn a_window_may_be_far_larger_than_the_input() {
    let mut items = shuffled(20, usize::MAX, 3);
    assert!(!items.is_sorted());
    items.sort();
    assert_eq!(items, Vec::from_iter(0..20));
}

#[test]
fn the_next_window_fills_as_this_one_drains_and_the_two_fit_in_one() {
    fn check(mut windows: impl Stream + Unpin, read: impl Fn() -> usize) {
        for given in 1..=2000 {
            block_on(windows.next());
            let held = read() - given;
            assert!((450..500).contains(&held), "{held} items are held after {given}");
        }
    }
    let (input, read) = counted();
    check(input.shuffle(500, 0), read);
    let (input, read) = counted();
    check(input.sort_pool(500, |n| n % 7), read);
}

#[test]
fn the_sort_key_is_computed_once_for_each_item() {
    let mut calls = 0;
    let pools = stream::iter(0..100).sort_pool(30, |n| {
        calls += 1;
        n * 37 % 11
    });
    assert_eq!(block_on(pools.count()), 100);
    assert_eq!(calls, 100);
}
