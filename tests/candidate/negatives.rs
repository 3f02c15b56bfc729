//! The stages that add negatives to batches, and the losses on them.

use std::collections::{BTreeMap, BTreeSet};

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::sampler::{CandidateSampler, Negatives, Timeline, random, sequential};
use batchline::testing::{Mock, check_stage};

use crate::chance::fits;
use crate::common::{all, assert_says, failure, outcomes};
use crate::{assert_near, log_uniform_chances};

type Batches = Pipeline<(Vec<usize>, Negatives)>;

fn noise() -> CandidateSampler {
    CandidateSampler::log_uniform(20).unwrap()
}

/// None, one or two.
fn labels(&example: &usize) -> Vec<usize> {
    (example..example + example % 3).map(|class| class % 20).collect()
}

fn own(batches: Pipeline<Vec<usize>>) -> Batches {
    batches.with_negatives(&noise(), 8, labels)
}

fn shared(batches: Pipeline<Vec<usize>>) -> Batches {
    batches.with_shared_negatives(&noise(), 8, labels)
}

/// Each example with its sampled classes.
fn rows((examples, negatives): (Vec<usize>, Negatives)) -> Vec<(usize, Vec<usize>)> {
    assert_eq!(negatives.iter().len(), examples.len());
    examples.into_iter().zip(negatives.iter().map(|each| each.sampled().to_vec())).collect()
}

async fn by_example(batches: Batches) -> BTreeMap<usize, Vec<usize>> {
    all(batches).await.into_iter().flat_map(rows).collect()
}

/// The negatives of one example with these labels.
async fn single(sampler: &CandidateSampler, count: usize, labels: &'static [usize]) -> Negatives {
    let stage = sequential(1).batch(1).with_negatives(sampler, count, |_| labels.to_vec());
    all(stage).await.remove(0).1
}

#[tokio::test]
async fn each_example_has_its_labels_and_then_its_sampled_classes() {
    for (stage, sets) in [(own as fn(_) -> _, 6), (shared, 1)] {
        for (examples, negatives) in all(stage(random(24).batch(6))).await {
            assert_eq!(negatives.sampled().len(), 8 * sets);
            for (at, (example, each)) in examples.iter().zip(negatives.iter()).enumerate() {
                let sampled = &negatives.sampled()[at % sets * 8..][..8];
                assert_eq!((each.labels(), each.sampled()), (&labels(example)[..], sampled));
                assert_eq!(Vec::from_iter(each.classes()), [&labels(example), sampled].concat());
            }
        }
    }
}

#[tokio::test]
async fn own_negatives_follow_the_distribution_and_expect_k_times_p() {
    let (batches, chances) = (all(own(sequential(2000).batch(50))).await, log_uniform_chances(20));
    assert!(fits(batches.iter().flat_map(|batch| batch.1.sampled()).copied(), &chances));
    (0..20).for_each(|class| assert_near(batches[0].1.expected_count(class), 8.0 * chances[class]));
}

#[tokio::test]
async fn own_negatives_depend_on_the_example_and_not_on_its_batch_or_rank() {
    let expected = by_example(own(sequential(60).batch(60))).await;
    assert_eq!(BTreeSet::from_iter(expected.values()).len(), 60);
    let numbers = dataset::from_vec(Vec::from_iter(0..60));
    for batches in [
        sequential(60).batch(1).cpu_budget(1),
        sequential(60).shuffle(25).batch(7).cpu_budget(4),
        random(60).batch(9).fetch(numbers, 3).par_map_each(4, |i| i).prefetch(2),
    ] {
        assert_eq!(by_example(own(batches)).await, expected);
    }
    let splits: [fn(Pipeline<usize>) -> _; 3] = [
        |indices| indices.batch(12).shard(Tail::Drop),
        |indices| indices.batch(5).deal(Tail::Drop),
        |indices| indices.lanes(Lanes::uneven(6)).batch(4),
    ];
    for split in splits {
        let mut together = BTreeMap::new();
        for rank in 0..3 {
            let share = own(split(random(60))).replica(Replica::new(rank, 3).unwrap());
            together.extend(by_example(share).await);
        }
        assert_eq!(together, expected);
    }
}

#[tokio::test]
async fn a_bad_sample_leaves_the_negatives_of_its_neighbours_alone() {
    let fetched = |data| own(sequential(8).batch(4).fetch(data, 2).skip_errors(1));
    let mut expected = by_example(fetched(Mock::new(8))).await;
    expected.remove(&1);
    assert_eq!(by_example(fetched(Mock::new(8).bad_at(1))).await, expected);
}

#[tokio::test]
async fn negatives_are_new_for_each_seed_epoch_and_repeat_of_an_example() {
    for stage in [own, shared] {
        let mut sets = BTreeSet::new();
        for seed in 0..2 {
            let batches = all(stage(sequential(vec![7; 5]).batch(1)).epochs(3).seed(seed)).await;
            sets.extend(batches.iter().map(|batch| batch.1.sampled().to_vec()));
        }
        assert_eq!(sets.len(), 2 * 3 * 5);
    }
}

#[tokio::test]
async fn shared_negatives_are_distinct_and_their_counts_come_from_one_number_of_tries() {
    let (batches, chances) =
        (all(shared(sequential(2000).batch(2))).await, log_uniform_chances(20));
    assert!(fits(batches.iter().map(|batch| batch.1.sampled()[0]), &chances));
    for (_, negatives) in &batches {
        assert_eq!(BTreeSet::from_iter(negatives.sampled()).len(), 8);
        let tries = ((-negatives.expected_count(19)).ln_1p() / (-chances[19]).ln_1p()).round();
        let had_repeats = (negatives.expected_count(19) - 8.0 * chances[19]).abs() > 1e-12;
        for (class, p) in chances.iter().enumerate() {
            let count = if had_repeats { 1.0 - (1.0 - p).powf(tries) } else { 8.0 * p };
            assert_near(negatives.expected_count(class), count);
        }
    }
}

#[tokio::test]
async fn shared_negatives_differ_between_ranks_and_not_with_the_number_of_workers() {
    let mut sets = BTreeSet::new();
    for rank in 0..3 {
        let share = || {
            shared(random(60).batch(12).shard(Tail::Drop)).replica(Replica::new(rank, 3).unwrap())
        };
        let found = by_example(share().cpu_budget(1)).await;
        assert_eq!(by_example(share().cpu_budget(4)).await, found);
        sets.extend(found.into_values());
    }
    assert_eq!(sets.len(), 3 * 5);
}

#[tokio::test]
async fn both_stages_resume_anywhere() {
    for stage in [own, shared] {
        check_stage(|numbers| stage(numbers.batch(7)).map(rows)).await.unwrap();
    }
}

#[tokio::test]
async fn a_minibatch_keeps_its_place_on_the_timeline() {
    let steps = all(Timeline::new([2; 5]).minibatches(6).with_negatives(&noise(), 8, labels)).await;
    let places = steps.iter().map(|step| (step.positions(), step.ends_epoch()));
    assert_eq!(Vec::from_iter(places), [(0..6, false), (6..10, true)]);
    assert_eq!(steps[1].data().1.iter().len(), 2);
}

#[tokio::test]
async fn an_empty_batch_has_no_examples() {
    for stage in [own, shared] {
        assert_eq!(all(stage(Pipeline::from_vec(vec![vec![]])).map(rows)).await, [[]]);
    }
}

#[tokio::test]
async fn a_label_that_is_no_class_makes_a_bad_record_of_its_batch() {
    let stage = sequential(vec![0, 20, 19, 1]).batch(2).with_negatives(&noise(), 1, |&i| [i]);
    let found = outcomes(stage.map(|(examples, _)| examples)).await;
    assert_says(found[0].as_ref().unwrap_err(), &["example 1 has label 20", "20 classes"]);
    assert_eq!(found[1..], [Ok(vec![19, 1])]);
}

#[tokio::test]
async fn impossible_counts_and_a_panic_end_the_pipeline() {
    let (batches, noise) = (|| sequential(4).batch(2), &noise());
    for (stage, kind, cause) in [
        (batches().with_negatives(noise, 0, labels), ErrorKind::Setup, "number of negatives"),
        (
            batches().with_shared_negatives(noise, 0, labels),
            ErrorKind::Setup,
            "number of negatives",
        ),
        (batches().with_shared_negatives(noise, 21, labels), ErrorKind::Setup, "only 20"),
        (batches().with_negatives(noise, usize::MAX, labels), ErrorKind::Environment, "no room"),
        (
            batches().with_negatives(noise, 1, |_| -> [_; 1] { panic!("oh") }),
            ErrorKind::Panic,
            "oh",
        ),
    ] {
        let error = failure(stage).await;
        assert_eq!((error.kind(), error.stage()), (kind, Some("negatives")), "{error}");
        assert_says(error, &[cause]);
    }
}

#[tokio::test]
async fn the_nce_loss_follows_its_formula() {
    let chances = log_uniform_chances(20);
    for each in all(own(sequential(9).batch(9))).await[0].1.iter() {
        let logits =
            Vec::from_iter(each.classes().zip(0u8..).map(|(_, at)| f32::from(at) * 1.3 - 4.0));
        let costs = each.classes().zip(&logits).enumerate().map(|(at, (class, &logit))| {
            let (o, b) = (1.0 / (1.0 + (-f64::from(logit)).exp()), 8.0 * chances[class]);
            -(if at < each.labels().len() { o } else { b } / (o + b)).ln()
        });
        assert_near(each.nce_loss(&logits).unwrap(), costs.sum());
    }
}

#[tokio::test]
async fn the_nce_loss_stays_right_where_the_sigmoid_rounds_to_0_or_1() {
    let negatives = single(&CandidateSampler::uniform(4).unwrap(), 1, &[0]).await;
    let loss = |logits: [f32; 2]| negatives.iter().next().unwrap().nce_loss(&logits).unwrap();
    assert_near(loss([-1000.0, 1000.0]), 1000.0 + 0.25f64.ln() + 5f64.ln());
    assert_near(loss([f32::INFINITY, f32::NEG_INFINITY]), 1.25f64.ln());
    assert!(loss([0.0, f32::NAN]).is_nan());
}

#[tokio::test]
async fn corrected_logits_lose_the_log_of_the_count_and_hits_can_be_masked() {
    for (stage, mask) in [own, shared].into_iter().flat_map(|stage| [(stage, false), (stage, true)])
    {
        let (negatives, mut hits) = (all(stage(sequential(9).batch(9))).await.remove(0).1, 0);
        for each in negatives.iter() {
            let mut logits = Vec::from_iter(each.classes().map(|class| class as f32));
            each.correct_logits(&mut logits).unwrap();
            if mask {
                each.mask_hits(&mut logits).unwrap();
            }
            for (at, (class, logit)) in each.classes().zip(logits).enumerate() {
                let is_hit = at >= each.labels().len() && each.labels().contains(&class);
                let expected = class as f64 - negatives.expected_count(class).ln();
                hits += usize::from(is_hit);
                match mask && is_hit {
                    true => assert_eq!(logit, f32::NEG_INFINITY),
                    false => assert!((f64::from(logit) - expected).abs() < 1e-5),
                }
            }
        }
        assert!(hits > 0);
    }
}

#[tokio::test]
async fn a_masked_logit_is_minus_infinity_whatever_it_was() {
    let negatives = single(&CandidateSampler::uniform(1).unwrap(), 2, &[0]).await;
    let mut logits = [0.0, f32::INFINITY, f32::NAN];
    negatives.iter().next().unwrap().mask_hits(&mut logits).unwrap();
    assert_eq!(logits, [0.0, f32::NEG_INFINITY, f32::NEG_INFINITY]);
}

#[tokio::test]
async fn the_wrong_number_of_logits_and_an_undrawable_label_are_errors() {
    let negatives = single(&CandidateSampler::from_weights([1, 0]).unwrap(), 1, &[1]).await;
    let each = negatives.iter().next().unwrap();
    assert_says(each.nce_loss(&[0.0]).unwrap_err(), &["1 logits for 2 classes"]);
    assert_says(each.correct_logits(&mut [0.0; 3]).unwrap_err(), &["3 logits for 2"]);
    assert_says(each.correct_logits(&mut [0.0; 2]).unwrap_err(), &["label 1", "probability 0"]);
    // With no noise on it, the true class costs nothing.
    assert_near(each.nce_loss(&[0.0; 2]).unwrap(), 1.5f64.ln());
}
