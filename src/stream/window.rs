//! What `shuffle`, `sort_pool` and `window` share: filling a window, and draining it rearranged.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::flow::{Ending, Flow, Operator, Polled, hint_plus, ready_or_end};
use super::pool::{Outcome, Pool};
use super::runner::{Feed, Step, failure};
use crate::error::Result;
use crate::stage::{self, Output, Stage};

/// Turns one window of inputs into its outputs.
pub(crate) trait Arrange<In> {
    type Out;

    fn arrange(
        &mut self,
        items: Vec<In>,
        context: &stage::Context,
        number: u64,
    ) -> Result<Vec<Self::Out>>;
}

/// The stage whose inputs are whole windows. Its state is the number of the next.
pub(crate) struct EachWindow<A> {
    arranger: A,
    context: stage::Context,
    number: u64,
}

impl<A> EachWindow<A> {
    pub fn new(arranger: A, context: stage::Context) -> Self {
        Self { arranger, context, number: 0 }
    }
}

impl<In, A: Arrange<In>> Stage<Vec<In>> for EachWindow<A> {
    type Out = A::Out;
    type State = u64;

    fn open(&mut self, _context: &stage::Context, number: Option<u64>) {
        self.number = number.unwrap_or(0);
    }

    fn push(&mut self, items: Vec<In>, out: &mut Output<A::Out>) -> Step {
        out.append(self.arranger.arrange(items, &self.context, self.number)?);
        self.number = self.number.wrapping_add(1);
        Ok(())
    }

    fn snapshot(&self) -> Option<u64> {
        Some(self.number)
    }
}

impl<In, A: Arrange<In>> Feed<Vec<In>> for EachWindow<A> {}

/// Gives `stage` one window, and hands it back with the outputs.
fn push<In, S: Stage<Vec<In>>>(mut stage: S, window: Vec<In>) -> Result<(S, Vec<S::Out>)> {
    let mut out = Output::default();
    stage.push(window, &mut out).map_err(failure)?;
    Ok((stage, out.items.into()))
}

type OnWorker<In, Out, S> = Box<dyn Fn(S, Vec<In>) -> Outcome<(S, Vec<Out>)> + Send + Sync>;

/// Cuts its input into consecutive windows, and empties each completely before the next.
///
/// The next window fills as this one drains, in proportion, so the two together stay within
/// `size` inputs whether a window gives more outputs than it took or fewer.
pub(crate) struct Windows<In, Out, S> {
    size: usize,
    /// `None` while a worker has it.
    stage: Option<S>,
    /// How windows of more than so many items are pushed.
    on_worker: Option<(usize, OnWorker<In, Out, S>)>,
    next: Vec<In>,
    input: Ending,
    arranging: Option<Outcome<(S, Vec<Out>)>>,
    outputs: std::vec::IntoIter<Out>,
    /// How many outputs the current window began with.
    total: usize,
    /// Refill when this few outputs are left.
    refill_at: usize,
}

impl<In, Out, S> Windows<In, Out, S> {
    pub fn new(size: usize, stage: S) -> Self {
        Self {
            size,
            stage: Some(stage),
            on_worker: None,
            next: Vec::new(),
            input: Ending::default(),
            arranging: None,
            outputs: Vec::new().into_iter(),
            total: 0,
            refill_at: 0,
        }
    }

    /// Has a thread of `pool` arrange each window of more than `inline` items.
    pub fn with_worker(self, inline: usize, pool: Arc<Pool>) -> Self
    where
        S: Stage<Vec<In>, Out = Out> + Send + 'static,
        In: Send + 'static,
        Out: Send + 'static,
    {
        let on_worker = move |stage, window| pool.run(move || push(stage, window));
        Self { on_worker: Some((inline, Box::new(on_worker))), ..self }
    }

    /// How many inputs the next window may hold by now.
    fn allowance(&self) -> usize {
        let (size, total) = (self.size as u128, self.total as u128);
        match self.outputs.len() as u128 {
            _ if self.arranging.is_some() => 0,
            0 => self.size,
            left => (size * (total - left) / total) as usize,
        }
    }

    fn drain(&mut self, (stage, outputs): (S, Vec<Out>)) {
        self.stage = Some(stage);
        (self.total, self.refill_at) = (outputs.len(), outputs.len().saturating_sub(1));
        self.outputs = outputs.into_iter();
    }
}

impl<In, S: Feed<Vec<In>>> Windows<In, S::Out, S> {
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
                    self.stage.iter_mut().try_for_each(S::finish).map_err(failure)?;
                    return Poll::Ready(None);
                }
            }
            let room = if self.input.is_open() { self.size } else { 0 };
            let items = std::mem::replace(&mut self.next, Vec::with_capacity(room));
            let stage = self.stage.take().expect("no worker has it");
            match &self.on_worker {
                Some((inline, on_worker)) if items.len() > *inline => {
                    self.arranging = Some(on_worker(stage, items))
                }
                _ => self.drain(push(stage, items)?),
            }
        }
        if self.outputs.len() <= self.refill_at {
            self.fill(input, cx);
        }
        Poll::Ready(Some(Ok(())))
    }
}

impl<In, S: Feed<Vec<In>>> Operator<In> for Windows<In, S::Out, S> {
    type Out = S::Out;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = In>, cx: &mut Context<'_>) -> Polled<S::Out> {
        ready_or_end!(self.poll_outputs(input, cx));
        Poll::Ready(self.outputs.next().map(Ok))
    }

    #[inline]
    fn poll_many(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
        out: &mut Vec<S::Out>,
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
