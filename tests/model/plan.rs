//! Descriptions of pipelines, and how they are drawn at random.
//!
//! To cover a new stage, add it to [`Op`] and [`op`] here, and to the matches in `build` and `model`.

use std::io::Write;

use batchline::Stop;
use proptest::collection::vec;
use proptest::prelude::*;

/// A pipeline of `u64`. Stages with another output fold it back into one, so any can follow any.
#[derive(Clone, Debug)]
pub struct Plan {
    pub head: Head,
    pub ops: Vec<Op>,
}

#[derive(Clone, Debug)]
pub enum Head {
    Sequential(usize),
    Random(usize),
    WithReplacement { len: usize, draws: usize },
    FromVec(Vec<u64>),
    Source(u64),
    Files(Corpus),
}

#[derive(Clone, Debug, Hash)]
pub struct Corpus {
    pub files: Vec<Vec<Line>>,
    pub json: bool,
    pub gzip: bool,
    pub shuffle: Option<bool>,
    pub interleave: Option<usize>,
}

impl Corpus {
    /// The bytes of the file with these lines.
    pub fn content(&self, lines: &[Line]) -> Vec<u8> {
        let spell = |line: &Line| match line {
            Line::Number(number) => format!("{number}\n").into_bytes(),
            Line::Blank => b"\n".to_vec(),
            Line::Malformed => b"neither JSON nor UTF-8 \xff\n".to_vec(),
        };
        let plain: Vec<u8> = lines.iter().flat_map(spell).collect();
        if !self.gzip {
            return plain;
        }
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&plain).unwrap();
        encoder.finish().unwrap()
    }
}

#[derive(Clone, Copy, Debug, Hash)]
pub enum Line {
    Number(u64),
    Blank,
    Malformed,
}

/// A number called `one_in` picks about that share of the items, by their value.
#[derive(Clone, Debug)]
pub enum Op {
    Fetch,
    Map(Engine),
    TryMap {
        engine: Engine,
        one_in: u64,
    },
    Fatal {
        engine: Engine,
        one_in: u64,
    },
    Seeded {
        parallel: bool,
    },
    TrySeeded {
        parallel: bool,
        one_in: u64,
    },
    Filter {
        one_in: u64,
    },
    FlatMap,
    Take(u64),
    Skip(u64),
    Enumerate,
    SkipErrors(u64),
    Scan,
    Window(usize),
    Shuffle(usize),
    SortPool(usize),
    Batch(usize),
    BatchDropLast(usize),
    BatchByTokens(Limits),
    BatchSorted(usize, Limits),
    Buckets(usize, Limits),
    /// A batch of this size, whose samples are checked one by one.
    Each {
        size: usize,
        one_in: u64,
    },
    Pack {
        width: usize,
        pool: Option<usize>,
    },
    Prefetch,
    PrefetchBytes,
    Epochs(u64),
    Repeat,
    Chain(Side),
    Zip(Side),
    /// Of all that is before it, and the side.
    Mix(Side, Recipe),
}

/// Where a map runs.
#[derive(Clone, Copy, Debug)]
pub enum Engine {
    Inline,
    Workers,
    Tasks,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub tokens: usize,
    pub items: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub weights: [u8; 2],
    pub stop: Stop,
    pub random: bool,
}

pub const SOURCES: [&str; 2] = ["left", "right"];
pub const EDGES: [usize; 2] = [2, 4];

/// The second input of a `chain`, `zip` or mix, perhaps with a seed of its own.
#[derive(Clone, Debug)]
pub struct Side {
    pub plan: Plan,
    pub seed: Option<u64>,
}

/// Plans whose second inputs nest `depth` deep.
pub fn plan(depth: u32) -> BoxedStrategy<Plan> {
    let most = 2 + 3 * depth as usize;
    (head(), vec(op(depth), 0..=most)).prop_map(|(head, ops)| Plan { head, ops }).boxed()
}

fn head() -> impl Strategy<Value = Head> {
    prop_oneof![
        (0..30usize).prop_map(Head::Sequential),
        (0..30usize).prop_map(Head::Random),
        (1..9usize, 0..30usize).prop_map(|(len, draws)| Head::WithReplacement { len, draws }),
        vec(0..1000u64, 0..30).prop_map(Head::FromVec),
        (0..30u64).prop_map(Head::Source),
        corpus().prop_map(Head::Files),
    ]
}

fn corpus() -> impl Strategy<Value = Corpus> {
    let line = prop_oneof![
        8 => (0..1000u64).prop_map(Line::Number),
        1 => Just(Line::Blank),
        1 => Just(Line::Malformed),
    ];
    let files = vec(vec(line, 0..10), 1..5);
    (files, any::<(bool, bool, Option<bool>)>(), proptest::option::of(1..4usize)).prop_map(
        |(files, (json, gzip, shuffle), interleave)| Corpus {
            files,
            json,
            gzip,
            shuffle,
            interleave,
        },
    )
}

fn op(depth: u32) -> BoxedStrategy<Op> {
    let engine = || prop_oneof![Just(Engine::Inline), Just(Engine::Workers), Just(Engine::Tasks)];
    let limits = || (4..20usize, 1..6usize).prop_map(|(tokens, items)| Limits { tokens, items });
    let single = prop_oneof![
        Just(Op::Fetch),
        engine().prop_map(Op::Map),
        (engine(), 1..8u64).prop_map(|(engine, one_in)| Op::TryMap { engine, one_in }),
        (engine(), 15..60u64).prop_map(|(engine, one_in)| Op::Fatal { engine, one_in }),
        any::<bool>().prop_map(|parallel| Op::Seeded { parallel }),
        any::<bool>().prop_map(|parallel| Op::TrySeeded { parallel, one_in: 5 }),
        (1..8u64).prop_map(|one_in| Op::Filter { one_in }),
        Just(Op::FlatMap),
        (0..25u64).prop_map(Op::Take),
        (0..6u64).prop_map(Op::Skip),
        Just(Op::Enumerate),
        (0..5u64).prop_map(Op::SkipErrors),
        Just(Op::SkipErrors(u64::MAX)),
        Just(Op::Scan),
        (1..7usize).prop_map(Op::Window),
        (1..12usize).prop_map(Op::Shuffle),
        (1..12usize).prop_map(Op::SortPool),
        (1..5usize).prop_map(Op::Batch),
        (1..5usize).prop_map(Op::BatchDropLast),
        limits().prop_map(Op::BatchByTokens),
        (1..12usize, limits()).prop_map(|(pool, limits)| Op::BatchSorted(pool, limits)),
        (1..12usize, limits()).prop_map(|(pool, limits)| Op::Buckets(pool, limits)),
        (1..5usize, 1..8u64).prop_map(|(size, one_in)| Op::Each { size, one_in }),
        (1..9usize, proptest::option::of(1..9usize))
            .prop_map(|(width, pool)| Op::Pack { width, pool }),
        Just(Op::Prefetch),
        Just(Op::PrefetchBytes),
        (0..5u64).prop_map(Op::Epochs),
        Just(Op::Repeat),
    ];
    let Some(depth) = depth.checked_sub(1) else { return single.boxed() };
    let side = (plan(depth), proptest::option::of(0..4u64));
    let side = side.prop_map(|(plan, seed)| Side { plan, seed }).boxed();
    let stop = prop_oneof![Just(Stop::FirstEnds), Just(Stop::AllEnd), Just(Stop::Never)];
    let recipe = ([1..4u8, 1..4u8], stop, any::<bool>())
        .prop_map(|(weights, stop, random)| Recipe { weights, stop, random });
    prop_oneof![
        18 => single,
        1 => side.clone().prop_map(Op::Chain),
        1 => side.clone().prop_map(Op::Zip),
        1 => (side, recipe).prop_map(|(side, recipe)| Op::Mix(side, recipe)),
    ]
    .boxed()
}
