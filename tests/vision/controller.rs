//! A list as one transform of the controller.

use std::collections::BTreeSet;

use batchline::ErrorKind::{BadRecord, Setup};
use batchline::Result;
use batchline::data::ElementType::{F32, U8};
use batchline::data::{Record, Samples, Schema, StreamDescription, Tensor, f16};
use batchline::prelude::*;
use batchline::testing::check_pipeline;
use batchline::transform::{Context, Transform, Transforms};
use batchline::vision::*;

use crate::common::all;
use crate::support::*;

fn stream(shape: &[usize]) -> StreamDescription {
    StreamDescription::dense("photo", U8, shape)
}

fn on(stream: StreamDescription, transform: impl Transform) -> Result<Transforms> {
    Transforms::new(&Schema::new([stream])?).then("photo", transform)
}

fn as_bytes(list: Compose) -> impl Transform {
    list.into_transform(Stack::<u8>::new().channels_last())
}

fn apply(list: &Transforms, photo: impl Into<Samples>, seed: u64) -> Result<Tensor> {
    let mut done = list.apply(Record::new().with("photo", photo), &mut Context::new(seed, 0))?;
    done.remove("photo").unwrap().into_dense()
}

fn clip(frames: usize) -> Tensor {
    Tensor::new([frames, 6, 9, 3], grid([6, 9]).to_rgb().repeat(frames)).unwrap()
}

#[test]
fn the_schema_has_the_size_wherever_it_can_be_known() {
    let (shorter, unknown) = (|| only(Resize::new(4)), stream(&[]).with_sample_shape(None));
    for (input, list, shape) in [
        (stream(&[]), shorter(), None),
        (stream(&[]), shorter().then(CenterCrop::new([2, 3])), Some([3, 2, 3])),
        (stream(&[]), only(Crop::new(0, 0, [2, 3])).then(Resize::new(4)), Some([3, 4, 6])),
        (stream(&[6, 9, 3]), shorter().then(Normalize::IMAGENET), Some([3, 4, 6])),
        (stream(&[6, 9, 3]), Compose::new(), Some([3, 6, 9])),
        (unknown, only(RandomCrop::new(5)), Some([3, 5, 5])),
    ] {
        let list = on(input, list.into_transform(Stack::<f16>::new())).unwrap();
        let output = &list.schema().streams()[0];
        assert_eq!(output.sample_shape(), shape.as_ref().map(|shape| &shape[..]));
        assert_eq!(output.element_type().unwrap().to_string(), "f16");
    }
}

#[test]
fn a_wrong_stream_or_list_is_refused_as_it_is_added() {
    for (input, list, says) in [
        (stream(&[3, 6, 9]), Compose::new(), "the shape [3, 6, 9]"),
        (stream(&[]).with_element_type(F32), Compose::new(), "dense u8"),
        (StreamDescription::sparse("photo", U8, [6, 9, 3]), Compose::new(), "dense u8"),
        (stream(&[]), only(Normalize::IMAGENET), "not `u8`"),
        (stream(&[]), only(CenterCrop::new(0)), "CenterCrop"),
        (stream(&[]), only(CenterCrop::new(usize::MAX)), "CenterCrop"),
    ] {
        assert_error(on(input, as_bytes(list)).unwrap_err(), Setup, &["photo", says]);
    }
}

#[test]
fn the_bytes_of_a_file_become_one_image_or_a_bad_record() {
    let list = on(stream(&[]), only(Crop::new(1, 2, [1, 2])).into_transform(Stack::<u8>::new()));
    let (list, file) = (list.unwrap(), png(&grid([6, 9]), 1).bytes().to_vec());
    let wanted = Tensor::new([1, 3, 1, 2], vec![2u8, 2, 3, 4, 255, 255]).unwrap();
    assert_eq!(apply(&list, file.clone(), 0).unwrap(), wanted);
    for bad in [&file[..0], &file[..file.len() / 2], b"<html>"] {
        assert_error(apply(&list, bad.to_vec(), 0).unwrap_err(), BadRecord, &["photo"]);
    }
}

#[test]
fn the_frames_of_a_clip_share_their_draws_and_the_next_list_draws_afresh() {
    let crop = |size: [usize; 2]| as_bytes(only(RandomCrop::new(size)));
    let list = on(stream(&[6, 9, 3]), crop([5, 9])).unwrap().then("photo", crop([4, 9])).unwrap();
    let tops = (0..40).map(|seed| {
        let frames = apply(&list, clip(3), seed).unwrap();
        assert_eq!(frames.shape(), [3, 4, 9, 3]);
        let bytes = frames.values::<u8>().unwrap();
        assert_eq!(bytes, bytes[..4 * 9 * 3].repeat(3));
        bytes[0]
    });
    // The same draw twice would skip both rows or neither.
    assert_eq!(BTreeSet::from_iter(tops), BTreeSet::from([1, 2, 3]));
    assert_eq!(apply(&list, clip(0), 0).unwrap().shape(), [0, 4, 9, 3]);
}

#[tokio::test]
async fn it_repeats_and_resumes_in_a_pipeline_and_each_record_has_its_own_draws() {
    let list = only(RandomResizedCrop::new(4)).then(ColorJitter::new(0.4, 0.4, 0.4, 0.1));
    let list = on(stream(&[6, 9, 3]), as_bytes(list)).unwrap();
    let records = vec![Record::new().with("photo", clip(1)); 5];
    let pipeline = || Pipeline::from_vec(records.clone()).transform(2, &list).epochs(2);
    let done = all(pipeline()).await;
    let distinct = done.iter().map(|record| record["photo"].values::<u8>().unwrap());
    assert_eq!(BTreeSet::from_iter(distinct).len(), 10);
    check_pipeline(pipeline()).await.unwrap();
}
