//! Parquet's footer, and its row groups.

use std::borrow::Cow;
use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use super::group::{Batches, Group, Selection, damaged, guarded, inside, within_limit};
use crate::error::{Error, Result};
use crate::format::options::{Options, over_limit};

/// The bytes that end a file: the footer's length, and a mark.
pub(crate) const TAIL: u64 = 8;
/// Columns that are closer than this are read together.
const GAP: u64 = 4 << 10;

/// Where the footer is, in a file of `size` that ends with `tail`.
pub(crate) fn footer_range(tail: &[u8], size: u64, options: &Options) -> Result<Range<u64>> {
    let len = match tail {
        &[a, b, c, d, b'P', b'A', b'R', b'1'] => u32::from_le_bytes([a, b, c, d]),
        [.., b'P', b'A', b'R', b'E'] => return Err(Error::bad("the file is encrypted")),
        _ => {
            return Err(Error::bad(
                "this does not end as a Parquet file does: it is cut, compressed as a whole, or of another format",
            ));
        }
    };
    let range = inside((size - TAIL) as i64 - i64::from(len), len.into(), size)?;
    if len as usize > options.max_record_bytes {
        Err(over_limit("footer", options.max_record_bytes))
    } else {
        Ok(range)
    }
}

/// Each row group's number of rows, and the group unless it is bad.
pub(crate) fn groups(
    footer: &[u8],
    size: u64,
    options: &Options,
) -> Result<Vec<(usize, Result<Group>)>> {
    guarded(|| {
        let metadata = recounted(decode(footer)?);
        let metadata = ArrowReaderMetadata::try_new(Arc::new(metadata), ArrowReaderOptions::new())
            .map_err(damaged)?;
        let selection = Selection::new(metadata.schema(), options)?;
        let mask = ProjectionMask::roots(metadata.parquet_schema(), selection.read.iter().copied());
        let each = metadata.metadata().row_groups().iter().enumerate().map(|(number, group)| {
            let rows = within_limit(group.num_rows(), "rows", options)?;
            let (metadata, mask, selection) = (metadata.clone(), mask.clone(), selection.clone());
            let group = ranges(group, &mask, size, options).map(|ranges| {
                let starts: Vec<u64> = ranges.iter().map(|range| range.start).collect();
                let decode = move |bytes, batch_size| {
                    let chunks = Chunks { starts: starts.clone(), bytes, size };
                    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                        chunks,
                        metadata.clone(),
                    );
                    let builder =
                        builder.with_row_groups(vec![number]).with_projection(mask.clone());
                    let batches = builder.with_batch_size(batch_size).build().map_err(damaged)?;
                    Ok(Box::new(batches.map(|batch| batch.map_err(damaged))) as Batches)
                };
                Group { rows, own: 0..rows, ranges, selection, decode: Arc::new(decode) }
            });
            Ok((rows, group))
        });
        each.collect()
    })
}

/// Early versions of pyarrow gave a column of nulls the converted type 24, which the format never
/// took up and the decoder refuses. Each is rewritten as the logical type that took its place.
fn decode(footer: &[u8]) -> Result<ParquetMetaData> {
    let (mut footer, mut searched) = (Cow::from(footer), 0);
    loop {
        let error = match ParquetMetaDataReader::decode_metadata(&footer) {
            Ok(metadata) => return Ok(metadata),
            Err(error) => error.to_string(),
        };
        // In Thrift's compact form: that field, and then the column's end or its logical type.
        let is_field =
            |bytes: &[u8]| matches!(bytes, [0x25, 0x30, 0, _] | [0x25, 0x30, 0x4c, 0xbc]);
        let found = footer[searched..].windows(4).position(is_field);
        searched +=
            found.filter(|_| error.ends_with("ConvertedType 24")).ok_or_else(|| damaged(&error))?;
        let null: &[u8] = if footer[searched + 2] == 0 { &[0x6c, 0xbc, 0, 0, 0] } else { &[0x6c] };
        footer.to_mut().splice(searched..searched + 3, null.iter().copied());
    }
}

/// Some writers leave the file's count of rows at 0, and the decoder would then give none.
fn recounted(metadata: ParquetMetaData) -> ParquetMetaData {
    let rows = metadata
        .row_groups()
        .iter()
        .fold(0i64, |rows, group| rows.saturating_add(group.num_rows()));
    let file = metadata.file_metadata();
    if rows == file.num_rows() {
        return metadata;
    }
    let (writer, pairs) = (file.created_by().map(Into::into), file.key_value_metadata().cloned());
    let file = FileMetaData::new(
        file.version(),
        rows,
        writer,
        pairs,
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaData::new(file, metadata.row_groups().into())
}

/// Where the wanted columns are, in order.
fn ranges(
    group: &parquet::file::metadata::RowGroupMetaData,
    mask: &ProjectionMask,
    size: u64,
    options: &Options,
) -> Result<Vec<Range<u64>>> {
    let (mut ranges, mut claimed) = (Vec::new(), 0i64);
    for (_, column) in
        group.columns().iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf))
    {
        let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
        ranges.push(inside(start, column.compressed_size(), size)?);
        claimed = claimed.saturating_add(column.uncompressed_size().max(column.compressed_size()));
    }
    within_limit(claimed, "bytes", options)?;
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let is_near = next.start <= last.end + GAP;
        last.end = if is_near { last.end.max(next.end) } else { last.end };
        is_near
    });
    Ok(ranges)
}

/// The parts of a file that were read.
struct Chunks {
    starts: Vec<u64>,
    bytes: Vec<Bytes>,
    size: u64,
}

impl Chunks {
    /// At least `len` bytes from `start`, up to the end of their part.
    fn from(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        let part = self.starts.partition_point(|&at| at <= start).checked_sub(1);
        let part = part.map(|part| (&self.bytes[part], (start - self.starts[part]) as usize));
        let part = part.filter(|(bytes, offset)| offset.saturating_add(len) <= bytes.len());
        part.map(|(bytes, offset)| bytes.slice(offset..))
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Chunks {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> Result<Cursor<Bytes>, ParquetError> {
        self.from(start, 0).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes, ParquetError> {
        self.from(start, len).map(|bytes| bytes.slice(..len))
    }
}
