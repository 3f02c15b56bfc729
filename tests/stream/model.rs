//! Every combinator against the same job done on a `Vec`, with inputs that halt at random.

use std::time::Duration;

use batchline::prelude::*;
use futures::stream;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::input::{Halting, drain};

/// An item's place in the input, and its length.
type Row = (usize, usize);
type Tried = Result<Row, usize>;

#[derive(Clone, Debug)]
struct Input(Vec<(usize, bool, u8)>);

impl Input {
    fn rows(&self) -> Vec<Row> {
        self.0.iter().map(|&(len, ..)| len).enumerate().collect()
    }

    fn results(&self) -> Vec<Tried> {
        let tried = |(row, &(_, bad, _)): (Row, _)| if bad { Err(row.0) } else { Ok(row) };
        self.rows().into_iter().zip(&self.0).map(tried).collect()
    }

    fn halting<T>(&self, items: Vec<T>) -> Halting<T> {
        Halting::new(items.into_iter().zip(self.0.iter().map(|&(.., halts)| halts)))
    }

    fn stream(&self) -> Halting<Row> {
        self.halting(self.rows())
    }

    fn try_stream(&self) -> Halting<Tried> {
        self.halting(self.results())
    }
}

fn inputs() -> impl Strategy<Value = Input> {
    let halts = prop_oneof![3 => Just(0u8), 1 => 1..4u8];
    prop::collection::vec((0..24usize, prop::bool::weighted(0.2), halts), 0..200).prop_map(Input)
}

fn concurrencies() -> impl Strategy<Value = Concurrency> {
    prop_oneof![
        Just(Auto.into()),
        (1..6usize).prop_map(Concurrency::from),
        (1..6usize, 1..80usize).prop_map(|(n, items)| Concurrency::from(n).in_flight(items)),
    ]
}

/// On the paused clock, the timeout fires only once nothing is left that could wake the test.
fn run(test: impl Future<Output = ()>) {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let limited = async { tokio::time::timeout(Duration::from_secs(3600), test).await };
    runtime.unwrap().block_on(limited).expect("the stream hung");
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// What the `try_` forms make of these groups of slots: each one's errors, then its batch.
fn errors_then_batch<'a>(
    groups: impl IntoIterator<Item = &'a [Tried]>,
) -> Vec<Result<Vec<Row>, usize>> {
    let mut outputs = Vec::new();
    for group in groups {
        outputs.extend(group.iter().filter_map(|slot| slot.err()).map(Err));
        let batch: Vec<Row> = group.iter().flatten().copied().collect();
        outputs.extend((!batch.is_empty()).then_some(Ok(batch)));
    }
    outputs
}

/// Cuts off the longest run that `fits`, or else one item, again and again.
fn greedy<T>(mut items: &[T], fits: impl Fn(&[T]) -> bool) -> Vec<&[T]> {
    let mut groups = Vec::new();
    while !items.is_empty() {
        let count = (1..=items.len()).take_while(|&n| fits(&items[..n])).last().unwrap_or(1);
        groups.extend(items.split_off(..count));
    }
    groups
}

fn halve((id, len): Row) -> Result<Row, usize> {
    if len % 5 == 0 { Err(id + 1000) } else { Ok((id, len / 2)) }
}

async fn halve_later(row: Row) -> Result<Row, usize> {
    tokio::time::sleep(Duration::from_millis(row.1 as u64)).await;
    halve(row)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn batches_are_consecutive_chunks(input in inputs(), size in 1..12usize) {
        run(async {
            let rows = input.rows();
            assert_eq!(drain(input.stream().batch(size)).await, Vec::from_iter(rows.chunks(size)));
            let whole = Vec::from_iter(rows.chunks_exact(size));
            assert_eq!(drain(input.stream().batch_drop_last(size)).await, whole);
        });
    }

    #[test]
    fn errors_take_a_slot_and_come_before_their_batch(input in inputs(), size in 1..12usize) {
        run(async {
            let results = input.results();
            let expected = errors_then_batch(results.chunks(size));
            assert_eq!(drain(input.try_stream().try_batch(size)).await, expected);

            let whole = results.chunks_exact(size);
            let last_errors = whole.remainder().iter().filter_map(|slot| slot.err()).map(Err);
            let mut expected = errors_then_batch(whole.clone());
            expected.extend(last_errors);
            assert_eq!(drain(input.try_stream().try_batch_drop_last(size)).await, expected);
        });
    }

    #[test]
    fn token_batches_are_the_longest_runs_within_the_budget(
        input in inputs(), tokens in 1..120usize, most in 1..12usize, multiple in 1..5usize,
    ) {
        let budget = Budget::tokens(tokens).max_items(most).multiple_of(multiple);
        let fits = |lens: Vec<usize>| {
            let longest = lens.iter().fold(1, |longest, &len| len.max(longest));
            lens.len() <= most && lens.len() * longest.next_multiple_of(multiple) <= tokens
        };
        run(async {
            let (rows, results) = (input.rows(), input.results());
            let expected = greedy(&rows, |run| fits(run.iter().map(|row| row.1).collect()));
            assert_eq!(drain(input.stream().batch_by_tokens(budget, |row| row.1)).await, expected);

            let len = |slot: &Tried| slot.map_or(0, |row| row.1);
            let groups = greedy(&results, |run| fits(run.iter().map(len).collect()));
            let batches = input.try_stream().try_batch_by_tokens(budget, |row| row.1);
            assert_eq!(drain(batches).await, errors_then_batch(groups));
        });
    }

    #[test]
    fn pools_are_sorted_stably_with_errors_first(input in inputs(), size in 1..160usize) {
        run(async {
            let (mut rows, mut results) = (input.rows(), input.results());
            rows.chunks_mut(size).for_each(|pool| pool.sort_by_key(|&(id, len)| (len, id)));
            assert_eq!(drain(input.stream().sort_pool(size, |row| row.1)).await, rows);

            let key = |slot: &Tried| slot.map_or_else(|id| (0, 0, id), |(id, len)| (1, len, id));
            results.chunks_mut(size).for_each(|pool| pool.sort_by_key(key));
            assert_eq!(drain(input.try_stream().try_sort_pool(size, |row| row.1)).await, results);
        });
    }

    #[test]
    fn a_shuffle_permutes_each_window_whatever_the_timing_and_the_errors(
        input in inputs(), size in 1..160usize, seed: u64,
    ) {
        run(async {
            let mut rows = drain(input.stream().shuffle(size, seed)).await;
            assert_eq!(drain(stream::iter(input.rows()).shuffle(size, seed)).await, rows);

            let results = input.results();
            let same_slots = Vec::from_iter(rows.iter().map(|&(id, _)| results[id]));
            assert_eq!(drain(input.try_stream().try_shuffle(size, seed)).await, same_slots);

            rows.chunks_mut(size).for_each(<[Row]>::sort);
            assert_eq!(rows, input.rows());
        });
    }

    #[test]
    fn parallel_maps_equal_a_plain_map(input in inputs(), n in concurrencies()) {
        run(async {
            let mapped = Vec::from_iter(input.rows().into_iter().map(halve));
            assert_eq!(drain(input.stream().par_map(n, halve)).await, mapped);
            assert_eq!(drain(input.stream().map_async(n, halve_later)).await, mapped);

            let tried = Vec::from_iter(input.results().into_iter().map(|slot| halve(slot?)));
            assert_eq!(drain(input.try_stream().try_par_map(n, halve)).await, tried);
            assert_eq!(drain(input.try_stream().try_map_async(n, halve_later)).await, tried);
        });
    }

    #[test]
    fn unordered_maps_give_each_item_once(input in inputs(), n in concurrencies()) {
        run(async {
            let mapped = sorted(input.rows().into_iter().map(halve).collect());
            assert_eq!(sorted(drain(input.stream().par_map_unordered(n, halve)).await), mapped);
            let on_tasks = input.stream().map_async_unordered(n, halve_later);
            assert_eq!(sorted(drain(on_tasks).await), mapped);

            let tried = sorted(input.results().into_iter().map(|slot| halve(slot?)).collect());
            let on_workers = input.try_stream().try_par_map_unordered(n, halve);
            assert_eq!(sorted(drain(on_workers).await), tried);
            let on_tasks = input.try_stream().try_map_async_unordered(n, halve_later);
            assert_eq!(sorted(drain(on_tasks).await), tried);
        });
    }

    #[test]
    fn prefetching_changes_nothing(input in inputs(), limit in 1..300usize) {
        run(async {
            let (rows, results) = (input.rows(), input.results());
            assert_eq!(drain(input.stream().prefetch(limit)).await, rows);
            assert_eq!(drain(input.stream().prefetch_bytes(limit, |row| row.1 * 9)).await, rows);
            assert_eq!(drain(input.try_stream().try_prefetch(limit)).await, results);
            let by_bytes = input.try_stream().try_prefetch_bytes(limit, |row| row.1 * 9);
            assert_eq!(drain(by_bytes).await, results);
        });
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_long_chain_on_several_threads_equals_the_plain_job() {
    let halting = Halting::new((0..50_000u32).map(|n| (n, u8::from(n % 997 == 0))));
    let chain = halting
        .prefetch(100)
        .par_map(3, |n| n * 7 % 1009)
        .sort_pool(1500, |&n| n)
        .prefetch(7)
        .batch(33)
        .map_async(4, async |batch| batch)
        .prefetch_bytes(4096, |batch| batch.len() * 4);

    let mut expected = Vec::from_iter((0..50_000u32).map(|n| n * 7 % 1009));
    expected.chunks_mut(1500).for_each(<[u32]>::sort);
    assert_eq!(drain(chain).await, Vec::from_iter(expected.chunks(33)));
}
