//! Driving a format over one file, and numbering what it finds.

use bytes::Bytes;

use super::{Format, Input, Next};
use crate::error::{BoxError, Error, ErrorKind, Result};

/// The most records to cut at once. A short one takes many times its own size.
pub(crate) const MOST_RECORDS: usize = 2048;

/// A record, or a bad one.
pub(crate) struct Cut<R> {
    /// From 1, and rising. It is the count of lines, samples or rows up to the record's end.
    pub number: u64,
    /// The line, sample or row at which it starts, as users are told.
    pub origin: u64,
    /// The [position](Input::position) of its end. It is 0 if cutting could not begin there.
    pub end: u64,
    pub value: Result<R>,
}

impl<R> Cut<R> {
    #[inline]
    pub fn new(number: u64, end: u64, value: Result<R>) -> Self {
        Self { number, origin: number, end, value }
    }

    #[inline]
    pub fn is_fatal(&self) -> bool {
        self.value.as_ref().is_err_and(Error::is_fatal)
    }
}

/// Where a record was cut, whether it is good, bad or dropped.
pub(crate) struct Place {
    pub number: u64,
    pub end: u64,
    pub is_dropped: bool,
}

/// A format at work on a file. After an `Err`, nothing more can be read.
pub(crate) struct Cutter<F> {
    pub format: F,
    pub input: Input,
}

impl<F: Format> Cutter<F> {
    pub fn new(format: F) -> Self {
        Self { format, input: Input::new() }
    }

    /// For the bytes that follow record `number`. The format must have seen its header.
    pub fn after(format: F, number: u64) -> Self {
        Self { format, input: Input::after(number) }
    }

    /// Cuts the top of the file, and says whether the format has now seen its header.
    pub fn cut_header(&mut self) -> Result<bool> {
        Ok(!matches!(self.format.cut(&mut self.input).map_err(bad)?, Next::More))
    }

    /// Cuts the next record that has arrived, and appends it to `out` unless it is dropped. To return
    /// it would cost several more copies, which take a third of the time for a short line.
    #[inline]
    pub fn cut(&mut self, out: &mut Vec<Cut<F::Record>>) -> Result<Option<Place>> {
        let input = &mut self.input;
        let value = loop {
            match self.format.cut(input) {
                Ok(Next::Record(record)) => break Ok(record),
                Ok(Next::Bad(cause)) => break Err(bad(cause)),
                Ok(Next::Dropped) => return Ok(Some(end_record(input, true))),
                Ok(Next::Header) => {}
                Ok(Next::More) if input.is_last() && !input.is_empty() => {
                    return Err(Error::bad(CUT));
                }
                Ok(Next::More) => return Ok(None),
                Err(damage) => return Err(bad(damage)),
            }
        };
        let (origin, place) = (input.numbers.0, end_record(input, false));
        out.push(Cut { number: place.number, origin, end: place.end, value });
        Ok(Some(place))
    }

    /// The next record that has arrived, and is not dropped.
    pub fn cut_kept(&mut self) -> Result<Option<Cut<F::Record>>> {
        let mut out = Vec::new();
        while out.is_empty() && self.cut(&mut out)?.is_some() {}
        Ok(out.pop())
    }

    /// Gives the format the next of a file's `pieces`, or else its end. It is false after that.
    pub fn feed(&mut self, pieces: &mut impl Iterator<Item = Result<Bytes>>) -> Result<bool> {
        match pieces.next().transpose()? {
            Some(piece) => self.input.push(piece),
            None if self.input.is_last() => return Ok(false),
            None => self.input.close(),
        }
        Ok(true)
    }

    /// The next record of the file that `pieces` are the rest of.
    pub fn next_in(
        &mut self,
        pieces: &mut impl Iterator<Item = Result<Bytes>>,
    ) -> Result<Option<Cut<F::Record>>> {
        loop {
            match self.cut_kept()? {
                None if self.feed(pieces)? => {}
                found => return Ok(found),
            }
        }
    }

    /// An error that ends the file, as a record that follows all the others.
    pub fn damage<R>(&self, error: Error) -> Cut<R> {
        let error = match error.is_fatal() {
            true => error,
            false => error.context("the file cannot be read from here on"),
        };
        Cut::new(self.input.numbers.0.max(self.input.last_number.saturating_add(1)), 0, Err(error))
    }
}

#[inline]
fn end_record(input: &mut Input, is_dropped: bool) -> Place {
    let (number, end) = (input.numbers.1, input.end.take().unwrap_or(input.position()));

    input.last_end = if end > 0 { end } else { input.position() };
    input.taken = 0;
    input.count_from(number);
    Place { number, end, is_dropped }
}

pub(super) const CUT: &str = "it ends in the middle of a record";

pub(crate) fn bad(cause: BoxError) -> Error {
    Error::adopt(ErrorKind::BadRecord, cause)
}
