//! Tables whose header has no cell for the first column, as R's `write.table` saves them.

use std::collections::HashSet;

use super::kinds::{is_id, is_key, is_number};
use super::top::{Line, MOST, TITLES, Top};

pub(super) const ROW_NAMES: &str = "`csv_row_names(true)`";

impl Top<'_> {
    /// Gives the header a first cell with no name, if the rows start with row names.
    ///
    /// `said` is the user's word on that, and the header may lie below titles if `finds_header`.
    pub(super) fn with_row_names(mut self, said: Option<bool>, finds_header: bool) -> Self {
        let is_title = |row: &&Line| row.is_comment() || row.is_blank() || row.cells.len() == 1;
        let titles = self.rows.iter().take(TITLES).take_while(is_title).count();
        let mut places = (0..self.rows.len()).take(if finds_header { titles + 1 } else { 1 });
        let at = match said {
            Some(false) => None,
            Some(true) => places.find(|&at| self.is_one_short(at)),
            None => places.find(|&at| self.is_one_short(at)).filter(|&at| self.shows_row_names(at)),
        };
        if let Some(at) = at {
            self.rows[at].cells.insert(0, String::new());
            (self.first, self.has_row_names) = (at, true);
        }
        self
    }

    /// The rows below `at` whose cells are known.
    fn sound_below(&self, at: usize) -> Vec<&Line<'_>> {
        self.below(at).filter(|row| !row.cells.is_empty()).collect()
    }

    /// Whether the rows below `at` have one more cell than it has.
    pub(super) fn is_one_short(&self, at: usize) -> bool {
        let (header, rows) = (&self.rows[at], self.sound_below(at));
        let longer = rows.iter().filter(|row| row.cells.len() == header.cells.len() + 1).count();
        !header.is_comment()
            && header.filled() > 0
            && longer > 0
            && longer as f64 >= MOST * rows.len() as f64
    }

    /// Whether what spaces cut is a table with row names, and not one column of text: the names count
    /// from 1, or there are several columns, of which one holds numbers.
    pub(super) fn is_table_of_words(&self) -> bool {
        let (width, rows) =
            (self.header().map_or(0, |header| header.cells.len()), self.sound_below(0));
        let counts = || rows.iter().zip(1..).all(|(row, at)| row.cells[0].parse() == Ok(at));
        let has_numbers =
            |at: usize| rows.iter().all(|row| is_number(&row.cells[at]) || row.cells[at] == "NA");
        rows.len() > 1
            && rows.iter().all(|row| row.cells.len() == width + 1)
            && (counts() || (width > 1 && (1..=width).any(has_numbers)))
    }

    /// Whether nothing else explains rows that are one cell longer: a title, a delimiter inside a cell, or one after each row.
    fn shows_row_names(&self, at: usize) -> bool {
        let (header, rows) = (&self.rows[at], self.sound_below(at));
        let names = Vec::from_iter(rows.iter().map(|row| &row.cells[0]));
        let are_quoted = rows.iter().chain([&header]).all(|row| row.text.starts_with(b"\""));
        let are_unique = HashSet::<_>::from_iter(&names).len() == names.len()
            && names.iter().all(|name| !name.is_empty());
        let counts_from =
            |first| names.iter().zip(first..).all(|(name, at)| name.parse() == Ok(at));
        let is_spaced = |row: &Line| {
            let mut unquoted = row.text.split(|&byte| byte == b'"').step_by(2);
            unquoted.any(|text| text.windows(2).any(|pair| pair == [self.dialect.delimiter, b' ']))
        };
        let is_prose =
            2 * rows.iter().filter(|row| is_spaced(row) != is_spaced(header)).count() > rows.len();
        let has_last = rows.iter().any(|row| row.cells.last().is_some_and(|cell| !cell.is_empty()));
        // The header's own first name fits the first column. Numbers after it could be R's own
        // identifiers, unless they could also be cut at a decimal comma.
        let has_second_id = self.dialect.delimiter != b','
            && rows.iter().any(|row| row.cells.get(1).is_some_and(|cell| is_number(cell)));
        let is_short_at_end = match names.iter().all(|name| is_number(name)) {
            true => is_id(&header.cells[0]) && !has_second_id,
            false => is_key(&header.cells[0]),
        };
        let is_title = self.rows[at + 1].is_blank()
            || self.stands_out(at + 1)
            || self.has_names(at + 1)
            || header.cells.iter().any(|cell| cell.is_empty() || is_number(cell));
        let is_enough = match header.cells.len() {
            1 => {
                (counts_from(0) || counts_from(1))
                    && (are_quoted || self.dialect.delimiter == b'\t')
            }
            _ => are_quoted || (rows.len() > 1 && !is_short_at_end),
        };
        let are_titles = self.above(at).all(|row| row.is_comment() || row.has_words());
        is_enough && are_unique && has_last && are_titles && !is_prose && !is_title
    }
}
