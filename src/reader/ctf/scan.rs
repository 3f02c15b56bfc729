//! The first pass over CTF files, which finds the sequences and counts the faults.

use std::collections::HashSet;
use std::io::{BufRead, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::CtfOptions;
use crate::error::origin::Origin;
use crate::error::{Error, ErrorKind, Result};
use crate::format::ctf::{Input, Line, Sequence, quote};
use crate::format::options::over_limit;

/// How many errors of skipped samples are kept, and how many names an error lists.
const KEPT: (usize, usize) = (100, 16);

/// Where a sequence is.
pub(super) struct Entry {
    /// The number of its file.
    pub text: usize,
    pub bytes: Range<u64>,
    pub id: u64,
    pub len: usize,
    /// Of its text, to notice an edit that keeps the file's size.
    pub digest: u64,
}

/// A sequence's length on the timeline, unless one of its streams has no samples.
fn length(sequence: &Sequence<'_>, from: Option<usize>) -> Option<usize> {
    let len =
        from.map_or_else(|| sequence.lengths().max(), |stream| sequence.lengths().nth(stream));
    len.filter(|_| sequence.lengths().all(|len| len > 0))
}

/// What the limit on a line applies to.
fn content(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The sequence whose lines are being read.
struct Open<'a> {
    sequence: Sequence<'a>,
    id: u64,
    is_reused: bool,
    first_line: u64,
    bytes: Range<u64>,
}

pub(super) struct Scan<'a> {
    inputs: &'a [Input],
    options: &'a CtfOptions,
    length_from: Option<usize>,
    max_record_bytes: usize,
    /// The current file's name and number, and some streams in it that are not read.
    name: Arc<str>,
    text: usize,
    others: Vec<Vec<u8>>,
    pub entries: Vec<Entry>,
    /// The memory that each one's record takes.
    pub sizes: Vec<usize>,
    pub skipped: u64,
    pub first_skipped: Vec<Error>,
}

impl<'a> Scan<'a> {
    pub fn new(
        inputs: &'a [Input],
        options: &'a CtfOptions,
        length_from: Option<usize>,
        max_record_bytes: usize,
    ) -> Self {
        Self {
            inputs,
            options,
            length_from,
            max_record_bytes,
            name: "".into(),
            text: 0,
            others: Vec::new(),
            entries: Vec::new(),
            sizes: Vec::new(),
            skipped: 0,
            first_skipped: Vec::new(),
        }
    }

    /// Reads the next file. Ids are its own, and no sequence goes on into another file.
    pub fn file(&mut self, name: Arc<str>, mut text: impl BufRead) -> Result<()> {
        (self.name, self.others) = (name.clone(), Vec::new());
        let failed = |error| Error::fatal(error).context(&name);
        let mut has_ids = self.options.ignore_ids.then_some(false);
        let (mut open, mut ids, mut count) = (None::<Open<'_>>, HashSet::new(), 0..);
        let (mut buffer, mut offset) = (Vec::new(), 0);
        for number in 1.. {
            buffer.clear();
            // With room for a byte order mark and CRLF, and a byte to show that there is more.
            let mut limited = text.by_ref().take((self.max_record_bytes as u64).saturating_add(6));
            let bytes =
                offset..offset + limited.read_until(b'\n', &mut buffer).map_err(failed)? as u64;
            offset = bytes.end;
            if bytes.is_empty() {
                break;
            } else if content(&buffer).len() > self.max_record_bytes {
                return Err(self.locate(over_limit("line", self.max_record_bytes), number));
            }
            let Some(line) =
                Line::parse(&buffer).or_else(|fault| self.skip(number, fault).map(|()| None))?
            else {
                continue;
            };
            let new_id = match *has_ids.get_or_insert(line.id.is_some()) {
                true => line.id.filter(|&id| open.as_ref().is_none_or(|open| open.id != id)),
                false if line.has_samples() => count.next(),
                false => continue,
            };
            if let Some(id) = new_id {
                self.close(open.take())?;
                let (sequence, is_reused) =
                    (Sequence::new(self.inputs), has_ids == Some(true) && !ids.insert(id));
                open = Some(Open {
                    sequence,
                    id,
                    is_reused,
                    first_line: number,
                    bytes: bytes.clone(),
                });
            }
            self.add(
                open.as_mut().expect("the first line starts a sequence"),
                &line,
                number,
                bytes.end,
            )?;
        }
        self.close(open)?;
        self.text += 1;
        Ok(())
    }

    fn add(&mut self, open: &mut Open<'_>, line: &Line<'_>, number: u64, end: u64) -> Result<()> {
        if open.is_reused {
            let id = open.id;
            return self.skip(
                number,
                format!("id {id} was used before: a sequence's lines must be consecutive"),
            );
        }
        open.bytes.end = end;
        open.sequence.add(line, |fault| self.skip(number, fault))?;
        if open.sequence.written().any(|samples| samples == 0) {
            for (name, _) in line.samples() {
                let is_read = self.inputs.iter().any(|input| input.label.as_bytes() == name);
                if !is_read
                    && self.others.len() < KEPT.1
                    && !self.others.iter().any(|known| known == name)
                {
                    self.others.push(name.into());
                }
            }
        }
        Ok(())
    }

    fn close(&mut self, open: Option<Open<'_>>) -> Result<()> {
        let Some(Open { sequence, id, first_line, bytes, is_reused: false }) = open else {
            return Ok(());
        };
        if let Some(absent) = sequence.written().position(|samples| samples == 0) {
            let mut fault =
                format!("sequence {id} has no stream \"{}\"", self.inputs[absent].label);
            if !self.others.is_empty() {
                let others: Vec<_> = self.others.iter().map(|name| quote(name)).collect();
                fault += &format!(" (the file also has: {})", others.join(", "));
            }
            return Err(self.locate(Error::setup(fault), first_line));
        }
        let (lines, longest) = (sequence.lines, sequence.written().max().unwrap_or(0));
        if lines > longest {
            let fault = format!(
                "sequence {id} has {lines} lines, but its longest stream has {longest} samples"
            );
            self.skip(first_line, fault)?;
        }
        if let Some(len) = length(&sequence, self.length_from) {
            let digest = sequence.digest.finish();
            self.entries.push(Entry { text: self.text, bytes, id, len, digest });
            self.sizes.push(sequence.bytes());
        }
        Ok(())
    }

    /// Counts a fault, or returns it if no more are allowed.
    fn skip(&mut self, line: u64, fault: String) -> Result<()> {
        let budget = self.options.max_errors;
        if self.skipped == budget && budget > 0 {
            let error = Error::new(ErrorKind::TooManyErrors, fault);
            return Err(self
                .locate(error.context(format_args!("more than {budget} errors; the last")), line));
        }
        let error = self.locate(Error::bad(fault), line);
        if budget == 0 {
            return Err(error);
        }
        self.skipped += 1;
        self.first_skipped.extend((self.first_skipped.len() < KEPT.0).then_some(error));
        Ok(())
    }

    fn locate(&self, error: Error, line: u64) -> Error {
        error.at(Origin::in_file(Path::new(&*self.name), "line", line))
    }
}
