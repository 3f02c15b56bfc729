//! Cutting files into the splits that lanes share out.

use std::ops::Range;

use bytes::Bytes;

use super::decode::is_plain_text;
use super::portion::Portion;
use crate::error::Result;
use crate::format::jsonl::{Layout, TOP};
use crate::random::rng::Key;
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
    pub portion: Portion,
}

/// What the lines of a file hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lines {
    Text,
    /// A record each, unless the file turns out to be an array.
    Json,
}

/// Plain files of such lines, and of this size or more, are cut by bytes, so that a lane reads only its own.
/// Compressed ones and JSON arrays cannot be, and small ones keep their line numbers by sharing records.
pub(super) type Large = Option<(Lines, u64)>;

/// The splits in the order of `files`, and for each of `lanes` equal stretches the numbers of its own.
///
/// The files are laid end to end by size. If they are to be `shuffled`, that is in a random order, so
/// that no stretch has only files that are alike. It is the same order in every pass, since a split's
/// number is part of its records' origins.
pub(super) fn stretches(
    files: Vec<Listed>,
    lanes: usize,
    large: Large,
    shuffled: bool,
) -> Result<(Vec<Split>, Vec<Vec<u32>>)> {
    let mut order = Vec::from_iter(0..files.len());
    if shuffled {
        Key::new(0, 0, "stretches", 0).rng(0).shuffle(&mut order);
    }
    // Each byte counts once for each lane, so that the stretches end at whole numbers.
    let extent = |file: &Listed| u128::from(file.size.max(1)) * lanes as u128;
    let (mut starts, mut total) = (vec![0; files.len()], 0);
    for &file in &order {
        (starts[file], total) = (total, total + extent(&files[file]));
    }
    let stretch = total / lanes as u128;
    let edge = |lane: usize| {
        let even = lane as u128 * stretch;
        let file = order[order.partition_point(|&file| starts[file] <= even) - 1];
        // A sliver of a file is not worth reading all of it.
        let ends = [starts[file], starts[file] + extent(&files[file])].into_iter();
        ends.filter(|end| end.abs_diff(even) <= stretch / 128)
            .min_by_key(|end| end.abs_diff(even))
            .unwrap_or(even)
    };
    let edges = Vec::from_iter((1..lanes).map(edge));

    let (mut splits, mut stretches) = (Vec::new(), vec![Vec::new(); lanes]);
    for (file, start) in files.iter().zip(starts) {
        let first = edges.partition_point(|&edge| edge <= start);
        let inner = edges[first..].iter().map(|edge| edge - start);
        let inner = inner.take_while(|&edge| edge < extent(file));
        let ends = Vec::from_iter([0].into_iter().chain(inner).chain([extent(file)]));
        let offsets = ends[1..ends.len() - 1].iter().map(|end| (end / lanes as u128) as u64);
        let parts = parts(file, large, offsets, Portion::all(&ends))?;
        for (split, stretch) in parts.into_iter().zip(&mut stretches[first..]) {
            stretch.push(splits.len() as u32);
            splits.push(split);
        }
    }
    Ok((splits, stretches))
}

/// The splits of one lane, and of orders 1 and 2: whole files if there are as many as lanes, and
/// otherwise enough equal parts of each.
pub(super) fn equal_parts(files: Vec<Listed>, lanes: usize, large: Large) -> Result<Vec<Split>> {
    let (count, mut splits) = (lanes.div_ceil(files.len()) as u64, Vec::new());
    for file in &files {
        let offset = |part| (u128::from(file.size) * u128::from(part) / u128::from(count)) as u64;
        let portions = (0..count).map(|part| Portion::in_turn(part, count));
        splits.extend(parts(file, large, (1..count).map(offset), portions)?);
    }
    Ok(splits)
}

/// A file as ranges of whole lines that meet near `offsets`, or else as `portions`.
fn parts(
    file: &Listed,
    large: Large,
    offsets: impl Iterator<Item = u64>,
    portions: impl Iterator<Item = Portion>,
) -> Result<Vec<Split>> {
    let split = |bytes, portion| Split { file: file.clone(), bytes, portion };
    let mut offsets = offsets.peekable();
    let large = large.filter(|&(_, large)| offsets.peek().is_some() && file.size >= large.max(1));
    if !large.map_or(Ok(false), |(lines, _)| can_cut(file, lines))? {
        return Ok(portions.map(|portion| split(0..file.size, portion)).collect());
    }
    let (mut splits, mut last) = (Vec::new(), 0);
    for offset in offsets {
        // One long line can reach past several cuts, and is read only once.
        let end = if offset > last { end_of_line(file, offset - 1..file.size)? } else { last };
        splits.push(split(std::mem::replace(&mut last, end)..end, Portion::WHOLE));
    }
    splits.push(split(last..file.size, Portion::WHOLE));
    Ok(splits)
}

/// Whether the file's bytes are its text, and its lines are its records.
fn can_cut(file: &Listed, lines: Lines) -> Result<bool> {
    let head = read(file, 0..SEARCH)?;
    Ok(is_plain_text(&head)
        && (lines == Lines::Text || Layout::starts_as_lines(&head) || has_whole_lines(file)?))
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
