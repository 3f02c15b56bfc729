//! Dates that Spark has counted in the Julian calendar, as it did by default before version 3.
//!
//! Parquet's calendar is the Gregorian one, also before that began in 1582. An old date is moved so
//! that it keeps its year, month and day, as Spark does when it reads such a file.

use std::slice::Iter;

use arrow_array::{Array, RecordBatch, StructArray};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_data::ArrayData;
use arrow_schema::DataType::{self, Date32, Timestamp};
use arrow_schema::{ArrowError, TimeUnit};
use parquet::basic::Type;
use parquet::file::metadata::FileMetaData;

/// 15 October 1582 and the Julian 1 March of the year 0, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const MARCH_OF_YEAR_0: i64 = -719_470;

/// Whether each of a file's leaves is in the Julian calendar, given the types as which they are decoded.
pub(super) fn julian_leaves(file: &FileMetaData, leaves: &[DataType]) -> Vec<bool> {
    let note = |name| {
        let mut pairs = file.key_value_metadata()?.iter();
        pairs.find(|pair| pair.key.strip_prefix("org.apache.spark.") == Some(name))
    };
    let version = note("version").and_then(|pair| {
        let mut numbers = pair.value.as_ref()?.split('.').map(|number| number.parse::<u32>().ok());
        Some((numbers.next()??, numbers.next()??))
    });
    // Early versions noted only their schema.
    let is_early = note("sql.parquet.row.metadata").is_some()
        && file.created_by().is_some_and(|writer| writer.starts_with("parquet-mr"));
    let is_before = |change| version.map_or(is_early, |version| version < change);
    let int96 = is_before((3, 1)) || note("legacyINT96").is_some();
    let others = is_before((3, 0)) || note("legacyDateTime").is_some();
    let each = file.schema_descr().columns().iter().zip(leaves).map(|(column, of)| match of {
        _ if column.physical_type() == Type::INT96 => int96,
        // Timestamps with no zone came to Spark after the change.
        Date32 | Timestamp(_, Some(_)) => others,
        _ => false,
    });
    each.collect()
}

/// `batch` in the Gregorian calendar. `is_julian` has a place for each of its leaves.
pub(super) fn rebased(batch: RecordBatch, is_julian: &[bool]) -> Result<RecordBatch, ArrowError> {
    if !is_julian.contains(&true) {
        return Ok(batch);
    }
    let data = rebased_data(StructArray::from(batch.clone()).into_data(), &mut is_julian.iter())?;
    RecordBatch::try_new(batch.schema(), StructArray::from(data).into_parts().1)
}

fn rebased_data(data: ArrayData, is_julian: &mut Iter<'_, bool>) -> Result<ArrayData, ArrowError> {
    if !data.child_data().is_empty() {
        let children = data.child_data().iter().map(|child| rebased_data(child.clone(), is_julian));
        let children = children.collect::<Result<_, _>>()?;
        return data.into_builder().child_data(children).build();
    } else if is_julian.next() != Some(&true) {
        return Ok(data);
    }
    let moved = |time: i64, day: i64| time.saturating_sub(lag(time.div_euclid(day)) * day);
    let values = match data.data_type() {
        Date32 => mapped(&data, |day: i32| moved(day.into(), 1) as i32),
        Timestamp(TimeUnit::Millisecond, _) => mapped(&data, |time| moved(time, 86_400_000)),
        Timestamp(TimeUnit::Microsecond, _) => mapped(&data, |time| moved(time, 86_400_000_000)),
        // Nanoseconds do not reach back to 1582.
        _ => return Ok(data),
    };
    data.into_builder().buffers(vec![values]).build()
}

fn mapped<T: ArrowNativeType>(data: &ArrayData, change: impl Fn(T) -> T) -> Buffer {
    data.buffers()[0].typed_data().iter().copied().map(change).collect()
}

/// By how many days a Julian date comes after the Gregorian date of the same name.
fn lag(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return 0;
    }
    // Counted from March, a year ends with its leap day.
    let year = (4 * (day - MARCH_OF_YEAR_0) + 3).div_euclid(1461);
    year.div_euclid(100) - year.div_euclid(400) - 2
}
