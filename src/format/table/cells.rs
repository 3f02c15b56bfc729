//! One value of an Arrow array.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ListLikeArray, downcast_dictionary_array, downcast_run_array};
use arrow_schema::DataType;

use super::tensors::Layout;
use crate::format::cell::Cell;

/// Evaluates `$body` with `$values` as the numbers of an array, if that is what it holds. Dates and
/// times are counts of their unit.
macro_rules! numbers {
    ($array:expr, $values:ident => $body:expr, _ => $other:expr) => {{
        use arrow_schema::DataType as D;
        use arrow_schema::TimeUnit::*;
        $crate::format::table::cells::numbers! { @ $array, $values, $body, $other;
            D::Int8 => Int8Type, D::Int16 => Int16Type, D::Int32 => Int32Type, D::Int64 => Int64Type,
            D::UInt8 => UInt8Type, D::UInt16 => UInt16Type, D::UInt32 => UInt32Type, D::UInt64 => UInt64Type,
            D::Float16 => Float16Type, D::Float32 => Float32Type, D::Float64 => Float64Type,
            D::Date32 => Date32Type, D::Date64 => Date64Type,
            D::Time32(Second) => Time32SecondType, D::Time32(Millisecond) => Time32MillisecondType,
            D::Time64(Microsecond) => Time64MicrosecondType, D::Time64(Nanosecond) => Time64NanosecondType,
            D::Timestamp(Second, _) => TimestampSecondType, D::Timestamp(Millisecond, _) => TimestampMillisecondType,
            D::Timestamp(Microsecond, _) => TimestampMicrosecondType, D::Timestamp(Nanosecond, _) => TimestampNanosecondType,
            D::Duration(Second) => DurationSecondType, D::Duration(Millisecond) => DurationMillisecondType,
            D::Duration(Microsecond) => DurationMicrosecondType, D::Duration(Nanosecond) => DurationNanosecondType
        }
    }};
    (@ $array:expr, $values:ident, $body:expr, $other:expr; $($pattern:pat => $type:ident),*) => {
        match $array.data_type() {
            $($pattern => {
                let $values = &$array.as_primitive::<arrow_array::types::$type>().values()[..];
                $body
            })*
            _ => $other,
        }
    };
}
pub(super) use numbers;

/// The values of all lists, and which of them are one row's.
pub(super) fn list(array: &dyn Array, row: usize) -> Option<(&ArrayRef, Range<usize>)> {
    let lists: &dyn ListLikeArray = match array.data_type() {
        DataType::List(_) => array.as_list::<i32>(),
        DataType::LargeList(_) => array.as_list::<i64>(),
        DataType::ListView(_) => array.as_list_view::<i32>(),
        DataType::LargeListView(_) => array.as_list_view::<i64>(),
        DataType::FixedSizeList(..) => array.as_fixed_size_list(),
        _ => return None,
    };
    Some((lists.values(), lists.element_range(row)))
}

/// The array that holds the values of a dictionary or of runs, and which of them is one row's.
pub(super) fn encoded<'a>(
    array: &'a dyn Array,
    layout: &'a Layout,
    row: usize,
) -> Option<(&'a dyn Array, &'a Layout, usize)> {
    match array.data_type() {
        DataType::RunEndEncoded(..) => downcast_run_array!(
            array => Some((array.values(), layout.child(0), array.get_physical_index(row))),
            _ => None
        ),
        _ => downcast_dictionary_array!(
            array => Some((array.values(), layout, array.key(row)?)),
            _ => None
        ),
    }
}

fn decimal<T: DecimalType>(array: &dyn Array, row: usize) -> Cell<'_> {
    Cell::Decimal(array.as_primitive::<T>().value_as_string(row))
}

fn is_text(of: &DataType) -> bool {
    of.is_string() || matches!(of, DataType::Dictionary(_, values) if values.is_string())
}

pub(super) fn cell<'a>(array: &'a dyn Array, layout: &'a Layout, row: usize) -> Cell<'a> {
    if array.is_null(row) {
        return Cell::Null;
    }
    numbers!(array, values => values[row].into(), _ => other(array, layout, row))
}

fn other<'a>(array: &'a dyn Array, layout: &'a Layout, row: usize) -> Cell<'a> {
    match layout.tensor(array, row) {
        Some(Ok(tensor)) => return tensor.cell(),
        Some(Err(what)) => return Cell::Unreadable(format!("it holds {what}")),
        None => {}
    }
    if let Some((values, rows)) = list(array, row) {
        // Token ids come so, by the thousand.
        if values.null_count() == 0 {
            numbers!(values, all => return Cell::List(Box::new(all[rows].iter().copied().map(Cell::from))), _ => {});
        }
        return Cell::List(Box::new(rows.map(|row| cell(values, layout.child(0), row))));
    }
    match array.data_type() {
        DataType::Null => Cell::Null,
        DataType::Boolean => Cell::Bool(array.as_boolean().value(row)),
        DataType::Utf8 => Cell::Text(array.as_string::<i32>().value(row).into()),
        DataType::LargeUtf8 => Cell::Text(array.as_string::<i64>().value(row).into()),
        DataType::Utf8View => Cell::Text(array.as_string_view().value(row).into()),
        DataType::Binary => Cell::Bytes(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Cell::Bytes(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Cell::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Cell::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::Decimal32(..) => decimal::<Decimal32Type>(array, row),
        DataType::Decimal64(..) => decimal::<Decimal64Type>(array, row),
        DataType::Decimal128(..) => decimal::<Decimal128Type>(array, row),
        DataType::Decimal256(..) => decimal::<Decimal256Type>(array, row),
        DataType::Struct(fields) => {
            let columns = fields.iter().zip(array.as_struct().columns()).enumerate();
            let each = columns.map(|(at, (field, column))| {
                (&**field.name(), cell(column, layout.child(at), row))
            });
            Cell::Fields(each.collect())
        }
        DataType::Map(..) => {
            let (map, entries) = (array.as_map(), layout.child(0));
            let rows = map.offsets()[row] as usize..map.offsets()[row + 1] as usize;
            let named = rows.clone().map(|row| match cell(map.keys(), entries.child(0), row) {
                Cell::Text(Cow::Borrowed(key)) => {
                    Some((key, cell(map.values(), entries.child(1), row)))
                }
                _ => None,
            });
            match is_text(map.key_type()).then(|| named.collect()).flatten() {
                Some(fields) => Cell::Fields(fields),
                None => Cell::List(Box::new(rows.map(|row| cell(map.entries(), entries, row)))),
            }
        }
        DataType::Union(fields, _) => {
            let union = array.as_union();
            let id = union.type_id(row);
            let at = fields.iter().take_while(|(other, _)| *other != id).count();
            cell(union.child(id), layout.child(at), union.value_offset(row))
        }
        of => match encoded(array, layout, row) {
            Some((values, layout, row)) => cell(values, layout, row),
            None => Cell::Unreadable(format!("values of the type {of} cannot be read")),
        },
    }
}
