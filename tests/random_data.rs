//! The reader of random tensors.

#[path = "candidate/chance.rs"]
mod chance;
mod common;

use std::collections::BTreeSet;

use batchline::data::Tensor;
use batchline::prelude::*;
use batchline::reader::RandomData;
use batchline::testing::check_pipeline;
use batchline::{ErrorKind, SeededRng};
use chance::is_uniform;
use common::{all, assert_says, checkpoint_after, failure};

fn reader(low: f32, high: f32) -> RandomData {
    RandomData::new([[2, 3], [2, 3]], low, high).unwrap()
}

fn values(low: f32, high: f32, count: usize, rng: &mut SeededRng) -> Vec<f32> {
    let reader = RandomData::new([[1, count]], low, high).unwrap();
    reader.sample(rng).unwrap().remove(0).into_values().unwrap()
}

fn bits(tensor: &Tensor) -> Vec<u32> {
    tensor.values::<f32>().unwrap().iter().map(|value| value.to_bits()).collect()
}

#[tokio::test]
async fn each_read_has_one_tensor_of_each_shape() {
    let reader = RandomData::from_concat(&[2, 3, 4, 5, 6, 7, 0], &[2, 3, 2], 0.0, 1.0).unwrap();
    let reads = all(reader.pipeline().take(3)).await;
    assert_eq!(reads.len(), 3);
    for read in reads {
        let found = Vec::from_iter(read.iter().map(|tensor| (tensor.shape(), bits(tensor).len())));
        assert_eq!(found, [(&[2, 3][..], 6), (&[4, 5, 6], 120), (&[7, 0], 0)]);
    }
}

#[test]
fn values_are_uniform_and_independent_even_over_the_whole_range() {
    for (low, high) in
        [(0.0, 1.0), (-7.5, -2.0), (1000.0, 1001.0), (-f32::MAX, f32::MAX), (0.0, 1e-40)]
    {
        let values = values(low, high, 40_000, &mut SeededRng::new(1));
        let width = f64::from(high) - f64::from(low);
        let cell = |value: f32, n: f64| ((f64::from(value) - f64::from(low)) / width * n) as usize;
        assert!(is_uniform(values.iter().map(|&value| cell(value, 64.0)), 64), "{low}..{high}");
        let pairs = values.chunks(2).map(|pair| cell(pair[0], 8.0) * 8 + cell(pair[1], 8.0));
        assert!(is_uniform(pairs, 64), "{low}..{high}");
    }
}

#[test]
fn every_float_of_a_narrow_range_is_equally_likely() {
    for (low, n) in
        [1000.0f32, 3e38, 0.0, 1e-45].into_iter().flat_map(|low| [1, 2, 3, 16].map(|n| (low, n)))
    {
        let values = values(low, f32::from_bits(low.to_bits() + n), 5000, &mut SeededRng::new(2));
        let steps = values.iter().map(|value| (value.to_bits() - low.to_bits()) as usize);
        assert!(is_uniform(steps, n as usize), "{n} floats from {low}");
    }
}

#[test]
fn equal_bounds_give_a_constant() {
    for bound in [0.0, -2.5, 1e-45, f32::MAX, -f32::MAX] {
        assert_eq!(values(bound, bound, 600, &mut SeededRng::new(3)), [bound; 600]);
    }
}

#[tokio::test]
async fn every_tensor_is_fresh_and_depends_on_the_seed_and_the_epoch_alone() {
    let (stream, mut tensors) = (reader(0.0, 1.0).pipeline().take(100), BTreeSet::new());
    for (seed, epoch) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let reads = all(stream.epoch(epoch).seed(seed).cpu_budget(1)).await;
        assert_eq!(all(stream.epoch(epoch).seed(seed).cpu_budget(4)).await, reads);
        tensors.extend(reads.iter().flatten().map(bits));
    }
    assert_eq!(tensors.len(), 4 * 100 * 2);
}

#[tokio::test]
async fn it_resumes_anywhere_and_its_lanes_together_are_the_whole() {
    let stream = || reader(-1.0, 1.0).pipeline().seed(5);
    check_pipeline(stream()).await.unwrap();
    check_pipeline(stream().lanes(4)).await.unwrap();
    let whole = all(stream().take(200)).await;
    assert_eq!(all(stream().lanes(4).take(200)).await, whole);
    let odd = all(stream().lanes(4).take(100).replica(Replica::new(1, 2).unwrap())).await;
    assert_eq!(odd, Vec::from_iter(whole.into_iter().skip(1).step_by(2)));
}

#[tokio::test]
async fn a_checkpoint_of_other_shapes_or_bounds_is_refused() {
    let saved = checkpoint_after(reader(0.0, 1.0).pipeline(), 1).await;
    for other in [reader(0.5, 1.0), reader(0.0, 2.0), RandomData::new([[2, 3]], 0.0, 1.0).unwrap()]
    {
        let resumed = other.pipeline().resume(saved.clone());
        assert_eq!(failure(resumed).await.kind(), ErrorKind::Checkpoint);
    }
}

#[test]
fn bad_shapes_and_bounds_are_refused_at_construction() {
    let shaped = |dims: &[i64], ranks: &[i64]| RandomData::from_concat(dims, ranks, 0.0, 1.0);
    let bounded = |low, high| RandomData::new([[1, 1]], low, high);
    for (reader, cause) in [
        (shaped(&[], &[]), "no shapes"),
        (shaped(&[2, 3], &[]), "sum to 0, but there are 2"),
        (shaped(&[2, 3], &[3]), "sum to 3, but there are 2"),
        (shaped(&[2, 3], &[i64::MAX, i64::MAX, 4]), "but there are 2"),
        (shaped(&[2, 3, 4], &[2, 1]), "[4] needs at least two axes"),
        (shaped(&[2, 3], &[0, 2]), "[] needs at least two axes"),
        (shaped(&[2, -1], &[2]), "dimension is -1"),
        (shaped(&[2, 3], &[3, -1]), "rank is -1"),
        (RandomData::new([[usize::MAX, 2]], 0.0, 1.0), "too many elements"),
        (bounded(1.0, 0.5), "1.0, is above"),
        (bounded(f32::NAN, 1.0), "must be finite"),
        (bounded(0.0, f32::INFINITY), "must be finite"),
        (bounded(f32::NEG_INFINITY, 0.0), "must be finite"),
    ] {
        let error = reader.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
        assert_says(error, &[cause]);
    }
}

#[tokio::test]
async fn a_tensor_too_large_for_memory_is_a_failure() {
    let reader = RandomData::new([[1, usize::MAX / 2]], 0.0, 1.0).unwrap();
    assert_says(failure(reader.pipeline()).await, &["no room"]);
}

#[tokio::test]
async fn values_never_change_between_releases() {
    let reader = RandomData::new([[1, 3]], -1.0, 2.0).unwrap();
    let mut reads = all(reader.pipeline().take(2).seed(42)).await;
    reads.push(reader.sample(&mut SeededRng::new(42)).unwrap());
    let found = Vec::from_iter(reads.iter().map(|read| read[0].values::<f32>().unwrap()));
    let golden = [
        [1.4175179, 0.7453611, 0.2756232],
        [-0.37888604, 1.3769984, -0.98235536],
        [0.9538584, -0.206334, -0.022745728],
    ];
    assert_eq!(found, golden);
}
