//! `TableRows`.

use batchline::prelude::*;
use batchline::sampler::{ShuffleWindow, Timeline};
use batchline::testing::check_dataset;

use crate::common::{all, assert_says};
use crate::support::*;

#[tokio::test]
async fn rows_are_numbered_across_groups_and_files() {
    for format in FORMATS {
        let folder = Folder::new();
        let files = [("a", docs(0, &[3, 0, 4])), ("b", docs(7, &[5]))];
        let files = Files::new(files.map(|(name, groups)| folder.put(name, format.write(&groups))));
        let rows = format.dataset::<Doc>(files).unwrap();
        assert_eq!((rows.len(), rows.group_sizes()), (12, vec![3, 4, 5]));
        let indices = [11, 0, 7, 3, 0, 6, 2];
        let found = rows.get_many(&indices).await.into_iter().map(Result::unwrap);
        assert!(found.eq(indices.map(|index| doc(index as i64))));
        assert_says(rows.get(12).await.unwrap_err(), &["12"]);
        check_dataset(rows.clone()).await.unwrap();
        check_dataset(rows.cache_bytes(0)).await.unwrap();
    }
}

#[tokio::test]
async fn a_bad_row_or_group_is_named_and_spoils_no_other() {
    #[derive(Debug, serde::Deserialize)]
    struct Small {
        id: i8,
        #[expect(dead_code)]
        text: String,
    }
    for format in PLAIN {
        let mut bytes = format.write(&docs(120, &[2, 3, 4]));
        overwrite(&mut bytes, b"doc 123", b"\xff");
        let folder = Folder::new();
        let rows = format.dataset::<Small>(folder.put("data", bytes)).unwrap();
        let found = rows.get_many(&[8, 7, 4, 1]).await;
        assert_says(found[0].as_ref().unwrap_err(), &["data, row 9", "128"]);
        assert_says(found[2].as_ref().unwrap_err(), &["data, row 5", "damaged"]);
        assert_eq!([1, 3].map(|at| found[at].as_ref().unwrap().id), [127, 121]);
    }
}

#[tokio::test]
async fn the_groups_last_used_are_kept_up_to_the_bound() {
    let served = Served::new(Parquet.write(&docs(0, &[1000; 4])));
    // A group's ids take 8,000 bytes.
    let rows = Parquet.dataset::<Id>(served.files()).unwrap().cache_bytes(20_000);
    served.share_read();
    let steps = [(0, true), (1, true), (0, false), (2, true), (0, false), (1, true), (2, true)];
    for (group, is_fetched) in steps {
        assert_eq!(rows.get(group * 1000).await.unwrap().id, group as i64 * 1000);
        assert_eq!(served.share_read() > 0.0, is_fetched, "group {group}");
    }
}

#[tokio::test]
async fn callers_at_once_share_one_read_and_never_lose_a_row_to_eviction() {
    let served = Served::new(Parquet.write(&docs(0, &[500; 8])));
    for (cache, most) in [(usize::MAX, 1.01), (0, f64::MAX)] {
        let rows = Parquet.dataset::<Doc>(served.files()).unwrap().cache_bytes(cache);
        let indices = (0..200).map(|n| n * 617 % 4000);
        let found =
            futures::future::try_join_all(indices.clone().map(|index| rows.get(index))).await;
        assert_eq!(found.unwrap(), Vec::from_iter(indices.map(|index| doc(index as i64))));
        assert_within(served.share_read(), 0.8..most, Parquet);
    }
}

#[tokio::test]
async fn a_timeline_over_the_groups_gives_each_row_once_and_reads_each_group_once() {
    let served = Served::new(Parquet.write(&docs(0, &[200; 20])));
    // Room for half of the groups.
    let rows = Parquet.dataset::<Doc>(served.files()).unwrap().cache_bytes(40_000);
    let order = Timeline::new(vec![1; rows.len()])
        .chunks(rows.group_sizes())
        .shuffle(ShuffleWindow::Chunks(2));
    let batches = all(order.read(rows, 50).take(80)).await;
    let ids =
        Vec::from_iter(batches.iter().flat_map(|batch| batch.data().iter().map(|doc| doc.id)));
    assert!(!ids.is_sorted());
    assert_eq!(sorted(ids), Vec::from_iter(0..4000));
    assert_within(served.share_read(), 0.8..2.0, Parquet);
}
