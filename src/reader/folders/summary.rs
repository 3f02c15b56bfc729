//! The `_metadata` file in which Dask, pyarrow and early Spark list a folder's Parquet files.
//!
//! A file that it does not list is either left from an earlier write, or was added with no update of
//! the list. Nothing tells which, so the folder is refused. So is one that lacks a listed file.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::{LONGEST_RECORD, is_partition, places_to_look};
use crate::error::{Error, Result};
use crate::format::options::Options;
use crate::format::table::group::tail;
use crate::format::table::parquet::{footer_range, places_of_rows};
use crate::storage::file::Listed;
use crate::storage::list::Found;
use crate::storage::look_up::look_up;
use crate::storage::remote::Remote;

const SUMMARY: &str = "_metadata";

pub(super) fn refuse_unlisted(found: &Found, remote: &Remote) -> Result<()> {
    let is_parquet = |file: &&Listed| {
        let extension = file.path.extension().unwrap_or_default();
        file.unnamed > 0 && (extension == "parquet" || extension == "parq")
    };
    let files = found.files.iter().filter(is_parquet);
    if files.clone().next().is_none() {
        return Ok(());
    }
    let passed = found.left_out.iter().filter(|(path, _)| path.ends_with(SUMMARY));
    let whole = HashSet::<_>::from_iter(passed.filter_map(|(path, _)| path.parent()));
    let mut wanted = places_to_look(files.clone(), tops);
    wanted.extend(whole.iter().map(|folder| (folder.to_path_buf(), SUMMARY)));
    let wanted = Vec::from_iter(wanted.iter().map(|(folder, name)| (&**folder, *name)));
    let mut summaries = look_up(&wanted, remote)?.concat();
    // Other programs give this name to a folder.
    summaries.retain(|summary| summary.path.ends_with(SUMMARY) && !summary.path.is_dir());
    for summary in summaries {
        let folder = summary.folder();
        let listed = HashSet::<_>::from_iter(
            places(&summary)?.into_iter().flatten().map(|path| folder.join(path)),
        );
        // One that holds only the schema lists nothing.
        let below =
            files.clone().filter(|file| !listed.is_empty() && file.path.starts_with(folder));
        let is_listed = |path: &Path| {
            listed.contains(path.strip_prefix(".").unwrap_or(path)) || listed.contains(path)
        };
        for file in below.filter(|file| !is_listed(&file.path)) {
            if !places(file)?.is_empty() {
                return Err(file.locate(Error::setup(format!(
                    "{} does not list this file: delete the file if an earlier write left it, or delete that list \
                     if it is out of date",
                    summary.path.display()
                ))));
            }
        }
        let mut missing = if whole.contains(folder) { listed } else { continue };
        found.files.iter().for_each(|file| _ = missing.remove(&file.path));
        if let Some(path) = missing.iter().min() {
            return Err(summary.locate(Error::setup(format!(
                "it lists {}, which is missing: restore that file, or delete this list if it is out of date",
                path.display()
            ))));
        }
    }
    Ok(())
}

/// The folders whose summary could list `file`: those up to the named one, or to the top of its partitions.
fn tops(file: &Listed) -> Vec<(PathBuf, &'static str)> {
    let named = file.named_folder();
    let below = file.folder().ancestors().take(file.unnamed - 1);
    let above = named.ancestors().find(|folder| !is_partition(folder));
    let above = above.filter(|folder| !folder.as_os_str().is_empty());
    let folders = below.filter(|folder| !is_partition(folder)).chain([named]).chain(above);
    folders.map(|folder| (folder.to_owned(), SUMMARY)).collect()
}

/// [`places_of_rows`], or none if this is no sound Parquet file within the limit.
fn places(file: &Listed) -> Result<Vec<Option<String>>> {
    let read = |bytes| -> Result<Bytes> { file.read_here(bytes, &mut None) };
    let options = Options { max_record_bytes: LONGEST_RECORD as usize, ..Options::default() };
    let tail = read(tail(file.size))?;
    let Ok(footer) = footer_range(&tail, file.size, &options) else { return Ok(Vec::new()) };
    Ok(places_of_rows(&read(footer)?, &options).unwrap_or_default())
}
