//! Turns a plan into a real pipeline.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::path::Path;

use batchline::Error;
use batchline::dataset::Access;
use batchline::prelude::*;
use batchline::source::{Entry, Opening};
use futures::{Stream, stream};

use crate::plan::{Corpus, Engine, Head, Limits, Line, Op, Plan, Side};
use crate::work::{self, fold, length, mix};

/// Everything that may change the speed of a pipeline and never its output.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    concurrency: Concurrency,
    depth: usize,
    access: Access,
}

impl Tuning {
    pub const COUNT: usize = 4;

    pub fn nth(n: usize) -> Self {
        let (concurrency, depth, access) = match n % Self::COUNT {
            0 => (Concurrency::from(1).in_flight(1), 1, Access::Single),
            1 => (Concurrency::from(3), 3, Access::Bulk(4)),
            2 => (Concurrency::from(8).in_flight(5), 40, Access::Single),
            _ => (Concurrency::from(Auto), 2, Access::InMemory),
        };
        Self { concurrency, depth, access }
    }
}

/// Files that the plan reads are written to `folder`, unless they are there already.
pub fn build(plan: &Plan, tuning: Tuning, folder: &Path) -> Pipeline<u64> {
    let head = match &plan.head {
        Head::Sequential(len) => sampler::sequential(*len).map(|index| index as u64),
        Head::Random(len) => sampler::random(*len).map(|index| index as u64),
        Head::FromVec(values) => Pipeline::from_vec(values.clone()),
        Head::Source(len) => Pipeline::from_source(Log(*len)),
        Head::Files(corpus) => read(corpus, folder),
    };
    plan.ops.iter().fold(head, |input, op| add(input, op, tuning, folder))
}

fn add(input: Pipeline<u64>, op: &Op, tuning: Tuning, folder: &Path) -> Pipeline<u64> {
    let Tuning { concurrency, depth, access } = tuning;
    let side = |Side { plan, seed }: &Side| match seed {
        Some(seed) => build(plan, tuning, folder).seed(*seed),
        None => build(plan, tuning, folder),
    };
    let budget = |Limits { tokens, items }| Budget::tokens(tokens).max_items(items);
    match *op {
        Op::Fetch => input.map(work::index).fetch(Table(access), concurrency),
        Op::Map(Engine::Inline) => input.map(|value| mix(value, 1)),
        Op::Map(Engine::Workers) => input.par_map(concurrency, |value| mix(value, 1)),
        Op::Map(Engine::Tasks) => input.map_async(concurrency, async |value| {
            dawdle(value).await;
            mix(value, 1)
        }),
        Op::TryMap { engine, one_in } => {
            try_map(input, engine, concurrency, move |value| Ok(work::check(one_in, value)?))
        }
        Op::Fatal { engine, one_in } => try_map(input, engine, concurrency, move |value| {
            Ok(work::check(one_in, value).map_err(Error::fatal)?)
        }),
        Op::Seeded { parallel: false } => input.map_seeded(|value, rng| mix(value, rng.next_u64())),
        Op::Seeded { parallel: true } => {
            input.par_map_seeded(concurrency, |value, rng| mix(value, rng.next_u64()))
        }
        Op::TrySeeded { parallel: false, one_in } => {
            input.try_map_seeded(move |value, rng| work::check(one_in, mix(value, rng.next_u64())))
        }
        Op::TrySeeded { parallel: true, one_in } => input
            .try_par_map_seeded(concurrency, move |value, rng| {
                work::check(one_in, mix(value, rng.next_u64()))
            }),
        Op::Filter { one_in } => input.filter(move |&value| !work::picks(one_in, value)),
        Op::FlatMap => input.flat_map(work::children),
        Op::Take(n) => input.take(n),
        Op::Skip(n) => input.skip(n),
        Op::Enumerate => input.enumerate().map(|(n, value)| mix(n, value)),
        Op::SkipErrors(budget) => input.skip_errors(budget),
        Op::Scan => input.scan(0, work::accumulate),
        Op::Window(size) => input.window(size, |values, rng| work::rework(values, rng.next_u64())),
        Op::Shuffle(size) => input.shuffle(size),
        Op::SortPool(size) => input.sort_pool(size, length),
        Op::Batch(size) => input.batch(size).map(fold),
        Op::BatchDropLast(size) => input.batch_drop_last(size).map(fold),
        Op::BatchByTokens(limits) => input.batch_by_tokens(budget(limits), length).map(fold),
        Op::BatchSorted(pool, limits) => input.batch_sorted(pool, budget(limits), length).map(fold),
        Op::Prefetch => input.prefetch(depth),
        Op::PrefetchBytes => input.prefetch_bytes(depth * 200, |value| length(value) * 50),
        Op::Epochs(n) => input.epochs(n),
        Op::Repeat => input.repeat(),
        Op::Chain(ref other) => input.chain(side(other)),
        Op::Zip(ref other) => input.zip(side(other)).map(|(left, right)| mix(left, right)),
    }
}

fn try_map(
    input: Pipeline<u64>,
    engine: Engine,
    concurrency: Concurrency,
    f: impl Fn(u64) -> Result<u64, BoxError> + Copy + Send + Sync + 'static,
) -> Pipeline<u64> {
    match engine {
        Engine::Inline => input.try_map(f),
        Engine::Workers => input.try_par_map(concurrency, f),
        Engine::Tasks => input.try_map_async(concurrency, move |value| async move {
            dawdle(value).await;
            f(value)
        }),
    }
}

/// Makes futures finish out of order, without a clock.
async fn dawdle(value: u64) {
    for _ in 0..value % 3 {
        tokio::task::yield_now().await;
    }
}

struct Table(Access);

impl Dataset for Table {
    type Item = u64;

    fn len(&self) -> usize {
        work::SAMPLES
    }

    async fn get(&self, index: usize) -> Result<u64, BoxError> {
        if self.0 != Access::InMemory {
            dawdle(index as u64).await;
        }
        Ok(work::sample(index)?)
    }

    fn access(&self) -> Access {
        self.0
    }
}

struct Log(u64);

impl Source for Log {
    type Item = u64;
    type Position = u64;

    fn open(
        &self,
        at: Opening<u64>,
    ) -> impl Stream<Item = Result<Entry<u64, u64>, BoxError>> + Send {
        let (first, salt) = (at.position().copied().unwrap_or(0), at.rng().next_u64());
        futures::StreamExt::then(stream::iter(first..self.0), move |n| async move {
            dawdle(n).await;
            Ok(match work::entry(salt, n) {
                Ok(value) => Entry::new(value, n + 1),
                Err(bad) => Entry::bad(bad, n + 1),
            })
        })
    }

    fn len(&self) -> Option<u64> {
        Some(self.0)
    }
}

fn read(corpus: &Corpus, folder: &Path) -> Pipeline<u64> {
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(corpus);
    let folder = folder.join(name.to_string());
    if std::fs::create_dir(&folder).is_ok() {
        for (n, lines) in corpus.files.iter().enumerate() {
            std::fs::write(folder.join(n.to_string()), content(lines, corpus.gzip)).unwrap();
        }
    }
    let mut files = Files::from(folder);
    if let Some(shuffle) = corpus.shuffle {
        files = files.shuffle(shuffle);
    }
    if let Some(interleave) = corpus.interleave {
        files = files.interleave(interleave);
    }
    if corpus.json { jsonl(files) } else { lines(files).map(|line| line.parse().unwrap()) }
}

fn content(lines: &[Line], gzip: bool) -> Vec<u8> {
    let spell = |line: &Line| match line {
        Line::Number(number) => format!("{number}\n").into_bytes(),
        Line::Blank => b"\n".to_vec(),
        Line::Malformed => b"neither JSON nor UTF-8 \xff\n".to_vec(),
    };
    let plain: Vec<u8> = lines.iter().flat_map(spell).collect();
    if !gzip {
        return plain;
    }
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&plain).unwrap();
    encoder.finish().unwrap()
}
