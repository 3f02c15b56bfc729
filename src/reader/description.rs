//! What checkpoints and statistics say of a list of files.

use std::fmt::Display;

use crate::error::Result;
use crate::pipeline::checkpoint::identity::{
    ETAGS, FIRST_BYTES, LATER_BYTES, MORE_BYTES, NAMES, PARTITIONS, PLACE, labelled,
};
use crate::random::digest::Digest;
use crate::stats::left_out::LeftOut;
use crate::storage::content::Sample;
use crate::storage::file::Listed;
use crate::storage::list::Found;
use crate::storage::partition::PartitionColumn;

#[derive(Clone, Default)]
pub(super) struct Description {
    /// A resume is refused if it differs.
    pub identity: String,
    pub left_out: Vec<LeftOut>,
}

impl Description {
    /// Adds to the identity.
    pub fn and(self, more: impl Display) -> Self {
        Self { identity: format!("{}, {more}", self.identity), ..self }
    }
}

/// Folders are no part of the identity, so the data may move between runs.
pub(super) fn describe(Found { files, left_out, sample }: &Found) -> Result<Description> {
    let bytes = files.iter().map(|file| file.size).sum::<u64>();
    let mut identity = format!("{} files, {bytes} bytes", files.len());
    identity += &labelled(NAMES, files.iter().fold(Digest::default(), add_name).finish());
    if files.iter().any(|file| file.remote.is_some()) {
        identity += &labelled(ETAGS, files.iter().fold(Digest::default(), add_etag).finish());
        identity += &labelled(PLACE, files.iter().fold(Digest::default(), add_place).finish());
    }
    if files.iter().any(|file| !file.partition.is_empty()) {
        let columns = files.iter().flat_map(|file| &*file.partition);
        identity += &labelled(PARTITIONS, columns.fold(Digest::default(), add_column).finish());
    }
    let Sample { first, later, more } = sample.map_or_else(|| Sample::of(files), Ok)?;
    for (label, digest) in [(FIRST_BYTES, Some(first)), (LATER_BYTES, later), (MORE_BYTES, more)] {
        identity.extend(digest.map(|digest| labelled(label, digest)));
    }
    Ok(Description { identity, left_out: LeftOut::summarise(left_out) })
}

fn add_place(digest: Digest, file: &Listed) -> Digest {
    if file.remote.is_some() {
        digest.bytes(file.path.as_os_str().as_encoded_bytes())
    } else {
        digest
    }
}

fn add_column(digest: Digest, PartitionColumn { name, value, .. }: &PartitionColumn) -> Digest {
    value.iter().fold(digest.bytes(name.as_bytes()), |digest, value| digest.bytes(value.as_bytes()))
}

fn add_name(digest: Digest, file: &Listed) -> Digest {
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    digest.bytes(name.as_bytes()).word(file.size)
}

/// A time on disk changes with every copy, so only objects add their stamps.
fn add_etag(digest: Digest, file: &Listed) -> Digest {
    let digest = add_name(digest, file);
    if file.remote.is_some() { digest.bytes(file.stamp.as_bytes()) } else { digest }
}
