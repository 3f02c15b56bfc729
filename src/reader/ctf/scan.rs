//! The first pass over CTF files, which notes the sequences and counts the faults.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::texts::Texts;
use crate::error::{Error, ErrorKind, Origin, Result};
use crate::format::Format;
use crate::format::ctf::sequence::Sequence;
use crate::format::ctf::{CtfSequences, Text, quote};
use crate::format::options::Options;
use crate::reader::decode::cut_here;
use crate::storage::file::Listed;

/// How many errors of skipped samples are kept, and how many names an error lists.
const KEPT: (usize, usize) = (100, 16);

/// Where a sequence is.
pub(super) struct Entry {
    pub file: usize,
    pub bytes: Range<u64>,
    pub id: u64,
    pub len: usize,
    /// Of its text, to notice an edit that keeps the file's size.
    pub digest: u64,
}

#[derive(Default)]
pub(super) struct Scan {
    pub max_errors: u64,
    /// The stream that gives a sequence its length, in place of the longest.
    pub length_from: Option<usize>,
    pub texts: Texts,
    pub entries: Vec<Entry>,
    /// The memory that each one's record takes.
    pub sizes: Vec<usize>,
    pub skipped: u64,
    pub first_skipped: Vec<Error>,
}

impl Scan {
    /// Reads the next file. Ids are its own, and no sequence goes on into another file.
    pub fn file(&mut self, file: &Listed, format: &CtfSequences, options: &Options) -> Result<()> {
        let (mut ids, mut count, mut offset) = (HashSet::new(), 0, 0);
        self.texts.files.push((file.clone(), false));
        cut_here(file, format.clone(), options, |cut| {
            let (first, bytes) = (cut.origin, std::mem::replace(&mut offset, cut.end)..cut.end);
            let text = cut.value.map_err(|error| self.locate(error, first))?;
            if let Some(id) = text.id.filter(|&id| !ids.insert(id)) {
                let reused =
                    format!("id {id} was used before: a sequence's lines must be consecutive");
                return text.lines().try_for_each(|(number, line)| {
                    self.skip(first + number, line.err().unwrap_or_else(|| reused.clone()))
                });
            }
            let mut sequence = format.parse(text.clone()).map_err(Error::fatal)?;
            for (number, fault) in sequence.faults.drain(..) {
                self.skip(first + number, fault)?;
            }
            let id = text.id.unwrap_or(count);
            if let Some(absent) = sequence.written().position(|samples| samples == 0) {
                return check_absent(format, &text, id, absent)
                    .map_err(|error| self.locate(error, first));
            }
            count += 1;
            let (lines, longest) = (sequence.lines, sequence.written().max().unwrap_or(0));
            if lines > longest {
                let fault = format!(
                    "sequence {id} has {lines} lines, but its longest stream has {longest} samples"
                );
                self.skip(first, fault)?;
            }
            if let Some(len) = self.length(&sequence) {
                let (file, bytes) =
                    (self.texts.files.len() - 1, self.texts.keep(&text.bytes, bytes)?);
                self.entries.push(Entry { file, bytes, id, len, digest: sequence.digest.finish() });
                self.sizes.push(sequence.bytes(&format.streams));
            }
            Ok(())
        })?;
        self.texts.flush(file)
    }

    /// A sequence's length on the timeline, unless one of its streams has no good samples.
    fn length(&self, sequence: &Sequence) -> Option<usize> {
        let mut lengths = sequence.lengths();
        let len =
            if let Some(stream) = self.length_from { lengths.nth(stream) } else { lengths.max() };
        len.filter(|_| sequence.lengths().all(|len| len > 0))
    }

    /// Counts a fault, or returns it if no more are allowed.
    fn skip(&mut self, line: u64, fault: String) -> Result<()> {
        let error = match self.max_errors {
            most if self.skipped < most => {
                self.skipped += 1;
                if self.first_skipped.len() < KEPT.0 {
                    self.first_skipped.push(self.locate(Error::bad(fault), line));
                }
                return Ok(());
            }
            0 => Error::bad(fault),
            most => Error::new(ErrorKind::TooManyErrors, fault)
                .context(format_args!("more than {most} errors; the last")),
        };
        Err(self.locate(error, line))
    }

    fn locate(&self, error: Error, line: u64) -> Error {
        let (file, _) = self.texts.files.last().expect("a file is being read");
        error.at(Origin::in_file(&file.path, CtfSequences::UNIT, line))
    }
}

/// Refuses a text that lacks stream number `absent`, unless it has no id and no samples, and so is no sequence.
fn check_absent(format: &CtfSequences, text: &Text, id: u64, absent: usize) -> Result<()> {
    let samples = text.lines().filter_map(|(_, line)| line.ok()).flat_map(|line| line.samples());
    let mut names: BTreeSet<_> = samples.map(|(name, _)| name).collect();
    if text.id.is_none() && names.is_empty() {
        return Ok(());
    }
    names.retain(|name| format.streams.iter().all(|wanted| wanted.label.as_bytes() != *name));
    let mut fault = format!("sequence {id} has no stream \"{}\"", format.streams[absent].label);
    if !names.is_empty() {
        let others: Vec<_> = names.into_iter().take(KEPT.1).map(quote).collect();
        fault += &format!(" (the file also has: {})", others.join(", "));
    }
    Err(Error::setup(fault))
}
