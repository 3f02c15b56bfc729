//! NPY and IDX, streamed and mapped.

use batchline::data::{Record, Tensor, bf16, f16};
use batchline::prelude::*;
use batchline::reader::{ArrayRow, Arrays, Value, arrays};
use batchline::testing::{assert_tensor_eq, check_dataset};

use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::fixtures::{Folder, Packing};
use crate::support::{assert_gives, read, read_every_way, shown, trickled};
use crate::write::{dict, fortran, idx, npy, npy_with};

fn values(files: Files) -> Pipeline<Value> {
    arrays(files).map(|row| row.parse().unwrap())
}

async fn rows_of(arrays: Arrays) -> Vec<ArrayRow> {
    all(sampler::sequential(arrays.len()).fetch(arrays, 2)).await
}

/// The rows, which must be the same streamed and mapped.
async fn rows(content: &[u8]) -> Vec<ArrayRow> {
    let folder = Folder::new();
    let path = folder.write("data", content);
    let streamed = all(arrays(&path)).await;
    assert_eq!(rows_of(Arrays::open(&path).unwrap()).await, streamed);
    streamed
}

/// `expected` has a space between rows, and leaves out `{data:}`.
async fn check(content: Vec<u8>, expected: &str) {
    let whole =
        |row: &str| if row.starts_with('{') { row.into() } else { format!("{{data:{row}}}") };
    let expected = Vec::from_iter(expected.split_whitespace().map(whole).map(Ok));
    assert_eq!(read_every_way(values, &content).await, expected);
    assert_eq!(rows(&content).await.len(), expected.len());
}

#[tokio::test]
async fn every_type_is_read_in_both_byte_orders() {
    let cases: [(&str, &[u8], &str, Tensor); 13] = [
        ("b1", &[1], "true", vec![1u8].into()),
        ("u1", &[0xfe], "254", vec![254u8].into()),
        ("i1", &[0xfe], "-2", vec![-2i8].into()),
        ("u2", &[0xff, 0xfe], "65534", vec![65534u16].into()),
        ("i2", &[0xff, 0xfe], "-2", vec![-2i16].into()),
        ("u4", &[0x80, 0, 0, 1], "2147483649", vec![(1u32 << 31) + 1].into()),
        ("i4", &[0x80, 0, 0, 1], "-2147483647", vec![-i32::MAX].into()),
        ("u8", &[0x80, 0, 0, 0, 0, 0, 0, 1], "9223372036854775809", vec![(1u64 << 63) + 1].into()),
        ("i8", &[0x80, 0, 0, 0, 0, 0, 0, 1], "-9223372036854775807", vec![-i64::MAX].into()),
        ("f2", &[0xbe, 0], "-1.5", vec![f16::from_f32(-1.5)].into()),
        ("V2", &[0xbf, 0xc0], "-1.5", vec![bf16::from_f32(-1.5)].into()),
        ("f4", &[0xbf, 0xc0, 0, 0], "-1.5", vec![-1.5f32].into()),
        ("f8", &[0xbf, 0xf8, 0, 0, 0, 0, 0, 0], "-1.5", vec![-1.5f64].into()),
    ];
    for (kind, big, expected, tensor) in cases {
        let little = Vec::from_iter(big.iter().rev().copied());
        for (order, data) in [('>', big), ('<', &little)] {
            let content = npy(&format!("'{order}{kind}'"), "(1, 1)", data);
            assert_tensor_eq(&rows(&content).await[0].to_tensor().unwrap(), &tensor);
            check(content, &format!("[{expected}]")).await;
        }
    }
}

#[tokio::test]
async fn a_row_as_a_record_has_tensors_of_the_files_own_types() {
    let content =
        npy("[('mask', '|b1', (2,)), ('n', '<u2'), ('s', '|S1')]", "(1,)", b"\x01\0\x07\0a");
    let expected = Record::from_iter([
        ("mask", Value::Tensor(vec![true, false].into())),
        ("n", Value::Tensor(Tensor::new([], vec![7u16]).unwrap())),
        ("s", Value::Bytes("a".into())),
    ]);
    assert_eq!(rows(&content).await[0].to_record().unwrap(), expected);
}

#[tokio::test]
async fn text_bytes_dates_and_complex_numbers_are_read() {
    check(npy("'<U2'", "(2,)", b"\xe9\0\0\0\0\0\0\0a\0\0\0\xe5\x65\0\0"), "'é' 'a日'").await;
    check(npy("'>U1'", "(1,)", b"\0\0\0\xe9"), "'é'").await;
    check(npy("'|S3'", "(2,)", b"a\0\0b\0c"), r"b'a' b'b\x00c'").await;
    check(npy("'|V2'", "(1,)", b"a\0"), r"b'a\x00'").await;
    check(npy("'<M8[D]'", "(1,)", &18262i64.to_le_bytes()), "18262").await;
    check(npy("'>c8'", "(1,)", &[0x3f, 0x80, 0, 0, 0x40, 0, 0, 0]), "[1.0,2.0]").await;
    let surrogate = &rows(&npy("'<U1'", "(1,)", &[0, 0xd8, 0, 0])).await[0];
    assert_says(surrogate.parse::<Value>().unwrap_err(), &["not Unicode"]);
    assert_says(surrogate.to_tensor().unwrap_err(), &["no numbers", "`parse`"]);
}

#[tokio::test]
async fn headers_of_every_version_and_of_python_2_are_read() {
    let named = dict("[('é', '|u1')]", "False", "(1,)");
    let latin1 = Vec::from_iter(str::from_utf8(&named).unwrap().chars().map(|c| c as u8));
    for (version, header) in [(1, &latin1), (2, &latin1), (3, &named)] {
        check(npy_with(version, header, &[7]), "{é:7}").await;
    }
    check(npy("[('1L', '|u1')]", "(2L, 1L)", &[7, 8]), "[{1L:7}] [{1L:8}]").await;
    check(npy(r"[('((((((((\'[[[[', '|u1')]", "(1,)", &[7]), "{(((((((('[[[[:7}").await;
}

#[tokio::test]
async fn a_row_is_a_place_on_the_first_axis() {
    check(npy("'|u1'", "()", &[7]), "7").await;
    check(npy("'|u1'", "(2, 2, 1)", &[1, 2, 3, 4]), "[[1],[2]] [[3],[4]]").await;
    for shape in ["(0,)", "(0, 3)", "(0, 0)"] {
        check(npy("'<f4'", shape, &[]), "").await;
    }
}

#[tokio::test]
async fn fortran_order_gives_the_rows_of_c_order() {
    // The value at [i, j, k] has those digits.
    let digits = [0u16, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121];
    let content = fortran("'>u2'", "(2, 3, 2)", digits.map(u16::to_be_bytes).as_flattened());
    let second = Tensor::from(vec![100u16, 101, 110, 111, 120, 121]).reshape(vec![3, 2]).unwrap();
    assert_tensor_eq(&rows(&content).await[1].to_tensor().unwrap(), &second);
    check(content, "[[0,1],[10,11],[20,21]] [[100,101],[110,111],[120,121]]").await;
}

#[tokio::test]
async fn many_rows_in_fortran_order_come_in_blocks_and_resume() {
    let (folder, data) = (Folder::new(), Vec::from_iter((0..10_000u16).flat_map(u16::to_le_bytes)));
    let path = folder.write(
        "data",
        [fortran("'<u2'", "(5000, 2)", &data), npy("'<u2'", "(1, 1)", &[7, 0])].concat(),
    );
    let read =
        || arrays(&path).map(|row| row.to_tensor().unwrap().values::<u16>().unwrap().to_vec());
    let expected = Vec::from_iter((0..5000).map(|row| vec![row, 5000 + row]).chain([vec![7]]));
    assert_eq!(all(read()).await, expected);
    assert_eq!(all(read().resume(checkpoint_after(read(), 4500).await)).await, expected[4500..]);
}

#[tokio::test]
async fn structs_give_their_fields_without_the_padding() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Row {
        id: u32,
        grid: [[i16; 1]; 2],
    }
    let descr = "[('id', '|u1'), ('', '|V1'), ('grid', '>i2', (2, 1)), ('in', [('ok', '|b1')]), ('', '|V1')]";
    let content = npy(descr, "(1,)", &[7, 99, 0, 1, 0xff, 0xfe, 0, 99]);
    let row = &rows(&content).await[0];
    assert_eq!(row.parse::<Row>().unwrap(), Row { id: 7, grid: [[1], [-2]] });
    assert_tensor_eq(
        &row.field("grid").unwrap(),
        &Tensor::from(vec![1i16, -2]).reshape(vec![2, 1]).unwrap(),
    );
    assert_says(row.to_tensor().unwrap_err(), &["no field \"data\"", "id, grid, in"]);
    assert_says(row.field("in").unwrap_err(), &["structs"]);
    check(content, "{id:7,grid:[[1],[-2]],in:{ok:false}}").await;
}

#[tokio::test]
async fn idx_has_six_types_and_is_big_endian() {
    check(idx(0x08, &[2, 2], &[1, 2, 3, 0xff]), "[1,2] [3,255]").await;
    check(idx(0x09, &[1], &[0xff]), "-1").await;
    check(idx(0x0b, &[1], &[0xff, 0xfe]), "-2").await;
    check(idx(0x0c, &[1], &[0, 0, 1, 0]), "256").await;
    check(idx(0x0d, &[1], &1.5f32.to_be_bytes()), "1.5").await;
    check(idx(0x0e, &[], &1.5f64.to_be_bytes()), "1.5").await;
}

#[tokio::test]
async fn joined_arrays_follow_each_other() {
    let none = npy("'|u1'", "(0,)", &[]);
    let parts = [none.clone(), npy("'|u1'", "(2,)", &[1, 2]), idx(8, &[1, 2], &[3, 4]), none];
    check(parts.concat(), "1 2 [3,4]").await;
}

#[tokio::test]
async fn hostile_shapes_and_headers_are_errors_that_name_the_file() {
    let long = |descr: String| npy_with(2, &dict(&descr, "False", "(1,)"), &[0; 8]);
    let cases = [
        (vec![], "middle of a header"),
        (b"a,b\n1,2\n".into(), "neither an NPY nor an IDX"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".into(), "claims 4294967307 bytes"),
        (npy_with(4, &dict("'|u1'", "False", "(1,)"), &[0]), "version"),
        (npy_with(1, b"{'descr': '|u1'}", &[0]), "header is damaged"),
        (npy("'|O'", "(1,)", &[0; 8]), "pickled"),
        (npy("'<f16'", "(1,)", &[0; 16]), "<f16 cannot be read"),
        (npy("'|u1'", "(-1,)", &[]), "negative"),
        (npy("'|u1'", "(1000000000000000000, 0)", &[]), "no values"),
        (npy("[]", "(1000000000000000000,)", &[]), "no fields"),
        (npy("'<u8'", "(4611686018427387904,)", &[]), "too large"),
        (npy("'|u1'", "(1000000000000000000,)", &[]), "1000000000000000000 more bytes"),
        (idx(0x0e, &[u32::MAX; 4], &[]), "far too many"),
        (idx(8, &[1; 65], &[0]), "65 axes"),
        ([npy("'|u1'", "(0,)", &[]), vec![9; 4]].concat(), "more bytes than the header says"),
        (long("[".repeat(50_000)), "nested too deeply"),
        (long("[')',".repeat(50_000)), "nested too deeply"),
        (long(r"['\N{'}',".repeat(50_000)), "escape"),
        (long("{".repeat(9) + &"1,".repeat(100)), "nested too deeply"),
        (long("(".repeat(9) + &"'a',".repeat(100_000)), "too many fields"),
        (long(format!("[('a', '<i8', ({}))]", "1,".repeat(100_000))), "too many axes"),
    ];
    for (content, cause) in cases {
        assert_gives(&shown(read(values, &content).await), &[&format!("!{cause}")]);
        assert_says(
            Arrays::open(Folder::new().write("data", content)).unwrap_err(),
            &["/data", cause],
        );
    }
}

#[tokio::test]
async fn the_limit_is_on_a_row_or_on_all_of_an_array_in_fortran_order() {
    let limited = |files: Files| values(files.max_record_bytes(2));
    let cases: [(_, &[_]); 3] = [
        (npy("'|u1'", "(2, 2)", &[1, 2, 3, 4]), &["{data:[1,2]}", "{data:[3,4]}"]),
        (npy("'|u1'", "(1, 3)", &[0; 3]), &["!row is longer than 2|max_record_bytes"]),
        (fortran("'|u1'", "(2, 2)", &[0; 4]), &["!Fortran|`Arrays`|max_record_bytes"]),
    ];
    for (content, expected) in cases {
        assert_gives(&read_every_way(limited, &content).await, expected);
    }
}

#[tokio::test]
async fn mapped_arrays_span_files_that_are_plain_compressed_or_in_a_store() {
    let (folder, content) = (Folder::new(), npy("'|u1'", "(3, 2)", &[1, 2, 3, 4, 5, 6]));
    let expected = rows(&content).await;
    folder.write("Nothing", idx(8, &[0], &[]));
    for packing in Packing::ALL {
        folder.write(format!("{packing:?}"), packing.pack(&content));
    }
    let mapped = Arrays::open(folder.path()).unwrap();
    check_dataset(mapped.clone()).await.unwrap();
    assert_says(mapped.get(15).await.unwrap_err(), &["15"]);
    assert_eq!(rows_of(mapped).await, [&expected[..]; 5].concat());
    assert_eq!(rows_of(Arrays::open(trickled(&content, "1")).unwrap()).await, expected);
}

#[test]
fn a_cut_file_cannot_be_mapped() {
    let folder = Folder::new();
    for packing in [Packing::Plain, Packing::Gzip, Packing::Zstd] {
        let content = packing.pack(npy("'<u2'", "(2,)", &[1, 0, 2, 0]));
        for len in 0..content.len() {
            assert_says(
                Arrays::open(folder.write("data", &content[..len])).unwrap_err(),
                &["/data"],
            );
        }
    }
}

#[tokio::test]
async fn files_that_count_a_date_in_different_units_are_refused() {
    let folder = Folder::new();
    for (name, unit) in [("a", "s"), ("b", "s"), ("c", "ns")] {
        folder.write(name, npy(&format!("[('at', '<M8[{unit}]')]"), "(1,)", &[0; 8]));
    }
    let says = ["/c", "\"at\" counts [ns] here, but [s] in", "/a:"];
    assert_says(failure(arrays(folder.path()).skip_errors(9)).await, &says);
    assert_says(Arrays::open(folder.path()).unwrap_err(), &says);
    assert_eq!(all(arrays(folder.join("{a,b}"))).await.len(), 2);
}

#[tokio::test]
async fn a_date_in_one_file_may_not_be_a_plain_integer_in_another() {
    let folder = Folder::new();
    folder.write("a", npy("'<M8[s]'", "(1,)", &[0; 8]));
    folder.write("b", npy("'<i8'", "(1,)", &[0; 8]));
    let says = ["/b", "counts plain integers here, but [s] in", "/a:"];
    assert_says(failure(arrays(folder.path())).await, &says);
    assert_says(Arrays::open(folder.path()).unwrap_err(), &says);
}

#[tokio::test]
async fn not_a_time_is_missing_and_no_number() {
    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Row {
        data: Option<i64>,
    }
    let values = [i64::MIN, 7].map(i64::to_be_bytes).concat();
    for time in ["'>M8[ns]'", "'>m8[D]'"] {
        let found = rows(&npy(time, "(2,)", &values)).await;
        assert_eq!(found[0].parse::<Row>().unwrap().data, None);
        assert_says(found[0].to_tensor().unwrap_err(), &["NaT", "`Option`"]);
        assert_eq!(found[1].to_tensor().unwrap().values::<i64>().unwrap(), [7]);
    }
    let integers = rows(&npy("'>i8'", "(2,)", &values)).await;
    assert_eq!(integers[0].parse::<Row>().unwrap().data, Some(i64::MIN));
}
