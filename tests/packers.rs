//! The frame, sequence and truncated BPTT packers.

#[path = "packers/bptt.rs"]
mod bptt;
#[path = "packers/bptt_timeline.rs"]
mod bptt_timeline;
mod common;
#[path = "packers/model.rs"]
mod model;

use batchline::data::{ElementType, Record, Schema, StreamDescription, Tensor};
use batchline::prelude::*;
use batchline::sampler::Timeline;
use batchline::testing::check_pipeline;
use batchline::{ErrorKind, SeededRng};
use common::{all, assert_says, outcomes};
use model::{assert_laid, first_fit, lengths, on, records, schema, spans, values};

#[test]
fn frames_get_one_column_each() {
    let packed = schema().pack_frames(&records(&[1, 1, 1])).unwrap();
    assert_eq!((packed["x"].rows(), packed["x"].steps()), (3, 1));
    assert_eq!(values(&packed), [100, 200, 300]);
    assert_laid(&packed, &first_fit(&[1, 1, 1]), &[1, 1, 1], 1);
}

#[test]
fn a_frame_of_any_other_length_is_an_error() {
    for len in [0, 2] {
        let error = schema().pack_frames(&records(&[1, len])).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadRecord);
        assert_says(error, &["stream \"x\"", &format!("sequence 1 has {len} samples")]);
    }
}

#[test]
fn each_sequence_goes_into_the_first_row_with_room() {
    let packed = schema().pack_sequences(&records(&[2, 4, 3, 1, 0, 1])).unwrap();
    assert_eq!(values(&packed), [100, 200, 300, 101, 201, 301, 400, 202, 302, 600, 203, 0]);
    assert_eq!(
        spans(&packed),
        [(0, 0, 0, 2), (3, 0, 2, 3), (5, 0, 3, 4), (1, 1, 0, 4), (2, 2, 0, 3)]
    );
    assert_eq!(packed["x"].gaps(), [(2, 3..4)]);
}

#[test]
fn sequences_are_laid_out_as_in_a_plain_model() {
    let mut rng = SeededRng::new(0);
    for _ in 0..300 {
        let lengths: Vec<_> = lengths(&mut rng).iter().map(|len| len - 1).collect();
        let packed = schema().pack_sequences(&records(&lengths)).unwrap();
        assert_laid(&packed, &first_fit(&lengths), &lengths, 1);
    }
}

#[test]
fn each_stream_has_a_layout_of_its_own_and_others_are_left_out() {
    let streams =
        ["words", "label"].map(|name| StreamDescription::dense(name, ElementType::U8, []));
    let record = |words: &[u8], label: u8| {
        Record::new().with("label", vec![label]).with("words", words.to_vec()).with("id", vec![0u8])
    };
    let records = [record(&[1, 2], 7), record(&[3], 8), record(&[4], 9)];
    let packed = Schema::new(streams).unwrap().pack_sequences(&records).unwrap();
    let found = packed.iter().map(|(name, grid)| {
        (name, grid.rows(), grid.clone().into_samples().values::<u8>().unwrap().to_vec())
    });
    let expected = [("words", 2, vec![1, 3, 2, 4]), ("label", 3, vec![7, 8, 9])];
    assert_eq!(found.collect::<Vec<_>>(), expected);
}

#[test]
fn the_samples_of_a_stream_must_share_a_shape_and_a_type() {
    let varying = StreamDescription::dense("x", ElementType::U8, []);
    let schema = Schema::new([varying.with_sample_shape(None).with_element_type(None)]).unwrap();
    let pair = |value: u8| Record::new().with("x", Tensor::new([1, 2], vec![value; 2]).unwrap());
    let table = [
        (Record::new().with("x", vec![1u8]), "u8 [] cannot join those of u8 [2]"),
        (Record::new().with("x", Tensor::new([1, 2], vec![0f32; 2]).unwrap()), "f32 [2] cannot"),
        (Record::new(), "sequence 1: there is no stream \"x\""),
    ];
    for pack in [Schema::pack_frames, Schema::pack_sequences] {
        let packed = pack(&schema, &[pair(1), pair(2)]).unwrap();
        assert_eq!(packed["x"].samples().values::<u8>().unwrap(), [1, 1, 2, 2]);
        for (other, message) in table.clone() {
            assert_says(pack(&schema, &[pair(1), other]).unwrap_err(), &[message]);
        }
    }
}

#[tokio::test]
async fn a_batch_that_cannot_be_packed_is_one_bad_record() {
    let frames = || Pipeline::from_vec(records(&[1, 1, 2, 1, 1])).batch(2).pack_frames(&schema());
    let found = outcomes(frames()).await;
    assert_eq!(values(found[0].as_ref().unwrap()), [100, 200]);
    assert_says(found[1].as_ref().unwrap_err(), &["pack_frames", "sequence 0 has 2 samples"]);
    assert_eq!(values(found[2].as_ref().unwrap()), [500]);
    check_pipeline(frames()).await.unwrap();
}

#[tokio::test]
async fn packed_minibatches_keep_their_places_and_an_empty_share_has_no_rows() {
    let read = |lengths: &[usize], size| {
        let timeline = Timeline::new(lengths.to_vec()).epochs(2);
        on(timeline.read(dataset::from_vec(records(lengths)), size), 0, 2)
    };
    let sequences = read(&[2, 1, 1, 4], 4).pack_sequences(&schema());
    let frames = read(&[1, 1, 1, 1], 3).pack_frames(&schema());
    let table = [(sequences, vec![100, 300, 101, 0], [4, 8]), (frames, vec![100, 300], [3, 4])];
    for (packed, first, [middle, end]) in table {
        let steps = all(packed.fresh()).await;
        let places: Vec<_> = steps
            .iter()
            .map(|step| (step.positions().end, step.epoch(), step.ends_epoch()))
            .collect();
        assert_eq!(
            places,
            [(middle, 0, false), (end, 0, true), (end + middle, 1, false), (2 * end, 1, true)]
        );
        assert_eq!(values(steps[0].data()), first);
        let empty = &steps[1].data()["dense"];
        assert_eq!(
            (empty.rows(), empty.samples().len(), empty.samples().sample_shape()),
            (0, 0, &[3][..])
        );
        check_pipeline(packed).await.unwrap();
    }
}
