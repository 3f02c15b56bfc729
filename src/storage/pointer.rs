//! The small files that Git leaves in the place of large ones that have not been fetched.

use std::ops::Range;

use crate::error::{Error, Result};

/// Git LFS allows no longer pointer, and neither kind can be shorter.
pub(super) const SIZES: Range<u64> = 32..1024;

/// Refuses a file whose whole `content` is a pointer.
pub(super) fn check(content: &[u8]) -> Result<()> {
    let is_small = SIZES.contains(&(content.len() as u64));
    let text = if is_small { str::from_utf8(content).unwrap_or_default() } else { "" };
    let has_line = |key| text.lines().any(|line| line.starts_with(key));
    let is_of_lfs = text.starts_with("version https://git-lfs.github.com/spec/");
    let (tool, fix) = if is_of_lfs && has_line("oid ") && has_line("size ") {
        ("Git LFS", "git lfs pull")
    } else if text.starts_with("/annex/objects/") && text.lines().count() == 1 {
        ("git-annex", "git annex get")
    } else {
        return Ok(());
    };
    Err(Error::setup(format!(
        "this is a {tool} pointer, and not the data: fetch that with `{fix}`"
    )))
}
