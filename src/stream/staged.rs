//! `stage`: a user's [`Stage`] on a plain stream.

use futures::Stream;

use super::adapter::{Adapter, adapter};
use super::runner::{Feed, Runner, Step};
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::stage::{Context, Output, Stage};

adapter! {
    /// The stream of [`stage`](super::BatchStreamExt::stage) and `try_stage`.
    Staged<S, T, U, G>(Runner<S::Item, Result<U>, WithErrors<S::Item, T, U, G>>) -> Result<U>
    where G: Stage<T, Out = U>
}

impl<S: Stream, T, U, G: Stage<T, Out = U>> Staged<S, T, U, G> {
    pub(super) fn new(input: S, mut stage: G, split: fn(S::Item) -> Result<T, BoxError>) -> Self {
        stage.open(&Context::plain(0, Context::PURPOSE), None);
        let stage = WithErrors { stage, split, made: Output::default(), has_failed: false };
        Self { inner: Adapter::new(input, Runner::new(stage)) }
    }
}

/// Makes items of the errors of a stage and its input.
struct WithErrors<In, T, U, G> {
    stage: G,
    split: fn(In) -> Result<T, BoxError>,
    made: Output<U>,
    has_failed: bool,
}

impl<In, T, U, G> WithErrors<In, T, U, G> {
    fn give(&mut self, outcome: Step, out: &mut Output<Result<U>>) -> Step {
        let error = outcome.err().map(|error| Error::adopt(ErrorKind::BadRecord, error));
        self.has_failed = error.as_ref().is_some_and(Error::is_fatal);
        let made = self.made.items.drain(..).filter(|_| !self.has_failed);
        out.extend(made.map(Ok).chain(error.map(Err)));
        Ok(())
    }
}

impl<In, T, G: Stage<T>> Stage<In> for WithErrors<In, T, G::Out, G> {
    type Out = Result<G::Out>;
    type State = ();

    fn open(&mut self, _context: &Context, _saved: Option<()>) {}

    fn push(&mut self, item: In, out: &mut Output<Self::Out>) -> Step {
        let outcome = (self.split)(item).and_then(|item| self.stage.push(item, &mut self.made));
        self.give(outcome, out)
    }

    fn flush(&mut self, out: &mut Output<Self::Out>) -> Step {
        let outcome = if self.has_failed { Ok(()) } else { self.stage.flush(&mut self.made) };
        self.give(outcome, out)
    }

    fn snapshot(&self) -> Option<()> {
        None
    }
}

impl<In, T, G: Stage<T>> Feed<In> for WithErrors<In, T, G::Out, G> {
    fn room(&self, _outputs: usize) -> usize {
        usize::from(!self.has_failed)
    }
}
