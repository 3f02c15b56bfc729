//! NPZ, streamed and mapped.

use std::io::{Cursor, Write};

use batchline::prelude::*;
use batchline::reader::{ArrayRow, Arrays, Value, arrays};
use batchline::testing::{check_dataset, check_pipeline};
use batchline::{ErrorKind, Lanes};
use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::fixtures::Folder;
use crate::support::{assert_gives, read, shown, trickled};
use crate::write::{fortran, npy};

/// As NumPy writes it, with the headers of zip64.
fn npz(method: CompressionMethod, arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in arrays {
        let options = SimpleFileOptions::default().compression_method(method).large_file(true);
        zip.start_file(format!("{name}.npy"), options).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn bytes(values: &[u8]) -> Vec<u8> {
    npy("'|u1'", &format!("({},)", values.len()), values)
}

fn values(files: Files) -> Pipeline<Value> {
    arrays(files).try_map(|row| row.parse())
}

/// The rows, which must be the same streamed and mapped.
async fn rows(files: Files) -> Vec<ArrayRow> {
    let (streamed, mapped) = (all(arrays(files.clone())).await, Arrays::open(files).unwrap());
    assert_eq!(all(sampler::sequential(mapped.len()).fetch(mapped, 2)).await, streamed);
    streamed
}

#[tokio::test]
async fn a_row_has_a_field_for_each_array_on_disk_and_in_a_store() {
    let arrays = [
        ("x", npy("'>u2'", "(2, 2)", &[0, 1, 0, 2, 0, 3, 1, 0])),
        ("by columns", fortran("'|u1'", "(2, 3)", &[1, 4, 2, 5, 3, 6])),
        ("pair", npy("[('a', '|u1'), ('b', '|S1')]", "(2,)", b"\x07x\x08y")),
    ];
    let expected = [
        "{x:[1,2],by columns:[1,2,3],pair:{a:7,b:b'x'}}",
        "{x:[3,256],by columns:[4,5,6],pair:{a:8,b:b'y'}}",
    ];
    for method in [Stored, Deflated] {
        let (folder, content) = (Folder::new(), npz(method, &arrays));
        let path = folder.write("data", &content);
        for files in [Files::from(&path), trickled(&content, "1")] {
            assert_gives(&shown(outcomes(values(files.clone())).await), &expected);
            let x = rows(files).await[1].field("x").unwrap();
            assert_eq!(x.values::<u16>().unwrap(), [3, 256]);
        }
        check_dataset(Arrays::open(&path).unwrap()).await.unwrap();
        for empty in [npz(method, &[]), npz(method, &[("x", bytes(&[]))])] {
            assert_eq!(rows(folder.write("empty", empty).into()).await, []);
        }
    }
}

#[tokio::test]
async fn long_arrays_stay_side_by_side_in_lanes_and_after_a_resume() {
    const ROWS: u32 = 5000;
    let ids = Vec::from_iter((0..ROWS).flat_map(u32::to_le_bytes));
    let wide = Vec::from_iter((0..ROWS).flat_map(|id| id.to_le_bytes().repeat(75)));
    let columns = [
        ("id", npy("'<u4'", "(5000,)", &ids)),
        ("wide", npy("'<u4'", "(5000, 75)", &wide)),
        ("twice", fortran("'<u4'", "(5000, 2)", &ids.repeat(2))),
    ];
    for method in [Stored, Deflated] {
        let folder = Folder::new();
        let path = folder.write("data", npz(method, &columns));
        let last =
            |row: &ArrayRow, name| row.field(name).unwrap().into_values::<u32>().unwrap().pop();
        let read =
            || arrays(&path).map(move |row| ["id", "wide", "twice"].map(|name| last(&row, name)));
        let expected = Vec::from_iter((0..ROWS).map(|id| [Some(id); 3]));
        assert_eq!(rows((&path).into()).await.len(), expected.len());
        for build in [&read as &dyn Fn() -> _, &|| read().lanes(Lanes::uneven(3))] {
            assert_eq!(all(build()).await, expected);
            let saved = checkpoint_after(build(), 4000).await;
            assert_eq!(all(build().resume(saved)).await, expected[4000..]);
        }
    }
}

#[tokio::test]
async fn npz_and_npy_files_conform_together() {
    let folder = Folder::new();
    folder.write("0", npz(Stored, &[("data", bytes(&[0, 1, 2]))]));
    folder.write("1", bytes(&[3, 4]));
    folder.write("2", npz(Deflated, &[("data", bytes(&[5, 6, 7]))]));
    let ids = || arrays(folder.path()).try_map(|row| row.parse()).map(|(id,): (u8,)| id);
    assert_eq!(all(ids()).await, Vec::from_iter(0..8));
    for pipeline in [ids(), ids().shuffle(4), ids().lanes(Lanes::uneven(5))] {
        check_pipeline(pipeline).await.unwrap();
    }
}

#[tokio::test]
async fn arrays_of_different_lengths_are_refused_until_some_are_named() {
    let splits =
        [("x_test", bytes(&[9])), ("x_train", bytes(&[1, 2])), ("y_train", bytes(&[3, 4]))];
    let folder = Folder::new();
    let files = Files::from(folder.write("data", npz(Deflated, &splits)));
    let streamed = failure(arrays(files.clone()).skip_errors(9)).await;
    for error in [streamed, Arrays::open(files.clone()).unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, &["data", "x_test has 1, x_train has 2", "Files::columns"]);
    }
    let train = files.clone().columns(["y_train", "x_train"]);
    let found = shown(outcomes(values(train.clone())).await);
    assert_gives(&found, &["{y_train:3,x_train:1}", "{y_train:4,x_train:2}"]);
    assert_eq!(rows(train).await.len(), 2);
    assert_says(failure(arrays(files.columns(["x"]))).await, &["x_test, x_train, y_train"]);
}

#[tokio::test]
async fn an_array_that_cannot_be_read_is_named_and_can_be_left_out() {
    let cases = [
        (npy("'|O'", "(1,)", b"pickle"), "pickled"),
        (b"words".to_vec(), "neither an NPY"),
        (npy("'|u1'", "(1,)", &[]), "not what its header says"),
        (Vec::new(), "middle of a header"),
    ];
    for (odd, cause) in cases {
        let content = npz(Deflated, &[("x", bytes(&[1])), ("odd", odd)]);
        let error = format!("!array \"odd\"|{cause}|Files::columns");
        assert_gives(&shown(read(values, &content).await), &[&error]);
        let without = |files: Files| values(files.columns(["x"]));
        assert_gives(&shown(read(without, &content).await), &["{x:1}"]);
    }
}

#[tokio::test]
async fn the_limit_is_on_all_the_fields_of_a_row() {
    let content = npz(Deflated, &[("x", bytes(&[1])), ("y", bytes(&[2]))]);
    for (limit, expected) in [(1, "!row is longer than 1|max_record_bytes"), (2, "{x:1,y:2}")] {
        let limited = |files: Files| values(files.max_record_bytes(limit));
        assert_gives(&shown(read(limited, &content).await), &[expected]);
    }
}

#[tokio::test]
async fn a_file_that_is_cut_or_changed_gives_a_bad_record_or_the_right_rows() {
    for method in [Stored, Deflated] {
        let content = npz(method, &[("x", bytes(&[1, 2]))]);
        for at in 1..content.len() {
            let cut = shown(read(values, &content[..at]).await);
            assert!(matches!(&cut[..], [Err(_)]), "{method} at {at}: {cut:?}");
            let mut changed = content.clone();
            changed[at] ^= 4;
            let found = read(|files| values(files).skip_errors(0), &changed).await;
            let is_right =
                |row: &Value, n| matches!(row, Value::Fields(all) if all[0].1 == Value::Integer(n));
            match &found[..] {
                [Ok(a), Ok(b)] => assert!(is_right(a, 1) && is_right(b, 2), "{method} at {at}"),
                _ => assert!(matches!(&found[..], [Err(_)]), "{method} at {at}: {found:?}"),
            }
        }
    }
}
