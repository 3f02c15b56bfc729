//! Whether a row reads as the names of the columns below it, or as more of their data.

use super::kinds::{
    ends_sentence, is_date, is_gap, is_id, is_name, is_number, is_year, kind, pattern, words,
};
use super::top::{MOST, Top};

/// A row's cell, and the values below it.
struct Column<'a> {
    top: &'a str,
    below: Vec<&'a str>,
}

impl Column<'_> {
    fn share(&self, is_so: impl Fn(&str) -> bool) -> f64 {
        self.below.iter().filter(|cell| is_so(cell)).count() as f64 / self.below.len().max(1) as f64
    }

    fn has_numbers(&self) -> bool {
        self.share(is_number) == 1.0
    }

    /// Whether the values are all of one kind or pattern, or are single words, and the top cell is not.
    fn sets_top_apart(&self) -> bool {
        let first = self.below.first().and_then(|cell| pattern(cell));
        let have_pattern = self.below.len() > 1
            && first.is_some()
            && self.share(|cell| pattern(cell) == first) >= MOST;
        (self.has_numbers() && !is_number(self.top))
            || (kind(self.top).is_none() && self.share(|cell| kind(cell).is_some()) >= MOST)
            || (have_pattern && pattern(self.top).is_none())
            || (words(self.top) > 3
                && self.below.len() > 2
                && self.share(|cell| words(cell) == 1) == 1.0)
    }

    /// A usual name can also be a label, which then comes again and again.
    fn has_name(&self) -> bool {
        is_name(self.top) && self.below.iter().filter(|&&cell| cell == self.top).count() < 2
    }

    /// Whether the top cell is a URL, a path or the like, as the values are.
    fn is_of_one_kind(&self) -> bool {
        let own = kind(self.top);
        own.is_some() && (self.below.is_empty() || self.share(|cell| kind(cell) == own) > 0.5)
    }

    /// Whether the top cell is a sentence, a label, a date or a code, as the values are.
    fn is_alike(&self) -> bool {
        let (top, own) = (self.top, pattern(self.top));
        if is_number(top) && !is_date(top) {
            // Time series count in parts of years too.
            let year = |cell: &str| cell.split('.').next().is_some_and(is_year);
            return is_year(top) && self.share(year) == 1.0;
        }
        let has_length = top.len() >= 8
            && self.below.len() > 2
            && self.below.iter().all(|cell| cell.len() == top.len());
        let is_code =
            own.is_some() && (has_length || self.share(|cell| pattern(cell) == own) >= MOST);
        is_code || self.is_prose() || self.below.contains(&top)
    }

    /// Whether the top cell is a sentence above sentences.
    fn is_prose(&self) -> bool {
        // A survey's columns are named after its questions.
        let asks = |cell: &str| cell.ends_with(['?', '？', ':']);
        if asks(self.top) && self.share(asks) < 0.25 {
            return false;
        }
        let phrases = self.share(|cell| words(cell) >= 3);
        let has_the_words = match words(self.top) {
            0..3 => false,
            3..5 => phrases >= MOST && is_plain_words(self.top),
            _ => phrases >= 0.5 || self.below.is_empty(),
        };
        has_the_words || (ends_sentence(self.top) && self.share(ends_sentence) >= 0.5)
    }
}

/// Whether a few words start as a caption does, and so are no title of a column.
fn is_plain_words(cell: &str) -> bool {
    let first = cell.split(' ').next().unwrap_or_default().to_ascii_lowercase();
    ["a", "an", "the", "two", "i", "we", "it", "this"].contains(&&*first)
}

impl Top<'_> {
    /// The columns in which row `at` has a value.
    fn columns(&self, at: usize) -> Vec<Column<'_>> {
        let cells = &self.rows[at].cells;
        // Joined files repeat the header, in any case.
        let is_same = |other: &[String]| {
            other.len() == cells.len()
                && other.iter().zip(cells).all(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let rows = Vec::from_iter(self.below(at).filter(|row| !is_same(&row.cells)));
        let column = |at: usize| {
            let below = rows.iter().filter_map(|row| row.cells.get(at)).map(String::as_str);
            Column { top: &cells[at], below: below.filter(|cell| !is_gap(cell)).collect() }
        };
        (0..cells.len()).filter(|&at| !is_gap(&cells[at])).map(column).collect()
    }

    /// Whether row `at` has a word above a column of numbers, URLs, dates or the like.
    pub(super) fn stands_out(&self, at: usize) -> bool {
        self.columns(at).iter().any(Column::sets_top_apart)
    }

    /// Whether the cells of row `at` are usual names of columns.
    pub(super) fn has_names(&self, at: usize) -> bool {
        let columns = self.columns(at);
        2 * columns.iter().filter(|column| column.has_name()).count() > columns.len()
            || columns.iter().any(|column| is_id(column.top))
    }

    /// Whether row `at` has a word or two above a column of sentences.
    pub(super) fn is_above_prose(&self, at: usize) -> bool {
        self.columns(at).iter().any(|column| {
            words(column.top) <= 2
                && column.below.len() > 1
                && column.share(|cell| words(cell) >= 5) >= MOST
        })
    }

    /// Whether the row that is taken for the header could as well be data.
    pub(super) fn header_is_like_data(&self) -> bool {
        if self.header().is_none() {
            return false;
        }
        let columns = self.columns(self.first);
        let is_named = || columns.iter().any(|column| column.sets_top_apart() || column.has_name());
        columns.iter().any(Column::is_of_one_kind)
            || self.has_numbers_like_data(&columns)
            || (columns.iter().any(Column::is_alike) && !is_named())
    }

    /// Whether the header has numbers wherever the data has, other than years or pandas' 0, 1, 2.
    fn has_numbers_like_data(&self, columns: &[Column]) -> bool {
        let is_alone = self.below(self.first).next().is_none();
        let has_numbers =
            |column: &&Column| if is_alone { is_number(column.top) } else { column.has_numbers() };
        let numeric = Vec::from_iter(columns.iter().filter(has_numbers));
        let numbers = Vec::from_iter(columns.iter().filter(|column| is_number(column.top)));
        let has_fractions =
            |column: &&Column| column.share(|cell| cell.parse::<u64>().is_ok()) < 0.5;
        // A few small whole numbers are as likely an edge of a graph, or a label.
        let is_odd_as_data = numbers.len() > 3
            || self.rows[self.first].cells.first().is_some_and(String::is_empty)
            || (numbers.len() > 1 && numbers.iter().any(has_fractions));
        let are_places = numbers.iter().zip(0..).all(|(column, at)| column.top.parse() == Ok(at))
            && numbers.len() >= columns.len().min(2)
            && is_odd_as_data;
        numeric.iter().all(|column| is_number(column.top))
            && !numeric.iter().all(|column| is_year(column.top) || is_date(column.top))
            && !are_places
    }
}
