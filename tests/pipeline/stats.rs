//! Nothing is dropped without being counted.

use std::time::Duration;

use batchline::Stats;
use batchline::prelude::*;
use tokio::time::sleep;

use crate::support::with_bad;

async fn stats_at_end<T: Send + 'static>(mut pipeline: Pipeline<T>) -> Stats {
    while pipeline.next().await.is_some() {}
    pipeline.stats()
}

/// Each stage's name, then its items, errors, skipped and dropped.
fn counts(stats: &Stats) -> Vec<(&str, [u64; 4])> {
    let stages = stats.stages().iter();
    stages.map(|s| (s.name(), [s.items(), s.errors(), s.skipped(), s.dropped()])).collect()
}

fn lossy() -> Pipeline<Vec<usize>> {
    with_bad(20, &[3, 4])
        .named("decode")
        .skip_errors(9)
        .filter(|id| id % 5 != 0)
        .skip(1)
        .par_map(3, |id| id)
        .batch_drop_last(5)
}

const LOSSY: [(&str, [u64; 4]); 7] = [
    ("sequential", [20, 0, 0, 0]),
    ("decode", [20, 2, 0, 0]),
    ("skip_errors", [18, 0, 2, 0]),
    ("filter", [14, 0, 0, 4]),
    ("skip", [13, 0, 0, 1]),
    ("par_map", [13, 0, 0, 0]),
    ("batch_drop_last", [2, 0, 0, 3]),
];

#[tokio::test(flavor = "multi_thread")]
async fn every_stage_accounts_for_its_items() {
    assert_eq!(counts(&stats_at_end(lossy()).await), LOSSY);
}

#[tokio::test]
async fn counts_start_at_zero_and_add_up_over_passes() {
    assert_eq!(counts(&lossy().stats()), LOSSY.map(|(name, _)| (name, [0; 4])));
    let thrice = LOSSY.map(|(name, counts)| (name, counts.map(|count| count * 3)));
    assert_eq!(counts(&stats_at_end(lossy().epochs(3)).await)[..7], thrice);
}

#[tokio::test]
async fn the_table_has_an_aligned_row_for_each_stage() {
    let table = stats_at_end(lossy()).await.to_string();
    let rows: Vec<_> = table.lines().collect();
    let cells = |row: usize| rows[row].split_whitespace().collect::<Vec<_>>();
    assert_eq!(
        cells(0).join(" "),
        "stage items items/s workers busy s starved blocked queue errors skipped dropped"
    );
    for ((name, counts), row) in LOSSY.into_iter().zip(1..) {
        assert_eq!((cells(row)[0], rows[row].len()), (name, rows[0].len()), "{table}");
        assert_eq!([1, 8, 9, 10].map(|column| cells(row)[column].parse::<u64>().unwrap()), counts);
    }
    assert!(rows[8].starts_with("the consumer waited"), "{table}");
}

#[tokio::test(start_paused = true)]
async fn the_time_that_the_consumer_waits_is_told_from_the_time_that_it_works() {
    let second = Duration::from_secs(1);
    let mut items = sampler::sequential(3).map_async(3, move |_| sleep(second));
    while items.next().await.is_some() {
        sleep(second).await;
    }
    sleep(second).await;
    let stats = items.stats();
    assert_eq!((stats.waited(), stats.elapsed()), (second, 4 * second));
    assert!(stats.to_string().contains("waited for 25.0% of 4.00 s\n"), "{stats}");
}
