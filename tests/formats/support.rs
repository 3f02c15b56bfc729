//! Files in each format with the same records, and ways to deliver them.

use std::io;
use std::ops::Range;
use std::sync::LazyLock;

use batchline::Pipeline;
use batchline::reader::{Files, IndexFormat, Value, jsonl, tfrecord, webdataset};
use batchline::storage::{Object, Remote, Store};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;

use crate::common::{assert_says, outcomes};
use crate::fixtures::{Folder, gzip};
use crate::write::{bytes_feature, features, member, record, tar};

pub const INDEXABLE: [IndexFormat; 3] =
    [IndexFormat::Jsonl, IndexFormat::TfRecord, IndexFormat::WebDataset];

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Doc {
    pub txt: String,
}

/// A file with a [`Doc`] for each text. The text `bad` makes a record that lacks the field.
pub fn docs(format: IndexFormat, texts: &[impl AsRef<str>]) -> Vec<u8> {
    let each = texts.iter().map(AsRef::as_ref).enumerate().flat_map(|(at, text)| {
        let name = if text == "bad" { "other" } else { "txt" };
        match format {
            IndexFormat::Jsonl => format!("{{\"{name}\": \"{text}\"}}\n").into(),
            IndexFormat::TfRecord => {
                record(&features(1, &[(name, bytes_feature(&[text.as_bytes()]))]))
            }
            _ => member(format!("{at}.{name}"), text),
        }
    });
    if format == IndexFormat::WebDataset { tar(&[each.collect()]) } else { each.collect() }
}

pub fn streamed(format: IndexFormat, files: Files) -> Pipeline<String> {
    let docs: Pipeline<Doc> = match format {
        IndexFormat::Jsonl => jsonl(files),
        IndexFormat::TfRecord => tfrecord(files),
        _ => webdataset(files),
    };
    docs.map(|doc| doc.txt)
}

/// One object, which comes a byte at a time with `Pending` before each.
struct Trickle(Bytes, &'static str);

impl Store for Trickle {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, self.0.len() as u64).with_version(self.1))
    }

    fn read(&self, _: &Object, bytes: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::iter(bytes).then(move |at| async move {
            tokio::task::yield_now().await;
            Ok(self.0.slice(at as usize..=at as usize))
        })
    }
}

pub fn trickled(content: &[u8], version: &'static str) -> Files {
    let store = Trickle(Bytes::copy_from_slice(content), version);
    Files::from("own://data").remote(Remote::new().store("own://", store))
}

/// A member for each byte, so that the bytes reach a format's reader one at a time.
fn gzip_each_byte(content: &[u8]) -> Vec<u8> {
    static MEMBERS: LazyLock<Vec<Vec<u8>>> =
        LazyLock::new(|| (0..=255).map(|byte| gzip(&[byte])).collect());
    content.iter().flat_map(|&byte| &MEMBERS[usize::from(byte)]).copied().collect()
}

pub type Outcomes<T> = Vec<Result<T, String>>;

pub async fn read<T: Send + 'static>(
    reader: impl Fn(Files) -> Pipeline<T>,
    content: &[u8],
) -> Outcomes<T> {
    let folder = Folder::new();
    outcomes(reader(folder.write("data", content).into())).await
}

/// The records, which must be the same when the bytes come one at a time.
pub async fn read_every_way(
    reader: impl Fn(Files) -> Pipeline<Value>,
    content: &[u8],
) -> Outcomes<String> {
    let whole = shown(read(&reader, content).await);
    assert_eq!(shown(outcomes(reader(trickled(content, "1"))).await), whole);
    assert_eq!(shown(read(&reader, &gzip_each_byte(content)).await), whole);
    whole
}

/// Records in a short notation, and errors without the file's folder.
pub fn shown(records: Outcomes<Value>) -> Outcomes<String> {
    fn show(value: &Value) -> String {
        match value {
            Value::Bytes(bytes) => format!("b'{}'", bytes.escape_ascii()),
            Value::List(values) => {
                format!("[{}]", Vec::from_iter(values.iter().map(show)).join(","))
            }
            Value::Fields(fields) => {
                let each = fields.iter().map(|(name, value)| format!("{name}:{}", show(value)));
                format!("{{{}}}", Vec::from_iter(each).join(","))
            }
            Value::Text(text) => format!("'{text}'"),
            other => serde_json::to_string(other).unwrap(),
        }
    }
    let named = |error: String| error[error.find("/data,").expect(&error) + 1..].to_owned();
    records.into_iter().map(|record| record.map(|value| show(&value)).map_err(named)).collect()
}

/// Each of `expected` is a record, or `!` and parts of an error, with `|` between them.
#[track_caller]
pub fn assert_gives(found: &Outcomes<String>, expected: &[&str]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}\n{expected:#?}");
    for (found, expected) in found.iter().zip(expected) {
        match (found, expected.strip_prefix('!')) {
            (Err(error), Some(parts)) => assert_says(error, &Vec::from_iter(parts.split('|'))),
            _ => assert_eq!(found.as_deref(), Ok(*expected)),
        }
    }
}
