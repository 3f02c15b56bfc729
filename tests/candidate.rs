//! Candidate samplers: their probabilities, draws and streams.

#[path = "candidate/chance.rs"]
mod chance;
mod common;
#[path = "candidate/distinct.rs"]
mod distinct;
#[path = "candidate/negatives.rs"]
mod negatives;

use std::collections::BTreeSet;

use batchline::prelude::*;
use batchline::sampler::CandidateSampler;
use batchline::testing::check_pipeline;
use batchline::{ErrorKind, SeededRng};
use chance::{Rigged, fits, is_uniform};
use common::{all, assert_says, checkpoint_after, failure};
use rand::distr::Distribution;

/// The draw from a generator that only gives this word.
fn drawn_by(sampler: &CandidateSampler, word: u64) -> usize {
    Distribution::sample(sampler, &mut Rigged(word))
}

fn shares(weights: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let weights = Vec::from_iter(weights);
    let sum: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / sum).collect()
}

fn log_uniform_chances(n: u32) -> Vec<f64> {
    (0..n).map(f64::from).map(|v| ((v + 2.0) / (v + 1.0)).ln() / f64::from(n + 1).ln()).collect()
}

/// One of each kind, with the probabilities that it should have.
fn samplers() -> [(CandidateSampler, Vec<f64>); 5] {
    let (weights, stated) = ([3.0, 0.0, 1.0, 16.0, 0.5, 7.0, 0.0], [0.1, 0.0, 0.525, 0.375]);
    [
        (CandidateSampler::uniform(10), vec![0.1; 10]),
        (CandidateSampler::log_uniform(50), log_uniform_chances(50)),
        (CandidateSampler::from_weights(weights), shares(weights)),
        (
            CandidateSampler::from_weights_with_power(weights, 0.75),
            shares(weights.map(|weight| weight.powf(0.75))),
        ),
        (
            CandidateSampler::from_tables(&stated, &[0.4, 0.0, 1.0, 0.5], &[2, 3, -1, 2]),
            stated.into(),
        ),
    ]
    .map(|(sampler, chances)| (sampler.unwrap(), chances))
}

fn draws(sampler: &CandidateSampler, seed: u64, count: usize) -> Vec<usize> {
    let mut rng = SeededRng::new(seed);
    (0..count).map(|_| sampler.sample(&mut rng)).collect()
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-11 * expected.abs(), "{found} is not {expected}");
}

#[track_caller]
fn assert_refused(sampler: batchline::Result<CandidateSampler>, cause: &str) {
    let error = sampler.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    assert_says(error, &[cause]);
}

#[test]
fn probabilities_follow_their_formulas_and_sum_to_1() {
    for (sampler, chances) in samplers() {
        let n = chances.len();
        assert_eq!(sampler.class_count(), n);
        (0..n).for_each(|class| assert_near(sampler.probability(class), chances[class]));
        assert_near((0..n).map(|class| sampler.probability(class)).sum(), 1.0);
        assert_eq!([n, n + 1, usize::MAX].map(|class| sampler.probability(class)), [0.0; 3]);
    }
}

#[test]
fn draws_pass_a_chi_squared_test_that_a_wrong_distribution_fails() {
    for (sampler, chances) in samplers() {
        let draws = draws(&sampler, 1, 100_000);
        assert!(fits(draws.iter().copied(), &chances), "{sampler:?}");
        // A fifth too much on one class.
        let wrong = shares([chances[0] * 1.2].into_iter().chain(chances[1..].iter().copied()));
        assert!(!fits(draws, &wrong), "{sampler:?}");
    }
}

#[test]
fn an_alias_table_gives_each_class_its_share_of_all_words() {
    let mut rng = SeededRng::new(2);
    for n in [1, 2, 3, 8, 9, 49, 100] {
        let weights =
            Vec::from_iter((0..n).map(|at| (rng.below(4).pow(5) + (at == 0) as usize) as f64));
        let (sampler, mut hits) =
            (CandidateSampler::from_weights(weights.clone()).unwrap(), vec![0.0; n]);
        (0..1 << 16).for_each(|step| hits[drawn_by(&sampler, step << 48)] += 1.0);
        for (hits, chance) in hits.into_iter().zip(shares(weights)) {
            // The grid can miss by one word in each column.
            assert!((hits - chance * 65_536.0f64).abs() <= n as f64, "{n} classes");
            assert!(chance > 0.0 || hits == 0.0);
        }
    }
}

#[test]
fn the_lowest_and_highest_words_give_the_first_and_last_class() {
    // At 2^24 and above, an `f32` logarithm overshoots.
    for n in [1, 2, 4, 1000, 1 << 24, (1 << 24) + 1, 1_000_000_007, u32::MAX as usize] {
        for sampler in [CandidateSampler::uniform(n), CandidateSampler::log_uniform(n)] {
            let ends = [0, u64::MAX].map(|word| drawn_by(sampler.as_ref().unwrap(), word));
            assert_eq!(ends, [0, n - 1], "{sampler:?}");
        }
    }
}

#[test]
fn log_uniform_draws_its_last_class_as_often_as_it_says() {
    let sampler = CandidateSampler::log_uniform(5).unwrap();
    assert_near(sampler.probability(4), 1.2f64.ln() / 6f64.ln());
    assert!(fits(draws(&sampler, 3, 10_000), &log_uniform_chances(5)));
}

#[test]
fn log_uniform_is_the_floor_of_a_power() {
    let (sampler, mut rng) =
        (CandidateSampler::log_uniform(50_000_000).unwrap(), SeededRng::new(4));
    for word in (0..10_000).map(|_| rng.next_u64()) {
        let power = (word as f64 / 2f64.powi(64) * 50_000_001f64.ln()).exp();
        assert_eq!(drawn_by(&sampler, word), power as usize - 1);
    }
}

#[cfg(target_pointer_width = "64")]
#[test]
fn the_number_of_classes_is_not_cut_to_32_bits() {
    for n in [(1 << 32) + 8, 3 << 62, usize::MAX] {
        let uniform = CandidateSampler::uniform(n).unwrap();
        assert_near(uniform.probability(n - 1), 1.0 / n as f64);
        assert_eq!(drawn_by(&uniform, u64::MAX), n - 1);
        let classes = draws(&uniform, 5, 6000);
        assert!(is_uniform(classes.iter().map(|class| class / (n / 8)), 8));
        assert!(is_uniform(classes.iter().map(|class| class % 3), 3));

        let skewed = CandidateSampler::log_uniform(n).unwrap();
        assert_near(skewed.probability(n - 1), (1.0 / n as f64).ln_1p() / (n as f64).ln_1p());
        assert!((n - n / 1000..n).contains(&drawn_by(&skewed, u64::MAX)));
    }
    let tables = CandidateSampler::from_tables(&[0.5, 0.5], &[1.0, 1.0], &[-1, 1 << 32]);
    assert_refused(tables, "alias 1 is 4294967296");
}

#[test]
fn a_draw_at_the_threshold_gives_the_alias() {
    // The top two bits choose one of four columns, and the rest are `u`.
    let pick =
        |sampler: &CandidateSampler, column: u64, u: u64| drawn_by(sampler, column << 62 | u);
    let [.., (tables, _)] = samplers();
    assert_eq!(pick(&tables, 1, 0), 3);
    assert_eq!([(1 << 61) - 1, 1 << 61].map(|u| pick(&tables, 3, u)), [3, 2]);

    let weights = CandidateSampler::from_weights([0, 0, 1, 0]).unwrap();
    for (column, u) in (0..4).flat_map(|column| [(column, 0), (column, (1 << 62) - 1)]) {
        assert_eq!(pick(&weights, column, u), 2);
    }
}

#[test]
fn an_alias_of_minus_1_keeps_its_column_whatever_the_threshold() {
    let sampler = CandidateSampler::from_tables(&[2.0; 3], &[0.0, 0.5, 1.5], &[-1, -1, 0]).unwrap();
    assert_near(sampler.probability(0), 1.0 / 3.0);
    assert!(is_uniform(draws(&sampler, 6, 3000), 3));
}

#[test]
fn tables_that_were_stored_as_f32_are_accepted() {
    let widened = |numbers: [f32; 3]| numbers.map(f64::from);
    let (stated, thresholds) = (widened([0.1, 0.2, 0.7]), widened([0.3, 0.6, 1.0]));
    let sampler = CandidateSampler::from_tables(&stated, &thresholds, &[2, 2, -1]).unwrap();
    assert_near((0..3).map(|class| sampler.probability(class)).sum(), 1.0);
    assert!(fits(draws(&sampler, 7, 10_000), &[0.1, 0.2, 0.7]));
}

#[test]
fn equal_weights_are_uniform_though_rounding_leaves_columns_over() {
    for weight in [1.0, 1.0 / 49.0, f64::MAX, 5e-324] {
        let sampler = CandidateSampler::from_weights([weight; 49]).unwrap();
        assert_near(sampler.probability(48), 1.0 / 49.0);
        assert!(is_uniform(draws(&sampler, 8, 10_000), 49));
    }
}

#[test]
fn any_power_leaves_a_weight_of_0_at_0() {
    for (power, chances) in
        [(0.0, [0.5, 0.0, 0.5]), (2.0, [0.1, 0.0, 0.9]), (f64::MAX, [0.0, 0.0, 1.0])]
    {
        let sampler =
            CandidateSampler::from_weights_with_power([1e200, 0.0, 3e200], power).unwrap();
        assert_eq!(sampler.probability(1), 0.0);
        assert!(fits(draws(&sampler, 9, 5000), &chances), "{power}");
    }
}

#[test]
fn no_classes_and_bad_weights_are_refused() {
    assert_refused(CandidateSampler::uniform(0), "number of classes");
    assert_refused(CandidateSampler::log_uniform(0), "number of classes");
    for (weights, cause) in [
        (&[1.0, -1.0][..], "1 is -1"),
        (&[f64::NAN], "0 is NaN"),
        (&[1.0, f64::INFINITY], "1 is inf"),
        (&[0.0, 0.0], "above 0"),
        (&[], "above 0"),
    ] {
        assert_refused(CandidateSampler::from_weights(weights.to_vec()), cause);
        let (thresholds, aliases) = (vec![1.0; weights.len()], vec![-1; weights.len()]);
        assert_refused(CandidateSampler::from_tables(weights, &thresholds, &aliases), cause);
    }
    for power in [-1.0, f64::NAN, f64::INFINITY] {
        let sampler = CandidateSampler::from_weights_with_power([1], power);
        assert_refused(sampler, &format!("the power is {power}"));
    }
}

#[test]
fn tables_that_do_not_fit_are_refused() {
    for (thresholds, aliases, cause) in [
        (&[1.0][..], &[-1, -1][..], "2 probabilities, 1 thresholds and 2 aliases"),
        (&[1.0, 1.0], &[-1, -1, -1], "3 aliases"),
        (&[1.0, 1.0], &[-1, 2], "alias 1 is 2"),
        (&[1.0, 1.0], &[-2, -1], "alias 0 is -2"),
        (&[f64::NAN, 1.0], &[1, -1], "threshold 0 is NaN"),
        (&[1.0, -0.5], &[-1, 0], "threshold 1 is -0.5"),
        (&[1.0, 0.5], &[-1, 0], "and not 0.5"),
    ] {
        assert_refused(CandidateSampler::from_tables(&[0.5, 0.5], thresholds, aliases), cause);
    }
    let leaky = CandidateSampler::from_tables(&[0.0, 1.0], &[1e-9, 1.0], &[1, -1]);
    assert_refused(leaky, "draw class 0");
}

#[test]
fn fill_and_the_rand_distribution_give_what_sample_gives() {
    for (sampler, _) in samplers() {
        for count in [0, 1, 64, 65, 200] {
            let (mut rng, mut filled) = (SeededRng::new(10), vec![usize::MAX; count]);
            sampler.fill(&mut filled, &mut rng);
            // These must start where the fill stopped.
            filled.extend((&sampler).sample_iter(&mut rng).take(20));
            assert_eq!(filled, draws(&sampler, 10, count + 20), "{sampler:?}");
        }
    }
}

#[tokio::test]
async fn a_stream_follows_the_distribution_with_independent_draws() {
    for (sampler, chances) in samplers() {
        let draws = all(sampler.pipeline().take(40_000)).await;
        assert!(fits(draws.iter().copied(), &chances), "{sampler:?}");
        let (p, q) = (chances[0], 1.0 - chances[0]);
        let pairs = draws.chunks(2).map(|pair| pair[0].min(1) * 2 + pair[1].min(1));
        assert!(fits(pairs, &[p * p, p * q, q * p, q * q]), "{sampler:?}");
    }
}

#[tokio::test]
async fn a_stream_depends_on_the_seed_and_the_epoch_alone() {
    let stream = CandidateSampler::uniform(1000).unwrap().pipeline().take(10);
    let mut runs = Vec::new();
    for (seed, epoch) in [(0, 0), (0, 1), (1, 0), (1, 1), (0, 0)] {
        runs.push(all(stream.epoch(epoch).seed(seed)).await);
    }
    assert_eq!(runs[0], runs[4]);
    assert_eq!(BTreeSet::from_iter(runs).len(), 4);
}

#[tokio::test]
async fn a_stream_resumes_anywhere_and_its_lanes_together_are_the_whole() {
    let two_words = CandidateSampler::uniform(usize::MAX).unwrap();
    for sampler in samplers().map(|(sampler, _)| sampler).into_iter().chain([two_words]) {
        let in_lanes = || sampler.pipeline().lanes(4);
        check_pipeline(sampler.pipeline().take(70)).await.unwrap();
        check_pipeline(in_lanes().take(20)).await.unwrap();
        let whole = all(sampler.pipeline().take(300)).await;
        assert_eq!(all(in_lanes().take(300)).await, whole);
        let odd = all(in_lanes().take(150).replica(Replica::new(1, 2).unwrap())).await;
        assert_eq!(odd, Vec::from_iter(whole.into_iter().skip(1).step_by(2)));
    }
}

#[tokio::test]
async fn a_checkpoint_of_another_distribution_is_refused() {
    let others = [CandidateSampler::uniform(50), CandidateSampler::log_uniform(10)];
    let mut samplers = Vec::from(samplers().map(|(sampler, _)| sampler));
    samplers.extend(others.map(Result::unwrap));
    for (at, before) in samplers.iter().enumerate() {
        let saved = checkpoint_after(before.pipeline(), 1).await;
        for after in &samplers[..at] {
            let resumed = after.pipeline().resume(saved.clone());
            assert_eq!(failure(resumed).await.kind(), ErrorKind::Checkpoint);
        }
    }
}

#[tokio::test]
async fn draws_never_change_between_releases() {
    let mut found = Vec::from(samplers().map(|(sampler, _)| draws(&sampler, 42, 8)));
    let sampler = CandidateSampler::log_uniform(1000).unwrap();
    found.push(all(sampler.pipeline().take(4).seed(42)).await);
    found.push(sampler.sample_distinct(4, &mut SeededRng::new(42)).unwrap().classes().into());
    let batch = || sampler::sequential(2).batch(2).seed(42);
    for stage in [
        batch().with_negatives(&sampler, 2, |&i| [i]),
        batch().with_shared_negatives(&sampler, 4, |&i| [i]),
    ] {
        found.push(all(stage).await[0].1.sampled().into());
    }
    let golden: [&[usize]; 9] = [
        &[2, 9, 7, 1, 2, 4, 0, 6],
        &[1, 35, 21, 0, 1, 4, 0, 13],
        &[3, 5, 5, 3, 3, 3, 0, 3],
        &[3, 5, 5, 3, 3, 3, 0, 3],
        &[3, 2, 3, 2, 2, 3, 0, 2],
        &[110, 11, 323, 121],
        &[5, 549, 244, 1],
        &[175, 20, 87, 0],
        &[6, 18, 2, 639],
    ];
    assert_eq!(found, golden);
}
