//! The commonest orders, spelled out.

use batchline::prelude::*;

use crate::common::all;

#[tokio::test]
async fn the_random_sampler_keeps_its_order() {
    let ids = sampler::random(10).seed(42);
    assert_eq!(all(ids.epoch(0)).await, [2, 6, 1, 4, 8, 3, 0, 7, 9, 5]);
    assert_eq!(all(ids.epoch(1)).await, [3, 9, 8, 4, 7, 5, 6, 2, 0, 1]);
}

#[tokio::test]
async fn shuffle_keeps_its_order() {
    assert_eq!(
        all(sampler::sequential(10).shuffle(6).seed(42)).await,
        [5, 0, 2, 3, 1, 4, 8, 9, 6, 7]
    );
}

#[tokio::test]
async fn sorted_batches_keep_their_order() {
    let batches = sampler::sequential(10).batch_sorted(10, Budget::items(2), |id| id % 5);
    assert_eq!(all(batches.seed(42)).await, [[4, 9], [2, 7], [3, 8], [0, 5], [1, 6]]);
}

#[tokio::test]
async fn seeded_maps_keep_their_draws() {
    let draws = sampler::sequential(2)
        .map_seeded(|_, rng| (rng.next_u64(), rng.below(1000), rng.uniform()));
    assert_eq!(
        all(draws.seed(42)).await,
        [
            (16760913942138967248, 258, 0.4588415808674935),
            (14946555179030356695, 785, 0.8443705656399398)
        ]
    );
}
