//! `stage`: a user's [`Stage`] on a plain stream.

use std::task::{Context, Poll, ready};

use super::adapter::adapter;
use super::flow::{Flow, Operator, Polled};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::stage::{self, Output, Stage};

adapter! {
    /// The stream of [`stage`](super::BatchStreamExt::stage) and `try_stage`.
    Staged<S, T, U, G>(WithErrors<S::Item, T, U, G>) -> Result<U> where G: Stage<T, Out = U>
}

/// Feeds a stage, and makes items of its errors and those of its input.
pub(super) struct WithErrors<In, T, U, G> {
    stage: G,
    split: fn(In) -> Result<T, BoxError>,
    made: Output<U>,
    /// What follows `made`.
    error: Option<Error>,
    has_ended: bool,
}

impl<In, T, G: Stage<T>> WithErrors<In, T, G::Out, G> {
    pub fn open(mut stage: G, split: fn(In) -> Result<T, BoxError>) -> Self {
        stage.open(&stage::Context::plain(0, stage::Context::PURPOSE), None);
        Self { stage, split, made: Output::default(), error: None, has_ended: false }
    }
}

impl<In, T, G: Stage<T>> Operator<In> for WithErrors<In, T, G::Out, G> {
    type Out = Result<G::Out>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = In>,
        cx: &mut Context<'_>,
    ) -> Polled<Self::Out> {
        while self.made.items.is_empty() && self.error.is_none() && !self.has_ended {
            let item = ready!(input.poll_item(cx)?).map(self.split);
            self.has_ended = item.is_none();
            let outcome = match item {
                Some(item) => item.and_then(|item| self.stage.push(item, &mut self.made)),
                None => self.stage.flush(&mut self.made),
            };
            self.error = outcome.err().map(|error| Error::adopt(ErrorKind::BadRecord, error));
            if self.error.as_ref().is_some_and(Error::is_fatal) {
                (self.made, self.has_ended) = (Output::default(), true);
            }
        }
        let next = self.made.items.pop_front().map(Ok).or_else(|| self.error.take().map(Err));
        Poll::Ready(next.map(Ok))
    }
}
