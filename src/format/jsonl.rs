//! One line as JSON.

use std::fmt;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::options::too_deep;
use super::text;
use super::text::shorten;
use crate::error::BoxError;

/// The most bytes quoted from the place of a syntax error.
const NEAR: usize = 20;

pub(crate) fn parse<T: DeserializeOwned>(line: &[u8], max_depth: usize) -> Result<T, BoxError> {
    // `serde_json`'s own limit is fixed, and does not hold for the values that it passes over.
    if memchr::memchr2_iter(b'[', b'{', line).nth(max_depth).is_some() && depth(line) > max_depth {
        return Err(too_deep(max_depth).into());
    }
    let mut json = serde_json::Deserializer::from_slice(line);
    json.disable_recursion_limit();
    let parsed = T::deserialize(&mut json).and_then(|record| json.end().map(|()| record));
    parsed.map_err(|error| match text::parse(line) {
        Ok(line) => Box::new(Unparsed { message: explain(&error, line), error }),
        Err(not_text) => not_text,
    })
}

/// How deeply the brackets outside strings are nested.
fn depth(text: &[u8]) -> usize {
    let (mut bytes, mut in_string, mut depth, mut deepest) = (text.iter(), false, 0usize, 0);
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

/// `serde_json`'s message, without its "line 1", and with what a user needs to mend the file.
fn explain(error: &serde_json::Error, line: &str) -> String {
    let full = error.to_string();
    let message = full
        .strip_suffix(&format!(" at line {} column {}", error.line(), error.column()))
        .unwrap_or(&full);
    if message.starts_with("missing field")
        && let Ok(fields) = serde_json::from_str::<Map<String, Value>>(line)
    {
        let names = fields.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
        let names = if fields.is_empty() { "no fields" } else { &names };
        return format!("{} (the record has: {})", message.replace('`', "\""), shorten(names));
    }
    let rest = &line[line.floor_char_boundary(error.column().saturating_sub(1))..];
    let near = match error.is_syntax() {
        true => format!(", near `{}`", &rest[..rest.floor_char_boundary(NEAR)]),
        false => String::new(),
    };
    format!("{} at column {}{near}{}", shorten(message), error.column(), hint(error, line, rest))
}

/// Advice for the usual ways in which a file is not JSON Lines. `rest` starts at the error.
fn hint(error: &serde_json::Error, line: &str, rest: &str) -> &'static str {
    // Python's `json` writes these unless it is told not to.
    if rest.starts_with("NaN") || rest.starts_with("Infinity") {
        return "; JSON has no NaN or Infinity: write null instead";
    }
    let line = line.trim();
    if [line, rest].iter().any(|text| ["//", "/*", "#"].iter().any(|mark| text.starts_with(mark))) {
        return "; JSON has no comments";
    }
    let is_one_of_many = line
        .strip_suffix(',')
        .is_some_and(|value| serde_json::from_str::<IgnoredAny>(value).is_ok());
    let is_whole_array = error.is_data() && line.starts_with("[{");
    match is_one_of_many || is_whole_array || ["[", "{", "[{"].contains(&line) {
        true => "; JSON Lines has one whole record on each line, with no array around them",
        false => "",
    }
}

#[derive(Debug)]
struct Unparsed {
    message: String,
    error: serde_json::Error,
}

impl fmt::Display for Unparsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Unparsed {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
