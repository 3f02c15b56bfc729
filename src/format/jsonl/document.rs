//! Cutting JSON whose records are not one to a line, such as an array, with one record in memory.

use bytes::Bytes;

use super::layout::{Layout, trimmed};
use crate::error::{BoxError, Error, Result};
use crate::format::lines::BOM;
use crate::format::options::over_limit;
use crate::format::{Input, Next};

/// Starts a record that lies wholly on the line on which the one before it ends. A line of JSON
/// Lines never starts so.
///
/// Such a record counts as a line of its own, since resumes and random draws tell records apart by
/// their lines.
pub(super) const SHARES_LINE: u8 = b'\n';

/// What may come next, between records.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Due {
    /// An array, or in [`Layout::Objects`] an object.
    Document,
    RecordOrEnd,
    CommaOrEnd,
    Nothing,
}

/// A record that has begun.
#[derive(Clone, Default)]
struct Open {
    line: u64,
    /// [`SHARES_LINE`] and its text, unless that is over the limit.
    bytes: Option<Vec<u8>>,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

#[derive(Clone)]
pub(super) struct Document {
    layout: Layout,
    limit: usize,
    due: Due,
    open: Option<Open>,
    /// The line of the next byte, and that on which the last record ended.
    line: u64,
    last: u64,
}

impl Document {
    pub fn new(layout: Layout, limit: usize) -> Self {
        Self { layout, limit, due: Due::Document, open: None, line: 1, last: 0 }
    }

    /// For text that starts with `head`, at the top of a file or at the end of a record.
    pub fn for_text(head: &[u8], limit: usize) -> Self {
        let first = trimmed(head).first();
        let layout = if first == Some(&b'{') { Layout::Objects } else { Layout::Array };
        match first {
            Some(b',' | b']') => Self { due: Due::CommaOrEnd, last: 1, ..Self::new(layout, limit) },
            _ => Self::new(layout, limit),
        }
    }

    /// Counts on from line `last`, if a resume has jumped there from the first record.
    pub fn follow(&mut self, last: u64) -> &mut Self {
        if last != self.last {
            (self.line, self.last) = (last.max(1), last);
        }
        self
    }

    pub fn is_array(&self) -> bool {
        self.layout != Layout::Objects
    }

    pub fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        match self.read(input) {
            Ok(Some(open)) => Ok(self.close(open, input)),
            nothing => {
                // For an error, whether it is this one or the file is cut.
                let line = self.line.max(self.last + 1);
                input.set_numbers(line..=line);
                Ok(nothing.map(|_| Next::More)?)
            }
        }
    }

    /// Takes bytes up to the end of a record, and gives that record if its end has come.
    fn read(&mut self, input: &mut Input) -> Result<Option<Open>> {
        while let bytes @ &[byte, ..] = input.bytes() {
            let Some(open) = &mut self.open else {
                input.skip(u64::from(!self.starts_record(byte)?));
                continue;
            };
            let len = open.len_in(bytes, &mut self.line)?;
            let part = &bytes[..len.unwrap_or(bytes.len())];
            open.bytes.take_if(|bytes| bytes.len() - 1 + part.len() > self.limit);
            open.bytes.iter_mut().for_each(|bytes| bytes.extend_from_slice(part));
            let count = part.len() as u64;
            input.skip(count);
            if len.is_some() {
                return Ok(self.open.take());
            }
        }
        if input.is_last() { self.finish().map(|()| None) } else { Ok(None) }
    }

    /// Takes a byte between records, unless it is the first of one.
    fn starts_record(&mut self, byte: u8) -> Result<bool> {
        let is_array = self.is_array();
        self.line += u64::from(byte == b'\n');
        self.due = match (self.due, byte) {
            (Due::Document, b'\n' | b'\r')
                if self.layout == Layout::ArrayOnOneLine && self.last > 0 =>
            {
                Due::Nothing
            }
            (due, b' ' | b'\t' | b'\n' | b'\r') => due,
            (Due::Document, _) if BOM.contains(&byte) => Due::Document,
            (Due::Document, b'[') if is_array => Due::RecordOrEnd,
            (Due::Document, b'{') if !is_array => return Ok(self.begin()),
            (Due::RecordOrEnd | Due::CommaOrEnd, b']') => Due::Document,
            (Due::RecordOrEnd, _) if !b",}/#".contains(&byte) => return Ok(self.begin()),
            (Due::CommaOrEnd, b',') => Due::RecordOrEnd,
            (due, _) => {
                let cause = match due {
                    _ if b"/#".contains(&byte) => "JSON has no comments",
                    Due::Document if !is_array => "an object must come here",
                    Due::Document | Due::Nothing => "the array of records has ended",
                    Due::RecordOrEnd => "a record must come here",
                    Due::CommaOrEnd => "a comma or the array's `]` must come here",
                };
                return Err(Error::bad(format!("unexpected `{}`: {cause}", byte.escape_ascii())));
            }
        };
        Ok(false)
    }

    fn begin(&mut self) -> bool {
        self.open =
            Some(Open { line: self.line, bytes: Some(vec![SHARES_LINE]), ..Open::default() });
        true
    }

    fn close(&mut self, open: Open, input: &mut Input) -> Next<Bytes> {
        let shares_line = self.line == self.last;
        self.line += u64::from(shares_line);
        self.last = self.line;
        self.due = if self.is_array() { Due::CommaOrEnd } else { Due::Document };
        input.set_numbers(open.line + u64::from(shares_line)..=self.line);
        match open.bytes {
            Some(bytes) => Next::Record(Bytes::from(bytes).slice(usize::from(!shares_line)..)),
            None => Next::Bad(over_limit("record", self.limit).into()),
        }
    }

    fn finish(&mut self) -> Result<()> {
        if let Some(open) = self.open.take() {
            self.line = open.line;
            Err(Error::bad("the record is never closed: the file is cut, or lacks a bracket"))
        } else if matches!(self.due, Due::RecordOrEnd | Due::CommaOrEnd) {
            Err(Error::bad("the array of records has no `]`: the file is cut"))
        } else {
            Ok(())
        }
    }
}

impl Open {
    /// How much of `bytes` ends the record, if it ends there. Its syntax is left to the parser.
    fn len_in(&mut self, bytes: &[u8], line: &mut u64) -> Result<Option<usize>> {
        let mut at = 0;
        while at < bytes.len() {
            if self.in_string && !self.after_backslash {
                let Some(plain) = memchr::memchr3(b'"', b'\\', b'\n', &bytes[at..]) else { break };
                at += plain;
            }
            let (byte, is_escaped) = (bytes[at], std::mem::take(&mut self.after_backslash));
            at += 1;
            match (byte, self.in_string) {
                (b'\n', true) => return Err(Error::bad("a string is not closed on its line")),
                _ if is_escaped => continue,
                (b'\\', true) => self.after_backslash = true,
                (b'"', _) => self.in_string = !self.in_string,
                (b'[' | b'{', _) => self.depth += 1,
                // A number or a word ends before the byte that shows it.
                (b',' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n', _) if self.depth == 0 => {
                    return Ok(Some(at - 1));
                }
                (b']' | b'}', _) => self.depth -= 1,
                _ => {
                    *line += u64::from(byte == b'\n');
                    continue;
                }
            }
            if self.depth == 0 && !self.in_string {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }
}
