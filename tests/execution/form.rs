//! One stage as a plain adapter and as a pipeline, so that a test can cover both.

use batchline::prelude::*;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};

#[derive(Clone, Copy, Debug)]
pub enum Form {
    Plain,
    Pipeline,
}

pub const FORMS: [Form; 2] = [Form::Plain, Form::Pipeline];

impl Form {
    /// How many outputs wait between the stage and the consumer.
    pub fn ahead(self) -> usize {
        match self {
            Self::Plain => 0,
            Self::Pipeline => 1,
        }
    }

    pub fn par_map<U: Send + 'static>(
        self,
        input: impl Stream<Item = usize> + Send + 'static,
        concurrency: impl Into<Concurrency>,
        f: impl Fn(usize) -> U + Send + Sync + 'static,
    ) -> BoxStream<'static, U> {
        match self {
            Self::Plain => input.par_map(concurrency, f).boxed(),
            Self::Pipeline => unwrapped(Pipeline::from_stream(input).par_map(concurrency, f)),
        }
    }

    pub fn map_async<Fut: Future<Output: Send + 'static> + Send + 'static>(
        self,
        input: impl Stream<Item = usize> + Send + 'static,
        concurrency: impl Into<Concurrency>,
        f: impl Fn(usize) -> Fut + Send + Sync + 'static,
    ) -> BoxStream<'static, Fut::Output> {
        match self {
            Self::Plain => input.map_async(concurrency, f).boxed(),
            Self::Pipeline => unwrapped(Pipeline::from_stream(input).map_async(concurrency, f)),
        }
    }
}

fn unwrapped<T: Send + 'static>(pipeline: Pipeline<T>) -> BoxStream<'static, T> {
    StreamExt::map(pipeline.prefetch(1), Result::unwrap).boxed()
}
