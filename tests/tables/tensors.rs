//! Columns as tensors.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_schema::Field;
use batchline::data::{Element, Record, Tensor, Value};
use batchline::reader::Table;
use batchline::{Lanes, Replica};

use crate::common::{all, assert_says};
use crate::support::*;

fn tensor<E: Element>(shape: &[usize], values: &[E]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

fn lists(rows: &[&[i32]]) -> ArrayRef {
    let rows = rows.iter().map(|row| Some(row.iter().copied().map(Some)));
    array(ListArray::from_iter_primitive::<Int32Type, _, _>(rows))
}

fn in_pairs(values: ArrayRef) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    array(FixedSizeListArray::new(field, 2, values, None))
}

fn decimals(values: [i128; 2], scale: i8) -> ArrayRef {
    array(Decimal128Array::from(values.to_vec()).with_precision_and_scale(38, scale).unwrap())
}

async fn table<const N: usize>(format: Format, columns: [(&str, ArrayRef); N]) -> Table {
    all(format.tables(Served::new(format.write(&[batch(columns)])).files())).await.remove(0)
}

#[tokio::test]
async fn a_table_as_a_record_has_tensors_of_its_own_types_and_lists_for_the_rest() {
    for format in PLAIN {
        let columns = [
            ("truth", array(BooleanArray::from(vec![true, false]))),
            ("small", array(UInt16Array::from(vec![1, 2]))),
            ("real", array(Float32Array::from(vec![0.5, 2.0]))),
            ("day", array(Date32Array::from(vec![3, 4]))),
            ("pairs", lists(&[&[1, 2], &[3, 4]])),
            ("ragged", lists(&[&[1], &[]])),
            ("gap", array(Int64Array::from(vec![Some(1), None]))),
            ("price", decimals([150, -25], 2)),
        ];
        let list = |values: &[Value]| Value::List(values.into());
        let expected = Record::from_iter([
            ("truth", Value::Tensor(tensor(&[2], &[true, false]))),
            ("small", Value::Tensor(tensor(&[2], &[1u16, 2]))),
            ("real", Value::Tensor(tensor(&[2], &[0.5f32, 2.0]))),
            ("day", Value::Tensor(tensor(&[2], &[3, 4]))),
            ("pairs", Value::Tensor(tensor(&[2, 2], &[1, 2, 3, 4]))),
            ("ragged", list(&[list(&[Value::Integer(1)]), list(&[])])),
            ("gap", list(&[Value::Integer(1), Value::Null])),
            ("price", list(&["1.50", "-0.25"].map(|text| Value::Text(text.into())))),
        ]);
        assert_eq!(table(format, columns).await.to_record().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_record_keeps_each_of_two_columns_with_one_name() {
    for format in PLAIN {
        let table = table(format, [("n", ints([1, 2])), ("n", ints([3, 4]))]).await;
        let expected = [[1i64, 2], [3, 4]].map(|it| ("n", Value::Tensor(tensor(&[2], &it))));
        assert_eq!(table.to_record().unwrap(), Record::from_iter(expected));
    }
}

#[tokio::test]
async fn a_column_has_an_axis_for_each_level_of_lists_and_any_element_type() {
    const ID: i64 = (1 << 60) + 1;
    for format in PLAIN {
        let coded = DictionaryArray::new(Int8Array::from(vec![1, 0]), ints([5, 6]));
        let columns = [
            ("n", ints([-1, 2])),
            ("real", array(Float64Array::from(vec![1.75, -2.5]))),
            ("truth", array(BooleanArray::from(vec![true, false]))),
            ("price", decimals([150, -25], 2)),
            ("key", decimals([i128::from(ID) * 10, 0], 1)),
            ("coded", array(coded)),
            ("grid", in_pairs(lists(&[&[1], &[2], &[3], &[4]]))),
            ("none", lists(&[&[], &[]])),
        ];
        let table = table(format, columns).await;
        assert_eq!((table.len(), table.column_names().len()), (2, 8));
        assert_eq!(table.column::<f32>("N").unwrap(), tensor(&[2], &[-1f32, 2.0]));
        assert_eq!(table.column::<i32>("real").unwrap(), tensor(&[2], &[1, -2]));
        assert_eq!(table.column::<u8>("truth").unwrap(), tensor(&[2], &[1u8, 0]));
        assert_eq!(table.column::<f64>("price").unwrap(), tensor(&[2], &[1.5, -0.25]));
        assert_eq!(table.column::<i64>("key").unwrap(), tensor(&[2], &[ID, 0]));
        assert_eq!(table.column::<i32>("coded").unwrap(), tensor(&[2], &[6, 5]));
        assert_eq!(table.column::<i32>("grid").unwrap(), tensor(&[2, 2, 1], &[1, 2, 3, 4]));
        assert_eq!(table.column::<i32>("none").unwrap(), tensor::<i32>(&[2, 0], &[]));
        assert_eq!(
            table.matrix::<f32>(["real", "none", "grid", "truth"]).unwrap(),
            tensor(&[2, 4], &[1.75f32, 1.0, 2.0, 1.0, -2.5, 3.0, 4.0, 0.0])
        );
    }
}

#[tokio::test]
async fn a_column_that_is_no_tensor_says_why() {
    let holes = [Some([Some(1)]), Some([None])];
    let absent = [Some([Some(1)]), None];
    let cases = [
        (array(Int64Array::from(vec![Some(1), None])), "holds a null"),
        (array(ListArray::from_iter_primitive::<Int32Type, _, _>(holes)), "holds a null"),
        (array(ListArray::from_iter_primitive::<Int32Type, _, _>(absent)), "holds a null"),
        (lists(&[&[1, 2], &[3]]), "lists of 2 and of 1 values"),
        (in_pairs(lists(&[&[1], &[2], &[3], &[]])), "lists of 1 and of 0 values"),
        (texts(["1", "2"]), "holds Utf8"),
        (ints([1, 256]), "does not fit in u8"),
        (array(Float32Array::from(vec![0.0, f32::NAN])), "does not fit in u8"),
    ];
    for (values, why) in cases {
        let table = table(Parquet, [("x", values)]).await;
        for error in [table.column::<u8>("x").unwrap_err(), table.matrix::<u8>(["x"]).unwrap_err()]
        {
            assert!(!error.is_fatal());
            assert_says(error, &["column \"x\"", why]);
        }
        assert_says(table.column::<u8>("y").unwrap_err(), &["no column \"y\" (the table has: x)"]);
        assert_says(table.parse::<Id>(2).unwrap_err(), &["no row 2 among 2"]);
    }
}

#[tokio::test]
async fn the_matrix_of_a_lanes_part_has_just_its_rows() {
    let pairs = in_pairs(ints((0..600).flat_map(|row| [row + 1000, row + 2000])));
    let columns = [batch([("pair", pairs), ("id", ints(0..600))])];
    let expected = Vec::from_iter((300..600i64).flat_map(|row| [row, row + 1000, row + 2000, row]));
    for format in PLAIN {
        let tables = format.tables(Served::new(format.write(&columns)).files());
        let tables = all(tables.lanes(Lanes::uneven(2)).replica(Replica::new(1, 2).unwrap())).await;
        assert_eq!(
            tables[0].matrix::<i64>(["id", "pair", "id"]).unwrap(),
            tensor(&[300, 4], &expected)
        );
    }
}

#[tokio::test]
async fn a_wide_matrix_has_each_column_in_its_place_whatever_its_neighbours() {
    let cell = |row: i64, column: i64| row * 100 + column;
    let column = |at: i64| match at {
        5 => ints((0..300).map(|row| cell(row, at))),
        _ => array(Float32Array::from_iter_values((0..300).map(|row| cell(row, at) as f32))),
    };
    let names = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];
    let whole =
        table(Parquet, std::array::from_fn::<_, 11, _>(|at| (names[at], column(at as i64)))).await;
    let cells = || (0..300).flat_map(|row| (0..11).map(move |at| cell(row, at)));
    let floats = Vec::from_iter(cells().map(|cell| cell as f32));
    assert_eq!(whole.matrix::<f32>(names).unwrap(), tensor(&[300, 11], &floats));
    assert_eq!(whole.matrix::<i64>(names).unwrap(), tensor(&[300, 11], &Vec::from_iter(cells())));

    let holed = array(Float32Array::from(vec![Some(1.0), None]));
    let holed =
        table(Parquet, [("a", array(Float32Array::from(vec![1.0, 2.0]))), ("b", holed)]).await;
    assert_says(holed.matrix::<f32>(["a", "a", "a", "b"]).unwrap_err(), &["holds a null"]);
}
