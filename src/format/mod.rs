//! File formats: bytes in, records out.

#[cfg(feature = "npy")]
pub(crate) mod array;
pub(crate) mod cell;
pub(crate) mod csv;
pub(crate) mod ctf;
pub(crate) mod cut;
pub(crate) mod encoding;
#[cfg(feature = "tfrecord")]
pub(crate) mod example;
#[cfg(feature = "image")]
pub(crate) mod image;
pub(crate) mod jsonl;
pub(crate) mod lines;
pub(crate) mod names;
#[cfg(feature = "npy")]
pub(crate) mod npy;
pub(crate) mod options;
#[cfg(any(feature = "arrow", feature = "npy", feature = "tfrecord", feature = "webdataset"))]
pub(crate) mod pending;
#[cfg(feature = "arrow")]
pub(crate) mod table;
pub(crate) mod text;
#[cfg(feature = "tfrecord")]
pub(crate) mod tfrecord;
#[cfg(feature = "webdataset")]
pub(crate) mod webdataset;
