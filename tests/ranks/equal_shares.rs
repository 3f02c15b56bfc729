//! Lanes get equal shares of files of any number and size, so a pass has few repeats.

use std::collections::HashSet;
use std::io::Write;

use batchline::prelude::*;
use flate2::{Compression, write::GzEncoder};
use tempfile::TempDir;

use crate::support::{Dice, shares, sorted};

/// A file for each of `sizes`, with so many lines. Each line is its number among all, and some noise.
fn corpus(sizes: &[usize], extension: &str) -> TempDir {
    let (folder, mut dice, mut ids) = (tempfile::tempdir().unwrap(), Dice(1), 100_000..);
    for (file, &size) in sizes.iter().enumerate() {
        let line = |id| format!("{id} {}\n", dice.within(0..1 << 60));
        let text: String = ids.by_ref().take(size).map(line).collect();
        let bytes = match extension {
            "zst" => zstd::encode_all(text.as_bytes(), 1).unwrap(),
            "gz" => {
                let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
                packed.write_all(text.as_bytes()).unwrap();
                packed.finish().unwrap()
            }
            _ => text.into(),
        };
        std::fs::write(folder.path().join(format!("{file:02}.{extension}")), bytes).unwrap();
    }
    folder
}

/// With the number of lanes.
fn cases() -> [(Vec<usize>, &'static str, usize); 3] {
    let hundredfold = (0..50).map(|file| (30.0 * 100f64.powf(f64::from(file) / 49.0)) as usize);
    [(vec![400; 20], "txt", 16), (vec![4000; 3], "zst", 8), (hundredfold.collect(), "gz", 12)]
}

fn share_of_repeats(records: &[String]) -> f64 {
    1.0 - HashSet::<&String>::from_iter(records).len() as f64 / records.len() as f64
}

#[test]
fn a_pass_has_at_most_two_repeats_in_a_hundred() {
    for (sizes, extension, lanes) in cases() {
        let (folder, pass) = (corpus(&sizes, extension), sizes.iter().sum());
        for (shuffle, large) in [(false, 1), (false, u64::MAX), (true, 1), (true, u64::MAX)] {
            let files = Files::from(folder.path()).shuffle(shuffle).min_split_bytes(large);
            let steps = lines(files).repeat().distribute(GlobalBatch::new(lanes).lanes(lanes));
            let records = steps.blocking().flat_map(|step| step.unwrap().into_samples());
            let repeats = share_of_repeats(&Vec::from_iter(records.take(pass)));
            println!("{} {extension} files on {lanes} lanes: {repeats:.4}", sizes.len());
            assert!(repeats <= 0.02, "{repeats} for {extension}, {shuffle}, {large}");
        }
    }
}

#[test]
fn so_has_each_source_of_a_mix() {
    let (cases, mut mix) = (cases(), Mix::new(Stop::Never));
    let folders = cases.each_ref().map(|(sizes, extension, _)| corpus(sizes, extension));
    for (at, (folder, weight)) in folders.iter().zip([2, 3, 5]).enumerate() {
        let source = lines(folder.path()).shuffle(20).map(move |line| (at, line));
        mix = mix.source(&at.to_string(), weight, source);
    }
    let passes = cases.map(|(sizes, ..)| sizes.iter().sum::<usize>());
    let mut seen = [(); 3].map(|()| Vec::new());
    for item in mix.build().lanes(24).blocking().take(2 * passes[2] + 100) {
        let (at, line) = item.unwrap();
        seen[at].push(line);
    }
    for (seen, pass) in seen.iter().zip(passes) {
        let repeats = share_of_repeats(&seen[..pass]);
        println!("a source of {pass} records on 24 lanes: {repeats:.4}");
        assert!(repeats <= 0.02, "{repeats}");
    }
}

#[tokio::test]
async fn three_equal_files_give_four_ranks_equal_shares() {
    let folder = corpus(&[400; 3], "gz");
    let ranks = shares(4, || lines(folder.path()).lanes(Lanes::uneven(4))).await;
    assert!(
        ranks.iter().all(|own| own.len().abs_diff(300) <= 3),
        "{:?}",
        ranks.iter().map(Vec::len)
    );
}

#[tokio::test]
async fn any_files_on_any_lanes_give_each_record_once_in_each_epoch() {
    let mut dice = Dice(2);
    for _ in 0..60 {
        let size = |dice: &mut Dice| dice.within(0..40) * dice.within(0..4);
        let sizes = Vec::from_iter((0..dice.within(1..9)).map(|_| size(&mut dice)));
        let (folder, lanes) = (corpus(&sizes, dice.pick(&["txt", "gz"])), dice.within(1..12));
        let files =
            Files::from(folder.path()).shuffle(dice.flip()).min_split_bytes(dice.pick(&[1, 900]));
        let ids = || lines(files.clone()).map(|line| line[..6].parse::<usize>().unwrap());
        let ranks = shares(lanes, || ids().epochs(2).lanes(Lanes::uneven(lanes))).await;
        let expected = (100_000..).take(sizes.iter().sum()).flat_map(|id| [id; 2]);
        assert_eq!(sorted(ranks.concat()), Vec::from_iter(expected), "{sizes:?} on {lanes}");
    }
}
