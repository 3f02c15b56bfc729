//! The same stages on plain streams.

use batchline::Error;
use batchline::prelude::*;
use futures::{StreamExt, stream};

use crate::common::all;
use crate::support::{Custom, Fives, custom, repeating};

#[tokio::test]
async fn errors_of_the_input_and_of_the_stage_are_items() {
    let input = stream::iter([Ok(2), Err("lost"), Ok(4)]);
    let items = input.try_stage(repeating()).map(|item| item.map_err(|error| error.to_string()));
    let expected = [Ok(2), Ok(2), Err("lost".into()), Ok(4), Err("four".into()), Ok(6), Ok(6)];
    assert_eq!(items.collect::<Vec<_>>().await, expected);
}

#[tokio::test]
async fn a_fatal_error_is_the_last_item() {
    let fatal = custom(|_, n, out| {
        out.push(n);
        if n == 1 { Err(Error::fatal("gone").into()) } else { Ok(()) }
    });
    let items = stream::iter(0..).stage(Custom { flush: repeating().flush, ..fatal });
    assert_eq!(items.map(Result::ok).collect::<Vec<_>>().await, [Some(0), None]);
}

#[tokio::test]
async fn the_draws_are_those_of_a_pipeline_with_seed_0() {
    let plain = stream::iter(0..23).stage(Fives::default()).map(Result::unwrap);
    assert_eq!(
        plain.collect::<Vec<_>>().await,
        all(sampler::sequential(23).stage(Fives::default())).await
    );
}
