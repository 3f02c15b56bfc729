//! Candidate samplers beside `rand_distr`, the random reader beside a plain loop, and the timeline.

use std::hint::black_box;
use std::time::Duration;

use batchline::reader::RandomData;
use batchline::sampler::{CandidateSampler, ShuffleWindow, Timeline};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rand::distr::{Distribution, Uniform};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::weighted::WeightedAliasIndex;

const DRAWS: usize = 10_000;

fn weights(classes: usize) -> Vec<f64> {
    ChaCha8Rng::seed_from_u64(0).random_iter().take(classes).collect()
}

fn draws(criterion: &mut Criterion) {
    fn draw(from: &impl Distribution<usize>, rng: &mut ChaCha8Rng) -> usize {
        (0..DRAWS).map(|_| from.sample(rng)).sum()
    }

    let (mut group, mut rng) = (criterion.benchmark_group("draw"), ChaCha8Rng::seed_from_u64(1));
    group.throughput(Throughput::Elements(DRAWS as u64));
    for classes in [1000, 1_000_000] {
        let (id, mut out) = (|name| BenchmarkId::new(name, classes), vec![0; DRAWS]);
        let alias = CandidateSampler::from_weights(weights(classes)).unwrap();
        let theirs = WeightedAliasIndex::new(weights(classes)).unwrap();
        let log_uniform = CandidateSampler::log_uniform(classes).unwrap();
        group.bench_function(id("alias"), |bencher| bencher.iter(|| draw(&alias, &mut rng)));
        group.bench_function(id("rand_distr"), |bencher| bencher.iter(|| draw(&theirs, &mut rng)));
        let mut seeded = batchline::SeededRng::new(1);
        group.bench_function(id("alias fill"), |bencher| {
            bencher.iter(|| alias.fill(black_box(&mut out), &mut seeded))
        });
        group.bench_function(id("log-uniform"), |bencher| {
            bencher.iter(|| draw(&log_uniform, &mut rng))
        });
    }
}

fn tables(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("alias table");
    for classes in [10_000, 100_000, 1_000_000, 10_000_000] {
        let weights = weights(classes);
        group.throughput(Throughput::Elements(classes as u64));
        group.bench_function(classes.to_string(), |bencher| {
            bencher.iter(|| CandidateSampler::from_weights(weights.iter().copied()));
        });
    }
}

fn random_data(criterion: &mut Criterion) {
    const SHAPE: [usize; 2] = [64, 784];

    let (mut group, mut rng) =
        (criterion.benchmark_group("random data"), ChaCha8Rng::seed_from_u64(1));
    group.throughput(Throughput::Elements((SHAPE[0] * SHAPE[1]) as u64));
    let (reader, range) =
        (RandomData::new([SHAPE], -1.0, 1.0).unwrap(), Uniform::new(-1f32, 1.0).unwrap());
    group.bench_function("plain loop", |bencher| {
        bencher.iter(|| {
            (0..SHAPE[0] * SHAPE[1]).map(|_| range.sample(&mut rng)).collect::<Vec<f32>>()
        });
    });
    let mut rng = batchline::SeededRng::new(1);
    group.bench_function("one thread", |bencher| bencher.iter(|| reader.sample(&mut rng)));
    let mut reads = reader.pipeline().blocking();
    group.bench_function("stream", |bencher| bencher.iter(|| reads.next()));
}

/// To the first minibatch, among a million sequences in a thousand chunks.
fn seeks(criterion: &mut Criterion) {
    let lengths = weights(1_000_000).into_iter().map(|weight| 1 + (weight * 100.0) as usize);
    let timeline =
        Timeline::new(lengths).chunks([1000; 1000]).shuffle(ShuffleWindow::Chunks(16)).repeat();
    let (mut group, runtime) =
        (criterion.benchmark_group("seek"), tokio::runtime::Runtime::new().unwrap());
    for sweeps in [0.1, 0.9, 1000.5, 1e9 + 0.5] {
        let position = (sweeps * timeline.sweep_size() as f64) as u64;
        group.bench_function(format!("{sweeps} sweeps"), |bencher| {
            bencher.iter(|| {
                runtime.block_on(timeline.clone().seek(position).minibatches(4096).next())
            });
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1));
    targets = draws, tables, random_data, seeks
}
criterion_main!(benches);
