//! Feeds a [`Stage`] from a flow, for plain streams and pipelines alike.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::flow::{Ending, Flow, Operator, Polled, hint_plus, ready_or_end};
use super::timed::note_gathering;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::stage::{Output, Stage};

/// The quickest way to feed a stage. The defaults, one item at a time, suit any.
pub(crate) trait Feed<In>: Stage<In> {
    /// Whether it has a [`pull`](Self::pull).
    const PULLS: bool = false;

    /// Whether its state may grow so large that a snapshot for each output would cost too much.
    const MAY_GROW: bool = false;

    /// How many inputs it can take at once, when the caller has room for `outputs`. 0 ends its input.
    #[inline]
    fn room(&self, _outputs: usize) -> usize {
        1
    }

    /// A stage that resumes must give no output before the last of `items`.
    #[inline]
    fn push_all(&mut self, items: &mut Vec<In>, out: &mut Output<Self::Out>) -> Step {
        items.drain(..).try_for_each(|item| self.push(item, out))
    }

    /// Gives an output that needs no further input, and says whether there was one.
    #[inline]
    fn pull(&mut self, _out: &mut Output<Self::Out>) -> Result<bool, BoxError> {
        Ok(false)
    }

    /// Called after the last output.
    fn finish(&mut self) -> Step {
        Ok(())
    }

    /// How long it may [hold](Stage::held) an item while no other is ready. It is then flushed.
    #[inline]
    fn max_wait(&self) -> Option<Duration> {
        None
    }

    /// Bounds on the outputs still to come, given those on the input.
    fn size_hint(&self, _input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        (0, None)
    }
}

/// What a call of a stage returns. Bad records are items by then, so any error ends the stream.
pub(crate) type Step = Result<(), BoxError>;

#[cold]
pub(crate) fn failure(error: BoxError) -> Error {
    Error::adopt(ErrorKind::Environment, error)
}

/// The operator of a stage that has been opened.
pub(crate) struct Runner<In, Out, S> {
    stage: S,
    /// Empty between polls.
    arrivals: Vec<In>,
    out: Output<Out>,
    input: Ending,
    /// When the items that the stage holds must leave.
    timer: Option<Pin<Box<Sleep>>>,
}

impl<In, Out, S> Runner<In, Out, S> {
    pub fn new(stage: S) -> Self {
        let (arrivals, out, input) = Default::default();
        Self { stage, arrivals, out, input, timer: None }
    }
}

impl<In, S: Feed<In>> Runner<In, S::Out, S> {
    /// Waits until `out` has items.
    #[inline]
    fn poll_outputs(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
        most: usize,
    ) -> Polled<()> {
        while self.out.items.is_empty() {
            if self.input.is_failure() {
                return self.input.report();
            }
            let step = match self.stage.pull(&mut self.out) {
                Ok(false) if !self.input.is_open() => {
                    return Poll::Ready(self.stage.finish().map_err(failure).err().map(Err));
                }
                Ok(false) => self.feed(input, cx, most),
                pulled => Poll::Ready(pulled.map(drop)),
            };
            match step {
                Poll::Ready(Err(error)) => self.input.set(Err(failure(error))),
                Poll::Pending if self.out.items.is_empty() => return Poll::Pending,
                _ => {}
            }
        }
        Poll::Ready(Some(Ok(())))
    }

    /// Pushes what the input has, and flushes at its end or when the wait is over.
    #[inline]
    fn feed(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
        most: usize,
    ) -> Poll<Step> {
        let polled = match self.stage.room(most) {
            0 => Poll::Ready(None),
            1 => match input.poll_item(cx)? {
                Poll::Ready(Some(item)) => Poll::Ready(Some(self.stage.push(item, &mut self.out)?)),
                other => other.map(|_| None),
            },
            room => {
                let polled = input.poll_many(cx, &mut self.arrivals, room);
                self.stage.push_all(&mut self.arrivals, &mut self.out)?;
                polled?
            }
        };
        match (polled, self.stage.max_wait()) {
            (Poll::Ready(None), _) => self.input.set(Ok(())),
            (polled, None) => return polled.map(|_| Ok(())),
            (Poll::Ready(Some(())), Some(wait)) => {
                if self.timer.is_none() || !self.out.items.is_empty() {
                    self.timer =
                        (self.stage.held() > 0).then(|| Box::pin(tokio::time::sleep(wait)));
                }
                return Poll::Ready(Ok(()));
            }
            (Poll::Pending, Some(_)) => ready!(self.poll_timer(cx)),
        }
        self.timer = None;
        Poll::Ready(self.stage.flush(&mut self.out))
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        note_gathering();
        match &mut self.timer {
            // tokio rounds a timer up to a millisecond, even one that is already due.
            Some(timer) if Instant::now() >= timer.deadline() => Poll::Ready(()),
            Some(timer) => timer.as_mut().poll(cx),
            None => Poll::Pending,
        }
    }
}

impl<In, S: Feed<In>> Operator<In> for Runner<In, S::Out, S> {
    type Out = S::Out;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = In>, cx: &mut Context<'_>) -> Polled<S::Out> {
        ready_or_end!(self.poll_outputs(input, cx, 1));
        Poll::Ready(self.out.items.pop_front().map(Ok))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
        out: &mut Vec<S::Out>,
        most: usize,
    ) -> Polled<()> {
        ready_or_end!(self.poll_outputs(input, cx, most));
        out.extend(self.out.items.drain(..most.min(self.out.items.len())));
        Poll::Ready(Some(Ok(())))
    }

    fn size_hint(&self, input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        hint_plus(self.stage.size_hint(input), self.out.items.len())
    }
}
