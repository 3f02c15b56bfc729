//! Telling a tar file in which the members of a sample are not together.
//!
//! A key that comes again with other extensions is the rest of its sample. One that repeats an
//! extension is a new sample, as in shards that were joined. Labels in a folder of their own are
//! also halves, although their keys differ.

use std::collections::HashMap;

use bytes::Bytes;

use super::header::is_header;
use super::{BLOCK, Sample, TarSamples};
use crate::error::{Error, Result};
use crate::format::cut::Cutter;
use crate::format::options::Options;
use crate::random::digest::Digest;

/// Past this many keys, an even share of them is kept. A file that is not sorted splits most samples.
const MOST_KEYS: usize = 1 << 18;

fn digest(name: &str) -> u64 {
    Digest::default().bytes(name.as_bytes()).finish()
}

/// Members with these extensions say something about another member, if there is one.
const LABELS: [&str; 6] = ["txt", "json", "xml", "cls", "lab", "csv"];

/// Some bits for each name, or for an even share of the names if there are too many.
#[derive(Default)]
struct Bits {
    by_digest: HashMap<u64, u64>,
    /// Only the names whose digests end in this many zeros are kept.
    zeros: u32,
}

impl Bits {
    /// Adds to a name's bits, and gives those that it had.
    fn add(&mut self, name: &str, bits: u64) -> Option<u64> {
        let digest = digest(name);
        if digest.trailing_zeros() < self.zeros {
            return None;
        }
        let earlier = self.by_digest.get(&digest).copied();
        self.by_digest.insert(digest, earlier.unwrap_or(0) | bits);
        if self.by_digest.len() > MOST_KEYS {
            self.zeros += 1;
            self.by_digest.retain(|digest, _| digest.trailing_zeros() >= self.zeros);
        }
        earlier
    }
}

/// The keys so far, with the extensions that each has had.
#[derive(Default)]
pub(super) struct Keys {
    /// The digests of the first extensions, each of which has a bit of its own.
    extensions: Vec<u64>,
    seen: Bits,
    /// Which kinds of sample each key has had, in any folder.
    names: Bits,
    /// The first key whose name has had both halves.
    first_half: Option<String>,
}

/// The kinds of sample, by whether their members are [`LABELS`].
const ONLY_LABELS: u64 = 1;
const NO_LABELS: u64 = 2;
const MIXED: u64 = 4;
const BOTH_HALVES: u64 = ONLY_LABELS | NO_LABELS;

impl Keys {
    /// The bit that stands for an extension.
    pub fn bit(&mut self, extension: &str) -> u64 {
        let digest = digest(extension);
        let at = self.extensions.iter().position(|&known| known == digest).unwrap_or_else(|| {
            if self.extensions.len() == 64 {
                return digest as usize % 64;
            }
            self.extensions.push(digest);
            self.extensions.len() - 1
        });
        1 << at
    }

    /// Notes consecutive members of one key, and fails if they complete earlier ones.
    pub fn add(&mut self, Sample { key, members, .. }: &Sample, extensions: u64) -> Result<()> {
        if self.seen.add(key, extensions).is_some_and(|earlier| earlier & extensions == 0) {
            // No skipping: the samples around it are halves too, and they look sound.
            return Err(Error::setup(format!(
                "the members of key \"{key}\" are not together, so the file would give half samples: unpack it, and pack the folder again with `tar --sort=name`"
            )));
        }
        let kind = match members.iter().filter(|(name, _)| LABELS.contains(&&**name)).count() {
            0 => NO_LABELS,
            labels if labels == members.len() => ONLY_LABELS,
            _ => MIXED,
        };
        let earlier = self.names.add(key.rsplit('/').next().unwrap_or(key), kind);
        if earlier.is_some_and(|earlier| earlier | kind == BOTH_HALVES) {
            self.first_half.get_or_insert_with(|| key.clone());
        }
        Ok(())
    }

    /// Fails if most names are pairs such as `images/0.png` and `labels/0.txt`. A few could be chance.
    pub fn finish(self) -> Result<()> {
        let names = self.names.by_digest;
        let pairs = names.values().filter(|&&kinds| kinds == BOTH_HALVES).count();
        match self.first_half.filter(|_| 2 * pairs > names.len()) {
            Some(key) => Err(Error::setup(format!(
                "key \"{key}\" and most others have their other members in another folder, so the file would give half samples: unpack it, move each sample's members into one folder, and pack that with `tar --sort=name`"
            ))),
            None => Ok(()),
        }
    }
}

/// The extensions of a file's first sample, from the smallest member to the largest.
pub(crate) struct Usual(Vec<String>);

impl Usual {
    pub fn of(first: &Sample) -> Self {
        let mut members = Vec::from_iter(&first.members);
        members.sort_by_key(|(_, bytes)| bytes.len());
        Self(members.into_iter().map(|(extension, _)| extension.clone()).collect())
    }

    pub fn is_single(&self) -> bool {
        self.0.len() == 1
    }

    /// Whether a sample has most of these extensions. Two that do share one, so they cannot be the
    /// parts of one sample. With half of them, it must have the smallest, and something in place of
    /// the rest: labels vary less than formats of pictures.
    pub fn fits(&self, sample: &Sample) -> bool {
        let extensions = || sample.members.iter().map(|(extension, _)| extension);
        let shared = extensions().filter(|extension| self.0.contains(extension)).count();
        2 * shared > self.0.len()
            || (2 * shared == self.0.len()
                && sample.members.len() > shared
                && extensions().any(|own| self.0.first() == Some(own)))
    }
}

/// The samples in the last bytes of a plain file, which start at a block. The first may lack members.
pub(crate) fn last_samples(tail: &Bytes, options: &Options) -> Vec<Sample> {
    let mut cutter = Cutter::new(TarSamples::unchecked(options));
    let first = tail.as_chunks::<BLOCK>().0.iter().position(|block| is_header(block));
    let mut pieces = first.map(|first| Ok(tail.slice(first * BLOCK..))).into_iter();
    // Damage is reported when the reader gets there.
    let cuts = std::iter::from_fn(|| cutter.next_in(&mut pieces).ok().flatten());
    cuts.filter_map(|cut| cut.value.ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_very_many_keys_is_refused_in_bounded_memory() {
        let mut keys = Keys::default();
        let (png, txt) = (keys.bit("png"), keys.bit("txt"));
        let sample = |key: usize| Sample { key: key.to_string(), ..Sample::default() };
        for key in 0..MOST_KEYS + 1000 {
            keys.add(&sample(key), png).unwrap();
            assert!(keys.seen.by_digest.len().max(keys.names.by_digest.len()) <= MOST_KEYS);
        }
        assert!((0..100).any(|key| keys.add(&sample(key), txt).is_err()));
    }
}
