//! Turns a plan into a real pipeline.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use batchline::Error;
use batchline::dataset::Access;
use batchline::prelude::*;
use batchline::source::{Entry, Opening};
use batchline::storage::Remote;
use futures::{Stream, stream};

use crate::plan::{Corpus, EDGES, Engine, Head, Limits, Op, Plan, Recipe, SOURCES, Side};
use crate::weather::{Shelf, Weather};
use crate::work::{self, fold, length, mix};

/// Everything that may change the speed of a pipeline and never its output.
#[derive(Clone, Debug)]
pub struct Tuning {
    concurrency: Concurrency,
    depth: usize,
    access: Access,
    pub weather: Weather,
    /// Whether files come from a store, and not from the disk.
    pub is_remote: bool,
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
        Self { concurrency, depth, access, weather: Weather::default(), is_remote: false }
    }
}

/// Files that the plan reads are written to `folder`, unless they are there already.
pub fn build(plan: &Plan, tuning: &Tuning, folder: &Path) -> Pipeline<u64> {
    let head = match plan.head {
        Head::Sequential(len) => sampler::sequential(len).map(|index| index as u64),
        Head::Random(len) => sampler::random(len).map(|index| index as u64),
        Head::WithReplacement { len, draws } => {
            sampler::with_replacement(len, draws).map(|index| index as u64)
        }
        Head::FromVec(ref values) => Pipeline::from_vec(values.clone()),
        Head::Source(len) => Pipeline::from_source(Log(len, tuning.weather.clone())),
        Head::Files(ref corpus) => read(corpus, tuning, folder),
    };
    plan.ops.iter().fold(head, |input, op| add(input, op, tuning, folder))
}

fn add(input: Pipeline<u64>, op: &Op, tuning: &Tuning, folder: &Path) -> Pipeline<u64> {
    let Tuning { concurrency, depth, weather, .. } = tuning.clone();
    let side = |Side { plan, seed }: &Side| match seed {
        Some(seed) => build(plan, tuning, folder).seed(*seed),
        None => build(plan, tuning, folder),
    };
    let budget = |Limits { tokens, items }| Budget::tokens(tokens).max_items(items);
    let theirs = weather.clone();
    let length = move |value: &u64| theirs.pass(length(value));
    match *op {
        Op::Fetch => input.map(work::index).fetch(Table::new(work::SAMPLES, tuning), concurrency),
        Op::Map(Engine::Inline) => input.map(move |value| weather.pass(mix(value, 1))),
        Op::Map(Engine::Workers) => {
            input.par_map(concurrency, move |value| weather.pass(mix(value, 1)))
        }
        Op::Map(Engine::Tasks) => input.map_async(concurrency, move |value| {
            let weather = weather.clone();
            async move {
                weather.dawdle(value).await;
                weather.pass(mix(value, 1))
            }
        }),
        Op::TryMap { engine, one_in } => {
            try_map(input, engine, tuning, move |value| Ok(work::check(one_in, value)?))
        }
        Op::Fatal { engine, one_in } => try_map(input, engine, tuning, move |value| {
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
        Op::Filter { one_in } => {
            input.filter(move |&value| weather.pass(!work::picks(one_in, value)))
        }
        Op::FlatMap => input.flat_map(move |value| {
            let weather = weather.clone();
            work::children(value).into_iter().map(move |child| weather.pass(child))
        }),
        Op::Take(n) => input.take(n),
        Op::Skip(n) => input.skip(n),
        Op::Enumerate => input.enumerate().map(|(n, value)| mix(n, value)),
        Op::SkipErrors(budget) => input.skip_errors(budget),
        Op::Scan => input.scan(0, move |state, value| weather.pass(work::accumulate(state, value))),
        Op::Window(size) => input
            .window(size, move |values, rng| weather.pass(work::rework(values, rng.next_u64()))),
        Op::Shuffle(size) => input.shuffle(size),
        Op::SortPool(size) => input.sort_pool(size, length),
        Op::Batch(size) => input.batch(size).map(fold),
        Op::BatchDropLast(size) => input.batch_drop_last(size).map(fold),
        Op::BatchByTokens(limits) => input.batch_by_tokens(budget(limits), length).map(fold),
        Op::BatchSorted(pool, limits) => input.batch_sorted(pool, budget(limits), length).map(fold),
        Op::Buckets(pool, limits) => input
            .batch_by_bucket(pool, Buckets::from_edges(EDGES), budget(limits), length)
            .map(fold),
        Op::Each { size, one_in } => {
            let check = move |value| Ok::<_, BoxError>(work::check(one_in, weather.risk(value)?)?);
            input.batch(size).try_par_map_each(concurrency, check).map(fold)
        }
        Op::Pack { width, pool } => {
            let packing =
                pool.map_or(Packing::concat(width), |pool| Packing::best_fit(width, pool));
            input.map(work::tokens).pack(packing).map(|row| fold(row.ids().into()))
        }
        Op::Prefetch => input.prefetch(depth),
        Op::PrefetchBytes => input.prefetch_bytes(depth * 200, move |value| length(value) * 50),
        Op::Epochs(n) => input.epochs(n),
        Op::Repeat => input.repeat(),
        Op::Chain(ref other) => input.chain(side(other)),
        Op::Zip(ref other) => input.zip(side(other)).map(|(left, right)| mix(left, right)),
        Op::Mix(ref other, Recipe { ref phases, by_tokens, stop, random }) => {
            let both = Mix::new(stop).source(SOURCES[0], phases[0].1[0], input);
            let both = both.source(SOURCES[1], phases[0].1[1], side(other));
            let later = |both: Mix<_>, &(draw, weights): &(_, [u8; 2])| {
                both.phase(draw, SOURCES.into_iter().zip(weights))
            };
            let both = phases[1..].iter().fold(both, later);
            let both = if by_tokens { both.by_tokens(length) } else { both };
            if random { both.random() } else { both }.build()
        }
        Op::Split(split) => split.apply(input),
    }
}

/// Does to each sample of a step what `op` does to an item.
pub fn add_on_samples(input: Pipeline<Step<u64>>, op: &Op, tuning: &Tuning) -> Pipeline<Step<u64>> {
    let Tuning { concurrency, weather, .. } = tuning.clone();
    match *op {
        Op::Fetch => input
            .map(|step| step.map(work::index))
            .fetch(Table::new(work::SAMPLES, tuning), concurrency),
        Op::TryMap { one_in, .. } => input.try_par_map_each(concurrency, move |value| {
            Ok::<_, BoxError>(work::check(one_in, weather.risk(value)?)?)
        }),
        Op::TrySeeded { one_in, .. } => input
            .try_par_map_each_seeded(concurrency, move |value, rng| {
                work::check(one_in, mix(value, rng.next_u64()))
            }),
        _ => unreachable!("{op:?} cannot work on samples"),
    }
}

fn try_map(
    input: Pipeline<u64>,
    engine: Engine,
    Tuning { concurrency, weather, .. }: &Tuning,
    f: impl Fn(u64) -> Result<u64, BoxError> + Copy + Send + Sync + 'static,
) -> Pipeline<u64> {
    let weather = weather.clone();
    match engine {
        Engine::Inline => input.try_map(move |value| f(weather.risk(value)?)),
        Engine::Workers => input.try_par_map(*concurrency, move |value| f(weather.risk(value)?)),
        Engine::Tasks => input.try_map_async(*concurrency, move |value| {
            let weather = weather.clone();
            async move {
                weather.dawdle(value).await;
                f(weather.risk(value)?)
            }
        }),
    }
}

pub struct Table {
    len: usize,
    access: Access,
    weather: Weather,
}

impl Table {
    pub fn new(len: usize, tuning: &Tuning) -> Self {
        Self { len, access: tuning.access, weather: tuning.weather.clone() }
    }
}

impl Dataset for Table {
    type Item = u64;

    fn len(&self) -> usize {
        self.len
    }

    async fn get(&self, index: usize) -> Result<u64, BoxError> {
        if self.access != Access::InMemory {
            self.weather.dawdle(index as u64).await;
        }
        Ok(work::sample(self.weather.risk(index)?)?)
    }

    fn access(&self) -> Access {
        self.access
    }
}

struct Log(u64, Weather);

impl Source for Log {
    type Item = u64;
    type Position = u64;

    fn open(
        &self,
        at: Opening<u64>,
    ) -> impl Stream<Item = Result<Entry<u64, u64>, BoxError>> + Send {
        let (first, salt) = (at.position().copied().unwrap_or(0), at.rng().next_u64());
        futures::StreamExt::then(stream::iter(first..self.0), move |n| async move {
            self.1.dawdle(n).await;
            Ok(match work::entry(salt, self.1.risk(n)?) {
                Ok(value) => Entry::new(value, n + 1),
                Err(bad) => Entry::bad(bad, n + 1),
            })
        })
    }

    fn len(&self) -> Option<u64> {
        Some(self.0)
    }
}

fn read(corpus: &Corpus, tuning: &Tuning, folder: &Path) -> Pipeline<u64> {
    let contents = corpus.files.iter().map(|lines| corpus.content(lines));
    let mut files = if tuning.is_remote {
        let shelf = Shelf(contents.map(Into::into).collect(), tuning.weather.clone());
        let urls = (0..corpus.files.len()).map(|n| format!("shelf://files/{n}"));
        Files::new(urls).remote(Remote::new().store("shelf://files/", shelf).retries(0))
    } else {
        let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(corpus);
        let folder = folder.join(name.to_string());
        if std::fs::create_dir(&folder).is_ok() {
            for (n, content) in contents.enumerate() {
                std::fs::write(folder.join(n.to_string()), content).unwrap();
            }
        }
        Files::from(folder)
    };
    if let Some(shuffle) = corpus.shuffle {
        files = files.shuffle(shuffle);
    }
    if let Some(interleave) = corpus.interleave {
        files = files.interleave(interleave);
    }
    if corpus.json { jsonl(files) } else { lines(files).map(|line| line.parse().unwrap()) }
}
