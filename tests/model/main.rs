//! Random pipelines give what a plain sequential model gives, however they are run or resumed.
//!
//! The cases are the same on every run. Set `PROPTEST_CASES` for more.

mod build;
mod chance;
#[path = "../common/mod.rs"]
mod common;
mod distribute;
mod groups;
mod heads;
mod mixing;
mod model;
mod plan;
mod shares;
mod simulation;
mod steps;
mod timeline;
mod turns;
mod weather;
mod work;
mod world;

use std::time::Duration;

use batchline::{Checkpoint, ErrorKind, Origin, Pipeline};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::build::{Tuning, build};
use crate::chance::{Lane, Lineage};
use crate::common::stored;
use crate::model::{Context, End, Item, Output, model};
use crate::plan::{Plan, plan};
use crate::work::Bad;

/// What one call of `next` gives.
#[derive(Clone, Debug, PartialEq)]
enum Seen {
    Item { value: u64, record: u64, epoch: u64, part: Option<u64>, is_filler: bool },
    BadRecord(Option<u64>),
    Failure(ErrorKind),
    End,
}

impl Seen {
    fn of(next: Option<batchline::Result<(Origin, u64)>>) -> Self {
        match next {
            Some(Ok((from, value))) => {
                let is_filler = from.is_filler() || from.samples().iter().any(Origin::is_filler);
                Self::Item {
                    value,
                    record: from.record(),
                    epoch: from.epoch(),
                    part: from.part(),
                    is_filler,
                }
            }
            Some(Err(error)) if error.is_fatal() => Self::Failure(error.kind()),
            Some(Err(error)) => Self::BadRecord(error.downcast_ref().map(|&Bad(code)| code)),
            None => Self::End,
        }
    }

    fn item(Item { value, from }: Item) -> Self {
        let (Lineage { record, epoch, is_filler, .. }, part) = (from, from.part.map(u64::from));
        value.map_or_else(Self::BadRecord, |value| Self::Item {
            value,
            record,
            epoch,
            part,
            is_filler,
        })
    }

    fn end(end: End) -> Option<Self> {
        match end {
            End::Finished => Some(Self::End),
            End::Failed(kind) => Some(Self::Failure(kind)),
            End::Unknown => None,
        }
    }

    fn is_last(&self) -> bool {
        matches!(self, Self::End | Self::Failure(_))
    }
}

type Subject = Pipeline<(Origin, u64)>;

struct Case {
    plan: Plan,
    seed: u64,
    epoch: u64,
    /// How many items of each stage the model works out, since some have no end.
    horizon: usize,
    folder: TempDir,
}

impl Case {
    fn new(plan: Plan, seed: u64, epoch: u64) -> Self {
        Self { plan, seed, epoch, horizon: 60, folder: tempfile::tempdir().unwrap() }
    }

    fn open(&self, tuning: usize, saved: Option<Checkpoint>) -> Subject {
        let pipeline = build(&self.plan, &Tuning::nth(tuning), self.folder.path());
        pipeline.with_origin().seed(self.seed).resume(saved).epoch(self.epoch)
    }

    /// Up to `most` items, and how the stream ends if it does so by then.
    fn expected(&self, most: usize) -> Vec<Seen> {
        let Output { items, end } = self.model(Lane::WHOLE).cut(most);
        items.into_iter().map(Seen::item).chain(Seen::end(end)).collect()
    }

    fn model(&self, lane: Lane) -> Output {
        model(&self.plan, self.context(lane))
    }

    fn context(&self, lane: Lane) -> Context<'static> {
        let Self { seed, epoch, horizon, .. } = *self;
        Context { seed, epoch, horizon, shuffled: false, lane, rank: 0, world: 1, left: &[] }
    }
}

async fn pull(pipeline: &mut Subject, count: usize) -> Vec<Seen> {
    let mut seen = Vec::new();
    for _ in 0..count {
        // Only there to turn a hang into a failure that shows the plan.
        let next = tokio::time::timeout(Duration::from_secs(60), pipeline.next());
        seen.push(Seen::of(next.await.expect("the pipeline hangs")));
    }
    seen
}

fn runtimes() -> [Runtime; 2] {
    [
        Builder::new_current_thread().enable_time().build().unwrap(),
        Builder::new_multi_thread().worker_threads(3).enable_time().build().unwrap(),
    ]
}

fn config(cases: u32, seed: u64) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(seed);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(400, 1))]

    #[test]
    fn output_equals_the_model_at_any_concurrency_on_either_runtime(
        plan in plan(2), seed in 0..4u64, epoch in 0..3u64,
    ) {
        let case = Case::new(plan, seed, epoch);
        let expected = case.expected(usize::MAX);
        for runtime in runtimes() {
            for tuning in 0..Tuning::COUNT {
                let mut pipeline = case.open(tuning, None);
                let seen = runtime.block_on(pull(&mut pipeline, expected.len()));
                prop_assert_eq!(&seen, &expected, "tuning {}", tuning);
                if seen.last().is_some_and(Seen::is_last) {
                    prop_assert_eq!(runtime.block_on(pull(&mut pipeline, 1)), [Seen::End]);
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(config(200, 2))]

    #[test]
    fn resuming_twice_at_every_position_equals_the_model(
        plan in plan(2), seed in 0..4u64, epoch in 0..3u64,
    ) {
        let case = Case::new(plan, seed, epoch);
        let expected = case.expected(30);
        let runtimes = runtimes();
        // An end or a failure is no item, so a pipeline that is resumed after one meets it again.
        let ends = expected.last().is_some_and(Seen::is_last);
        let items = expected.len() - usize::from(ends);
        let mut whole = case.open(1, None);
        for calls in 0..=expected.len() {
            let at = calls.min(items);
            let mut second = case.open(calls, Some(stored(&whole.checkpoint()?)));
            let few = &expected[at..expected.len().min(at + calls % 5)];
            let seen = runtimes[calls % 2].block_on(pull(&mut second, few.len()));
            prop_assert_eq!(&seen, few, "resumed at {}", at);

            let again = items.min(at + few.len());
            let saved = stored(&second.checkpoint()?);
            prop_assert_eq!(saved.delivered(), again as u64);
            drop(second);
            let (mut third, rest) = (case.open(calls + 1, Some(saved)), &expected[again..]);
            let seen = runtimes[calls / 4 % 2].block_on(pull(&mut third, rest.len()));
            prop_assert_eq!(&seen, rest, "resumed at {} and at {}", at, again);

            if let Some(next) = expected.get(calls..=calls) {
                prop_assert_eq!(runtimes[1].block_on(pull(&mut whole, 1)), next);
            }
        }
    }
}
