//! The conformance checks pass what is right, and catch what is wrong.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use batchline::dataset::Access;
use batchline::prelude::*;
use batchline::source::{Entry, Opening};
use batchline::testing::{Mock, check_dataset, check_pipeline, check_source, check_stage};
use futures::{Stream, stream};
use serde::{Deserialize, Serialize};

use crate::common::assert_says;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    None,
    // Of a source:
    IgnoresPosition,
    RepeatsOne,
    SkipsOne,
    StartsOverAtTheEnd,
    ForgetsEarlierPages,
    IgnoresPositionInEpoch1,
    Claims(u64),
    IgnoresLane,
    LosesTheTail,
    // Of a dataset:
    Sorts,
    Dedups,
    MisreadsNeighbours,
    SharesACursor,
    Drifts,
    Waits,
    Grows,
    OneTooLong,
}

/// The numbers `0..len`.
struct Numbers {
    len: usize,
    flaw: Flaw,
    state: AtomicUsize,
}

fn numbers(len: usize, flaw: Flaw) -> Numbers {
    Numbers { len, flaw, state: AtomicUsize::new(0) }
}

impl Source for Numbers {
    type Item = usize;
    type Position = usize;

    fn open(
        &self,
        at: Opening<usize>,
    ) -> impl Stream<Item = Result<Entry<usize, usize>, BoxError>> + Send {
        let (flaw, (lane, lanes)) = (self.flaw, (at.lane(), at.lanes()));
        let first = at.position().map_or(0, |&next| match flaw {
            Flaw::IgnoresPosition => 0,
            Flaw::IgnoresPositionInEpoch1 if at.epoch() == 1 => 0,
            Flaw::RepeatsOne => next - 1,
            Flaw::SkipsOne => next + 1,
            Flaw::StartsOverAtTheEnd => next % self.len,
            _ => next,
        });
        let end = if flaw == Flaw::LosesTheTail { self.len / lanes * lanes } else { self.len };
        let ours = (first..end).filter(move |n| flaw == Flaw::IgnoresLane || n % lanes == lane);
        let page = if flaw == Flaw::ForgetsEarlierPages { 8 } else { usize::MAX };
        stream::iter(ours.map(move |n| Ok(Entry::new(n, first + (n - first) % page + 1))))
    }

    fn splits(&self) -> bool {
        true
    }

    fn len(&self) -> Option<u64> {
        Some(if let Flaw::Claims(len) = self.flaw { len } else { self.len as u64 })
    }
}

impl Dataset for Numbers {
    type Item = usize;

    fn len(&self) -> usize {
        match self.flaw {
            Flaw::Grows => self.len + self.state.fetch_add(1, Relaxed),
            Flaw::OneTooLong => self.len + 1,
            _ => self.len,
        }
    }

    async fn get(&self, index: usize) -> Result<usize, BoxError> {
        match self.flaw {
            Flaw::Drifts => Ok(self.state.fetch_add(1, Relaxed)),
            Flaw::Waits | Flaw::SharesACursor => {
                self.state.store(index, Relaxed);
                tokio::time::sleep(Duration::from_millis(1)).await;
                Ok(self.state.load(Relaxed))
            }
            _ => Mock::new(self.len).get(index).await,
        }
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<usize, BoxError>> {
        let (mut indices, mut found) = (indices.to_vec(), Vec::new());
        match self.flaw {
            Flaw::Sorts => indices.sort_unstable(),
            Flaw::Dedups => indices.dedup(),
            Flaw::MisreadsNeighbours => {
                indices.chunk_by_mut(|a, b| a + 1 == *b).for_each(|run| run.fill(run[0]));
            }
            _ => {}
        }
        for index in indices {
            found.push(self.get(index).await);
        }
        found
    }

    fn access(&self) -> Access {
        match self.flaw {
            Flaw::Waits => Access::InMemory,
            Flaw::SharesACursor => Access::Single,
            _ => Access::Bulk(2),
        }
    }
}

#[tokio::test]
async fn right_sources_and_datasets_pass_at_any_length() {
    for len in [0, 1, 2, 20, 300, usize::MAX] {
        check_source(numbers(len, Flaw::None)).await.unwrap();
        check_dataset(numbers(len, Flaw::None)).await.unwrap();
    }
}

#[tokio::test]
async fn wrong_sources_are_caught() {
    for (len, flaw, cause) in [
        (20, Flaw::IgnoresPosition, "resume at item 1, item 1 was 0, and not 1"),
        (20, Flaw::RepeatsOne, "item 1 was 0, and not 1"),
        (20, Flaw::SkipsOne, "item 1 was 2, and not 1"),
        (20, Flaw::StartsOverAtTheEnd, "item 20 was 0, and not the end"),
        (20, Flaw::ForgetsEarlierPages, "item 9 was 1, and not 9"),
        (20, Flaw::IgnoresPositionInEpoch1, "in epoch 1"),
        (20, Flaw::Claims(19), "`len` says 19, but there are 20 entries"),
        (20, Flaw::Claims(1000), "`len` says 1000, but there are 20 entries"),
        (6000, Flaw::Claims(20), "`len` says 20, but there are 5000 or more"),
        (20, Flaw::IgnoresLane, "3 lanes gave the entry 0 more often"),
        (1000, Flaw::IgnoresLane, "3 lanes gave the entry 0 more often"),
        (1 << 40, Flaw::IgnoresLane, "the same entries as the whole source"),
        (60, Flaw::LosesTheTail, "none of 7 lanes gave the entry 56"),
        (19, Flaw::LosesTheTail, "none of 3 lanes gave the entry 18"),
    ] {
        assert_says(check_source(numbers(len, flaw)).await.expect_err(cause), &[cause]);
    }
}

#[tokio::test(start_paused = true)]
async fn wrong_datasets_are_caught_at_any_length() {
    for (flaw, cause) in [
        (Flaw::Sorts, "by `get_many`"),
        (Flaw::Dedups, "gave 1 results for 2 indices"),
        (Flaw::MisreadsNeighbours, "by `get_many`, item 1 was 0, and not 1"),
        (Flaw::SharesACursor, "several reads at once"),
        (Flaw::Drifts, "read again"),
        (Flaw::Waits, "`access` says `InMemory`"),
        (Flaw::OneTooLong, "out of range"),
    ] {
        for len in [20, 1_000_000] {
            assert_says(check_dataset(numbers(len, flaw)).await.expect_err(cause), &[cause]);
        }
    }
    assert_says(check_dataset(numbers(20, Flaw::Grows)).await.unwrap_err(), &["len"]);
}

#[tokio::test]
async fn a_closure_with_a_state_of_its_own_is_caught() {
    let counting = |numbers: Pipeline<usize>| {
        let calls = AtomicUsize::new(0);
        numbers.map(move |_| calls.fetch_add(1, Relaxed))
    };
    assert_says(
        check_stage(counting).await.unwrap_err(),
        &["on clean input", "second run", "item 0"],
    );

    // This state starts afresh with each run, so only a resume shows it.
    let previous = |numbers: Pipeline<usize>| {
        let last = AtomicUsize::new(0);
        numbers.map(move |n| last.swap(n, Relaxed).min(n))
    };
    assert_says(check_stage(previous).await.unwrap_err(), &["after a resume"]);
}

#[tokio::test]
async fn a_scan_whose_state_does_not_survive_json_is_caught() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Last {
        #[serde(skip)]
        number: usize,
    }
    let previous = |last: &mut Last, n| std::mem::replace(&mut last.number, n);
    let error = check_stage(|numbers| numbers.scan(Last::default(), previous)).await.unwrap_err();
    assert_says(error, &["resume at item 2, item 2 was 0, and not 1"]);
    let error = check_stage(|numbers| numbers.scan(f64::NAN, |_, n| n)).await.unwrap_err();
    assert_says(error, &["cannot be saved as JSON"]);
}

#[tokio::test]
async fn a_stage_that_fails_on_one_kind_of_input_is_caught() {
    let strict = check_stage(|numbers| numbers.skip_errors(0)).await;
    assert_says(strict.unwrap_err(), &["on input with bad records"]);
}

#[tokio::test]
async fn a_failure_or_a_pipeline_with_no_checkpoints_does_not_pass() {
    let failing = Mock::new(9).fail_at(4);
    for (checked, cause) in [
        (check_source(failing.source()).await, "record 4 failed"),
        (check_dataset(failing).await, "record 4 failed"),
        (check_pipeline(sampler::sequential(9).batch(0)).await, "batch size"),
        (check_pipeline(Pipeline::from_stream(stream::iter(0..3))).await, "plain stream"),
        (check_stage(|numbers| numbers.par_map_unordered(2, |n| n)).await, "unordered"),
    ] {
        assert_says(checked.unwrap_err(), &[cause]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checks_can_be_spawned_even_if_the_items_are_not_sync() {
    let cells = || dataset::from_fn(5, async |n| Ok::<_, BoxError>(std::cell::Cell::new(n)));
    for check in [
        tokio::spawn(check_pipeline(sampler::random(5).fetch(cells(), 2))),
        tokio::spawn(check_stage(|numbers| numbers.take(5).map(std::cell::Cell::new))),
        tokio::spawn(check_source(numbers(5, Flaw::None))),
        tokio::spawn(check_dataset(Arc::new(cells()))),
    ] {
        check.await.unwrap().unwrap();
    }
}
