//! `try_par_map_many`: one call for several items.

use std::convert::identity;
use std::sync::Arc;

use super::split::distribute::samples::over_steps;
use crate::error::{BoxError, Result, Trace, require};
use crate::pipeline::build::item_rng;
use crate::pipeline::plan::{Pace, Runs, StageInfo};
use crate::pipeline::run::{Marked, Noted, Start, Subject};
use crate::pipeline::{Pipeline, Step};
use crate::random::rng::SeededRng;
use crate::stream::chunk::Many;
use crate::stream::concurrency::Workers;
use crate::stream::par_map::CpuPlan;
use crate::stream::parallel::Parallel;

/// The items for one call of [`try_par_map_many`](Pipeline::try_par_map_many), as an iterator.
#[derive(derive_more::Debug)]
#[debug("Chunk")]
pub struct Chunk<'a, T> {
    start: &'a Start,
    items: &'a mut dyn Iterator<Item = Marked<T>>,
    /// The items that have been taken, without their values, and the bad records among them.
    slots: Vec<Marked<()>>,
    listed: Option<Noted<'a>>,
}

impl<T> Chunk<'_, T> {
    /// A generator for the item that was taken last, which depends on the seed, the epoch and its origin.
    /// Using it changes no draw of a seeded map.
    pub fn rng(&self) -> SeededRng {
        item_rng(self.start, &self.slots.last().map_or(Trace::new(0, 0), |slot| slot.trace))
    }
}

impl<T> Iterator for Chunk<'_, T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let mut good = None;
        while good.is_none() {
            let item = self.items.next()?;
            self.listed = self.start.handle.at(|| Subject::Record(item.trace));
            self.slots.push(item.map(|value| good = Some(value)));
        }
        good
    }
}

pub(super) fn on_items<T: Send + 'static, U: Send + 'static, E: Into<BoxError>>(
    input: Pipeline<T>,
    workers: Workers,
    f: impl Fn(&mut Chunk<'_, T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
) -> Pipeline<U> {
    let (stage, open) = prepare(StageInfo::new("par_map").paced(Pace::MayFail), workers, f);
    input.then(stage, identity, move |start| Ok(open(start)))
}

pub(super) fn on_samples<T: Send + 'static, U: Clone + Send + 'static, E: Into<BoxError>>(
    input: Pipeline<Step<T>>,
    workers: Workers,
    f: impl Fn(&mut Chunk<'_, T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
) -> Pipeline<Step<U>> {
    let (stage, open) = prepare(StageInfo::new("par_map_each"), workers, f);
    over_steps(input, stage, open)
}

type Mapping<T, U> = Parallel<Marked<T>, Marked<U>>;

/// The stage, and what opens it.
fn prepare<T: Send + 'static, U: Send + 'static, E: Into<BoxError>>(
    stage: StageInfo,
    workers: Workers,
    f: impl Fn(&mut Chunk<'_, T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
) -> (StageInfo, impl Fn(&Start) -> Mapping<T, U> + Send + Sync + 'static) {
    let (f, plan) = (Arc::new(f), CpuPlan::new::<T, U>(&workers, true));
    let open = move |start: &Start| {
        let (f, own, handle) = (f.clone(), start.without_position(), &start.handle);
        let map = move |items: &mut dyn Iterator<Item = _>, outputs: &mut _| {
            map(&own, &*f, items, outputs)
        };
        plan.start(handle.run.cpu.clone(), handle.counters().clone(), handle.sizing(), Many(map))
    };
    (
        stage
            .drawing("a call for several items")
            .checked(workers.check())
            .runs(Runs::OnWorkers(workers)),
        open,
    )
}

/// Gives `f` the good ones among `items`, and appends an output for each that it has come to.
fn map<T, U: 'static, E: Into<BoxError>>(
    start: &Start,
    f: &impl Fn(&mut Chunk<'_, T>) -> Vec<Result<U, E>>,
    items: &mut dyn Iterator<Item = Marked<T>>,
    outputs: &mut Vec<Marked<U>>,
) -> Result<()> {
    let mut chunk =
        Chunk { start, items, slots: Vec::with_capacity(outputs.capacity()), listed: None };
    let (results, handle, slots) = (f(&mut chunk), &start.handle, chunk.slots);
    let wanted = slots.iter().filter(|slot| slot.value.is_ok()).count();
    let given = results.len();
    require!(given == wanted, "the closure gave {given} results for {wanted} items")?;
    let mut results = results.into_iter();
    for Marked { value, mark, trace, extra } in slots {
        let value = match value.map(|()| results.next().expect("they were counted")) {
            Ok(result) => handle.classify(&trace, result.map_err(Into::into))?,
            Err(bad) => Err(bad),
        };
        let mut output = Marked { value, mark, trace, extra };
        handle.weigh(&mut output)?;
        outputs.push(output);
    }
    Ok(())
}
