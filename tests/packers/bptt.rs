//! Truncated BPTT on records, and on batches of them.

use batchline::data::{ElementType, Grid, Record, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::testing::{Mock, check_pipeline, check_stage};
use batchline::{ErrorKind, SeededRng};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::model::{assert_laid, lengths, on, records, schema, spans, truncated, values};

fn source(lengths: &[usize]) -> Pipeline<Record> {
    Pipeline::from_vec(records(lengths))
}

/// On single records if `batch` is 0.
fn pack(
    input: Pipeline<Record>,
    batch: usize,
    samples: usize,
    steps: usize,
) -> Pipeline<Record<Grid>> {
    match batch {
        0 => input.truncated_bptt(&schema(), samples, steps),
        _ => input.batch(batch).truncated_bptt(&schema(), samples, steps),
    }
}

#[tokio::test]
async fn a_cut_sequence_continues_in_its_row_with_a_negative_start_and_rows_end_in_gaps() {
    let batches = all(pack(source(&[7, 2, 2, 1]), 0, 8, 3)).await;
    let expected = [
        ([100, 200, 101, 201, 102, 300], vec![(0, 0, 0, 7), (1, 1, 0, 2), (2, 1, 2, 4)], vec![]),
        (
            [103, 301, 104, 400, 105, 0],
            vec![(0, 0, -3, 4), (2, 1, -1, 1), (3, 1, 1, 2)],
            vec![(1, 2..3)],
        ),
        ([106, 0, 0, 0, 0, 0], vec![(0, 0, -6, 1)], vec![(0, 1..3), (1, 0..3)]),
    ];
    let found = batches
        .iter()
        .map(|batch| (values(batch).try_into().unwrap(), spans(batch), batch["x"].gaps()));
    assert_eq!(found.collect::<Vec<([u32; 6], _, _)>>(), expected);
}

#[tokio::test]
async fn records_and_batches_of_any_size_are_laid_out_as_in_a_plain_model() {
    let mut rng = SeededRng::new(1);
    for _ in 0..200 {
        let (lengths, samples, steps) = (lengths(&mut rng), 1 + rng.below(16), 1 + rng.below(5));
        let found = all(pack(source(&lengths), rng.below(5), samples, steps)).await;
        let order: Vec<_> = (0..lengths.len()).collect();
        let expected = truncated(&order, &lengths, (samples / steps).max(1), steps);
        assert_eq!(found.len(), expected.len(), "{lengths:?} in {samples} by {steps}");
        found.iter().zip(&expected).for_each(|(found, rows)| assert_laid(found, rows, &lengths, 1));
    }
}

#[tokio::test]
async fn after_a_split_the_ranks_share_the_rows_and_the_first_take_the_remainder() {
    let lengths = [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7];
    for (rank, rows) in [3, 2, 2].into_iter().enumerate() {
        let found = all(on(pack(source(&lengths).deal(Tail::Uneven), 0, 15, 2), rank, 3)).await;
        let own: Vec<_> = (rank..lengths.len()).step_by(3).collect();
        let expected = truncated(&own, &lengths, rows, 2);
        assert_eq!(found.len(), expected.len());
        for (found, rows) in found.iter().zip(&expected) {
            assert_laid(found, rows, &lengths, 3);
        }
    }
    let before_the_split = all(on(pack(source(&lengths), 0, 15, 2).deal(Tail::Drop), 1, 3)).await;
    assert_eq!(before_the_split[0]["x"].rows(), 7);
}

#[tokio::test]
async fn a_sequence_that_does_not_fit_is_a_bad_record_and_takes_no_room() {
    let mut input = records(&[3, 2, 0, 2, 2, 1]);
    input[1] = input[1].clone().with("x", vec![1u32]);
    input[3] = input[3].clone().with("x", vec![1u8, 2]);
    input[4].remove("dense");
    let messages = [
        "stream \"x\" has 1 samples and \"sparse\" has 2",
        "the sequence has no samples",
        "the samples are dense u8 []",
        "there is no stream \"dense\"",
    ];
    for batch in [0, 1, 4] {
        let found = outcomes(pack(Pipeline::from_vec(input.clone()), batch, 2, 2)).await;
        let good: Vec<_> = found.iter().flatten().map(values).collect();
        assert_eq!(good, [[100, 101], [102, 600]]);
        let bad: Vec<_> = found.iter().filter_map(|item| item.as_ref().err()).collect();
        assert_eq!(bad.len(), messages.len());
        for ((error, message), index) in bad.into_iter().zip(messages).zip(1..) {
            assert_says(error, &[message, &format!(" {index}, stage")]);
        }
    }
}

#[tokio::test]
async fn it_resumes_at_every_batch_and_bad_record() {
    let mut rng = SeededRng::new(2);
    for _ in 0..60 {
        // An empty sequence is bad, and so are some before they are batched.
        let lengths: Vec<_> = lengths(&mut rng).iter().map(|len| len - 1).collect();
        let (records, len) = (records(&lengths), lengths.len());
        let faulty = Mock::new(len).bad_at(rng.below(len)).bad_at(rng.below(2 * len));
        let input = Pipeline::from_source(faulty.source()).map(move |at| records[at].clone());
        let (batch, samples, steps) = (rng.below(5), 1 + rng.below(10), 1 + rng.below(3));
        let checked = check_pipeline(pack(input, batch, samples, steps).epochs(2)).await;
        checked.unwrap_or_else(|error| panic!("{error}: {lengths:?}, {batch}, {samples}, {steps}"));
    }
}

#[tokio::test]
async fn it_passes_the_conformance_check() {
    let schema = Schema::new([StreamDescription::dense("x", ElementType::U8, [])]).unwrap();
    let record = |number: usize| Record::new().with("x", vec![number as u8; 1 + number % 7]);
    check_stage(|numbers| numbers.map(record).truncated_bptt(&schema, 24, 4)).await.unwrap();
}

#[tokio::test]
async fn a_resume_on_other_sequences_or_rows_is_refused() {
    let saved = checkpoint_after(pack(source(&[5, 1, 4, 2]), 0, 4, 2), 1).await;
    let table = [
        (pack(source(&[6, 1, 4, 2]), 0, 4, 2), "not those that the checkpoint saw"),
        (pack(source(&[5, 0, 0, 0]), 0, 4, 2), "not those that the checkpoint saw"),
        (pack(source(&[5, 1, 4, 2]), 0, 6, 2), "2 rows of 2"),
        (pack(source(&[5, 1, 4, 2]), 0, 6, 3), "2 rows of 2"),
    ];
    for (other, message) in table {
        let error = failure(other.resume(saved.clone())).await;
        assert_eq!(error.kind(), ErrorKind::Checkpoint);
        assert_says(error, &[message]);
    }
}

#[tokio::test]
async fn bad_arguments_end_the_pipeline_with_a_clear_error() {
    let varying = StreamDescription::dense("x", ElementType::U32, []).with_sample_shape(None);
    let table = [
        (pack(source(&[1]), 0, 0, 2), "the number of samples in a batch"),
        (pack(source(&[1]), 2, 2, 0), "the truncation length"),
        (pack(source(&[1]), 0, usize::MAX, 1), "rows are more than the limit"),
        (pack(source(&[1]), 0, 1, usize::MAX / 64), "no room"),
        (
            source(&[1]).truncated_bptt(&Schema::new([varying]).unwrap(), 2, 2),
            "a fixed type and shape",
        ),
        (
            on(pack(source(&[1; 9]).deal(Tail::Uneven), 0, 5, 2), 0, 3),
            "2 rows of 2 steps, which 3 ranks",
        ),
    ];
    for (pipeline, message) in table {
        assert_says(failure(pipeline).await, &[message]);
    }
    let longest = failure(pack(source(&[1]), 0, 1, usize::MAX)).await;
    assert_ne!(longest.kind(), ErrorKind::Panic, "{longest}");
}
