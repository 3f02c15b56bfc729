//! How lanes share out files.

use batchline::prelude::*;

use crate::common::{all, assert_says, checkpoint_after};
use crate::support::{World, numbered, shares, sorted, write};

#[tokio::test]
async fn shuffled_files_give_each_record_once() {
    for (files, ranks) in [(64, 16), (3, 4)] {
        let folder = numbered(files, 10);
        let build = || jsonl::<usize>(folder.path()).shuffle(8).lanes(Lanes::uneven(ranks));
        let ranks = shares(ranks, build).await;
        assert!(ranks.iter().all(|ids| !ids.is_empty()));
        assert_eq!(sorted(ranks.concat()), Vec::from_iter(0..files * 10));
    }
}

#[tokio::test]
async fn files_are_seen_equally_often_though_lanes_do_not_divide_them() {
    let folder = numbered(100, 1);
    for shuffle in [false, true] {
        let build =
            || jsonl::<usize>(Files::from(folder.path()).shuffle(shuffle)).repeat().lanes(8);
        let ids = World::new(4, None, build).steps(200).await;
        assert_eq!(sorted(ids), Vec::from_iter((0..100).flat_map(|id| [id; 8])));
    }
}

#[tokio::test]
async fn a_split_file_gives_each_line_once_across_resumes() {
    let line = |id: usize| format!("{id} é{}", "x".repeat(if id % 25 == 9 { 300_000 } else { id }));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    for (count, head, ending, last) in [
        (60, "", "\n", "\n"),
        (60, "\u{feff}", "\r\n", ""),
        (9, "", "\r\n\r\n", "\r\n"),
        (2, "", "\n", ""),
    ] {
        let expected = Vec::from_iter((0..count).map(line));
        for (gzip, large) in [(false, 1), (false, u64::MAX), (true, 1)] {
            write(&path, &format!("{head}{}{last}", expected.join(ending)), gzip);
            let build = || lines(Files::from(&path).min_split_bytes(large)).lanes(Lanes::uneven(6));
            let (mut got, mut saved) = (Vec::new(), None);
            for (size, steps) in [(2, 4), (6, 2), (3, usize::MAX)] {
                let mut world = World::new(size, saved.as_ref(), build);
                got.extend(world.steps(steps).await);
                assert_eq!(world.bad, [""; 0]);
                saved = Some(world.merged());
            }
            assert!(sorted(got) == sorted(expected.clone()), "{count} {ending:?} {gzip} {large}");
        }
    }
}

#[tokio::test]
async fn a_cut_at_any_byte_keeps_lines_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("text");
    write(&path, "\u{feff}a\r\nbb\n\nccc\r\nd", false);
    for lanes in 1..24 {
        let got = all(lines(Files::from(&path).min_split_bytes(0)).lanes(lanes).replicated());
        assert_eq!(sorted(got.await), ["a", "bb", "ccc", "d"], "{lanes} lanes");
    }
}

#[tokio::test]
async fn byte_ranges_are_contiguous_and_strides_take_turns() {
    let folder = numbered(1, 8);
    for (large, expected) in
        [(16, [[0, 1, 2, 3], [4, 5, 6, 7]]), (17, [[0, 2, 4, 6], [1, 3, 5, 7]])]
    {
        let files = Files::from(folder.path()).min_split_bytes(large);
        assert_eq!(
            shares(2, || jsonl::<u8>(files.clone()).lanes(Lanes::uneven(2))).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_bad_line_in_a_byte_range_can_be_found() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("ids"), "0\n1\n2\nx\n", false);
    let files = Files::from(folder.path()).min_split_bytes(1);
    let mut world = World::new(2, None, || jsonl::<u8>(files.clone()).lanes(Lanes::uneven(2)));
    assert_eq!(world.rest().await, [0, 2, 1]);
    assert_says(world.bad.concat(), &["ids", "line 2 counted from byte 4"]);
}

#[tokio::test]
async fn utf16_is_not_cut_by_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let bytes = Vec::from_iter("\u{feff}a\nb\nc\nd\n".encode_utf16().flat_map(u16::to_le_bytes));
    std::fs::write(folder.path().join("text"), bytes).unwrap();
    let files = Files::from(folder.path()).min_split_bytes(1);
    assert_eq!(all(lines(files).lanes(3).replicated()).await, ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn blank_lines_take_no_turn_among_lanes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spaced.jsonl");
    // Longer than a block, so that a resume starts inside the file.
    let text: String = (0..300).map(|n| format!("{n:>4000}\n\n")).collect();
    for gzip in [false, true] {
        write(&path, &text, gzip);
        let build = || jsonl::<usize>(&path).lanes(Lanes::uneven(2));
        let [even, odd] = [0, 1].map(|first| Vec::from_iter((first..300).step_by(2)));
        assert_eq!(shares(2, build).await, [even, odd]);
        for given in [1, 70, 201, 298] {
            let saved = checkpoint_after(build(), given).await;
            assert_eq!(all(build().resume(saved)).await, Vec::from_iter(given..300));
        }
    }
}
