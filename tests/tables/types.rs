//! Each family of types, into `Value` and into structs.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::*;
use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::i256;
use arrow_schema::{DataType, Field, UnionFields};
use batchline::reader::Json;
use batchline::reader::Value;
use serde::Deserialize;
use serde_json::json;

use crate::common::{all, assert_says, outcomes};
use crate::support::*;

fn map_of<K: ArrayBuilder>(keys: K, add_key: impl Fn(&mut K)) -> ArrayRef {
    let mut map = MapBuilder::new(None, keys, Int32Builder::new());
    add_key(map.keys());
    map.values().append_value(7);
    [true, false].into_iter().for_each(|is_valid| map.append(is_valid).unwrap());
    array(map.finish())
}

/// Columns of two rows, and what those hold.
pub fn families(format: Format) -> Vec<(&'static str, ArrayRef, Json)> {
    let lists = || [Some(vec![Some(1), None]), Some(vec![])];
    let (long, bytes) = ("more than twelve bytes", [Some(&b"\x00\xff"[..]), None]);
    let (hex, listed) = (json!([{"hex": "00ff"}, null]), json!([[1, null], []]));
    let field = |name, of| Arc::new(Field::new(name, of, true));
    let pairs = [Some([Some(1), Some(2)]), None];
    let half = <Float16Type as ArrowPrimitiveType>::Native::from_f32(1.5);
    let mut all = vec![
        ("null", array(NullArray::new(2)), json!([null, null])),
        ("bool", array(BooleanArray::from(vec![Some(true), None])), json!([true, null])),
        ("i8", array(Int8Array::from(vec![-128, 127])), json!([-128, 127])),
        ("i64", array(Int64Array::from(vec![Some(i64::MIN), None])), json!([i64::MIN, null])),
        ("u32", array(UInt32Array::from(vec![0, u32::MAX])), json!([0, u32::MAX])),
        ("u64", array(UInt64Array::from(vec![0, u64::MAX])), json!([0, u64::MAX])),
        ("f16", array(Float16Array::from(vec![Some(half), None])), json!([1.5, null])),
        ("f32", array(Float32Array::from(vec![0.25, f32::NAN])), json!([0.25, {"float": "nan"}])),
        ("text", texts(["é", ""]), json!(["é", ""])),
        ("large text", array(LargeStringArray::from(vec![Some("a"), None])), json!(["a", null])),
        ("text view", array(StringViewArray::from(vec!["a", long])), json!(["a", long])),
        ("bytes", array(BinaryArray::from_iter(bytes)), hex.clone()),
        ("large bytes", array(LargeBinaryArray::from_iter(bytes)), hex.clone()),
        ("bytes view", array(BinaryViewArray::from_iter(bytes)), hex.clone()),
        (
            "fixed bytes",
            array(
                FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes.into_iter(), 2).unwrap(),
            ),
            hex,
        ),
        ("date", array(Date32Array::from(vec![-1, 19_000])), json!([-1, 19_000])),
        ("time", array(Time64MicrosecondArray::from(vec![0, 5])), json!([0, 5])),
        (
            "stamp",
            array(TimestampMillisecondArray::from(vec![1, 2]).with_timezone("+01:00")),
            json!([1, 2]),
        ),
        ("duration", array(DurationSecondArray::from(vec![-3, 4])), json!([-3, 4])),
        (
            "decimal",
            array(Decimal128Array::from(vec![-5, 1234]).with_precision_and_scale(9, 2).unwrap()),
            json!(["-0.05", "12.34"]),
        ),
        (
            "wide decimal",
            array(
                Decimal256Array::from(vec![i256::ONE; 2]).with_precision_and_scale(50, 1).unwrap(),
            ),
            json!(["0.1", "0.1"]),
        ),
        ("list", array(ListArray::from_iter_primitive::<Int32Type, _, _>(lists())), listed.clone()),
        (
            "large list",
            array(LargeListArray::from_iter_primitive::<Int32Type, _, _>(lists())),
            listed.clone(),
        ),
        (
            "fixed list",
            array(FixedSizeListArray::from_iter_primitive::<Int32Type, _, _>(pairs, 2)),
            json!([[1, 2], null]),
        ),
        (
            "struct",
            array(StructArray::from(vec![(field("a", DataType::Int64), ints([1, 2]))])),
            json!([{"a": 1}, {"a": 2}]),
        ),
        (
            "map",
            map_of(StringBuilder::new(), |keys| keys.append_value("k")),
            json!([{"k": 7}, null]),
        ),
        (
            "large map",
            map_of(LargeStringBuilder::new(), |keys| keys.append_value("k")),
            json!([{"k": 7}, null]),
        ),
        (
            "map of numbers",
            map_of(Int8Builder::new(), |keys| keys.append_value(3)),
            json!([[{"key": 3, "value": 7}], null]),
        ),
        (
            "dictionary",
            array(DictionaryArray::<Int8Type>::from_iter([Some("x"), None])),
            json!(["x", null]),
        ),
    ];
    if !format.is_parquet() {
        let union = |offsets: Option<Vec<i32>>| {
            let fields = [field("n", DataType::Int64), field("t", DataType::Utf8)];
            let (fields, children) =
                ([0, 1].into_iter().zip(fields), vec![ints([1, 2]), texts(["a", "b"])]);
            let fields = UnionFields::from_iter(fields);
            array(
                UnionArray::try_new(fields, vec![0, 1].into(), offsets.map(Into::into), children)
                    .unwrap(),
            )
        };
        all.extend([
            (
                "list view",
                array(ListViewArray::from_iter_primitive::<Int32Type, _, _>(lists())),
                listed,
            ),
            ("sparse union", union(None), json!([1, "b"])),
            ("dense union", union(Some(vec![1, 0])), json!([2, "a"])),
            ("runs", array(RunArray::<Int32Type>::from_iter(["r", "r"])), json!(["r", "r"])),
        ]);
    }
    all
}

#[tokio::test]
async fn every_family_of_types_is_read_together_and_alone() {
    for format in FORMATS {
        let families = families(format);
        // Far larger than the rest, so that reading one column passes over others.
        let ballast = texts([0, 1].map(|_| (0..4000).map(|n| n.to_string()).collect::<String>()));
        let columns = families.iter().map(|(name, values, _)| (*name, values.clone()));
        let served = Served::new(format.write(&[batch(columns.chain([("ballast", ballast)]))]));
        let together = all(format.rows::<Value>(served.files())).await;
        for (name, _, expected) in &families {
            served.share_read();
            let alone = all(format.rows::<Value>(served.files().columns([*name]))).await;
            if format == ArrowFile {
                assert_within(served.share_read(), 0.0..0.5, format);
            }
            for rows in [&together, &alone] {
                let found = Vec::from_iter(rows.iter().map(|row| row.get(name).unwrap()));
                assert_eq!(json!(found), *expected, "{name} in {format:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_struct_takes_each_column_as_the_type_it_asks_for() {
    #[derive(Debug, Deserialize, PartialEq)]
    #[serde(rename_all = "lowercase")]
    enum Label {
        X,
    }
    #[derive(Debug, Deserialize, PartialEq)]
    struct Row {
        i8: f32,
        u64: u64,
        decimal: f64,
        bytes: Option<Vec<u8>>,
        fixed_list: Option<[u8; 2]>,
        list: Vec<Option<i64>>,
        large_map: Option<BTreeMap<String, u8>>,
        dictionary: Option<Label>,
    }
    for format in PLAIN {
        let columns = families(format).into_iter().map(|(name, values, _)| (name, values));
        let rows =
            all(format.rows::<Row>(Served::new(format.write(&[batch(columns)])).files())).await;
        let first = Row {
            i8: -128.0,
            u64: 0,
            decimal: -0.05,
            bytes: Some(vec![0, 255]),
            fixed_list: Some([1, 2]),
            list: vec![Some(1), None],
            large_map: Some([("k".into(), 7)].into()),
            dictionary: Some(Label::X),
        };
        assert_eq!(rows[0], first);
        assert_eq!((rows[1].u64, &rows[1].bytes, &rows[1].dictionary), (u64::MAX, &None, &None));
    }
}

#[tokio::test]
async fn a_whole_decimal_is_an_integer_at_any_scale() {
    for (format, scale) in
        PLAIN.into_iter().flat_map(|format| [0, 2, 3].map(|scale| (format, scale)))
    {
        let five = Decimal128Array::from(vec![5 * 10i128.pow(scale)]);
        let five = array(five.with_precision_and_scale(10, scale as i8).unwrap());
        let served = Served::new(format.write(&[batch([("id", five)])]));
        assert_eq!(all(format.ids(served.files())).await, [5]);
    }
}

#[tokio::test]
async fn a_type_that_cannot_be_read_matters_only_if_it_is_wanted() {
    let gaps = array(IntervalYearMonthArray::from(vec![1]));
    let served = Served::new(ArrowFile.write(&[batch([("gap", gaps), ("id", ints([4]))])]));
    assert_eq!(all(ArrowFile.ids(served.files())).await, [4]);
    let rows = outcomes(ArrowFile.rows::<Value>(served.files())).await;
    assert_says(rows[0].as_ref().unwrap_err(), &["row 1", "field \"gap\"", "Interval"]);
}
