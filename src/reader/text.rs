//! Readers of text: lines, JSON Lines and CSV.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::files::Files;
use super::shard::{Kind, cut_files};
use crate::format;
use crate::format::csv::CsvCutter;
use crate::format::lines::LineCutter;
use crate::pipeline::Pipeline;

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
    cut_lines("lines", files.into())
        .parsed(Arc::new(|line| format::text::parse(line).map(str::to_owned)))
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
    let files = files.into();
    let max_depth = files.options.max_depth;
    cut_lines("jsonl", files).parsed(Arc::new(move |line| format::jsonl::parse(line, max_depth)))
}

fn cut_lines(name: &'static str, files: Files) -> Pipeline<Bytes> {
    let tag = if files.options.keep_blank_lines { "with blank lines" } else { "" };
    let kind = Kind { has_lines: true, tag: tag.into(), ..Kind::new(name, "line") };
    cut_files(kind, files, |_, options| LineCutter::new(options))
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
    let options = &files.options;
    let said = [
        options.delimiter.map(|delimiter| format!("delimiter U+{:04X}", u32::from(delimiter))),
        options.skip_lines.map(|count| format!("{count} lines skipped")),
        options
            .skip_below_header
            .filter(|&rows| rows > 0)
            .map(|rows| format!("{rows} rows skipped")),
        (options.totals == Some(true)).then(|| "no totals".into()),
        (!options.header).then(|| "no header".into()),
        (options.quotes == Some(false)).then(|| "no quotes".into()),
        options.keep_blank_lines.then(|| "with blank lines".into()),
    ];
    let kind = Kind {
        tag: Vec::from_iter(said.into_iter().flatten()).join(", "),
        ..Kind::new("csv", "line")
    };
    cut_files(kind, files, |file, options| CsvCutter::new(&file.path, options.clone()))
        .decoded(|row| row.parse())
}
