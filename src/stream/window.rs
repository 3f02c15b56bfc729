//! What `shuffle`, `sort_pool` and `window` share: filling a window, and draining it rearranged.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::flow::{Ending, Flow, Operator, Polled, hint_plus, ready_or_end};
use super::pool::Outcome;
use crate::error::Result;

/// Turns one window of inputs into its outputs.
pub(crate) trait Arrange<In> {
    type Out;

    fn arrange(&mut self, items: Vec<In>) -> Arranged<Self::Out>;

    /// Called at the end of the input, after the last window.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(crate) enum Arranged<T> {
    Now(Result<Vec<T>>),
    Later(Outcome<Vec<T>>),
}

/// Cuts its input into consecutive windows, and empties each completely before the next.
///
/// The next window fills as this one drains, in proportion, so the two together stay within
/// `size` inputs whether a window gives more outputs than it took or fewer.
pub(crate) struct Windows<In, Out, A> {
    size: usize,
    arranger: A,
    next: Vec<In>,
    input: Ending,
    arranging: Option<Outcome<Vec<Out>>>,
    outputs: std::vec::IntoIter<Out>,
    /// How many outputs the current window began with.
    total: usize,
    /// Refill when this few outputs are left.
    refill_at: usize,
}

impl<In, Out, A> Windows<In, Out, A> {
    pub fn new(size: usize, arranger: A) -> Self {
        Self {
            size,
            arranger,
            next: Vec::new(),
            input: Ending::default(),
            arranging: None,
            outputs: Vec::new().into_iter(),
            total: 0,
            refill_at: 0,
        }
    }

    /// How many inputs the next window may hold by now.
    fn allowance(&self) -> usize {
        match (&self.arranging, self.outputs.len()) {
            (Some(_), _) => 0,
            (None, 0) => self.size,
            (None, left) => {
                (self.size as u128 * (self.total - left) as u128 / self.total as u128) as usize
            }
        }
    }

    fn drain(&mut self, outputs: Vec<Out>) {
        (self.total, self.refill_at) = (outputs.len(), outputs.len().saturating_sub(1));
        self.outputs = outputs.into_iter();
    }
}

impl<In, A: Arrange<In>> Windows<In, A::Out, A> {
    /// Waits until `outputs` has some.
    #[inline]
    fn poll_outputs(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
    ) -> Polled<()> {
        while self.outputs.len() == 0 {
            if let Some(job) = &mut self.arranging {
                let outputs = ready!(Pin::new(job).poll(cx))?;
                self.arranging = None;
                self.drain(outputs);
                continue;
            }
            self.fill(input, cx);
            if self.next.len() < self.size {
                // A window that a failure cut short is not the one that a resume would make.
                if self.input.is_open() || self.input.is_failure() {
                    return self.input.report();
                }
                if self.next.is_empty() {
                    self.arranger.finish()?;
                    return Poll::Ready(None);
                }
            }
            let room = if self.input.is_open() { self.size } else { 0 };
            let items = std::mem::replace(&mut self.next, Vec::with_capacity(room));
            match self.arranger.arrange(items) {
                Arranged::Now(outputs) => self.drain(outputs?),
                Arranged::Later(job) => self.arranging = Some(job),
            }
        }
        if self.outputs.len() <= self.refill_at {
            self.fill(input, cx);
        }
        Poll::Ready(Some(Ok(())))
    }
}

impl<In, A: Arrange<In>> Operator<In> for Windows<In, A::Out, A> {
    type Out = A::Out;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = In>, cx: &mut Context<'_>) -> Polled<A::Out> {
        ready_or_end!(self.poll_outputs(input, cx));
        Poll::Ready(self.outputs.next().map(Ok))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
        out: &mut Vec<A::Out>,
        most: usize,
    ) -> Polled<()> {
        ready_or_end!(self.poll_outputs(input, cx));
        let until_refill = self.outputs.len().saturating_sub(self.refill_at).max(1);
        out.extend(self.outputs.by_ref().take(most.min(until_refill)));
        Poll::Ready(Some(Ok(())))
    }

    #[inline(never)]
    fn fill(&mut self, input: &mut impl Flow<Item = In>, cx: &mut Context<'_>) {
        let allowance = self.allowance();
        self.input.gather(input, cx, &mut self.next, allowance);
        // In steps, because asking an input that has nothing costs more than giving an output.
        self.refill_at = self.outputs.len().saturating_sub((self.total / 64).clamp(1, 64));
    }

    fn size_hint(&self, input: (usize, Option<usize>)) -> (usize, Option<usize>) {
        hint_plus(input, self.next.len() + self.outputs.len())
    }
}
