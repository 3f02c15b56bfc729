//! Readers of files with one record on each line.

use std::sync::Arc;

use futures::FutureExt;
use serde::de::DeserializeOwned;

use super::files::Files;
use super::interleave::Interleave;
use crate::error::BoxError;
use crate::format;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Length, Stage};
use crate::pipeline::site::Site;

/// The lines of text files, without their endings and without the blank ones.
///
/// Files are UTF-8, or UTF-16 with a byte order mark. A line that is not text, or is too long, is
/// a bad record. See [`Files`] for paths, compression and order.
///
/// ```
/// use batchline::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("notes.txt");
///
/// std::fs::write(&path, "one\r\n\r\ntwo")?;
/// assert_eq!(lines(&path).blocking().collect::<Result<Vec<_>, _>>()?, ["one", "two"]);
/// # Ok::<(), BoxError>(())
/// ```
pub fn lines(files: impl Into<Files>) -> Pipeline<String> {
    read_lines("lines", files.into(), |line| format::text::parse(line).map(str::to_owned))
}

/// The records of JSON Lines files, parsed on worker threads into any `serde` type, or into
/// [`Json`](super::Json) for records of any shape.
///
/// A line that does not parse is a bad record, whose error names the file and the line. Otherwise
/// files are read as by [`lines`].
///
/// ```
/// use batchline::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("train.jsonl");
///
/// #[derive(serde::Deserialize)]
/// struct Doc {
///     text: String,
/// }
///
/// std::fs::write(&path, "{\"id\": 1, \"text\": \"Hello\"}\n")?;
/// let texts = jsonl::<Doc>(&path).map(|doc| doc.text);
/// assert_eq!(texts.blocking().collect::<Result<Vec<_>, _>>()?, ["Hello"]);
/// # Ok::<(), BoxError>(())
/// ```
pub fn jsonl<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    read_lines("jsonl", files.into(), format::jsonl::parse)
}

/// Two stages: one that only cuts bytes into lines, and one that parses those on the workers.
fn read_lines<T: Send + 'static>(
    name: &str,
    files: Files,
    parse: impl Fn(&[u8]) -> Result<T, BoxError> + Send + Sync + 'static,
) -> Pipeline<T> {
    let stage = Stage::tagged(name, if files.keep_blank_lines { "with blank lines" } else { "" });
    let stage = stage.drawing("files").checked(files.check());
    let files = Arc::new(files);
    let to_list = files.clone();
    let list = move |site: Site| {
        let (files, shuffle_follows, lanes) = (to_list.clone(), site.is_shuffled(), site.lanes());
        site.run.io.run(move || files.list(shuffle_follows, lanes)).boxed()
    };
    let stage = Stage { unit: "line", list: Some(Arc::new(list)), ..stage };
    let lines = Pipeline::source(stage, Length::Unknown, move |start| {
        Interleave::open(start, files.clone())
    });
    lines.parsed(Arc::new(parse))
}
