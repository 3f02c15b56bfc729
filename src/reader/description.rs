//! What checkpoints and statistics say of a list of files.

use std::ffi::OsStr;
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
    let mut add = |label, each: fn(Digest, &Listed) -> Digest| {
        identity += &labelled(label, files.iter().fold(Digest::default(), each).finish());
    };
    add(NAMES, add_name);
    if files.iter().any(|file| file.remote.is_some()) {
        // A time on disk changes with every copy, so only objects add their stamps.
        add(ETAGS, |digest, file| add_if_remote(add_name(digest, file), file, file.stamp.as_ref()));
        add(PLACE, |digest, file| add_if_remote(digest, file, file.path.as_ref()));
    }
    if files.iter().any(|file| !file.partition.is_empty()) {
        add(PARTITIONS, add_partition);
    }
    let Sample { first, later, more } = sample.map_or_else(|| Sample::of(files), Ok)?;
    for (label, digest) in [(FIRST_BYTES, Some(first)), (LATER_BYTES, later), (MORE_BYTES, more)] {
        identity.extend(digest.map(|digest| labelled(label, digest)));
    }
    Ok(Description { identity, left_out: LeftOut::summarise(left_out) })
}

fn add_name(digest: Digest, file: &Listed) -> Digest {
    digest.bytes(file.name().as_bytes()).word(file.size)
}

fn add_if_remote(digest: Digest, file: &Listed, text: &OsStr) -> Digest {
    if file.remote.is_some() { digest.bytes(text.as_encoded_bytes()) } else { digest }
}

fn add_partition(digest: Digest, file: &Listed) -> Digest {
    let texts = file.partition.iter().flat_map(|it| [&it.name].into_iter().chain(&it.value));
    texts.fold(digest, |digest, text| digest.bytes(text.as_bytes()))
}
