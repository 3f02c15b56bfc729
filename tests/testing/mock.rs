//! The mock as a dataset, a source and a stream, on the paused clock.

use std::time::Duration;

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::testing::Mock;
use futures::StreamExt;
use tokio::time::{Instant, timeout};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};

const SECOND: Duration = Duration::from_secs(1);

/// Each reads one number at a time.
const FORMS: [fn(&Mock) -> Pipeline<usize>; 3] = [
    |mock| sampler::sequential(mock.len()).fetch(mock.clone(), 1),
    |mock| Pipeline::from_source(mock.source()),
    |mock| Pipeline::from_stream(mock.stream()).try_map(|result| result),
];

#[tokio::test(start_paused = true)]
async fn reads_take_exactly_their_delays_and_are_counted() {
    for form in FORMS {
        let mock = Mock::new(4).delay(SECOND).delay_at(1, 10 * SECOND).delay_at(2, Duration::ZERO);
        let began = Instant::now();
        assert_eq!(all(form(&mock)).await, [0, 1, 2, 3]);
        assert_eq!(began.elapsed(), 12 * SECOND);
        assert_eq!((mock.reads(), mock.most_at_once(), mock.under_way()), (vec![0, 1, 2, 3], 1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_overlap_are_counted_together() {
    let (mock, began) = (Mock::new(9).delay(SECOND), Instant::now());
    futures::future::try_join_all([7, 2, 7].map(|index| mock.get(index))).await.unwrap();
    mock.get(0).await.unwrap();
    assert_eq!((began.elapsed(), mock.most_at_once()), (2 * SECOND, 3));
    assert_eq!(mock.reads(), [7, 2, 7, 0]);
}

#[tokio::test(start_paused = true)]
async fn the_numbers_go_on_after_a_bad_record() {
    for form in FORMS {
        let found = outcomes(form(&Mock::new(3).bad_at(1))).await;
        assert_says(found[1].as_ref().unwrap_err(), &["record 1 is bad"]);
        assert_eq!((&found[..1], &found[2..]), (&[Ok(0)][..], &[Ok(2)][..]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_panic_ends_the_pipeline() {
    for form in FORMS {
        for (mock, kind) in [
            (Mock::new(4).fail_at(2), ErrorKind::Environment),
            (Mock::new(4).panic_at(2), ErrorKind::Panic),
        ] {
            assert_eq!(outcomes(form(&mock)).await[..2], [Ok(0), Ok(1)]);
            let error = failure(form(&mock)).await;
            assert_eq!(error.kind(), kind);
            assert_says(error, &["the read of record 2"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_read_is_under_way_until_it_is_dropped() {
    for form in FORMS {
        let mock = Mock::new(3).stall_at(1);
        let mut numbers = form(&mock);
        assert_eq!(numbers.try_next().await.unwrap(), Some(0));
        assert!(timeout(1000 * SECOND, numbers.try_next()).await.is_err());
        assert_eq!(mock.under_way(), 1);
        drop(numbers);
        tokio::time::sleep(SECOND).await;
        assert_eq!((mock.under_way(), mock.reads()), (0, vec![0, 1]));
    }
}

#[tokio::test(start_paused = true)]
async fn the_stream_reads_only_when_polled_and_ends_after_a_failure() {
    let mock = Mock::new(5).fail_at(1);
    let mut stream = mock.stream().map(|result| result.ok());
    assert_eq!(stream.next().await, Some(Some(0)));
    tokio::time::sleep(SECOND).await;
    assert_eq!(mock.reads(), [0]);
    assert_eq!(stream.collect::<Vec<_>>().await, [None]);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_source_reads_nothing_again() {
    let saved = checkpoint_after(Pipeline::from_source(Mock::new(5).source()), 3).await;
    let mock = Mock::new(5);
    assert_eq!(all(Pipeline::from_source(mock.source()).resume(saved)).await, [3, 4]);
    assert_eq!(mock.reads(), [3, 4]);
}

#[tokio::test]
async fn an_index_past_the_end_is_a_failure() {
    let error = failure(sampler::sequential(3).fetch(Mock::new(2).stall_at(2), 1)).await;
    assert_says(error, &["index 2 is out of range"]);
}
