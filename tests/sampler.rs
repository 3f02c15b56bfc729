//! Index samplers, subsets and splits.

mod common;

use std::collections::{BTreeMap, BTreeSet};

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::sampler::{
    random, sequential, sorted, sorted_by, split, weighted, weighted_without_replacement,
};
use common::{all, assert_says, checkpoint_after, failure, outcomes};

fn in_order(mut indices: Vec<usize>) -> Vec<usize> {
    indices.sort_unstable();
    indices
}

fn range(indices: std::ops::Range<usize>) -> Vec<usize> {
    indices.collect()
}

/// A chi-square test of `draws` against every possible value and its probability. The bound is
/// about five standard deviations up, and the seeds are fixed, so it cannot fail by chance.
#[track_caller]
fn assert_distributed<K: Ord + std::fmt::Debug>(
    draws: impl IntoIterator<Item = K>,
    probabilities: impl IntoIterator<Item = (K, f64)>,
) {
    let mut cells: BTreeMap<_, _> = probabilities.into_iter().map(|(k, p)| (k, (p, 0.0))).collect();
    for draw in draws {
        cells.get_mut(&draw).unwrap_or_else(|| panic!("{draw:?} is impossible")).1 += 1.0;
    }
    let total: f64 = cells.values().map(|(_, count)| count).sum();
    let statistic: f64 =
        cells.values().map(|(p, count)| (count - p * total).powi(2) / (p * total)).sum();
    let freedom = cells.len() as f64 - 1.0;
    let bound = freedom + 5.0 * (2.0 * freedom).sqrt() + 5.0;
    assert!(statistic < bound, "chi-square is {statistic:.1} over {} cells", cells.len());
}

#[track_caller]
fn assert_uniform<K: Ord + std::fmt::Debug>(draws: impl IntoIterator<Item = K>, values: Vec<K>) {
    let each = 1.0 / values.len() as f64;
    assert_distributed(draws, values.into_iter().map(|value| (value, each)));
}

fn permutations(n: usize) -> Vec<Vec<usize>> {
    let Some(last) = n.checked_sub(1) else { return vec![vec![]] };
    let insertions = |shorter: Vec<usize>| {
        (0..n).map(move |at| [&shorter[..at], &[last], &shorter[at..]].concat())
    };
    permutations(last).into_iter().flat_map(insertions).collect()
}

async fn over_seeds(sampler: Pipeline<usize>, seeds: u64) -> Vec<Vec<usize>> {
    let mut orders = Vec::new();
    for seed in 0..seeds {
        orders.push(all(sampler.fresh().seed(seed)).await);
    }
    orders
}

async fn assert_refused(sampler: Pipeline<usize>, parts: &[&str]) {
    let error = failure(sampler).await;
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    assert_says(error, parts);
}

/// One of each kind, with 70 draws.
fn samplers() -> [Pipeline<usize>; 6] {
    [
        sequential(70),
        random(70),
        random(split(100, 0.3, 1).unwrap().0),
        sorted(random(70), 16, (0..70).map(|index| index % 5).collect()),
        weighted([1, 2, 3], 70),
        weighted_without_replacement(1..100, 70),
    ]
}

#[tokio::test]
async fn every_sampler_knows_its_length_and_resumes_at_every_draw() {
    for (kind, sampler) in samplers().into_iter().enumerate() {
        assert_eq!(sampler.len(), Some(70));
        let run = || sampler.fresh().epochs(2).seed(3);
        let whole = all(run()).await;
        assert_eq!(whole.len(), 140);
        for taken in 0..=140 {
            let saved = checkpoint_after(run(), taken).await;
            assert_eq!(all(run().resume(saved)).await, whole[taken..], "{kind} after {taken}");
        }
    }
}

#[tokio::test]
async fn random_orders_depend_on_the_seed_and_the_epoch_alone() {
    for sampler in samplers().into_iter().skip(1) {
        let order = async |seed, epoch| all(sampler.epoch(epoch).seed(seed)).await;
        let orders = [order(0, 0).await, order(0, 1).await, order(1, 0).await, order(1, 1).await];
        assert_eq!(BTreeSet::from_iter(&orders).len(), 4);
        assert_eq!(all(sampler.epochs(2)).await, orders[..2].concat());
    }
}

#[tokio::test]
async fn a_checkpoint_of_other_indices_or_weights_is_refused() {
    for (before, after) in [
        (random(10), random(11)),
        (random(10), sequential(10)),
        (random(vec![1, 2]), random(vec![1, 3])),
        (random(split(10, 0.5, 0).unwrap().0), random(split(10, 0.5, 1).unwrap().0)),
        (weighted([1, 2], 5), weighted([2, 1], 5)),
    ] {
        let saved = checkpoint_after(before, 1).await;
        assert_eq!(failure(after.resume(saved)).await.kind(), ErrorKind::Checkpoint);
    }
}

#[tokio::test]
async fn orders_never_change_between_releases() {
    let order = async |sampler: Pipeline<usize>| all(sampler.seed(42)).await;
    let found = [
        order(random(10)).await,
        order(random(10).epoch(1)).await,
        order(random(100_000).take(5)).await,
        order(weighted([1, 2, 3, 4], 10)).await,
        order(weighted_without_replacement(1..=10, 10)).await,
        split(10, 0.3, 42).unwrap().1.iter().collect(),
    ];
    let golden: [&[usize]; 6] = [
        &[2, 6, 1, 4, 8, 3, 0, 7, 9, 5],
        &[3, 9, 8, 4, 7, 5, 6, 2, 0, 1],
        &[80_847, 19_776, 43_573, 41_816, 41_994],
        &[1, 3, 2, 1, 1, 0, 2, 2, 3, 3],
        &[7, 3, 6, 9, 5, 4, 1, 8, 2, 0],
        &[2, 1, 6],
    ];
    assert_eq!(found, golden);
}

#[tokio::test]
async fn sequential_counts_up_in_every_epoch() {
    for n in [0, 1, 64, 65] {
        assert_eq!(all(sequential(n).seed(9).epoch(3)).await, range(0..n));
    }
}

#[tokio::test]
async fn random_is_a_true_permutation() {
    for n in [0, 1, 2, 3, 255, 256, 257, 1000, 65_536, 65_537] {
        assert!(in_order(all(random(n)).await) == range(0..n), "n = {n}");
    }
}

#[cfg(target_pointer_width = "64")]
#[tokio::test]
async fn huge_ranges_start_at_once_and_are_covered_evenly() {
    for n in [10_000_000_000, usize::MAX] {
        let first = all(random(n).take(2000)).await;
        assert_eq!(BTreeSet::from_iter(&first).len(), 2000);
        assert_uniform(first.iter().map(|index| index / (n / 10)), range(0..10));
        assert_uniform(first.iter().map(|index| index % 16), range(0..16));
    }
}

#[tokio::test]
async fn all_orders_of_a_few_indices_are_equally_likely() {
    for n in 2..=5 {
        assert_uniform(over_seeds(random(n), 2400).await, permutations(n));
    }
}

#[tokio::test]
async fn positions_and_neighbours_are_uniform() {
    for n in [100, 256, 300] {
        let orders = over_seeds(random(n), 1500).await;
        for position in [0, 1, n / 2, n - 1] {
            assert_uniform(orders.iter().map(|order| order[position]), range(0..n));
        }
        // The permutation works on halves of an index, which are equal 1 and 16 places apart.
        for distance in [1, 16] {
            let pairs = || orders.iter().flat_map(|order| order.iter().zip(&order[distance..]));
            assert_uniform(pairs().map(|(a, b)| (n + a - b) % n), range(1..n));
        }
    }
}

#[tokio::test]
async fn batches_of_data_sorted_by_class_hold_many_classes() {
    let batches = all(random(10_000).map(|id| id / 100).batch_drop_last(64)).await;
    let classes: usize = batches.iter().map(|batch| BTreeSet::from_iter(batch).len()).sum();
    // 100 * (1 - 0.99^64) is 47.4.
    let mean = classes as f64 / batches.len() as f64;
    assert!((46.5..48.5).contains(&mean), "{mean}");
}

#[tokio::test]
async fn sorted_orders_each_pool_and_keeps_the_order_of_equals() {
    let lengths = vec![3, 1, 2, 1, 5, 4, 0];
    assert_eq!(all(sorted(sequential(7), 3, lengths.clone())).await, [1, 2, 0, 3, 5, 4, 6]);
    assert_eq!(all(sorted(sequential(7), usize::MAX, lengths)).await, [6, 1, 3, 2, 0, 5, 4]);
    assert_eq!(all(sorted(sequential(vec![2, 0, 1]), 3, vec![7; 3])).await, [2, 0, 1]);
}

#[tokio::test]
async fn sorted_cuts_its_pools_from_the_inner_order() {
    let lengths: Vec<_> = (0..100).map(|index| index % 7).collect();
    let mut expected = all(random(100).seed(4)).await;
    expected.chunks_mut(30).for_each(|pool| pool.sort_by_key(|&index| lengths[index]));
    assert_eq!(all(sorted(random(100), 30, lengths).seed(4)).await, expected);
}

#[tokio::test]
async fn sorted_samplers_nest() {
    let lengths = vec![3, 1, 2, 1, 5, 4, 0];
    let inner = sorted(sequential(7), 3, lengths.clone());
    assert_eq!(all(sorted(inner, 4, lengths)).await, [1, 3, 2, 0, 6, 5, 4]);
}

#[tokio::test]
async fn sorted_refuses_an_empty_pool_and_too_few_lengths() {
    assert_refused(sorted(sequential(2), 0, vec![1, 2]), &["pool", "0"]).await;
    assert_refused(sorted(sequential(3), 3, vec![1, 2]), &["index 2"]).await;
}

#[tokio::test]
async fn sorted_by_takes_keys_from_the_dataset_and_reports_unreadable_samples() {
    let words = dataset::from_fn(4, async |index| {
        [Ok("three"), Err("unreadable"), Ok("a"), Ok("to")][index]
    });
    let found = outcomes(sorted_by(sequential(4), 4, words, 2, |word| word.len())).await;
    assert_says(found[0].as_ref().unwrap_err(), &["index 1", "unreadable"]);
    assert_eq!(found[1..], [Ok(2), Ok(3), Ok(0)]);
}

#[tokio::test]
async fn weighted_draws_follow_their_weights_independently() {
    let draws = all(weighted([0.0, 1.0, 0.0, 2.0, 5.0, 0.0], 40_000)).await;
    let chances = [(1, 0.125), (3, 0.25), (4, 0.625)];
    assert_distributed(draws.iter().copied(), chances);
    let pairs = chances.iter().flat_map(|(a, p)| chances.map(|(b, q)| (vec![*a, b], p * q)));
    assert_distributed(draws.chunks(2).map(<[_]>::to_vec), pairs);
}

#[tokio::test]
async fn equal_weights_are_uniform_at_any_scale() {
    // 49 * (1 / 49) rounds to less than 1, which breaks a careless alias table.
    for weight in [1.0, 1.0 / 49.0, f64::MAX, 5e-324] {
        assert_uniform(all(weighted([weight; 49], 10_000)).await, range(0..49));
    }
}

#[tokio::test]
async fn draws_without_replacement_follow_the_weights_that_are_left() {
    let draws = all(weighted_without_replacement([1, 2, 0, 3], 2).epochs(3000)).await;
    let chances = [
        ([0, 1], 1. / 6. * 2. / 5.),
        ([0, 3], 1. / 6. * 3. / 5.),
        ([1, 0], 2. / 6. * 1. / 4.),
        ([1, 3], 2. / 6. * 3. / 4.),
        ([3, 0], 3. / 6. * 1. / 3.),
        ([3, 1], 3. / 6. * 2. / 3.),
    ];
    assert_distributed(draws.chunks(2).map(|pair| [pair[0], pair[1]]), chances);
}

#[tokio::test]
async fn drawing_everything_gives_each_index_with_a_weight_once() {
    assert_eq!(in_order(all(weighted_without_replacement([1.0; 49], 49)).await), range(0..49));
    let far_apart = weighted_without_replacement([1e-320, 0.0, 1e300, 1e100], 3);
    assert_eq!(all(far_apart).await, [2, 3, 0]);
}

#[tokio::test]
async fn no_draws_make_an_empty_epoch() {
    assert_eq!(all(weighted([1], 0).chain(weighted_without_replacement([1], 0))).await, [0; 0]);
}

#[tokio::test]
async fn bad_weights_are_refused() {
    let cases: [(&[f64], &str); 5] = [
        (&[1.0, -1.0], "weight 1 is -1"),
        (&[f64::NAN], "weight 0 is NaN"),
        (&[1.0, 1.0, f64::INFINITY], "weight 2 is inf"),
        (&[0.0, 0.0], "no weight is above 0"),
        (&[], "no weight is above 0"),
    ];
    for (weights, cause) in cases {
        assert_refused(weighted(weights.to_vec(), 1), &[cause]).await;
        assert_refused(weighted_without_replacement(weights.to_vec(), 1), &[cause]).await;
    }
    assert_refused(weighted_without_replacement([1, 0, 1], 3), &["3 distinct", "are 2"]).await;
}

#[tokio::test]
async fn repeats_of_one_index_get_generators_of_their_own() {
    for sampler in [weighted([1], 50), sequential(vec![7; 50]), random(vec![7; 50])] {
        let values = all(sampler.map_seeded(|_, rng| rng.next_u64())).await;
        assert_eq!(BTreeSet::from_iter(values).len(), 50);
    }
}

#[tokio::test]
async fn a_subset_is_a_range_or_a_list() {
    assert_eq!(all(sequential(5..8)).await, [5, 6, 7]);
    assert_eq!(all(sequential(vec![9, 2, 9])).await, [9, 2, 9]);
    assert_eq!(in_order(all(random(500..900)).await), range(500..900));
    assert_eq!(in_order(all(random(vec![9, 2, 9, 40])).await), [2, 9, 9, 40]);
}

#[test]
fn a_split_puts_each_index_on_one_side() {
    for (n, fraction, held) in
        [(1000, 0.1, 100), (10, 0.26, 3), (10, 0.24, 2), (5, 0.0, 0), (5, 1.0, 5), (0, 0.5, 0)]
    {
        let (train, validation) = split(n, fraction, 7).unwrap();
        assert_eq!((train.len(), validation.len()), (n - held, held));
        assert_eq!(in_order(train.iter().chain(validation.iter()).collect()), range(0..n));
    }
}

#[tokio::test]
async fn a_split_depends_on_its_own_seed_alone() {
    let held = |seed| split(1000, 0.1, seed).unwrap().1;
    let members = in_order(held(7).iter().collect());
    assert_ne!(in_order(held(8).iter().collect()), members);
    assert_eq!(in_order(all(random(held(7)).seed(99).epoch(5)).await), members);
    assert_uniform((0..50).flat_map(|seed| Vec::from_iter(held(seed).iter())), range(0..1000));
}

#[test]
fn a_part_can_be_split_again() {
    let (rest, test) = split(100..200, 0.2, 7).unwrap();
    let (train, validation) = split(rest, 0.25, 7).unwrap();
    assert_eq!((train.len(), validation.len(), test.len()), (60, 20, 20));
    let together = train.iter().chain(validation.iter()).chain(test.iter());
    assert_eq!(in_order(together.collect()), range(100..200));
}

#[test]
fn a_fraction_outside_0_to_1_is_refused() {
    for fraction in [-0.1, 20.0, f64::NAN] {
        let error = split(10, fraction, 0).unwrap_err();
        assert_says(error, &[&format!("fraction is {fraction},"), "between 0 and 1"]);
    }
}

#[tokio::test]
async fn draws_with_replacement_are_even_independent_and_resumable() {
    let draws = common::all(sampler::with_replacement(vec![3, 5, 9], 9000)).await;
    for pair in [3, 5, 9].into_iter().flat_map(|first| [3, 5, 9].map(|second| [first, second])) {
        let count = draws.windows(2).filter(|drawn| **drawn == pair).count();
        assert!((850..1150).contains(&count), "{pair:?} came {count} times");
    }
    batchline::testing::check_pipeline(sampler::with_replacement(5, 20).epochs(2)).await.unwrap();
    common::assert_says(
        common::failure(sampler::with_replacement(0, 1)).await,
        &["number of indices"],
    );
}
