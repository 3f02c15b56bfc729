//! Cutting bytes into numbered lines.

use bytes::Bytes;

use crate::error::{Error, ErrorKind, Result};

const BOM: &[u8] = "\u{feff}".as_bytes();

pub(crate) struct Line {
    /// From 1.
    pub number: u64,
    /// Without its ending.
    pub bytes: Result<Bytes>,
}

/// Lines end at LF or CRLF. A lone CR is data, unless the file has no LF.
pub(crate) struct LineCutter {
    limit: usize,
    /// How many lines have ended.
    ended: u64,
    /// What earlier pieces held of the current line.
    begun: Vec<u8>,
    /// The current line was reported as too long, and the rest of it is being passed over.
    too_long: bool,
    ending: u8,
    /// Whether the file has an LF before these bytes.
    after_lf: bool,
}

impl LineCutter {
    /// For bytes that start just after line number `ended`.
    pub fn new(limit: usize, ended: u64, after_lf: bool) -> Self {
        Self { limit, ended, begun: Vec::new(), too_long: false, ending: b'\n', after_lf }
    }

    pub fn ended(&self) -> u64 {
        self.ended
    }

    /// The number for an error that follows all the lines given so far.
    pub fn next_number(&self) -> u64 {
        self.ended + 1 + u64::from(self.too_long)
    }

    /// Appends the lines that end in `piece`, as slices of it where they lie wholly inside.
    ///
    /// Returns the offset in `piece` of the last line start, if a new cutter could begin there.
    pub fn push(&mut self, piece: &Bytes, lines: &mut Vec<Line>) -> Result<Option<usize>> {
        if self.ending == b'\r' && piece.contains(&b'\n') {
            return Err(Error::new(
                ErrorKind::BadRecord,
                format!(
                    "its first {} bytes end lines with CR alone, but later ones use LF",
                    self.limit
                ),
            ));
        }
        let mut start = 0;
        for end in memchr::memchr_iter(self.ending, piece) {
            self.end_line(piece.slice(start..end), lines);
            start = end + 1;
        }
        if !self.too_long {
            self.begun.extend_from_slice(&piece[start..]);
        }
        // A BOM and a CR are not part of the line, so they may still bring it within the limit.
        if self.begun.len() > self.limit.saturating_add(BOM.len() + 1)
            && !self.try_cr_endings(lines)?
        {
            lines.push(Line { number: self.ended + 1, bytes: Err(over_limit(self.limit)) });
            (self.begun, self.too_long) = (Vec::new(), true);
        }
        Ok((start > 0 && self.ending == b'\n').then_some(start))
    }

    /// Appends the last line, if it has no ending.
    pub fn finish(&mut self, lines: &mut Vec<Line>) -> Result<()> {
        self.try_cr_endings(lines)?;
        if !self.begun.is_empty() && self.begun != BOM {
            self.end_line(Bytes::new(), lines);
        }
        Ok(())
    }

    /// Cuts at CR from now on, if no LF has come before the file's end or the limit on a line.
    fn try_cr_endings(&mut self, lines: &mut Vec<Line>) -> Result<bool> {
        let applies = self.ended == 0
            && !self.after_lf
            && self.ending == b'\n'
            && self.begun.contains(&b'\r');
        if applies {
            self.ending = b'\r';
            let begun = Bytes::from(std::mem::take(&mut self.begun));
            self.push(&begun, lines)?;
        }
        Ok(applies)
    }

    #[inline]
    fn end_line(&mut self, mut line: Bytes, lines: &mut Vec<Line>) {
        self.ended += 1;
        if std::mem::take(&mut self.too_long) {
            return;
        }
        if !self.begun.is_empty() {
            self.begun.extend_from_slice(&line);
            line = std::mem::take(&mut self.begun).into();
        }
        if line.ends_with(b"\r") {
            line.truncate(line.len() - 1);
        }
        // On any line, since files that were joined each bring their own.
        if line.starts_with(BOM) {
            line = line.slice(BOM.len()..);
        }
        let bytes = if line.len() > self.limit { Err(over_limit(self.limit)) } else { Ok(line) };
        lines.push(Line { number: self.ended, bytes });
    }
}

pub(crate) fn over_limit(limit: usize) -> Error {
    Error::bad(format!(
        "the line is longer than {limit} bytes; `Files::max_line_bytes` raises that limit"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(text: &str, limit: usize, piece: usize) -> Vec<(u64, String)> {
        let (mut cutter, mut lines) = (LineCutter::new(limit, 0, false), Vec::new());
        for piece in text.as_bytes().chunks(piece) {
            cutter.push(&Bytes::copy_from_slice(piece), &mut lines).unwrap();
        }
        cutter.finish(&mut lines).unwrap();
        let text = |line: Line| {
            line.bytes.map_or("LONG".into(), |bytes| String::from_utf8(bytes.into()).unwrap())
        };
        lines.into_iter().map(|line| (line.number, text(line))).collect()
    }

    #[test]
    fn lines_do_not_depend_on_how_the_bytes_arrive() {
        let cases: [(&str, &[&str]); 8] = [
            ("ab\ncd\n", &["ab", "cd"]),
            ("ab\r\n\r\ncd", &["ab", "", "cd"]),
            ("\u{feff}abcd\r\n\u{feff}é\n", &["abcd", "é"]),
            ("a\rb\nc\n", &["a\rb", "c"]),
            ("ab\rcd\ref\rgh\rij\r", &["ab", "cd", "ef", "gh", "ij"]),
            ("a\nabcde\nb\nabcdefghijklmnop\nc", &["a", "LONG", "b", "LONG", "c"]),
            ("abcdefghijklmnop", &["LONG"]),
            ("\u{feff}", &[]),
        ];
        for (text, expected) in cases {
            let expected: Vec<_> =
                (1..).zip(expected.iter().map(|line| line.to_string())).collect();
            for piece in 1..=text.len() {
                assert_eq!(cut(text, 4, piece), expected, "{text:?} in pieces of {piece}");
            }
        }
    }
}
