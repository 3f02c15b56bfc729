//! Tables whose log says which files count. Their folders also hold deleted rows, so they are refused.

use std::path::{Path, PathBuf};

use super::{is_partition, places_to_look};
use crate::error::{Error, Result};
use crate::storage::file::Listed;
use crate::storage::list::{Found, url};
use crate::storage::look_up::look_up;
use crate::storage::remote::Remote;

struct Kind {
    name: &'static str,
    /// What its top folder holds.
    log: &'static str,
    /// How many folders up from a data file that can be, not counting `key=value` folders.
    levels: usize,
}

static KINDS: [Kind; 4] = [
    Kind { name: "a Delta table", log: "_delta_log/", levels: 2 },
    Kind { name: "a Hudi table", log: ".hoodie/", levels: 4 },
    Kind { name: "the output of a Spark stream", log: "_spark_metadata/", levels: 1 },
    Kind { name: "an Iceberg table", log: "metadata/[v0-9]*.metadata.json*", levels: 2 },
];

/// Refuses folders and globs that reach into such a table. Files that are named in full are read.
pub(super) fn refuse(found: &Found, remote: &Remote) -> Result<()> {
    for (path, _) in &found.left_out {
        if let Some(kind) = KINDS.iter().find(|kind| path.ends_with(kind.log)) {
            return Err(refusal(kind, path.parent().unwrap_or(path)));
        }
    }
    let files = found.files.iter().filter(|file| file.unnamed > 0 && may_be_of_table(&file.name()));
    let tops = places_to_look(files, tops);
    let wanted = Vec::from_iter(tops.iter().map(|(top, kind)| (&**top, KINDS[*kind].log)));
    let mut logs = look_up(&wanted, remote)?.into_iter().zip(&tops);
    match logs.find(|(log, _)| !log.is_empty()) {
        Some((_, (top, kind))) => Err(refusal(&KINDS[*kind], top)),
        None => Ok(()),
    }
}

/// A Spark stream also writes JSON, CSV and text, with names such as `part-00000-ID-c000.json`.
pub(super) fn may_be_of_table(name: &str) -> bool {
    [".parquet", ".orc", ".avro"].iter().any(|end| name.ends_with(end))
        || (name.starts_with("part-") && name.contains("c000."))
}

/// The folders that could be the top of each kind of table, if `file` is in one.
fn tops(file: &Listed) -> Vec<(PathBuf, usize)> {
    let is_url = file.remote.is_some();
    let absolute = std::path::absolute(&file.path).ok().filter(|_| !is_url);
    let folders = absolute.as_deref().unwrap_or(&file.path).ancestors().skip(1);
    let folders = folders.take_while(|folder| !is_url || url(folder).is_some());
    let folders = Vec::from_iter(folders.filter(|folder| !is_partition(folder)));
    let mut tops = Vec::new();
    for (at, kind) in KINDS.iter().enumerate() {
        // Iceberg can put any number of folders below `data`.
        let is_above_data =
            |up: usize| kind.log.starts_with("metadata") && folders[up - 1].ends_with("data");
        let near = (0..folders.len()).filter(|&up| up < kind.levels || is_above_data(up));
        tops.extend(near.map(|up| (folders[up].to_owned(), at)));
    }
    tops
}

fn refusal(kind: &Kind, top: &Path) -> Error {
    Error::setup(format!(
        "this is {}, whose folder can also hold rows that were deleted or never committed: export its rows to \
         plain files with the table's own tools",
        kind.name
    ))
    .context(top.display())
}
