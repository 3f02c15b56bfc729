//! Where rows and cells end.
//!
//! The `csv` crate reads `"a" b` as `a b`, and an open quote as the rest of the file. Both lose
//! data with no error, and both are common in TSV.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3};

use crate::format::lines::BOM;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// LF or CR. An LF ends a row in either case.
    pub ending: u8,
    pub quotes: bool,
    /// It makes text of a quote, or if there are none of a delimiter or a line end, and of itself.
    pub escape: Option<u8>,
    /// Whether it also does so in a cell that has no quotes, as in Python and not in Spark.
    pub escapes_unquoted: bool,
    /// Whether a space after a delimiter belongs to it.
    pub is_spaced: bool,
}

/// How far a row has been searched for its end.
#[derive(Clone, Default)]
pub(super) struct Search {
    at: usize,
    pub in_quotes: bool,
    /// Just after the last quote that closed.
    closed: Option<usize>,
}

/// Why a row has no cells.
pub(super) enum Fault {
    Unclosed,
    /// This cell, counted from 1, has text after its closing quote.
    GoesOn(usize),
}

impl Dialect {
    pub fn with_backslash(self) -> Self {
        Self { escape: Some(b'\\'), ..self }
    }

    /// This, for a file whose header may be written as `a, b, c`.
    pub fn spaced_as(self, header: &[u8]) -> Self {
        let mut later = header.split(|&byte| byte == self.delimiter).skip(1).peekable();
        let is_spaced = later.peek().is_some() && later.all(|name| name.starts_with(b" "));
        Self { is_spaced, ..self }
    }

    /// The length of the row that starts `bytes`, with its ending. If there is none, call again
    /// with more bytes and the same `search`.
    pub fn row_len(self, bytes: &[u8], search: &mut Search) -> Option<usize> {
        loop {
            let rest = &bytes[search.at..];
            let found = match (search.in_quotes, self.quotes, self.escape) {
                (true, _, None) => memchr(b'"', rest),
                (true, _, Some(escape)) => memchr2(b'"', escape, rest),
                (false, true, _) => memchr3(b'"', self.ending, b'\n', rest),
                (false, false, None) => memchr2(self.ending, b'\n', rest),
                (false, false, Some(escape)) => memchr3(escape, self.ending, b'\n', rest),
            };
            let Some(at) = found.map(|found| search.at + found) else {
                search.at = bytes.len();
                return None;
            };
            search.at = at + 1;
            if Some(bytes[at]) == self.escape {
                // What it escapes may be still to come.
                if search.at == bytes.len() {
                    search.at = at;
                    return None;
                }
                search.at += 1;
            } else if bytes[at] != b'"' {
                *search = Search::default();
                return Some(at + 1);
            } else if search.in_quotes {
                (search.in_quotes, search.closed) = (false, Some(at + 1));
            } else {
                let before = &bytes[..at];
                let padding =
                    before.iter().rev().take_while(|&&byte| self.is_padding(byte)).count();
                let before = without_bom(&before[..at - padding]);
                search.in_quotes = search.closed == Some(at)
                    || before.last().is_none_or(|&byte| byte == self.delimiter);
            }
        }
    }

    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }

    /// The cells of a row with no ending. Spaces outside a cell's quotes are left out.
    pub fn cells(self, row: &str) -> Result<Vec<Cow<'_, str>>, String> {
        let text = row.as_bytes();
        self.split(row).map_err(|fault| match fault {
            Fault::Unclosed => self.unclosed(text),
            Fault::GoesOn(cell) => {
                format!("cell {cell} goes on after its closing quote; {}", self.advice(text))
            }
        })
    }

    /// [`cells`](Self::cells), with no message.
    pub fn split(self, mut row: &str) -> Result<Vec<Cow<'_, str>>, Fault> {
        let (delimiter, mut cells) = (char::from(self.delimiter), Vec::new());
        let unpadded = |text| str::trim_start_matches(text, |c| c == ' ' && c != delimiter);
        loop {
            let (cell, rest) = match unpadded(row).strip_prefix('"').filter(|_| self.quotes) {
                Some(inside) => {
                    let cell = match self.escape {
                        Some(escape) => unquote_escaped(inside, escape),
                        None => unquote(inside),
                    };
                    cell.map(|(cell, rest)| (cell, unpadded(rest))).ok_or(Fault::Unclosed)?
                }
                None => self.unquoted(row),
            };
            cells.push(cell);
            match rest.strip_prefix(delimiter) {
                Some(rest) => {
                    row = rest.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(rest)
                }
                None if rest.is_empty() => return Ok(cells),
                None => return Err(Fault::GoesOn(cells.len())),
            }
        }
    }

    /// The cell with no quotes that starts `text`, and what follows it.
    #[inline]
    fn unquoted(self, text: &str) -> (Cow<'_, str>, &str) {
        let (cell, rest) =
            text.split_at(memchr(self.delimiter, text.as_bytes()).unwrap_or(text.len()));
        match self.escape {
            Some(escape) if !self.quotes => {
                unescape(text, escape, &[b'"', self.delimiter, b'\r', b'\n'], Some(self.delimiter))
            }
            // Spark escapes nothing outside quotes, and has no quote there. Python does both.
            Some(escape)
                if self.escapes_unquoted
                    || cell.as_bytes().windows(2).any(|pair| pair == [escape, b'"']) =>
            {
                (unescape(cell, escape, b"\"", None).0, rest)
            }
            _ => (cell.into(), rest),
        }
    }

    /// The cells of the row that would start `text`, if a backslash were an escape.
    pub fn first_row_with_backslash(self, text: &str) -> Result<Vec<Cow<'_, str>>, Fault> {
        let escaped = self.with_backslash();
        let len = escaped.row_len(text.as_bytes(), &mut Search::default()).unwrap_or(text.len());
        escaped.split(text[..len].trim_end_matches(['\r', '\n']))
    }

    /// The message for `text`, which starts with a row whose quote is never closed.
    pub fn unclosed(self, text: &[u8]) -> String {
        format!("a quote is never closed; {}", self.advice(text))
    }

    /// The option that would read the row that starts `text`, whose quotes do not pair up.
    pub fn advice(self, text: &[u8]) -> &'static str {
        let text = String::from_utf8_lossy(text);
        let has_escapes = self.escape.is_none()
            && text.contains("\\\"")
            && !matches!(self.first_row_with_backslash(&text), Err(Fault::GoesOn(_)));
        if has_escapes {
            "if a backslash escapes a quote here, set `csv_escape('\\\\')`"
        } else {
            "if quotes are ordinary characters here, set `csv_quotes(false)`"
        }
    }
}

/// `text` up to the first `end` that is not escaped, and the rest. An escape is text itself, unless
/// another or one of `special` follows it.
fn unescape<'a>(
    text: &'a str,
    escape: u8,
    special: &[u8],
    end: Option<u8>,
) -> (Cow<'a, str>, &'a str) {
    let (bytes, mut cell, mut copied, mut at) = (text.as_bytes(), Cow::Borrowed(""), 0, 0);
    while at < bytes.len() && Some(bytes[at]) != end {
        let is_special = |next: &u8| *next == escape || special.contains(next);
        if bytes[at] == escape && bytes.get(at + 1).is_some_and(is_special) {
            cell += &text[copied..at];
            (copied, at) = (at + 1, at + 1);
        }
        at += 1;
    }
    (cell + &text[copied..at], &text[at..])
}

/// [`unquote`], where a quote is escaped or doubled.
fn unquote_escaped(mut text: &str, escape: u8) -> Option<(Cow<'_, str>, &str)> {
    let mut cell = Cow::Borrowed("");
    loop {
        let (part, rest) = unescape(text, escape, b"\"", Some(b'"'));
        cell += part;
        let rest = rest.strip_prefix('"')?;
        let Some(more) = rest.strip_prefix('"') else { return Some((cell, rest)) };
        cell += "\"";
        text = more;
    }
}

/// What lies before the closing quote, and what follows it.
fn unquote(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut end = text.find('"')?;
    let first = end;
    while text[end + 1..].starts_with('"') {
        end += 2 + text[end + 2..].find('"')?;
    }
    let cell =
        if end == first { text[..end].into() } else { text[..end].replace("\"\"", "\"").into() };
    Some((cell, &text[end + 1..]))
}

/// Files that were joined each bring their own.
fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

/// A row without its byte order mark and its ending, which Python on Windows can make CR CR LF.
pub(super) fn bare(row: &[u8]) -> &[u8] {
    let row = without_bom(row.strip_suffix(b"\n").unwrap_or(row));
    row.strip_suffix(b"\r\r").or(row.strip_suffix(b"\r")).unwrap_or(row)
}
