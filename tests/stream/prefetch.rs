//! How far `prefetch` reads ahead.

use std::time::Duration;

use batchline::prelude::*;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use crate::input::counted;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn nothing_is_read_before_the_first_poll() {
    let (input, read) = counted();
    let _ahead = input.prefetch(4);
    sleep(SECOND).await;
    assert_eq!(read(), 0);
}

#[tokio::test(start_paused = true)]
async fn it_stays_its_number_of_items_ahead() {
    // A deep queue is topped up in eighths.
    for (limit, least) in [(1, 1), (2, 2), (5, 5), (64, 56)] {
        let (input, read) = counted();
        let mut ahead = input.prefetch(limit);
        for given in 1..200 {
            assert_eq!(ahead.next().await, Some(given - 1));
            sleep(SECOND).await;
            let held = read() - given;
            assert!((least..=limit).contains(&held), "{held} held with a limit of {limit}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_last_item_read_passes_the_limit_in_bytes() {
    let size = |n: usize| if n % 29 == 28 { 25_000 } else { 500 + n * 37 % 1000 };
    let (input, read) = counted();
    let mut ahead = input.prefetch_bytes(10_000, move |&n| size(n));
    for given in 1..200 {
        ahead.next().await;
        sleep(SECOND).await;
        let before_last: usize = (given..read() - 1).map(size).sum();
        assert!(before_last < 10_000, "it read on with {before_last} bytes held");
        assert!(before_last + size(read() - 1) >= 8750, "it stopped at {before_last} bytes");
    }
}

#[tokio::test(start_paused = true)]
async fn empty_items_and_errors_are_bounded_too() {
    let (input, read) = counted();
    let results = input.map(|n| if n % 2 == 0 { Ok(()) } else { Err(()) });
    let mut ahead = results.try_prefetch_bytes(1000, |()| 0);
    ahead.next().await;
    sleep(SECOND).await;
    assert!((2..=1000).contains(&read()), "{} were read", read());
}

#[tokio::test(start_paused = true)]
async fn items_of_the_largest_size_pass_one_at_a_time() {
    let (input, read) = counted();
    let mut ahead = input.prefetch_bytes(usize::MAX, |_| usize::MAX);
    assert_eq!(ahead.by_ref().take(5).collect::<Vec<_>>().await, [0, 1, 2, 3, 4]);
    sleep(SECOND).await;
    assert_eq!(read(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_item_is_handed_over_without_waiting_for_the_next() {
    let began = Instant::now();
    let slow = stream::iter(0..4).then(|_| sleep(SECOND));
    let times = slow.prefetch(100).map(|()| began.elapsed().as_secs());
    assert_eq!(times.collect::<Vec<_>>().await, [1, 2, 3, 4]);
}
