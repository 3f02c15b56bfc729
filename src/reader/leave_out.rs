//! The files and records that a user has named to be left out of a stream.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::files::Files;
use super::split::Split;
use crate::error::{Error, Result};
use crate::pipeline::checkpoint::What;
use crate::pipeline::run::{Named, StageHandle, Start};

/// How much is read at a time to count lines.
const BLOCK: u64 = 4 << 20;

/// # Leaving data out
impl Files {
    /// Leaves out these files and records, from where the run resumes.
    ///
    /// A file is named by its path, or by as much of its end as tells it from the others. A record is named as
    /// its [`Origin`](crate::Origin) prints, in errors too: `train-07.jsonl, line 1204`. So origins serve as names.
    /// The files must stay where they are, but one that is left out may be damaged.
    ///
    /// A record that already waits in a window or a pool is dropped there, also out of a packed row or a batch that
    /// the pool has formed. A row or batch that holds it and waits in a further window becomes a bad record. Only
    /// streams can leave data out, and a dataset refuses such `Files`.
    ///
    /// The checkpoint records where each name began to count. Keep the names in the program, and add
    /// others as you find them. With no checkpoint, they count from the start.
    ///
    /// ```
    /// use batchline::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let folder = folder.path();
    ///
    /// std::fs::write(folder.join("0.txt"), "a\nb\nc\n")?;
    /// std::fs::write(folder.join("1.txt"), "d\ne\n")?;
    /// let mut first = lines(folder).blocking();
    /// first.next();
    ///
    /// let files = Files::from(folder).leave_out(["0.txt, line 2", "1.txt"]);
    /// let second = lines(files).resume(first.checkpoint()?).blocking();
    /// assert_eq!(second.collect::<Result<String, _>>()?, "c");
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn leave_out(mut self, names: impl IntoIterator<Item: ToString>) -> Self {
        self.leave_out.extend(names.into_iter().map(|name| name.to_string().trim().to_owned()));
        self.leave_out.retain(|name| !name.is_empty());
        self
    }
}

/// Finds what the changes of the reader at `handle` name among its `splits`.
pub(super) fn find_named(handle: &StageHandle, splits: &[Split]) -> Result<Named> {
    let mut named = Named::new();
    if handle.changes().next().is_none() {
        return Ok(named);
    }
    let (finder, mut lines) = (Finder::new(handle, splits), HashMap::<_, Vec<_>>::new());
    let mut add = |at: usize, record, change: usize| {
        named
            .entry((at as u32, record))
            .and_modify(|first| *first = change.min(*first))
            .or_insert(change);
    };
    for (number, change) in handle.changes().enumerate() {
        let What::LeaveOut(names) = &change.what else { continue };
        for name in names {
            let found = finder
                .find(name)
                .map_err(|error| error.context(format_args!("cannot leave out \"{name}\"")))?;
            match found {
                Found::Splits(all, record) => {
                    all.into_iter().for_each(|at| add(at, record, number))
                }
                Found::Line(parts, line) => lines.entry(parts).or_default().push((line, number)),
            }
        }
    }
    for (parts, mut lines) in lines {
        // Each part counts its lines from 1, so those of the parts before it must be counted.
        for at in parts {
            let Some(&(last, _)) = lines.iter().max() else { break };
            let count = count_lines(&splits[at], last)?;
            lines
                .extract_if(.., |(line, _)| *line <= count)
                .for_each(|(line, change)| add(at, Some(line), change));
            lines.iter_mut().for_each(|(line, _)| *line -= count);
        }
    }
    Ok(named)
}

/// The lines of a split, or at least `most` of them. All of a file's last split count as its own.
fn count_lines(Split { file, bytes, .. }: &Split, most: u64) -> Result<u64> {
    let (mut count, mut at) = (if bytes.end == file.size { most } else { 0 }, bytes.start);
    while at < bytes.end && count < most {
        let block = file.read_here(at..bytes.end.min(at + BLOCK), &mut None)?;
        (count, at) = (count + memchr::memchr_iter(b'\n', &block).count() as u64, at + BLOCK);
    }
    Ok(count)
}

enum Found {
    /// This record of these splits, or all of them.
    Splits(Vec<usize>, Option<u64>),
    /// A line that is counted from the top of a file which is cut into these byte ranges.
    Line(Vec<usize>, u64),
}

struct Finder<'a> {
    splits: &'a [Split],
    by_name: HashMap<Option<&'a OsStr>, Vec<usize>>,
    unit: &'static str,
}

impl<'a> Finder<'a> {
    fn new(handle: &StageHandle, splits: &'a [Split]) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (at, split) in splits.iter().enumerate() {
            by_name.entry(split.file.path.file_name()).or_default().push(at);
        }
        Self { splits, by_name, unit: handle.node().stage.report.unit.unwrap_or("record") }
    }

    fn find(&self, name: &str) -> Result<Found> {
        let unit = self.unit;
        let unknown = || {
            Error::setup(match name.starts_with("the group that starts at ") {
                true => "it is a batch or a packed row: name its `Origin::samples`".into(),
                false => format!(
                    "this reader has no such file; a record is named as in \"FILE, {unit} 12\""
                ),
            })
        };
        if let Some(all) = self.of_file(name)? {
            return Ok(Found::Splits(all, None));
        }
        let (file, record, from) = self.record(name).ok_or_else(unknown)?;
        let mut all = self.of_file(file)?.ok_or_else(unknown)?;
        let Some(from) = from else {
            let is_cut = all.iter().any(|&at| self.splits[at].bytes.start > 0);
            return Ok(if is_cut {
                Found::Line(all, record)
            } else {
                Found::Splits(all, Some(record))
            });
        };
        all.retain(|&at| self.splits[at].bytes.start == from);
        match all.is_empty() {
            true => Err(Error::setup(format!(
                "no lane of this run starts at byte {from} of that file: count the line from the file's top"
            ))),
            false => Ok(Found::Splits(all, Some(record))),
        }
    }

    /// The file, the record's number and the byte that it is counted from. A part of a record stands for all of it.
    fn record<'n>(&self, name: &'n str) -> Option<(&'n str, u64, Option<u64>)> {
        let (file, rest) = name.rsplit_once(&format!(", {} ", self.unit))?;
        let rest = rest.split_once(", part ").map_or(rest, |(record, _)| record);
        match rest.split_once(" counted from byte ") {
            Some((record, from)) => Some((file, record.parse().ok()?, Some(from.parse().ok()?))),
            None => Some((file, rest.parse().ok()?, None)),
        }
    }

    /// The splits of the file whose path ends in `name`, if there is one.
    fn of_file(&self, name: &str) -> Result<Option<Vec<usize>>> {
        let path = |at: usize| &self.splits[at].file.path;
        let alike = self.by_name.get(&Path::new(name).file_name()).into_iter().flatten().copied();
        let all = Vec::from_iter(alike.filter(|&at| path(at).ends_with(name)));
        let Some(&first) = all.first() else { return Ok(None) };
        match all.iter().find(|&&at| path(at) != path(first)) {
            Some(&other) => Err(Error::setup(format!(
                "it could be {} or {}: give more of its path",
                path(first).display(),
                path(other).display()
            ))),
            None => Ok(Some(all)),
        }
    }
}

/// What one opening of a reader leaves out.
pub(super) struct Leaving {
    named: Arc<Named>,
    /// For each change, how many records come before it.
    from: Vec<u64>,
}

impl Leaving {
    pub fn open(start: &Start) -> Option<Self> {
        let named = &start.handle.node().listing.get()?.named;
        let from = || start.changes(|_| Some(())).0.into_iter().map(|(from, ())| from).collect();
        (!named.is_empty()).then(|| Self { named: named.clone(), from: from() })
    }

    /// Whether it leaves out this record of a split, or with `None` all of them, after `taken` records.
    pub fn has(&self, split: u32, record: Option<u64>, taken: u64) -> bool {
        self.named.get(&(split, record)).is_some_and(|&change| self.from[change] <= taken)
    }
}
