//! Cutting files into the splits that lanes share out.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::ops::Range;

use crate::error::{Error, Result};
use crate::format::utf16::Utf16;
use crate::storage::decompress::Compression;
use crate::storage::list::Listed;

/// The lines of a file that one lane reads.
#[derive(Clone, Debug)]
pub(super) struct Split {
    pub file: Listed,
    /// From the start of a line to the start of another.
    pub bytes: Range<u64>,
    /// Every `stride`th line, from this one on, counted from 0.
    first: u64,
    stride: u64,
}

impl Split {
    #[inline]
    pub fn has_line(&self, number: u64) -> bool {
        self.stride == 1 || (number - 1) % self.stride == self.first
    }
}

/// Whole files if there are as many as lanes, and otherwise enough parts of each.
///
/// Plain files of `large` bytes or more are cut into ranges, so that a lane reads only its own.
/// Compressed ones cannot be, and small ones keep their order and line numbers with a stride.
pub(super) fn split(files: Vec<Listed>, lanes: usize, large: u64) -> Result<Vec<Split>> {
    let (parts, mut splits) = (lanes.div_ceil(files.len()) as u64, Vec::new());
    for file in files {
        let cuts = if parts > 1 && file.size >= large { cuts(&file, parts) } else { Ok(None) };
        let split = |bytes, first, stride| Split { file: file.clone(), bytes, first, stride };
        match cuts.map_err(|error| Error::fatal(error).context(file.path.display()))? {
            Some(cuts) => splits.extend(cuts.windows(2).map(|ends| split(ends[0]..ends[1], 0, 1))),
            None => splits.extend((0..parts).map(|first| split(0..file.size, first, parts))),
        }
    }
    Ok(splits)
}

/// The ends of `parts` ranges of whole lines, unless the file's bytes are not its text.
fn cuts(file: &Listed, parts: u64) -> io::Result<Option<Vec<u64>>> {
    let mut reader = BufReader::new(File::open(&file.path)?);
    let head = reader.fill_buf()?;
    if !matches!(Compression::of(head), Ok(Compression::Plain)) || Utf16::detect(head).is_some() {
        return Ok(None);
    }
    let (mut cuts, mut last) = (vec![0], 0);
    for part in 1..parts {
        let even = (u128::from(file.size) * u128::from(part) / u128::from(parts)) as u64;
        // One long line can reach past several cuts, and is read only once.
        if even > last {
            last = reader.seek(SeekFrom::Start(even - 1))? + reader.skip_until(b'\n')? as u64;
        }
        cuts.push(last.min(file.size));
    }
    cuts.push(file.size);
    Ok(Some(cuts))
}
