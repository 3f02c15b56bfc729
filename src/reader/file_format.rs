//! Formats, and the names of their files.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::error::{Error, Result, require};

/// Extensions that say how a file is compressed, and not what it holds.
const COMPRESSED: [&str; 9] = ["gz", "gzip", "zst", "zstd", "xz", "bz2", "bzip2", "lz4", "zlib"];

/// One of the built-in formats, for programs that learn only at run time which reader they need.
///
/// ```
/// use batchline::reader::FileFormat;
///
/// assert_eq!(FileFormat::of(&["train-00.jsonl.zst".into()])?, FileFormat::Jsonl);
/// assert_eq!("TSV".parse::<FileFormat>()?, FileFormat::Csv);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FileFormat {
    /// Each line is the field "text"
    Text,
    /// JSON Lines
    Jsonl,
    /// CSV or TSV; every cell is a string
    #[cfg_attr(feature = "cli", value(alias = "tsv"))]
    Csv,
    /// Parquet
    Parquet,
    /// An Arrow IPC file or stream
    Arrow,
    /// A tar file of samples
    Webdataset,
    /// TFRecord, of tf.train.Example
    Tfrecord,
    /// NumPy's NPY, in which each row is the field "data", and NPZ, with a field for each array
    #[cfg_attr(feature = "cli", value(alias = "npz"))]
    Npy,
    /// MNIST's format; each row is the field "data"
    Idx,
    /// CNTK's text format, whose streams must be described
    Ctf,
    /// Each file is the fields "path" and "bytes"
    Files,
}

impl FileFormat {
    /// The format that the extensions of all the files stand for.
    pub fn of(files: &[PathBuf]) -> Result<Self> {
        let unknown = |path| {
            Error::setup(format!(
                "{path:?}: its extension does not tell the format: give the `format`"
            ))
        };
        let mut formats = files.iter().map(|path| Self::of_file(path).ok_or_else(|| unknown(path)));
        let first = formats.next().ok_or_else(|| Error::setup("there are no files"))??;
        for (format, path) in formats.zip(&files[1..]) {
            require!(
                format? == first,
                "{:?} and {path:?} have different formats: read one kind at a time",
                files[0]
            )?;
        }
        Ok(first)
    }

    fn of_file(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        if name.contains("idx") && name.contains("-ubyte") {
            return Some(Self::Idx);
        }
        let mut extensions = name.split_once('.')?.1.rsplit('.');
        let last = extensions.find(|extension| !COMPRESSED.contains(extension))?;
        // TensorFlow numbers its shards as in `train.tfrecord-00000-of-00010`.
        Self::of_extension(last.split('-').next()?)
    }

    fn of_extension(extension: &str) -> Option<Self> {
        match extension {
            "txt" | "text" => Some(Self::Text),
            "jsonl" | "ndjson" | "json" | "jl" => Some(Self::Jsonl),
            "csv" | "tsv" | "tab" => Some(Self::Csv),
            "parquet" | "pq" => Some(Self::Parquet),
            "arrow" | "arrows" | "feather" | "ipc" => Some(Self::Arrow),
            "tar" | "tgz" | "txz" | "tbz" | "tbz2" | "tzst" => Some(Self::Webdataset),
            "tfrecord" | "tfrecords" | "tfrec" => Some(Self::Tfrecord),
            "npy" | "npz" => Some(Self::Npy),
            "idx" => Some(Self::Idx),
            "ctf" => Some(Self::Ctf),
            _ => None,
        }
    }
}

/// Takes a format's name or one of its extensions, in any letter case.
impl FromStr for FileFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        const NAMES: &str =
            "text, jsonl, csv, parquet, arrow, webdataset, tfrecord, npy, idx, ctf and files";
        match name.trim().trim_start_matches('.').to_lowercase().as_str() {
            "webdataset" => Ok(Self::Webdataset),
            "files" => Ok(Self::Files),
            other => Self::of_extension(other).ok_or_else(|| {
                Error::setup(format!("there is no format {name:?}: there are {NAMES}"))
            }),
        }
    }
}
