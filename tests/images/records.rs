//! Images as fields of records.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BinaryViewArray, LargeBinaryArray, RecordBatch, StringArray, StructArray,
};
use batchline::prelude::*;
use batchline::reader;
use batchline::testing::check_pipeline;
use batchline::vision::{EncodedImage, Image};
use serde::Deserialize;

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::fixtures::Folder;
use crate::support::PLAIN;
use crate::write::{bytes_feature, features, member, record, tar};

#[derive(Deserialize)]
struct Sample {
    #[serde(alias = "jpg", alias = "image/encoded")]
    image: EncodedImage,
}

/// The heights of ten images, which are 1 to 10, in a tar file.
fn heights(folder: &Folder, is_cut: fn(usize) -> bool) -> Pipeline<usize> {
    let members = (1..=10).map(|height| {
        let file = PLAIN.noisy([height, 8]);
        let len = file.len() - if is_cut(height) { 20 } else { 0 };
        member(format!("photo{height}.jpg"), &file[..len])
    });
    let shard = folder.write("shard-7.tar", tar(&Vec::from_iter(members)));
    reader::webdataset(shard)
        .try_par_map(2, |Sample { image }| Image::decode(&image).map(|image| image.height()))
}

#[tokio::test]
async fn a_cut_image_in_a_tar_is_an_error_with_its_shard_and_key() {
    let folder = Folder::new();
    let mut found = outcomes(heights(&folder, |height| height == 4)).await;
    assert_says(found.remove(3).unwrap_err(), &["shard-7.tar", "sample 4", "photo4", "cut short"]);
    assert_eq!(found, [1, 2, 3, 5, 6, 7, 8, 9, 10].map(Ok));
}

#[tokio::test]
async fn skipping_gives_nine_images_and_a_count_of_one_also_after_a_resume() {
    let (folder, nine) = (Folder::new(), [1, 2, 3, 5, 6, 7, 8, 9, 10]);
    let skipping = || heights(&folder, |height| height == 4).skip_errors(1);
    for taken in [0, 3, 4, 9] {
        let mut resumed = skipping().resume(checkpoint_after(skipping(), taken).await);
        for &height in &nine[taken..] {
            assert_eq!(resumed.try_next().await.unwrap(), Some(height));
        }
        assert_eq!(resumed.try_next().await.unwrap(), None);
        assert_eq!(resumed.stats().stage("skip_errors").unwrap().skipped(), 1, "after {taken}");
    }
    check_pipeline(skipping()).await.unwrap();
}

#[tokio::test]
async fn the_budget_stops_a_run_in_which_all_images_are_cut() {
    let folder = Folder::new();
    let error = failure(heights(&folder, |_| true).skip_errors(3)).await;
    assert_says(error, &["sample 4", "cut short"]);
}

#[tokio::test]
async fn a_tfrecord_feature_must_hold_exactly_one_image() {
    let lists: [&[&[u8]]; 3] = [&[b"one"], &[], &[b"one", b"two"]];
    let records = lists.map(|list| record(&features(1, &[("image/encoded", bytes_feature(list))])));
    let folder = Folder::new();
    let samples = reader::tfrecord(folder.write("data", records.concat()));
    let mut found = outcomes(samples.map(|Sample { image }| image)).await;
    assert_eq!(found.remove(0), Ok(EncodedImage::new("one")));
    assert_eq!(found.len(), 2);
    for error in found {
        assert_says(error.unwrap_err(), &["image/encoded", "exactly one"]);
    }
}

fn in_parquet(folder: &Folder, column: ArrayRef) -> Pipeline<EncodedImage> {
    let batch = RecordBatch::try_from_iter([("image", column)]).unwrap();
    let mut writer = ::parquet::arrow::ArrowWriter::try_new(vec![], batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    reader::parquet(folder.write("data", writer.into_inner().unwrap()))
        .map(|Sample { image }| image)
}

#[tokio::test]
async fn any_binary_column_holds_images() {
    let (folder, files) = (Folder::new(), vec![&b"\xff\xd8"[..], b"text"]);
    let columns: [ArrayRef; 3] = [
        Arc::new(BinaryArray::from(files.clone())),
        Arc::new(LargeBinaryArray::from(files.clone())),
        Arc::new(BinaryViewArray::from(files.clone())),
    ];
    for column in columns {
        let found = all(in_parquet(&folder, column)).await;
        assert_eq!(found, Vec::from_iter(files.iter().copied().map(EncodedImage::new)));
    }
}

#[tokio::test]
async fn a_null_image_is_a_bad_record() {
    let (folder, column) = (Folder::new(), Arc::new(BinaryArray::from(vec![None::<&[u8]>])));
    let found = outcomes(in_parquet(&folder, column)).await;
    assert_says(found[0].as_ref().unwrap_err(), &["row 1", "is null", "`Option`"]);
}

#[tokio::test]
async fn the_struct_of_hugging_face_gives_its_bytes_and_path() {
    let bytes: ArrayRef =
        Arc::new(BinaryArray::from(vec![Some(&b"1"[..]), Some(b"2"), None, None]));
    let paths: ArrayRef =
        Arc::new(StringArray::from(vec![None, Some("2.jpg"), Some("3.jpg"), None]));
    let column = StructArray::try_from(vec![("bytes", bytes), ("path", paths)]).unwrap();
    let folder = Folder::new();
    let found = outcomes(in_parquet(&folder, Arc::new(column))).await;
    let [Ok(first), Ok(second), Err(only_path), Err(nothing)] = &found[..] else {
        panic!("{found:?}")
    };
    assert_eq!(first, &EncodedImage::new("1"));
    assert_eq!((&second.bytes()[..], second.path()), (&b"2"[..], Some(Path::new("2.jpg"))));
    assert_says(only_path, &["3.jpg", "ImageList"]);
    assert_says(nothing, &["bytes"]);
}
