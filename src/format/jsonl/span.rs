//! Finding a record in the bytes that an index gives for it, which start where the last one ends.

use bytes::Bytes;

use super::document::Document;
use super::layout::{Layout, trimmed};
use crate::error::Result;
use crate::format::cut::{Cutter, bad};
use crate::format::lines::TextLines;
use crate::format::options::Options;
use crate::format::{Input, Next};

/// An index does not hold its file's layout, so the bytes must show it: those of a line end with
/// its LF, and those of a record in an array with the record itself. They are cut in both ways.
pub(crate) struct Span {
    limit: usize,
    lines: Cutter<TextLines>,
    last_line: Option<Result<Bytes>>,
    /// From the first piece that is not blank.
    document: Option<(Document, Input)>,
    is_line: bool,
    /// The document's first record, and its end.
    found: Option<(Result<Bytes>, u64)>,
}

impl Span {
    pub fn of(pieces: impl Iterator<Item = Result<Bytes>>, options: &Options) -> Result<Self> {
        let limit = options.max_record_bytes;
        let lines = Cutter::after(TextLines::new(limit, false), 0);
        let mut span =
            Self { limit, lines, last_line: None, document: None, is_line: false, found: None };
        for piece in pieces {
            let piece = piece?;
            span.push_to_document(&piece);
            span.lines.input.push(piece);
            span.cut_lines()?;
        }
        span.lines.input.close();
        span.cut_lines()?;
        let len = span.document.as_ref().map(|(_, input)| input.position());
        // A number ends only at the byte after it.
        span.push_to_document(&Bytes::from_static(b" "));
        span.found.take_if(|(_, end)| span.is_line || Some(*end) != len);
        Ok(span)
    }

    /// Whether it reads as a record in an array.
    pub fn is_in_array(&self) -> bool {
        self.found.is_some()
            && self.document.as_ref().is_some_and(|(document, _)| document.is_array())
    }

    pub fn record(self) -> Option<Result<Bytes>> {
        self.found.map(|(record, _)| record).or(self.last_line)
    }

    fn cut_lines(&mut self) -> Result<()> {
        while let Some(line) = self.lines.cut_kept()? {
            self.last_line = Some(line.value);
        }
        Ok(())
    }

    fn push_to_document(&mut self, piece: &Bytes) {
        if self.document.is_none() && !trimmed(piece).is_empty() {
            self.is_line = Layout::starts_as_lines(piece)
                && memchr::memchr(b'\n', piece) == Some(piece.len() - 1);
            self.document = Some((Document::for_text(piece, self.limit), Input::new()));
        }
        let Some((document, input)) = self.document.as_mut().filter(|_| !self.is_line) else {
            return;
        };
        input.push(piece.clone());
        while !self.is_line {
            let record = match document.cut(input) {
                Ok(Next::More) => return,
                Ok(Next::Record(record)) => Some(Ok(record)),
                Ok(Next::Bad(cause)) => Some(Err(bad(cause))),
                _ => None,
            };
            self.is_line = record.is_none() || self.found.is_some();
            self.found = record.map(|record| (record, input.position()));
        }
    }
}
