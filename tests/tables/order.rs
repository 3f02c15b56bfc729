//! Origins, shuffling, lanes and resumes.

use arrow_array::Int64Array;
use batchline::prelude::*;
use batchline::testing::check_pipeline;
use batchline::{Lanes, Replica};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::support::*;

/// The docs `0..13`, in files of three groups and of one.
fn two_files(folder: &Folder, format: Format) -> Files {
    let files = [("a", docs(0, &[4, 0, 1, 5])), ("b", docs(10, &[3]))];
    Files::new(files.map(|(name, groups)| folder.put(name, format.write(&groups))))
}

#[tokio::test]
async fn rows_and_tables_resume_at_every_position() {
    for format in FORMATS {
        let folder = Folder::new();
        let files = two_files(&folder, format);
        assert_eq!(all(format.rows::<Doc>(files.clone())).await, Vec::from_iter((0..13).map(doc)));
        let settings = [(true, 1), (false, 1), (false, 3), (true, 5)];
        for &(shuffle, lanes) in &settings[..if PLAIN.contains(&format) { 4 } else { 1 }] {
            let (files, lanes) = (files.clone().shuffle(shuffle), Lanes::uneven(lanes));
            check_pipeline(format.rows::<Doc>(files.clone()).lanes(lanes)).await.unwrap();
            check_pipeline(format.tables(files).lanes(lanes)).await.unwrap();
        }
    }
}

#[tokio::test]
async fn lanes_give_each_row_once_with_its_own_origin() {
    for format in [Parquet, Lz4File, GzippedStream] {
        let folder = Folder::new();
        let files = two_files(&folder, format);
        for (lanes, shuffle) in [2, 3, 7, 16].into_iter().flat_map(|n| [(n, false), (n, true)]) {
            let (files, lanes) = (files.clone().shuffle(shuffle), Lanes::uneven(lanes));
            let rows = all(format.ids(files.clone()).with_origin().lanes(lanes)).await;
            let groups = all(format.groups(files).with_origin().lanes(lanes)).await;
            for found in [rows.into_iter().map(|(origin, id)| (origin, vec![id])).collect(), groups]
            {
                for (origin, ids) in &found {
                    let (file, row) =
                        if ids[0] < 10 { ("a", ids[0] + 1) } else { ("b", ids[0] - 9) };
                    assert!(origin.file().unwrap().ends_with(file));
                    assert_eq!(origin.record(), row as u64, "{format:?} in {lanes:?}");
                }
                assert_eq!(
                    sorted(found.into_iter().flat_map(|(_, ids)| ids)),
                    Vec::from_iter(0..13)
                );
            }
        }
    }
}

#[tokio::test]
async fn a_rank_takes_whole_groups_if_there_are_enough_and_otherwise_parts() {
    for format in [Parquet, ArrowFile] {
        let second_of_two = |served: &Served| {
            all(format
                .groups(served.files())
                .lanes(Lanes::uneven(2))
                .replica(Replica::new(1, 2).unwrap()))
        };
        let many = Served::new(format.write(&docs(0, &[1000; 4])));
        assert_eq!(second_of_two(&many).await, [2000..3000, 3000..4000].map(Vec::from_iter));
        assert_within(many.share_read(), 0.45..0.6, format);
        let one = Served::new(format.write(&docs(0, &[5000])));
        assert_eq!(second_of_two(&one).await, [Vec::from_iter(2500..5000)]);
    }
}

#[tokio::test]
async fn parquet_groups_are_shuffled_by_seed_and_epoch() {
    let served = Served::new(Parquet.write(&docs(0, &[2; 20])));
    let shuffled = || Parquet.ids(served.files().shuffle(true));
    let mut orders = vec![Vec::from_iter(0..40)];
    for pipeline in [shuffled(), shuffled().seed(99), shuffled().epoch(1)] {
        let order = all(pipeline).await;
        assert!(order.chunks(2).all(|group| group[0] % 2 == 0 && group[1] == group[0] + 1));
        assert_eq!(sorted(order.clone()), orders[0]);
        assert!(!orders.contains(&order));
        orders.push(order);
    }
}

#[tokio::test]
async fn a_row_that_does_not_fit_is_named_and_the_rest_are_read() {
    let group = |ids: std::ops::Range<i64>| {
        batch([("id", array(Int64Array::from_iter(ids.map(|id| (id != 1500).then_some(id)))))])
    };
    for format in PLAIN {
        let served = Served::new(format.write(&[group(0..10), group(10..2000)]));
        let rows = outcomes(format.ids(served.files())).await;
        assert_says(rows[1500].as_ref().unwrap_err(), &["served, row 1501", "field \"id\""]);
        assert!(rows.into_iter().flatten().eq((0..2000).filter(|&id| id != 1500)));
        let groups = outcomes(format.groups(served.files())).await;
        assert_says(groups[1].as_ref().unwrap_err(), &["served, the group at row 11", "null"]);
    }
}

#[tokio::test]
async fn a_resume_does_not_fetch_the_groups_before_it() {
    let wide = texts(vec!["x".repeat(40_000); 10]);
    let group = |at: i64| batch([("id", ints(at * 10..at * 10 + 10)), ("text", wide.clone())]);
    let groups = Vec::from_iter((0..20).map(group));
    for format in PLAIN {
        let mut bytes = format.write(&groups);
        let ids = |served: &Served| format.rows(served.files()).map(|doc: Doc| doc.id);
        let saved = checkpoint_after(ids(&Served::new(bytes.clone())), 195).await;
        // The search for a stream's schema reads ahead, so there only damage shows what is used.
        let len = bytes.len();
        bytes[len / 20..len / 2].fill(0xff);
        // Those in between show that it is the same file.
        bytes[len / 2 + (16 << 10)..len * 7 / 10].fill(0xff);
        let served = Served::new(bytes);
        assert_eq!(all(ids(&served).resume(saved)).await, Vec::from_iter(195..200));
        if format != ArrowStream {
            assert_within(served.share_read(), 0.0..0.1, format);
        }
    }
}

#[tokio::test]
async fn bytes_may_arrive_one_at_a_time() {
    let (groups, expected) = (docs(0, &[2, 3]), Vec::from_iter((0..5).map(doc)));
    let members = ArrowStream.write(&groups).chunks(1).flat_map(gzip).collect();
    let files = FORMATS.map(|format| (format, format.write(&groups)));
    for (format, bytes) in files.into_iter().chain([(GzippedStream, members)]) {
        let served = Served::byte_by_byte(bytes);
        assert_eq!(all(format.rows::<Doc>(served.files())).await, expected, "{format:?}");
        check_pipeline(format.ids(served.files())).await.unwrap();
    }
}

#[tokio::test]
async fn a_resume_reports_a_store_that_cannot_be_read() {
    for format in PLAIN {
        let served = Served::new(format.write(&docs(0, &[4, 4])));
        let saved = checkpoint_after(format.ids(served.files()), 5).await;
        let error = failure(format.ids(served.broken().files()).resume(saved)).await;
        assert_says(error, &["it is broken"]);
    }
}

#[tokio::test]
async fn files_of_one_name_have_their_groups_in_different_orders() {
    let order = async |rows| {
        let folder = Folder::new();
        let file = folder.put("part-0.parquet", Parquet.write(&docs(0, &[rows; 8])));
        let groups = all(Parquet.groups(Files::from(file).shuffle(true))).await;
        Vec::from_iter(groups.iter().map(|ids| ids[0] / rows))
    };
    assert_ne!(order(2).await, order(3).await);
}
