//! Telling a file's delimiter and header from its top.

use super::syntax::{Dialect, Search, bare};
use crate::error::{Error, Result};
use crate::format::options::Options;

/// How many rows are looked at, and how many of them can be titles.
const ROWS: usize = 100;
const TITLES: usize = 10;

/// The top of a file, as one delimiter cuts it.
struct Reading {
    dialect: Dialect,
    /// Each row's offset, and its trimmed cells, which are none if it is malformed.
    rows: Vec<(usize, Vec<String>)>,
    /// The place of the header, or of the first data.
    first: usize,
}

fn filled(cells: &[String]) -> usize {
    cells.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_number(cell: &str) -> bool {
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || ".,+-eE".contains(c))
}

impl Reading {
    fn new(dialect: Dialect, top: &[u8], mut start: usize, is_whole: bool, titles: bool) -> Self {
        let mut rows = Vec::new();
        while start < top.len() && rows.len() < ROWS {
            let rest = (is_whole || rows.is_empty()).then_some(top.len() - start);
            let Some(len) = dialect.row_len(&top[start..], &mut Search::default()).or(rest) else {
                break;
            };
            let row = String::from_utf8_lossy(bare(&top[start..start + len]));
            let cells = dialect.cells(&row).unwrap_or_default();
            rows.push((start, cells.iter().map(|cell| cell.trim().into()).collect()));
            start += len;
        }
        let mut reading = Self { dialect, rows, first: 0 };
        reading.first = (0..reading.rows.len()).take_while(|&at| reading.is_blank(at)).count();
        reading.first = reading.below_titles().filter(|_| titles).unwrap_or(reading.first);
        reading
    }

    fn cells(&self, row: usize) -> &[String] {
        self.rows.get(row).map_or(&[], |(_, cells)| cells)
    }

    fn is_blank(&self, row: usize) -> bool {
        !self.cells(row).is_empty() && filled(self.cells(row)) == 0
    }

    /// The first row that looks like a header, if all above it look like titles: a single cell
    /// each, or fewer than the header and set off by a blank row.
    fn below_titles(&self) -> Option<usize> {
        (self.first + 1..self.rows.len().min(self.first + TITLES + 1)).find(|&at| {
            let (header, is_set_off) = (self.cells(at), self.is_blank(at - 1));
            let is_title = |row: usize| {
                let (cells, most) =
                    (self.cells(row), if is_set_off { filled(header) - 1 } else { 1 });
                self.is_blank(row)
                    || (cells.first().is_some_and(|first| !first.is_empty())
                        && filled(cells) <= most)
            };
            filled(header) > 1
                && !header.iter().any(|cell| is_number(cell))
                && (self.first..at).all(is_title)
                && self.fit(at) >= 0.9
        })
    }

    /// The share of the rows from `first` on that have as many cells as it has.
    fn fit(&self, first: usize) -> f64 {
        let rows = (first..self.rows.len()).filter(|&row| !self.is_blank(row));
        let fitting = rows.clone().filter(|&row| self.cells(row).len() == self.cells(first).len());
        fitting.count() as f64 / rows.count().max(1) as f64
    }

    fn titles(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.first).filter(|&row| !self.is_blank(row))
    }

    /// Whether its one title could as well be the header of a single column.
    fn may_be_one_column(&self) -> bool {
        let is_name = |row: usize| matches!(self.cells(row), [word] if !word.contains([' ', '#']));
        let has_numbers = self.cells(self.first + 1).iter().any(|cell| is_number(cell));
        let mut titles = self.titles();
        titles.next().is_some_and(|title| is_name(title) && title + 1 == self.first) && !has_numbers
    }
}

/// The dialect, and the offset of the header or the first data. `top` is the whole file or its start.
pub(super) fn sniff(
    top: &[u8],
    is_whole: bool,
    options: &Options,
    by_name: Option<u8>,
) -> Result<(Dialect, usize)> {
    let ending = if top.contains(&b'\n') || !top.contains(&b'\r') { b'\n' } else { b'\r' };
    let mut lines = top.split_inclusive(|&byte| byte == ending);
    let (mut start, mut given) = (0, options.delimiter.map(|c| c as u8));
    if let Some(count) = options.skip_lines {
        start = lines.take(count).map(<[u8]>::len).sum();
        if start == top.len() && !is_whole {
            return Err(Error::setup(format!(
                "the {count} lines to skip take more than {start} bytes"
            )));
        }
    } else if let Some((line, &[b's', b'e', b'p', b'=', named])) =
        lines.next().map(|line| (line, bare(line)))
    {
        // Excel's own way to name it.
        (start, given) = (line.len(), given.or(named.is_ascii().then_some(named)));
    }
    let titles = options.header && options.skip_lines.is_none();
    let read = |delimiter| {
        Reading::new(
            Dialect { delimiter, ending, quotes: options.quotes },
            top,
            start,
            is_whole,
            titles,
        )
    };
    let candidates = given.map_or(b",;\t|".to_vec(), |given| vec![given]);
    let mut readings: Vec<_> = candidates
        .into_iter()
        .map(read)
        .filter(|reading| reading.cells(reading.first).len() > 1)
        .collect();
    let merit = |reading: &Reading| {
        (
            reading.fit(reading.first),
            TITLES - reading.titles().count(),
            Some(reading.dialect.delimiter) == by_name,
        )
    };
    readings.sort_by(|a, b| merit(b).partial_cmp(&merit(a)).expect("a share is a number"));
    let best = match &readings[..] {
        [best, next, ..] if merit(best) == merit(next) => {
            let [a, b] = [best, next].map(|reading| char::from(reading.dialect.delimiter));
            return Err(Error::setup(format!(
                "the delimiter could be {a:?} or {b:?}: say which with `delimiter` (--delimiter)"
            )));
        }
        [best, ..] if best.may_be_one_column() => {
            return Err(Error::setup(
                "the first line could be a title, or the header of a single column: for a title set \
                 `skip_lines(1)` (--skip-lines 1), and otherwise a `delimiter` (--delimiter) that no cell holds",
            ));
        }
        [best, ..] => best,
        [] => &read(given.or(by_name).unwrap_or(b',')),
    };
    let after_blanks = if is_whole { top.len() } else { start };
    Ok((best.dialect, best.rows.get(best.first).map_or(after_blanks, |(offset, _)| *offset)))
}
