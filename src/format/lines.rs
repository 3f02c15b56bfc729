//! Cutting bytes into numbered lines.

use bytes::Bytes;

use super::options::over_limit;
use super::{Format, Input, Next, text};
use crate::error::BoxError;

pub(super) const BOM: &[u8] = "\u{feff}".as_bytes();

/// Lines end at LF or CRLF. A lone CR is data, unless the file has no LF.
#[derive(Clone)]
pub(crate) struct TextLines {
    limit: usize,
    keep_blank_lines: bool,
    /// How much of the current line has been searched for its ending.
    searched: usize,
    /// The current line was reported as too long, and the rest of it is being passed over.
    is_too_long: bool,
    ending: u8,
}

impl TextLines {
    pub fn new(limit: usize, keep_blank_lines: bool) -> Self {
        Self { limit, keep_blank_lines, searched: 0, is_too_long: false, ending: b'\n' }
    }

    /// A BOM and a CR are not part of a line, so up to this size it may be within the limit.
    fn longest(&self) -> usize {
        self.limit.saturating_add(BOM.len() + 1)
    }

    /// Cuts anything but a whole line of a usual size that ends in LF. Its ending is `found`.
    #[cold]
    fn cut_other(
        &mut self,
        input: &mut Input,
        found: Option<usize>,
    ) -> Result<Next<Bytes>, BoxError> {
        let len = found.unwrap_or(input.len());
        if self.is_too_long {
            input.skip(len as u64 + 1);
            self.is_too_long = found.is_none();
            return if self.is_too_long { Ok(Next::More) } else { self.cut(input) };
        } else if len <= self.longest() && found.is_none() && !input.is_last() {
            self.searched = len;
            return Ok(Next::More);
        } else if self.ending == b'\n'
            && input.is_top()
            && input.find(b'\r', 0).is_some_and(|at| at <= self.longest())
        {
            // No LF has come before the file's end or the limit on a line.
            self.ending = b'\r';
            return self.cut(input);
        } else if len > self.longest() {
            // It is reported at once, since its end may be gigabytes away.
            self.is_too_long = true;
            input.set_end(None);
            return Ok(Next::Bad(over_limit("line", self.limit).into()));
        }
        if self.ending == b'\r' {
            // Only the top of the file shows that its lines end in CR alone.
            input.set_end(None);
        }
        let line = input.peek(len).unwrap_or_default();
        if line.contains(&b'\n') {
            let limit = self.limit;
            Err(format!("its first {limit} bytes end lines with CR alone, but later ones use LF")
                .into())
        } else if found.is_none() && (line.is_empty() || line == BOM) {
            input.skip(len as u64);
            Ok(Next::More)
        } else {
            Ok(self.take(input, len))
        }
    }

    /// Takes a line of `len` bytes, and the ending that follows them.
    #[inline]
    fn take(&self, input: &mut Input, len: usize) -> Next<Bytes> {
        let line = input.peek(len).unwrap_or_default();
        // On any line, since files that were joined each bring their own.
        let start = if line.starts_with(BOM) { BOM.len() } else { 0 };
        let text = &line[start..len - usize::from(line.ends_with(b"\r"))];
        let (size, is_blank) = (text.len(), text.trim_ascii_start().is_empty());
        if size > self.limit || (is_blank && !self.keep_blank_lines) {
            input.skip(len as u64 + 1);
            let too_long = || Next::Bad(over_limit("line", self.limit).into());
            return if size > self.limit { too_long() } else { Next::Dropped };
        }
        input.skip(start as u64);
        let text = input.take(size).expect("it has been looked at");
        input.skip((len + 1 - start - size) as u64);
        Next::Record(text)
    }
}

impl Format for TextLines {
    /// A line without its ending.
    type Record = Bytes;
    type Item = String;
    const NAME: &str = "lines";
    const UNIT: &str = "line";
    const IS_TEXT: bool = true;

    #[inline]
    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        match input.find(self.ending, std::mem::take(&mut self.searched)) {
            Some(len) if len <= self.longest() && self.ending == b'\n' && !self.is_too_long => {
                Ok(self.take(input, len))
            }
            found => self.cut_other(input, found),
        }
    }

    fn parse(&self, line: Bytes) -> Result<String, BoxError> {
        text::parse(&line).map(str::to_owned)
    }

    fn is_quick(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::cut::Cutter;

    fn cut(text: &str, limit: usize, piece: usize) -> Vec<(u64, String)> {
        let (mut cutter, mut lines) = (Cutter::new(TextLines::new(limit, true)), Vec::new());
        let mut pieces = text.as_bytes().chunks(piece).map(Bytes::copy_from_slice).map(Ok);
        while let Some(line) = cutter.next_in(&mut pieces).unwrap() {
            let text = line.value.map(|bytes| String::from_utf8(bytes.into()).unwrap());
            lines.push((line.number, text.unwrap_or("LONG".into())));
        }
        lines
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
