//! Records as lines of JSON, and any text as it is safe for a terminal.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use batchline::prelude::*;
use batchline::reader::Json;
use serde_json::value::RawValue;

const NO_OBJECT: &str =
    "the record is not a JSON object; a file has one on each line, or else only an array of them";

/// The fields to print, and whether each has been seen. None means all.
#[derive(Clone)]
pub struct Fields(Arc<Vec<(String, AtomicBool)>>);

impl Fields {
    pub fn new(names: Vec<String>) -> Self {
        Self(Arc::new(names.into_iter().map(|name| (name, false.into())).collect()))
    }

    pub fn never_seen(&self) -> impl Iterator<Item = &String> {
        self.0.iter().filter(|(_, seen)| !seen.load(Relaxed)).map(|(name, _)| name)
    }

    /// The line to print for a JSON object.
    pub fn print(&self, record: &str) -> Result<String, BoxError> {
        self.select(&without_lone_surrogates(record)).map(on_one_line).map(printable)
    }

    /// A field that the record lacks is left out.
    fn select(&self, record: &str) -> Result<String, BoxError> {
        if !record.starts_with('{') {
            return Err(NO_OBJECT.into());
        }
        if self.0.is_empty() {
            return Ok(record.into());
        }
        let values: HashMap<String, &RawValue> = serde_json::from_str(record)?;
        let member = |(name, seen): &(String, AtomicBool)| {
            let value = values.get(name)?;
            seen.store(true, Relaxed);
            Some(format!("{}:{value}", Json::from(name.as_str())))
        };
        Ok(format!("{{{}}}", self.0.iter().filter_map(member).collect::<Vec<_>>().join(",")))
    }
}

/// The same JSON with U+FFFD for each half of a surrogate pair that stands alone, as a trainer gets it.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix("\\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let (mut mended, mut next) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < next {
            continue;
        }
        next = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
            (Some(0xd800..0xe000), _) => mended.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    mended
}

/// The same JSON without its line ends and indentation, which no string can hold.
fn on_one_line(json: String) -> String {
    let has_lines = json.contains('\n') || json.contains('\r');
    if has_lines { json.split(['\n', '\r']).map(str::trim_ascii).collect() } else { json }
}

/// The same JSON with no character that a terminal would act on, or that some take for a line's end.
pub fn printable(json: String) -> String {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    // In UTF-8 each of those starts with one of these bytes, which are quicker to look for.
    let may_be_unsafe = |byte: u8| (byte < 0x20) | matches!(byte, 0x7f | 0xc2 | 0xe2);
    if !json.bytes().fold(false, |any, byte| any | may_be_unsafe(byte)) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut safe, c| {
        match c {
            // Valid JSON has tabs only between its values, and the others only inside strings.
            '\t' => safe.push(' '),
            c if is_unsafe(c) => safe += &format!("\\u{:04x}", c as u32),
            c => safe.push(c),
        }
        safe
    })
}
