//! Finding files, and getting at their bytes.

mod braces;
pub(crate) mod decompress;
pub(crate) mod list;
pub(crate) mod local;
mod wildcards;
