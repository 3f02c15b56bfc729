//! `stage`: a user's [`Stage`] in a pipeline, which gives it origins, bad records and statistics.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use crate::error::{BoxError, Error, Trace};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{Drops, MANY, changed};
use crate::pipeline::plan::{Length, StageInfo};
use crate::pipeline::run::{Extra, Marked, StageHandle};
use crate::stage::{Context, Output, Stage};
use crate::stats::counters::Stopwatch;
use crate::stream::runner::{Feed, Step};
use crate::system::sync::lock;

/// Adds a stage that sees only good values. `info` describes it, and `length` gives its number of outputs.
pub(super) fn add<T: Send + 'static, S: Stage<T, Out: Send + 'static> + Clone + Send + 'static>(
    input: Pipeline<T>,
    info: StageInfo,
    length: fn(Length) -> Length,
    stage: S,
) -> Pipeline<S::Out> {
    let stage = Mutex::new(stage);
    input.add_stage(info, length, move |start| {
        let (stage, handle) = (lock(&stage).clone(), start.handle.clone());
        let (drops, last) = (Drops::new(start, MANY), Some(Trace::new(start.epoch, 0)));
        let (made, watch, held) = Default::default();
        Ok(Tracked { stage, made, handle, watch, drops, inputs: 0, held, replay: 0, last })
    })
}

#[derive(Serialize, Deserialize)]
struct Saved<S> {
    state: S,
    /// How many inputs, bad ones included, are to be pushed again with no output.
    #[serde(default)]
    replay: usize,
    /// The origin of the last input, unless the stage has been flushed since.
    #[serde(default = "no_origin")]
    last: Option<Trace>,
}

fn no_origin() -> Option<Trace> {
    Some(Trace::default())
}

/// Gives a stage the values of its inputs, and gives its outputs their origins.
struct Tracked<S, U> {
    stage: S,
    made: Output<U>,
    handle: StageHandle,
    watch: Stopwatch,
    drops: Drops,
    /// The inputs so far, and the numbers of the good ones that the stage holds.
    inputs: usize,
    held: VecDeque<usize>,
    /// As in [`Saved`].
    replay: usize,
    last: Option<Trace>,
}

impl<S, U> Tracked<S, U> {
    /// Makes one call of the stage. The inner error is a bad record.
    #[inline]
    fn call<T>(
        &mut self,
        trace: &Trace,
        call: impl FnOnce(&mut S, &mut Output<U>) -> Step,
    ) -> Result<Option<Error>, BoxError>
    where
        S: Stage<T>,
    {
        let Self { stage, made, handle, watch, .. } = self;
        let (called, held) = handle
            .guard(trace, || watch.time(handle.counters(), || (call(stage, made), stage.held())))?;
        let Some(released) = self.held.len().checked_sub(held) else {
            let message = format!("`held` says {held}, but may rise by at most one with each push");
            return Err(handle.locate(Error::setup(message), trace).into());
        };
        self.held.drain(..released);
        Ok(handle.classify(trace, called)?.err())
    }

    /// Passes on what the stage has made of the input with this origin.
    #[inline]
    fn give(
        &mut self,
        trace: Trace,
        mut extra: Option<Box<Extra>>,
        bad: Option<Error>,
        out: &mut Output<Marked<U>>,
    ) {
        let is_one = self.made.items.len() == 1;
        for (value, number) in self.made.items.drain(..).zip(0..) {
            let (trace, extra) =
                if is_one { (trace, extra.take()) } else { (trace.child(number), None) };
            out.push(Marked { extra, ..Marked::unmarked(Ok(value), trace) });
        }
        out.extend(bad.map(|bad| Marked::unmarked(Err(bad), trace)));
        if self.made.dropped > 0 {
            self.handle.counters().dropped.add(std::mem::take(&mut self.made.dropped));
        }
    }
}

impl<T, S: Stage<T>> Stage<Marked<T>> for Tracked<S, S::Out> {
    type Out = Marked<S::Out>;
    type State = Saved<S::State>;

    fn open(&mut self, context: &Context, saved: Option<Self::State>) {
        let state = saved.map(|saved| {
            (self.replay, self.last) = (saved.replay, saved.last);
            saved.state
        });
        self.stage.open(context, state);
    }

    #[inline]
    fn push(&mut self, item: Marked<T>, out: &mut Output<Self::Out>) -> Step {
        let Marked { value, trace, extra, .. } = item;
        self.inputs += 1;
        let bad = match value {
            Ok(value) => {
                self.held.push_back(self.inputs - 1);
                self.call(&trace, |stage, made| stage.push(value, made))?
            }
            Err(bad) => Some(bad),
        };
        if self.replay > 0 {
            (self.replay, self.made) = (self.replay - 1, Output::default());
            return Ok(());
        }
        match self.made.items.is_empty() && bad.is_none() {
            true => self.drops.add(&trace, &self.handle)?,
            false => self.drops.reset(),
        }
        self.last = Some(trace);
        self.give(trace, extra, bad, out);
        Ok(())
    }

    fn flush(&mut self, out: &mut Output<Self::Out>) -> Step {
        if self.replay > 0 {
            return Err(changed().into());
        }
        if let Some(last) = self.last.take() {
            let bad = self.call(&last, S::flush)?;
            // These must not draw the same random numbers as the outputs of the last input.
            self.give(Trace { part: 0, ..last.child(u64::MAX) }, None, bad, out);
        }
        Ok(())
    }

    #[inline]
    fn snapshot(&self) -> Option<Self::State> {
        let state = (self.replay == 0).then(|| self.stage.snapshot())??;
        Some(Saved { state, replay: Stage::<Marked<T>>::held(self), last: self.last })
    }

    #[inline]
    fn held(&self) -> usize {
        self.held.front().map_or(0, |first| self.inputs - first)
    }
}

impl<T, S: Stage<T>> Feed<Marked<T>> for Tracked<S, S::Out> {
    const MAY_GROW: bool = true;
}
