//! Telling from a file's top whether it is JSON Lines, or JSON whose records may span lines.

use crate::format::lines::BOM;
use crate::format::wanted::{Inside, Wanted};

/// The most bytes that are looked at.
pub(crate) const TOP: usize = 256 << 10;

/// How many `[` the first line of an array can start with.
const MOST_LISTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// A record on each line.
    Lines,
    /// An array of records that spans lines. More such arrays may follow.
    Array,
    /// An array of records on the file's only line.
    ArrayOnOneLine,
    /// Indented objects, one after another, as `jq` prints them.
    Objects,
}

/// `text` from its first byte that is not white space or a byte order mark.
pub(super) fn trimmed(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = text.trim_ascii_start().strip_prefix(BOM) {
        text = rest;
    }
    text.trim_ascii_start()
}

/// How many `[` the text starts with, and the byte after them.
fn opening(text: &[u8]) -> (usize, Option<u8>) {
    let mut bytes = trimmed(text).iter().copied().filter(|byte| !byte.is_ascii_whitespace());
    let lists = bytes.clone().take_while(|&byte| byte == b'[').count();
    (lists, bytes.nth(lists))
}

/// How deeply the brackets outside strings are nested: at the most, and at the end.
pub(super) fn depths(text: &[u8]) -> (usize, usize) {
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
    (deepest, depth)
}

impl Layout {
    /// Whether the first few bytes already show that a file is JSON Lines, as they mostly do.
    pub fn starts_as_lines(head: &[u8]) -> bool {
        match trimmed(&head[..head.len().min(16)]) {
            [b'{', b'"', ..] | [b'{', b' ', b'"', ..] => true,
            [] | [b'{' | b'[', ..] => false,
            // A byte order mark can arrive in parts.
            [first, ..] => *first != BOM[0],
        }
    }

    /// From the first [`TOP`] bytes. It is `None` if they hold only one line, which starts with `[`.
    pub fn by_shape(top: &[u8]) -> Option<Self> {
        let text = trimmed(top);
        let (line, rest) = text.split_at(memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
        let (line, rest) = (line.trim_ascii_end(), trimmed(rest));
        if line == b"{" && rest.starts_with(b"\"") {
            return Some(Self::Objects);
        } else if !line.starts_with(b"[") {
            return Some(Self::Lines);
        } else if rest.is_empty() {
            return None;
        }
        // Otherwise a line that is left open is a damaged record.
        let (lists, next) = opening(text);
        let goes_on = next == Some(b'{') || matches!(line.last(), Some(b'[' | b'{' | b','));
        let is_array = goes_on && lists <= MOST_LISTS && depths(line).1 > 0;
        Some(if is_array { Self::Array } else { Self::Lines })
    }

    /// From the first [`TOP`] bytes. The type and the name decide whether an only line is one record.
    pub(super) fn of(top: &[u8], wanted: Wanted, is_named_lines: bool) -> Self {
        let (lists, next) = opening(top);
        let holds_objects = matches!(next, Some(b'{' | b']'));
        let has_list_around_records = lists == wanted.lists + 1
            && match wanted.inside {
                Inside::Object => holds_objects,
                Inside::Scalar => true,
                Inside::Anything => holds_objects && lists == 1 && !is_named_lines,
            };
        match Self::by_shape(top) {
            Some(Self::Array) if lists <= wanted.lists && next != Some(b']') => Self::Lines,
            Some(layout) => layout,
            None if has_list_around_records => Self::ArrayOnOneLine,
            None => Self::Lines,
        }
    }
}
