//! What an item's generator depends on, and what it does not.

use std::collections::HashSet;

use batchline::SeededRng;
use batchline::prelude::*;

use crate::common::{all, checkpoint_after};
use crate::support::{range, sorted};

fn draw(id: usize, rng: &mut SeededRng) -> (usize, u64) {
    (id, rng.next_u64())
}

fn distinct(drawn: &[(usize, u64)]) -> usize {
    drawn.iter().map(|(_, value)| value).collect::<HashSet<_>>().len()
}

#[tokio::test(flavor = "multi_thread")]
async fn every_item_of_every_epoch_has_its_own_draws_at_any_concurrency_and_after_a_resume() {
    let build = |workers| sampler::random(1000).par_map_seeded(workers, draw).epochs(2);
    let whole = all(build(1)).await;
    assert_eq!(distinct(&whole), 2000);
    assert_eq!(all(build(16)).await, whole);
    let saved = checkpoint_after(build(1), 1234).await;
    assert_eq!(all(build(16).resume(saved)).await, whole[1234..]);
}

#[tokio::test]
async fn orders_change_with_each_epoch_unasked() {
    for ids in [sampler::random(100), sampler::sequential(100).shuffle(100)] {
        let both = all(ids.epochs(2)).await;
        let (first, second) = both.split_at(100);
        assert_ne!(first, second);
        assert_eq!(sorted(second.to_vec()), range(0..100));
    }
}

#[tokio::test]
async fn the_next_epoch_is_not_the_next_seed() {
    let values = sampler::sequential(100).map_seeded(|_, rng| rng.below(1000));
    for ids in [sampler::random(100), sampler::sequential(100).shuffle(100), values] {
        assert_ne!(all(ids.epoch(1).seed(0)).await, all(ids.epoch(0).seed(1)).await);
    }
}

#[tokio::test]
async fn unseeded_stages_and_order_change_no_augmentation() {
    let ids = || sampler::sequential(50);
    let plain = all(ids().map_seeded(draw)).await;
    for changed in [
        ids().map(|id| id).map_seeded(draw),
        ids().par_map(3, |id| id).prefetch(2).par_map_seeded(2, draw).named("augment"),
        ids().filter(|_| true).skip_errors(1).map_seeded(draw),
        ids().shuffle(20).map_seeded(draw),
        sampler::random(50).map_seeded(draw),
    ] {
        assert_eq!(sorted(all(changed).await), plain);
    }
}

#[tokio::test]
async fn two_seeded_maps_draw_differently() {
    let twice =
        sampler::sequential(50).map_seeded(draw).map_seeded(|(_, a), rng| [a, rng.next_u64()]);
    assert_eq!(all(twice).await.concat().into_iter().collect::<HashSet<_>>().len(), 100);
}

#[tokio::test]
async fn copies_of_one_record_draw_differently() {
    let one = || sampler::sequential(1);
    for copies in [
        sampler::sequential(vec![0; 4]),
        one().epochs(4),
        one().epochs(2).epochs(2),
        one().repeat().take(2).repeat().take(4),
        one().flat_map(|id| [id; 2]).flat_map(|id| [id; 2]),
        one().window(1, |ids, _| [ids[0]; 4]),
        one().chain(one()).chain(one().chain(one())),
    ] {
        assert_eq!(distinct(&all(copies.map_seeded(draw)).await), 4);
    }
}

#[tokio::test]
async fn each_window_has_an_order_of_its_own() {
    let places = all(sampler::sequential(200).shuffle(20).map(|id| id % 20)).await;
    assert_eq!(places.chunks(20).collect::<HashSet<_>>().len(), 10);
}
