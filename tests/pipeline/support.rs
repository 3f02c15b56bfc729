//! Small pipelines and views of their output, for several topics.

use std::fmt::{self, Debug};

use batchline::prelude::*;

use crate::common::{outcomes, stored};

/// An error of the user's own.
#[derive(Debug, PartialEq)]
pub struct Corrupt(pub usize);

impl fmt::Display for Corrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sample {} is corrupt", self.0)
    }
}

impl std::error::Error for Corrupt {}

/// `0..len`, with a bad record for each of `bad`.
pub fn with_bad(len: usize, bad: &'static [usize]) -> Pipeline<usize> {
    sampler::sequential(len).try_map(|i| if bad.contains(&i) { Err(Corrupt(i)) } else { Ok(i) })
}

/// Every item, with each bad record as its id.
pub async fn slots<T: Send + 'static>(mut pipeline: Pipeline<T>) -> Vec<Result<T, usize>> {
    let mut items = Vec::new();
    while let Some(item) = pipeline.next().await {
        items.push(item.map_err(|error| {
            assert!(!error.is_fatal(), "{error}");
            error.downcast_ref::<Corrupt>().unwrap().0
        }));
    }
    items
}

/// The next `n` items, which must be good.
pub async fn next_n<T: Send + 'static>(pipeline: &mut Pipeline<T>, n: usize) -> Vec<T> {
    let mut items = Vec::new();
    for _ in 0..n {
        items.push(pipeline.try_next().await.unwrap().expect("the pipeline ended early"));
    }
    items
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

pub fn range(ids: std::ops::Range<usize>) -> Vec<usize> {
    ids.collect()
}

/// Checks that a checkpoint after any number of items leads to the rest of an unbroken run.
pub async fn assert_resumes_anywhere<T>(build: impl Fn() -> Pipeline<T>)
where
    T: Debug + PartialEq + Send + 'static,
{
    let (whole, mut first) = (outcomes(build()).await, build());
    for at in 0..=whole.len() {
        let saved = stored(&first.checkpoint().unwrap());
        assert_eq!(outcomes(build().resume(saved)).await, whole[at..], "resumed at {at}");
        let _item = first.next().await;
    }
}
