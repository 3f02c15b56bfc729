//! Tables in each format, on disk or in a store that counts.

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use batchline::prelude::*;
use batchline::reader::{self, Json, Table, TableRows, Value};
use flate2::write::GzEncoder;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::Format::*;
use crate::common::all;
pub use crate::served::Served;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Parquet,
    SnappyParquet,
    ArrowFile,
    Lz4File,
    ArrowStream,
    ZstdStream,
    GzippedStream,
}

pub const FORMATS: [Format; 7] =
    [Parquet, SnappyParquet, ArrowFile, Lz4File, ArrowStream, ZstdStream, GzippedStream];
pub const PLAIN: [Format; 3] = [Parquet, ArrowFile, ArrowStream];

impl Format {
    pub fn is_parquet(self) -> bool {
        matches!(self, Parquet | SnappyParquet)
    }

    /// A file with a group for each batch.
    pub fn write(self, batches: &[RecordBatch]) -> Vec<u8> {
        let packed = |codec| IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
        let usual = WriterProperties::builder();
        match self {
            Parquet => parquet_with(batches, usual),
            SnappyParquet => parquet_with(batches, usual.set_compression(Compression::SNAPPY)),
            ArrowFile => file_with(batches, IpcWriteOptions::default()),
            Lz4File => file_with(batches, packed(CompressionType::LZ4_FRAME)),
            ArrowStream => stream_with(batches, IpcWriteOptions::default()),
            ZstdStream => stream_with(batches, packed(CompressionType::ZSTD)),
            GzippedStream => gzip(&ArrowStream.write(batches)),
        }
    }

    pub fn rows<T: DeserializeOwned + Send + 'static>(
        self,
        files: impl Into<Files>,
    ) -> Pipeline<T> {
        if self.is_parquet() { reader::parquet(files) } else { reader::arrow(files) }
    }

    pub fn ids(self, files: impl Into<Files>) -> Pipeline<i64> {
        self.rows(files).map(|Id { id }| id)
    }

    pub fn tables(self, files: impl Into<Files>) -> Pipeline<Table> {
        if self.is_parquet() { reader::parquet_tables(files) } else { reader::arrow_tables(files) }
    }

    /// The ids in each table.
    pub fn groups(self, files: impl Into<Files>) -> Pipeline<Vec<i64>> {
        self.tables(files).try_map(|table| table.column::<i64>("id")?.into_values())
    }

    /// The rows as JSON, which must be the same by index.
    pub async fn json(self, files: Files) -> Json {
        let streamed = all(self.rows::<Value>(files.clone())).await;
        let rows = self.dataset::<Value>(files).unwrap();
        assert_eq!(all(sampler::sequential(rows.len()).fetch(rows, 1)).await, streamed);
        serde_json::json!(streamed)
    }

    pub fn dataset<T: DeserializeOwned>(
        self,
        files: impl Into<Files>,
    ) -> batchline::Result<TableRows<T>> {
        if self.is_parquet() { TableRows::parquet(files) } else { TableRows::arrow(files) }
    }
}

pub fn parquet_with(batches: &[RecordBatch], settings: WriterPropertiesBuilder) -> Vec<u8> {
    let mut writer =
        ArrowWriter::try_new(Vec::new(), batches[0].schema(), Some(settings.build())).unwrap();
    for batch in batches {
        writer.write(batch).and_then(|()| writer.flush()).unwrap();
    }
    writer.into_inner().unwrap()
}

pub fn file_with(batches: &[RecordBatch], options: IpcWriteOptions) -> Vec<u8> {
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), &batches[0].schema(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

pub fn stream_with(batches: &[RecordBatch], options: IpcWriteOptions) -> Vec<u8> {
    let mut writer =
        StreamWriter::try_new_with_options(Vec::new(), &batches[0].schema(), options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Id {
    pub id: i64,
}

#[derive(Debug, Deserialize, PartialEq)]
pub struct Doc {
    pub id: i64,
    pub text: String,
}

pub fn doc(id: i64) -> Doc {
    Doc { id, text: format!("doc {id}") }
}

pub fn array(values: impl Array + 'static) -> ArrayRef {
    Arc::new(values)
}

pub fn ints(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    array(Int64Array::from_iter_values(values))
}

pub fn texts(values: impl IntoIterator<Item: AsRef<str>>) -> ArrayRef {
    array(StringArray::from_iter_values(values))
}

pub fn batch<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> RecordBatch {
    let columns = columns.into_iter().map(|(name, values)| (name, values, true));
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// Groups of these sizes, of the [`doc`]s from `first` on.
pub fn docs(mut first: i64, sizes: &[i64]) -> Vec<RecordBatch> {
    let group = |size: &i64| {
        first += size;
        let ids = first - size..first;
        batch([("id", ints(ids.clone())), ("text", texts(ids.map(|id| doc(id).text)))])
    };
    sizes.iter().map(group).collect()
}

pub fn sorted(ids: impl IntoIterator<Item = i64>) -> Vec<i64> {
    let mut ids = Vec::from_iter(ids);
    ids.sort_unstable();
    ids
}

/// Overwrites the first place that holds `old`.
pub fn overwrite(bytes: &mut [u8], old: &[u8], new: &[u8]) {
    let at = memchr::memmem::find(bytes, old).expect("the bytes to overwrite are there");
    bytes[at..at + new.len()].copy_from_slice(new);
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A new file, since the old one may still be mapped.
        let _absent = std::fs::remove_file(&path);
        std::fs::write(&path, bytes).unwrap();
        path
    }
}

#[track_caller]
pub fn assert_within(share: f64, range: Range<f64>, format: Format) {
    assert!(range.contains(&share), "{format:?}: {share} of the file was read, and not {range:?}");
}
