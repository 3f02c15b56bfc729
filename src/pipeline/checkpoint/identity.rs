//! Whether two descriptions of data, one of them from a checkpoint, are of the same data.
//!
//! An identity is text. That of files also holds digests, as `label #0123456789abcdef`, and which of
//! them it has depends on where the files are. So digests are compared only if both sides have them,
//! and the rest must be equal.

use std::collections::BTreeMap;

pub(crate) const NAMES: &str = "names and sizes";
/// Of objects in a store. They differ from one store to the next, so they count only at one `PLACE`.
pub(crate) const ETAGS: &str = "names, sizes and ETags";
pub(crate) const PLACE: &str = "place";
pub(crate) const FIRST_BYTES: &str = "first bytes";
pub(crate) const LATER_BYTES: &str = "later bytes";
/// Of more files than those two cover, which only a disk gives cheaply.
pub(crate) const MORE_BYTES: &str = "more bytes";
pub(crate) const PARTITIONS: &str = "partitions";
/// Marks a run that began with the first release, which listed no names that start with `_`.
pub(crate) const WITHOUT: &str = "listed as at first";

const LABELS: [&str; 8] =
    [NAMES, ETAGS, PLACE, FIRST_BYTES, LATER_BYTES, MORE_BYTES, PARTITIONS, WITHOUT];
const DIGITS: usize = 16;

/// A digest as a part of an identity.
pub(crate) fn labelled(label: &str, digest: u64) -> String {
    format!(", {label} #{digest:0DIGITS$x}")
}

/// Whether an identity has the digest with this label.
pub(crate) fn has(identity: &str, label: &str) -> bool {
    parts(identity).iter().any(|part| part.digests.contains_key(label))
}

/// Whether two identities, or two stages' tags that hold them, agree.
pub(crate) fn is_same(one: &str, other: &str) -> bool {
    if one == other {
        return true;
    }
    let (one, other) = (parts(one), parts(other));
    one.len() == other.len() && one.iter().zip(&other).all(|(one, other)| one.agrees(other))
}

/// [`is_same`] for each pair.
pub(crate) fn are_same(one: &[String], other: &[String]) -> bool {
    one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same(one, other))
}

/// Some text, and the digests that follow it.
struct Part<'a> {
    text: &'a str,
    digests: BTreeMap<&'static str, &'a str>,
}

impl Part<'_> {
    fn agrees(&self, other: &Self) -> bool {
        let compared = |label| Some(self.digests.get(label)? == other.digests.get(label)?);
        let has_moved = compared(PLACE) == Some(false);
        let counts = |label: &&str| *label != PLACE && !(has_moved && *label == ETAGS);
        let has_names = [NAMES, ETAGS].into_iter().any(|label| compared(label).is_some());
        self.text == other.text
            && (has_names || self.digests == other.digests)
            && LABELS.into_iter().filter(counts).all(|label| compared(label) != Some(false))
    }
}

fn parts(mut identity: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while !identity.is_empty() {
        let mut commas = identity.match_indices(", ").map(|(at, _)| at);
        let end = commas.find(|&at| digest(&identity[at..]).is_some()).unwrap_or(identity.len());
        let mut part = Part { text: &identity[..end], digests: BTreeMap::new() };
        identity = &identity[end..];
        while let Some((label, digits, rest)) = digest(identity) {
            part.digests.insert(label, digits);
            identity = rest;
        }
        parts.push(part);
    }
    parts
}

/// The label and the digits of the digest with which `text` starts, and what follows it.
fn digest(text: &str) -> Option<(&'static str, &str, &str)> {
    LABELS.into_iter().find_map(|label| {
        let rest = text.strip_prefix(", ")?.strip_prefix(label)?.strip_prefix(" #")?;
        rest.split_at_checked(DIGITS).map(|(digits, rest)| (label, digits, rest))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(digests: &[(&str, u64)], end: &str) -> String {
        let digests: String = digests.iter().map(|&(label, sum)| labelled(label, sum)).collect();
        format!("fetch(2 files, 9 bytes{digests}, {end})")
    }

    #[test]
    fn digests_count_where_both_sides_have_them() {
        let same = |one: &[_], other: &[_]| is_same(&tag(one, "3 rows"), &tag(other, "3 rows"));
        let bucket = [(NAMES, 1), (FIRST_BYTES, 2), (ETAGS, 3), (PLACE, 4)];
        assert!(same(&bucket, &[(NAMES, 1)]));
        assert!(same(&bucket, &[(ETAGS, 3)]));
        assert!(same(&bucket, &[(NAMES, 1), (FIRST_BYTES, 2), (ETAGS, 8), (PLACE, 9)]));
        assert!(!same(&bucket, &[(NAMES, 1), (FIRST_BYTES, 2), (ETAGS, 8), (PLACE, 4)]));
        assert!(!same(&bucket, &[(NAMES, 1), (FIRST_BYTES, 7)]));
        assert!(!same(&bucket, &[(ETAGS, 8)]));
        assert!(!same(&[(NAMES, 1)], &[(ETAGS, 1)]));
        assert!(!is_same(&tag(&bucket, "3 rows"), &tag(&bucket, "4 rows")));
    }
}
