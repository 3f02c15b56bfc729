//! What a pipeline does for a stage.

use std::collections::HashSet;

use batchline::prelude::*;
use batchline::testing::{Mock, check_pipeline};
use batchline::{Error, ErrorKind};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::support::{Custom, Fives, Sliding, custom, repeating, sliding};

#[tokio::test]
async fn outputs_errors_and_the_flush_come_in_order() {
    let input = Pipeline::from_source(Mock::new(6).bad_at(1).source());
    let items = outcomes(input.stage(repeating()).named("mine")).await;
    let values = Vec::from_iter(items.iter().map(|item| item.as_ref().ok().copied()));
    assert_eq!(
        values,
        [None, Some(2), Some(2), Some(4), None, Some(5), Some(5), Some(14), Some(14)]
    );
    assert_says(items[4].as_ref().unwrap_err(), &["mine", "record 4", "four"]);
}

#[tokio::test]
async fn each_output_has_an_origin_and_draws_of_its_own() {
    let staged = || sampler::sequential(3).stage(repeating());
    let origins = all(staged().with_origin()).await;
    let origins =
        Vec::from_iter(origins.iter().map(|(origin, _)| (origin.record(), origin.part())));
    assert_eq!(origins, [(1, None), (2, Some(0)), (2, Some(1)), (2, Some(0)), (2, Some(1))]);
    let draws = all(staged().map_seeded(|_, rng| rng.uniform().to_bits())).await;
    assert_eq!(HashSet::<u64>::from_iter(draws).len(), 5);
}

#[tokio::test]
async fn every_kind_resumes_at_every_item_with_its_origins() {
    let input = || {
        Pipeline::from_source([0, 5, 6, 22].into_iter().fold(Mock::new(23), Mock::bad_at).source())
    };
    check_pipeline(input().stage(repeating()).with_origin().epochs(2)).await.unwrap();
    check_pipeline(input().stage(sliding(4)).with_origin().shuffle(3)).await.unwrap();
    check_pipeline(input().stage(Fives::default()).stage(sliding(2)).batch(3).lanes(3))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_resume_reads_only_what_the_stage_holds() {
    let mock = Mock::new(1000);
    let windows = || sampler::sequential(1000).fetch(mock.clone(), 1).stage(sliding(4));
    let saved = checkpoint_after(windows(), 500).await;
    let (sender, read) = std::sync::mpsc::channel();
    let rest = sampler::sequential(1000).fetch(mock, 1).inspect(move |&n| sender.send(n).unwrap());
    assert_eq!(all(rest.stage(sliding(4)).resume(saved)).await[0], [500, 501, 502, 503]);
    assert_eq!(read.recv(), Ok(500));
}

#[tokio::test]
async fn draws_change_with_the_seed_the_epoch_and_the_lane() {
    let shuffled = sampler::sequential(100).stage(Fives::default());
    let first = all(shuffled.fresh()).await;
    assert_eq!(first, all(shuffled.fresh()).await);
    assert_ne!(first, all(shuffled.epoch(1)).await);
    assert_ne!(first, all(shuffled.fresh().seed(1)).await);
    assert!(all(shuffled.lanes(2)).await.chunks(2).any(|round| round[0] / 2 != round[1] / 2));
}

#[tokio::test]
async fn other_arguments_or_other_items_are_refused() {
    let saved = checkpoint_after(sampler::sequential(20).stage(sliding(3)), 5).await;
    let error = failure(sampler::sequential(20).stage(sliding(4)).resume(saved)).await;
    assert_says(error, &["stage(size=3)", "stage(size=4)"]);

    let from = |least| sampler::sequential(20).filter(move |&n| n != least).stage(Fives::default());
    let saved = checkpoint_after(from(99), 7).await;
    assert_eq!(failure(from(9).resume(saved)).await.kind(), ErrorKind::Checkpoint);
}

#[tokio::test]
async fn a_fatal_error_a_panic_or_a_wrong_count_ends_the_stream() {
    let numbers = || sampler::sequential(9);
    let fatal = custom(|_, n, _| if n == 3 { Err(Error::fatal("gone").into()) } else { Ok(()) });
    assert_says(failure(numbers().stage(fatal)).await, &["gone", "index 3"]);
    let panicking = Custom { flush: |_, _| panic!("no flush"), ..repeating() };
    assert_says(failure(numbers().stage(panicking)).await, &["no flush", "index 8"]);
    let greedy = Sliding { error: 1, ..sliding(3) };
    assert_says(failure(numbers().stage(greedy)).await, &["`held` says 2"]);
}

#[tokio::test]
async fn dropping_all_of_an_endless_input_is_an_error() {
    let nothing = sampler::sequential(100_000).repeat().stage(custom(|_, _, _| Ok(())));
    assert_says(failure(nothing).await, &["nothing to repeat"]);
}

#[test]
fn dropped_items_are_counted() {
    let mut items = sampler::sequential(9)
        .stage(custom(|_, _, out| {
            out.count_dropped(2);
            Ok(())
        }))
        .blocking();
    assert!(items.next().is_none());
    assert_eq!(items.stats().stage("stage").unwrap().dropped(), 18);
}
