//! `scan`: a map with state that checkpoints keep.

use std::convert::identity;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::custom::Tracked;
use crate::error::BoxError;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::info::StageInfo;
use crate::stage::{Context, Output, Stage};

pub(super) fn try_scan<T: Send + 'static, S, U, E, F>(
    input: Pipeline<T>,
    initial: S,
    f: F,
) -> Pipeline<U>
where
    S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
    U: Send + 'static,
    E: Into<BoxError>,
    F: Fn(&mut S, T) -> Result<U, E> + Send + Sync + 'static,
{
    let f = Arc::new(f);
    input.add_stage(StageInfo::ordered("scan", ""), identity, move |start| {
        Ok(Tracked::new(Scan { state: initial.clone(), f: f.clone() }, start))
    })
}

struct Scan<S, F> {
    state: S,
    f: Arc<F>,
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
