//! The cost of each combinator, on a plain stream and in a pipeline, and `par_map` beside rayon.

use std::collections::HashSet;
use std::hint::black_box;
use std::time::Duration;

use batchline::prelude::*;
use batchline::stage::{Context, Output, Stage};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use futures::{Stream, StreamExt, stream};
use rayon::prelude::*;
use tokio::runtime::Runtime;

const ITEMS: usize = 200_000;

fn drain(runtime: &Runtime, items: impl Stream) {
    runtime.block_on(async {
        let mut items = std::pin::pin!(items);
        while let Some(item) = items.next().await {
            black_box(item);
        }
    });
}

/// A length between 1 and 512 with no pattern.
fn length(&index: &usize) -> usize {
    index.wrapping_mul(0x9e37_79b9) / 1024 % 512 + 1
}

fn plain(criterion: &mut Criterion) {
    let (runtime, mut group) = (Runtime::new().unwrap(), criterion.benchmark_group("stream"));
    group.throughput(Throughput::Elements(ITEMS as u64));
    macro_rules! bench {
        ($($method:ident $arguments:tt),* $(,)?) => {$(
            group.bench_function(stringify!($method), |bencher| {
                bencher.iter(|| drain(&runtime, stream::iter(0..ITEMS).$method $arguments));
            });
        )*};
    }
    bench! {
        shuffle(10_000, 0),
        sort_pool(4096, length),
        batch(256),
        batch_by_tokens(16_384, length),
        par_map(Auto, black_box),
        par_map_unordered(Auto, black_box),
        map_async(Auto, async |item| item),
        prefetch(1024),
        prefetch_bytes(1 << 18, length),
    }
}

fn pipeline(criterion: &mut Criterion) {
    let (runtime, mut group) = (Runtime::new().unwrap(), criterion.benchmark_group("pipeline"));
    group.throughput(Throughput::Elements(ITEMS as u64));
    let table = dataset::from_vec((0..ITEMS).collect());
    let weights: Vec<f64> = (0..1000).map(|index| length(&index) as f64).collect();
    // Ending in a batch leaves out the cost of handing each item to the consumer.
    let mut source = |name: &str, source: Pipeline<usize>| {
        let batches = source.batch(256).prefetch(64);
        group.bench_function(name, |bencher| bencher.iter(|| drain(&runtime, batches.fresh())));
    };
    source("sequential", sampler::sequential(ITEMS));
    source("random", sampler::random(ITEMS));
    source("weighted", sampler::weighted(weights, ITEMS));
    macro_rules! bench {
        ($($method:ident $arguments:tt),* $(,)?) => {$(
            let batches = sampler::sequential(ITEMS).$method $arguments.batch(256).prefetch(64);
            group.bench_function(stringify!($method), |bencher| {
                bencher.iter(|| drain(&runtime, batches.fresh()));
            });
        )*};
    }
    bench! {
        map(black_box),
        map_seeded(|_, rng| rng.next_u64()),
        filter(|item| item % 16 > 0),
        flat_map(|item| [item]),
        enumerate(),
        scan(0, |count, _| *count += 1),
        skip_errors(0),
        fetch(table, Auto),
        shuffle(10_000),
        sort_pool(4096, length),
        window(4096, |items, _| items),
        batch_by_tokens(16_384, length),
        batch_sorted(4096, 16_384, length),
        par_map(Auto, black_box),
        map_async(Auto, async |item| item),
        prefetch(1024),
    }
}

#[derive(Clone, Default)]
struct DropRepeats(HashSet<usize>);

impl Stage<usize> for DropRepeats {
    type Out = usize;
    type State = HashSet<usize>;

    fn open(&mut self, _context: &Context, saved: Option<Self::State>) {
        self.0 = saved.unwrap_or_default();
    }

    fn push(&mut self, item: usize, out: &mut Output<usize>) -> Result<(), BoxError> {
        out.extend(self.0.insert(item).then_some(item));
        Ok(())
    }

    fn snapshot(&self) -> Option<Self::State> {
        Some(self.0.clone())
    }
}

/// Dropping repeats, which are one item in ten, beside a bare loop over the same set.
fn large_states(criterion: &mut Criterion) {
    let (runtime, key) = (Runtime::new().unwrap(), |index: usize| index - index / 10);
    for items in [100_000, 1_000_000] {
        let mut group = criterion.benchmark_group(format!("repeats among {items}"));
        group.throughput(Throughput::Elements(items as u64));
        let keys = || sampler::sequential(items).map(key);
        let scanned = keys().scan(HashSet::new(), |seen, item| seen.insert(item).then_some(item));
        for (name, kept) in [
            ("stage", keys().stage(DropRepeats::default())),
            ("scan", scanned.filter_map(|item| item)),
        ] {
            let batches = kept.batch(256).prefetch(64);
            group.bench_function(name, |bencher| bencher.iter(|| drain(&runtime, batches.fresh())));
        }
        group.bench_function("loop", |bencher| {
            bencher.iter(|| {
                let mut seen = HashSet::new();
                (0..items).filter(|&index| seen.insert(key(index))).count()
            });
        });
    }
}

/// Work of about 2 ns a round, which the compiler cannot remove.
fn spin(item: usize, rounds: usize) -> usize {
    (0..black_box(rounds)).fold(item, |state, _| (state ^ state >> 7).wrapping_mul(0x9e37_79b9))
}

fn against_rayon(criterion: &mut Criterion) {
    let runtime = Runtime::new().unwrap();
    for rounds in [0, 250, 2_500, 250_000] {
        let items = 200_000_000 / (rounds + 200);
        let mut group = criterion.benchmark_group(format!("{rounds} rounds"));
        group.throughput(Throughput::Elements(items as u64)).sample_size(10);
        let work = move |item| spin(item, rounds);
        group.bench_function("rayon", |bencher| {
            bencher.iter(|| (0..items).into_par_iter().map(work).collect::<Vec<_>>());
        });
        group.bench_function("stream", |bencher| {
            bencher.iter(|| drain(&runtime, stream::iter(0..items).par_map(Auto, work)));
        });
        let batches = sampler::sequential(items).par_map(Auto, work).batch(256).prefetch(64);
        group.bench_function("pipeline", |bencher| {
            bencher.iter(|| drain(&runtime, batches.fresh()));
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(20);
    targets = plain, pipeline, large_states, against_rayon
}
criterion_main!(benches);
