//! Cutting files into the splits that lanes share out.

use std::ops::Range;

use bytes::Bytes;

use super::decode::is_plain_text;
use crate::error::Result;
use crate::format::jsonl::{Layout, TOP};
use crate::storage::file::Listed;

/// How much is read at a time in search of a line's end.
const SEARCH: u64 = 64 << 10;

/// How far the end of a first line is looked for, to tell JSON Lines from one long array.
const LONGEST_FIRST_LINE: u64 = 64 << 20;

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

/// What the lines of a file hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lines {
    Text,
    /// A record each, unless the file turns out to be an array.
    Json,
}

/// Whole files if there are as many as lanes, and otherwise enough parts of each.
///
/// Plain files of lines, of `large` bytes or more are cut into ranges, so that a lane reads only its own.
/// Compressed ones and JSON arrays cannot be, and small ones keep their order and line numbers with a stride.
pub(super) fn split(
    files: Vec<Listed>,
    lanes: usize,
    large: Option<(Lines, u64)>,
) -> Result<Vec<Split>> {
    let (parts, mut splits) = (lanes.div_ceil(files.len()) as u64, Vec::new());
    for file in files {
        let large = large.filter(|&(_, large)| parts > 1 && file.size >= large.max(1));
        let cuts = large.map_or(Ok(None), |(lines, _)| cuts(&file, parts, lines))?;
        let split = |bytes, first, stride| Split { file: file.clone(), bytes, first, stride };
        match cuts {
            Some(cuts) => splits.extend(cuts.windows(2).map(|ends| split(ends[0]..ends[1], 0, 1))),
            None => splits.extend((0..parts).map(|first| split(0..file.size, first, parts))),
        }
    }
    Ok(splits)
}

/// The ends of `parts` ranges of whole lines, unless the file's bytes are not its text, or its
/// lines are not its records.
fn cuts(file: &Listed, parts: u64, lines: Lines) -> Result<Option<Vec<u64>>> {
    let head = read(file, 0..SEARCH)?;
    if !is_plain_text(&head)
        || !(lines == Lines::Text || Layout::starts_as_lines(&head) || has_whole_lines(file)?)
    {
        return Ok(None);
    }
    let (mut cuts, mut last) = (vec![0], 0);
    for part in 1..parts {
        let even = (u128::from(file.size) * u128::from(part) / u128::from(parts)) as u64;
        // One long line can reach past several cuts, and is read only once.
        if even > last {
            last = end_of_line(file, even - 1..file.size)?;
        }
        cuts.push(last);
    }
    cuts.push(file.size);
    Ok(Some(cuts))
}

fn read(file: &Listed, bytes: Range<u64>) -> Result<Bytes> {
    file.read_here(bytes.start..bytes.end.min(file.size), &mut None)
}

/// The offset after the first LF in `bytes`, or else their end.
fn end_of_line(file: &Listed, mut bytes: Range<u64>) -> Result<u64> {
    while !bytes.is_empty() {
        let block = read(file, bytes.start..bytes.end.min(bytes.start + SEARCH))?;
        if let Some(at) = memchr::memchr(b'\n', &block) {
            return Ok(bytes.start + at as u64 + 1);
        }
        bytes.start += block.len() as u64;
    }
    Ok(bytes.end)
}

/// Whether the file is anything but JSON in which a line is not one record.
fn has_whole_lines(file: &Listed) -> Result<bool> {
    if let Some(layout) = Layout::by_shape(&read(file, 0..TOP as u64)?) {
        return Ok(layout == Layout::Lines);
    }
    // A long list is a record, if another line follows it.
    let end = end_of_line(file, 0..file.size.min(LONGEST_FIRST_LINE))?;
    let (before, after) =
        (read(file, end.saturating_sub(16)..end)?, read(file, end..end + SEARCH)?);
    let ends_list = before.ends_with(b"\n") && before.trim_ascii_end().ends_with(b"]");
    Ok(ends_list && !after.trim_ascii().is_empty())
}
