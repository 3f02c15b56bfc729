//! JSON: a record on each line, or an array of records.

mod cutter;
mod document;
mod layout;
mod partition;
mod python;
mod span;
mod wrap;

use std::collections::BTreeMap;

use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, Visitor};

pub(crate) use self::cutter::JsonRecords;
use self::document::SHARES_LINE;
use self::layout::depths;
pub(crate) use self::layout::{Layout, TOP};
pub(crate) use self::partition::Members;
use self::python::Strict;
pub(crate) use self::span::Span;
use super::options::too_deep;
use super::text::{self, shorten};
use crate::error::BoxError;

/// The most bytes quoted from the place of a syntax error.
const NEAR: usize = 20;

pub(crate) fn parse<T: DeserializeOwned>(record: &[u8], max_depth: usize) -> Result<T, BoxError> {
    // `serde_json`'s own limit is fixed, and does not hold for the values that it passes over.
    if memchr::memchr2_iter(b'[', b'{', record).nth(max_depth).is_some()
        && depths(record).0 > max_depth
    {
        return Err(too_deep(max_depth).into());
    }
    let text = record.strip_prefix(&[SHARES_LINE]).unwrap_or(record);
    let mut json = serde_json::Deserializer::from_slice(text);
    json.disable_recursion_limit();
    let parsed = T::deserialize(&mut json).and_then(|record| json.end().map(|()| record));
    parsed.or_else(|_| parse_refused(text, text.len() < record.len()))
}

/// A record that `serde_json` refuses, if it is as Python writes it, or else what is wrong with it.
#[cold]
fn parse_refused<T: DeserializeOwned>(record: &[u8], shares_line: bool) -> Result<T, BoxError> {
    let mut strict = Strict::new(record);
    let error = match wrap::parse(&mut strict) {
        Ok(record) => return Ok(record),
        Err(error) => error,
    };
    let mut message = explain(&error, text::parse(record)?, &strict);
    if shares_line {
        message += "; the array's records share a line, so each is counted as a line of its own";
    }
    Err(Box::new(Unparsed { message, source: error }))
}

/// Hands the JSON inside a cell or a member to a visitor.
pub(super) fn visit<'de, V: Visitor<'de>>(json: &[u8], visitor: V) -> serde_json::Result<V::Value> {
    let json = json.strip_prefix(super::lines::BOM).unwrap_or(json);
    match serde_json::from_slice::<serde_json::Value>(json) {
        Ok(value) => value.deserialize_any(visitor),
        Err(error) => match Strict::new(json) {
            strict if strict.text == json => Err(error),
            strict => wrap::visit(&strict, visitor),
        },
    }
}

/// `serde_json`'s message, without its "line 1", and with what a user needs to mend the file.
fn explain(error: &serde_json::Error, record: &str, strict: &Strict) -> String {
    let full = error.to_string();
    let message = full
        .strip_suffix(&format!(" at line {} column {}", error.line(), error.column()))
        .unwrap_or(&full);
    if message.starts_with("missing field")
        && let Ok(fields) = serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(&strict.text)
    {
        let names = fields.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let names = if fields.is_empty() { "no fields" } else { &names };
        return format!("{} (the record has: {})", message.replace('`', "\""), shorten(names));
    }
    let down = error.line().saturating_sub(1);
    let line = record.split('\n').nth(down).unwrap_or_default();
    let column = strict.column_of(error);
    let rest = &line[line.floor_char_boundary(column.saturating_sub(1))..];
    let mut message = format!("{} at column {column}", shorten(message));
    match down {
        0 => {}
        1 => message += " of the next line",
        _ => message += &format!(", {down} lines further down"),
    }
    if error.is_syntax() {
        message += &format!(", near `{}`", &rest[..rest.floor_char_boundary(NEAR)]);
    }
    message + hint(error, record, rest)
}

/// Advice for the usual ways in which a file is not JSON Lines. `rest` starts at the error.
fn hint(error: &serde_json::Error, line: &str, rest: &str) -> &'static str {
    let line = line.trim();
    if [line, rest].iter().any(|text| ["//", "/*", "#"].iter().any(|mark| text.starts_with(mark))) {
        return "; JSON has no comments";
    } else if line.starts_with("```") {
        return "; remove the Markdown code fences";
    }
    let is_one_of_many = line
        .strip_suffix(',')
        .is_some_and(|value| serde_json::from_str::<IgnoredAny>(value).is_ok());
    let is_whole_array = error.is_data() && line.starts_with("[{");
    match is_one_of_many || is_whole_array || ["[", "{", "[{"].contains(&line) {
        true => "; a file has one whole record on each line, or else only an array of records",
        false => "",
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Unparsed {
    message: String,
    source: serde_json::Error,
}
