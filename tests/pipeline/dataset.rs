//! `fetch` reads a `Dataset` in the way that it asks for.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::dataset::Access;
use batchline::prelude::*;
use batchline::{Error, ErrorKind};
use tokio::time::{Instant, sleep};

use crate::common::{all, assert_says, failure, outcomes};
use crate::support::{Corrupt, next_n, range, slots, with_bad};

const LATENCY: Duration = Duration::from_millis(20);

/// 160 samples that equal their index, of which number 5 is corrupt.
struct Store {
    access: Access,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    /// How many indices each read took.
    reads: Vec<usize>,
    tasks: HashSet<Option<tokio::task::Id>>,
    running: usize,
    most_running: usize,
}

fn store(access: Access) -> Arc<Store> {
    Arc::new(Store { access, log: Mutex::default() })
}

impl Dataset for Store {
    type Item = usize;

    fn len(&self) -> usize {
        160
    }

    async fn get(&self, index: usize) -> Result<usize, BoxError> {
        self.get_many(&[index]).await.remove(0)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<usize, BoxError>> {
        {
            let mut log = self.log.lock().unwrap();
            log.reads.push(indices.len());
            log.tasks.insert(tokio::task::try_id());
            log.running += 1;
            log.most_running = log.most_running.max(log.running);
        }
        if self.access != Access::InMemory {
            sleep(LATENCY).await;
        }
        self.log.lock().unwrap().running -= 1;
        indices.iter().map(|&i| if i == 5 { Err(Corrupt(i).into()) } else { Ok(i) }).collect()
    }

    fn access(&self) -> Access {
        self.access
    }
}

const ACCESSES: [Access; 3] = [Access::Single, Access::Bulk(8), Access::InMemory];

#[tokio::test(start_paused = true)]
async fn every_access_gives_the_same_samples_and_errors_in_the_same_places() {
    let expected: Vec<_> =
        (0..30).map(|i| if [5, 8, 9].contains(&i) { Err(i) } else { Ok(i) }).collect();
    for access in ACCESSES {
        assert_eq!(slots(with_bad(30, &[8, 9]).fetch(store(access), 3)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn single_reads_overlap_up_to_the_concurrency_and_no_further() {
    let (data, began) = (store(Access::Single), Instant::now());
    let items = all(sampler::sequential(160).fetch(data.clone(), 16).skip_errors(1)).await;
    assert_eq!((items.len(), began.elapsed()), (159, 10 * LATENCY));
    let log = data.log.lock().unwrap();
    assert_eq!((&log.reads, log.most_running), (&vec![1; 160], 16));
}

#[tokio::test(start_paused = true)]
async fn bulk_reads_are_full_and_overlap_up_to_the_concurrency() {
    let (data, began) = (store(Access::Bulk(8)), Instant::now());
    let items = all(sampler::random(156).fetch(data.clone(), 4).skip_errors(1)).await;
    assert_eq!((items.len(), began.elapsed()), (155, 5 * LATENCY));
    let log = data.log.lock().unwrap();
    assert_eq!((&log.reads, log.most_running), (&[vec![8; 19], vec![4]].concat(), 4));
}

#[tokio::test(start_paused = true)]
async fn bulk_reads_stay_full_behind_a_slow_consumer() {
    let data = store(Access::Bulk(8));
    let mut items = sampler::sequential(160).fetch(data.clone(), 2);
    while items.next().await.is_some() {
        sleep(LATENCY).await;
    }
    assert_eq!(data.log.lock().unwrap().reads, [8; 20]);
}

#[tokio::test]
async fn data_in_memory_is_read_in_bulk_with_no_task_of_its_own() {
    let data = store(Access::InMemory);
    let items =
        all(sampler::random(160).repeat().take(1600).fetch(data.clone(), 16).skip_errors(10));
    assert_eq!(items.await.len(), 1590);
    let log = data.log.lock().unwrap();
    assert!(log.reads.len() <= 50, "{:?}", log.reads);
    assert_eq!(log.tasks.len(), 1);
}

#[test]
fn a_synchronous_loop_gets_async_samples_and_its_own_error_back() {
    let data = store(Access::Single);
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for sample in sampler::sequential(160).fetch(data.clone(), 16).blocking() {
        match sample {
            Ok(id) => good.push(id),
            Err(error) => bad.push(error.downcast_ref::<Corrupt>().unwrap().0),
        }
    }
    assert_eq!((good, bad), ([range(0..5), range(6..160)].concat(), vec![5]));
    assert!((2..=16).contains(&data.log.lock().unwrap().most_running));
}

#[tokio::test(start_paused = true)]
async fn an_index_past_the_end_cannot_be_skipped() {
    for access in ACCESSES {
        let mut items =
            sampler::sequential(vec![1, 2, 160, 3]).fetch(store(access), 4).skip_errors(9);
        assert_eq!(next_n(&mut items, 2).await, [1, 2]);
        let error = failure(items).await;
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, &["index 160", "160 samples"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_index_that_was_computed_is_named_in_the_error() {
    let items =
        outcomes(sampler::sequential(1).map(|i| i + 5).fetch(store(Access::Single), 1)).await;
    assert_says(items[0].as_ref().unwrap_err(), &["index 0", "stage \"fetch\": sample 5:"]);
}

#[tokio::test]
async fn a_bulk_size_of_zero_is_refused() {
    let error = failure(sampler::sequential(9).fetch(store(Access::Bulk(0)), 1)).await;
    assert_says(error, &["bulk read", "is 0"]);
}

/// Keeps the provided `get_many`, and calls `fail` for index 7.
struct Failing(Access, fn() -> BoxError);

impl Dataset for Failing {
    type Item = usize;

    fn len(&self) -> usize {
        100
    }

    async fn get(&self, index: usize) -> Result<usize, BoxError> {
        if index == 7 { Err(self.1()) } else { Ok(index) }
    }

    fn access(&self) -> Access {
        self.0
    }
}

#[tokio::test]
async fn a_failure_or_a_panic_in_one_sample_comes_in_its_place_with_any_access() {
    let failures: [(fn() -> BoxError, _); 2] = [
        (|| Error::fatal("the disk is gone").into(), ErrorKind::Environment),
        (|| panic!("the disk is gone"), ErrorKind::Panic),
    ];
    for access in [Access::Single, Access::Bulk(5), Access::InMemory] {
        for (fail, kind) in failures {
            let mut items = sampler::sequential(100).fetch(Failing(access, fail), 4);
            assert_eq!(next_n(&mut items, 7).await, range(0..7));
            let error = failure(items).await;
            assert_eq!((error.kind(), error.origin().unwrap().record()), (kind, 7));
            assert_says(error, &["stage \"fetch\"", "the disk is gone"]);
        }
    }
}

#[tokio::test]
async fn a_bulk_read_with_too_few_results_is_an_error() {
    struct Short;

    impl Dataset for Short {
        type Item = usize;

        fn len(&self) -> usize {
            4
        }

        async fn get(&self, index: usize) -> Result<usize, BoxError> {
            Ok(index)
        }

        async fn get_many(&self, indices: &[usize]) -> Vec<Result<usize, BoxError>> {
            indices[1..].iter().map(|&index| Ok(index)).collect()
        }

        fn access(&self) -> Access {
            Access::Bulk(4)
        }
    }

    let error = sampler::sequential(4).fetch(Short, 1).try_next().await.unwrap_err();
    assert_says(error, &["get_many", "3 results for 4 indices"]);
}

/// It takes any number of indices at once.
struct Greedy;

impl Dataset for Greedy {
    type Item = usize;

    fn len(&self) -> usize {
        10
    }

    async fn get(&self, index: usize) -> Result<usize, BoxError> {
        Ok(index)
    }

    fn access(&self) -> Access {
        Access::Bulk(usize::MAX)
    }
}

#[tokio::test(start_paused = true)]
async fn bulk_reads_of_any_size_read_ahead_within_bounds() {
    let mut samples = sampler::sequential(10).repeat().fetch(Greedy, 1);
    assert_eq!(samples.try_next().await.unwrap(), Some(0));
    // The clock only moves once the pipeline has come to rest.
    sleep(Duration::from_secs(1)).await;
    assert!(samples.stats().stages()[0].items() < 1 << 20);
}
