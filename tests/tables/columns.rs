//! Which columns are read, and how they are found.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use batchline::prelude::*;
use batchline::reader::Value;
use serde::Deserialize;

use crate::common::{all, assert_says, failure, outcomes};
use crate::support::*;

#[tokio::test]
async fn only_the_wanted_columns_are_fetched() {
    let group = |first: i64| {
        let (ids, wide) = (first..first + 100, |id| format!("{id:01000}"));
        let wide = texts(ids.clone().map(wide));
        batch([("before", wide.clone()), ("id", ints(ids)), ("after", wide)])
    };
    for format in [Parquet, ArrowFile] {
        let served = Served::new(format.write(&[group(0), group(100)]));
        assert_eq!(all(format.ids(served.files())).await, Vec::from_iter(0..200));
        assert_within(served.share_read(), 0.0..0.02, format);
        let tables = all(format.tables(served.files().columns(["after"]))).await;
        assert_eq!(tables[1].parse::<(String,)>(7).unwrap().0, format!("{:01000}", 107));
        assert_within(served.share_read(), 0.45..0.55, format);
    }
}

#[tokio::test]
async fn columns_are_matched_by_name_in_each_file() {
    #[derive(Deserialize)]
    struct Row {
        id: i64,
        user_score: Option<i64>,
    }
    let tables = [
        batch([("id", ints([1])), ("user_score", ints([10]))]),
        batch([("user_score", ints([20])), ("other", texts(["x"])), ("id", ints([2]))]),
        batch([("User Score", ints([30])), ("ID", ints([3]))]),
        batch([("ID", ints([-1])), ("id", ints([4]))]),
    ];
    for format in PLAIN {
        let folder = Folder::new();
        let put = |at: usize| folder.put(&at.to_string(), format.write(&tables[at..=at]));
        let files = Files::new((0..4).map(put));
        let rows = all(format.rows(files.clone()).map(|row: Row| (row.id, row.user_score))).await;
        assert_eq!(rows, [(1, Some(10)), (2, Some(20)), (3, Some(30)), (4, None)]);

        let rows = all(format.rows::<Value>(files.columns(["user_score", "id"]))).await;
        assert_eq!(
            serde_json::to_string(&rows).unwrap(),
            r#"[{"user_score":10,"id":1},{"user_score":20,"id":2},{"user_score":30,"id":3},{"id":4}]"#
        );
    }
}

#[tokio::test]
async fn a_missing_column_is_named_with_those_that_are_there() {
    for format in PLAIN {
        let served =
            Served::new(format.write(&[batch([("id", ints([1])), ("body", texts(["a"]))])]));
        let rows = outcomes(format.rows::<Doc>(served.files())).await;
        let says = ["served, row 1", "missing field \"text\" (the record has: id, body)"];
        assert_says(rows[0].as_ref().unwrap_err(), &says);
        let error = failure(format.tables(served.files().columns(["x", "y"]))).await;
        assert_says(error, &["served", "none of the columns x, y", "id, body"]);
    }
}

#[tokio::test]
async fn files_and_groups_with_no_rows_give_none() {
    let no_columns = vec![RecordBatch::new_empty(Arc::new(Schema::empty()))];
    let tables = [docs(0, &[0]), docs(0, &[0, 2, 0, 0, 1, 0]), no_columns, docs(3, &[1])];
    for format in FORMATS {
        let folder = Folder::new();
        let files =
            Files::new((0..4).map(|at| folder.put(&at.to_string(), format.write(&tables[at]))));
        assert_eq!(all(format.ids(files.clone())).await, [0, 1, 2, 3]);
        assert_eq!(all(format.groups(files.clone())).await, [vec![0, 1], vec![2], vec![3]]);
        assert_eq!(format.dataset::<Id>(files).unwrap().group_sizes(), [2, 1, 1]);
    }
}
