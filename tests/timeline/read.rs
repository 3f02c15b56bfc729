//! Reading a timeline's sequences a chunk at a time.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::ErrorKind;
use batchline::dataset::Access;
use batchline::prelude::*;
use batchline::sampler::{ShuffleWindow, Timeline};
use batchline::testing::{Mock, check_pipeline};
use tokio::time::{Instant, sleep, timeout};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::model::{Case, Size, on, order, steps};

const SECOND: Duration = Duration::from_secs(1);

/// Takes a second for each request, and notes them. Its items are clones of `token`.
struct Store {
    len: usize,
    access: Access,
    token: Arc<()>,
    requests: Mutex<Vec<Vec<usize>>>,
}

impl Store {
    fn new(len: usize, access: Access) -> Arc<Self> {
        Arc::new(Self { len, access, token: Arc::default(), requests: Mutex::default() })
    }

    fn live(&self) -> usize {
        Arc::strong_count(&self.token) - 1
    }

    fn requests(&self) -> Vec<Vec<usize>> {
        self.requests.lock().unwrap().clone()
    }
}

impl Dataset for Store {
    type Item = Arc<()>;

    fn len(&self) -> usize {
        self.len
    }

    async fn get(&self, index: usize) -> Result<Arc<()>, BoxError> {
        self.get_many(&[index]).await.remove(0)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<Arc<()>, BoxError>> {
        self.requests.lock().unwrap().push(indices.to_vec());
        sleep(SECOND).await;
        indices.iter().map(|_| Ok(self.token.clone())).collect()
    }

    fn access(&self) -> Access {
        self.access
    }
}

fn even(chunks: usize, size: usize) -> Timeline {
    Timeline::new(vec![1; chunks * size]).chunks(vec![size; chunks])
}

fn faulty(case: &Case) -> Mock {
    let len = case.lengths.len();
    let slow = Mock::new(len).delay(SECOND).delay_at(2, 30 * SECOND);
    [0, 3, 4, len - 1].into_iter().fold(slow, Mock::bad_at)
}

#[tokio::test(start_paused = true)]
async fn read_gives_the_steps_bad_records_and_origins_of_minibatches_and_fetch() {
    for (case, mut rng) in Case::each(12) {
        let (size, world) = (Size::draw(&mut rng), 1 + rng.below(5));
        let (rank, from) = (rng.below(world), rng.below(2) * rng.below(case.end() as usize));
        let timeline = case.timeline().seek(from as u64);
        let fetched = timeline.clone().minibatches(size).fetch(faulty(&case), 4);
        let [read, fetched] = [timeline.read(faulty(&case), size), fetched]
            .map(|pipeline| outcomes(on(pipeline.seed(case.seed), rank, world).with_origin()));
        assert_eq!(read.await, fetched.await, "rank {rank} of {world} from {from}, {case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn read_resumes_at_every_step_and_bad_record() {
    for (case, mut rng) in Case::each(2) {
        let read = case.timeline().read(faulty(&case), Size::draw(&mut rng)).seed(case.seed);
        let checked = check_pipeline(on(read, rng.below(2), 2)).await;
        checked.unwrap_or_else(|error| panic!("{error}: {case:?}"));
    }
}

#[tokio::test]
async fn read_resumes_from_a_checkpoint_of_fetch_with_another_budget_and_number_of_ranks() {
    for (case, _) in Case::each(1) {
        let (model, mock) = (case.model().await, Mock::new(case.lengths.len()));
        let saved = checkpoint_after(case.open(9, 1, 2).fetch(mock.clone(), 2), 3).await;
        let position = model.steps(0, Size::Global(9), 1, 2)[2].positions.end;
        let read = case.timeline().read(mock, 5).seed(case.seed).resume(saved);
        let rest = steps(on(read, 2, 3)).await;
        assert_eq!(rest, model.steps(position, Size::Global(5), 2, 3), "{case:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rank_reads_its_own_sequences_once_a_sweep_and_no_others() {
    for (case, _) in Case::each(3) {
        for rank in 0..3 {
            let mock = Mock::new(case.lengths.len());
            let read = case.sweeps().epochs(2).read(mock.clone(), 7).seed(case.seed);
            let (mut given, mut reads) = (order(on(read, rank, 3)).await, mock.reads());
            given.sort_unstable();
            reads.sort_unstable();
            assert_eq!(reads, given, "rank {rank}, {case:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_rank_holds_its_part_of_the_window_and_one_chunk_more() {
    const CHUNK: usize = 400;
    // A bulk of samples between two stages, and a minibatch in each of them and in the queue.
    const ON_THEIR_WAY: usize = 64 + 3 * 30;
    let table = [
        (None, 1, 2 * CHUNK),
        (None, 2, CHUNK),
        (Some(ShuffleWindow::Chunks(1)), 1, 2 * CHUNK),
        (Some(ShuffleWindow::Chunks(6)), 1, 7 * CHUNK),
        (Some(ShuffleWindow::Chunks(6)), 3, 3 * CHUNK),
        (Some(ShuffleWindow::Samples(4 * CHUNK as u64)), 2, 3 * CHUNK),
    ];
    for (window, world, bound) in table {
        let store = Store::new(24 * CHUNK, Access::Single);
        let timeline = window.into_iter().fold(even(24, CHUNK).epochs(2), Timeline::shuffle);
        let (mut read, mut most) = (on(timeline.read(store.clone(), 30).prefetch(1), 0, world), 0);
        while read.try_next().await.unwrap().is_some() {
            // A slow consumer lets all that reads ahead get as far as it can.
            sleep(100 * SECOND).await;
            most = most.max(store.live());
        }
        assert!(
            (bound / 2..=bound + ON_THEIR_WAY).contains(&most),
            "{most} with {window:?} on {world} ranks"
        );
        assert_eq!(store.live(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_next_chunk_is_read_during_the_steps_even_across_epochs() {
    for window in [None, Some(ShuffleWindow::Chunks(1)), Some(ShuffleWindow::Chunks(3))] {
        let timeline = window.into_iter().fold(even(6, 400).epochs(2), Timeline::shuffle);
        let mut read = timeline.read(Store::new(2400, Access::Single), 20);
        read.try_next().await.unwrap();
        let mut waits = Vec::new();
        for step in 1..240 {
            sleep(SECOND).await;
            let began = Instant::now();
            assert!(read.try_next().await.unwrap().is_some());
            waits.extend((!began.elapsed().is_zero()).then_some(step));
        }
        assert_eq!(waits, [0; 0], "{window:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_chunk_is_one_request_unless_the_dataset_takes_fewer() {
    let table = [
        (Access::Single, vec![vec![0, 1, 2], vec![3, 4, 5]]),
        (Access::Bulk(2), vec![vec![0, 1], vec![2], vec![3, 4], vec![5]]),
    ];
    for (access, expected) in table {
        let store = Store::new(6, access);
        all(even(2, 3).read(store.clone(), 2)).await;
        let mut requests = store.requests();
        requests.sort();
        assert_eq!(requests, expected);
    }
    let none_at_once = even(2, 3).read(Store::new(6, Access::Bulk(0)), 2);
    assert_says(failure(none_at_once).await, &["the size of a bulk read"]);
}

#[tokio::test(start_paused = true)]
async fn a_whole_window_is_read_eight_chunks_at_a_time_even_while_nobody_asks() {
    let store = Store::new(40_000, Access::Single);
    let timeline = even(40, 1000).shuffle(ShuffleWindow::All);
    let mut read = timeline.read(store.clone(), 1).prefetch(1);
    assert!(timeout(SECOND / 2, read.try_next()).await.is_err());
    for asked in [8, 16, 24, 32, 40] {
        assert_eq!(store.requests().len(), asked);
        sleep(SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_seek_reads_only_the_window_that_it_lands_in_and_the_next_chunk() {
    let store = Store::new(100_000, Access::Single);
    let far = even(100, 1000).shuffle(ShuffleWindow::Chunks(4)).repeat().seek(1 << 60);
    let mut read = far.read(store.clone(), 1);
    assert_eq!(read.try_next().await.unwrap().unwrap().positions().start, 1 << 60);
    assert_eq!(store.requests().len(), 4 + 1);
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_panic_comes_when_its_chunk_is_needed_and_a_resume_goes_on_from_there() {
    let table = [
        (Mock::new(12).fail_at(9), ErrorKind::Environment, "record 9 failed"),
        (Mock::new(12).panic_at(9), ErrorKind::Panic, "record 9 panicked"),
    ];
    for (mock, kind, message) in table {
        let mut read = even(3, 4).read(mock, 3);
        for expected in [[0, 1, 2], [3, 4, 5]] {
            assert_eq!(read.try_next().await.unwrap().unwrap().data(), &expected);
        }
        let error = read.try_next().await.unwrap_err();
        assert_eq!((error.kind(), error.stage()), (kind, Some("fetch")));
        assert_says(error, &["the chunk of sequences 8 to 11", message]);
        assert!(read.next().await.is_none());
        let mended = even(3, 4).read(Mock::new(12), 3).resume(read.checkpoint().unwrap());
        assert_eq!(order(mended).await, [6, 7, 8, 9, 10, 11]);
    }
}

#[tokio::test(start_paused = true)]
async fn trouble_in_a_chunk_past_the_end_does_not_matter_and_its_read_is_stopped() {
    for mock in [Mock::new(12).fail_at(4), Mock::new(12).stall_at(4)] {
        assert_eq!(order(even(3, 4).epoch_size(4).read(mock.clone(), 3)).await, [0, 1, 2, 3]);
        sleep(SECOND).await;
        assert_eq!(mock.under_way(), 0);
    }
}
