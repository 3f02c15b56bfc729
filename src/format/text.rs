//! One line as text.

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
