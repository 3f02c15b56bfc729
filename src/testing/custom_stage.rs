//! Proof by trial that a [`Stage`] keeps its contract.

use std::fmt::Debug;

use super::conformance::{AFTER_RESUME, ITEMS, check_pipeline, compare};
use crate::error::{Result, require};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{from_value, to_value};
use crate::stage::{Context, Output, Stage};

/// Checks a [`Stage`] on the first 300 of `items`, which should reach all its cases.
///
/// After each input, a clone that is opened with the stage's snapshot must go on as the stage does.
/// The stage must also pass [`check_pipeline`]: on the items, with bad records among them, over two
/// epochs, in two lanes, and on no items. `examples/custom_stage.rs` uses it.
///
/// # Errors
///
/// The first difference, or the failure that ended a pipeline. It is also an error if the stage never
/// gives a snapshot, since each resume would then read all its input again.
pub async fn check_custom_stage<T, S>(stage: S, mut items: Vec<T>) -> Result<()>
where
    T: Clone + Send + Sync + 'static,
    S: Stage<T, Out: PartialEq + Debug + Send + 'static> + Clone + Send + 'static,
{
    items.truncate(ITEMS);
    let clean = Pipeline::from_vec(items.clone()).replicated();
    let spoil = |(at, item)| if at % 7 == 3 { Err("a bad record") } else { Ok(item) };
    let staged = |input: Pipeline<T>| input.stage(stage.clone());
    let pipelines = [
        ("on your items", staged(clean.fresh())),
        ("on input with bad records", staged(clean.fresh().enumerate().try_map(spoil))),
        ("over two epochs", staged(clean.fresh()).epochs(2)),
        ("in two lanes", staged(clean.fresh()).lanes(2)),
        ("on empty input", staged(clean.take(0))),
    ];
    for (name, pipeline) in pipelines {
        check_pipeline(pipeline).await.map_err(|error| error.context(name))?;
    }
    check_snapshots(&stage, &items)
}

/// A pipeline leaves out most snapshots of a large state, so this tries each by itself.
fn check_snapshots<T: Clone, S>(unopened: &S, items: &[T]) -> Result<()>
where
    S: Stage<T, Out: PartialEq + Debug> + Clone,
{
    let open = |saved| {
        let mut stage = unopened.clone();
        stage.open(&Context::plain(0, Context::PURPOSE), saved);
        stage
    };
    // One more call than there are items is the flush.
    let call = |stage: &mut S, at: usize| {
        let mut out = Output::default();
        let called = match items.get(at) {
            Some(item) => stage.push(item.clone(), &mut out),
            None => stage.flush(&mut out),
        };
        let bad = called.err().map(|bad| Err(bad.to_string()));
        Vec::from_iter(out.items.into_iter().map(Ok).chain(bad))
    };
    let (mut stage, mut expected, mut starts, mut snapshots) =
        (open(None), Vec::new(), vec![0], Vec::new());
    for at in 0..=items.len() {
        if let Some(state) = stage.snapshot().filter(|_| at > 0) {
            snapshots.push((at, stage.held().min(at), to_value(&state)?));
        }
        expected.extend(call(&mut stage, at));
        starts.push(expected.len());
    }
    let count = items.len();
    require!(
        count == 0 || !snapshots.is_empty(),
        "`snapshot` gave `None` after each of {count} items"
    )?;
    for (at, held, state) in snapshots {
        let (mut stage, end) =
            (open(Some(from_value(&state)?)), (at + AFTER_RESUME).min(items.len() + 1));
        (at - held..at).for_each(|at| drop(call(&mut stage, at)));
        let found = Vec::from_iter((at..end).flat_map(|at| call(&mut stage, at)));
        let when = format_args!("from the snapshot after {at} inputs");
        compare(when, starts[at], &found, &expected[starts[at]..starts[end]])?;
    }
    Ok(())
}
