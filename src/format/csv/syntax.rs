//! Where rows and cells end.
//!
//! The `csv` crate reads `"a" b` as `a b`, and an open quote as the rest of the file. Both lose
//! data with no error, and both are common in TSV.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memchr3};

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// LF or CR. An LF ends a row in either case.
    pub ending: u8,
    pub quotes: bool,
    /// Whether a space after a delimiter belongs to it.
    pub is_spaced: bool,
}

/// How far a row has been searched for its end.
#[derive(Default)]
pub(super) struct Search {
    at: usize,
    pub in_quotes: bool,
    /// Just after the last quote that closed.
    closed: Option<usize>,
}

impl Dialect {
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
            let found = match (search.in_quotes, self.quotes) {
                (true, _) => memchr(b'"', rest),
                (false, true) => memchr3(b'"', self.ending, b'\n', rest),
                (false, false) => memchr2(self.ending, b'\n', rest),
            };
            let Some(at) = found.map(|found| search.at + found) else {
                search.at = bytes.len();
                return None;
            };
            search.at = at + 1;
            if bytes[at] != b'"' {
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
    pub fn cells(self, mut row: &str) -> Result<Vec<Cow<'_, str>>, String> {
        let (delimiter, mut cells) = (char::from(self.delimiter), Vec::new());
        let unpadded = |text| str::trim_start_matches(text, |c| c == ' ' && c != delimiter);
        loop {
            let (cell, rest) = match unpadded(row).strip_prefix('"').filter(|_| self.quotes) {
                Some(inside) => {
                    unquote(inside).map(|(cell, rest)| (cell, unpadded(rest))).ok_or(UNCLOSED)?
                }
                None => {
                    let (cell, rest) =
                        row.split_at(memchr(self.delimiter, row.as_bytes()).unwrap_or(row.len()));
                    (cell.into(), rest)
                }
            };
            cells.push(cell);
            match rest.strip_prefix(delimiter) {
                Some(rest) => {
                    row = rest.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(rest)
                }
                None if rest.is_empty() => return Ok(cells),
                None => {
                    return Err(format!(
                        "cell {} goes on after its closing quote; {PLAIN}",
                        cells.len()
                    ));
                }
            }
        }
    }
}

const PLAIN: &str = "if quotes are ordinary characters here, set `csv_quotes(false)` (--no-quotes)";
pub(super) const UNCLOSED: &str = "a quote is never closed; if quotes are ordinary characters here, set `csv_quotes(false)` (--no-quotes)";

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
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// A row without its byte order mark and its ending, which Python on Windows can make CR CR LF.
pub(super) fn bare(row: &[u8]) -> &[u8] {
    let row = without_bom(row.strip_suffix(b"\n").unwrap_or(row));
    row.strip_suffix(b"\r\r").or(row.strip_suffix(b"\r")).unwrap_or(row)
}
