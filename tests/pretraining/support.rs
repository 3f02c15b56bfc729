//! Small pipelines and checks, for several topics.

use std::fmt::Debug;

use batchline::ErrorKind;
use batchline::prelude::*;

use crate::common::{assert_says, checkpoint_after, failure, outcomes, stored};

/// A source's letter, and an index in that source.
pub type Item = (char, usize);

pub fn letters(letter: char, len: usize) -> Pipeline<Item> {
    sampler::sequential(len).map(move |index| (letter, index))
}

pub fn spelled(items: &[Item]) -> String {
    items.iter().map(|(letter, _)| letter).collect()
}

/// The indices that one source gave, in order.
pub fn indices(items: &[Item], letter: char) -> Vec<usize> {
    items.iter().filter(|item| item.0 == letter).map(|item| item.1).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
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

/// Checks that the very first poll fails.
pub async fn assert_refused<T>(mut pipeline: Pipeline<T>, kind: ErrorKind, parts: &[&str])
where
    T: Debug + Send + 'static,
{
    let error = pipeline.next().await.expect("it ended with no error").unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_says(error, parts);
}

pub async fn assert_bad_setup<T: Send + 'static>(pipeline: Pipeline<T>, parts: &[&str]) {
    let error = failure(pipeline).await;
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
    assert_says(error, parts);
}

/// Checks that a resume after any number of items gives the rest of an unbroken run, and that a
/// second resume soon after it does too.
pub async fn assert_resumes_twice<T>(case: impl Debug, build: impl Fn() -> Pipeline<T>)
where
    T: Debug + PartialEq + Send + 'static,
{
    let (whole, mut first) = (outcomes(build()).await, build());
    for at in 0..=whole.len() {
        let saved = stored(&first.checkpoint().unwrap());
        let rest = outcomes(build().resume(saved.clone())).await;
        assert_eq!(rest, whole[at..], "resumed at {at}: {case:?}");

        let more = [1, 2, 1, 0, 5][at % 5].min(rest.len());
        let saved = checkpoint_after(build().resume(saved), more).await;
        let rest = outcomes(build().resume(saved)).await;
        assert_eq!(rest, whole[at + more..], "resumed at {at} and {more} later: {case:?}");
        let _item = first.next().await;
    }
}
