//! One line as text, and text in an error.

use crate::error::BoxError;

pub(crate) fn parse(line: &[u8]) -> Result<&str, BoxError> {
    let text = std::str::from_utf8(line).map_err(|error| {
        let at = error.valid_up_to();
        format!("byte {} (0x{:02x}) is not UTF-8: save the file as UTF-8", at + 1, line[at])
    })?;
    if memchr::memchr(0, line).is_some() {
        return Err(
            "the line holds a NUL byte, so the file is binary, or UTF-16 with no byte order mark"
                .into(),
        );
    }
    Ok(text)
}

/// The most characters of a record's own text that an error quotes.
const QUOTED: usize = 200;

pub(super) fn shorten(text: &str) -> String {
    let mut ends = text.char_indices().map(|(at, _)| at);
    match (ends.nth(QUOTED / 2), ends.nth_back(QUOTED / 2)) {
        (Some(head), Some(tail)) => format!("{} ... {}", &text[..head], &text[tail..]),
        _ => text.to_owned(),
    }
}
