//! Packed rows, by example.

use std::time::Duration;

use batchline::ErrorKind;
use batchline::prelude::*;
use tokio::time::{Instant, sleep};

use crate::common::{all, assert_says, checkpoint_after, outcomes};
use crate::support::{assert_bad_setup, assert_refused, assert_resumes_twice, next_n, sorted};

/// Documents of these lengths. Token `t` of document `d` is `100 * d + t`.
fn documents(lengths: &[u32]) -> Pipeline<Vec<u32>> {
    let document = |(&len, number): (&u32, u32)| (0..len).map(|at| 100 * number + at).collect();
    Pipeline::from_vec(lengths.iter().zip(0..).map(document).collect())
}

fn ids(rows: &[PackedRow]) -> Vec<Vec<u32>> {
    rows.iter().map(|row| row.ids().to_vec()).collect()
}

#[tokio::test]
async fn splitting_keeps_every_token() {
    let rows = |packing| all(documents(&[9, 2, 3]).pack(packing));
    let joined = [vec![0, 1, 2, 3], vec![4, 5, 6, 7], vec![8, 100, 101, 200], vec![201, 202]];
    assert_eq!(ids(&rows(Packing::concat(4)).await), joined);
    let fitted = [vec![0, 1, 2, 3], vec![4, 5, 6, 7], vec![100, 101], vec![200, 201, 202, 8]];
    assert_eq!(sorted(ids(&rows(Packing::best_fit(4, 10)).await)), fitted);
}

#[tokio::test]
async fn truncating_counts_what_is_lost() {
    for (packing, expected) in [
        (Packing::concat(4), [vec![0, 1, 2, 3], vec![100, 101, 200, 201], vec![202]]),
        (Packing::best_fit(4, 10), [vec![0, 1, 2, 3], vec![100, 101], vec![200, 201, 202]]),
    ] {
        let mut rows = documents(&[9, 2, 3, 0]).pack(packing.overflow(Overflow::Truncate));
        assert_eq!(sorted(ids(&next_n(&mut rows, 3).await)), expected);
        assert!(rows.next().await.is_none());
        let stats = rows.stats();
        let stage = stats.stage("pack").unwrap();
        assert_eq!((stage.truncated(), stage.dropped()), (5, 1));
    }
}

#[tokio::test]
async fn refusing_names_the_document_and_goes_on() {
    for packing in [Packing::concat(4), Packing::best_fit(4, 10)] {
        let mut rows = documents(&[2, 9, 4]).pack(packing.overflow(Overflow::Refuse));
        let error = rows.next().await.unwrap().unwrap_err();
        assert_eq!((error.kind(), error.origin().unwrap().record()), (ErrorKind::BadRecord, 1));
        assert_says(error, &["pack", "9 tokens", "row of 4", "Overflow::Split"]);
        assert_eq!(sorted(ids(&all(rows).await).concat()), [0, 1, 200, 201, 202, 203]);
    }
}

#[tokio::test]
async fn a_row_knows_its_segments() {
    let rows = all(documents(&[8, 0, 3, 2]).pack(Packing::concat(6))).await;
    let row = &rows[1];
    assert_eq!(Vec::from_iter(row.segments()), [&[6, 7][..], &[200, 201, 202], &[300]]);
    assert_eq!(Vec::from_iter(row.segment_ids()), [1, 1, 2, 2, 2, 3]);
    assert_eq!(Vec::from_iter(row.positions()), [0, 1, 0, 1, 2, 0]);
    assert_eq!(row.cumulative_lengths(), [0, 2, 5, 6]);
    assert_eq!((rows[2].ids(), rows[2].width()), (&[301][..], 6));
}

#[tokio::test]
async fn stacked_rows_are_padded_and_padding_is_a_segment() {
    let mut rows = all(documents(&[3, 3]).pack(Packing::concat(4))).await;
    rows.reverse();
    let batch = PackedBatch::stack(&rows, -1).unwrap();
    assert_eq!(batch.shape(), [2, 4]);
    assert_eq!(batch.ids(), [101, 102, -1, -1, 0, 1, 2, 100]);
    assert_eq!(batch.segment_ids(), [1, 1, 0, 0, 1, 1, 1, 2]);
    assert_eq!(batch.positions(), [0, 1, 0, 0, 0, 1, 2, 0]);
    assert_eq!(batch.cumulative_lengths(), [0, 2, 4, 7, 8]);
    let (ids, segment_ids, positions, bounds) = batch.clone().into_parts();
    assert_eq!(
        [&ids, &segment_ids, &positions],
        [batch.ids(), batch.segment_ids(), batch.positions()]
    );
    assert_eq!(bounds, batch.cumulative_lengths());

    let none = PackedBatch::stack::<u16>(&[], 0).unwrap();
    assert_eq!((none.shape(), none.cumulative_lengths()), ([0, 0], &[0][..]));
}

#[tokio::test]
async fn a_row_has_the_origin_of_each_segment() {
    for packing in [Packing::concat(4), Packing::best_fit(4, 3)] {
        let rows = all(documents(&[9, 2, 0, 3, 1, 1, 2]).pack(packing).with_origin()).await;
        assert!(rows.iter().any(|(origin, _)| origin.samples().len() > 1));
        for (origin, row) in rows {
            let numbers = Vec::from_iter(row.segments().map(|ids| u64::from(ids[0] / 100)));
            assert_eq!(Vec::from_iter(origin.samples().iter().map(|one| one.record())), numbers);
            assert_eq!(origin.record(), numbers[0]);
        }
    }
}

#[tokio::test]
async fn rows_of_one_document_get_different_seeded_draws() {
    for packing in [Packing::concat(4), Packing::best_fit(4, 3)] {
        let draws = documents(&[40]).pack(packing).map_seeded(|_, rng| rng.next_u64());
        assert_eq!(std::collections::HashSet::<u64>::from_iter(all(draws).await).len(), 10);
    }
}

#[tokio::test]
async fn a_resume_inside_one_long_document_goes_on_there() {
    for packing in [Packing::concat(4), Packing::best_fit(4, 2)] {
        assert_resumes_twice(packing.clone(), || documents(&[1, 61, 2]).pack(packing.clone()))
            .await;
        assert_resumes_twice(packing.clone(), || {
            documents(&[21]).pack(packing.clone()).epochs(2).batch(2)
        })
        .await;
    }
}

#[tokio::test]
async fn a_document_whose_length_has_changed_is_refused() {
    for packing in [Packing::concat(4), Packing::best_fit(4, 3)] {
        let cut_to = |len| {
            let cut = move |ids: Vec<u32>| ids.into_iter().take(len).collect::<Vec<_>>();
            documents(&[2, 30, 2]).map(cut).pack(packing.clone())
        };
        let saved = checkpoint_after(cut_to(19), 2).await;
        for len in [0, 3, 6, 18, 20] {
            let resumed = cut_to(len).resume(saved.clone());
            assert_refused(resumed, ErrorKind::Checkpoint, &["pack", "has changed"]).await;
        }
    }
}

#[tokio::test]
async fn another_packing_is_refused_on_resume() {
    let build = |packing| documents(&[9, 2, 3]).pack(packing);
    let saved = checkpoint_after(build(Packing::concat(4)), 1).await;
    for (packing, cause) in [
        (Packing::concat(5), "width=5"),
        (Packing::best_fit(4, 9), "best fit"),
        (Packing::concat(4).overflow(Overflow::Truncate), "truncate"),
    ] {
        assert_refused(build(packing).resume(saved.clone()), ErrorKind::Checkpoint, &[cause]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_few_rows_fills_while_they_are_used() {
    // A pool of 160 documents takes 160 ms to read, and its 10 rows take 200 ms to use.
    let slow = sampler::sequential(800).map_async(1, |index| async move {
        sleep(Duration::from_millis(1)).await;
        vec![index as u32]
    });
    // A deeper read-ahead would hide a stall.
    let mut rows = slow.pack(Packing::best_fit(16, 160)).prefetch(1);
    next_n(&mut rows, 1).await;
    for row in 1..50 {
        sleep(Duration::from_millis(20)).await;
        let asked = Instant::now();
        next_n(&mut rows, 1).await;
        assert!(asked.elapsed() < Duration::from_millis(20), "row {row}: {:?}", asked.elapsed());
    }
}

#[tokio::test]
async fn no_tokens_make_no_rows() {
    for packing in [Packing::concat(4), Packing::best_fit(4, 2)] {
        assert_eq!(outcomes(documents(&[]).pack(packing.clone())).await, []);
        assert_eq!(outcomes(documents(&[0; 5]).pack(packing)).await, []);
    }
}

#[tokio::test]
async fn bad_arguments_are_refused_with_the_cause() {
    for (packing, cause) in [
        (Packing::concat(0), "the width of a row"),
        (Packing::best_fit(0, 4), "the width of a row"),
        (Packing::concat(usize::MAX), "the most is"),
        (Packing::best_fit(4, 0), "pool"),
    ] {
        assert_bad_setup(documents(&[3]).pack(packing), &["pack", cause]).await;
    }
}
