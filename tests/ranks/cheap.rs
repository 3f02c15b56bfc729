//! The lanes of one process decode a shared file once, and keep a small source.

use std::collections::HashSet;
use std::io;

use batchline::prelude::*;

use crate::common::{all, checkpoint_after, failure, outcomes};
use crate::served::Served;
use crate::support::{World, on, shares, sorted, write};

/// The numbers from 0, each on a line of `width` bytes, in one frame of zstd.
fn packed(count: usize, width: usize) -> Vec<u8> {
    let padding = "x".repeat(width - 9);
    let text: String = (0..count).map(|id| format!("{id:08}{padding}\n")).collect();
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

fn ids(files: &Files) -> Pipeline<usize> {
    lines(files.clone()).map(|line| line[..8].parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_rank_reads_a_compressed_file_once_for_all_its_lanes() {
    let served = Served::new(packed(8000, 200));
    let files = served.files();
    for world in [1, 2, 8] {
        let ranks = shares(world, || ids(&files).lanes(Lanes::uneven(8))).await;
        let own = |rank| Vec::from_iter((rank..8000).step_by(world));
        assert_eq!(ranks, Vec::from_iter((0..world).map(own)));
        assert_eq!(served.share_read(), world as f64);
    }
    // On 3 ranks, two of the lanes are run twice.
    for world in [1, 3] {
        let ranks =
            shares(world, || ids(&files).distribute(GlobalBatch::new(16).lanes(8).uneven()));
        let steps = ranks.await.into_iter().flatten();
        assert_eq!(sorted(steps.flat_map(|step| step.samples().to_vec())), Vec::from_iter(0..8000));
        assert_eq!(served.share_read(), world as f64);
    }
}

#[tokio::test]
async fn resumed_lanes_still_read_together() {
    let served = Served::new(packed(8000, 200));
    let files = served.files();
    for given in [3, 4005, 7998] {
        let build = || ids(&files).lanes(Lanes::uneven(8));
        let saved = checkpoint_after(build(), given).await;
        served.share_read();
        assert_eq!(all(build().resume(saved)).await, Vec::from_iter(given..8000));
        // The top of the file is read again too, for its compression.
        assert!(served.share_read() < 1.5, "after {given}");
    }
}

#[tokio::test]
async fn lanes_that_fall_far_behind_read_again_together() {
    // Lane 0 goes through 80 MB, which is more than may wait, before the others may go on.
    let served = Served::new(packed(2000, 40_000));
    let is_kept = |id: &usize| !id.is_multiple_of(4) || *id == 1996;
    let got = all(ids(&served.files()).filter(is_kept).prefetch(1).lanes(Lanes::uneven(4))).await;
    let others = (0..2000).filter(|id| id % 4 > 0);
    assert_eq!(got, Vec::from_iter([1996].into_iter().chain(others)));
    let read = served.share_read();
    assert!((2.0..2.9).contains(&read), "it was read {read} times");
}

#[tokio::test]
async fn a_lane_does_not_wait_for_those_that_have_stopped() {
    let files = Served::new(packed(8000, 200)).files();
    let first_of_others = ids(&files).filter(|id| id % 2 == 0 || *id == 1).take(3000);
    let got = all(first_of_others.lanes(Lanes::uneven(2))).await;
    assert_eq!(got, Vec::from_iter([0, 1].into_iter().chain((2..6000).step_by(2))));
}

#[tokio::test]
async fn damage_is_one_bad_record_and_a_failure_keeps_its_cause() {
    let mut cut = packed(8000, 200);
    cut.truncate(cut.len() / 2);
    let files = Served::new(cut).files();
    let build = || ids(&files).lanes(Lanes::uneven(4));
    let together = outcomes(build()).await;
    assert_eq!(together.iter().filter(|item| item.is_err()).count(), 1);
    let apart = futures::future::join_all((0..4).map(|rank| outcomes(on(build(), rank, 4))));
    assert_eq!(sorted(together), sorted(apart.await.concat()));

    let served = Served::new(packed(8000, 200));
    let files = served.files();
    served.break_down();
    let error = failure(ids(&files).lanes(Lanes::uneven(4))).await;
    assert_eq!(error.to_string(), failure(ids(&files)).await.to_string());
    assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::InvalidData);
}

#[tokio::test]
async fn a_small_source_is_kept_and_empty_passes_keep_their_numbers() {
    let served = Served::new((0..10).flat_map(|id| format!("{id:08}\n").into_bytes()).collect());
    let files = served.files();
    let items = all(ids(&files).repeat().with_origin().lanes(256).take(256 * 50)).await;
    for (at, (origin, id)) in items.iter().enumerate() {
        // Lane `l` has line `n` in the epochs `l - n` modulo 256.
        let lane = at as u64 % 256;
        let mut epochs = (0..).filter(|epoch| (lane + 256 - epoch % 256) % 256 < 10);
        let epoch = epochs.nth(at / 256).unwrap();
        assert_eq!((origin.epoch(), *id as u64), (epoch, (lane + 256 - epoch % 256) % 256));
    }
    // Each lane has been through more than 1,000 passes.
    assert!(served.share_read() <= 256.0);

    let some = all(ids(&files).shuffle(1000).epochs(700).lanes(Lanes::uneven(256))).await;
    assert_eq!(sorted(some), Vec::from_iter((0..10).flat_map(|id| [id; 700])));
}

#[tokio::test]
async fn a_kept_source_resumes_and_counts_its_blank_lines_in_each_pass() {
    let files = Served::new(b"00000000\n\n00000001\n00000002\n\n".to_vec()).files();
    let build = || ids(&files).epochs(40).lanes(Lanes::uneven(8));
    let mut whole = World::new(1, None, build);
    let expected = whole.rest().await;
    assert_eq!(sorted(expected.clone()), [[0; 40], [1; 40], [2; 40]].concat());
    assert_eq!(whole.ranks[0].stats().stages()[0].dropped(), 80);
    for given in [1, 37, 119] {
        let saved = checkpoint_after(build(), given).await;
        assert_eq!(all(build().resume(saved)).await, expected[given..]);
    }
}

#[tokio::test]
async fn many_lanes_each_open_fewer_shuffled_files() {
    // With names and lines of one length, each of 64 lanes has 16 whole files.
    let folder = tempfile::tempdir().unwrap();
    for file in 0..1024 {
        std::fs::write(folder.path().join(format!("{file:04}")), format!("{file:08}\n").repeat(20))
            .unwrap();
    }
    for (lanes, open) in [(1, 16), (8, 16), (16, 8), (64, 2)] {
        let first_lane = ids(&Files::from(folder.path()).shuffle(true)).lanes(Lanes::uneven(lanes));
        let first = all(on(first_lane, 0, lanes)).await;
        assert_eq!(HashSet::<_>::from_iter(&first[..32]).len(), open, "{lanes} lanes");
    }
}

#[tokio::test]
async fn lanes_with_unequal_parts_of_several_files_get_the_same_together_and_apart() {
    let folder = tempfile::tempdir().unwrap();
    for (name, ids) in [("a", 0..9000), ("b", 9000..11_000), ("c", 11_000..16_000)] {
        let text: String = ids.map(|id| format!("{id:08}\n\n")).collect();
        write(&folder.path().join(name), &text, name != "b");
    }
    for shuffle in [false, true] {
        let files = Files::from(folder.path()).shuffle(shuffle);
        let build = || ids(&files).epochs(2).lanes(Lanes::uneven(8));
        let apart = World::new(8, None, build).rest().await;
        assert_eq!(sorted(apart.clone()), Vec::from_iter((0..16_000).flat_map(|id| [id; 2])));
        let mut first = World::new(1, None, build);
        let mut got = first.steps(8 * 500).await;
        got.extend(World::new(1, Some(&first.merged()), build).rest().await);
        assert!(got == apart, "shuffled: {shuffle}");
    }
}

#[tokio::test]
async fn each_lane_notes_the_content_that_another_has_read() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("ids"), "00000000\n".repeat(100));
    write(&path, &text, false);
    let build = || ids(&Files::from(&path)).lanes(Lanes::uneven(4));
    let saved = serde_json::to_string(&checkpoint_after(build(), 8).await).unwrap();
    assert_eq!(saved.matches("content").count(), 4, "{saved}");
}
