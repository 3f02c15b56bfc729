//! What the lanes of one process read of a table that they share.

use batchline::prelude::*;

use crate::common::{all, outcomes};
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
