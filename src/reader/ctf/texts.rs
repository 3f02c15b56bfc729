//! Files as plain text that can be read in parts.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use crate::error::origin::Origin;
use crate::error::{Error, Result};
use crate::format::lines::TextLines;
use crate::format::options::Options;
use crate::reader::decode::{cut_here, is_plain_text};
use crate::storage::file::Listed;
use crate::storage::local::{BLOCK, read_block};
use crate::system::sync::lock;

#[derive(Default)]
pub(super) struct Texts {
    /// Each file, and where its copy starts if it has one.
    files: Vec<(Listed, Option<u64>)>,
    /// The copies, one after another, so that many take one handle. It has no name, and so cannot
    /// be left behind.
    copies: Option<Mutex<File>>,
}

fn failure(file: &Listed, error: io::Error) -> Error {
    Error::fatal(error).context(file.path.display())
}

/// The open file, if it is local, and its bytes are its text with lines that end at LF.
fn plain(file: &Listed) -> io::Result<Option<File>> {
    if file.remote.is_some() {
        return Ok(None);
    }
    let (head, text) = read_block(file, None, 0, file.size.min(BLOCK as u64))?;
    let is_plain = is_plain_text(&head)
        // The first line may be longer than `head`.
        && (head.contains(&b'\n') || ((head.len() + BufReader::new(&text).skip_until(b'\n')?) as u64) < file.size);
    Ok(is_plain.then_some(text))
}

impl Texts {
    /// Appends a file, and opens its text: UTF-8, with an LF after each line.
    pub fn add(&mut self, file: Listed, options: &Options) -> Result<impl BufRead + use<>> {
        let failed = |error| failure(&file, error);
        let plain =
            if options.text.encoding().is_none() { plain(&file).map_err(failed)? } else { None };
        let (mut text, copy) = match plain {
            Some(text) => (text, None),
            None => self.copy(&file, options).map(|(text, start)| (text, Some(start)))?,
        };
        text.seek(SeekFrom::Start(copy.unwrap_or(0))).map_err(failed)?;
        let text = text.take(if copy.is_none() { file.size } else { u64::MAX });
        self.files.push((file, copy));
        Ok(BufReader::with_capacity(BLOCK, text))
    }

    /// Appends a file's lines to the copies, and says where they start.
    fn copy(&mut self, file: &Listed, options: &Options) -> Result<(File, u64)> {
        let failed = |error| failure(file, error).context("unpacking into the temporary folder");
        let copies = self.copies.take().map_or_else(|| tempfile::tempfile().map(Mutex::new), Ok);
        let mut text =
            lock(self.copies.insert(copies.map_err(failed)?)).try_clone().map_err(failed)?;
        let start = text.seek(SeekFrom::End(0)).map_err(failed)?;
        let mut out = BufWriter::with_capacity(BLOCK, &text);
        cut_here(file, TextLines::new(options.max_record_bytes, true), options, |line| {
            let line = line
                .value
                .map_err(|error| error.at(Origin::in_file(&file.path, "line", line.origin)))?;
            out.write_all(&line).and_then(|()| out.write_all(b"\n")).map_err(failed)
        })?;
        out.flush().map_err(failed)?;
        drop(out);
        Ok((text, start))
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { texts: self, open: None }
    }

    pub fn changed(&self, text: usize) -> Error {
        failure(&self.files[text].0, io::Error::other("the file changed while it was in use"))
    }
}

/// Reads parts of texts, and keeps the last file open.
pub(super) struct Reader<'a> {
    texts: &'a Texts,
    open: Option<(usize, File)>,
}

impl Reader<'_> {
    pub fn read(&mut self, text: usize, bytes: Range<u64>) -> Result<bytes::Bytes> {
        let ((file, copy), len) = (&self.texts.files[text], bytes.end - bytes.start);
        let failed = |error| failure(file, error);
        if let Some((start, copies)) = copy.zip(self.texts.copies.as_ref()) {
            let (mut copies, mut part) = (lock(copies), vec![0; len as usize]);
            copies.seek(SeekFrom::Start(start + bytes.start)).map_err(failed)?;
            return copies.read_exact(&mut part).map(|()| part.into()).map_err(failed);
        }
        let mut open = self.open.take().filter(|(open, _)| *open == text).map(|(_, open)| open);
        let part = file.read_here(bytes, &mut open);
        self.open = open.map(|open| (text, open));
        part
    }
}
