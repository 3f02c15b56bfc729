//! What the lanes of one process read of a table that they share.

use arrow_array::ListArray;
use arrow_array::types::Int64Type;
use batchline::ErrorKind;
use batchline::prelude::*;
use parquet::file::properties::{WriterProperties, WriterVersion};
use serde::Deserialize;

use crate::common::{all, assert_says, outcomes};
use crate::support::*;

fn on_rank<T: Send + 'static>(items: Pipeline<T>, rank: usize, world: usize) -> Pipeline<T> {
    items.lanes(Lanes::uneven(8)).replica(Replica::new(rank, world).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_of_few_groups_is_read_once_for_all_lanes() {
    for format in [SnappyParquet, Lz4File, GzippedStream] {
        let served = Served::new(format.write(&docs(0, &[4000, 2400])));
        let files = served.files();
        // Any reader also looks at the top of its first file, for the units of its columns.
        all(format.rows::<Doc>(files.clone())).await;
        let once = served.share_read();
        let rows = all(on_rank(format.rows::<Doc>(files.clone()), 0, 1)).await;
        assert_eq!(rows, Vec::from_iter((0..6400).map(doc)));
        assert_within(served.share_read(), 0.9..once + 0.05, format);

        let slices = |first: i64, rows: i64| {
            (0..8).map(move |lane| first + lane * rows..first + (lane + 1) * rows)
        };
        let expected = Vec::from_iter(slices(0, 500).chain(slices(4000, 300)).map(Vec::from_iter));
        assert_eq!(all(on_rank(format.groups(files.clone()), 0, 1)).await, expected);
        assert_within(served.share_read(), 0.9..once + 0.05, format);

        let alone = all(on_rank(format.ids(files.clone()), 5, 8)).await;
        assert_eq!(alone, Vec::from_iter((5..6400).step_by(8)));
        let alone = all(on_rank(format.groups(files), 5, 8)).await;
        assert_eq!(alone, [2500..3000, 5500..5800].map(Vec::from_iter));
    }
}

#[tokio::test]
async fn a_lane_reads_only_its_own_stretch_of_many_groups() {
    for format in [SnappyParquet, ArrowFile] {
        let served = Served::new(format.write(&docs(0, &[2000; 12])));
        let files = served.files();
        let rows = all(on_rank(format.rows::<Doc>(files.clone()), 1, 8)).await;
        assert_eq!(rows, Vec::from_iter((3000..6000).map(doc)));
        assert_within(served.share_read(), 0.14..0.2, format);
        let tables = all(on_rank(format.groups(files.clone()), 1, 8)).await;
        assert_eq!(tables, [3000..4000, 4000..6000].map(Vec::from_iter));
        let together = all(on_rank(format.ids(files), 0, 1)).await;
        assert_eq!(together, Vec::from_iter((0..24_000).map(|at| at % 8 * 3000 + at / 8)));
    }
}

#[tokio::test]
async fn the_lanes_of_a_process_share_a_footer() {
    // Most of this file is its footer.
    let served = Served::new(Parquet.write(&docs(0, &[1; 160])));
    let files = served.files();
    all(Parquet.ids(files.clone())).await;
    let once = served.share_read();
    assert_eq!(sorted(all(on_rank(Parquet.ids(files), 0, 1)).await), Vec::from_iter(0..160));
    assert_within(served.share_read(), 0.4..2.0 * once, Parquet);
}

/// Lanes pass over rows that a single reader decodes, so they meet damage in other code.
#[tokio::test]
async fn damage_is_the_same_for_lanes_together_and_apart() {
    for groups in [&[24][..], &[3; 9]] {
        let good = Parquet.write(&docs(0, groups));
        for at in (4..good.len() * 2 / 5).step_by(11) {
            let mut bytes = good.clone();
            bytes[at] ^= 0x55;
            let files = Served::new(bytes).files();
            let rows = || Parquet.rows::<Doc>(files.clone()).map(|doc| vec![doc.id]);
            for items in [&rows as &dyn Fn() -> _, &|| Parquet.groups(files.clone())] {
                let mut together = outcomes(on_rank(items(), 0, 1)).await;
                let ranks = (0..8).map(|rank| outcomes(on_rank(items(), rank, 8)));
                let mut apart = futures::future::join_all(ranks).await.concat();
                together.sort();
                apart.sort();
                assert_eq!(together, apart, "byte {at} of {groups:?}");
            }
        }
    }
}

#[tokio::test]
async fn the_groups_of_a_small_file_are_shuffled_anew_in_each_pass() {
    let files = Served::new(Parquet.write(&docs(0, &[8; 3]))).files().shuffle(true);
    let got = all(on_rank(Parquet.ids(files.clone()).epochs(20), 0, 1)).await;
    let groups = |ids: Vec<i64>| Vec::from_iter(ids.into_iter().map(|id| id / 8));
    assert_eq!(groups(got), groups(all(Parquet.ids(files).epochs(20)).await));
}

#[tokio::test]
async fn slices_that_wait_for_a_lane_do_not_keep_a_dropped_pipeline_alive() {
    // Lanes that find no row go on to passes which the others have yet to begin.
    let served = Served::new(Parquet.write(&docs(0, &[3])));
    for taken in 1..20 {
        let mut tables = on_rank(Parquet.tables(served.files()).repeat(), 0, 1);
        for _ in 0..taken {
            tables.try_next().await.unwrap().unwrap();
        }
        drop(tables);
        // Requests end on threads of their own, a moment later.
        for _ in (0..10_000).take_while(|_| served.copies() > 0) {
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        assert_eq!(served.copies(), 0, "after {taken} tables");
    }
}

#[derive(Debug, Deserialize, PartialEq)]
struct Long {
    id: i64,
    text: String,
    tokens: Vec<i64>,
}

fn long(id: i64) -> Long {
    Long { id, text: format!("{id:>600}"), tokens: (id..id + id % 5).collect() }
}

/// Groups that are large enough for lanes to read them by pages. The text makes its pages' headers long.
fn of_many_pages(groups: i64, rows: i64, version: WriterVersion) -> Vec<u8> {
    let group = |group: i64| {
        let all = || (group * rows..(group + 1) * rows).map(long);
        let tokens = all().map(|row| Some(row.tokens.into_iter().map(Some)));
        batch([
            ("id", ints(all().map(|row| row.id))),
            ("text", texts(all().map(|row| row.text))),
            ("tokens", array(ListArray::from_iter_primitive::<Int64Type, _, _>(tokens))),
        ])
    };
    let settings = WriterProperties::builder()
        .set_writer_version(version)
        .set_column_dictionary_enabled("text".into(), false)
        .set_column_encoding("text".into(), parquet::basic::Encoding::PLAIN)
        .set_write_batch_size(25)
        .set_data_page_row_count_limit(25)
        .set_write_page_header_statistics(true)
        .set_statistics_truncate_length(None);
    parquet_with(&Vec::from_iter((0..groups).map(group)), settings)
}

#[tokio::test]
async fn lanes_find_their_rows_among_the_pages_of_a_local_file() {
    for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
        let folder = Folder::new();
        let path = folder.put("pages", of_many_pages(9, 120, version));
        let rows = all(on_rank(Parquet.rows::<Long>(&path), 0, 1)).await;
        assert_eq!(rows, Vec::from_iter((0..1080).map(|at| long(at % 8 * 135 + at / 8))));
        let tables = all(on_rank(Parquet.tables(&path), 0, 1)).await;
        let rows = tables.iter().flat_map(|table| (0..table.len()).map(|row| table.parse(row)));
        let mut rows: Vec<Long> = rows.collect::<Result<_, _>>().unwrap();
        rows.sort_by_key(|row| row.id);
        assert_eq!(rows, Vec::from_iter((0..1080).map(long)));
    }
}

/// A rank with one lane reads each group in one piece.
#[tokio::test]
async fn damage_is_the_same_by_pages_as_by_groups() {
    let (good, folder) = (of_many_pages(3, 100, WriterVersion::PARQUET_1_0), Folder::new());
    let two = |items: Pipeline<Vec<i64>>, rank, world| {
        outcomes(items.lanes(Lanes::uneven(2)).replica(Replica::new(rank, world).unwrap()))
    };
    // Thrift starts the header of each data page so.
    let headers = Vec::from_iter(memchr::memmem::find_iter(&good, b"\x15\x00\x15"));
    let mut errors = 0;
    for (number, header) in headers.into_iter().enumerate() {
        let mut bytes = good.clone();
        bytes[header + number % 12] ^= 0x55;
        let path = folder.put("damaged", bytes);
        let rows = || Parquet.rows::<Long>(&path).map(|row| row.tokens);
        for items in [&rows as &dyn Fn() -> _, &|| Parquet.groups(&path)] {
            let mut together = two(items(), 0, 1).await;
            let mut apart = [two(items(), 0, 2).await, two(items(), 1, 2).await].concat();
            together.sort();
            apart.sort();
            assert_eq!(together, apart, "the header at {header}");
            errors += together.iter().filter(|item| item.is_err()).count();
        }
    }
    assert!(errors > 20, "{errors}");
}

#[tokio::test]
async fn a_page_that_cannot_be_read_is_a_failure_and_not_damage() {
    let folder = Folder::new();
    // A lane has far more rows in its group than it reads ahead.
    let path = folder.put("changing", Parquet.write(&docs(0, &[200_000; 2])));
    let mut rows = Parquet.rows::<Doc>(&path).skip_errors(100).lanes(Lanes::uneven(2));
    for _ in 0..2 {
        rows.try_next().await.unwrap().unwrap();
    }
    std::fs::File::options().append(true).open(&path).unwrap().set_len(4).unwrap();
    let failure = loop {
        if let Err(failure) = rows.try_next().await.map(Option::unwrap) {
            break failure;
        }
    };
    assert_eq!(failure.kind(), ErrorKind::Environment);
    assert_says(failure, &["changing", "the file changed while it was in use"]);
}
