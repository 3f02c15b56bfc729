//! One column of a row group, and what is checked before it goes to the decoder.

use std::ops::Range;
use std::sync::Arc;

use arrow_schema::DataType::{self, *};
use arrow_schema::TimeUnit;
use parquet::basic::Encoding::{DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY};
use parquet::basic::Type;
use parquet::column::page::Page;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::{ByteArrayType, Int96, Int96Type};
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::chunks::Chunks;
use super::claims;
use crate::error::{Error, Result};
use crate::format::options::Options;
use crate::format::table::group::{damaged, within_limit};

/// The Julian day of 1 January 1970.
const EPOCH_DAY: i128 = 2_440_588;
const NANOSECONDS_A_DAY: i128 = 86_400_000_000_000;

pub(super) struct Column<'a> {
    pub stored: &'a ColumnChunkMetaData,
    /// What it is decoded as.
    pub of: &'a DataType,
    pub rows: usize,
    pub chunks: &'a Chunks,
}

/// What the headers of a column's pages add up to.
#[derive(Default)]
pub(super) struct Sizes {
    unpacked: i64,
    values: i64,
    /// The bytes of the dictionary, and how many values are keys into it.
    dictionary: i64,
    keys: i64,
}

/// Ways to find the size of strings that come from a dictionary. Each is closer than the last, and slower.
#[derive(Clone, Copy)]
pub(super) enum Bound {
    WholeDictionary,
    LongestEntry,
    Exact,
}

impl Column<'_> {
    /// The decoder allocates whatever a page claims, and no checksum covers that. `unpacked` counts
    /// the bytes of the group.
    pub fn check(&self, bytes: Range<u64>, unpacked: &mut i64, options: &Options) -> Result<Sizes> {
        let mut sizes = Sizes::default();
        for page in self.chunks.pages(bytes) {
            let (bytes, values) = (page.unpacked.max(0), page.values.max(0));
            *unpacked += bytes;
            sizes.unpacked += bytes;
            if page.is_dictionary {
                sizes.dictionary += bytes;
            } else {
                sizes.values += values;
                sizes.keys += if page.has_keys { values } else { 0 };
            }
            within_limit(*unpacked, "bytes", options)?;
            within_limit(sizes.values, "values", options)?;
            // An entry takes a bit at least, but for the only one of a column of no width.
            if page.is_dictionary && page.values > 8 * page.unpacked + 1 {
                return Err(damaged(format_args!("a dictionary claims {values} values")));
            }
        }
        let (values, rows) = (sizes.values, self.rows as i64);
        if values < rows || (values > rows && self.stored.column_descr().max_rep_level() == 0) {
            let name = self.stored.column_path();
            return Err(damaged(format_args!("column {name} has {values} values for {rows} rows")));
        }
        self.check_deltas().map_err(damaged)?;
        self.check_timestamps()?;
        Ok(sizes)
    }

    fn pages(&self) -> Result<SerializedPageReader<Chunks>, ParquetError> {
        SerializedPageReader::new(Arc::new(self.chunks.clone()), self.stored, self.rows, None)
    }

    /// These claims lie inside the pages, which are therefore unpacked twice.
    fn check_deltas(&self) -> Result<(), ParquetError> {
        let runs = |encoding| match encoding {
            DELTA_LENGTH_BYTE_ARRAY => 1,
            DELTA_BYTE_ARRAY => 2,
            _ => 0,
        };
        if self.stored.encodings().all(|encoding| runs(encoding) == 0) {
            return Ok(());
        }
        let of = self.stored.column_descr();
        for page in self.pages()? {
            let page = page?;
            let (start, levels) = match page {
                Page::DataPageV2 { def_levels_byte_len: a, rep_levels_byte_len: b, .. } => {
                    (a + b, 0)
                }
                _ => (0, usize::from(of.max_rep_level() > 0) + usize::from(of.max_def_level() > 0)),
            };
            let values = page.buffer().get(start as usize..).unwrap_or_default();
            let claim = claims::delta_lengths(values, levels, runs(page.encoding()));
            if claim > page.num_values().into() {
                return Err(ParquetError::General(format!("a page claims {claim} strings")));
            }
        }
        Ok(())
    }

    /// At most how many bytes its values take once they are decoded.
    pub fn decoded_size(&self, sizes: &Sizes, bound: Bound) -> Result<i64> {
        let width = match self.of {
            Null | Boolean => return Ok(sizes.values / 8),
            FixedSizeBinary(width) => i64::from(*width),
            of => of.primitive_width().unwrap_or(0) as i64,
        };
        let is_copied = matches!(self.of, Utf8 | LargeUtf8 | Binary | LargeBinary);
        if width > 0 {
            return Ok(sizes.values.saturating_mul(width));
        } else if !is_copied || sizes.keys == 0 {
            return Ok(sizes.unpacked);
        }
        let longest = match bound {
            Bound::WholeDictionary => sizes.dictionary,
            Bound::LongestEntry => match self.pages().map_err(damaged)?.next() {
                Some(Ok(Page::DictionaryPage { buf, .. })) => claims::longest_string(&buf),
                _ => sizes.dictionary,
            },
            Bound::Exact => {
                let mut sum = 0i64;
                self.each_value::<ByteArrayType>(|string| {
                    sum = sum.saturating_add(string.len() as i64);
                    Ok(())
                })?;
                return Ok(sum);
            }
        };
        Ok(sizes.keys.saturating_mul(longest).saturating_add(sizes.unpacked))
    }

    /// The decoder rounds an INT96 timestamp to its unit and lets it wrap around, with no error.
    fn check_timestamps(&self) -> Result<()> {
        let (Type::INT96, Timestamp(unit, _)) = (self.stored.column_type(), self.of) else {
            return Ok(());
        };
        let (unit, name) = match unit {
            TimeUnit::Second => (1_000_000_000, "seconds"),
            TimeUnit::Millisecond => (1_000_000, "milliseconds"),
            TimeUnit::Microsecond => (1000, "microseconds"),
            TimeUnit::Nanosecond => (1, "nanoseconds"),
        };
        self.each_value::<Int96Type>(|stamp: &Int96| {
            let words = stamp.data();
            let of_day = (u64::from(words[1]) << 32 | u64::from(words[0])) as i64;
            let day = i128::from(words[2] as i32) - EPOCH_DAY;
            let since_epoch = day * NANOSECONDS_A_DAY + i128::from(of_day);
            let range = i128::from(i64::MIN) * unit..=i128::from(i64::MAX) * unit;
            if of_day % unit as i64 == 0 && range.contains(&since_epoch) {
                return Ok(());
            }
            let advice = match unit == 1000 && i64::try_from(since_epoch).is_ok() {
                true => "set `int96_nanoseconds(true)`, ",
                false => "",
            };
            Err(Error::bad(format!(
                "column {} is read in {name}, which cannot hold its INT96 timestamp of {since_epoch} nanoseconds: {advice}leave the column out with `Files::columns`, or write it again as timestamps of 64 bits",
                self.stored.column_path()
            )))
        })
    }

    /// Visits the values that are not null, as they are stored. A string is not copied.
    fn each_value<T: parquet::data_type::DataType>(
        &self,
        mut each: impl FnMut(&T::T) -> Result<()>,
    ) -> Result<()> {
        let pages = Box::new(self.pages().map_err(damaged)?);
        let mut reader = ColumnReaderImpl::<T>::new(self.stored.column_descr_ptr(), pages);
        loop {
            let (mut defined, mut repeated, mut values) = (Vec::new(), Vec::new(), Vec::new());
            let read =
                reader.read_records(1024, Some(&mut defined), Some(&mut repeated), &mut values);
            if read.map_err(damaged)? == (0, 0, 0) {
                return Ok(());
            }
            values.iter().try_for_each(&mut each)?;
        }
    }
}
