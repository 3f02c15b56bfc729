//! Folders that Databricks has written in transactions.
//!
//! A data file has its transaction's number in its name, after `-tid-`. `_started_N` marks the start
//! of that transaction, and `_committed_N` its end, with the files that it replaces. Those, and the
//! files of a job that failed, stay in the folder until a `VACUUM`.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;

use super::read_records;
use crate::error::{Error, Result};
use crate::storage::file::Listed;
use crate::storage::list::Found;
use crate::storage::look_up::look_up;
use crate::storage::remote::Remote;

#[derive(Deserialize)]
struct Commit {
    #[serde(default)]
    removed: Vec<String>,
}

/// Leaves out the files that were replaced or never committed, unless they are named in full.
pub(super) fn keep_committed(found: &mut Found, remote: &Remote) -> Result<()> {
    let written = found.files.iter().filter(|file| transaction(file).is_some());
    let folders = BTreeSet::from_iter(written.map(Listed::folder));
    let wanted = Vec::from_iter(folders.into_iter().map(|folder| (folder, "_[cs]*ed_*")));
    let (commits, starts): (Vec<_>, Vec<_>) = look_up(&wanted, remote)?
        .into_iter()
        .flatten()
        .partition(|marker| marker.name().starts_with("_committed_"));
    let mut removed = HashSet::new();
    for (file, text) in commits.iter().zip(read_records(&commits)?) {
        let commit: Commit = serde_json::from_slice(&text)
            .map_err(|error| file.locate(Error::setup(error).context("it is damaged")))?;
        removed.extend(commit.removed.iter().map(|name| file.folder().join(name)));
    }
    let markers = HashSet::<_>::from_iter(commits.iter().chain(&starts).map(|marker| &marker.path));
    found.leave_out(|file| {
        let number = transaction(file)?;
        let has = |marker| markers.contains(&file.folder().join(format!("_{marker}_{number}")));
        let is_stale = removed.contains(&file.path) || (has("started") && !has("committed"));
        is_stale.then_some("replaced or never committed, by Databricks' record")
    });
    Ok(())
}

fn transaction(file: &Listed) -> Option<u64> {
    let name = Some(file.name()).filter(|_| file.unnamed > 0)?;
    name.split_once("-tid-")?.1.split('-').next()?.parse().ok()
}
