//! What a plan should give, worked out one stage after another on vectors.

use batchline::{ErrorKind, Stop};

use crate::chance::{Draws, Lane, Lineage, of_source};
use crate::groups::{
    batch, best_fit, buckets, concat, gather, parts, refuse_long, runs, sorted, split,
};
use crate::heads::{self, read};
use crate::mixing::mixed;
use crate::plan::{Head, Op, Plan, SOURCES, Side};
use crate::turns::Split;
use crate::work::{self, Bad, fold, mix};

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

#[derive(Clone)]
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
    pub fn windows(self, size: usize, f: impl Fn(Vec<Item>, u64) -> Vec<Item>) -> Self {
        let windows = self.items.chunks(size);
        let windows = windows.filter(|window| window.len() == size || self.end == End::Finished);
        let items = windows.zip(0..).flat_map(|(window, n)| f(window.to_vec(), n)).collect();
        Self { items, end: self.end }
    }

    fn salted(mut self, salt: u64) -> Self {
        self.items.iter_mut().for_each(|item| item.from = item.from.salted(salt));
        self
    }

    fn append(&mut self, other: Self) {
        self.items.extend(other.items);
        self.end = other.end;
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub seed: u64,
    pub epoch: u64,
    /// How many items of each stage are worked out.
    pub horizon: usize,
    /// Whether readers see a shuffle downstream, with no stage in between that needs their order.
    pub shuffled: bool,
    pub lane: Lane,
    pub rank: usize,
    pub world: usize,
    /// The stages of the inputs on the left that have the same seed.
    pub left: &'a [Drawer],
}

/// A stage that draws: the mixes' sources that it is in, the outermost last, and its label.
pub type Drawer = (Vec<usize>, Label);
type Label = (&'static str, u64);

impl Context<'_> {
    pub fn on(self, rank: usize, world: usize) -> Self {
        Self { rank, world, ..self }
    }

    /// A label, told apart from its duplicates on the left.
    pub fn label(&self, label: Label) -> Label {
        let duplicates =
            self.left.iter().filter(|(sources, left)| sources.is_empty() && *left == label);
        (label.0, label.1 + ((duplicates.count() as u64) << 32))
    }
}

/// The stages whose seed comes from that of the whole.
fn drawers(head: &Head, ops: &[Op]) -> Vec<Drawer> {
    let Some((op, before)) = ops.split_last() else {
        return vec![(Vec::new(), (heads::purpose(head), 0))];
    };
    let of = |Side { plan, seed }: &Side| match seed {
        Some(_) => Vec::new(),
        None => drawers(&plan.head, &plan.ops),
    };
    let inside = |at: usize, all: Vec<Drawer>| {
        Vec::from_iter(
            all.into_iter().map(|(sources, label)| ([sources, vec![at]].concat(), label)),
        )
    };
    let (upstream, own) = (drawers(head, before), |label| vec![(Vec::new(), label)]);
    match op {
        Op::Chain(side) | Op::Zip(side) => [upstream, of(side)].concat(),
        Op::Mix(side, _) => [inside(0, upstream), inside(1, of(side)), own(("mix", 0))].concat(),
        _ => [upstream, own((purpose(op), drawing(before, purpose(op))))].concat(),
    }
}

pub fn model(plan: &Plan, context: Context) -> Output {
    run(&plan.head, &plan.ops, context)
}

fn run(head: &Head, ops: &[Op], context: Context) -> Output {
    let Some((op, before)) = ops.split_last() else {
        return Output { items: read(head, context), end: End::Finished };
    };
    let Context { seed, epoch, lane, horizon, .. } = context;
    // The lanes of a `zip` read both sides whole.
    let inner = if matches!(op, Op::Zip(_)) { Lane::WHOLE } else { lane };
    let context = Context { shuffled: is_shuffled(op, context.shuffled), lane: inner, ..context };
    let pass = |epoch| run(head, before, Context { epoch, ..context });
    let input = || pass(epoch);
    let side = |Side { plan, seed: own }: &Side| {
        let left = [context.left, &drawers(head, before)].concat();
        let left = if own.is_some() { &[] } else { &left[..] };
        model(plan, Context { seed: own.unwrap_or(seed), left, ..context }).salted(sources(before))
    };
    let label = context.label((purpose(op), drawing(before, purpose(op))));
    let for_window = |n| Draws::in_lane(lane, seed, epoch, label, n);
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
        Op::Epochs(n) => {
            passes(horizon, (0..n).map(|k| pass(epoch.wrapping_mul(n).wrapping_add(k))))
        }
        Op::Buckets(pool, limits) => input().windows(pool, |window, n| {
            let (good, bad) = split(refuse_long(window, limits));
            let mut batches = buckets(&good, limits);
            for_window(n).shuffle(&mut batches);
            [bad, batches].concat()
        }),
        Op::Each { size, one_in } => input().windows(size, |window, _| {
            gather(window, |values, from| {
                let check = |value| work::check(one_in, value).map_err(|Bad(value)| Some(value));
                let (good, bad) = split(
                    values.into_iter().map(|value| Item { value: check(value), from }).collect(),
                );
                let value = Ok(fold(good.into_iter().flat_map(|item| item.value).collect()));
                [bad, vec![Item { value, from }]].concat()
            })
        }),
        Op::Pack { width, pool: None } => {
            let Output { items, end } = input();
            Output { items: concat(items, width, end == End::Finished), end }
        }
        Op::Pack { width, pool: Some(pool) } => {
            input().windows(pool, |window, n| best_fit(window, width, for_window(n)))
        }
        Op::Repeat => {
            // A lane's part of a small source can be empty for some passes.
            let mut empty = 0;
            passes(
                horizon,
                (0..).map(|k| {
                    let Output { items, end } =
                        pass(crate::chance::first_pass(epoch).wrapping_add(k));
                    let is_empty = items.iter().all(|item| item.value.is_err());
                    empty = if is_empty && end == End::Finished { empty + 1 } else { 0 };
                    let gives_up = empty > 32 * (lane.count - 1);
                    Output {
                        items,
                        end: if gives_up { End::Failed(ErrorKind::Setup) } else { end },
                    }
                }),
            )
        }
        Op::Split(split) => split.share(
            |lane| run(head, before, Context { lane, ..context }),
            context.rank,
            context.world,
        ),
        Op::Chain(ref other) => passes(horizon, [input(), side(other)]),
        Op::Zip(ref other) => {
            let Output { items, end } = zip(input(), side(other));
            Output { items: lane.strided(items, epoch), end }
        }
        Op::Mix(ref other, ref recipe) => {
            let source = |at: usize, head, ops: &[Op], own: Option<u64>| {
                let (seed, salt) = of_source(seed, SOURCES[at]);
                let ops =
                    [ops, if recipe.stop == Stop::Never { &[Op::Repeat] } else { &[] }].concat();
                let is_inside = |(mut sources, label): Drawer| {
                    (sources.pop() == Some(at) && own.is_none()).then_some((sources, label))
                };
                let left = &Vec::from_iter(context.left.iter().cloned().filter_map(is_inside));
                run(head, &ops, Context { seed: own.unwrap_or(seed), left, ..context }).salted(salt)
            };
            let right = source(1, &other.plan.head, &other.plan.ops, other.seed);
            let draws = Draws::in_lane(lane, seed, epoch, context.label(("mix", 0)), 0);
            mixed([source(0, head, before, None), right], recipe, lane, draws)
        }
    };
    output.cut(horizon)
}

fn purpose(op: &Op) -> &'static str {
    match op {
        Op::Seeded { .. } | Op::TrySeeded { .. } => "map",
        Op::Window(_) => "window",
        Op::Shuffle(_) => "shuffle",
        Op::BatchSorted(..) => "batch_sorted",
        Op::Buckets(..) => "batch_by_bucket",
        Op::Pack { pool: Some(_), .. } => "pack",
        _ => "",
    }
}

fn is_shuffled(op: &Op, downstream: bool) -> bool {
    match op {
        Op::Shuffle(_) => true,
        Op::Take(_) | Op::Skip(_) | Op::Enumerate | Op::Scan | Op::Zip(_) => false,
        Op::Window(_) | Op::SortPool(_) | Op::Batch(_) | Op::BatchDropLast(_) => false,
        Op::BatchByTokens(_) | Op::BatchSorted(..) | Op::Buckets(..) => false,
        Op::Each { .. } | Op::Pack { .. } | Op::Split(Split::Shard(..)) => false,
        _ => downstream,
    }
}

/// How many stages draw for a purpose, those of second inputs included, but not those of a mix's.
fn drawing(ops: &[Op], wanted: &str) -> u64 {
    let nested = |op: &Op| match op {
        Op::Chain(side) | Op::Zip(side) => drawing(&side.plan.ops, wanted),
        _ => 0,
    };
    let since_mix = ops.iter().rev().take_while(|op| !matches!(op, Op::Mix(..)));
    since_mix.map(|op| u64::from(purpose(op) == wanted) + nested(op)).sum()
}

fn sources(ops: &[Op]) -> u64 {
    let nested = |op: &Op| match op {
        Op::Chain(side) | Op::Zip(side) => sources(&side.plan.ops),
        _ => 0,
    };
    // A mix counts as one, with all that is before it.
    let after_mix = ops.rsplit(|op| matches!(op, Op::Mix(..))).next().unwrap_or_default();
    1 + after_mix.iter().map(nested).sum::<u64>()
}

fn passes(horizon: usize, passes: impl IntoIterator<Item = Output>) -> Output {
    let mut all = Output { items: Vec::new(), end: End::Finished };
    for pass in passes {
        all.append(pass);
        if all.end != End::Finished || all.items.len() > horizon {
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
