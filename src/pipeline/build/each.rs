//! The stage of filters and of others that handle one item at a time, on the polling task.

use std::convert::identity;
use std::sync::Arc;

use crate::error::{BoxError, Result, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Pace, StageInfo};
use crate::pipeline::run::{Marked, Start};
use crate::random::digest::Digest;
use crate::random::rng::SeededRng;
use crate::stage::{Context, Output, Stage};
use crate::stats::counters::Stopwatch;
use crate::stream::runner::{Feed, Runner, Step};

/// Whether a stage may take many such inputs at once. Its caller has room for as many outputs, but
/// inputs that own memory may be far larger.
pub(crate) const fn is_light<T>() -> bool {
    !std::mem::needs_drop::<T>() && size_of::<T>() <= 1024
}

/// Turns each input into one output, or into none. The output keeps its input's mark.
pub(crate) struct Each<F> {
    f: F,
    start: Start,
}

pub(crate) fn each<T, U, F>(start: &Start, f: F) -> Runner<Marked<T>, U, Each<F>>
where
    F: FnMut(Marked<T>, &Start) -> Result<Option<U>>,
{
    Runner::new(Each { f, start: start.without_position() })
}

impl<T, U, F: FnMut(Marked<T>, &Start) -> Result<Option<U>>> Stage<Marked<T>> for Each<F> {
    type Out = U;
    type State = ();

    fn open(&mut self, _context: &Context, _saved: Option<()>) {}

    #[inline]
    fn push(&mut self, item: Marked<T>, out: &mut Output<U>) -> Step {
        // Many may have arrived together, and no user code starts once the pipeline is dropped.
        if !self.start.handle.run.is_closed()
            && let Some(output) = (self.f)(item, &self.start)?
        {
            out.push(output);
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<()> {
        Some(())
    }
}

impl<T, U, F: FnMut(Marked<T>, &Start) -> Result<Option<U>>> Feed<Marked<T>> for Each<F> {
    #[inline]
    fn room(&self, outputs: usize) -> usize {
        if is_light::<T>() { outputs } else { 1 }
    }
}

/// Inline and parallel seeded maps draw for one purpose, so one can take the other's place.
pub(crate) const SEEDED_MAP: &str = "map";

/// The generator of the item with this origin.
pub(crate) fn item_rng(start: &Start, trace: &Trace) -> SeededRng {
    start.handle.key(start.seed, trace.epoch).rng(trace.add_to(Digest::default()).finish())
}

impl<T: Send + 'static> Pipeline<T> {
    /// Adds a map that can make bad records.
    pub(crate) fn map_inline<U: Send + 'static>(
        self,
        stage: StageInfo,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let f = Arc::new(f);
        self.then(stage.paced(Pace::MayFail), identity, move |start| {
            let (f, mut watch) = (f.clone(), Stopwatch::default());
            Ok(each(start, move |item, start @ Start { handle, .. }| {
                let timed =
                    |value, trace: &_| watch.time(handle.counters(), || f(value, trace, start));
                handle.apply(item, timed).map(Some)
            }))
        })
    }
}
