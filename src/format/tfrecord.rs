//! TFRecord's framing: a length, its checksum, the payload and its checksum.

use std::marker::PhantomData;

use bytes::{Buf, Bytes};
use serde::de::DeserializeOwned;

use super::cut::CUT;
use super::options::{Options, over_limit};
use super::{Format, Input, Next, example};
use crate::error::BoxError;
use crate::storage::file::Listed;

const HEAD: usize = 12;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The length that a record claims, if its checksum is right.
fn length(head: &[u8]) -> Option<u64> {
    let (length, rest) = head.split_first_chunk()?;
    rest.starts_with(&checksum(length)).then(|| u64::from_le_bytes(*length))
}

/// The payload of a record. It is checked here, which is on the workers.
pub(crate) fn payload(record: &[u8]) -> Result<&[u8], BoxError> {
    match record.split_last_chunk() {
        Some((payload, sum)) if *sum == checksum(payload) => Ok(payload),
        _ => Err("the record is damaged: its checksum is wrong".into()),
    }
}

pub(crate) struct TfRecords<T> {
    limit: usize,
    /// An `Example` whose features go before those of each record.
    features: Vec<u8>,
    /// What is left of a record that is too long.
    to_skip: u64,
    of: PhantomData<fn() -> T>,
}

impl<T> TfRecords<T> {
    pub fn new(file: &Listed, options: &Options) -> Self {
        let (limit, features) = (options.max_record_bytes, example::of_partition(&file.partition));
        Self { limit, features, to_skip: 0, of: PhantomData }
    }

    /// A record that is damaged or is no example stays as it is.
    fn with_features(&self, record: Bytes) -> Bytes {
        let own = (!self.features.is_empty()).then(|| payload(&record).ok()).flatten();
        let Some(own) = own.filter(|own| example::starts_as_one(own)) else { return record };
        let mut joined = [&self.features, own].concat();
        joined.extend(checksum(&joined));
        joined.into()
    }
}

impl<T: DeserializeOwned + 'static> Format for TfRecords<T> {
    /// The payload with its checksum.
    type Record = Bytes;
    type Item = T;
    const NAME: &'static str = "tfrecord";

    fn cut(&mut self, input: &mut Input) -> Result<Next<Bytes>, BoxError> {
        if self.to_skip == 0 {
            let Some(head) = input.peek(HEAD) else { return Ok(Next::More) };
            let len = length(head).ok_or(match input.is_top() {
                true => "this is not a TFRecord file, or its first length is damaged",
                false => "the checksum of a record's length is wrong",
            })?;
            let whole = len.saturating_add(HEAD as u64 + 4);
            if len <= self.limit as u64 {
                let Some(mut record) = input.take(whole as usize) else { return Ok(Next::More) };
                record.advance(HEAD);
                return Ok(Next::Record(self.with_features(record)));
            }
            self.to_skip = whole;
        }
        self.to_skip = input.skip(self.to_skip);
        match self.to_skip {
            0 => Ok(Next::Bad(over_limit("record", self.limit).into())),
            _ if input.is_last() => Err(CUT.into()),
            _ => Ok(Next::More),
        }
    }

    fn parse(&self, record: Bytes) -> Result<T, BoxError> {
        example::parse(payload(&record)?)
    }

    fn is_quick(&self) -> bool {
        true
    }

    /// A length can spell the mark of gzip.
    fn is_start(head: &[u8]) -> Option<bool> {
        Some(length(head).is_some())
    }
}
