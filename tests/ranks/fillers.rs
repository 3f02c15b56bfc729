//! Wherever `with_origin` stands, an evaluation can leave out the fillers and count each record once.

use batchline::Origin;
use batchline::prelude::*;

use crate::common::{all, assert_says, failure};
use crate::support::{on, shares, sorted};

const RECORDS: usize = 69;

fn ids() -> Pipeline<usize> {
    sampler::sequential(RECORDS)
}

fn own(items: impl IntoIterator<Item = (Origin, usize)>) -> Vec<usize> {
    items.into_iter().filter(|(origin, _)| !origin.is_filler()).map(|(_, id)| id).collect()
}

fn own_samples((origin, batch): (Origin, Vec<usize>)) -> Vec<usize> {
    own(origin.samples().iter().cloned().zip(batch))
}

/// So many items, of a repeat that lets stages after the split take batches apart.
fn first<T: Send + 'static>(items: u64, pipeline: Pipeline<T>) -> Pipeline<T> {
    pipeline.repeat().take(items)
}

#[tokio::test]
async fn fillers_show_before_and_after_the_split() {
    let builds: [fn() -> Pipeline<Vec<usize>>; 15] = [
        || ids().with_origin().batch(32).shard(Tail::Pad).map(own),
        || {
            ids()
                .with_origin()
                .shuffle(9)
                .prefetch(2)
                .batch_by_tokens(7, |_| 1)
                .shard(Tail::Pad)
                .map(own)
        },
        || ids().with_origin().par_map(2, |pair| pair).batch(32).shard(Tail::Pad).map(own),
        || ids().with_origin().batch(2).batch(8).shard(Tail::Pad).map(|all| own(all.concat())),
        || ids().with_origin().deal(Tail::Pad).batch(8).map(own),
        || ids().with_origin().batch(32).deal(Tail::Pad).map(own),
        || ids().batch(32).with_origin().deal(Tail::Pad).map(own_samples),
        || ids().batch(32).shard(Tail::Pad).with_origin().map(own_samples),
        || ids().deal(Tail::Pad).shuffle(5).batch(4).with_origin().map(own_samples),
        || {
            let kept =
                ids().batch(8).deal(Tail::Pad).flat_map(|all| all.into_iter().filter(|_| true));
            first(3, kept.with_origin().batch(8).map(own))
        },
        || ids().batch(32).shard(Tail::Pad).par_map_each(2, |id| id).with_origin().map(own_samples),
        || {
            first(
                6,
                ids().batch(32).shard(Tail::Pad).flatten().batch(3).with_origin().map(own_samples),
            )
        },
        || first(3, ids().batch(32).shard(Tail::Pad).flatten().with_origin().batch(8).map(own)),
        || {
            let pairs = sampler::sequential(99).deal(Tail::Drop).zip(ids().deal(Tail::Pad));
            pairs.map(|(_, id)| id).with_origin().batch(8).map(own)
        },
        || {
            let records = ids().with_origin().map(|(origin, _)| origin.record() as usize);
            records.batch(32).shard(Tail::Pad).with_origin().map(own_samples)
        },
    ];
    for (at, build) in builds.into_iter().enumerate() {
        let counted = sorted(shares(4, build).await.concat().concat());
        assert_eq!(counted, Vec::from_iter(0..RECORDS), "pipeline {at}");
    }
}

#[tokio::test]
async fn origins_that_a_map_has_hidden_are_refused_before_the_first_item() {
    let hidden = || ids().with_origin().map(|(origin, id)| (id, origin.is_filler())).batch(32);
    for (split, stage) in [(hidden().shard(Tail::Pad), "shard"), (hidden().deal(Tail::Pad), "deal")]
    {
        assert!(on(split.fresh(), 0, 4).try_next().await.is_err());
        let refusal = failure(on(split.fresh(), 3, 4)).await;
        assert_eq!(refusal.stage(), Some(stage));
        assert_says(refusal, &["fillers", "move `with_origin` after"]);
        // One rank has no fillers.
        assert_eq!(all(split).await.concat().len(), RECORDS);
    }
    assert_eq!(shares(4, || hidden().shard(Tail::Uneven)).await.concat().concat().len(), RECORDS);
}

#[tokio::test]
async fn a_stage_that_loses_the_fillers_before_with_origin_is_refused_before_the_first_item() {
    type Build = fn(Tail) -> Pipeline<()>;
    fn sharded(tail: Tail) -> Pipeline<Vec<usize>> {
        ids().batch(32).shard(tail)
    }
    let builds: [(Build, &str); 11] = [
        (|tail| ids().deal(tail).window(4, |all, _| all).map(drop), "window"),
        (|tail| sharded(tail).window(2, |all, _| all).map(drop), "window"),
        (|tail| sharded(tail).batch(2).map(drop), "batch 2"),
        (|tail| ids().deal(tail).batch(2).batch(2).flatten().map(drop), "batch 2"),
        (|tail| sharded(tail).zip(sharded(tail)).map(drop), "zip"),
        (
            |tail| sharded(tail).flat_map(|all| all.into_iter().filter(|_| true)).map(drop),
            "flat_map",
        ),
        (|tail| sharded(tail).flat_map(|all| all.repeat(2)).map(drop), "flat_map"),
        (|tail| sharded(tail).map(|all| all.repeat(2)).flatten().map(drop), "flat_map"),
        (
            |tail| sharded(tail).map(|all| all.repeat(2)).par_map_each(2, drop).map(drop),
            "par_map_each",
        ),
        (
            |tail| {
                let group = |id| batchline::data::Record::new().with("id", vec![id as i64]);
                ids().map(group).deal(tail).batch_samples(4, 2).map(drop)
            },
            "batch_samples",
        ),
        (
            |tail| {
                use batchline::data::{ElementType, Record, Schema, StreamDescription};
                let schema =
                    Schema::new([StreamDescription::dense("id", ElementType::I64, [])]).unwrap();
                let sequences = ids().map(|id| Record::new().with("id", vec![id as i64; 3]));
                sequences.deal(tail).truncated_bptt(&schema, 8, 2).map(drop)
            },
            "truncated_bptt",
        ),
    ];
    for (build, stage) in builds {
        let packs = ["batch_samples", "truncated_bptt"].contains(&stage);
        let build = |tail| if packs { build(tail) } else { first(3, build(tail)) };
        for rank in [0, 3] {
            let refusal = on(build(Tail::Pad).with_origin(), rank, 4).try_next().await.unwrap_err();
            assert_eq!((refusal.stage(), refusal.is_fatal()), (Some(stage), true));
            assert_says(
                refusal,
                if packs { &["hang"] } else { &["fillers", "directly after the split"] },
            );
        }
        // There are no fillers, or nothing is to show them.
        assert!(!all(build(Tail::Pad).with_origin()).await.is_empty());
        assert!(!all(on(build(Tail::Uneven).with_origin(), 3, 4)).await.is_empty());
        assert!(packs || !all(on(build(Tail::Pad), 3, 4)).await.is_empty());
    }
}
