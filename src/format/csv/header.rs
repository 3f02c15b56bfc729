//! The header, and the rows below it.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::escapes::{ESCAPED, Escapes};
use super::kinds::is_number;
use super::row_names::ROW_NAMES;
use super::sniff::Sniffed;
use super::syntax::Dialect;
use crate::error::BoxError;
use crate::format::cell::{self, Cell};
use crate::format::options::Options;
use crate::format::{names, text};
use crate::pipeline::build::Raw;
use crate::storage::partition::PartitionColumn;

/// What the first row says of all.
pub(crate) struct Header {
    pub(super) dialect: Dialect,
    /// The header as it is written, unless there is none, or it is numbers as data could be.
    written: Option<Bytes>,
    /// Empty cells at the end of the header do not count, since spreadsheets pad their rows.
    width: usize,
    names: Vec<String>,
    /// The columns of the file's folders, whose places follow those of `names`.
    partition: Vec<PartitionColumn>,
    wanted: Vec<(String, usize)>,
    /// Much TSV has no quoting, and the user has not said whether this has.
    doubts_quotes: bool,
    escapes: Escapes,
    decimal_comma: bool,
    /// Its line, counted from 1.
    line: u64,
    is_data: bool,
}

impl Header {
    pub(super) fn new(
        sniffed: &Sniffed,
        line: u64,
        row: &[u8],
        partition: &[PartitionColumn],
        options: &Options,
    ) -> Result<Self, BoxError> {
        let &Sniffed { dialect, has_row_names, escapes, .. } = sniffed;
        let mut cells = dialect.cells(text::parse(row)?)?;
        if has_row_names {
            cells.insert(0, "".into());
        }
        let named = Vec::from_iter(cells.iter().map(|cell| match options.csv.has_header() {
            true => cell.trim(),
            false => "",
        }));
        // A name that is made up never takes the place of one that is written.
        let (given, mut taken) = (HashSet::<&str>::from_iter(named.clone()), HashSet::new());
        let unique = |(at, &own): (usize, &&str)| {
            let mut name = if own.is_empty() { format!("f{at}") } else { own.into() };
            while (name != own && given.contains(&*name)) || !taken.insert(name.clone()) {
                name += &format!("_{at}");
            }
            name
        };
        let names: Vec<_> = named.iter().enumerate().map(unique).collect();
        let width =
            named.iter().rposition(|name| !name.is_empty()).map_or(names.len(), |at| at + 1);
        let is_new = |column: &&PartitionColumn| {
            !names.iter().any(|name| names::is_alike(name, &column.name))
        };
        let partition = Vec::from_iter(partition.iter().filter(is_new).cloned());
        let of_folders = partition.iter().map(|column| &column.name);
        let all = Vec::from_iter(names.iter().chain(of_folders).cloned());
        let wanted = options.table.select(&all)?;
        let has_words = named.iter().any(|name| !name.is_empty() && !is_number(name));
        Ok(Self {
            dialect,
            written: has_words.then(|| Bytes::copy_from_slice(row)),
            width,
            names,
            partition,
            wanted,
            doubts_quotes: dialect.delimiter == b'\t' && options.csv.quotes.is_none() && width > 1,
            escapes,
            decimal_comma: options.csv.decimal_comma,
            line,
            is_data: !options.csv.has_header(),
        })
    }

    /// Whether a row is the header again, however it is quoted, padded or cased. In a single
    /// column that could be data.
    pub(super) fn is_repeated_by(&self, row: &[u8]) -> bool {
        fn letters(row: &[u8]) -> impl Iterator<Item = u8> {
            row.iter().filter(|byte| !b"\" ".contains(byte)).map(u8::to_ascii_lowercase)
        }
        self.width > 1 && self.written.as_ref().is_some_and(|own| letters(own).eq(letters(row)))
    }

    /// Whether a row is a word such as `Total`, followed by nothing but amounts.
    pub(super) fn is_total(&self, row: &[u8]) -> bool {
        let cells = str::from_utf8(row).ok().and_then(|row| self.dialect.cells(row).ok());
        let cells = cells.unwrap_or_default();
        let mut filled = cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty());
        let word = filled.next().unwrap_or_default().trim_end_matches(':').to_lowercase();
        self.width > 1
            && TOTALS.split('|').any(|total| total == word)
            && filled.all(|cell| cell.contains(|c: char| c.is_ascii_digit()))
    }

    /// Whether the cells are the names, in any order.
    fn has_names(&self, cells: &[impl AsRef<str>]) -> bool {
        let names = &self.names[..self.width];
        self.written.is_some()
            && names.iter().all(|name| cells.iter().any(|cell| cell.as_ref() == name))
    }

    /// Whether a row of several lines would be as many whole rows, if its quotes were text.
    fn is_several_rows(&self, row: &[u8]) -> bool {
        let Dialect { delimiter, ending, .. } = self.dialect;
        let is_whole = |line| memchr::memchr_iter(delimiter, line).count() + 1 == self.names.len();
        row.contains(&ending) && row.split(|&byte| byte == ending).all(is_whole)
    }

    fn misfit(&self, row: &str, count: usize) -> String {
        let (width, delimiter) = (self.width, char::from(self.dialect.delimiter));
        let cells = if count == 1 { "cell" } else { "cells" };
        let is_escaped = |c: char| self.dialect.escape.is_none() && row.contains(&format!("\\{c}"));
        let advice = if is_escaped('"') && self.dialect.quotes {
            self.dialect.advice(row.as_bytes()).into()
        } else if is_escaped(delimiter) {
            "if a backslash escapes the delimiter, set `csv_escape('\\\\')` and `csv_quotes(false)`"
                .into()
        } else if let Some(escape) = self.dialect.escape.filter(|_| self.dialect.quotes)
            && row.as_bytes().windows(2).any(|pair| pair == [escape, self.dialect.delimiter])
        {
            "if the delimiter is escaped, also set `csv_quotes(false)`".into()
        } else if width == 1 {
            "if the first is a title, set `csv_skip_lines`, and for a single column a delimiter \
             that no cell holds, such as `csv_delimiter('\\t')`"
                .into()
        } else if count == width + 1 && !self.is_data {
            format!(
                "if the header lacks a cell for the rows' names, set {ROW_NAMES}; {TITLE_OR_DELIMITER}"
            )
        } else {
            TITLE_OR_DELIMITER.into()
        };
        format!(
            "the row has {count} {cells} between {delimiter:?}, and the first has {width}; {advice}"
        )
    }

    fn names_again(&self) -> String {
        let line = self.line;
        format!(
            "the row holds the names of the columns: if files were joined here, read them apart; if it is data, \
             set `csv_header(false)` and `csv_skip_lines({line})`, or skip {} \
             lines if line {line} is data too",
            line - 1
        )
    }

    /// The message for a row at `line` that could be more of the header.
    pub(super) fn second_header(line: u64) -> String {
        format!(
            "the row below the header does not look like data: if it holds units or more of the header, set \
             `csv_skip_below_header(1)`, if it is the real header, `csv_skip_lines({0})`, \
             and if it is data, `csv_skip_below_header(0)`",
            line - 1
        )
    }
}

const TITLE_OR_DELIMITER: &str =
    "if the first is a title or the delimiter is wrong, set `csv_skip_lines` or `csv_delimiter`";
const TOTALS: &str =
    "total|totals|grand total|subtotal|sum|summe|gesamt|totale|totaal|итого|合计|合計|总计";
const SEVERAL_ROWS: &str = "a quote joins lines that each look like a whole row: set `csv_quotes(false)` \
    if they are, and otherwise `csv_quotes(true)`";

/// One row, still to be cut into cells.
#[derive(Clone)]
pub(crate) struct Row(pub(super) Arc<Header>, pub(super) Bytes);

impl Raw for Row {
    fn bytes(&self) -> usize {
        self.1.len()
    }
}

impl Row {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, BoxError> {
        let Self(header, row) = self;
        let Header { dialect, width, names, partition, wanted, .. } = &**header;
        let text = text::parse(row)?;
        let mut cells = dialect.cells(text)?;
        let used =
            cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1);
        if header.escapes.cast_doubt(*dialect, text, &cells) {
            return Err(ESCAPED.into());
        } else if header.doubts_quotes && header.is_several_rows(row) {
            return Err(SEVERAL_ROWS.into());
        } else if used > names.len() || (cells.len() < *width && used > 0) {
            return Err(header.misfit(text, cells.len()).into());
        } else if header.has_names(&cells) {
            return Err(header.names_again().into());
        }
        cells.resize(used.max(*width), "".into());
        let cell = |at: usize| {
            if let Some(at) = at.checked_sub(names.len()) {
                return Some(partition[at].value.as_deref().map_or(Cell::Null, Cell::Spelled));
            }
            let text = cells.get(at)?;
            Some(if header.decimal_comma { Cell::WithComma(text) } else { Cell::Spelled(text) })
        };
        let fields = wanted.iter().filter_map(|(name, at)| Some((&**name, cell(*at)?))).collect();
        cell::parse(fields, || names.clone())
    }
}
