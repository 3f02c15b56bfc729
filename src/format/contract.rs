//! The contract of a format that is read from the top.

use super::input::Input;
use crate::error::BoxError;

/// A file format: how to cut bytes into records, and how to parse one.
///
/// [`reader::records`](crate::reader::records) streams such a format, and
/// [`Indexed`](crate::reader::Indexed) reads it in any order. They provide the paths and URLs,
/// decompression, the limit on a record, lanes and resume. Test yours with
/// [`check_format`](crate::testing::check_format).
///
/// Each file is cut by a clone of the format, so `cut` can keep state in `self`. A resume starts a
/// new clone at the end of some record, so what it keeps from one record to the next must come from
/// the file's [header](Self::HAS_HEADER).
///
/// ```
/// use batchline::prelude::*;
/// use batchline::reader::{self, Bytes, Format, Input, Next};
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("words.bin");
///
/// /// A byte with the length, and then the text.
/// #[derive(Clone)]
/// struct Words;
///
/// impl Format for Words {
///     type Record = Bytes;
///     type Item = String;
///     const NAME: &str = "words";
///
///     fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
///         let Some(&[len]) = input.peek(1) else { return Ok(Next::More) };
///         Ok(input.take(1 + usize::from(len)).map_or(Next::More, Next::Record))
///     }
///
///     fn parse(&self, record: Bytes) -> Result<String, BoxError> {
///         Ok(str::from_utf8(&record[1..])?.to_owned())
///     }
/// }
///
/// std::fs::write(&path, b"\x02to\x03and")?;
/// let words = reader::records(&path, Words).blocking();
/// assert_eq!(words.collect::<Result<Vec<_>, _>>()?, ["to", "and"]);
/// # Ok::<(), BoxError>(())
/// ```
pub trait Format: Send + 'static {
    /// A record that is still to be parsed: mostly [`Bytes`](bytes::Bytes), with whatever `parse`
    /// needs of the file's header.
    type Record: Send + 'static;
    /// What the reader gives.
    type Item;

    /// The name of the reader's stage. Checkpoints and indexes hold it, so change it if records
    /// come to end in other places.
    const NAME: &'static str;
    /// What errors count, as in "line 7".
    const UNIT: &'static str = "record";
    /// Whether UTF-16 and the [`Files::encoding`](crate::reader::Files::encoding) are turned into
    /// UTF-8 before they are cut.
    const IS_TEXT: bool = false;
    /// Whether later records depend on the top of the file. A resume then cuts the top again, up
    /// to [`Next::Header`] or the first record, before it jumps ahead.
    const HAS_HEADER: bool = false;

    /// Takes the next record off the front of `input`. The answers must not depend on how many
    /// bytes arrive at a time.
    ///
    /// # Errors
    ///
    /// If no later record can be found. That is the file's last bad record, and the reader goes on
    /// to the next file.
    fn cut(&mut self, input: &mut Input) -> Result<Next<Self::Record>, BoxError>;

    /// Parses one record, on any worker thread. `self` need not have cut anything.
    ///
    /// # Errors
    ///
    /// If the record is bad. The stream goes on.
    fn parse(&self, record: Self::Record) -> Result<Self::Item, BoxError>;

    /// The settings that decide where records end, such as a size. A checkpoint of a format with
    /// other settings is refused, and its index is made again.
    fn identity(&self) -> String {
        String::new()
    }

    /// Whether `cut` is now about as fast as a search for a byte. It then runs on the async
    /// runtime, which saves a trip to a worker.
    fn is_quick(&self) -> bool {
        false
    }

    /// Whether a plain file can start with `head`, for a format that can tell. Its files are then
    /// never mistaken for compressed ones, and can also be compressed with zlib. `head` is as short
    /// as the file is.
    fn is_start(_head: &[u8]) -> Option<bool> {
        None
    }
}

/// What [`Format::cut`] has found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Next<R> {
    /// A record, whose bytes have been taken.
    Record(R),
    /// A bad record, whose bytes have been taken or skipped.
    Bad(BoxError),
    /// Something that is left out and counted as dropped, such as a blank line.
    Dropped,
    /// The end of the header, which spares a resume the first record. It comes before any record.
    Header,
    /// Nothing, until more bytes come. At the end of the file it is an error if bytes are left, or
    /// have been taken for no record. So [skip](Input::skip) a trailer.
    More,
}
