//! TFRecord's framing: a length, its checksum, the payload and its checksum.

use bytes::Bytes;

use super::cut::{Cut, Cutter};
use super::options::{Options, over_limit};
use super::pending::Pending;
use crate::error::{BoxError, Error, Result};

const HEAD: usize = 12;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length that a record claims, if its checksum is right.
fn length(head: &[u8]) -> Option<u64> {
    let (length, rest) = head.split_first_chunk()?;
    rest.starts_with(&checksum(length)).then(|| u64::from_le_bytes(*length))
}

/// The payload of what the cutter gives. It is checked here, which is on the workers.
pub(crate) fn payload(record: &[u8]) -> Result<&[u8], BoxError> {
    match record.split_last_chunk() {
        Some((payload, sum)) if *sum == checksum(payload) => Ok(payload),
        _ => Err("the record is damaged: its checksum is wrong".into()),
    }
}

/// Gives each payload with its checksum.
pub(crate) struct TfRecordCutter {
    limit: usize,
    input: Pending,
    count: u64,
    /// What is left of a record that is too long.
    to_skip: u64,
}

impl TfRecordCutter {
    pub fn new(options: &Options) -> Self {
        Self { limit: options.max_record_bytes, input: Pending::default(), count: 0, to_skip: 0 }
    }
}

impl Cutter for TfRecordCutter {
    type Record = Bytes;
    const IS_QUICK: bool = true;

    fn push(&mut self, piece: Bytes, out: &mut Vec<Cut<Bytes>>) -> Result<()> {
        self.input.push(piece);
        loop {
            let record = if self.to_skip > 0 {
                self.to_skip = self.input.skip(self.to_skip);
                (self.to_skip == 0).then(|| Err(over_limit("record", self.limit)))
            } else {
                let Some(head) = self.input.peek(HEAD) else { return Ok(()) };
                let len = length(head).ok_or_else(|| {
                    Error::bad(match (self.count, head) {
                        (0, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) => {
                            "it seems to be compressed with zlib: write it with GZIP"
                        }
                        (0, _) => "this is not a TFRecord file, or its first length is damaged",
                        _ => "the checksum of a record's length is wrong",
                    })
                })?;
                let whole = len.saturating_add(HEAD as u64 + 4);
                if len > self.limit as u64 {
                    self.to_skip = whole;
                    continue;
                }
                self.input.take(whole as usize).map(|record| Ok(record.slice(HEAD..)))
            };
            let Some(record) = record else { return Ok(()) };
            self.count += 1;
            out.push(Cut::new(self.count, self.input.position, record));
        }
    }

    fn finish(&mut self, _: &mut Vec<Cut<Bytes>>) -> Result<()> {
        match self.input.len == 0 && self.to_skip == 0 {
            true => Ok(()),
            false => Err(Error::bad("it ends in the middle of a record")),
        }
    }

    fn next_number(&self) -> u64 {
        self.count + 1
    }

    fn jump(&mut self, number: u64) {
        self.count = number;
    }

    /// A length can spell the mark of gzip.
    fn is_plain(head: &[u8]) -> bool {
        length(head).is_some()
    }
}
