//! `tf.train.Example`, and `SequenceExample`, which adds lists of features.

use std::collections::HashSet;

use bytes::Bytes;
use prost::{Message, Oneof};
use serde::de::DeserializeOwned;

use super::cell::{self, Cell, Fields};
use crate::error::BoxError;
use crate::storage::partition::PartitionColumn;

/// Declares a message whose field 1 repeats. A map is a list of entries, which keeps its order.
macro_rules! lists {
    ($($name:ident: $kind:meta, $type:ty;)*) => {$(
        #[derive(Clone, PartialEq, Message)]
        struct $name(#[prost($kind, repeated, tag = "1")] Vec<$type>);
    )*};
}

lists! {
    BytesList: bytes = "bytes", Bytes;
    FloatList: float, f32;
    Int64List: int64, i64;
    Features: message, Entry;
    FeatureList: message, Feature;
    FeatureLists: message, ListEntry;
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(message, tag = "1")]
    Bytes(BytesList),
    #[prost(message, tag = "2")]
    Floats(FloatList),
    #[prost(message, tag = "3")]
    Integers(Int64List),
}

#[derive(Clone, PartialEq, Message)]
struct Feature(#[prost(oneof = "Kind", tags = "1, 2, 3")] Option<Kind>);

#[derive(Clone, PartialEq, Message)]
struct Entry(#[prost(string, tag = "1")] String, #[prost(message, required, tag = "2")] Feature);

#[derive(Clone, PartialEq, Message)]
struct ListEntry(
    #[prost(string, tag = "1")] String,
    #[prost(message, required, tag = "2")] FeatureList,
);

#[derive(Clone, PartialEq, Message)]
struct Example(
    #[prost(message, optional, tag = "1")] Option<Features>,
    #[prost(message, optional, tag = "2")] Option<FeatureLists>,
);

impl Feature {
    fn cell(&self) -> Cell<'_> {
        Cell::Feature(match &self.0 {
            Some(Kind::Bytes(list)) => Box::new(list.0.iter().map(|bytes| Cell::Bytes(bytes))),
            Some(Kind::Floats(list)) => Box::new(list.0.iter().copied().map(Cell::from)),
            Some(Kind::Integers(list)) => Box::new(list.0.iter().copied().map(Cell::from)),
            None => Box::new(std::iter::empty()),
        })
    }
}

impl Example {
    fn fields(&self) -> Fields<'_> {
        let features = self.0.iter().flat_map(|all| &all.0);
        let features = features.map(|Entry(name, feature)| (&**name, feature.cell()));
        let lists = self.1.iter().flat_map(|all| &all.0).map(|ListEntry(name, list)| {
            (&**name, Cell::List(Box::new(list.0.iter().map(Feature::cell))))
        });
        latest(features.collect()).chain(latest(lists.collect())).collect()
    }
}

/// The last entry of each name, as in protobuf. Joining two serialised examples merges them so.
fn latest(mut entries: Fields<'_>) -> impl Iterator<Item = (&str, Cell<'_>)> {
    let mut seen = HashSet::with_capacity(entries.len());
    entries.reverse();
    entries.retain(|(name, _)| seen.insert(*name));
    entries.into_iter().rev()
}

pub(crate) fn parse<T: DeserializeOwned>(payload: &[u8]) -> Result<T, BoxError> {
    // Many other bytes decode as a message with only unknown fields.
    let is_known =
        |example: &Example| payload.is_empty() || example.0.is_some() || example.1.is_some();
    let example = Example::decode(payload).ok().filter(is_known);
    let example =
        example.ok_or("the record is not a tf.train.Example: read it with `tfrecord_raw`")?;
    cell::parse(example.fields(), || {
        example.fields().into_iter().map(|(name, _)| name.into()).collect()
    })
}

/// An `Example` with a feature for each column. Put before another, it adds those that that one lacks.
pub(crate) fn of_partition(columns: &[PartitionColumn]) -> Vec<u8> {
    let entry = |column: &PartitionColumn| {
        let kind = column.value.as_ref().map(|text| match column.integer() {
            Some(integer) => Kind::Integers(Int64List(vec![integer])),
            None => Kind::Bytes(BytesList(vec![text.clone().into()])),
        });
        Entry(column.name.clone(), Feature(kind))
    };
    match columns {
        [] => Vec::new(),
        _ => Example(Some(Features(columns.iter().map(entry).collect())), None).encode_to_vec(),
    }
}

/// Whether a payload starts as an `Example` or a `SequenceExample` does.
pub(super) fn starts_as_one(payload: &[u8]) -> bool {
    matches!(payload, [] | [0x0a | 0x12, ..])
}
