//! `scan`: a map with state that checkpoints keep.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::BoxError;
use crate::stage::{Context, Output, Stage};

#[derive(Clone)]
pub(super) struct Scan<S, F> {
    pub state: S,
    pub f: F,
}

impl<T, U, E: Into<BoxError>, S, F: Fn(&mut S, T) -> Result<U, E>> Stage<T> for Scan<S, F>
where
    S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    type Out = U;
    type State = S;

    fn open(&mut self, _context: &Context, saved: Option<S>) {
        saved.into_iter().for_each(|saved| self.state = saved);
    }

    #[inline]
    fn push(&mut self, item: T, out: &mut Output<U>) -> Result<(), BoxError> {
        (self.f)(&mut self.state, item).map(|output| out.push(output)).map_err(Into::into)
    }

    fn snapshot(&self) -> Option<S> {
        Some(self.state.clone())
    }
}
