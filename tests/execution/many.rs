//! One call for several items, and workers that are added while calls wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;

use batchline::prelude::*;
use batchline::{Chunk, Error, ErrorKind, Threads, Workers};

use crate::common::assert_says;
use crate::probe::ms;

fn halve(numbers: impl Iterator<Item = usize>) -> Vec<Result<usize, &'static str>> {
    numbers.map(|n| if n % 100 == 7 { Err("unlucky") } else { Ok(n / 2) }).collect()
}

/// Each item, or the record of its error.
fn listed<T: Send + 'static>(pipeline: Pipeline<T>) -> Vec<Result<T, u64>> {
    pipeline.blocking().map(|item| item.map_err(|bad| bad.origin().unwrap().record())).collect()
}

#[test]
fn results_and_bad_records_keep_their_places_in_fewer_calls() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let numbers =
        sampler::sequential(20_000).try_map(|n| if n % 100 == 8 { Err("earlier") } else { Ok(n) });
    let halves = numbers.try_par_map_many(Workers::from(2).chunk_time(ms(1000)), move |numbers| {
        counted.fetch_add(1, Relaxed);
        halve(numbers)
    });
    let expected =
        (0..20_000).map(|n| if matches!(n % 100, 7 | 8) { Err(n as u64) } else { Ok(n / 2) });
    assert_eq!(listed(halves), Vec::from_iter(expected));
    assert!(calls.load(Relaxed) < 2000, "{calls:?}");
}

#[test]
fn a_closure_may_take_fewer_items_than_it_is_offered() {
    let one = |numbers: &mut Chunk<'_, usize>| halve(numbers.take(1));
    assert_eq!(
        listed(sampler::sequential(1000..1006).try_par_map_many(Auto, one)),
        [500, 500, 501, 501, 502, 502].map(Ok)
    );
}

#[test]
fn a_closure_that_takes_nothing_or_miscounts_ends_the_stream() {
    let failure = |f: fn(&mut Chunk<'_, usize>) -> Vec<Result<usize, Error>>| {
        let mut items = sampler::sequential(9).try_par_map_many(1, f).blocking();
        let error = items.next().unwrap().unwrap_err();
        assert!(error.kind() == ErrorKind::Setup && items.next().is_none());
        error
    };
    assert_says(failure(|_| Vec::new()), &["taken none"]);
    assert_says(
        failure(|items| items.take(1).filter(|_| false).map(Ok).collect()),
        &["0 results for 1 items"],
    );
}

#[test]
fn a_sample_of_a_step_that_fails_becomes_a_filler() {
    let steps =
        sampler::sequential(10).distribute(5).try_par_map_each_many(Auto, |samples| halve(samples));
    let steps = listed(steps.map(|step| (step.rows().len(), step.into_samples())));
    assert_eq!(steps, [Ok((5, vec![0, 0, 1, 1, 2])), Err(7), Ok((5, vec![2, 3, 4, 4]))]);
}

#[test]
fn workers_are_added_while_calls_wait_and_never_beyond_the_most() {
    let (running, seen) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let workers = Workers::from(Threads::new(6)).starting_with(1);
    let at_once = sampler::sequential(600).par_map(workers, move |_| {
        let now = running.fetch_add(1, Relaxed) + 1;
        sleep(ms(if seen.fetch_max(now, Relaxed) < 6 { 20 } else { 1 }));
        running.fetch_sub(1, Relaxed);
        now
    });
    let at_once = Vec::from_iter(at_once.blocking().map(Result::unwrap));
    assert_eq!((&at_once[..2], at_once.iter().max()), (&[1, 1][..], Some(&6)));
}
