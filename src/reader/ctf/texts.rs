//! Files as plain text that can be read in parts.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Mutex;

use crate::error::{Error, Result};
use crate::format::utf16::Utf16;
use crate::reader::{Files, lines};
use crate::storage::decompress::Compression;
use crate::storage::list::Listed;
use crate::storage::local::{BLOCK, read_block};
use crate::sync::lock;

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

/// Whether lines end at LF, and not at CR alone. The first may be longer than `head`.
fn has_lf(head: &[u8], rest: &File, size: u64) -> io::Result<bool> {
    Ok(head.contains(&b'\n')
        || ((head.len() + BufReader::new(rest).skip_until(b'\n')?) as u64) < size)
}

impl Texts {
    /// Appends a file, and opens its text: UTF-8, with an LF after each line.
    pub fn add(&mut self, file: Listed, max_line_bytes: usize) -> Result<impl BufRead + use<>> {
        let failed = |error| failure(&file, error);
        let (head, mut text) =
            read_block(&file, None, 0, file.size.min(BLOCK as u64)).map_err(failed)?;
        let is_plain = Compression::of(&head).is_ok_and(|found| found == Compression::Plain)
            && Utf16::detect(&head).is_none()
            && has_lf(&head, &text, file.size).map_err(failed)?;
        let mut copy = None;
        if !is_plain {
            let failed = |error| failed(error).context("unpacking into the temporary folder");
            let copies =
                self.copies.take().map_or_else(|| tempfile::tempfile().map(Mutex::new), Ok);
            text = lock(self.copies.insert(copies.map_err(failed)?)).try_clone().map_err(failed)?;
            copy = Some(text.seek(SeekFrom::End(0)).map_err(failed)?);
            let source =
                Files::new([&file.path]).keep_blank_lines(true).max_line_bytes(max_line_bytes);
            let mut out = BufWriter::with_capacity(BLOCK, &text);
            for line in lines(source).replicated().blocking() {
                writeln!(out, "{}", line?).map_err(failed)?;
            }
            out.flush().map_err(failed)?;
        }
        text.seek(SeekFrom::Start(copy.unwrap_or(0))).map_err(failed)?;
        let text = text.take(if is_plain { file.size } else { u64::MAX });
        self.files.push((file, copy));
        Ok(BufReader::with_capacity(BLOCK, text))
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
        let open = self.open.take().filter(|(open, _)| *open == text).map(|(_, open)| open);
        let (part, open) = read_block(file, open, bytes.start, len).map_err(failed)?;
        self.open = Some((text, open));
        Ok(part)
    }
}
