//! What each rank should get at each step, from the model's one global order.

use batchline::prelude::*;
use proptest::prelude::*;

use crate::chance::Lane;
use crate::groups::gather;
use crate::model::{End, Item, Output};
use crate::work::fold;
use crate::{Case, Seen};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    None,
    /// Global batches of this size.
    Shard(usize),
    Deal,
    /// They repeat, so the ranks stay in step.
    Lanes(usize),
    UnevenLanes(usize),
}

pub fn split() -> impl Strategy<Value = Split> {
    let lanes = || prop::sample::select(&[2, 3, 4, 6][..]);
    prop_oneof![
        3 => Just(Split::None),
        1 => (1..6usize).prop_map(Split::Shard),
        1 => Just(Split::Deal),
        2 => lanes().prop_map(Split::Lanes),
        1 => lanes().prop_map(Split::UnevenLanes),
    ]
}

impl Split {
    pub fn apply(self, input: Pipeline<u64>) -> Pipeline<u64> {
        match self {
            Self::None => input,
            Self::Shard(size) => input.batch(size).shard(Tail::Uneven).map(fold),
            Self::Deal => input.deal(Tail::Drop),
            Self::Lanes(count) => input.lanes(count),
            Self::UnevenLanes(count) => input.lanes(Lanes::uneven(count)),
        }
    }

    /// The numbers of ranks that it can run on.
    pub fn worlds(self) -> Vec<usize> {
        match self {
            Self::None => vec![1],
            Self::Shard(_) | Self::Deal => vec![1, 2, 3, 4],
            Self::Lanes(count) | Self::UnevenLanes(count) => {
                (1..=count).filter(|&world| count.is_multiple_of(world)).collect()
            }
        }
    }

    /// Each rank's turn at the step that starts at place `at`, unless the model does not know it.
    pub fn step(self, case: &Global, at: usize, world: usize) -> Option<Vec<Turn>> {
        match self {
            Self::Shard(size) => (0..world)
                .map(|rank| turns(shares(&case.whole, size, rank, world)).into_iter().nth(at))
                .collect(),
            Self::Deal => {
                // Every rank gets the bad records of a round, and a round that is cut short is lost.
                let round = &case.turns[at..case.turns.len().min(at + world)];
                let is_bad = |seen: &&Seen| matches!(seen, Seen::BadRecord(_));
                let last = round.iter().flatten().find(|seen| seen.is_last());
                let bad = || round.iter().flatten().filter(is_bad);
                let own = |rank: usize| {
                    last.or_else(|| round.get(world - 1).and_then(|_| round[rank].last()))
                };
                (0..world).map(|rank| Some(bad().chain([own(rank)?]).cloned().collect())).collect()
            }
            _ => case.turns.get(at..at + world).map(Vec::from),
        }
    }

    /// How many places a step takes.
    pub fn stride(self, world: usize) -> usize {
        if matches!(self, Self::Shard(_)) { 1 } else { world }
    }
}

/// Bad records, and then an item, the end or a failure.
pub type Turn = Vec<Seen>;

/// The global order.
pub struct Global {
    whole: Output,
    turns: Vec<Turn>,
}

impl Global {
    pub fn new(case: &Case, split: Split) -> Self {
        let count = if let Split::Lanes(count) = split { count } else { 1 };
        let mut lanes = Vec::from_iter((0..count).map(|index| case.model(Lane { index, count })));
        let each = Vec::from_iter(lanes.iter().cloned().map(turns));
        let in_turn = (0..).map_while(|at| each[at % count].get(at / count).cloned());
        Self { whole: lanes.swap_remove(0), turns: in_turn.collect() }
    }
}

/// All that finite lanes give, in no order, if all of them come to their end.
pub fn everything(case: &Case, count: usize) -> Option<Vec<Seen>> {
    let lanes = (0..count).map(|index| case.model(Lane { index, count }));
    let lanes = lanes.map(|lane| (lane.end == End::Finished).then_some(lane.items));
    Some(lanes.collect::<Option<Vec<_>>>()?.concat().into_iter().map(Seen::item).collect())
}

fn turns(Output { items, end }: Output) -> Vec<Turn> {
    let is_bad = |seen: &Seen| matches!(seen, Seen::BadRecord(_));
    let all = Vec::from_iter(items.into_iter().map(Seen::item).chain(Seen::end(end)));
    let turns = all.split_inclusive(|seen| !is_bad(seen));
    turns.filter(|turn| !turn.iter().all(is_bad)).map(Vec::from).collect()
}

fn shares(whole: &Output, size: usize, rank: usize, world: usize) -> Output {
    whole.clone().windows(size, |window, _| {
        gather(window, |values, from| {
            vec![Item {
                value: Ok(fold(values.into_iter().skip(rank).step_by(world).collect())),
                from,
            }]
        })
    })
}
