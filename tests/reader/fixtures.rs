//! Files for the readers to read.

use std::io::Write;
use std::path::{Path, PathBuf};

use batchline::SeededRng;
use tempfile::TempDir;

/// How much readers take from a file at a time. Tests put line ends and damage around its multiples.
pub const BLOCK: usize = 128 << 10;

/// A temporary folder.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder in which each file's only line is its own name.
    pub fn of(names: &[&str]) -> Self {
        let folder = Self::new();
        names.iter().for_each(|name| drop(folder.write(name, name)));
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Packing {
    Plain,
    Gzip,
    Zstd,
    GzipMembers,
    ZstdFrames,
}

impl Packing {
    pub const ALL: [Self; 5] =
        [Self::Plain, Self::Gzip, Self::Zstd, Self::GzipMembers, Self::ZstdFrames];

    /// The last two cut the content into seven frames, with no regard for lines.
    pub fn pack(self, content: impl AsRef<[u8]>) -> Vec<u8> {
        let content = content.as_ref();
        let parts = content.chunks(content.len().div_ceil(7).max(1));
        match self {
            Self::Plain => content.to_vec(),
            Self::Gzip => gzip(content),
            Self::Zstd => zstd(content),
            Self::GzipMembers => parts.flat_map(gzip).collect(),
            Self::ZstdFrames => parts.flat_map(zstd).collect(),
        }
    }
}

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

/// With a checksum, as the `zstd` command writes.
pub fn zstd(content: &[u8]) -> Vec<u8> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.include_checksum(true).unwrap();
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(bytes).collect()
}

/// Distinct lines of about these lengths, too random to compress into one block.
pub fn noise(seed: u64, lengths: impl IntoIterator<Item = usize>) -> Vec<String> {
    let mut rng = SeededRng::new(seed);
    let line = |(number, length): (usize, usize)| {
        let words = (0..length / 16).map(|_| format!("{:016x}", rng.next_u64()));
        format!("{seed}-{number}-é{}", words.collect::<String>())
    };
    lengths.into_iter().enumerate().map(line).collect()
}

pub fn joined(lines: &[String]) -> String {
    lines.join("\n") + "\n"
}
