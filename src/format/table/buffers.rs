//! The parts of an Arrow batch's body that the wanted columns need.

use std::ops::Range;

use arrow_ipc::{Buffer, RecordBatch};
use arrow_schema::{DataType, Schema, UnionMode};
use bytes::Bytes;

use super::group::{inside, joined, within_limit};
use crate::error::Result;
use crate::format::options::Options;

pub(super) fn all(batch: RecordBatch<'_>) -> Vec<Buffer> {
    batch.buffers().into_iter().flatten().copied().collect()
}

/// The buffers of the columns `read`, or all if there are not as many as the schema implies.
pub(super) fn wanted(batch: RecordBatch<'_>, schema: &Schema, read: &[usize]) -> Vec<Buffer> {
    let (all, mut wanted) = (all(batch), Vec::new());
    let (mut rest, mut extra) = (&all[..], batch.variadicBufferCounts().into_iter().flatten());
    for (at, field) in schema.fields().iter().enumerate() {
        let Some(own) = rest.split_off(..count(field.data_type(), &mut extra)) else { return all };
        wanted.extend(own.iter().filter(|_| read.binary_search(&at).is_ok()));
    }
    if rest.is_empty() { wanted } else { all }
}

/// How many buffers an array has. Each array of views has the next of `extra` more.
fn count(of: &DataType, extra: &mut impl Iterator<Item = i64>) -> usize {
    use DataType::*;
    match of {
        Null => 0,
        Utf8 | LargeUtf8 | Binary | LargeBinary => 3,
        Utf8View | BinaryView => 2 + extra.next().unwrap_or(0) as u32 as usize,
        FixedSizeList(of, _) => 1 + count(of.data_type(), extra),
        List(of) | LargeList(of) | Map(of, _) | RunEndEncoded(_, of) => {
            2 + count(of.data_type(), extra)
        }
        ListView(of) | LargeListView(of) => 3 + count(of.data_type(), extra),
        Struct(fields) => fields.iter().fold(1, |sum, field| sum + count(field.data_type(), extra)),
        Union(fields, mode) => {
            let own = if *mode == UnionMode::Dense { 2 } else { 1 };
            fields.iter().fold(own, |sum, (_, field)| sum + count(field.data_type(), extra))
        }
        _ => 2,
    }
}

/// Where to read these buffers of a body. It is the whole, unless that is twice as much.
pub(super) fn ranges(buffers: &[Buffer], body: &Range<u64>) -> Result<Vec<Range<u64>>> {
    let len = body.end - body.start;
    let each = buffers.iter().filter(|buffer| buffer.length() != 0).map(|buffer| {
        let range = inside(buffer.offset(), buffer.length(), len)?;
        Ok(body.start + range.start..body.start + range.end)
    });
    let ranges = joined(each.collect::<Result<_>>()?);
    let needed: u64 = ranges.iter().map(|range| range.end - range.start).sum();
    Ok(if needed > len / 2 { vec![body.clone()] } else { ranges })
}

/// A body with the bytes of its [`ranges`] in place. The rest is zeros, which are never touched.
pub(super) fn body(ranges: &[Range<u64>], mut read: Vec<Bytes>, body: &Range<u64>) -> Bytes {
    if ranges.first() == Some(body) {
        return read.remove(0);
    }
    let mut whole = vec![0; (body.end - body.start) as usize];
    for (range, bytes) in ranges.iter().zip(read) {
        whole[(range.start - body.start) as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    whole.into()
}

/// Refuses compressed buffers that claim too much once they are unpacked.
pub(super) fn check_unpacked(buffers: &[Buffer], body: &[u8], options: &Options) -> Result<()> {
    let claims = buffers
        .iter()
        .filter(|buffer| buffer.length() >= 8)
        .filter_map(|buffer| body.get(buffer.offset().try_into().ok()?..)?.first_chunk());
    let claimed =
        claims.fold(0i64, |sum, &claim| sum.saturating_add(i64::from_le_bytes(claim).max(0)));
    within_limit(claimed, "bytes", options).map(drop)
}
