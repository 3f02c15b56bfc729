//! File formats: bytes in, records out.

pub(crate) mod ctf;
pub(crate) mod jsonl;
pub(crate) mod lines;
pub(crate) mod text;
pub(crate) mod utf16;
