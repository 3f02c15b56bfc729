//! Leaving named files and records out of a stream.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::WholeFiles;

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes, stored};
use crate::support::{assert_bad_setup, assert_refused, next_n, sorted};

fn write(path: &Path, numbers: Range<u32>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, numbers.map(|number| format!("{number}\n")).collect::<String>()).unwrap();
}

/// `0.jsonl` to `2.jsonl`, with ten numbers each, from 0 on.
fn three_files() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    (0..3).for_each(|file| {
        write(&folder.path().join(format!("{file}.jsonl")), 10 * file..10 * file + 10)
    });
    folder
}

#[tokio::test]
async fn a_record_that_waits_in_an_open_window_never_comes() {
    let folder = three_files();
    let numbers = |names: &[&str]| {
        jsonl::<u32>(Files::from(folder.path()).shuffle(false).leave_out(names)).shuffle(4)
    };
    let names = ["0.jsonl, line 7", "1.jsonl", "2.jsonl, line 2"];
    for at in 0..24 {
        let mut first = numbers(&[]);
        let before = next_n(&mut first, at).await;
        let mut seen = before.clone();
        let mut second = numbers(&names).resume(first.checkpoint().unwrap());
        seen.extend(next_n(&mut second, 2).await);
        let later = second.checkpoint().unwrap();
        seen.extend(all(numbers(&names).resume(later.clone())).await);
        assert_eq!(all(numbers(&names).replay(later)).await, seen);
        let is_kept = |&n: &u32| before.contains(&n) || !matches!(n, 6 | 10..=19 | 21);
        assert_eq!(sorted(seen), Vec::from_iter((0..30).filter(is_kept)), "after {at}");
    }
}

#[tokio::test]
async fn a_record_that_has_passed_is_left_out_of_later_passes() {
    let folder = three_files();
    let numbers = |names: &[&str]| {
        let second = jsonl::<u32>(folder.path().join("1.jsonl"));
        jsonl::<u32>(Files::from(folder.path().join("0.jsonl")).leave_out(names))
            .chain(second)
            .epochs(3)
    };
    let changed = numbers(&["0.jsonl, line 10"]);
    let later =
        checkpoint_after(changed.fresh().resume(checkpoint_after(numbers(&[]), 33).await), 1).await;
    let expected = Vec::from_iter((0..20).chain(0..20).chain(0..9).chain(10..20));
    assert_eq!(all(changed.fresh().resume(later.clone())).await, expected[34..]);
    assert_eq!(all(changed.replay(later)).await, expected);
}

#[tokio::test]
async fn a_run_goes_on_past_a_damaged_file() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("0.jsonl"), 0..3);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    packed.write_all(b"3\n4\n").unwrap();
    std::fs::write(folder.path().join("1.jsonl.gz"), &packed.finish().unwrap()[..11]).unwrap();
    write(&folder.path().join("2.jsonl"), 5..7);

    let saved = checkpoint_after(jsonl::<u32>(folder.path()), 2).await;
    assert!(
        outcomes(jsonl::<u32>(folder.path()).resume(saved.clone()))
            .await
            .iter()
            .any(Result::is_err)
    );
    let rest = jsonl::<u32>(Files::from(folder.path()).leave_out(["1.jsonl.gz"])).resume(saved);
    assert_eq!(all(rest).await, [2, 5, 6]);
}

#[tokio::test]
async fn origins_and_lines_from_the_top_name_records_however_lanes_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("big.jsonl"), 0..100);
    for min_split_bytes in [1, 1 << 20] {
        let files = Files::from(folder.path()).min_split_bytes(min_split_bytes);
        let numbers = |files| jsonl::<u32>(files).with_origin().lanes(3);
        let named = all(numbers(files.clone())).await.into_iter().filter(|(_, n)| n % 7 == 0);
        let lines = (0..100).step_by(7).map(|n| format!("big.jsonl, line {}\r\n", n + 1));
        for files in [
            files.clone().leave_out(named.map(|(origin, _)| origin)),
            files.clone().leave_out(lines),
        ] {
            let kept = all(numbers(files).map(|(_, n)| n)).await;
            assert_eq!(sorted(kept), Vec::from_iter((0..100).filter(|n| n % 7 != 0)));
        }
    }
}

#[tokio::test]
async fn names_may_be_added_in_any_order_and_never_taken_away() {
    let folder = three_files();
    let numbers = |names: &[&str]| jsonl::<u32>(Files::from(folder.path()).leave_out(names));
    let saved = checkpoint_after(numbers(&["1.jsonl"]), 3).await;
    let later = checkpoint_after(
        numbers(&["2.jsonl", "1.jsonl", "0.jsonl, line 5"]).resume(saved.clone()),
        0,
    )
    .await;
    assert_eq!(
        Vec::from_iter(later.changes().map(ToString::to_string)),
        [
            "epoch 0, step 0, stage \"jsonl\": leave out 1.jsonl",
            "epoch 0, step 3, stage \"jsonl\": leave out 0.jsonl, line 5; 2.jsonl"
        ]
    );
    assert_refused(numbers(&[]).resume(saved), ErrorKind::Checkpoint, &["leave out 1.jsonl"]).await;
}

#[tokio::test]
async fn a_name_that_fits_no_file_or_two_is_refused() {
    let folder = three_files();
    write(&folder.path().join("old/1.jsonl"), 0..3);
    let files = |name: &str| Files::from(folder.path()).leave_out([name]);
    for (name, cause) in [
        ("3.jsonl", "no such file"),
        (".jsonl", "no such file"),
        ("0.jsonl, row 2", "\"FILE, line 12\""),
        ("0.jsonl, line 2 counted from byte 8", "no lane of this run starts at byte 8"),
        ("1.jsonl", "give more of its path"),
        ("the group that starts at 0.jsonl, line 1", "Origin::samples"),
    ] {
        assert_bad_setup(jsonl::<u32>(files(name)), &[name, cause]).await;
    }
    assert_eq!(
        all(jsonl::<u32>(files("old/1.jsonl").listed().unwrap())).await,
        Vec::from_iter(0..30)
    );
    assert_says(WholeFiles::open(files("0.jsonl")).unwrap_err(), &["only a stream"]);
    let nothing = Files::from(folder.path().join("0.jsonl")).leave_out(["0.jsonl"]);
    assert_says(failure(jsonl::<u32>(nothing).repeat()).await, &["nothing to repeat"]);
}

const NAMES: [&str; 4] = ["0.jsonl, line 4", "0.jsonl, line 7", "1.jsonl", "2.jsonl, line 2"];

/// Whether one of `NAMES` is the record whose three tokens begin at `3 * n`.
fn is_named(token: u32) -> bool {
    matches!(token / 3, 3 | 6 | 10..=19 | 21)
}

fn documents(folder: &Path, names: &[&str]) -> Pipeline<Vec<u32>> {
    let files = Files::from(folder).shuffle(false).leave_out(names);
    jsonl::<u32>(files).map(|n| Vec::from_iter(3 * n..3 * n + 3))
}

fn rows(documents: Pipeline<Vec<u32>>, packing: Packing) -> Pipeline<Vec<u32>> {
    documents.pack(packing).map(|row| {
        assert!(row.segments().all(|it| it[0] / 3 == it[it.len() - 1] / 3), "{row:?}");
        row.segments().flatten().copied().collect()
    })
}

#[tokio::test]
async fn it_is_taken_out_of_whatever_stage_holds_it() {
    type Build = fn(Pipeline<Vec<u32>>) -> Pipeline<Vec<u32>>;
    let builds: [Build; 10] = [
        |all| all.shuffle(7).shuffle(5).batch(2).map(|all| all.concat()),
        |all| all.sort_pool(8, |ids| ids[0] % 7),
        |all| rows(all, Packing::concat(2)),
        |all| rows(all.shuffle(4), Packing::concat(7)),
        |all| rows(all.shuffle(7), Packing::best_fit(7, 9)),
        |all| all.batch_by_tokens(7, Vec::len).map(|all| all.concat()),
        |all| all.batch_sorted(8, 7, Vec::len).map(|all| all.concat()),
        |all| all.batch_by_bucket(8, Buckets::estimated(1), 7, Vec::len).flatten(),
        |all| all.flatten().shuffle(4).map(|token| vec![token]),
        |all| all.shuffle(4).flatten().batch(2),
    ];
    let folder = three_files();
    for (case, build) in builds.into_iter().enumerate() {
        // Another source comes first, with records of the same numbers.
        let other =
            || jsonl::<u32>(folder.path().join("0.jsonl")).map(|n| vec![300 + 3 * n]).take(5);
        let build = |names| build(other().chain(documents(folder.path(), names)));
        let len = all(build(&[])).await.len();
        for at in (0..len).step_by(1 + len / 16) {
            let mut first = build(&[]);
            let before = next_n(&mut first, at).await;
            let saved = stored(&first.checkpoint().unwrap());
            let rest = all(build(&NAMES).resume(saved.clone())).await;
            let is_kept = |token: &u32| !is_named(*token) || before.concat().contains(token);
            let expected = (0..90).filter(is_kept).chain((300..315).step_by(3));
            let whole = [&before[..], &rest].concat();
            assert_eq!(sorted(whole.concat()), Vec::from_iter(expected), "{case}, after {at}");

            let more = rest.len().min(at % 3);
            let later = checkpoint_after(build(&NAMES).resume(saved), more).await;
            assert_eq!(all(build(&NAMES).resume(later.clone())).await, rest[more..]);
            assert_eq!(all(build(&NAMES).replay(later)).await, whole, "{case}, after {at}");
        }
    }
}

#[tokio::test]
async fn an_item_from_which_it_cannot_be_taken_becomes_a_bad_record() {
    type Build = fn(Pipeline<Vec<u32>>) -> Pipeline<Vec<u32>>;
    // In the first window, with the other records that are lost.
    let builds: [(Build, &[u32]); 2] = [
        (|all| rows(all, Packing::concat(6)).sort_pool(4, |ids| ids[0]), &[2]),
        (|all| all.window(5, |all, _| all), &[1, 2, 4]),
    ];
    let folder = three_files();
    for (build, lost) in builds {
        let mut first = build(documents(folder.path(), &[]));
        let mut seen = next_n(&mut first, 1).await.concat();
        let mut second =
            build(documents(folder.path(), &NAMES[..1])).resume(first.checkpoint().unwrap());
        let bad = second.next().await.unwrap().unwrap_err();
        assert_eq!(bad.kind(), ErrorKind::BadRecord);
        assert_says(bad, &["0.jsonl, line 4 was left out", "a window earlier"]);
        seen.extend(outcomes(second).await.into_iter().flatten().flatten());
        let is_kept = |token: &u32| token / 3 != 3 && !lost.contains(&(token / 3));
        assert_eq!(seen, Vec::from_iter((0..90).filter(is_kept)));
    }
}

#[tokio::test]
async fn a_rank_that_would_be_a_step_short_is_refused() {
    let folder = three_files();
    let build = |names, tail| {
        let own = documents(folder.path(), names).deal(tail).sort_pool(5, |ids| ids[0]);
        own.map(|ids| ids[0] / 3).replica(Replica::new(1, 2).unwrap())
    };
    let saved = checkpoint_after(build(&[], Tail::Drop), 1).await;
    let resumed = build(&NAMES[..1], Tail::Drop).resume(saved);
    assert_refused(resumed, ErrorKind::Checkpoint, &["a step short"]).await;
    let saved = checkpoint_after(build(&[], Tail::Uneven), 1).await;
    assert_eq!(all(build(&NAMES[..1], Tail::Uneven).resume(saved)).await[..3], [5, 7, 9]);
}
