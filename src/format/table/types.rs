//! Walking through nested Arrow types.

use arrow_schema::DataType::{self, *};
use arrow_schema::{FieldRef, TimeUnit};

use crate::format::units::{NO_UNIT, TimeUnits};

/// The fields directly inside a type. A dictionary has those of its values.
pub(super) fn children(of: &DataType) -> Vec<&FieldRef> {
    match of {
        List(of) | LargeList(of) | ListView(of) | LargeListView(of) => vec![of],
        FixedSizeList(of, _) | Map(of, _) | RunEndEncoded(_, of) => vec![of],
        Struct(fields) => fields.iter().collect(),
        Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
        Dictionary(_, of) => children(of),
        _ => Vec::new(),
    }
}

/// How many lists, maps and structs lie inside each other.
pub(super) fn depth(of: &DataType) -> usize {
    let inner = || children(of).iter().map(|field| depth(field.data_type())).max().unwrap_or(0);
    match of {
        Dictionary(_, of) => depth(of),
        Union(..) | RunEndEncoded(..) => inner(),
        _ => inner() + usize::from(of.is_nested()),
    }
}

/// Appends the name and the unit of each date, time and duration in the column `name`, and of each
/// integer that could be one in another file.
pub(super) fn time_units(name: &str, of: &DataType, out: &mut TimeUnits) {
    let unit = match of {
        Int32 | Int64 | UInt32 | UInt64 => NO_UNIT,
        Date32 => "days",
        Date64 => "milliseconds",
        Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => match unit {
            TimeUnit::Second => "seconds",
            TimeUnit::Millisecond => "milliseconds",
            TimeUnit::Microsecond => "microseconds",
            TimeUnit::Nanosecond => "nanoseconds",
        },
        Dictionary(_, of) => return time_units(name, of, out),
        // Writers differ in what they call the parts of a map, and the items of a list.
        Map(entries, _) => {
            for (part, field) in ["key", "value"].iter().zip(children(entries.data_type())) {
                time_units(&format!("{name}.{part}"), field.data_type(), out);
            }
            return;
        }
        _ => {
            for field in children(of) {
                let inner = match of {
                    Struct(_) | Union(..) => &format!("{name}.{}", field.name()),
                    _ => name,
                };
                time_units(inner, field.data_type(), out);
            }
            return;
        }
    };
    out.push((name.into(), unit.into()));
}
