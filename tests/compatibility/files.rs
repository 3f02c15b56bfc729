//! Stored indexes and caches are used as they are, and not made again.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use batchline::prelude::*;
use batchline::reader::{Bytes, IndexFormat, Indexed};
use batchline::storage::{Object, Remote, Store};
use futures::{Stream, stream};

use crate::common::{all, checkpoint_after};
use crate::{fixtures, is_recording};

#[derive(serde::Deserialize)]
struct Row {
    #[serde(alias = "cls")]
    id: usize,
}

/// The records of these files have the ids `0..len`, and their lengths were taken as `id + 100`.
async fn index_opens(name: &str, format: IndexFormat, len: usize) {
    let folder = tempfile::tempdir().unwrap();
    let (data, beside) =
        (folder.path().join(name), folder.path().join(format!(".{name}.batchline-index")));
    let [stored, saved] =
        ["index", "json"].map(|kind| fixtures().join(format!("indexes/{name}.{kind}")));
    fs::copy(fixtures().join("data").join(name), &data).unwrap();
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    File::options().write(true).open(&data).unwrap().set_modified(time).unwrap();
    let ids = |rows: Indexed<Row>| sampler::sequential(len).fetch(rows, 2).map(|row| row.id);
    if is_recording() && !stored.exists() {
        let rows = Indexed::open_with_lengths(&data, format, "id", |row: &Row| row.id + 100);
        checkpoint_after(ids(rows.unwrap()), 2).await.save(&saved).unwrap();
        fs::copy(&beside, &stored).unwrap();
    }

    fs::copy(stored, beside).unwrap();
    let rows =
        Indexed::open_with_lengths(&data, format, "id", |_| panic!("it was made again")).unwrap();
    assert!(rows.lengths().into_iter().eq(100..100 + len));
    let rest = all(ids(rows).resume(Checkpoint::load(saved).unwrap())).await;
    assert!(rest.into_iter().eq(2..len));
}

#[tokio::test]
async fn an_index_of_json_lines_opens() {
    index_opens("0.jsonl", IndexFormat::Jsonl, 12).await;
}

#[cfg(feature = "webdataset")]
#[tokio::test]
async fn an_index_of_a_tar_file_opens() {
    index_opens("ids.tar", IndexFormat::WebDataset, 6).await;
}

#[cfg(feature = "tfrecord")]
#[tokio::test]
async fn an_index_of_tfrecord_opens() {
    index_opens("ids.tfrecord", IndexFormat::TfRecord, 12).await;
}

const TEXT: &str = "{\"id\": 0}\n{\"id\": 1}\n{\"id\": 2}\n";

/// It knows one object, but gives its bytes only while the fixture is made.
struct Archive {
    is_open: bool,
}

impl Store for Archive {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, TEXT.len() as u64).with_version("first"))
    }

    fn read(&self, _: &Object, bytes: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::iter([match self.is_open {
            true => Ok(TEXT[bytes.start as usize..bytes.end as usize].into()),
            false => Err(io::Error::new(io::ErrorKind::Unsupported, "it was fetched again")),
        }])
    }
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[tokio::test]
async fn the_cache_index_and_checkpoint_of_a_remote_file_open() {
    let (stored, folder) = (fixtures().join("remote"), tempfile::tempdir().unwrap());
    let files = |folder: &Path, is_open| {
        let remote = Remote::new().store("archive://", Archive { is_open }).cache(folder, 1 << 20);
        Files::from("archive://bucket/ids.jsonl").remote(remote).index_folder(folder)
    };
    let ids = |files| jsonl::<Row>(files).map(|row| row.id);
    if is_recording() && !stored.exists() {
        checkpoint_after(ids(files(&stored, true)), 1)
            .await
            .save(stored.join("loader.json"))
            .unwrap();
        Indexed::open_with_lengths(files(&stored, true), IndexFormat::Jsonl, "id", |row: &Row| {
            row.id + 100
        })
        .unwrap();
    }

    copy_folder(&stored, folder.path());
    let (files, saved) =
        (files(folder.path(), false), Checkpoint::load(stored.join("loader.json")));
    assert_eq!(all(ids(files.clone()).resume(saved.unwrap())).await, [1, 2]);
    let rows = Indexed::<Row>::open_with_lengths(files, IndexFormat::Jsonl, "id", |_| {
        panic!("it was made again")
    });
    assert_eq!(rows.unwrap().lengths(), [100, 101, 102]);
}
