//! Orders and stored checkpoints that must hold in every release and on every platform.
//!
//! If one of these fails, users' saved runs would go on differently. Do not update the values.

use std::path::Path;

use batchline::prelude::*;

use crate::common::all;
use crate::support::with_bad;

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

/// Has every kind of state that a checkpoint can hold, but for that of sources of the user's own.
fn many_stages(folder: &Path) -> Pipeline<(u64, Vec<usize>)> {
    let text = folder.join("checkpoint_data.jsonl");
    std::fs::write(&text, (1..=11).map(|n| format!("{}\n", n * n)).collect::<String>()).unwrap();
    let numbers = jsonl::<usize>(text).shuffle(4).epochs(9);
    sampler::sequential(3)
        .chain(with_bad(40, &[2, 9]))
        .skip_errors(5)
        .zip(sampler::random(50).skip(1))
        .zip(numbers)
        .map_seeded(|((a, b), c), rng| a + b + c + rng.below(10))
        .filter(|n| n % 7 != 0)
        .flat_map(|n| [n, n + 1])
        .scan(0, |last, n| (std::mem::replace(last, n) + n) % 100)
        .repeat()
        .window(5, |mut items, rng| {
            rng.shuffle(&mut items);
            items
        })
        .sort_pool(6, |n| n % 4)
        .batch_sorted(9, 9, |n| n % 3 + 1)
        .flat_map(|batch| batch)
        .batch_by_tokens(6, |n| n % 2 + 1)
        .batch(2)
        .map(|batches| batches.concat())
        .take(20)
        .enumerate()
        .seed(42)
}

#[tokio::test]
async fn a_checkpoint_from_the_first_release_still_resumes() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint_v1.json");
    let folder = tempfile::tempdir().unwrap();
    let (resumed, whole) = (many_stages(folder.path()), many_stages(folder.path()));
    let rest = all(resumed.resume(Checkpoint::load(path).unwrap())).await;
    assert_eq!(
        rest,
        [
            (17, vec![94, 59, 39, 87, 15, 1]),
            (18, vec![65, 48, 93, 54, 3, 0]),
            (19, vec![73, 34, 13, 38, 98, 43])
        ]
    );
    assert_eq!(rest, all(whole).await[17..]);
}
