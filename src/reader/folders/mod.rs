//! Which of the files in a folder are data.

mod databricks;
mod expanded;
mod hugging_face;
pub(super) mod names;
#[cfg(feature = "parquet")]
mod summary;
mod versioned;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::storage::file::{Listed, read_each};
use crate::storage::list::{Found, Rule, list};
use crate::storage::partition::add_partitions;
use crate::storage::remote::Remote;

/// The limit on a folder's record of its files.
const LONGEST_RECORD: u64 = 64 << 20;

/// How many records are looked for in a store for each path, since each takes a request.
const MOST_LOOK_UPS: usize = 64;

/// The data files that `paths` stand for.
pub(super) fn find(paths: &[PathBuf], remote: &Remote, rule: Rule) -> Result<Found> {
    let mut found = list(paths, remote, rule)?;
    expanded::mark_as_matched(&mut found.files);
    versioned::refuse(&found, remote)?;
    hugging_face::keep_shards(&mut found, remote)?;
    databricks::keep_committed(&mut found, remote)?;
    #[cfg(feature = "parquet")]
    summary::refuse_unlisted(&found, remote)?;
    if let ([], Some((path, reason))) = (&found.files[..], found.left_out.last()) {
        let message = format!("no data file is left, as this one is left out too ({reason})");
        return Err(Error::setup(message).context(path.display()));
    }
    add_partitions(&mut found.files);
    Ok(found)
}

fn is_partition(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'='))
}

/// Where to look for records that a glob, or the name of one partition, did not pass on its way.
/// `places` gives those for one file, each as a folder and the kind of record.
fn places_to_look<'a, K: Ord>(
    files: impl Iterator<Item = &'a Listed>,
    places: impl Fn(&Listed) -> Vec<(PathBuf, K)>,
) -> BTreeSet<(PathBuf, K)> {
    let (mut files, mut all) = (Vec::from_iter(files), BTreeSet::new());
    files.dedup_by_key(|file| (file.folder(), file.unnamed));
    for files in files.chunk_by(|a, b| a.named_folder() == b.named_folder()) {
        let each = files.iter().flat_map(|file| places(file));
        let mut wanted = Vec::from_iter(BTreeSet::from_iter(each));
        if files[0].remote.is_some() {
            // A record is at the top of its table, so the outer folders come first.
            wanted.sort_by_cached_key(|(folder, _)| folder.components().count());
            wanted.truncate(MOST_LOOK_UPS);
        }
        all.extend(wanted);
    }
    all
}

/// The content of each of some folders' records.
fn read_records(files: &[Listed]) -> Result<Vec<Bytes>> {
    match files.iter().find(|file| file.size > LONGEST_RECORD) {
        Some(file) => Err(file.locate(Error::setup(format!(
            "a folder's record of its files can have at most {LONGEST_RECORD} bytes: name the data files in full"
        )))),
        None => read_each(files.iter().map(|file| (file, 0..file.size))),
    }
}
