//! Samplers, and the stages that take any item.

use batchline::prelude::*;
use batchline::reader::RandomData;
use batchline::sampler::{CandidateSampler, random, sequential};
use batchline::source::{Entry, Opening};
use batchline::stage::{Context, Output, Stage};
use futures::{Stream, stream};

use super::{Cases, Ranks};

pub fn add(cases: &mut Cases) {
    samplers(cases);
    draws(cases);
    counters(cases);
    windows(cases);
    mixes(cases);
    ranks(cases);
    custom(cases);
    cases.add("many stages", many_stages());
}

/// Gives each item with the one before it and a draw, and at the end the last alone.
#[derive(Clone, Default)]
struct Pairs {
    context: Option<Context>,
    last: Option<usize>,
}

impl Stage<usize> for Pairs {
    type Out = (Option<usize>, usize, u64);
    type State = ();

    fn open(&mut self, context: &Context, _saved: Option<()>) {
        self.context = Some(context.clone());
    }

    fn push(&mut self, item: usize, out: &mut Output<Self::Out>) -> Result<(), BoxError> {
        let draw = self.context.as_ref().unwrap().rng(item as u64).next_u64();
        out.extend(vec![(self.last.replace(item), item, draw); 2]);
        Ok(())
    }

    fn flush(&mut self, out: &mut Output<Self::Out>) -> Result<(), BoxError> {
        out.extend(self.last.take().map(|last| (None, last, 0)));
        Ok(())
    }

    fn snapshot(&self) -> Option<()> {
        Some(())
    }

    fn held(&self) -> usize {
        self.last.iter().count()
    }
}

fn custom(cases: &mut Cases) {
    let pairs = random(8).stage(Pairs::default()).map_seeded(|pair, rng| (pair, rng.next_u64()));
    cases.split("stage", Ranks::InTurn, pairs.deal(Tail::Uneven));
    let counts = random(12).scan(vec![0u8; 200], |counts, n| {
        counts[n % 3] += 1;
        counts[n % 3]
    });
    cases.split("scan, with a large state", Ranks::InTurn, counts.deal(Tail::Drop));
}

fn samplers(cases: &mut Cases) {
    let weights = [1.0, 0.0, 2.5, 4.0, 0.5, 3.0, 3.0];
    let keys = || Vec::from_iter((0..12).map(|id| id % 3));
    cases.add("sequential", sequential(3..12));
    cases.add("sequential, of a list", sequential(vec![7, 3, 3, 9, 0, 4]));
    cases.add("random", random(12));
    cases.add("random, in a later epoch", random(12).epoch(3));
    cases.add("random, of many", random(3_000_000_000).take(6));
    cases.add("random, of a split", random(sampler::split(20, 0.5, 7).unwrap().0));
    cases.add("with_replacement", sampler::with_replacement(10, 12));
    cases.add("weighted", sampler::weighted(weights, 12));
    cases.add("weighted_without_replacement", sampler::weighted_without_replacement(weights, 6));
    cases.add("sorted", sampler::sorted(random(12), 5, keys()));
    cases.add(
        "sorted_by",
        sampler::sorted_by(random(12), 5, dataset::from_vec(keys()), 2, |key| *key),
    );
    cases.add("from_vec", Pipeline::from_vec(keys()));
    cases.add("fetch", random(12).fetch(dataset::from_vec(keys()), 2));
    cases.add("source", Pipeline::from_source(Rolls).epochs(2));

    let zipf = CandidateSampler::log_uniform(1000).unwrap();
    let uniform = CandidateSampler::uniform(1000).unwrap();
    let weighted = CandidateSampler::from_weights_with_power(weights, 0.75).unwrap();
    cases.add("uniform candidates", uniform.pipeline().take(12));
    cases.add("log-uniform candidates", zipf.pipeline().take(12));
    cases.add("weighted candidates", weighted.pipeline().take(12));
    cases.add(
        "candidates among many",
        CandidateSampler::uniform(1 << 40).unwrap().pipeline().take(6),
    );
    let rare = CandidateSampler::from_weights([1.0, 1e-9, 2e-9, 3e-9]).unwrap();
    for (name, classes) in
        [("sample_distinct", zipf.clone()), ("sample_distinct, of rare classes", rare)]
    {
        let drawn = sequential(4).try_map_seeded(move |_, rng| classes.sample_distinct(3, rng));
        cases.add(name, drawn.map(|drawn| (drawn.classes().to_vec(), drawn.tries())));
    }
    let own = sequential(8).batch(2).with_negatives(&zipf, 2, |&id| [id]);
    let shared = sequential(8).batch(2).with_shared_negatives(&zipf, 3, |&id| [id]);
    cases.add("with_negatives", own.map(|(_, drawn)| drawn.sampled().to_vec()));
    cases.add("with_shared_negatives", shared.map(|(_, drawn)| drawn.sampled().to_vec()));
    let tensors = RandomData::new([[1, 2]], -1.0, 1.0).unwrap().pipeline().take(4);
    cases.add("random data", tensors.try_map(|mut tensors| tensors.remove(0).into_values::<f32>()));
}

/// Six numbers from the source's own generator.
struct Rolls;

impl Source for Rolls {
    type Item = usize;
    type Position = usize;

    fn open(
        &self,
        at: Opening<usize>,
    ) -> impl Stream<Item = Result<Entry<usize, usize>, BoxError>> + Send {
        let (mut rng, given) = (at.rng(), at.position().copied().unwrap_or(0));
        stream::iter((1..=6).map(move |after| Ok(Entry::new(rng.below(1000), after))).skip(given))
    }

    fn identity(&self) -> String {
        "six rolls".into()
    }
}

fn draws(cases: &mut Cases) {
    let twice = sequential(6).map_seeded(|_, rng| rng.below(1000));
    cases.add("map_seeded, twice", twice.map_seeded(|first, rng| (first, rng.uniform())));
    cases.add("par_map_seeded", random(4).epochs(2).par_map_seeded(2, |_, rng| rng.next_u64()));
    cases.add(
        "par_map_each_seeded",
        random(9).batch(2).par_map_each_seeded(2, |_, rng| rng.below(1000)),
    );
    cases.add(
        "a draw for each of a list",
        random(vec![4, 4, 4, 9]).map_seeded(|_, rng| rng.below(1000)),
    );
    cases.add("a draw for each batch", random(9).batch(2).map_seeded(|_, rng| rng.below(1000)));
    cases.add(
        "a draw for each child",
        random(3).flat_map(|id| [id; 3]).map_seeded(|_, rng| rng.below(1000)),
    );
    cases.add(
        "a draw for each repeat",
        sampler::with_replacement(2, 8).map_seeded(|_, rng| rng.below(1000)),
    );
}

fn with_bad(len: usize) -> Pipeline<usize> {
    sequential(len).try_map(|id| if id % 5 == 1 { Err("bad") } else { Ok(id) })
}

fn counters(cases: &mut Cases) {
    cases.add("skip, take and enumerate", sequential(20).skip(3).take(9).enumerate());
    let overlapped =
        random(9).par_map(2, |id| id + 1).map_async(2, async |id| id * 2).inspect(|_| {});
    cases.add(
        "par_map, map_async, inspect and prefetch",
        overlapped.prefetch(2).prefetch_bytes(9, |_| 4),
    );
    cases.add("filter", sequential(12).filter(|id| id % 3 > 0));
    cases.add("filter_map", sequential(12).filter_map(|id| id.checked_sub(4)));
    cases.add("flat_map", sequential(5).flat_map(|id| 0..id));
    cases.add("flatten", sequential(10).batch(3).flatten());
    cases.add("scan", sequential(9).scan(0, |last, id| std::mem::replace(last, id * id)));
    let rising = random(9)
        .try_scan(0, |last, id| (std::mem::replace(last, id) < id).then_some(id).ok_or("lower"));
    cases.add("try_scan", rising.chain(sequential(1)));
    cases.add("skip_errors", with_bad(12).skip_errors(5));
    cases.add("chain", random(5).chain(random(5)));
    cases.add("zip", random(7).zip(random(9)));
    cases.add("epochs", random(4).epochs(3));
    cases.add("repeat, in a later epoch", random(4).repeat().repeat().take(12).epoch(1));
    cases.add("repeat, from a bad record", with_bad(4).skip(1).repeat().take(8));
    cases.add("repeat", random(4).repeat().take(12));
}

fn windows(cases: &mut Cases) {
    let len = |id: &usize| 1 + id % 5;
    let document = |id: usize| vec![id as u32; 1 + id * 3 % 7];
    let pack = |packing| sequential(12).map(document).pack(packing).map(|row| row.ids().to_vec());
    cases.add("batch", with_bad(14).batch(3));
    cases.add("batch_drop_last", sequential(14).batch_drop_last(3));
    cases.add("batch_by_tokens", sequential(14).batch_by_tokens(8, len));
    cases.add("batch_sorted", with_bad(20).batch_sorted(9, 8, len));
    cases.add("shuffle", with_bad(14).shuffle(6).shuffle(4));
    cases.add("shuffle, of a large window", sequential(3000).shuffle(2000).take(9));
    cases.add("try_shuffle", sequential(14).try_shuffle(6, 7).epochs(2));
    cases.add("sort_pool", sequential(14).sort_pool(6, len));
    let window = sequential(14).window(6, |mut ids, rng| {
        rng.shuffle(&mut ids);
        ids
    });
    cases.add("window", window);
    cases.add(
        "buckets with edges",
        sequential(24).batch_by_bucket(16, Buckets::from_edges([2, 4]), 8, len),
    );
    cases.add(
        "estimated buckets",
        sequential(24).batch_by_bucket(16, Buckets::estimated(2).in_runs_of(2), 8, len),
    );
    cases.add("pack, by concatenation", pack(Packing::concat(5)));
    cases.add("pack, by best fit", pack(Packing::best_fit(5, 7)));
    let rows = sequential(12).map(document).pack(Packing::concat(5));
    cases.add("a draw for each packed row", rows.map_seeded(|_, rng| rng.below(1000)));
    cases.add("pack, truncating", pack(Packing::concat(5).overflow(Overflow::Truncate)));
    cases.add("pack, refusing", pack(Packing::best_fit(5, 7).overflow(Overflow::Refuse)));
}

fn mixes(cases: &mut Cases) {
    let mix = |stop| Mix::new(stop).source("a", 2, random(8)).source("b", 1, random(100..105));
    cases.add("mix, until the first ends", mix(Stop::FirstEnds).build());
    cases.add("mix, until all end", mix(Stop::AllEnd).random().build());
    cases.add("mix, in phases", mix(Stop::Never).phase(6, [("a", 1), ("b", 3)]).build().take(18));
    cases.add("mix, by tokens", mix(Stop::Never).by_tokens(|id| 1 + id % 4).build().take(18));
    cases.add(
        "a draw in a mix",
        mix(Stop::Never).build().map_seeded(|_, rng| rng.below(1000)).take(18),
    );
    cases.add(
        "a draw after a mix",
        mix(Stop::Never).build().zip(random(9)).map_seeded(|_, rng| rng.below(1000)),
    );
    cases.add("interleave", Pipeline::interleave([random(3), random(10..16)]));
}

fn ranks(cases: &mut Cases) {
    cases.split("shard, dropping", Ranks::Sharing, random(27).batch(4).shard(Tail::Drop));
    cases.split("shard, padding", Ranks::Sharing, random(27).batch(4).shard(Tail::Pad));
    cases.split("shard, unevenly", Ranks::Sharing, random(27).batch(4).shard(Tail::Uneven));
    cases.split("deal, dropping", Ranks::InTurn, random(13).deal(Tail::Drop));
    cases.split("deal, padding", Ranks::InTurn, random(13).deal(Tail::Pad));
    cases.split("deal, unevenly", Ranks::InTurn, random(13).deal(Tail::Uneven));
    let steps = random(40).map(|id| id as u32).shuffle(3).distribute(GlobalBatch::new(6).lanes(3));
    cases.split(
        "distribute",
        Ranks::Sharing,
        steps.map(|step| (step.number(), step.into_samples())),
    );
    let steps = random(40).distribute(6).par_map_each_seeded(Auto, |id, rng| (id, rng.below(99)));
    cases.split("distribute, of indices", Ranks::Sharing, steps.map(Step::into_rows));
    cases.split("lanes", Ranks::InTurn, random(15).shuffle(3).lanes(Lanes::uneven(4)));
    cases.split(
        "lanes, of a source",
        Ranks::InTurn,
        Pipeline::from_source(Rolls).epochs(2).lanes(Lanes::uneven(2)),
    );
    let mix = Mix::new(Stop::Never).source("a", 2, random(8)).source("b", 1, random(100..108));
    cases.split(
        "lanes, of a mix",
        Ranks::InTurn,
        mix.random().build().take(5).lanes(Lanes::uneven(4)),
    );
}

fn many_stages() -> Pipeline<(u64, Vec<usize>)> {
    sequential(3)
        .chain(with_bad(40))
        .skip_errors(50)
        .zip(random(50).skip(1))
        .zip(random(11).shuffle(4).epochs(9))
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
}
