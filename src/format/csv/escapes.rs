//! Noticing backslash escapes that the user has not named, so that they never give wrong cells.

use std::borrow::Cow;
use std::path::Path;

use super::syntax::{Dialect, Fault};
use super::top::Top;

pub(super) const ESCAPED: &str = "the row seems to have backslash escapes, as Spark writes them: set `csv_escape('\\\\')`, \
    or if its backslashes are text, `csv_escape('\"')`";

/// What a file's top and name show of such escapes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Escapes {
    Likely,
    Unknown,
    /// There are none, or the user has said what they are.
    Settled,
}

impl Escapes {
    /// From the top as it reads without escapes and with them.
    pub fn of(plain: &Top, escaped: &Top, path: &Path) -> Self {
        // As in `part-00000-315c91c9-8c41-4f36-beb1-450bb6368fca-c000.csv`.
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_named_by_spark = name.starts_with("part-") && name.matches('-').count() > 5;
        let width = plain.header().map_or(0, |header| header.cells.len());
        let doubles_quotes = plain.rows.iter().any(|row| {
            !row.text.contains(&b'\\')
                && row.cells.iter().any(|cell| cell.contains('"'))
                && row.has_pair([b'"'; 2])
        });
        // Only `plain` has been given a cell for row names, so the other's header counts as a fault.
        let without = plain.faults(width) + usize::from(plain.has_row_names);
        let with = escaped.faults(width);
        if doubles_quotes || without < with {
            Self::Settled
        } else if is_named_by_spark || with < without {
            Self::Likely
        } else {
            Self::Unknown
        }
    }

    /// Whether `cells`, which `dialect` finds in `row`, could be wrong for want of an escape.
    pub fn cast_doubt(self, dialect: Dialect, row: &str, cells: &[Cow<'_, str>]) -> bool {
        let reads_otherwise = || match dialect.first_row_with_backslash(row) {
            Ok(escaped) => escaped != cells,
            Err(fault) => matches!(fault, Fault::Unclosed),
        };
        match self {
            Self::Settled => false,
            Self::Likely if row.contains('\\') => reads_otherwise(),
            // The rest of a cell whose escaped quote seemed to end a row ends in a stray quote.
            Self::Likely => {
                cells.iter().any(|cell| cell.ends_with('"')) && row.matches('"').count() % 2 == 1
            }
            // A path such as "C:\data\" also has a backslash that escapes nothing.
            Self::Unknown => {
                row.contains('\\')
                    && row.contains("\\\"")
                    && !row.replace("\\\\", "").replace("\\\"", "").contains('\\')
                    && reads_otherwise()
            }
        }
    }
}

/// Whether the top has a quote as Python writes it and Spark never does: doubled, or escaped in a
/// row that has no quoted cell.
pub(super) fn escapes_unquoted(top: &Top) -> bool {
    let Some(escape) = top.dialect.escape else { return false };
    let mut with_quote =
        top.rows.iter().filter(|row| row.cells.iter().any(|cell| cell.contains('"')));
    with_quote.any(|row| {
        let is_escaped = |at| row.text[..at].ends_with(&[escape]);
        !row.text.contains(&escape) || memchr::memchr_iter(b'"', row.text).all(is_escaped)
    })
}
