//! `shard` and `deal`.

use std::collections::BTreeSet;

use batchline::prelude::*;

use crate::common::{all, checkpoint_after, outcomes};
use crate::support::{World, on, shares, sorted};

/// The tail, each rank's ids, its number of fillers, and how many are dropped.
type Outcome = (Tail, [&'static [usize]; 4], [u64; 4], u64);

/// Ten ids on four ranks.
fn tails() -> [Outcome; 3] {
    [
        (Tail::Uneven, [&[0, 4, 8], &[1, 5, 9], &[2, 6], &[3, 7]], [0; 4], 0),
        (Tail::Pad, [&[0, 4, 8], &[1, 5, 9], &[2, 6, 8], &[3, 7, 9]], [0, 0, 1, 1], 0),
        (Tail::Drop, [&[0, 4], &[1, 5], &[2, 6], &[3, 7]], [0; 4], 2),
    ]
}

/// Each id, and whether it is a filler; those come last.
fn marked(ids: &[usize], fillers: u64) -> Vec<(usize, bool)> {
    ids.iter().zip(0..).map(|(&id, at)| (id, at >= ids.len() as u64 - fillers)).collect()
}

#[tokio::test]
async fn deal_drops_pads_or_leaves_the_tail() {
    for (tail, ids, fillers, dropped) in tails() {
        for rank in 0..4 {
            let mut mine = on(sampler::sequential(10).deal(tail).with_origin(), rank, 4);
            assert_eq!(mine.len(), Some(ids[rank].len() as u64));
            let mut got = Vec::new();
            while let Some((origin, id)) = mine.try_next().await.unwrap() {
                got.push((id, origin.is_filler()));
            }
            assert_eq!(got, marked(ids[rank], fillers[rank]));
            let stats = mine.stats();
            let deal = stats.stage("deal").unwrap();
            assert_eq!((deal.fillers(), deal.dropped()), (fillers[rank], dropped));
        }
    }
}

#[tokio::test]
async fn shard_drops_pads_or_leaves_the_tail() {
    for (tail, ids, fillers, dropped) in tails() {
        for (rank, size) in (0..4).flat_map(|rank| [(rank, 4), (rank, 12)]) {
            let batches = sampler::sequential(10).batch(size).shard(tail);
            let samples = batches.fetch(dataset::from_vec(Vec::from_iter(0..10)), Auto);
            let mut mine = on(samples.par_map_each(2, |id| id).with_origin(), rank, 4);
            let steps = if size == 12 { 1 } else { 3 - u64::from(tail == Tail::Drop) };
            assert_eq!(mine.len(), Some(steps));
            let (mut got, mut taken) = (Vec::new(), 0);
            while let Some((origin, batch)) = mine.try_next().await.unwrap() {
                assert!(origin.samples().iter().map(|one| one.record() as usize).eq(batch.clone()));
                got.extend(batch.into_iter().zip(origin.samples().iter().map(|s| s.is_filler())));
                taken += 1;
            }
            assert_eq!((got, taken), (marked(ids[rank], fillers[rank]), steps));
            let stats = mine.stats();
            let shard = stats.stage("shard").unwrap();
            assert_eq!((shard.fillers(), shard.dropped()), (fillers[rank], dropped));
        }
    }
}

#[tokio::test]
async fn every_sample_of_a_dealt_filler_is_marked() {
    let samples = dataset::from_vec(vec!['a', 'b']);
    let batches = sampler::sequential(2).batch(2).deal(Tail::Pad).fetch(samples, Auto);
    let (origin, batch) = all(on(batches.with_origin(), 2, 3)).await.remove(0);
    assert_eq!((batch, origin.is_filler()), (vec!['a', 'b'], true));
    assert_eq!(Vec::from_iter(origin.samples().iter().map(|one| one.is_filler())), [true, true]);
}

#[tokio::test]
async fn a_bad_sample_shortens_only_its_batch() {
    let build = || {
        let samples = dataset::from_fn(12, |id| async move {
            if [1, 5, 7].contains(&id) { Err("corrupt") } else { Ok(id) }
        });
        let batches = sampler::sequential(12).batch(4).shard(Tail::Drop).fetch(samples, 2);
        batches.try_par_map_each(2, |id| if id == 8 { Err("odd") } else { Ok(id) })
    };
    let good = shares(2, || build().skip_errors(3)).await;
    assert_eq!(good, [[vec![0, 2], vec![4, 6], vec![10]], [vec![3], vec![], vec![9, 11]]]);
    let order = outcomes(on(build(), 1, 2)).await;
    assert_eq!(
        Vec::from_iter(order.iter().map(Result::is_ok)),
        [false, true, false, false, true, true]
    );
}

#[tokio::test]
async fn a_long_run_of_empty_shares_keeps_its_steps() {
    let build = || {
        let batches = sampler::sequential(3000).batch(1).shard(Tail::Uneven);
        batches.fetch(dataset::from_vec(vec![7; 3000]), Auto).par_map_each(2, |n| n + 1)
    };
    assert_eq!(shares(2, build).await, [vec![vec![8]; 3000], vec![vec![]; 3000]]);
}

#[tokio::test]
async fn ranks_hold_the_same_checkpoint() {
    let splits: [fn(Pipeline<Vec<usize>>) -> _; 3] = [
        |batches| batches.shard(Tail::Pad),
        |batches| batches.deal(Tail::Pad),
        |batches| batches.deal(Tail::Drop),
    ];
    for split in splits {
        let mut world = World::new(3, None, || {
            let batches = split(sampler::random(58).batch(6)).epochs(2);
            batches.fetch(dataset::from_vec(vec![0; 58]), Auto).prefetch(2)
        });
        while !world.step().await.is_empty() {
            let saved = world.checkpoints();
            assert_eq!(saved, vec![world.merged(); 3]);
        }
        assert!(world.merged().is_finished());
    }
}

#[tokio::test]
async fn a_seeded_map_of_whole_shares_differs_by_rank() {
    let build =
        || sampler::sequential(16).batch(8).shard(Tail::Drop).map_seeded(|_, rng| rng.uniform());
    let draws = shares(4, build).await.concat();
    assert_eq!(BTreeSet::from_iter(draws.iter().map(|draw| draw.to_bits())).len(), 8);
}

#[tokio::test]
async fn a_mix_that_ends_early_gives_equal_steps() {
    for seed in 0..100 {
        let build = || {
            let sources =
                [("a", 80, 0..800), ("b", 7, 800..870), ("c", 7, 870..940), ("d", 7, 940..1010)];
            let mix =
                sources.into_iter().fold(Mix::new(Stop::FirstEnds), |mix, (name, weight, ids)| {
                    mix.source(name, weight, sampler::random(ids))
                });
            mix.random().build().batch(32).shard(Tail::Drop).seed(seed)
        };
        let ranks = shares(4, build).await;
        let sizes = |rank: &Vec<Vec<usize>>| Vec::from_iter(rank.iter().map(Vec::len));
        assert!(ranks.iter().all(|rank| sizes(rank) == sizes(&ranks[0])), "seed {seed}");
        let ids = ranks.concat().concat();
        assert!(ids.len() > 500 && BTreeSet::from_iter(&ids).len() == ids.len(), "seed {seed}");
    }
}

#[tokio::test]
async fn token_budgets_give_equal_steps() {
    let len = |id: &usize| [10, 100][id % 2];
    for kept in [10, 7] {
        let build = || {
            let ids = sampler::random(200).filter(move |id| id % 10 < kept);
            ids.batch_by_tokens(200, len).deal(Tail::Pad).with_origin()
        };
        let ranks = shares(2, build).await;
        assert_eq!(ranks[0].len(), ranks[1].len());
        let real = ranks.concat().into_iter().filter(|(origin, _)| !origin.is_filler());
        let expected = Vec::from_iter((0..200).filter(|id| id % 10 < kept));
        assert_eq!(sorted(real.flat_map(|(_, batch)| batch)), expected);
    }
}

#[tokio::test]
async fn each_rank_sees_many_classes_and_new_samples() {
    let train = sampler::random(10_000).batch_drop_last(8 * 64).shard(Tail::Drop);
    let (first, second) = (shares(8, || train.epoch(0)).await, shares(8, || train.epoch(1)).await);
    for (first, second) in first.iter().zip(&second) {
        let classes =
            |batch: &Vec<usize>| BTreeSet::from_iter(batch.iter().map(|id| id / 100)).len();
        // 64 draws from 100 classes find 100 * (1 - 0.99^64) of them.
        let mean = first.iter().map(classes).sum::<usize>() as f64 / first.len() as f64;
        assert!((mean - 47.4).abs() < 2.5, "{mean}");
        let before = BTreeSet::from_iter(first.concat());
        let again = second.concat().into_iter().filter(|id| before.contains(id)).count();
        assert!(again < before.len() / 5, "{again}");
    }
}

#[tokio::test]
async fn a_huge_world_has_a_small_checkpoint() {
    let build = || sampler::random(10_000_000_000).batch(2048).shard(Tail::Drop).repeat();
    let mut last = on(build(), 1023, 1024);
    assert_eq!(last.try_next().await.unwrap().unwrap().len(), 2);
    let merged = Checkpoint::merge(vec![last.checkpoint().unwrap(); 1024]).unwrap();
    assert!(serde_json::to_string(&merged).unwrap().len() < 1000);
    let resumed = on(build(), 1023, 1024).resume(merged).try_next().await.unwrap();
    assert_eq!(resumed, last.try_next().await.unwrap());
}

#[tokio::test]
async fn ranks_share_a_checkpoint_between_a_bad_record_and_their_batches() {
    let build = |rank| {
        let numbers = Pipeline::from_vec(vec!["0", "x", "2", "3", "4"]).try_map(str::parse::<u8>);
        on(numbers.deal(Tail::Drop).batch(2), rank, 2)
    };
    let saved = checkpoint_after(build(0), 1).await;
    let whole = outcomes(build(1)).await;
    assert!(whole[0].is_err());
    assert_eq!(outcomes(build(1).resume(saved)).await, whole[1..]);
}
