//! Opening a stage, and through it all that is upstream.

use std::sync::Arc;

use super::handle::Start;
use super::mark::Marked;
use super::metered::Metered;
use super::weights::Weighing;
use crate::error::{Error, Result, catch_panic};
use crate::stream::flow::{BoxFlow, Flow};

type OpenFn<T> = dyn Fn(Start) -> Result<BoxFlow<Marked<T>>> + Send + Sync;

pub(crate) struct Opener<T>(Arc<OpenFn<T>>);

impl<T> Clone for Opener<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Opener<T> {
    pub fn new<F>(open: impl Fn(Start) -> Result<F> + Send + Sync + 'static) -> Self
    where
        F: Flow<Item = Marked<T>> + Send + 'static,
    {
        Self(Arc::new(move |start| {
            let handle = start.handle.clone();
            let opened = catch_panic(|| open(start)).flatten();
            let flow = opened.map_err(|error: Error| error.in_stage(handle.name()))?;
            if handle.is_weighed_later() {
                let weighing = Weighing { flow: Box::new(flow), handle: handle.clone() };
                return Ok(Box::new(Metered::new(weighing, handle)));
            }
            Ok(Box::new(Metered::new(flow, handle)))
        }))
    }

    pub fn open(&self, start: Start) -> Result<BoxFlow<Marked<T>>> {
        (self.0)(start)
    }
}
