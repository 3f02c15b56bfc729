//! Parquet's footer, and its row groups.

mod calendar;
mod chunks;
mod claims;
mod column;
mod schema;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataReader};

use self::chunks::{Chunks, Source};
use self::column::{Bound, Column};
use self::schema::Decoded;
use super::group::{
    Batches, Group, damaged, footer_before, guarded, inside, joined, miscounted, most_depth,
    too_nested, within_limit,
};
use super::selection::Request;
use crate::error::{Error, Result};
use crate::format::options::Options;

/// What a group is counted as at most, so that the sum of all cannot overflow.
const MOST_ROWS: i64 = 1 << 32;
/// Columns of fewer bytes on average have a page or two, and are not worth reads of their own.
const LEAST_PAGED: u64 = 16 << 10;

/// Where the footer is, in a file of `size` that ends with `tail`.
pub(crate) fn footer_range(tail: &[u8], size: u64, options: &Options) -> Result<Range<u64>> {
    match *tail {
        [.., a, b, c, d, b'P', b'A', b'R', b'1'] => {
            footer_before(size - 8, u32::from_le_bytes([a, b, c, d]).into(), options)
        }
        [.., b'P', b'A', b'R', b'E'] => Err(Error::bad("the file is encrypted")),
        _ => Err(Error::bad(
            "this does not end as a Parquet file does: it is cut, compressed as a whole, or of another format",
        )),
    }
}

/// For each row group that has rows, the file that holds it, if that is another than the footer's own.
pub(crate) fn places_of_rows(footer: &[u8], options: &Options) -> Result<Vec<Option<String>>> {
    let footer = guarded(|| decode(footer, options))?;
    let with_rows = footer.row_groups().iter().filter(|group| group.num_rows() > 0);
    Ok(with_rows.map(|group| Some(group.columns().first()?.file_path()?.into())).collect())
}

/// What the groups of a file have in common.
pub(crate) struct Footer {
    decoded: Decoded,
    mask: ProjectionMask,
    /// For each wanted leaf.
    is_julian: Arc<[bool]>,
    size: u64,
    options: Arc<Options>,
}

impl Footer {
    /// For a file of `size`.
    pub fn parse(footer: &[u8], size: u64, request: &Request) -> Result<Arc<Self>> {
        guarded(|| {
            let footer = Arc::new(mended(decode(footer, &request.options)?)?);
            let decoded = Decoded::new(footer.clone(), request)?;
            let wanted = decoded.selection.read.iter().copied();
            let mask = ProjectionMask::roots(decoded.metadata.parquet_schema(), wanted);
            let all = calendar::julian_leaves(footer.file_metadata(), &decoded.leaves).into_iter();
            let is_julian = all.zip(0..).filter(|&(_, leaf)| mask.leaf_included(leaf));
            let is_julian = is_julian.map(|(is_julian, _)| is_julian).collect();
            Ok(Arc::new(Self { decoded, mask, is_julian, size, options: request.options.clone() }))
        })
    }

    /// Each row group's number of rows, and the group unless it is bad.
    pub fn groups(self: Arc<Self>) -> Result<Vec<(usize, Result<Group>)>> {
        let stored = self.decoded.metadata.metadata().row_groups();
        let each = stored.iter().enumerate().map(|(number, group)| {
            let rows = group.num_rows();
            (if rows < 0 { 1 } else { rows.min(MOST_ROWS) as usize }, self.clone().group(number))
        });
        guarded(|| Ok(each.collect()))
    }

    /// The numbers of a group's wanted columns, and where they are.
    fn columns(&self, number: usize) -> impl Iterator<Item = Result<(usize, Range<u64>)>> {
        let all = self.decoded.metadata.metadata().row_group(number).columns().iter().enumerate();
        all.filter(|(leaf, _)| self.mask.leaf_included(*leaf)).map(|(leaf, column)| {
            let start = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            Ok((leaf, inside(start, column.compressed_size(), self.size)?))
        })
    }

    fn group(self: Arc<Self>, number: usize) -> Result<Group> {
        let stored = self.decoded.metadata.metadata().row_group(number);
        let rows = within_limit(stored.num_rows(), "rows", &self.options)?;
        if rows as i64 > MOST_ROWS {
            return Err(damaged(format_args!("it claims {rows} rows")));
        }
        let (leaves, ranges): (Vec<_>, Vec<_>) = self.columns(number).collect::<Result<_>>()?;
        let columns = leaves.iter().map(|&leaf| stored.column(leaf));
        let sizes = columns.map(|column| column.uncompressed_size().max(column.compressed_size()));
        let bytes = within_limit(sizes.fold(0, i64::saturating_add), "bytes", &self.options)?;
        let (ranges, selection) = (joined(ranges), self.decoded.selection.clone());
        let stored: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let parts = ranges.clone();
        let decode = move |source, wanted, part| {
            self.batches(number, rows, Chunks::new(parts.clone(), source), wanted, part)
        };
        let (held, paged) = (decode.clone(), decode);
        let decode = move |bytes, wanted, part| held(Source::Held(bytes), wanted, part);
        let mut group = Group::new(rows, bytes, ranges, selection, Arc::new(decode));
        if stored >= LEAST_PAGED * leaves.len() as u64 {
            let decode = move |read, wanted, part| paged(Source::File(read), wanted, part);
            group.decode_pages = Some(Arc::new(decode));
        }
        Ok(group)
    }

    /// The `wanted` of a group's `rows`, about `part` at a time or else all at once.
    fn batches(
        &self,
        number: usize,
        rows: usize,
        chunks: Chunks,
        wanted: Range<usize>,
        part: Option<usize>,
    ) -> Result<Batches> {
        let size = chunks.unless_failed(self.checked_size(number, rows, &chunks))?;
        if part.is_none() {
            within_limit(size, "bytes once it is decoded", &self.options)?;
        }
        let row = (size as usize).div_ceil(rows.max(1)).max(1);
        let batch_size =
            part.map_or(wanted.len(), |it| (self.options.table.max_group_bytes / row).clamp(1, it));
        let metadata = self.decoded.metadata.clone();
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), metadata);
        let mut builder = builder.with_row_groups(vec![number]).with_projection(self.mask.clone());
        if wanted.len() < rows {
            builder = builder.with_offset(wanted.start).with_limit(wanted.len());
        }
        let batches = builder.with_batch_size(batch_size).build().map_err(damaged);
        let (batches, is_julian) = (chunks.unless_failed(batches)?, self.is_julian.clone());
        let batches = batches.map(move |batch| calendar::rebased(batch?, &is_julian));
        Ok(Box::new(batches.map(move |batch| chunks.unless_failed(batch.map_err(damaged)))))
    }

    /// Checks a group's columns, and gives at most how many bytes they take once they are decoded.
    /// That is over the limit only if they do take more.
    fn checked_size(&self, number: usize, rows: usize, chunks: &Chunks) -> Result<i64> {
        let group = self.decoded.metadata.metadata().row_group(number);
        let (mut unpacked, mut columns) = (0, Vec::new());
        for place in self.columns(number) {
            let (leaf, range) = place?;
            let of = &self.decoded.leaves[leaf];
            let column = Column { stored: group.column(leaf), of, rows, chunks };
            let sizes = column.check(range, &mut unpacked, &self.options)?;
            columns.push((column, sizes));
        }
        let mut size = 0;
        for bound in [Bound::WholeDictionary, Bound::LongestEntry, Bound::Exact] {
            size = columns.iter().try_fold(0i64, |sum, (column, sizes)| {
                column.decoded_size(sizes, bound).map(|size| sum.saturating_add(size))
            })?;
            if size as usize <= self.options.table.max_group_bytes {
                break;
            }
        }
        Ok(size)
    }
}

fn decode(footer: &[u8], options: &Options) -> Result<ParquetMetaData> {
    // The decoder recurses, also through columns that are not wanted. A list is two groups.
    let depth = claims::schema_depth(footer).ok_or_else(|| damaged("its schema cannot be read"))?;
    if depth > 2 * most_depth(options) {
        return Err(too_nested(options));
    }
    // Early versions of pyarrow gave a column of nulls the converted type 24, which the format never
    // took up and the decoder refuses. Each is rewritten as the logical type that took its place.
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

/// A footer without the slips of some writers.
fn mended(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let (file, mut groups) =
        (footer.file_metadata().clone(), footer.into_builder().take_row_groups());
    // The file's count of rows may be 0, and the decoder would then give none.
    let rows = groups.iter().fold(0i64, |rows, group| rows.saturating_add(group.num_rows()));
    if rows < file.num_rows() {
        return Err(miscounted(rows, file.num_rows()));
    }
    // The place of a dictionary may be 0 if it is not there, or if it starts the data.
    for column in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        if column.dictionary_page_offset() == Some(0) {
            let without = column.clone().into_builder().set_dictionary_page_offset(None);
            *column = without.build().map_err(damaged)?;
        }
    }
    let (writer, pairs) = (file.created_by().map(Into::into), file.key_value_metadata().cloned());
    let (schema, orders) = (file.schema_descr_ptr(), file.column_orders().cloned());
    let file = FileMetaData::new(file.version(), rows, writer, pairs, schema, orders);
    Ok(ParquetMetaData::new(file, groups))
}
