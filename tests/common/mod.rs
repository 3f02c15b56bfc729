//! Helpers that several test programs share.
#![allow(dead_code, reason = "each test program uses some of them")]

use batchline::{Checkpoint, Error, Pipeline};

/// Every item of a pipeline that must have no errors.
pub async fn all<T: Send + 'static>(mut pipeline: Pipeline<T>) -> Vec<T> {
    let mut items = Vec::new();
    while let Some(item) = pipeline.try_next().await.unwrap() {
        items.push(item);
    }
    items
}

/// Every item, with each error as its message.
pub async fn outcomes<T: Send + 'static>(mut pipeline: Pipeline<T>) -> Vec<Result<T, String>> {
    let mut items = Vec::new();
    while let Some(item) = pipeline.next().await {
        items.push(item.map_err(|error| error.to_string()));
    }
    items
}

/// The error that ends a pipeline, checked to be its last item.
pub async fn failure<T: Send + 'static>(mut pipeline: Pipeline<T>) -> Error {
    loop {
        match pipeline.next().await.expect("the pipeline ended without a failure") {
            Err(error) if error.is_fatal() => {
                assert!(pipeline.next().await.is_none(), "an item came after: {error}");
                return error;
            }
            _ => {}
        }
    }
}

/// The checkpoint after `n` items, as it comes back from storage.
pub async fn checkpoint_after<T: Send + 'static>(
    mut pipeline: Pipeline<T>,
    n: usize,
) -> Checkpoint {
    for _ in 0..n {
        let _item = pipeline.next().await.expect("the pipeline ended early");
    }
    stored(&pipeline.checkpoint().unwrap())
}

/// A checkpoint that has been through its serialised form.
pub fn stored(checkpoint: &Checkpoint) -> Checkpoint {
    serde_json::from_str(&serde_json::to_string(checkpoint).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is missing from: {message}");
    }
}
