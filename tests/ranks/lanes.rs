//! What sits inside lanes, and how they run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use batchline::prelude::*;
use batchline::source::{Entry, Opening};
use futures::{Stream, StreamExt, stream};

use crate::common::{all, assert_says, failure};
use crate::support::{World, numbered, on, shares, sorted};

/// The numbers below 30, which take a second to open.
struct Numbers {
    splits: bool,
}

impl Source for Numbers {
    type Item = usize;
    type Position = usize;

    fn open(
        &self,
        at: Opening<usize>,
    ) -> impl Stream<Item = Result<Entry<usize, usize>, BoxError>> + Send {
        let ((lane, lanes), from) = ((at.lane(), at.lanes()), at.position().copied().unwrap_or(0));
        let ids = (from..30).filter(move |id| id % lanes == lane);
        let entries = ids.map(|id| Ok(Entry::new(id, id + 1)));
        let opened = stream::once(tokio::time::sleep(Duration::from_secs(1)));
        opened.flat_map(move |()| stream::iter(entries.clone()))
    }

    fn splits(&self) -> bool {
        self.splits
    }
}

/// All that four lanes give, over three runs on different numbers of ranks.
async fn resized<T: Send + 'static>(inner: impl Fn() -> Pipeline<T>) -> Vec<T> {
    let (mut items, mut saved) = (Vec::new(), None);
    for (size, steps) in [(2, 3), (4, 2), (1, usize::MAX)] {
        let mut world = World::new(size, saved.as_ref(), || inner().lanes(Lanes::uneven(4)));
        items.extend(world.steps(steps).await);
        saved = Some(world.merged());
    }
    items
}

#[tokio::test(start_paused = true)]
async fn lanes_share_any_source_in_each_epoch() {
    let sources: [fn() -> Pipeline<usize>; 8] = [
        || sampler::sequential(30),
        || sampler::random(30),
        || sampler::weighted_without_replacement([1; 30], 30),
        || sampler::sorted(sampler::random(30), 4, Vec::from_iter(0..30)),
        || Pipeline::from_vec(Vec::from_iter(0..30)),
        || sampler::random(7).chain(sampler::random(7..30)),
        || Pipeline::from_source(Numbers { splits: true }),
        || Pipeline::from_source(Numbers { splits: false }),
    ];
    for (which, source) in sources.into_iter().enumerate() {
        let ids = resized(|| source().epochs(2)).await;
        assert_eq!(sorted(ids), Vec::from_iter((0..30).flat_map(|id| [id; 2])), "source {which}");
    }
}

#[tokio::test]
async fn lanes_share_the_draws_of_a_weighted_sampler() {
    let draws =
        || sampler::weighted([1, 0, 3, 2], 50).map_seeded(|id, rng| (id, rng.uniform().to_bits()));
    let got = resized(draws).await;
    assert!(got.len() == 50 && got.iter().all(|(id, _)| [0, 2, 3].contains(id)));
    let mut noise = sorted(got.iter().map(|(_, noise)| noise));
    noise.dedup();
    assert_eq!(noise.len(), 50);
    let ids = |draws: Vec<(usize, u64)>| sorted(draws.into_iter().map(|(id, _)| id));
    assert_eq!(ids(got), ids(all(draws().replicated()).await));
}

#[tokio::test]
async fn zipped_halves_stay_together() {
    let (left, right) = (numbered(5, 6), numbered(2, 15));
    let pairs =
        resized(|| jsonl::<usize>(left.path()).zip(jsonl::<usize>(right.path())).shuffle(3));
    assert_eq!(sorted(pairs.await), Vec::from_iter((0..30).map(|id| (id, id))));
}

#[tokio::test]
async fn a_plain_stream_serves_one_lane_on_each_rank() {
    let build = || Pipeline::from_stream(stream::iter(0..5)).lanes(Lanes::uneven(2));
    assert_eq!(shares(2, build).await, [vec![0, 2, 4], vec![1, 3]]);
    assert_says(failure(build().replicated()).await, &["only once", "`Source`"]);
}

#[tokio::test]
async fn lanes_shuffle_differently() {
    let ranks = shares(2, || sampler::sequential(40).shuffle(20).lanes(Lanes::uneven(2))).await;
    let places = |rank: usize| Vec::from_iter(ranks[rank].iter().map(|id| id / 2));
    assert_eq!(sorted(places(0)), sorted(places(1)));
    assert_ne!(places(0), places(1));
}

#[tokio::test(start_paused = true)]
async fn lanes_open_concurrently() {
    let began = tokio::time::Instant::now();
    let ids = all(Pipeline::from_source(Numbers { splits: true }).lanes(30).replicated()).await;
    assert_eq!((ids, began.elapsed().as_secs()), (Vec::from_iter(0..30), 1));
}

#[tokio::test]
async fn all_lanes_share_one_cpu_budget() {
    let [busy, most] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    let work = move |id| {
        peak.fetch_max(busy.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_micros(300));
        busy.fetch_sub(1, SeqCst);
        id
    };
    let ids = sampler::sequential(256).par_map(8, work).lanes(64).cpu_budget(3).replicated();
    assert_eq!(all(ids).await, Vec::from_iter(0..256));
    assert!((1..=3).contains(&most.load(SeqCst)), "{most:?}");
}

#[tokio::test]
async fn stats_show_this_ranks_lanes() {
    let mut ids = on(sampler::sequential(80).shuffle(4).lanes(Lanes::uneven(8)).batch(5), 1, 2);
    assert_eq!(ids.len(), Some(8));
    while ids.try_next().await.unwrap().is_some() {}
    let stats = ids.stats();
    let row = |name| stats.stage(name).map(|stage| (stage.lanes(), stage.items()));
    assert_eq!([row("shuffle"), row("batch")], [Some((4, 40)), Some((1, 8))]);
}
