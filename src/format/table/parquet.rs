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
use parquet::basic::Encoding::{DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::claims;
use super::group::{
    Batches, Group, Selection, damaged, footer_before, guarded, inside, joined, most_depth,
    too_nested, within_limit,
};
use crate::error::{Error, Result};
use crate::format::options::Options;

/// The bytes that end a file: the footer's length, and a mark.
pub(crate) const TAIL: u64 = 8;
/// What a group is counted as at most, so that the sum of all cannot overflow.
const MOST_ROWS: i64 = 1 << 32;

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
    footer_before(TAIL, len.into(), size, options)
}

/// Each row group's number of rows, and the group unless it is bad.
pub(crate) fn groups(
    footer: &[u8],
    size: u64,
    options: &Arc<Options>,
) -> Result<Vec<(usize, Result<Group>)>> {
    // The decoder recurses, also through columns that are not wanted. A list is two groups.
    let groups =
        claims::schema_depth(footer).ok_or_else(|| damaged("its schema cannot be read"))?;
    if groups > 2 * most_depth(options) {
        return Err(too_nested(options));
    }
    guarded(|| {
        let metadata = Arc::new(recounted(decode(footer)?)?);
        // The Arrow schema that a writer may add only refines the types, and has limits of its own.
        let open = |skip| {
            ArrowReaderMetadata::try_new(
                metadata.clone(),
                ArrowReaderOptions::new().with_skip_arrow_metadata(skip),
            )
        };
        let metadata = open(false).or_else(|_| open(true)).map_err(damaged)?;
        let selection = Selection::new(metadata.schema(), options)?;
        let mask = ProjectionMask::roots(metadata.parquet_schema(), selection.read.iter().copied());
        let file = Arc::new(File { metadata, mask, selection, size, options: options.clone() });
        let each =
            file.metadata.metadata().row_groups().iter().enumerate().map(|(number, group)| {
                let rows = group.num_rows();
                (
                    if rows < 0 { 1 } else { rows.min(MOST_ROWS) as usize },
                    file.clone().group(number),
                )
            });
        Ok(each.collect())
    })
}

/// What the groups of a file have in common.
struct File {
    metadata: ArrowReaderMetadata,
    mask: ProjectionMask,
    selection: Arc<Selection>,
    size: u64,
    options: Arc<Options>,
}

impl File {
    /// The wanted columns of a group, and where they are.
    fn columns(
        &self,
        number: usize,
    ) -> impl Iterator<Item = Result<(&ColumnChunkMetaData, Range<u64>)>> {
        let all = self.metadata.metadata().row_group(number).columns().iter().enumerate();
        all.filter(|(leaf, _)| self.mask.leaf_included(*leaf)).map(|(_, column)| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            Ok((column, inside(start, column.compressed_size(), self.size)?))
        })
    }

    fn group(self: Arc<Self>, number: usize) -> Result<Group> {
        let rows = self.metadata.metadata().row_group(number).num_rows();
        let rows = within_limit(rows, "rows", &self.options)?;
        if rows as i64 > MOST_ROWS {
            return Err(damaged(format_args!("it claims {rows} rows")));
        }
        let (columns, ranges): (Vec<_>, Vec<_>) = self.columns(number).collect::<Result<_>>()?;
        let sizes =
            columns.iter().map(|column| column.uncompressed_size().max(column.compressed_size()));
        within_limit(sizes.fold(0, i64::saturating_add), "bytes", &self.options)?;
        let (ranges, selection) = (joined(ranges), self.selection.clone());
        let starts: Vec<u64> = ranges.iter().map(|range| range.start).collect();
        let decode = move |bytes, batch_size| {
            let chunks = Chunks { starts: starts.clone(), bytes, size: self.size };
            self.check_pages(number, rows as i64, &chunks)?;
            let builder =
                ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.metadata.clone());
            let builder = builder.with_row_groups(vec![number]).with_projection(self.mask.clone());
            let batches = builder.with_batch_size(batch_size).build().map_err(damaged)?;
            Ok(Box::new(batches.map(|batch| batch.map_err(damaged))) as Batches)
        };
        Ok(Group { rows, own: 0..rows, ranges, selection, decode: Arc::new(decode) })
    }

    /// The decoder allocates whatever a page claims, and no checksum covers that.
    fn check_pages(&self, number: usize, rows: i64, chunks: &Chunks) -> Result<()> {
        let mut unpacked = 0;
        for column in self.columns(number) {
            let (column, range) = column?;
            let bytes = chunks.get_bytes(range.start, (range.end - range.start) as usize);
            let mut values = 0;
            for page in claims::pages(&bytes.map_err(damaged)?) {
                unpacked += page.unpacked.max(0);
                values += if page.is_dictionary { 0 } else { page.values.max(0) };
                within_limit(unpacked, "bytes", &self.options)?;
                within_limit(values, "values", &self.options)?;
                // An entry takes a bit at least, but for the only one of a column of no width.
                if page.is_dictionary && page.values > 8 * page.unpacked + 1 {
                    return Err(damaged(format_args!(
                        "a dictionary claims {} values",
                        page.values
                    )));
                }
            }
            if values < rows || (values > rows && column.column_descr().max_rep_level() == 0) {
                let name = column.column_path();
                return Err(damaged(format_args!(
                    "column {name} has {values} values for {rows} rows"
                )));
            }
            check_deltas(column, rows, chunks).map_err(damaged)?;
        }
        Ok(())
    }
}

/// These claims lie inside the pages, which are therefore unpacked twice.
fn check_deltas(
    column: &ColumnChunkMetaData,
    rows: i64,
    chunks: &Chunks,
) -> Result<(), ParquetError> {
    let runs = |encoding| match encoding {
        DELTA_LENGTH_BYTE_ARRAY => 1,
        DELTA_BYTE_ARRAY => 2,
        _ => 0,
    };
    if column.encodings().all(|encoding| runs(encoding) == 0) {
        return Ok(());
    }
    let of = column.column_descr();
    for page in SerializedPageReader::new(Arc::new(chunks.clone()), column, rows as usize, None)? {
        let page = page?;
        let (start, levels) = match page {
            Page::DataPageV2 { def_levels_byte_len: a, rep_levels_byte_len: b, .. } => (a + b, 0),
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
fn recounted(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let rows = metadata
        .row_groups()
        .iter()
        .fold(0i64, |rows, group| rows.saturating_add(group.num_rows()));
    let file = metadata.file_metadata();
    if rows == file.num_rows() {
        return Ok(metadata);
    } else if rows < file.num_rows() {
        return Err(damaged(format_args!("it has {rows} rows, and claims {}", file.num_rows())));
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
    Ok(ParquetMetaData::new(file, metadata.row_groups().into()))
}

/// The parts of a file that were read.
#[derive(Clone)]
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
