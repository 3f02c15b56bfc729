//! Continuing on another number of ranks, and when that is refused.

use batchline::prelude::*;

use crate::common::{assert_says, checkpoint_after, failure, outcomes};
use crate::support::{World, on, sorted, write};

#[tokio::test]
async fn global_batches_survive_a_resize() {
    let build = || sampler::random(240).batch(24).shard(Tail::Drop);
    let mut four = World::new(4, None, build);
    let head = four.steps(5).await.concat();
    let saved = four.merged();
    let tail = four.rest().await.concat();
    assert_eq!(sorted([head, tail.clone()].concat()), Vec::from_iter(0..240));
    for size in [2, 3, 8] {
        let mut world = World::new(size, Some(&saved), build);
        assert_eq!(world.ranks[size - 1].remaining(), Some(5));
        for batch in tail.chunks(24) {
            assert_eq!(sorted(world.step().await.concat()), sorted(batch.to_vec()));
        }
        assert!(world.step().await.is_empty());
    }
}

#[tokio::test]
async fn packed_batches_survive_a_resize() {
    let folder = tempfile::tempdir().unwrap();
    for (name, from) in [("a", 0), ("b", 1000)] {
        let doc = |id: usize| format!("{:?}\n", vec![id; id % 40 + 1]);
        write(&folder.path().join(name), &String::from_iter((from..from + 150).map(doc)), false);
    }
    let build = |ranks: usize| {
        let source =
            |name| jsonl::<Vec<u32>>(folder.path().join(name)).filter(|doc| doc[0] % 7 != 0);
        let mix = Mix::new(Stop::Never).source("a", 3, source("a")).source("b", 1, source("b"));
        let rows = mix.build().pack(Packing::concat(64)).lanes(8);
        rows.map(|row| row.ids().to_vec()).batch(8 / ranks).prefetch(2)
    };
    let mut four = World::new(4, None, || build(4));
    four.steps(5).await;
    let mut two = World::new(2, Some(&four.merged()), || build(2));
    for _ in 0..15 {
        let rows = sorted(two.step().await.concat());
        assert_eq!(rows, sorted(four.step().await.concat()));
        assert_eq!(Vec::from_iter(rows.iter().map(Vec::len)), [64; 8]);
        assert!(rows.concat().iter().all(|id| id % 7 != 0));
    }
}

#[tokio::test]
async fn a_resize_in_the_middle_of_a_round_keeps_the_order() {
    let build = || sampler::sequential(1200).repeat().lanes(12);
    let (mut ids, mut saved) = (Vec::new(), None);
    for (size, steps) in [(1, 5), (4, 2), (4, 1), (6, 0), (6, 1), (3, 3), (12, 1), (2, 9)] {
        let mut world = World::new(size, saved.as_ref(), build);
        ids.extend(world.steps(steps).await);
        saved = Some(world.merged());
    }
    assert_eq!(ids, Vec::from_iter(0..62));
}

#[tokio::test]
async fn each_rank_continues_from_its_own_checkpoint_after_a_resize() {
    let build = || sampler::sequential(400).repeat().lanes(4);
    let saved = checkpoint_after(build().replicated(), 3).await;
    let mut world = World::new(2, Some(&saved), build);
    assert_eq!(world.step().await, [3, 4]);
    let own = world.checkpoints().into_iter().enumerate();
    world.ranks = own.map(|(rank, saved)| on(build(), rank, 2).resume(saved)).collect();
    assert_eq!(world.steps(2).await, [5, 6, 7, 8]);
}

#[tokio::test]
async fn a_stage_that_is_not_one_to_one_refuses_a_resize() {
    let splits: [fn() -> Pipeline<usize>; 2] = [
        || sampler::sequential(400).repeat().deal(Tail::Drop),
        || sampler::sequential(400).repeat().lanes(8),
    ];
    type Stage = fn(Pipeline<usize>) -> Pipeline<usize>;
    let stages: [(&str, Stage); 3] = [
        ("filter", |ids| ids.filter(|id| id % 3 != 0)),
        ("shuffle", |ids| ids.shuffle(5)),
        ("flat_map", |ids| ids.flat_map(|id| [id; 2])),
    ];
    for (split, (name, stage)) in splits.into_iter().flat_map(|split| stages.map(|s| (split, s))) {
        let build = || stage(split());
        let mut world = World::new(4, None, build);
        world.steps(3).await;
        let (own, merged) = (world.checkpoints(), world.merged());
        assert_eq!(World::new(4, Some(&merged), build).steps(9).await, world.steps(9).await);
        for size in [1, 2, 8] {
            let error = failure(on(build(), 0, size).resume(merged.clone())).await;
            assert_says(error, &["from 4 ranks", name, "not one-to-one", "run on 4"]);
        }
        let error = failure(on(build(), 1, 4).resume(own[2].clone())).await;
        assert_says(error, &["rank 2's", "rank 1", "its own"]);
    }
}

#[tokio::test]
async fn ranks_that_drifted_apart_continue_only_as_they_were() {
    let splits: [fn() -> Pipeline<usize>; 2] = [
        || sampler::sequential(400).deal(Tail::Drop),
        || sampler::sequential(400).repeat().lanes(4),
    ];
    for split in splits {
        let build =
            || split().try_map(|id| if id == 2 { Err("bad") } else { Ok(id) }).skip_errors(1);
        let mut world = World::new(2, None, build);
        assert_eq!(world.step().await, [0, 1]);
        assert_eq!(World::new(4, Some(&world.merged()), build).step().await, [6, 3, 4, 5]);
        assert_eq!(world.step().await, [4, 3]);
        let merged = world.merged();
        assert_eq!(World::new(2, Some(&merged), build).step().await, [6, 5]);
        let error = failure(on(build(), 0, 4).resume(merged)).await;
        assert_says(error, &["different places", "bad record", "on 2 ranks"]);
    }
}

#[tokio::test]
async fn a_bad_record_in_an_open_round_is_not_given_again() {
    let build = || {
        let ids =
            sampler::sequential(8).try_map(|id| if id % 4 == 3 { Err("bad") } else { Ok(id) });
        ids.deal(Tail::Drop)
    };
    let saved = checkpoint_after(on(build(), 0, 4), 1).await;
    let later = checkpoint_after(on(build(), 0, 2).resume(saved.clone()), 1).await;
    for (saved, expected) in
        [(saved, &[Some(0), Some(2), Some(5), None][..]), (later, &[Some(2), Some(5), None])]
    {
        let rest = outcomes(on(build(), 0, 2).resume(saved)).await;
        assert_eq!(Vec::from_iter(rest.into_iter().map(Result::ok)), expected);
    }
}

#[tokio::test]
async fn two_zipped_splits_are_both_merged() {
    let side = |ids| sampler::sequential(ids).repeat().lanes(4);
    let build = || side(0..40).zip(side(100..140));
    let mut world = World::new(2, None, build);
    world.steps(3).await;
    let pairs = World::new(4, Some(&world.merged()), build).step().await;
    assert_eq!(pairs, [(6, 106), (7, 107), (8, 108), (9, 109)]);
}

#[tokio::test]
async fn a_bad_sample_that_takes_a_slot_needs_every_checkpoint() {
    let build = || {
        let shares = sampler::sequential(16).batch(2).shard(Tail::Drop);
        shares.try_par_map_each(1, |id| if id == 1 { Err("bad") } else { Ok(id) }).batch(2)
    };
    let mut world = World::new(2, None, build);
    assert_eq!(world.step().await, [vec![vec![0], vec![2]], vec![vec![]]]);
    let error = failure(on(build(), 1, 2).resume(world.checkpoints().remove(0))).await;
    assert_says(error, &["is rank 0's, and this is rank 1", "merge"]);
    let next = World::new(2, Some(&world.merged()), build).step().await;
    assert_eq!(next, [[[4], [6]], [[3], [5]]]);
}

#[tokio::test]
async fn a_resume_between_bad_samples_gives_only_the_rest() {
    let build = |bad: &'static [usize]| {
        let check = |id| if bad.contains(&id) { Err("bad") } else { Ok(id) };
        let batches = sampler::sequential(6).batch(3).try_par_map_each(2, check);
        batches.par_map_each(2, |id| id * 10).replicated()
    };
    let expected = [None, None, Some(vec![10]), None, Some(vec![30, 50])];
    for given in 0..=expected.len() {
        let saved = checkpoint_after(build(&[0, 2, 4]), given).await;
        let rest = outcomes(build(&[0, 2, 4]).resume(saved)).await;
        assert_eq!(Vec::from_iter(rest.into_iter().map(Result::ok)), expected[given..]);
    }
    let saved = checkpoint_after(build(&[0, 2, 4]), 1).await;
    assert_says(failure(build(&[1]).resume(saved)).await, &["has changed", "start afresh"]);
}

#[tokio::test]
async fn skipped_samples_leave_ranks_in_step() {
    let build = || {
        let shares = sampler::sequential(12).batch(4).shard(Tail::Drop);
        let checked =
            shares.try_par_map_each(2, |id| if id % 4 == 1 { Err("bad") } else { Ok(id) });
        checked.skip_errors(2).enumerate()
    };
    let mut world = World::new(2, None, build);
    assert_eq!(world.step().await, [(0, vec![0, 2]), (0, vec![3])]);
    let mut alone = build().replicated().resume(world.merged());
    assert_eq!(alone.try_next().await.unwrap(), Some((1, vec![4, 6, 7])));
    assert_says(failure(alone).await, &["budget of 2"]);
}
