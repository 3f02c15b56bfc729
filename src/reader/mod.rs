//! Readers: pipelines and datasets of the records in files.
//!
//! Files are streamed, so they may be larger than memory. [`Files`] says how they are named, where
//! they are, and in what order they are read.
//!
//! | Format | Feature | As a stream | By index |
//! |---|---|---|---|
//! | text | | [`lines`] | |
//! | JSON Lines | | [`jsonl`] | [`Indexed`] |
//! | CSV, TSV | | [`csv`] | |
//! | Parquet | `parquet` | `parquet`, `parquet_tables` | `TableRows` |
//! | Arrow IPC | `arrow` | `arrow`, `arrow_tables` | `TableRows` |
//! | WebDataset | `webdataset` | `webdataset` | [`Indexed`] |
//! | TFRecord | `tfrecord` | `tfrecord`, `tfrecord_raw` | [`Indexed`] |
//! | NPY, NPZ, IDX | `npy` | `arrays` | `Arrays` |
//! | CTF | | | [`Ctf`] |
//! | token ids | | | [`TokenFiles`] |
//! | one sample a file | | | [`WholeFiles`] |
//! | images with labels | `image` | | `vision::ImageFolder`, `vision::ImageList` |
//! | your own [`Format`] | | [`records`] | [`Indexed`] |

#[cfg(feature = "npy")]
mod arrays;
mod ctf;
mod custom;
mod decode;
mod description;
mod file_format;
mod files;
mod folders;
#[cfg(feature = "image")]
pub(crate) mod images;
mod index;
mod interleave;
mod kept;
mod leave_out;
mod options;
mod portion;
mod random;
mod shard;
mod sharing;
mod spans;
mod split;
#[cfg(feature = "arrow")]
mod table;
mod text;
#[cfg(feature = "tfrecord")]
mod tfrecord;
mod thread;
mod tokens;
#[cfg(any(feature = "arrow", feature = "npy", feature = "webdataset"))]
mod turns;
#[cfg(any(feature = "arrow", feature = "npy"))]
mod units;
#[cfg(feature = "webdataset")]
mod webdataset;
mod whole;

#[cfg(feature = "npy")]
pub use arrays::{Arrays, arrays};
#[doc(no_inline)]
pub use bytes::Bytes;
pub use ctf::{Ctf, CtfOptions};
pub use custom::records;
pub use file_format::FileFormat;
pub use files::Files;
pub use index::{IndexFormat, Indexable, Indexed};
pub use random::RandomData;
/// Any JSON value, for records with no fixed type: `jsonl::<Json>(path)`.
pub use serde_json::Value as Json;
#[cfg(feature = "arrow")]
pub use table::{TableRows, arrow, arrow_tables};
#[cfg(feature = "parquet")]
pub use table::{parquet, parquet_tables};
pub use text::{csv, jsonl, lines};
#[cfg(feature = "tfrecord")]
pub use tfrecord::{tfrecord, tfrecord_raw};
pub(crate) use thread::on_thread;
pub use tokens::{TokenFiles, TokenType, TokenWindow, TokenWindows};
#[cfg(feature = "webdataset")]
pub use webdataset::webdataset;
pub use whole::{WholeFile, WholeFiles};

pub use crate::data::Value;
#[cfg(feature = "npy")]
pub use crate::format::array::ArrayRow;
#[cfg(feature = "arrow")]
pub use crate::format::table::Table;
pub use crate::format::{Format, Input, Next};
