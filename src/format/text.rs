//! The options of text files, one line as text, and text in an error.

use encoding_rs::{Encoding, UTF_8};

use super::encoding::MALFORMED;
use crate::error::{BoxError, Error, require};

#[derive(Clone, Debug, Default)]
pub(crate) struct TextOptions {
    pub keep_blank_lines: bool,
    /// A WHATWG label.
    pub label: Option<String>,
}

impl TextOptions {
    /// The encoding that was named, unless it is UTF-8.
    pub fn encoding(&self) -> Option<&'static Encoding> {
        let named = Encoding::for_label_no_replacement(self.label.as_ref()?.as_bytes());
        named.filter(|&encoding| encoding != UTF_8)
    }

    pub fn check(&self) -> Result<(), Error> {
        let Some(label) = &self.label else { return Ok(()) };
        require!(
            Encoding::for_label_no_replacement(label.as_bytes()).is_some(),
            "{label:?} is no encoding that can be read: give a WHATWG label, such as windows-1252, latin1, \
             shift_jis, gbk or utf-16le"
        )
    }

    /// The options that change the records, for a checkpoint: a format's `own`, and then these.
    pub fn tag(&self, own: impl IntoIterator<Item = Option<String>>) -> String {
        let shared = [
            self.keep_blank_lines.then(|| "with blank lines".into()),
            self.encoding().map(|encoding| format!("encoding {}", encoding.name())),
        ];
        Vec::from_iter(own.into_iter().chain(shared).flatten()).join(", ")
    }
}

/// A line or a row of a text file.
pub(crate) fn parse(line: &[u8]) -> Result<&str, BoxError> {
    let text = std::str::from_utf8(line).map_err(|error| {
        let (at, byte) = (error.valid_up_to() + 1, line[error.valid_up_to()]);
        match byte {
            MALFORMED => format!("byte {at} is not valid text: {ENCODING}"),
            _ => format!("byte {at} (0x{byte:02x}) is not UTF-8: {ENCODING}"),
        }
    })?;
    if memchr::memchr(0, line).is_some() {
        return Err(NUL.into());
    }
    Ok(text)
}

const ENCODING: &str = "name the file's encoding with `Files::encoding`, such as windows-1252 for \
    what Excel saves in Western Europe and America";
const NUL: &str = "the line holds a NUL byte, so the file is binary, or UTF-16 with no byte order mark, \
    which needs `Files::encoding(\"utf-16le\")` or \"utf-16be\"";

/// A member of an archive, to which no encoding applies.
pub(super) fn parse_member(bytes: &[u8]) -> Result<&str, &'static str> {
    parse(bytes).map_err(|_| "the member is binary, or is not UTF-8: take it as `bytes::Bytes`")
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
