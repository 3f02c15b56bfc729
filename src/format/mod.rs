//! File formats: bytes in, records out.

#[cfg(feature = "npy")]
pub(crate) mod array;
pub(crate) mod cell;
mod contract;
pub(crate) mod csv;
pub(crate) mod ctf;
pub(crate) mod cut;
pub(crate) mod encoding;
#[cfg(feature = "tfrecord")]
pub(crate) mod example;
pub(crate) mod guard;
#[cfg(feature = "image")]
pub(crate) mod image;
mod input;
pub(crate) mod jsonl;
pub(crate) mod lines;
pub(crate) mod names;
#[cfg(feature = "npy")]
pub(crate) mod npy;
pub(crate) mod options;
#[cfg(feature = "arrow")]
pub(crate) mod table;
#[cfg(not(feature = "arrow"))]
pub(crate) mod table {
    pub(crate) mod options;
}
pub(crate) mod text;
#[cfg(feature = "tfrecord")]
pub(crate) mod tfrecord;
#[cfg(any(feature = "arrow", feature = "npy"))]
pub(crate) mod units;
pub(crate) mod wanted;
#[cfg(feature = "webdataset")]
pub(crate) mod webdataset;

pub use contract::{Format, Next};
pub use input::Input;
