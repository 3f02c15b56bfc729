//! burn's datasets as ours.

use std::io;

use batchline::ErrorKind;
use batchline::interop::burn::dataset;
use batchline::prelude::*;
use batchline::testing::check_dataset;
use burn::data::dataset::{Dataset as BurnDataset, InMemDataset};

use crate::common::{assert_says, failure, outcomes};

/// Ten numbers, of which 2 cannot be read and 6 panics.
struct Faulty;

impl BurnDataset<usize, io::Error> for Faulty {
    fn len(&self) -> usize {
        10
    }

    fn get(&self, index: usize) -> io::Result<usize> {
        assert!(index != 6, "no six");
        if index == 2 { Err(io::Error::other("no two")) } else { Ok(index) }
    }
}

#[tokio::test]
async fn a_dataset_of_burns_keeps_the_rules_of_ours() {
    for len in [0, 1, 13] {
        let numbers = dataset(InMemDataset::new(Vec::from_iter(100..100 + len)));
        assert_eq!(numbers.len(), len);
        for index in 0..len {
            assert_eq!(numbers.get(index).await.unwrap(), 100 + index);
        }
        check_dataset(numbers).await.unwrap();
    }
}

#[tokio::test]
async fn an_error_spoils_only_its_own_sample_and_can_be_had_back() {
    let mut samples = dataset(Faulty).get_many(&[1, 2, 3]).await;
    assert!(samples.remove(1).is_err());
    assert_eq!(Vec::from_iter(samples.into_iter().flatten()), [1, 3]);
    let error = sampler::sequential(2..5).fetch(dataset(Faulty), 1).try_next().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BadRecord);
    assert_eq!(error.downcast_ref::<io::Error>().unwrap().to_string(), "no two");
}

#[tokio::test]
async fn a_panic_or_an_index_past_the_end_stops_the_stream_after_what_came_before() {
    for (index, message) in [(6, "no six"), (10, "10")] {
        let indices = || sampler::sequential(vec![0, 1, 3, 4, 5, 7, index, 8, 9]);
        let items = outcomes(indices().fetch(dataset(Faulty), 2)).await;
        assert_eq!(items[..items.len() - 1], [0, 1, 3, 4, 5, 7].map(Ok));
        let error = failure(indices().fetch(dataset(Faulty), 2)).await;
        assert_eq!(error.kind() == ErrorKind::Panic, index == 6);
        assert_says(error, &[message]);
    }
}
