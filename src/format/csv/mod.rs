//! CSV and TSV.

mod escapes;
mod first_row;
mod header;
mod kinds;
mod options;
mod row_names;
mod sniff;
mod syntax;
mod top;

use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use self::header::Header;
pub(crate) use self::header::Row;
pub(crate) use self::options::CsvOptions;
use self::sniff::Sniffed;
use self::syntax::{Dialect, Search, bare};
use super::names::is_alike;
use super::options::{Options, over_limit};
use super::wanted::Wanted;
use super::{Format, Input, Next};
use crate::error::BoxError;
use crate::storage::file::Listed;
use crate::storage::partition::PartitionColumn;

/// The bytes from which the dialect is told.
const TOP: usize = 64 << 10;

/// How much blank space can follow the last row, for it to be told as the last.
const TAIL: usize = 1 << 10;

const TOTALS: &str = "the last row looks like totals: set `csv_totals(true)` to leave it out, or \
    `csv_totals(false)` if it is data";

#[derive(Clone)]
pub(crate) struct CsvRows<T> {
    options: Arc<Options>,
    path: PathBuf,
    partition: Vec<PartitionColumn>,
    sniffed: Option<Sniffed>,
    header: Option<Arc<Header>>,
    /// The rows that are still to be left out below a header.
    to_skip: usize,
    search: Search,
    /// Whether the input starts inside a row that is over the limit.
    is_too_long: bool,
    /// The lines that have been taken since the last record.
    lines: u64,
    of: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> CsvRows<T> {
    pub fn new(file: &Listed, options: &Arc<Options>) -> Self {
        // A tuple has no place for the columns of a file's folders.
        let Wanted { fields, lists, .. } = Wanted::by::<T>();
        let is_wanted = |column: &&PartitionColumn| match fields {
            [] => lists == 0,
            _ => fields.iter().any(|field| is_alike(field, &column.name)),
        };
        Self {
            options: options.clone(),
            path: file.path.clone(),
            partition: file.partition.iter().filter(is_wanted).cloned().collect(),
            sniffed: None,
            header: None,
            to_skip: 0,
            search: Search::default(),
            is_too_long: false,
            lines: 0,
            of: PhantomData,
        }
    }

    /// Takes `len` bytes, and numbers them by their lines.
    fn take(&mut self, input: &mut Input, len: usize, dialect: Dialect) -> Bytes {
        let (before, bytes) =
            (input.last_number() + self.lines, input.take(len).unwrap_or_default());
        let unended = bytes.last().is_some_and(|&last| last != dialect.ending);
        let lines = memchr::memchr_iter(dialect.ending, &bytes).count() as u64 + u64::from(unended);
        input.set_numbers(before + 1..=before + lines);
        self.lines += lines;
        bytes
    }

    /// Drops what has come of a row that is over the limit, and reports it at its end.
    fn pass_long_row(
        &mut self,
        input: &mut Input,
        dialect: Dialect,
    ) -> Result<Next<Row>, BoxError> {
        let (limit, all) = (self.options.max_record_bytes, input.len());
        let end = input.find(dialect.ending, 0).map(|at| at + 1).or(input.is_last().then_some(all));
        // Where the next row starts is not known, if a quote can be the cause.
        if self.header.is_none() || input.bytes()[..end.unwrap_or(all)].contains(&b'"') {
            let error = over_limit("row, or a quote that is left open,", limit);
            let row = &input.bytes()[..all.min(limit)];
            return Err(match dialect.quotes && row.contains(&b'"') {
                true => format!("{error}; {}", dialect.advice(row)).into(),
                false => error.into(),
            });
        }
        (self.search, self.is_too_long) = (Search::default(), end.is_none());
        let Some(end) = end else {
            // One byte stays, for the end of the file to find.
            input.skip(all as u64 - 1);
            return Ok(Next::More);
        };
        self.take(input, end, dialect);
        Ok(Next::Bad(over_limit("row", limit).into()))
    }

    /// Cuts rows, up to one that is a record.
    fn cut_rows(&mut self, input: &mut Input, dialect: Dialect) -> Result<Next<Row>, BoxError> {
        let (limit, is_last) = (self.options.max_record_bytes, input.is_last());
        loop {
            let line = input.last_number() + self.lines + 1;
            input.set_numbers(line..=line);
            let bytes = input.bytes();
            if bytes.is_empty() {
                return Ok(Next::More);
            }
            let len = dialect.row_len(bytes, &mut self.search);
            let (row, rest) = bytes.split_at(len.unwrap_or(bytes.len()));
            if self.is_too_long || bare(row).len() > limit.saturating_add(3) {
                return self.pass_long_row(input, dialect);
            } else if is_last && self.search.in_quotes {
                return Err(dialect.unclosed(bytes).into());
            }
            let ends_in_totals = self.options.csv.totals.is_none()
                && (len.is_some() || is_last)
                && rest.len() <= TAIL
                && is_blank(rest, dialect)
                && self.header.as_ref().is_some_and(|header| header.is_total(bare(row)));
            if !is_last && (len.is_none() || ends_in_totals) {
                return Ok(Next::More);
            }
            let len = row.len();
            let row = self.take(input, len, dialect);
            if let Some(next) = self.record(row.slice_ref(bare(&row)), line, ends_in_totals)? {
                return Ok(next);
            }
        }
    }

    /// What the row at `line` is, unless it is the header, or is skipped along with that.
    fn record(
        &mut self,
        row: Bytes,
        line: u64,
        ends_in_totals: bool,
    ) -> Result<Option<Next<Row>>, BoxError> {
        let (options, sniffed) = (&self.options, self.sniffed.as_ref().expect("it has a dialect"));
        let (below, is_blank) =
            (options.csv.skip_below_header.unwrap_or(0), is_blank(&row, sniffed.dialect));
        if self.header.is_none() && !is_blank {
            self.header = Some(Header::new(sniffed, line, &row, &self.partition, options)?.into());
            if options.csv.has_header() {
                self.to_skip = below;
                return Ok(None);
            }
        }
        let Some(header) = &self.header else { return Ok(None) };
        // Files that were joined have their titles and their header again.
        let is_header = header.is_repeated_by(&row);
        // No record comes between a header and the rows skipped below it, so no resume starts there.
        if is_header && below > 0 {
            self.to_skip = below;
            return Ok(None);
        } else if self.to_skip > 0 {
            self.to_skip -= usize::from(!is_blank);
            return Ok(None);
        }
        Ok(Some(if row.len() > options.max_record_bytes {
            Next::Bad(over_limit("row", options.max_record_bytes).into())
        } else if sniffed.doubted.as_deref() == Some(&row) {
            Next::Bad(Header::second_header(line).into())
        } else if ends_in_totals {
            Next::Bad(TOTALS.into())
        } else if is_header
            || sniffed.titles.iter().any(|title| *title == row)
            || (options.csv.totals == Some(true) && header.is_total(&row))
            || (is_blank && !options.text.keep_blank_lines)
        {
            Next::Dropped
        } else {
            Next::Record(Row(header.clone(), row))
        }))
    }
}

fn is_blank(row: &[u8], dialect: Dialect) -> bool {
    row.iter().all(|&byte| byte == dialect.delimiter || byte.is_ascii_whitespace())
}

impl<T: DeserializeOwned + 'static> Format for CsvRows<T> {
    type Record = Row;
    type Item = T;
    const NAME: &'static str = "csv";
    const UNIT: &'static str = "line";
    const IS_TEXT: bool = true;
    const HAS_HEADER: bool = true;

    fn cut(&mut self, input: &mut Input) -> Result<Next<Row>, BoxError> {
        let dialect = match &self.sniffed {
            Some(sniffed) => sniffed.dialect,
            None if input.len() <= TOP && !input.is_last() => return Ok(Next::More),
            None => {
                let (len, bytes) = (input.len(), input.bytes());
                let sniffed = sniff::sniff(
                    &bytes[..len.min(TOP)],
                    len <= TOP,
                    &self.options.csv,
                    &self.path,
                )?;
                self.take(input, sniffed.start, sniffed.dialect);
                self.sniffed.insert(sniffed).dialect
            }
        };
        let next = self.cut_rows(input, dialect)?;
        if !matches!(next, Next::More) {
            self.lines = 0;
        }
        Ok(next)
    }

    fn parse(&self, row: Row) -> Result<T, BoxError> {
        row.parse()
    }
}
