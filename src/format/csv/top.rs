//! The top of a file as one delimiter cuts it, and which of its rows is the header.

use super::kinds::{is_gap, is_name, is_number};
use super::syntax::{Dialect, Search, bare};

/// How many rows are looked at, and how many of them can be titles.
const ROWS: usize = 100;
pub(super) const TITLES: usize = 10;
/// The share of rows that must have as many cells as a header below a title, since some may be bad.
pub(super) const MOST: f64 = 0.9;

pub(super) struct Line<'a> {
    pub offset: usize,
    pub text: &'a [u8],
    /// Trimmed, and none if the row is malformed.
    pub cells: Vec<String>,
}

impl Line<'_> {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    pub fn is_blank(&self) -> bool {
        !self.cells.is_empty() && self.filled() == 0
    }

    pub fn is_comment(&self) -> bool {
        self.cells.first().is_some_and(|cell| cell.starts_with("# ") || cell.starts_with("##"))
    }

    /// Whether its text has these two bytes in a row.
    pub fn has_pair(&self, pair: [u8; 2]) -> bool {
        self.text.windows(2).any(|own| own == pair)
    }

    pub fn has_words(&self) -> bool {
        self.cells.iter().any(|cell| cell.contains(' '))
    }
}

pub(super) struct Top<'a> {
    pub dialect: Dialect,
    /// From the first that is not blank.
    pub rows: Vec<Line<'a>>,
    /// The place of the header, or of the first data.
    pub first: usize,
    /// Whether the very first row could as well be the header.
    pub is_in_doubt: bool,
    /// Whether the header has been given a cell for the rows' names.
    pub has_row_names: bool,
    /// Whether the file ends inside a quote.
    is_unclosed: bool,
}

impl<'a> Top<'a> {
    pub fn new(dialect: Dialect, top: &'a [u8], mut offset: usize, is_whole: bool) -> Self {
        let (mut rows, mut is_unclosed) = (Vec::new(), false);
        while offset < top.len() && rows.len() < ROWS {
            let mut search = Search::default();
            let rest = (is_whole || rows.is_empty()).then_some(top.len() - offset);
            let Some(len) = dialect.row_len(&top[offset..], &mut search).or(rest) else { break };
            let text = bare(&top[offset..offset + len]);
            // A very wide header goes on beyond the top.
            let whole = String::from_utf8_lossy(text) + if search.in_quotes { "\"" } else { "" };
            is_unclosed = is_whole && search.in_quotes;
            let cells = dialect.split(&whole).unwrap_or_default();
            let row =
                Line { offset, text, cells: cells.iter().map(|cell| cell.trim().into()).collect() };
            if !(rows.is_empty() && row.is_blank()) {
                rows.push(row);
            }
            offset += len;
        }
        Self { dialect, rows, first: 0, is_in_doubt: false, has_row_names: false, is_unclosed }
    }

    pub fn header(&self) -> Option<&Line<'a>> {
        self.rows.get(self.first)
    }

    pub fn titles(&self) -> impl Iterator<Item = &Line<'a>> + Clone {
        self.above(self.first)
    }

    /// The row below the header, if it has no number, and has words or only dashes above numbers, or
    /// has the usual names of columns where the header has none.
    pub fn second_header(&self) -> Option<&Line<'a>> {
        let at = (self.first + 1..self.rows.len()).find(|&at| !self.rows[at].is_blank())?;
        let row = &self.rows[at];
        let is_rule = |cell: &String| cell.chars().all(|c| "-–—:=".contains(c));
        let has_no_value = match row.cells.iter().all(is_rule) {
            true => row.cells.len() > 1,
            // One number is no sign that a column holds only numbers.
            false => self.below(at).count() > 1 && self.is_over_numbers(at),
        };
        let is_another = row.text != self.rows[self.first].text;
        let has_the_names = row.cells.len() > 1
            && row.cells.iter().all(|cell| is_name(cell))
            && self.has_names(at)
            && !self.rows[self.first].cells.iter().any(|cell| is_name(cell));
        let has_number = row.cells.iter().any(|cell| is_number(cell));
        (is_another && (has_no_value || has_the_names) && !has_number).then_some(row)
    }

    /// How many of the rows are malformed, or have not this many cells.
    pub fn faults(&self, width: usize) -> usize {
        let is_bad = |row: &&Line| !row.is_blank() && row.cells.len() != width;
        self.rows.iter().filter(is_bad).count() + usize::from(self.is_unclosed)
    }

    pub fn is_one_column(&self) -> bool {
        self.first == 0 && self.rows.iter().all(|row| row.filled() <= 1)
    }

    pub fn above(&self, at: usize) -> impl Iterator<Item = &Line<'a>> + Clone {
        self.rows[..at].iter().filter(|row| !row.is_blank())
    }

    /// Without what files that were joined repeat.
    pub fn below(&self, at: usize) -> impl Iterator<Item = &Line<'a>> + Clone {
        let is_new = move |row: &Line| self.rows[..=at].iter().all(|top| top.text != row.text);
        self.rows.iter().skip(at + 1).filter(move |row| !row.is_blank() && is_new(row))
    }

    /// The share of the rows from `at` on that have as many cells as it has.
    pub fn fit_at(&self, at: usize) -> f64 {
        let fitting = self.below(at).filter(|row| row.cells.len() == self.rows[at].cells.len());
        (1 + fitting.count()) as f64 / (1 + self.below(at).count()) as f64
    }

    /// Whether a row has a value with only numbers below it.
    fn is_over_numbers(&self, at: usize) -> bool {
        self.rows[at].cells.iter().enumerate().any(|(column, top)| {
            let cells = self.below(at).filter_map(|row| row.cells.get(column));
            let mut cells = cells.filter(|cell| !is_gap(cell)).peekable();
            !is_gap(top) && cells.peek().is_some() && cells.all(|cell| is_number(cell))
        })
    }

    /// Takes the first row that starts a wider table for the header.
    pub fn below_titles(mut self) -> Self {
        let mut places = 1..self.rows.len().min(TITLES + 1);
        if let Some(at) = places.find(|&at| self.starts_table(at)) {
            (self.first, self.is_in_doubt) = (at, !self.is_surely_header(at));
        }
        self
    }

    /// In a single column, titles have the shape of data, so there is only ever a doubt.
    pub fn below_titles_of_one_column(mut self) -> Self {
        let comments = self.rows.iter().take_while(|row| row.is_comment()).count();
        let gap = self.rows.iter().take(3).position(Line::is_blank);
        let is_named = |row: &Line| row.cells.first().is_some_and(|cell| is_name(cell));
        let name = match &self.rows[..] {
            [title, next, ..] if is_named(next) && !next.has_words() => {
                (!is_named(title) || self.is_above_prose(1) || self.stands_out(1)).then_some(1)
            }
            _ => None,
        };
        let titles = gap.or(name).filter(|_| self.rows[0].has_words()).unwrap_or(comments);
        if let Some(at) = (titles..self.rows.len()).find(|&at| !self.rows[at].is_blank()) {
            (self.first, self.is_in_doubt) = (at, at > 0);
        }
        self
    }

    fn is_padded_to(&self, at: usize) -> bool {
        self.rows[0].cells.len() == self.rows[at].cells.len()
    }

    fn starts_table(&self, at: usize) -> bool {
        let (header, is_set_off) = (&self.rows[at], self.rows[at - 1].is_blank());
        let is_title = |(row, next): (&Line, &Line)| {
            let (filled, is_as_wide) = (row.filled(), row.cells.len() == header.cells.len());
            // pandas leaves the names of its index out.
            let mut named = row.cells.iter().skip_while(|cell| cell.is_empty());
            let is_complete = is_as_wide && named.all(|cell| !cell.is_empty());
            // A note beside a few rows, or one row that is too long, starts no table.
            let fuller = self.below(at).filter(|row| row.filled() > filled).count();
            let has_table = match filled {
                1 => fuller > 0 || is_set_off || (is_as_wide && at == 1),
                _ => 2 * fuller > self.below(at).count(),
            };
            row.is_blank()
                || (row.is_comment() && (next.is_comment() || !is_complete))
                || (!is_complete && has_table && (1..header.filled()).contains(&filled))
        };
        header.filled() > 1
            && !(header.is_comment() && self.rows.get(at + 1).is_some_and(Line::is_comment))
            && self.fit_at(at) > if self.is_padded_to(at) { 0.5 } else { self.fit_at(0).max(0.5) }
            && self.rows[..at].iter().zip(&self.rows[1..]).all(is_title)
    }

    fn is_surely_header(&self, at: usize) -> bool {
        let (header, mut titles) = (&self.rows[at], self.above(at));
        let is_set_off = self.rows[at - 1].is_blank();
        let are_single = titles.clone().all(|row| row.filled() == 1);
        if self.fit_at(at) < MOST && !self.is_padded_to(at) && !is_set_off {
            return false;
        } else if header.cells.iter().any(|cell| is_number(cell)) {
            // Such as years.
            return is_set_off && self.rows[0].has_words() && !is_number(&header.cells[0]);
        }
        // One column of sentences has commas too.
        let is_prose = header.has_pair([self.dialect.delimiter, b' '])
            && titles.clone().all(|row| row.cells.len() == 1);
        let has_data = self.below(at).next().is_some();
        let reads_as_title = match are_single {
            true => is_set_off || (self.rows[0].has_words() && has_data),
            false => is_set_off && titles.clone().any(|row| row.has_words() || row.filled() == 1),
        };
        self.is_over_numbers(at)
            || (self.has_names(at) && self.stands_out(at))
            || titles.all(Line::is_comment)
            || (reads_as_title && !is_prose && !self.could_be_one_column(at))
    }

    /// Whether the first row could be the header of a single column whose cells hold the delimiter,
    /// since nothing shows that row `at` is a header.
    fn could_be_one_column(&self, at: usize) -> bool {
        let delimiter = self.dialect.delimiter;
        let is_quoted =
            |row: &Line| row.has_pair([delimiter, b'"']) || row.has_pair([b'"', delimiter]);
        let is_set_off = self.rows[at - 1].is_blank()
            && !self.rows[0].cells.first().is_some_and(|cell| is_name(cell));
        delimiter != b'\t'
            && self.above(at).all(|row| row.cells.len() == 1)
            && !self.rows[at..].iter().any(is_quoted)
            && !(is_set_off || self.stands_out(at) || self.has_names(at) || self.is_above_prose(at))
    }
}
