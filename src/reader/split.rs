//! Cutting files into the splits that lanes share out.

use std::ops::Range;

use super::decode::is_plain_text;
use crate::error::Result;
use crate::storage::file::Listed;

/// How much is read at a time in search of a line's end.
const SEARCH: u64 = 64 << 10;

/// The records of a file that one lane reads.
#[derive(Clone, Debug)]
pub(super) struct Split {
    pub file: Listed,
    /// From the start of a line to the start of another.
    pub bytes: Range<u64>,
    /// Every `stride`th record, from this one on, counted from 0. Blank lines take no turn.
    pub first: u64,
    pub stride: u64,
}

/// Whole files if there are as many as lanes, and otherwise enough parts of each.
///
/// Plain files of lines, of `large` bytes or more are cut into ranges, so that a lane reads only its own.
/// Compressed ones cannot be, and small ones keep their order and line numbers with a stride.
pub(super) fn split(files: Vec<Listed>, lanes: usize, large: Option<u64>) -> Result<Vec<Split>> {
    let (parts, mut splits) = (lanes.div_ceil(files.len()) as u64, Vec::new());
    for file in files {
        let is_large = parts > 1 && large.is_some_and(|large| file.size >= large.max(1));
        let cuts = if is_large { cuts(&file, parts)? } else { None };
        let split = |bytes, first, stride| Split { file: file.clone(), bytes, first, stride };
        match cuts {
            Some(cuts) => splits.extend(cuts.windows(2).map(|ends| split(ends[0]..ends[1], 0, 1))),
            None => splits.extend((0..parts).map(|first| split(0..file.size, first, parts))),
        }
    }
    Ok(splits)
}

/// The ends of `parts` ranges of whole lines, unless the file's bytes are not its text.
fn cuts(file: &Listed, parts: u64) -> Result<Option<Vec<u64>>> {
    let mut open = None;
    let mut read = |start: u64| file.read_here(start..file.size.min(start + SEARCH), &mut open);
    let head = read(0)?;
    if !is_plain_text(&head) {
        return Ok(None);
    }
    let (mut cuts, mut last) = (vec![0], 0);
    for part in 1..parts {
        let even = (u128::from(file.size) * u128::from(part) / u128::from(parts)) as u64;
        // One long line can reach past several cuts, and is read only once.
        if even > last {
            last = even - 1;
            while last < file.size {
                let block = read(last)?;
                let end = memchr::memchr(b'\n', &block);
                last += end.map_or(block.len(), |end| end + 1) as u64;
                if end.is_some() {
                    break;
                }
            }
        }
        cuts.push(last);
    }
    cuts.push(file.size);
    Ok(Some(cuts))
}
