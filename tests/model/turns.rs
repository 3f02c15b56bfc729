//! What each rank should get from `shard`, `deal` and `lanes`, from the model's one global order.

use std::collections::VecDeque;

use batchline::prelude::*;
use proptest::prelude::*;

use crate::chance::{Lane, Lineage};
use crate::groups::gather;
use crate::model::{End, Item, Output};
use crate::work::fold;
use crate::{Case, Seen};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    None,
    /// Global batches of this size.
    Shard(usize, Tail),
    Deal(Tail),
    /// They repeat, so the ranks stay in step.
    Lanes(usize),
    UnevenLanes(usize),
    VotedLanes(usize),
}

pub fn lane_count() -> impl Strategy<Value = usize> {
    prop::sample::select(&[2, 3, 4, 6][..])
}

/// Any split that is read with no vote.
pub fn split() -> impl Strategy<Value = Split> {
    prop_oneof![
        3 => Just(Split::None),
        1 => (1..6usize).prop_map(|size| Split::Shard(size, Tail::Uneven)),
        1 => (2..7usize).prop_map(|size| Split::Shard(size, Tail::Pad)),
        1 => Just(Split::Deal(Tail::Drop)),
        1 => Just(Split::Deal(Tail::Pad)),
        2 => lane_count().prop_map(Split::Lanes),
        1 => lane_count().prop_map(Split::UnevenLanes),
    ]
}

impl Split {
    pub fn apply(self, input: Pipeline<u64>) -> Pipeline<u64> {
        match self {
            Self::None => input,
            Self::Shard(size, tail) => input.batch(size).shard(tail).map(fold),
            Self::Deal(tail) => input.deal(tail),
            Self::Lanes(count) => input.lanes(count),
            Self::UnevenLanes(count) => input.lanes(Lanes::uneven(count)),
            Self::VotedLanes(count) => input.lanes(Lanes::voted(count)),
        }
    }

    /// The numbers of ranks that it can run on.
    pub fn worlds(self) -> Vec<usize> {
        match self {
            Self::None => vec![1],
            Self::Shard(_, Tail::Uneven) | Self::Deal(_) => vec![1, 2, 3, 4],
            Self::Shard(count, _)
            | Self::Lanes(count)
            | Self::UnevenLanes(count)
            | Self::VotedLanes(count) => {
                (1..=count).filter(|&world| count.is_multiple_of(world)).collect()
            }
        }
    }

    /// All that a rank gets in a world that never changes, given what each lane of the input gives.
    pub fn share(self, input: impl Fn(Lane) -> Output, rank: usize, world: usize) -> Output {
        match self {
            Self::None => input(Lane::WHOLE),
            Self::Shard(size, tail) => sharded(input(Lane::WHOLE), size, tail, rank, world),
            Self::Deal(tail) => dealt(input(Lane::WHOLE), tail, rank, world),
            Self::Lanes(count) | Self::UnevenLanes(count) | Self::VotedLanes(count) => {
                in_turn((rank..count).step_by(world).map(|index| input(Lane { index, count })))
            }
        }
    }

    /// Each rank's turn at the step that starts at place `at`, unless the model does not know it.
    pub fn step(
        self,
        Global { whole, order }: &Global,
        at: usize,
        world: usize,
    ) -> Option<Vec<Turn>> {
        let nth = |data: &Output, n| {
            let of_rank =
                |rank| turns(self.share(|_| data.clone(), rank, world)).into_iter().nth(n);
            (0..world).map(of_rank).collect()
        };
        match self {
            Self::Shard(..) => nth(whole, at),
            Self::Deal(_) => {
                let rest = whole.items.split_inclusive(|item| item.value.is_ok()).skip(at);
                nth(&Output { items: rest.flatten().cloned().collect(), end: whole.end }, 0)
            }
            _ => order.get(at..at + world).map(Vec::from),
        }
    }

    /// How many places a step takes.
    pub fn stride(self, world: usize) -> usize {
        if matches!(self, Self::Shard(..)) { 1 } else { world }
    }
}

/// Bad records, and then an item, the end or a failure.
pub type Turn = Vec<Seen>;

/// The global order.
pub struct Global {
    whole: Output,
    order: Vec<Turn>,
}

impl Global {
    pub fn new(case: &Case, split: Split) -> Self {
        let count = if let Split::Lanes(count) = split { count } else { 1 };
        let mut lanes = Vec::from_iter((0..count).map(|index| case.model(Lane { index, count })));
        let each = Vec::from_iter(lanes.iter().cloned().map(turns));
        let in_turn = (0..).map_while(|at| each[at % count].get(at / count).cloned());
        Self { whole: lanes.swap_remove(0), order: in_turn.collect() }
    }
}

pub fn turns(Output { items, end }: Output) -> Vec<Turn> {
    let is_bad = |seen: &Seen| matches!(seen, Seen::BadRecord(_));
    let all = Vec::from_iter(items.into_iter().map(Seen::item).chain(Seen::end(end)));
    let turns = all.split_inclusive(|seen| !is_bad(seen));
    turns.filter(|turn| !turn.iter().all(is_bad)).map(Vec::from).collect()
}

/// A rank's item of a round. If it has none, a padded tail repeats another's, which is told by `true`.
fn of_round<T: Clone>(round: &[T], tail: Tail, rank: usize, world: usize) -> Option<(T, bool)> {
    match tail {
        _ if round.is_empty() => None,
        Tail::Pad => Some((round[rank % round.len()].clone(), rank >= round.len())),
        Tail::Drop if round.len() < world => None,
        _ => round.get(rank).map(|own| (own.clone(), false)),
    }
}

fn sharded(whole: Output, size: usize, tail: Tail, rank: usize, world: usize) -> Output {
    whole.windows(size, |window, _| {
        gather(window, |values, from| {
            let own = values.chunks(world).filter_map(|round| of_round(round, tail, rank, world));
            let (own, fillers): (Vec<_>, Vec<_>) = own.unzip();
            let from = if world > 1 { from.salted(rank as u64) } else { from };
            vec![Item {
                value: Ok(fold(own)),
                from: Lineage { is_filler: fillers.contains(&true), ..from },
            }]
        })
    })
}

/// Every rank gets all the bad records of a round, and then its own item.
fn dealt(Output { items, end }: Output, tail: Tail, rank: usize, world: usize) -> Output {
    let own = |round: &[Item]| {
        let (Item { value, from }, is_filler) = of_round(round, tail, rank, world)?;
        Some(Item { value, from: Lineage { is_filler, ..from } })
    };
    let (mut given, mut round) = (Vec::new(), Vec::new());
    for item in items {
        if item.value.is_ok() { &mut round } else { &mut given }.push(item);
        if round.len() == world {
            given.extend(own(&std::mem::take(&mut round)));
        }
    }
    given.extend(own(&round).filter(|_| end == End::Finished));
    Output { items: given, end }
}

/// A good item from each lane in turn, with the bad records before it. A lane that ends drops out.
fn in_turn(lanes: impl Iterator<Item = Output>) -> Output {
    let mut lanes = VecDeque::from_iter(lanes.map(|lane| (lane.items.into_iter(), lane.end)));
    let mut items = Vec::new();
    while let Some((mut lane, end)) = lanes.pop_front() {
        let Some(item) = lane.next() else {
            if end == End::Finished {
                continue;
            }
            return Output { items, end };
        };
        match item.value {
            Ok(_) => lanes.push_back((lane, end)),
            Err(_) => lanes.push_front((lane, end)),
        }
        items.push(item);
    }
    Output { items, end: End::Finished }
}
