//! Telling a file's delimiter and header from its top.

use std::path::Path;

use super::escapes::{Escapes, escapes_unquoted};
use super::options::CsvOptions;
use super::row_names::ROW_NAMES;
use super::syntax::{Dialect, bare};
use super::top::{MOST, Top};
use crate::error::{Error, Result};
use crate::format::names::has_extension;

#[derive(Clone)]
pub(super) struct Sniffed {
    pub dialect: Dialect,
    /// The offset of the header, or of the first data.
    pub start: usize,
    /// The lines above it.
    pub titles: Vec<Vec<u8>>,
    /// The line below it, if that could be more of the header.
    pub doubted: Option<Vec<u8>>,
    pub has_row_names: bool,
    pub escapes: Escapes,
}

/// CR if there is no LF, or if CR ends the header: Excel for Mac has LF inside its cells.
fn ending(top: &[u8], has_header: bool) -> u8 {
    let line = top.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let mut unquoted = bare(line).split(|&byte| byte == b'"').step_by(2);
    let is_cr = match line.len() == top.len() {
        true => line.contains(&b'\r'),
        false => has_header && unquoted.any(|part| part.contains(&b'\r')),
    };
    if is_cr { b'\r' } else { b'\n' }
}

/// The delimiter in `sep=;`, which is Excel's own way to name it.
fn named(line: &[u8]) -> Option<u8> {
    let line = line.strip_prefix(b"\"").and_then(|line| line.strip_suffix(b"\"")).unwrap_or(line);
    let (word, rest) = line.split_at_checked(4)?;
    let named = *rest.first().filter(|&&byte| byte.is_ascii() && byte != b'"')?;
    (word.eq_ignore_ascii_case(b"sep=") && rest.iter().all(|&byte| byte == named)).then_some(named)
}

/// Whether the header is `"a" "b"`, as R's `write.table` saves it by default.
fn has_quoted_words(text: &[u8], dialect: Dialect) -> bool {
    let line = bare(text.split(|&byte| byte == dialect.ending).next().unwrap_or_default());
    let count = dialect.split(&String::from_utf8_lossy(line)).map_or(0, |cells| cells.len());
    line.starts_with(b"\"") && line.windows(3).filter(|gap| gap == b"\" \"").count() + 1 == count
}

/// `top` is the whole file or its start.
pub(super) fn sniff(
    top: &[u8],
    is_whole: bool,
    options: &CsvOptions,
    path: &Path,
) -> Result<Sniffed> {
    let by_name = has_extension(path, &["tsv", "tab"]).then_some(b'\t');
    let ending = ending(top, options.has_header());
    let lines = top.split_inclusive(|&byte| byte == ending);
    let (mut start, mut given, mut titles) = (0, options.delimiter.map(|c| c as u8), Vec::new());
    if let Some(line) = lines.clone().next().filter(|_| options.skip_lines != Some(0))
        && let Some(named) = named(bare(line))
    {
        (start, given) = (line.len(), given.or(Some(named)));
        titles.push(bare(line).to_vec());
    }
    if let Some(count) = options.skip_lines {
        start = lines.take(count).map(<[u8]>::len).sum();
        if start == top.len() && !is_whole {
            let why = format!("the {count} lines to skip take more than {start} bytes");
            return Err(Error::setup(why));
        }
    } else if bare(top).trim_ascii_start().starts_with(b"```") {
        return Err(Error::setup(
            "the file starts with a Markdown code fence: remove both fences, or if that is data, set \
             `csv_skip_lines(0)`",
        ));
    }
    let (finds_header, quotes) =
        (options.has_header() && options.skip_lines.is_none(), options.quotes != Some(false));
    let escape = options.escape.filter(|&c| c != '"').map(|c| c as u8);
    let dialect = |delimiter| Dialect { delimiter, ending, quotes, escape, ..Dialect::default() };
    let read = |dialect| Top::new(dialect, top, start, is_whole);
    let mut candidates = given.map_or(b",;\t|".to_vec(), |given| vec![given]);
    if given.is_none() && quotes && has_quoted_words(&top[start..], dialect(b' ')) {
        candidates.push(b' ');
    }
    let row_names = if options.has_header() { options.row_names } else { Some(false) };
    let readings = candidates.into_iter().map(|delimiter| {
        let top = read(dialect(delimiter)).with_row_names(row_names, finds_header);
        // Spaces would make a table of any sentence.
        let is_guessed_space = delimiter == b' ' && given.is_none();
        let may_have_titles = finds_header && !top.has_row_names && !is_guessed_space;
        if may_have_titles { top.below_titles() } else { top }
    });
    let one_column = || read(dialect(given.or(by_name).unwrap_or(b',')));
    let mut best = choose(readings, by_name)?.unwrap_or_else(one_column);
    if finds_header && best.is_one_column() {
        if given.is_none() && row_names != Some(false) && read(dialect(b' ')).is_table_of_words() {
            return Err(Error::setup(format!(
                "each row has one more word than the header, as R's `write.table` saves row names: set \
                 `csv_delimiter(' ')` and {ROW_NAMES}, or for a single column, `csv_row_names(false)`"
            )));
        }
        best = best.below_titles_of_one_column();
    }
    if finds_header && let Some(doubt) = doubt(&best, top, options.header.is_none()) {
        return Err(Error::setup(doubt));
    }
    let escapes = match quotes && options.escape.is_none() {
        true => Escapes::of(&best, &read(best.dialect.with_backslash()), path),
        false => Escapes::Settled,
    };
    let start = best.header().map_or(if is_whole { top.len() } else { start }, |row| row.offset);
    titles.extend(best.titles().map(|row| row.text.to_vec()));
    let header = best.header().filter(|_| options.has_header()).map_or(&[][..], |row| row.text);
    let may_have_second = options.has_header() && options.skip_below_header.is_none();
    let doubted = best.second_header().filter(|_| may_have_second);
    let escapes_unquoted = escapes_unquoted(&best);
    Ok(Sniffed {
        dialect: Dialect { escapes_unquoted, ..best.dialect.spaced_as(header) },
        start,
        titles,
        doubted: doubted.map(|row| row.text.to_vec()),
        has_row_names: row_names.unwrap_or(best.has_row_names),
        escapes,
    })
}

/// Each way in which the top could be read, with its options, if there is more than one.
fn doubt(best: &Top, top: &[u8], may_lack_header: bool) -> Option<String> {
    let is_like_data = may_lack_header && best.header_is_like_data();
    if !is_like_data && !best.is_in_doubt {
        return None;
    }
    let lines_above =
        |at: usize| memchr::memchr_iter(best.dialect.ending, &top[..best.rows[at].offset]).count();
    let skip = |count| format!("`csv_skip_lines({count})`");
    let (first, above) = (lines_above(0), lines_above(best.first));
    let titles = match best.first {
        0 => String::new(),
        _ => format!(", with {} if the lines above it are titles", skip(above)),
    };
    let (line, no_header) = (above + 1, format!("`csv_header(false)`{titles}"));
    if !best.is_in_doubt {
        return Some(format!(
            "line {line} looks like data, and not like a header: if it is data, set {no_header}, and if it is \
             the header, `csv_header(true)`"
        ));
    }
    let mut doubt = format!(
        "line {} could be a title or the header. If line {line} is the header, set {}. If line {0} is, set {}",
        first + 1,
        skip(above),
        skip(first)
    );
    if best.rows[0].cells.len() == 1 && best.rows[best.first].cells.len() > 1 {
        doubt += ", and for a single column a delimiter that no cell holds, such as `csv_delimiter('\\t')`";
    }
    if best.is_one_short(0) {
        doubt += &format!(". If it is, but lacks a cell for the rows' names, set {ROW_NAMES}");
    }
    if is_like_data {
        doubt += &format!(". If there is no header and line {line} is data, set {no_header}");
    }
    Some(doubt)
}

/// The reading that fits best, of those that find several columns.
fn choose<'a>(
    readings: impl Iterator<Item = Top<'a>>,
    by_name: Option<u8>,
) -> Result<Option<Top<'a>>> {
    let is_named = |top: &Top| Some(top.dialect.delimiter) == by_name;
    // Against the file's name, only a first line with the delimiter in it counts.
    let is_possible = |top: &Top| {
        top.header().is_some_and(|row| row.cells.len() > 1)
            && (by_name.is_none() || is_named(top) || top.titles().next().is_none())
    };
    let merit = |top: &Top| {
        let fit = top.fit_at(top.first) * if top.is_in_doubt { MOST } else { 1.0 };
        (is_named(top), fit, std::cmp::Reverse(top.titles().count()))
    };
    let mut readings: Vec<_> = readings.filter(is_possible).collect();
    readings.sort_by(|a, b| merit(a).partial_cmp(&merit(b)).expect("a share is a number"));
    match &readings[..] {
        [.., next, best] if merit(best) == merit(next) => {
            let [a, b] = [next, best].map(|top| char::from(top.dialect.delimiter));
            Err(Error::setup(format!(
                "the delimiter could be {a:?} or {b:?}: say which with `csv_delimiter`"
            )))
        }
        _ => Ok(readings.pop()),
    }
}
