//! `try_par_map_many`: one call for several items.

use std::convert::identity;
use std::sync::Arc;

use super::split::distribute::samples::over_steps;
use crate::error::{BoxError, Result, require};
use crate::pipeline::plan::{Pace, Runs, StageInfo};
use crate::pipeline::run::{Marked, StageHandle, Start, Subject};
use crate::pipeline::{Pipeline, Step};
use crate::stream::chunk::Many;
use crate::stream::concurrency::Workers;
use crate::stream::par_map::CpuPlan;
use crate::stream::parallel::Parallel;

pub(super) fn on_items<T: Send + 'static, U: Send + 'static, E: Into<BoxError>>(
    input: Pipeline<T>,
    workers: Workers,
    f: impl Fn(&mut dyn Iterator<Item = T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
) -> Pipeline<U> {
    let (stage, open) = prepare(StageInfo::new("par_map").paced(Pace::MayFail), workers, f);
    input.then(stage, identity, move |start| Ok(open(start)))
}

pub(super) fn on_samples<T: Send + 'static, U: Clone + Send + 'static, E: Into<BoxError>>(
    input: Pipeline<Step<T>>,
    workers: Workers,
    f: impl Fn(&mut dyn Iterator<Item = T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
) -> Pipeline<Step<U>> {
    let (stage, open) = prepare(StageInfo::new("par_map_each"), workers, f);
    over_steps(input, stage, open)
}

type Mapping<T, U> = Parallel<Marked<T>, Marked<U>>;

/// The stage, and what opens it.
fn prepare<T: Send + 'static, U: Send + 'static, E: Into<BoxError>>(
    stage: StageInfo,
    workers: Workers,
    f: impl Fn(&mut dyn Iterator<Item = T>) -> Vec<Result<U, E>> + Send + Sync + 'static,
) -> (StageInfo, impl Fn(&Start) -> Mapping<T, U> + Send + Sync + 'static) {
    let (f, plan) = (Arc::new(f), CpuPlan::new::<T, U>(&workers, true));
    let open = move |Start { handle, .. }: &Start| {
        let (f, own) = (f.clone(), handle.clone());
        let map = move |items: &mut dyn Iterator<Item = _>, outputs: &mut _| {
            map(&own, &*f, items, outputs)
        };
        plan.start(handle.run.cpu.clone(), handle.counters().clone(), handle.sizing(), Many(map))
    };
    (stage.checked(workers.check()).runs(Runs::OnWorkers(workers)), open)
}

/// Gives `f` the good ones among `items`, and appends an output for each that it has come to.
fn map<T, U: 'static, E: Into<BoxError>>(
    handle: &StageHandle,
    f: &impl Fn(&mut dyn Iterator<Item = T>) -> Vec<Result<U, E>>,
    items: &mut dyn Iterator<Item = Marked<T>>,
    outputs: &mut Vec<Marked<U>>,
) -> Result<()> {
    let (mut slots, mut _listed, mut wanted) = (Vec::with_capacity(outputs.capacity()), None, 0);
    let results = f(&mut items.filter_map(|item| {
        let mut good = None;
        _listed = handle.at(|| Subject::Record(item.trace));
        slots.push(item.map(|value| good = Some(value)));
        wanted += usize::from(good.is_some());
        good
    }));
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
