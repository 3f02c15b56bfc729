//! What a plan should give, worked out one stage after another on vectors.

use std::collections::VecDeque;

use batchline::ErrorKind;

use crate::chance::{Draws, Lineage, permutation};
use crate::plan::{Corpus, Head, Limits, Line, Op, Plan, Side};
use crate::work::{self, Bad, fold, length, mix};

/// How many items of each stage are worked out, since some have no end.
const HORIZON: usize = 60;

#[derive(Clone)]
pub struct Item {
    /// A bad record holds the value of the user's error, unless it is the library's own.
    pub value: Result<u64, Option<u64>>,
    pub from: Lineage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    Finished,
    Failed(ErrorKind),
    /// The model stopped here, and does not know what follows.
    Unknown,
}

pub struct Output {
    pub items: Vec<Item>,
    pub end: End,
}

impl Output {
    pub fn cut(mut self, len: usize) -> Self {
        if self.items.len() > len {
            self.items.truncate(len);
            self.end = End::Unknown;
        }
        self
    }

    /// Replaces each item with any number, until `f` fails.
    fn each(self, mut f: impl FnMut(Item) -> Result<Vec<Item>, ErrorKind>) -> Self {
        let mut items = Vec::new();
        for item in self.items {
            match f(item) {
                Ok(outputs) => items.extend(outputs),
                Err(kind) => return Self { items, end: End::Failed(kind) },
            }
        }
        Self { items, end: self.end }
    }

    /// Maps the good items.
    fn map(mut self, mut f: impl FnMut(u64, Lineage) -> Result<u64, Bad>) -> Self {
        for Item { value, from } in &mut self.items {
            *value = value.and_then(|value| f(value, *from).map_err(|Bad(value)| Some(value)));
        }
        self
    }

    /// Replaces each window, given its number. A short one counts only at the real end.
    fn windows(self, size: usize, f: impl Fn(Vec<Item>, u64) -> Vec<Item>) -> Self {
        let windows = self.items.chunks(size);
        let windows = windows.filter(|window| window.len() == size || self.end == End::Finished);
        let items = windows.zip(0..).flat_map(|(window, n)| f(window.to_vec(), n)).collect();
        Self { items, end: self.end }
    }

    fn append(&mut self, other: Self) {
        self.items.extend(other.items);
        self.end = other.end;
    }
}

#[derive(Clone, Copy)]
pub struct Context {
    pub seed: u64,
    pub epoch: u64,
    /// Whether readers see a shuffle downstream, with no stage in between that needs their order.
    pub shuffled: bool,
}

pub fn model(plan: &Plan, context: Context) -> Output {
    run(&plan.head, &plan.ops, context)
}

fn run(head: &Head, ops: &[Op], context: Context) -> Output {
    let Some((op, before)) = ops.split_last() else {
        return Output { items: read(head, context), end: End::Finished };
    };
    let Context { seed, epoch, .. } = context;
    let context = Context { shuffled: is_shuffled(op, context.shuffled), ..context };
    let pass = |epoch| run(head, before, Context { epoch, ..context });
    let input = || pass(epoch);
    let side = |Side { plan, seed: own }: &Side| {
        let mut output = model(plan, Context { seed: own.unwrap_or(seed), ..context });
        let sources = 1 + count(before, &|op| matches!(op, Op::Chain(_) | Op::Zip(_)));
        output.items.iter_mut().for_each(|item| item.from = item.from.salted(sources));
        output
    };
    let label = (purpose(op), count(before, &|earlier| purpose(earlier) == purpose(op)));
    let for_window = |n| Draws::new(seed, epoch, label, n);
    let for_item = |from: Lineage| Draws::new(seed, from.epoch, label, from.subject()).word();

    let output = match *op {
        Op::Prefetch | Op::PrefetchBytes => input(),
        Op::Fetch => input().map(|value, _| work::sample(work::index(value))),
        Op::Map(_) => input().map(|value, _| Ok(mix(value, 1))),
        Op::TryMap { one_in, .. } => input().map(|value, _| work::check(one_in, value)),
        Op::Fatal { one_in, .. } => input().each(|item| match item.value {
            Ok(value) => match work::check(one_in, value) {
                Ok(value) => Ok(vec![Item { value: Ok(value), ..item }]),
                Err(_) => Err(ErrorKind::Environment),
            },
            Err(_) => Ok(vec![item]),
        }),
        Op::Seeded { .. } => input().map(|value, from| Ok(mix(value, for_item(from)))),
        Op::TrySeeded { one_in, .. } => {
            input().map(|value, from| work::check(one_in, mix(value, for_item(from))))
        }
        Op::Filter { one_in } => {
            let mut output = input();
            output.items.retain(|item| !item.value.is_ok_and(|value| work::picks(one_in, value)));
            output
        }
        Op::FlatMap => input().each(|item| match item.value {
            Ok(value) => Ok(parts(work::children(value), item.from)),
            Err(_) => Ok(vec![item]),
        }),
        Op::Take(n) => match input().cut(n as usize) {
            Output { items, .. } if items.len() == n as usize => {
                Output { items, end: End::Finished }
            }
            short => short,
        },
        Op::Skip(n) => {
            let Output { items, end } = input();
            Output { items: items.into_iter().skip(n as usize).collect(), end }
        }
        Op::Enumerate => {
            let mut output = input();
            for (item, n) in output.items.iter_mut().zip(0..) {
                item.value = item.value.map(|value| mix(n, value));
            }
            output
        }
        Op::SkipErrors(mut budget) => input().each(|item| {
            if item.value.is_ok() {
                return Ok(vec![item]);
            }
            budget = budget.checked_sub(1).ok_or(ErrorKind::TooManyErrors)?;
            Ok(Vec::new())
        }),
        Op::Scan => {
            let mut state = 0;
            input().map(|value, _| Ok(work::accumulate(&mut state, value)))
        }
        Op::Window(size) => input().windows(size, |window, n| {
            gather(window, |values, from| parts(work::rework(values, for_window(n).word()), from))
        }),
        Op::Shuffle(size) => input().windows(size, |mut window, n| {
            for_window(n).shuffle(&mut window);
            window
        }),
        Op::SortPool(size) => input().windows(size, |window, _| sorted(window)),
        Op::Batch(size) => input().windows(size, |window, _| batch(window)),
        Op::BatchDropLast(size) => input().windows(size, |window, _| match window.len() == size {
            true => batch(window),
            false => gather(window, |_, _| Vec::new()),
        }),
        Op::BatchByTokens(limits) => {
            let Output { items, end } = input();
            let runs = runs(refuse_long(items, limits), limits, end == End::Finished);
            Output { items: runs.into_iter().flat_map(batch).collect(), end }
        }
        Op::BatchSorted(pool, limits) => input().windows(pool, |window, n| {
            let (good, bad) = split(sorted(refuse_long(window, limits)));
            let mut batches: Vec<_> =
                runs(good, limits, true).into_iter().flat_map(batch).collect();
            for_window(n).shuffle(&mut batches);
            [bad, batches].concat()
        }),
        Op::Epochs(n) => passes((0..n).map(|k| pass(epoch.wrapping_mul(n).wrapping_add(k)))),
        Op::Repeat => passes((0..).map(|k| match pass(epoch.rotate_left(32).wrapping_add(k)) {
            Output { items, end: End::Finished } if items.is_empty() => {
                Output { items, end: End::Failed(ErrorKind::Setup) }
            }
            output => output,
        })),
        Op::Chain(ref other) => passes([input(), side(other)]),
        Op::Zip(ref other) => zip(input(), side(other)),
    };
    output.cut(HORIZON)
}

fn purpose(op: &Op) -> &'static str {
    match op {
        Op::Seeded { .. } | Op::TrySeeded { .. } => "map",
        Op::Window(_) => "window",
        Op::Shuffle(_) => "shuffle",
        Op::BatchSorted(..) => "batch_sorted",
        _ => "",
    }
}

fn is_shuffled(op: &Op, downstream: bool) -> bool {
    match op {
        Op::Shuffle(_) => true,
        Op::Take(_) | Op::Skip(_) | Op::Enumerate | Op::Scan | Op::Zip(_) => false,
        Op::Window(_) | Op::SortPool(_) | Op::Batch(_) | Op::BatchDropLast(_) => false,
        Op::BatchByTokens(_) | Op::BatchSorted(..) => false,
        _ => downstream,
    }
}

/// How many stages match, those of second inputs included.
fn count(ops: &[Op], matches: &dyn Fn(&Op) -> bool) -> u64 {
    let nested = |op: &Op| match op {
        Op::Chain(side) | Op::Zip(side) => count(&side.plan.ops, matches),
        _ => 0,
    };
    ops.iter().map(|op| u64::from(matches(op)) + nested(op)).sum()
}

fn read(head: &Head, context: Context) -> Vec<Item> {
    let Context { seed, epoch, .. } = context;
    let item = |record, value| Item { value, from: Lineage::new(epoch, record) };
    let index = |index: usize| item(index as u64, Ok(index as u64));
    match head {
        Head::Sequential(len) => (0..*len).map(index).collect(),
        Head::Random(len) => permutation(*len, seed, epoch).into_iter().map(index).collect(),
        Head::FromVec(values) => (0..).zip(values).map(|(n, &value)| item(n, Ok(value))).collect(),
        Head::Source(len) => {
            let salt = Draws::new(seed, epoch, ("source", 0), 0).word();
            (0..*len).map(|n| item(n, work::entry(salt, n).map_err(|bad| Some(bad.0)))).collect()
        }
        Head::Files(corpus) => interleave(corpus, context),
    }
}

fn interleave(corpus: &Corpus, Context { seed, epoch, shuffled }: Context) -> Vec<Item> {
    let records = |(lines, file): (&Vec<Line>, u64)| -> VecDeque<Item> {
        let record = |(line, number): (&Line, u64)| {
            let value = match *line {
                Line::Number(value) => Ok(value),
                Line::Malformed => Err(None),
                Line::Blank => return None,
            };
            Some(Item { value, from: Lineage { file, ..Lineage::new(epoch, number) } })
        };
        lines.iter().zip(1..).filter_map(record).collect()
    };
    let mut files: Vec<_> = corpus.files.iter().zip(0..).map(records).collect();
    let shuffled = corpus.shuffle.unwrap_or(shuffled);
    if shuffled {
        Draws::new(seed, epoch, ("files", 0), 0).shuffle(&mut files);
    }
    let mut waiting = files.into_iter();
    let width = corpus.interleave.unwrap_or(if shuffled { 16 } else { 1 });
    let mut round: VecDeque<_> = waiting.by_ref().take(width).collect();
    let mut items = Vec::new();
    while let Some(mut file) = round.pop_front() {
        if let Some(item) = file.pop_front() {
            items.push(item);
            round.push_back(file);
        } else if let Some(next) = waiting.next() {
            round.push_front(next);
        }
    }
    items
}

fn passes(passes: impl IntoIterator<Item = Output>) -> Output {
    let mut all = Output { items: Vec::new(), end: End::Finished };
    for pass in passes {
        all.append(pass);
        if all.end != End::Finished || all.items.len() > HORIZON {
            break;
        }
    }
    all
}

fn zip(left: Output, right: Output) -> Output {
    // The left is asked first, so its end is the one seen when both are as long.
    let end = if left.items.len() <= right.items.len() { left.end } else { right.end };
    let pair = |(left, right): (Item, Item)| Item {
        value: left.value.and_then(|left| Ok(mix(left, right.value?))),
        from: left.from.pair(right.from),
    };
    Output { items: left.items.into_iter().zip(right.items).map(pair).collect(), end }
}

fn parts(values: Vec<u64>, parent: Lineage) -> Vec<Item> {
    let part = |(n, value)| Item { value: Ok(value), from: parent.child(n) };
    values.into_iter().enumerate().map(part).collect()
}

/// The good items, and the bad.
fn split(items: Vec<Item>) -> (Vec<Item>, Vec<Item>) {
    items.into_iter().partition(|item| item.value.is_ok())
}

/// The bad records, and then what `f` makes of the good items, if there are any.
fn gather(items: Vec<Item>, f: impl FnOnce(Vec<u64>, Lineage) -> Vec<Item>) -> Vec<Item> {
    let (good, mut outputs) = split(items);
    let (values, members): (Vec<_>, Vec<_>) =
        good.into_iter().map(|item| (item.value.unwrap(), item.from)).unzip();
    if !values.is_empty() {
        outputs.extend(f(values, Lineage::group(&members)));
    }
    outputs
}

fn batch(items: Vec<Item>) -> Vec<Item> {
    gather(items, |values, from| vec![Item { value: Ok(fold(values)), from }])
}

fn sorted(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by_key(|item| item.value.as_ref().ok().map(length));
    items
}

fn refuse_long(mut items: Vec<Item>, limits: Limits) -> Vec<Item> {
    for item in &mut items {
        if item.value.is_ok_and(|value| length(&value) > limits.tokens) {
            item.value = Err(None);
        }
    }
    items
}

/// Cuts items into the longest runs that fit. The last needs the real end, or no room for more.
fn runs(items: Vec<Item>, limits: Limits, finished: bool) -> Vec<Vec<Item>> {
    let size = |item: &Item| item.value.as_ref().map_or(0, length).max(1);
    let has_room = |run: &[Item], next: usize| {
        let longest = run.iter().map(size).fold(next, usize::max);
        run.len() < limits.items && (run.len() + 1) * longest <= limits.tokens
    };
    let mut runs: Vec<Vec<Item>> = Vec::new();
    for item in items {
        match runs.last_mut() {
            Some(run) if has_room(run, size(&item)) => run.push(item),
            _ => runs.push(vec![item]),
        }
    }
    runs.pop_if(|last| !finished && has_room(last, 1));
    runs
}
