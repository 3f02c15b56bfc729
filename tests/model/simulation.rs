//! `shard`, `deal` and `lanes` give what the model gives, through faults, resumes and resizes.

use batchline::{ErrorKind, Origin, Tail};
use proptest::prelude::*;

use crate::build::build;
use crate::chance::Lane;
use crate::model::{End, Output, model};
use crate::plan::{Op, Plan, plan, single_op, stateful_op};
use crate::turns::{Global, Split, lane_count, split, turns};
use crate::world::{Reading, Setting, Turn, World, setting, simulate};
use crate::{Case, Seen, config};

type Ranks<'a> = World<'a, (Origin, u64)>;

/// So many ranks of the case's plan with these stages `after` it.
fn world<'a>(case: &'a Case, after: Vec<Op>, setting: &'a Setting, size: usize) -> Ranks<'a> {
    let plan = case.plan.then(&after);
    World::new(setting, size, None, move |tuning| {
        build(&plan, tuning, case.folder.path()).with_origin()
    })
}

fn seen(Turn { bad, last }: Turn<(Origin, u64)>) -> Vec<Seen> {
    bad.into_iter().map(Seen::BadRecord).chain([Seen::of(last)]).collect()
}

async fn step(world: &mut Ranks<'_>, reading: Reading) -> Option<Vec<Vec<Seen>>> {
    Some(world.step(reading).await?.into_iter().map(seen).collect())
}

async fn in_step(case: &Case, split: Split, global: &Global, setting: &Setting) {
    let sizes = split.worlds();
    let (mut world, mut at) =
        (world(case, vec![Op::Split(split)], setting, setting.weather.pick(&sizes)), 0);
    while let Some(expected) = split.step(global, at, world.ranks.len()) {
        assert_eq!(step(&mut world, Reading::Next).await.unwrap(), expected, "at place {at}");
        if expected.iter().flatten().any(Seen::is_last) {
            break;
        }
        at += split.stride(world.ranks.len());
        world.resize_at_times(&sizes);
    }
}

/// All that finite lanes give, in no order, if all of them come to their end.
fn everything(case: &Case, count: usize) -> Option<Vec<Seen>> {
    let lanes = (0..count).map(|index| case.model(Lane { index, count }));
    let lanes = lanes.map(|lane| (lane.end == End::Finished).then_some(lane.items));
    Some(lanes.collect::<Option<Vec<_>>>()?.concat().into_iter().map(Seen::item).collect())
}

fn cross_off(missing: &mut Vec<Seen>, seen: &Seen) {
    let place = missing.iter().position(|wanted| wanted == seen);
    missing.swap_remove(place.unwrap_or_else(|| panic!("{seen:?} is one too many")));
}

async fn unevenly(case: &Case, split: Split, mut missing: Vec<Seen>, setting: &Setting) {
    let sizes = split.worlds();
    let mut world = world(case, vec![Op::Split(split)], setting, setting.weather.pick(&sizes));
    loop {
        let turns = step(&mut world, Reading::Next).await.unwrap();
        let given = turns.iter().flatten().filter(|&seen| *seen != Seen::End);
        given.for_each(|seen| cross_off(&mut missing, seen));
        if turns.iter().all(|turn| turn.last() == Some(&Seen::End)) {
            return assert_eq!(missing, []);
        }
        world.resize_at_times(&sizes);
    }
}

/// Every rank has an item in each step until all are given, and one whose lanes have ended gets repeats.
async fn by_vote(case: &Case, split: Split, all: Vec<Seen>, setting: &Setting) {
    let (sizes, weather) = (split.worlds(), &setting.weather);
    let mut world = world(case, vec![Op::Split(split)], setting, weather.pick(&sizes));
    let (mut missing, mut filling, mut has_begun) = (all.clone(), Vec::new(), false);
    loop {
        let reading = weather.pick(&[Reading::NextVoted, Reading::NextByVote]);
        let Some(turns) = step(&mut world, reading).await else {
            for bad in world.ranks.iter_mut().flat_map(|rank| rank.bad.drain(..)) {
                cross_off(&mut missing, &Seen::BadRecord(bad));
            }
            if has_begun && weather.below(2) == 0 {
                world.resize(weather.pick(&sizes));
                filling.clear();
            }
            continue;
        };
        let (mut real, mut ended) = (0, 0);
        for (rank, seen) in turns
            .iter()
            .enumerate()
            .flat_map(|(rank, turn)| turn.iter().map(move |seen| (rank, seen)))
        {
            match *seen {
                Seen::End => ended += 1,
                Seen::Item { value, record, epoch, part, is_filler: true } => {
                    let original = Seen::Item { value, record, epoch, part, is_filler: false };
                    assert!(all.contains(&original), "{seen:?} repeats no item");
                    filling.push(rank);
                }
                _ => {
                    assert!(!filling.contains(&rank), "rank {rank} has {seen:?} after a filler");
                    real += usize::from(matches!(seen, Seen::Item { .. }));
                    cross_off(&mut missing, seen);
                }
            }
        }
        if ended > 0 || real == 0 {
            return assert_eq!((ended, missing), (turns.len(), Vec::new()));
        }
        has_begun = true;
        if world.resize_at_times(&sizes) {
            filling.clear();
        }
    }
}

/// Each rank goes on from its own checkpoint, also out of a merged one, and no other number of ranks can.
async fn each_by_itself(case: &Case, after: Vec<Op>, shares: Vec<Output>, setting: &Setting) {
    let (size, expected) = (shares.len(), Vec::from_iter(shares.into_iter().map(turns)));
    let mut world = world(case, after, setting, size);
    for at in 0..20 {
        let of_rank = |turns: &Vec<Vec<Seen>>| match turns.get(at) {
            None if turns.last()?.last() == Some(&Seen::End) => Some(vec![Seen::End]),
            turn => turn.cloned(),
        };
        let Some(expected) = expected.iter().map(of_rank).collect::<Option<Vec<_>>>() else {
            break;
        };
        assert_eq!(step(&mut world, Reading::Next).await.unwrap(), expected, "in step {at}");
        if expected.iter().flatten().any(|seen| matches!(seen, Seen::Failure(_))) {
            return;
        } else if expected.iter().all(|turn| turn.last() == Some(&Seen::End)) {
            break;
        }
        world.resize_at_times(&[size]);
    }
    world.resize(1);
    let refusal = world.ranks[0].pipeline.next().await;
    assert_eq!(Seen::of(refusal), Seen::Failure(ErrorKind::Checkpoint));
}

proptest! {
    #![proptest_config(config(200, 3))]

    #[test]
    fn faults_resumes_and_resizes_change_nothing(mut plan in plan(2), split in split(), setting in setting()) {
        plan.ops.extend(matches!(split, Split::Lanes(_)).then_some(Op::Repeat));
        let case = Case::new(plan, setting.seed, setting.epoch);
        if let Split::UnevenLanes(count) = split {
            everything(&case, count).into_iter().for_each(|all| simulate(unevenly(&case, split, all, &setting)));
        } else {
            simulate(in_step(&case, split, &Global::new(&case, split), &setting));
        }
    }
}

proptest! {
    #![proptest_config(config(100, 4))]

    #[test]
    fn voted_lanes_give_each_item_once_in_equal_steps(plan in plan(1), count in lane_count(), setting in setting()) {
        let (case, split) = (Case::new(plan, setting.seed, setting.epoch), Split::VotedLanes(count));
        everything(&case, count).into_iter().for_each(|all| simulate(by_vote(&case, split, all, &setting)));
    }

    #[test]
    fn stages_with_a_state_after_the_split_resume_on_each_rank(
        plan in plan(0), split in split(), stateful in stateful_op(), next in single_op(), setting in setting(),
    ) {
        // A padded tail's fillers could not be told in these stages' outputs.
        let split = match split {
            Split::None | Split::Deal(Tail::Pad) => Split::Deal(Tail::Uneven),
            Split::Shard(size, _) => Split::Shard(size, Tail::Uneven),
            split => split,
        };
        // Where the split promises equal steps, only data with no end may change its count after it.
        let repeat = matches!(split, Split::Lanes(_) | Split::Deal(Tail::Drop)).then_some(Op::Repeat);
        let plan = Plan { ops: plan.ops.into_iter().chain(repeat).collect(), ..plan };
        let (case, after) = (Case::new(plan, setting.seed, setting.epoch), vec![Op::Split(split), stateful, next]);
        let sizes = split.worlds();
        let size = setting.weather.pick(&sizes[1..]);
        let share = |rank| model(&case.plan.then(&after), case.context(Lane::WHOLE).on(rank, size));
        let shares = (0..size).map(share).collect();
        simulate(each_by_itself(&case, after, shares, &setting));
    }
}
