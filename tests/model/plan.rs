//! Descriptions of pipelines, and how they are drawn at random.
//!
//! To cover a new stage, add it to [`Op`] and [`op`] here, and to the matches in `build` and `model`.

use std::io::Write;
use std::ops::Range;

use batchline::Stop;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::turns::Split;

/// A pipeline of `u64`. Stages with another output fold it back into one, so any can follow any.
#[derive(Clone, Debug)]
pub struct Plan {
    pub head: Head,
    pub ops: Vec<Op>,
}

impl Plan {
    pub fn then(&self, ops: &[Op]) -> Self {
        Self { head: self.head.clone(), ops: [&self.ops, ops].concat() }
    }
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
    /// It is never drawn at random, since a plan has at most one.
    Split(Split),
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

#[derive(Clone, Debug)]
pub struct Recipe {
    /// The weights from each of these draws on, of which the first is 0.
    pub phases: Vec<(u64, [u8; 2])>,
    pub by_tokens: bool,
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

fn limits() -> impl Strategy<Value = Limits> {
    (4..20usize, 1..6usize).prop_map(|(tokens, items)| Limits { tokens, items })
}

/// A stage with one input that goes through it once, and to its end.
pub fn single_op() -> impl Strategy<Value = Op> {
    op(0).prop_filter("one pass", |op| !matches!(op, Op::Take(_) | Op::Epochs(_) | Op::Repeat))
}

/// One whose outputs depend on which items its rank has had.
pub fn stateful_op() -> impl Strategy<Value = Op> {
    let window = (windows(1..9), any::<Index>()).prop_map(|(all, one)| one.get(&all).clone());
    prop_oneof![
    1 => Just(Op::Scan),
    1 => Just(Op::FlatMap),
    1 => (2..8u64).prop_map(|one_in| Op::Filter { one_in }),
    1 => limits().prop_map(Op::BatchByTokens),
    1 => (1..9usize).prop_map(|width| Op::Pack { width, pool: None }),
    4 => window,
    ]
}

/// One of each kind of stage that arranges a window of its input.
pub fn windows(sizes: Range<usize>) -> impl Strategy<Value = [Op; 6]> {
    (sizes, limits()).prop_map(|(size, limits)| {
        [
            Op::Shuffle(size),
            Op::Window(size),
            Op::SortPool(size),
            Op::BatchSorted(size, limits),
            Op::Buckets(size, limits),
            Op::Pack { width: limits.tokens, pool: Some(size) },
        ]
    })
}

/// One that can also work on the samples of a step.
pub fn op_on_samples() -> impl Strategy<Value = Op> {
    prop_oneof![
        Just(Op::Fetch),
        (2..8u64).prop_map(|one_in| Op::TryMap { engine: Engine::Workers, one_in }),
        Just(Op::TrySeeded { parallel: true, one_in: 5 }),
    ]
}

fn op(depth: u32) -> BoxedStrategy<Op> {
    let engine = || prop_oneof![Just(Engine::Inline), Just(Engine::Workers), Just(Engine::Tasks)];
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
    let weights = || [0..4u8, 0..4u8].prop_filter("one has weight", |weights| *weights != [0, 0]);
    let later = prop::collection::btree_map(1..30u64, weights(), 0..3);
    let recipe = (weights(), later, stop, any::<(bool, bool)>()).prop_map(
        |(first, later, stop, (random, by_tokens))| Recipe {
            phases: [(0, first)].into_iter().chain(later).collect(),
            by_tokens,
            stop,
            random,
        },
    );
    prop_oneof![
        18 => single,
        1 => side.clone().prop_map(Op::Chain),
        1 => side.clone().prop_map(Op::Zip),
        2 => (side, recipe).prop_map(|(side, recipe)| Op::Mix(side, recipe)),
    ]
    .boxed()
}
