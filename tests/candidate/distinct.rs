//! Drawing until some number of classes have come up.

use std::collections::BTreeSet;

use batchline::sampler::CandidateSampler;
use batchline::{ErrorKind, SeededRng};

use crate::chance::{fits, is_uniform};
use crate::common::assert_says;
use crate::{assert_near, draws, samplers};

#[test]
fn distinct_classes_and_their_counts_come_from_plain_draws() {
    for (sampler, chances) in samplers() {
        let mut had_repeats = BTreeSet::new();
        for (seed, k) in (0..40).flat_map(|seed| [(seed, 0), (seed, 2), (seed, 3)]) {
            let (mut classes, mut tries, plain) = (Vec::new(), 0, draws(&sampler, seed, 200));
            while classes.len() < k {
                classes.extend(Some(plain[tries]).filter(|class| !classes.contains(class)));
                tries += 1;
            }
            let found = sampler.sample_distinct(k, &mut SeededRng::new(seed)).unwrap();
            assert_eq!((found.classes(), found.tries()), (&classes[..], tries as u64));
            for (class, p) in chances.iter().chain(&[0.0]).enumerate() {
                let count =
                    if tries == k { k as f64 * p } else { 1.0 - (1.0 - p).powi(tries as i32) };
                assert_near(found.expected_count(class), count);
            }
            had_repeats.insert(tries > k);
        }
        assert_eq!(had_repeats.len(), 2, "one formula was never used");
    }
}

#[test]
fn the_expected_count_of_a_rare_class_keeps_its_digits() {
    let sampler = CandidateSampler::from_weights([0.99, 0.01, 1e-30]).unwrap();
    let found = sampler.sample_distinct(2, &mut SeededRng::new(1)).unwrap();
    assert!(found.tries() > 2);
    assert_near(found.expected_count(2), found.tries() as f64 * 1e-30);
}

#[test]
fn every_drawable_class_can_be_had_and_one_more_is_refused() {
    for (sampler, chances) in samplers() {
        let drawable =
            BTreeSet::from_iter((0..chances.len()).filter(|&class| chances[class] > 0.0));
        let (n, rng) = (drawable.len(), &mut SeededRng::new(1));
        let found = sampler.sample_distinct(n, rng).unwrap();
        assert_eq!(BTreeSet::from_iter(found.classes().iter().copied()), drawable);
        for count in [n + 1, usize::MAX] {
            let error = sampler.sample_distinct(count, rng).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Setup);
            assert_says(error, &[&format!("{count} distinct"), &format!("only {n}")]);
        }
    }
}

#[test]
fn more_classes_than_memory_holds_are_an_error() {
    let sampler = CandidateSampler::uniform(usize::MAX).unwrap();
    assert_says(
        sampler.sample_distinct(usize::MAX, &mut SeededRng::new(0)).unwrap_err(),
        &["no room"],
    );
}

#[test]
fn classes_too_rare_to_wait_for_come_in_the_right_order_after_the_right_wait() {
    let sampler = CandidateSampler::from_weights([1e-12, 1.0, 0.0, 3e-12]).unwrap();
    let mut rng = SeededRng::new(2);
    let mut runs =
        |k| Vec::from_iter((0..300).map(|_| sampler.sample_distinct(k, &mut rng).unwrap()));
    let (two, three) = (runs(2), runs(3));
    assert!(fits(two.iter().map(|run| run.classes()[1]), &[0.25, 0.0, 0.0, 0.75]));
    // The chance of a wait shorter than `t` is uniform if the waits have that distribution.
    let within = |rate: f64, t: u64| 1.0 - (-rate * 1e-12 * t as f64).exp();
    let either = two.iter().map(|run| within(4.0, run.tries()));
    assert!(is_uniform(either.map(|chance| (chance * 5.0) as usize), 5));
    let both = three.iter().map(|run| within(1.0, run.tries()) * within(3.0, run.tries()));
    assert!(is_uniform(both.map(|chance| (chance * 5.0) as usize), 5));
}

#[test]
fn the_rarest_possible_class_has_a_finite_count() {
    for sampler in [
        CandidateSampler::from_weights([f64::MAX, 5e-324]),
        CandidateSampler::from_tables(&[1.0, 5e-324], &[1.0, 0.0], &[-1, 0]),
    ] {
        let found = sampler.unwrap().sample_distinct(2, &mut SeededRng::new(3)).unwrap();
        assert_eq!((found.classes(), found.tries()), (&[0, 1][..], u64::MAX));
        assert_eq!(found.expected_count(0), 1.0);
        assert!(found.expected_count(1) > 0.0 && found.expected_count(1) <= 1.0);
    }
}
