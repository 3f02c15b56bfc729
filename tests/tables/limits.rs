//! The limits on groups, footers and nesting.

use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, NullArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use batchline::prelude::*;
use batchline::reader::Value;
use batchline::testing::check_pipeline;

use crate::common::{all, assert_says, outcomes};
use crate::support::*;

async fn only_error(format: Format, files: Files) -> String {
    assert!(format.dataset::<Value>(files.clone()).is_err(), "{format:?}");
    let mut rows = outcomes(format.rows::<Value>(files)).await;
    assert_eq!(rows.len(), 1, "{format:?}");
    rows.remove(0).unwrap_err()
}

#[tokio::test]
async fn a_group_over_the_limit_is_one_bad_record() {
    let text = |id, len| batch([("id", ints([id])), ("text", texts(["x".repeat(len)]))]);
    let bulky = [text(0, 1), text(1, 50_000), text(2, 1)];
    for format in [Parquet, SnappyParquet, ArrowFile, Lz4File, ZstdStream] {
        let files = Served::new(format.write(&bulky)).files();
        let ids = |limit| format.rows(files.clone().max_group_bytes(limit)).map(|doc: Doc| doc.id);
        let rows = outcomes(ids(10_000)).await;
        assert_says(rows[1].as_ref().unwrap_err(), &["row 2", "over 10000", "max_group_bytes"]);
        assert_eq!(all(ids(10_000).skip_errors(1)).await, [0, 2], "{format:?}");
        assert_eq!(all(ids(60_000)).await, [0, 1, 2]);
        check_pipeline(ids(10_000)).await.unwrap();
    }
    let files = Served::new(ArrowStream.write(&bulky)).files().max_group_bytes(10_000);
    let rows = outcomes(ArrowStream.ids(files)).await;
    assert_says(rows[1].as_ref().unwrap_err(), &["row 2", "from here on", "max_group_bytes"]);
}

#[tokio::test]
async fn rows_that_take_no_bytes_count_too() {
    let groups = [1, 5000, 1].map(|rows| batch([("x", array(NullArray::new(rows)))]));
    for format in PLAIN {
        let files = Served::new(format.write(&groups)).files().max_group_bytes(1000);
        let rows =
            outcomes(format.rows::<Value>(files).with_origin().map(|(at, _)| at.record())).await;
        assert_says(rows[1].as_ref().unwrap_err(), &["5000 rows", "max_group_bytes"]);
        assert_eq!((&rows[0], &rows[2..]), (&Ok(1), &[Ok(5002)][..]));
    }
}

#[tokio::test]
async fn a_footer_or_header_is_limited_as_a_record_is() {
    for format in PLAIN {
        let files = Served::new(format.write(&docs(0, &[1]))).files().max_record_bytes(50);
        assert_says(only_error(format, files).await, &["served", "50 bytes", "max_record_bytes"]);
    }
}

/// A file whose one value is a 7 in so many lists.
fn nested(format: Format, levels: usize) -> Files {
    let wrap = |values: ArrayRef, _| {
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        array(ListArray::new(field, OffsetBuffer::from_lengths([1]), values, None))
    };
    let write = move || format.write(&[batch([("x", (0..levels).fold(ints([7]), wrap))])]);
    let writer = std::thread::Builder::new().stack_size(256 << 20).spawn(write);
    Served::new(writer.unwrap().join().unwrap()).files()
}

#[tokio::test]
async fn nesting_is_read_up_to_the_limit_in_which_the_row_is_a_level() {
    for format in PLAIN {
        for (levels, limit) in [(3, 4), (63, 64)] {
            let files = nested(format, levels);
            let row = all(format.rows::<Value>(files.clone().max_depth(limit))).await.remove(0);
            let expected = (0..levels).fold(Value::Integer(7), |inner, _| Value::List(vec![inner]));
            assert!(row.get("x") == Some(&expected), "{levels} levels in {format:?}");
            for limit in [limit - 1, 1] {
                assert_says(
                    only_error(format, files.clone().max_depth(limit)).await,
                    &["max_depth"],
                );
            }
        }
    }
}

#[tokio::test]
async fn a_schema_that_would_overflow_the_stack_is_refused() {
    let says = ["served", "64 deep, which is the most for a table"];
    for (format, levels) in PLAIN.into_iter().flat_map(|format| [(format, 64), (format, 126)]) {
        assert_says(only_error(format, nested(format, levels)).await, &says);
    }
    // In Thrift's compact form: a version, and a list of 2^17 groups "g" of one child each.
    let group = b"\x35\x00\x18\x01g\x15\x02\x00";
    let footer = [&b"\x15\x02\x19\xfc\x80\x80\x08"[..], &group.repeat(1 << 17), b"\x00"].concat();
    let file = [b"PAR1", &footer[..], &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    assert_says(only_error(Parquet, Served::new(file).files()).await, &says);
}
