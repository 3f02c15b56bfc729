//! Readers of text: lines, JSON Lines and CSV.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::files::Files;
use super::shard::{Kind, cut_files};
use super::split::Lines;
use crate::format::csv::CsvRows;
use crate::format::jsonl::JsonRecords;
use crate::format::lines::TextLines;
use crate::format::options::Options;
use crate::format::{self, Format};
use crate::pipeline::Pipeline;

/// The lines of text files, without their endings and without the blank ones.
///
/// Files are UTF-8, UTF-16 with a byte order mark, or in the [`Files::encoding`]. A line that is not
/// text, or is too long, is a bad record. See [`Files`] for paths, compression and order.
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
    let files: Files = files.into();
    let kind = of_lines::<TextLines>(Lines::Text, &files.options);
    cut_files(kind, files, |_, options| {
        TextLines::new(options.max_record_bytes, options.text.keep_blank_lines)
    })
    .parsed(Arc::new(|line| format::text::parse(line).map(str::to_owned)))
}

/// The records of JSON Lines files, parsed on worker threads into any `serde` type, or into
/// [`Json`](super::Json) for records of any shape.
///
/// A file may also be one JSON array of records, of any size. `NaN`, `Infinity` and `-Infinity` are
/// read as floats, as Python writes them, and half of a surrogate pair as U+FFFD.
///
/// A record that does not parse is a bad record, whose error names the file and the line. Otherwise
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
    let files = files.into();
    let max_depth = files.options.max_depth;
    let kind = of_lines::<JsonRecords<T>>(Lines::Json, &files.options);
    cut_files(kind, files, |file, options| JsonRecords::<T>::new(file, options))
        .parsed(Arc::new(move |record| format::jsonl::parse(record, max_depth)))
}

fn of_lines<F: Format>(lines: Lines, options: &Options) -> Kind {
    Kind {
        lines: options.text.encoding().is_none().then_some(lines),
        tag: options.text.tag([]),
        ..Kind::of::<F>()
    }
}

/// The rows of CSV or TSV files, as any `serde` type, a tuple, or a [`Value`](super::Value) of text.
///
/// Each file's top shows its delimiter and its header, below any title. Columns are matched by name,
/// whatever their case and padding. A cell becomes the number or truth value that is wanted, and an
/// empty one is `None`. [`Files`] has options for what is ambiguous.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::csv;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("houses.csv");
///
/// #[derive(Debug, PartialEq, serde::Deserialize)]
/// struct House {
///     floor_area: f32,
///     rooms: Option<u8>,
/// }
///
/// std::fs::write(&path, "Sales in May\n\nFloor Area;Rooms\n71.5;\n")?;
/// assert_eq!(csv::<House>(&path).blocking().next().unwrap()?, House { floor_area: 71.5, rooms: None });
/// # Ok::<(), BoxError>(())
/// ```
pub fn csv<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    let files: Files = files.into();
    let tag = files.options.text.tag(files.options.csv.tags());
    let kind = Kind { tag, ..Kind::of::<CsvRows<T>>() };
    cut_files(kind, files, CsvRows::<T>::new).decoded(|row| row.parse())
}
