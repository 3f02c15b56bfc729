//! What Python's `json` writes and JSON forbids: `NaN`, `Infinity`, `-Infinity` and lone surrogates.
//!
//! Only text that `serde_json` has refused comes here. It is rewritten as strict JSON, with those
//! floats in quotes, and parsed again. A string that the parser lends from one of those places is
//! handed on as a float.

use std::ops::Range;

use crate::data::Value;

const FLOATS: [(&[u8], f64); 3] =
    [(b"NaN", f64::NAN), (b"Infinity", f64::INFINITY), (b"-Infinity", f64::NEG_INFINITY)];

/// Python's JSON, rewritten.
pub(super) struct Strict {
    pub text: Vec<u8>,
    /// Each float that is not finite, and its place with its quotes.
    floats: Vec<(Range<usize>, f64)>,
}

/// The code unit of the `\uXXXX` that starts `text`.
fn code_unit(text: &[u8]) -> Option<u16> {
    let digits = str::from_utf8(text.strip_prefix(b"\\u")?.get(..4)?).ok()?;
    u16::from_str_radix(digits, 16).ok()
}

/// Where the parser was in `text` when it failed.
fn offset_of(error: &serde_json::Error, text: &[u8]) -> usize {
    let lines = text.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
    lines.map(<[u8]>::len).sum::<usize>() + error.column()
}

impl Strict {
    pub fn new(json: &[u8]) -> Self {
        let (mut text, mut floats) = (Vec::with_capacity(json.len() + 8), Vec::new());
        let (mut rest, mut in_string) = (json, false);
        while let Some(&byte) = rest.first() {
            let mut len = 1;
            if byte == b'"' {
                in_string = !in_string;
            } else if in_string && byte == b'\\' {
                len = match (code_unit(rest), rest.get(6..).and_then(code_unit)) {
                    (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => 12,
                    (Some(0xd800..0xe000), _) => {
                        text.extend_from_slice(b"\\ufffd");
                        rest = &rest[6..];
                        continue;
                    }
                    _ => rest.len().min(2),
                };
            } else if in_string {
                len = memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
            } else if let Some(&(word, float)) =
                FLOATS.iter().find(|(word, _)| rest.starts_with(word))
            {
                floats.push((text.len()..text.len() + word.len() + 2, float));
                text.extend([b"\"", word, b"\""].into_iter().flatten());
                rest = &rest[word.len()..];
                continue;
            }
            text.extend_from_slice(&rest[..len]);
            rest = &rest[len..];
        }
        Self { text, floats }
    }

    /// The place of the NaN at which the parser failed, if it was at one.
    pub fn nan_at(&self, error: &serde_json::Error) -> Option<Range<usize>> {
        let at = offset_of(error, &self.text);
        let (place, float) =
            self.floats.iter().find(|(place, _)| place.start < at && at <= place.end)?;
        float.is_nan().then(|| place.clone())
    }

    /// The column of an error in the text as it was written.
    pub fn column_of(&self, error: &serde_json::Error) -> usize {
        let at = offset_of(error, &self.text);
        error.column() - 2 * self.floats_in(at - error.column()..at).len()
    }

    fn floats_in(&self, bytes: Range<usize>) -> &[(Range<usize>, f64)] {
        let later = &self.floats[self.floats.partition_point(|(at, _)| at.start < bytes.start)..];
        &later[..later.partition_point(|(at, _)| at.end <= bytes.end)]
    }

    /// The place of some of the text, which the parser has lent.
    fn place_of(&self, lent: &[u8]) -> Option<Range<usize>> {
        let start = lent.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?;
        (start < self.text.len()).then(|| start..start + lent.len())
    }

    /// The float, if `lent` is what lies between its quotes.
    pub fn float(&self, lent: &[u8]) -> Option<f64> {
        let Range { start, end } = self.place_of(lent)?;
        let quoted = start.checked_sub(1)?..end + 1;
        self.floats_in(quoted.clone()).first().filter(|(at, _)| *at == quoted).map(|found| found.1)
    }

    /// The text of a `RawValue` that holds such floats, with each as [`Value`] spells it.
    pub fn raw(&self, lent: &str) -> Option<String> {
        let place = self.place_of(lent.as_bytes())?;
        let (mut raw, mut done) = (String::new(), 0);
        for (at, float) in self.floats_in(place.clone()) {
            raw += &lent[done..at.start - place.start];
            raw += &serde_json::to_string(&Value::Float(*float)).ok()?;
            done = at.end - place.start;
        }
        (done > 0).then(|| raw + &lent[done..])
    }
}
