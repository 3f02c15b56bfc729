//! Readers: pipelines of the records in files.
//!
//! Files are streamed, so they may be larger than memory. [`Files`] says how they are named and
//! in what order they are read.

mod ctf;
mod files;
mod interleave;
mod memory;
mod random;
mod shard;
mod split;
mod text;
mod tokens;

pub use ctf::{Ctf, CtfOptions};
pub use files::Files;
pub use random::RandomData;
pub use text::{jsonl, lines};
pub use tokens::{TokenFiles, TokenType, TokenWindow, TokenWindows};

/// Any JSON value, for records with no fixed type: `jsonl::<Json>(path)`.
pub use serde_json::Value as Json;
