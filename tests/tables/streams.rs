//! What only Arrow has: dictionaries between batches, and streams that follow each other.

use arrow_array::{DictionaryArray, Int8Array, RecordBatch};
use arrow_ipc::MetadataVersion;
use arrow_ipc::writer::{DictionaryHandling, IpcWriteOptions};
use batchline::Lanes;
use batchline::prelude::*;
use batchline::testing::check_pipeline;

use crate::common::{all, assert_says, outcomes};
use crate::support::*;

fn coded(ids: [i64; 2], keys: [i8; 2], words: &[&str]) -> RecordBatch {
    let text = DictionaryArray::new(Int8Array::from(keys.to_vec()), texts(words));
    batch([("id", ints(ids)), ("text", array(text))])
}

/// The texts come in every way of reading, and also after any resume.
async fn assert_reads(bytes: Vec<u8>, expected: &[&str]) {
    let served = Served::new(bytes);
    let texts = || ArrowStream.rows(served.files()).map(|doc: Doc| doc.text);
    assert_eq!(all(texts()).await, expected);
    check_pipeline(texts()).await.unwrap();
    check_pipeline(texts().lanes(Lanes::uneven(2))).await.unwrap();
    let rows = ArrowStream.dataset::<Doc>(served.files()).unwrap();
    let by_index = sampler::sequential(rows.len()).fetch(rows, 1).map(|doc| doc.text);
    assert_eq!(all(by_index).await, expected);
}

#[tokio::test]
async fn a_dictionary_can_be_replaced() {
    let batches = [coded([0, 1], [1, 0], &["a", "b"]), coded([2, 3], [0, 1], &["c", "d"])];
    for format in [ArrowStream, ZstdStream] {
        assert_reads(format.write(&batches), &["b", "a", "c", "d"]).await;
    }
}

#[tokio::test]
async fn a_dictionary_can_grow() {
    let batches = [coded([0, 1], [0, 0], &["a"]), coded([2, 3], [2, 0], &["a", "b", "c"])];
    let deltas = IpcWriteOptions::default().with_dictionary_handling(DictionaryHandling::Delta);
    for write in [stream_with, file_with] {
        assert_reads(write(&batches, deltas.clone()), &["a", "a", "c", "a"]).await;
    }
}

#[tokio::test]
async fn joined_streams_each_have_their_own_schema() {
    let swapped = |id, text| batch([("text", texts([text])), ("id", ints([id]))]);
    let streams = [docs(0, &[1, 1]), docs(0, &[0]), vec![swapped(2, "x"), swapped(3, "y")]];
    let joined = streams.map(|batches| ArrowStream.write(&batches)).concat();
    for bytes in [joined.chunks(7).flat_map(gzip).collect(), joined] {
        assert_reads(bytes, &["doc 0", "doc 1", "x", "y"]).await;
    }
}

#[tokio::test]
async fn the_framing_from_before_version_0_15_is_read() {
    let old = IpcWriteOptions::try_new(8, true, MetadataVersion::V4).unwrap();
    for write in [stream_with, file_with] {
        assert_reads(write(&docs(0, &[1, 1]), old.clone()), &["doc 0", "doc 1"]).await;
    }
}

#[tokio::test]
async fn what_is_not_one_file_of_the_format_is_refused_with_the_reason() {
    let [parquet, file, _] = PLAIN.map(|format| format.write(&docs(0, &[2])));
    let cases = [
        (ArrowFile, gzip(&file), "cannot be compressed as a whole"),
        (ArrowFile, [file.clone(), ArrowFile.write(&docs(2, &[2]))].concat(), "joined"),
        (ArrowFile, parquet.clone(), "neither an Arrow file nor an Arrow stream"),
        (Parquet, gzip(&parquet), "compressed as a whole"),
        (Parquet, file, "of another format"),
    ];
    for (format, bytes, reason) in cases {
        let rows = outcomes(format.ids(Served::new(bytes).files())).await;
        assert_eq!(rows.len(), 1);
        assert_says(rows[0].as_ref().unwrap_err(), &["served", reason]);
    }
}
