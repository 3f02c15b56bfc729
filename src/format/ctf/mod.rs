//! CNTK's text format: cutting lines into sequences.

pub(crate) mod sequence;

use std::sync::Arc;

use bytes::Bytes;

use self::sequence::{Sequence, Wanted};
use super::lines::{BOM, TextLines};
use super::{Format, Input, Next};
use crate::error::BoxError;

/// How much of a bad word an error quotes.
const QUOTED: usize = 40;

/// Every line is in one record: a sequence with an id, or else a line by itself.
#[derive(Clone)]
pub(crate) struct CtfSequences {
    pub streams: Arc<[Wanted]>,
    lines: TextLines,
    /// The file's first line with an id or a sample decides.
    has_ids: Option<bool>,
    /// The record so far, which only the next one's first line can end.
    id: Option<u64>,
    text: Vec<u8>,
    line_count: u64,
}

impl CtfSequences {
    pub fn new(streams: Arc<[Wanted]>, ignore_ids: bool, limit: usize) -> Self {
        let (lines, has_ids) = (TextLines::new(limit, true), ignore_ids.then_some(false));
        Self { streams, lines, has_ids, id: None, text: Vec::new(), line_count: 0 }
    }

    /// Gives the record so far, which ends at `end`, if it has a line.
    fn close(&mut self, input: &mut Input, end: u64) -> Option<Text> {
        let (before, count) = (input.last_number(), std::mem::take(&mut self.line_count));
        (count > 0).then(|| {
            input.set_numbers(before + 1..=before + count);
            // Unless the lines have said that it has none.
            input.end.get_or_insert(end);
            Text { id: self.id.take(), bytes: std::mem::take(&mut self.text).into() }
        })
    }
}

impl Format for CtfSequences {
    type Record = Text;
    type Item = Sequence;
    const NAME: &str = "ctf";
    const UNIT: &str = "line";
    const IS_TEXT: bool = true;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Text>, BoxError> {
        loop {
            let start = input.position();
            let line = match self.lines.cut(input)? {
                Next::Record(line) => line,
                // Its id is lost with it, so the later lines cannot be placed.
                Next::Bad(too_long) => {
                    let number = input.last_number() + self.line_count + 1;
                    input.set_numbers(number..=number);
                    return Err(too_long);
                }
                _ if !input.is_last() => return Ok(Next::More),
                _ => return Ok(self.close(input, start).map_or(Next::More, Next::Record)),
            };
            let id = match Line::parse(&line) {
                Ok(Some(line)) if *self.has_ids.get_or_insert(line.id.is_some()) => line.id,
                _ => None,
            };
            let goes_on = self.id.is_some_and(|open| id.is_none_or(|id| id == open));
            let closed = if goes_on { None } else { self.close(input, start) };
            self.id = self.id.or(id);
            self.text.extend_from_slice(&line);
            self.text.push(b'\n');
            self.line_count += 1;
            if let Some(text) = closed {
                return Ok(Next::Record(text));
            }
        }
    }

    fn parse(&self, text: Text) -> Result<Sequence, BoxError> {
        Ok(Sequence::of(&self.streams, &text))
    }
}

/// The lines of one record, with their endings.
#[derive(Clone)]
pub(crate) struct Text {
    pub id: Option<u64>,
    pub bytes: Bytes,
}

impl Text {
    /// Each line that is more than comments, or its fault, with its number from 0.
    pub fn lines(&self) -> impl Iterator<Item = (u64, Result<Line<'_>, String>)> {
        let lines = (0..).zip(self.bytes.split_inclusive(|&byte| byte == b'\n'));
        lines.filter_map(|(number, line)| Some((number, Line::parse(line).transpose()?)))
    }
}

/// A line that holds an id or samples.
pub(crate) struct Line<'a> {
    id: Option<u64>,
    /// All that follows the first `|`.
    body: &'a [u8],
}

impl<'a> Line<'a> {
    /// `None` for a line of comments alone. `text` may still have its ending.
    fn parse(mut text: &'a [u8]) -> Result<Option<Self>, String> {
        while let Some(rest) = text.strip_prefix(BOM) {
            text = rest;
        }
        let text = text.trim_ascii();
        let Some(bar) = memchr::memchr(b'|', text) else {
            return Err(match text {
                [] => "the line is blank, which CTF does not allow".into(),
                _ => format!("{} has no \"|\", with which each sample of CTF starts", quote(text)),
            });
        };
        let id = match text[..bar].trim_ascii_end() {
            [] => None,
            id => Some(whole(id).ok_or_else(|| format!("{} is not a sequence's id", quote(id)))?),
        };
        let line = Self { id, body: &text[bar + 1..] };
        Ok((id.is_some() || line.samples().next().is_some()).then_some(line))
    }

    /// Each sample's name and numbers.
    pub fn samples(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let parts = self.body.split(|&byte| byte == b'|').filter(|part| !part.starts_with(b"#"));
        parts.map(|part| part.split_at(part.iter().position(is_space).unwrap_or(part.len())))
    }
}

fn is_space(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(crate) fn quote(text: &[u8]) -> String {
    let more = if text.len() > QUOTED { "..." } else { "" };
    format!("\"{}{more}\"", String::from_utf8_lossy(&text[..text.len().min(QUOTED)]))
}

fn whole(digits: &[u8]) -> Option<u64> {
    let add = |sum: u64, &byte: &u8| {
        sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    };
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
