//! A resume goes on with exactly the next item, and costs one refill.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use batchline::prelude::*;
use batchline::source::{Entry, Opening};
use futures::Stream;

use crate::common::{all, checkpoint_after, stored};
use crate::support::{assert_resumes_anywhere, next_n, range, sorted, with_bad};

#[tokio::test]
async fn a_shuffle_loses_and_repeats_nothing_wherever_it_is_resumed() {
    for (len, window) in [(12, 1000), (200, 16)] {
        let build = || sampler::sequential(len).shuffle(window).prefetch(8);
        assert_eq!(sorted(all(build()).await), range(0..len));
        assert_resumes_anywhere(build).await;
    }
}

#[tokio::test]
async fn windows_large_enough_for_a_worker_resume_too() {
    let build = || sampler::sequential(4500).shuffle(2000).sort_pool(1500, |i| i % 7);
    let whole = all(build()).await;
    assert_eq!(sorted(whole.clone()), range(0..4500));
    for at in [1, 1499, 1500, 1501, 4000] {
        assert_eq!(all(build().resume(checkpoint_after(build(), at).await)).await, whole[at..]);
    }
}

#[tokio::test]
async fn resumes_are_exact_at_the_edges_of_windows_and_epochs() {
    let build = || sampler::sequential(100).shuffle(25).epochs(4);
    let whole = all(build()).await;
    whole.chunks(100).for_each(|epoch| assert_eq!(sorted(epoch.to_vec()), range(0..100)));
    for at in [24, 25, 26, 99, 100, 101, 200, 400] {
        assert_eq!(all(build().resume(checkpoint_after(build(), at).await)).await, whole[at..]);
    }
}

#[tokio::test]
async fn it_makes_no_difference_whether_the_end_of_the_epoch_was_seen() {
    let build = || sampler::sequential(100).shuffle(25);
    let whole = all(build().epochs(4)).await;
    let mut first = build().epoch(0);
    next_n(&mut first, 100).await;
    let before = stored(&first.checkpoint().unwrap());
    assert!(first.next().await.is_none());
    let after = stored(&first.checkpoint().unwrap());
    assert_eq!((before.is_finished(), after.is_finished()), (false, true));

    for saved in [before, after] {
        let (train, mut rest) = (build().resume(saved), Vec::new());
        for epoch in 0..4 {
            rest.extend(all(train.epoch(epoch)).await);
        }
        assert_eq!(rest, whole[100..]);
    }
}

/// Counts its calls.
fn counting(calls: &Arc<AtomicUsize>) -> impl Fn(usize) -> usize + Clone + use<> {
    let calls = calls.clone();
    move |id| {
        calls.fetch_add(1, SeqCst);
        id
    }
}

#[tokio::test]
async fn a_resume_far_into_the_data_reads_one_window_and_what_is_read_ahead() {
    const LEN: usize = 1_000_000_000;
    const FAR: usize = 900_000_000;

    /// Its first pass starts far in, which stands for a run that has come that far.
    struct Ids {
        from: usize,
        reads: Arc<AtomicUsize>,
    }

    impl Source for Ids {
        type Item = usize;
        type Position = usize;

        fn open(
            &self,
            at: Opening<usize>,
        ) -> impl Stream<Item = Result<Entry<usize, usize>, BoxError>> + Send {
            let ids = (at.position().copied().unwrap_or(self.from)..LEN).map(counting(&self.reads));
            futures::stream::iter(ids.map(|id| Ok(Entry::new(id, id + 1))))
        }
    }

    let build = |from, reads: &Arc<AtomicUsize>, decodes: &Arc<AtomicUsize>| {
        Pipeline::from_source(Ids { from, reads: reads.clone() })
            .par_map(Concurrency::from(2).in_flight(16), counting(decodes))
            .shuffle(1000)
            .batch(10)
            .prefetch(2)
    };
    let mut first = build(FAR, &Arc::default(), &Arc::default());
    next_n(&mut first, 203).await;
    let (reads, decodes) = (Arc::default(), Arc::default());
    let mut second = build(0, &reads, &decodes).resume(first.checkpoint().unwrap());

    let batch = next_n(&mut second, 1).await;
    assert!(batch[0].iter().all(|id| (FAR + 2000..FAR + 3000).contains(id)), "{batch:?}");
    assert_eq!(batch, next_n(&mut first, 1).await);
    for calls in [reads, decodes] {
        assert!((1000..1200).contains(&calls.load(SeqCst)), "{calls:?} calls");
    }
}

#[tokio::test]
async fn a_resumed_sampler_fetches_nothing_from_before_its_window() {
    let build = |reads: &Arc<AtomicUsize>| {
        let read = counting(reads);
        let data = dataset::from_fn(1_000_000_000, move |id| {
            std::future::ready(Ok::<_, BoxError>(read(id)))
        });
        sampler::random(data.len()).fetch(data, 4).shuffle(100).prefetch(2)
    };
    let mut first = build(&Arc::default());
    next_n(&mut first, 5010).await;
    let reads = Arc::default();
    let mut second = build(&reads).resume(first.checkpoint().unwrap());
    assert_eq!(next_n(&mut second, 1).await, next_n(&mut first, 1).await);
    assert!((100..200).contains(&reads.load(SeqCst)), "{reads:?} reads");
}

#[tokio::test]
async fn stages_that_only_affect_speed_leave_no_trace_in_a_checkpoint() {
    let plain = || sampler::random(60).map(|i| i + 1).shuffle(16).batch(4);
    let tuned = || {
        sampler::random(60)
            .prefetch(7)
            .par_map(5, |i| i + 1)
            .named("decode")
            .shuffle(16)
            .map_async(3, async |i| i)
            .batch(4)
            .prefetch_bytes(4096, Vec::len)
            .cpu_budget(2)
    };
    let saved = checkpoint_after(plain(), 5).await;
    assert_eq!(checkpoint_after(tuned(), 5).await, saved);
    assert_eq!(all(tuned().resume(saved)).await, all(plain()).await[5..]);
}

#[tokio::test]
async fn a_checkpoint_holds_no_data_and_does_not_grow_with_the_buffers() {
    let text = async |window| {
        let records = Pipeline::from_vec(vec!["confidential".repeat(10); 4000]);
        let batches = records.shuffle(window).flat_map(|text| [text.clone(), text]).batch(3);
        serde_json::to_string(&checkpoint_after(batches.prefetch(50), 1).await).unwrap()
    };
    let (small, large) = (text(4).await, text(4000).await);
    assert!(!large.contains("confidential"), "{large}");
    assert!(large.len() < small.len() + 20 && large.len() < 1000, "{small}\n{large}");
}

#[tokio::test]
async fn a_run_can_be_made_longer_when_it_is_resumed() {
    let steps = |n| sampler::sequential(4).repeat().take(n);
    let mut first = steps(3);
    while first.try_next().await.unwrap().is_some() {}
    assert_eq!(all(steps(6).resume(first.checkpoint().unwrap())).await, [3, 0, 1]);

    let epochs = |n| sampler::sequential(2).epochs(n);
    assert_eq!(all(epochs(3).resume(checkpoint_after(epochs(2), 4).await)).await, [0, 1]);
}

#[tokio::test]
async fn errors_come_back_with_the_same_words_after_a_resume() {
    assert_resumes_anywhere(|| with_bad(20, &[0, 5, 6, 19]).shuffle(7).batch(3).enumerate()).await;
}

#[tokio::test]
async fn floats_in_a_scan_come_back_to_the_last_bit() {
    assert_resumes_anywhere(|| {
        sampler::sequential(40).scan(0.1f64, |mean, i| {
            *mean = *mean * 0.9 + (i as f64).sqrt() / 7.0;
            mean.to_bits()
        })
    })
    .await;
}

#[tokio::test]
async fn resuming_from_none_starts_afresh() {
    assert_eq!(all(sampler::sequential(3).resume(None)).await, [0, 1, 2]);
}
