//! Telling a file's delimiter and header from its top.

use super::syntax::{Dialect, bare};
use super::top::{MOST, Top};
use crate::error::{Error, Result};
use crate::format::options::Options;

pub(super) struct Sniffed {
    pub dialect: Dialect,
    /// The offset of the header, or of the first data.
    pub start: usize,
    /// The lines above it.
    pub titles: Vec<Vec<u8>>,
    /// The line below it, if that could be more of the header.
    pub doubted: Option<Vec<u8>>,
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

/// `top` is the whole file or its start.
pub(super) fn sniff(
    top: &[u8],
    is_whole: bool,
    options: &Options,
    by_name: Option<u8>,
) -> Result<Sniffed> {
    let ending = ending(top, options.header);
    let mut lines = top.split_inclusive(|&byte| byte == ending);
    let (mut start, mut given, mut titles) = (0, options.delimiter.map(|c| c as u8), Vec::new());
    if let Some(count) = options.skip_lines {
        start = lines.take(count).map(<[u8]>::len).sum();
        if start == top.len() && !is_whole {
            return Err(Error::setup(format!(
                "the {count} lines to skip take more than {start} bytes"
            )));
        }
    } else if bare(top).trim_ascii_start().starts_with(b"```") {
        return Err(Error::setup(
            "the file starts with a Markdown code fence: remove both fences, or if that is data, set \
             `csv_skip_lines(0)` (--skip-lines 0)",
        ));
    } else if let Some(line) = lines.next()
        && let Some(named) = named(bare(line))
    {
        (start, given) = (line.len(), given.or(Some(named)));
        titles.push(bare(line).to_vec());
    }
    let (finds_header, quotes) =
        (options.header && options.skip_lines.is_none(), options.quotes != Some(false));
    let read = |delimiter| {
        Top::new(Dialect { delimiter, ending, quotes, is_spaced: false }, top, start, is_whole)
    };
    let candidates = given.map_or(b",;\t|".to_vec(), |given| vec![given]);
    let readings = candidates.into_iter().map(read);
    let readings = readings.map(|top| if finds_header { top.below_titles() } else { top });
    let mut best = match choose(readings, by_name)? {
        Some(best) => best,
        None => read(given.or(by_name).unwrap_or(b',')),
    };
    if finds_header && best.is_one_column() {
        best = best.below_titles_of_one_column();
    }
    let start = best.header().map_or(if is_whole { top.len() } else { start }, |row| row.offset);
    if best.is_in_doubt {
        let count = memchr::memchr_iter(ending, &top[..start]).count();
        return Err(Error::setup(format!(
            "the first line could be a title or the header: if line {} is the header, set `csv_skip_lines({count})` \
             (--skip-lines {count}), and otherwise `csv_skip_lines(0)`, with a `csv_delimiter` (--delimiter) that no cell \
             holds if there is a single column",
            count + 1
        )));
    } else if finds_header && best.titles().next().is_none() && best.header_is_like_data() {
        return Err(Error::setup(
            "the first row has numbers, as the others do: if it is data, set `csv_header(false)` (--no-header), and \
             if it is the header, `csv_skip_lines(0)` (--skip-lines 0)",
        ));
    }
    titles.extend(best.titles().map(|row| row.text.to_vec()));
    let header = best.header().filter(|_| options.header).map_or(&[][..], |row| row.text);
    let doubted =
        best.second_header().filter(|_| options.header && options.skip_below_header.is_none());
    let doubted = doubted.map(|row| row.text.to_vec());
    Ok(Sniffed { dialect: best.dialect.spaced_as(header), start, titles, doubted })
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
        let fit = top.fit() * if top.is_in_doubt { MOST } else { 1.0 };
        (is_named(top), fit, std::cmp::Reverse(top.titles().count()))
    };
    let mut readings: Vec<_> = readings.filter(is_possible).collect();
    readings.sort_by(|a, b| merit(a).partial_cmp(&merit(b)).expect("a share is a number"));
    match &readings[..] {
        [.., next, best] if merit(best) == merit(next) => {
            let [a, b] = [next, best].map(|top| char::from(top.dialect.delimiter));
            Err(Error::setup(format!(
                "the delimiter could be {a:?} or {b:?}: say which with `csv_delimiter` (--delimiter)"
            )))
        }
        _ => Ok(readings.pop()),
    }
}
