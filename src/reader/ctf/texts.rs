//! Where the text of each sequence can be read again.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::storage::file::Listed;
use crate::storage::local::BLOCK;
use crate::system::sync::lock;

#[derive(Default)]
pub(super) struct Texts {
    /// Each file, and whether its sequences are read from the copies.
    pub files: Vec<(Listed, bool)>,
    /// The copies, one after another, so that many take one handle. It has no name, and so cannot
    /// be left behind.
    copies: Mutex<Option<BufWriter<File>>>,
    copied: u64,
}

fn failure(file: &Listed, error: io::Error) -> Error {
    file.locate(Error::fatal(error)).context("unpacking into the temporary folder")
}

impl Texts {
    /// Where to read a sequence of the last file. That is `bytes`, if the file is local and those are
    /// offsets in it, and else a copy of `text`.
    pub fn keep(&mut self, text: &[u8], bytes: Range<u64>) -> Result<Range<u64>> {
        let (file, is_copied) = self.files.last_mut().expect("a file is being read");
        *is_copied = file.remote.is_some() || bytes.end == 0;
        if !*is_copied {
            return Ok(bytes);
        }
        let (failed, mut copies) = (|error| failure(file, error), lock(&self.copies));
        let copies = match &mut *copies {
            Some(copies) => copies,
            none => {
                none.insert(BufWriter::with_capacity(BLOCK, tempfile::tempfile().map_err(failed)?))
            }
        };
        copies.write_all(text).map_err(failed)?;
        self.copied += text.len() as u64;
        Ok(self.copied - text.len() as u64..self.copied)
    }

    /// Ends the copy of `file`, so that a full disk is found now.
    pub fn flush(&self, file: &Listed) -> Result<()> {
        lock(&self.copies)
            .iter_mut()
            .try_for_each(Write::flush)
            .map_err(|error| failure(file, error))
    }

    /// Reads what [`keep`](Self::keep) gave for file `number`. `open` keeps it open for the next call.
    pub fn read(&self, number: usize, bytes: Range<u64>, open: &mut Option<File>) -> Result<Bytes> {
        let (file, is_copied) = &self.files[number];
        if !is_copied {
            return file.read_here(bytes, open);
        }
        let (mut copies, mut text) =
            (lock(&self.copies), vec![0; (bytes.end - bytes.start) as usize]);
        let copies = copies.as_mut().expect("it has been copied").get_mut();
        let read =
            copies.seek(SeekFrom::Start(bytes.start)).and_then(|_| copies.read_exact(&mut text));
        read.map(|()| text.into()).map_err(|error| failure(file, error))
    }
}
