//! The Arrow types as which Parquet's columns are decoded.

use std::sync::Arc;

use arrow_ipc::convert::try_schema_from_ipc_buffer;
use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, encode_arrow_schema, parquet_to_arrow_schema};
use parquet::basic::Type;
use parquet::file::metadata::{KeyValue, ParquetMetaData};

use crate::error::Result;
use crate::format::table::group::damaged;
use crate::format::table::pickles::without_pickles;
use crate::format::table::selection::{Request, Selection};

/// How the wanted columns of a file are decoded.
pub(super) struct Decoded {
    pub metadata: ArrowReaderMetadata,
    pub selection: Arc<Selection>,
    /// The type of each of Parquet's own columns, which are the leaves of the schema.
    pub leaves: Vec<DataType>,
}

impl Decoded {
    pub fn new(footer: Arc<ParquetMetaData>, request: &Request) -> Result<Self> {
        let open = |options| ArrowReaderMetadata::try_new(footer.clone(), options);
        let pairs = footer.file_metadata().key_value_metadata().map_or(&[][..], Vec::as_slice);
        let hints = pairs.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY);
        // The Arrow schema that a writer may add only refines the types, and has limits of its own.
        let hinted = open(ArrowReaderOptions::new()).ok().or_else(|| {
            let schema = mended_hints(hints?.value.as_ref()?, &footer)?;
            open(ArrowReaderOptions::new().with_schema(Arc::new(schema))).ok()
        });
        let has_hints = hints.is_some() && hinted.is_some();
        let plain = || open(ArrowReaderOptions::new().with_skip_arrow_metadata(true));
        let metadata = hinted.map_or_else(plain, Ok).map_err(damaged)?;
        let selection = Selection::new(metadata.schema(), request)?;

        let (schema, mut leaves) = (metadata.schema(), Vec::new());
        let fields = schema.fields().iter().enumerate().map(|(at, field)| {
            let is_wanted = selection.read.binary_search(&at).is_ok();
            with_leaves(field, &mut |of| {
                let stored = metadata.parquet_schema().columns().get(leaves.len());
                let is_int96 = stored.is_some_and(|column| column.physical_type() == Type::INT96);
                let of = match of {
                    _ if !is_wanted => of.clone(),
                    // Nanoseconds reach only from 1677 to 2262.
                    Timestamp(..)
                        if is_int96 && !has_hints && !request.options.table.int96_nanoseconds =>
                    {
                        Timestamp(TimeUnit::Microsecond, None)
                    }
                    Dictionary(_, values) => dictionary_of(values),
                    _ => of.clone(),
                };
                leaves.push(of.clone());
                of
            })
        });
        let wanted = Schema::new_with_metadata(Vec::from_iter(fields), schema.metadata().clone());
        if wanted.fields() == schema.fields() {
            return Ok(Self { metadata, selection, leaves });
        }
        let selection = Selection::new(&wanted, request)?;
        let metadata = open(ArrowReaderOptions::new().with_schema(Arc::new(wanted)));
        Ok(Self { metadata: metadata.map_err(damaged)?, selection, leaves })
    }
}

/// The file's schema, refined by an Arrow schema that holds pickles.
fn mended_hints(base64: &str, footer: &ParquetMetaData) -> Option<Schema> {
    let message = BASE64_STANDARD_NO_PAD.decode(base64.trim_end_matches('=')).ok()?;
    let hints = try_schema_from_ipc_buffer(&without_pickles(&message)).ok()?;
    let pair = KeyValue::new(ARROW_SCHEMA_META_KEY.into(), encode_arrow_schema(&hints));
    parquet_to_arrow_schema(footer.file_metadata().schema_descr(), Some(&vec![pair])).ok()
}

/// The decoder can make dictionaries of only some types. And one row group can join several of the
/// writer's dictionaries, into more values than their keys could count.
fn dictionary_of(values: &DataType) -> DataType {
    match values {
        Utf8 | LargeUtf8 | Binary | LargeBinary => Dictionary(Int32.into(), values.clone().into()),
        _ => values.clone(),
    }
}

/// A field with each of its leaves replaced, in order.
fn with_leaves(field: &FieldRef, leaf: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let of = match field.data_type() {
        List(of) => List(with_leaves(of, leaf)),
        LargeList(of) => LargeList(with_leaves(of, leaf)),
        ListView(of) => ListView(with_leaves(of, leaf)),
        LargeListView(of) => LargeListView(with_leaves(of, leaf)),
        FixedSizeList(of, len) => FixedSizeList(with_leaves(of, leaf), *len),
        Map(of, is_sorted) => Map(with_leaves(of, leaf), *is_sorted),
        Struct(fields) => Struct(fields.iter().map(|field| with_leaves(field, leaf)).collect()),
        of => leaf(of),
    };
    Arc::new((**field).clone().with_data_type(of))
}
