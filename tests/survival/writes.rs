//! The last good checkpoint, index and cache open, whatever stops the next from being written.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use batchline::SeededRng;
use batchline::prelude::*;
use batchline::reader::{Bytes, IndexFormat, Indexed};
use batchline::storage::{Object, Remote, Store};
use futures::{Stream, stream};

use crate::common::assert_says;
use crate::{amount, as_victim, survives, victim};

/// Writes past 0 bytes then fail, as they do on a full disk.
const NO_ROOM: &str = "trap '' XFSZ; ulimit -f 0";

/// Kills a process that writes without end, at many moments, and checks after each.
fn kill_often(write: fn(&Path, usize) -> batchline::Result<()>, check: fn(&Path)) {
    if let Some(folder) = as_victim() {
        for round in 0.. {
            write(&folder, round).unwrap();
            println!("written");
        }
    }
    let (folder, mut dice) = (tempfile::tempdir().unwrap(), SeededRng::new(0));
    for _ in 0..amount("BATCHLINE_KILLS", 20) {
        let mut writer = victim("", folder.path()).spawn().unwrap();
        let mut said = BufReader::new(writer.stdout.take().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().ends_with("written")));
        std::thread::sleep(Duration::from_micros(dice.below(20_000) as u64));
        writer.kill().unwrap();
        assert_eq!(writer.wait().unwrap().code(), None, "it ended by itself");
        check(folder.path());
    }
}

/// Writes once with room, and once without. `refusal` is what that must say, if it is to fail.
fn fill_disk(
    write: fn(&Path, usize) -> batchline::Result<()>,
    check: fn(&Path),
    refusal: Option<&str>,
) {
    if let Some(folder) = as_victim() {
        return match refusal {
            Some(refusal) => assert_says(write(&folder, 1).unwrap_err(), &[refusal]),
            None => write(&folder, 1).unwrap(),
        };
    }
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), 0).unwrap();
    let files = || fs::read_dir(folder.path()).unwrap().count();
    let before = files();
    survives(NO_ROOM, folder.path());
    assert_eq!(files(), before);
    check(folder.path());
}

fn counting() -> Pipeline<usize> {
    sampler::sequential(1000).repeat()
}

fn save(folder: &Path, round: usize) -> batchline::Result<()> {
    let mut numbers = counting().blocking();
    numbers.by_ref().take(round % 900 + 1).for_each(drop);
    let saved = numbers.checkpoint()?;
    (0..10).try_for_each(|_| saved.save(folder.join("loader.json")))
}

fn resume(folder: &Path) {
    let saved = Checkpoint::load(folder.join("loader.json")).unwrap();
    let (given, mut rest) = (saved.delivered(), counting().resume(saved).blocking());
    assert!(given > 0);
    assert_eq!(rest.next().unwrap().unwrap() as u64, given);
}

#[test]
fn a_checkpoint_outlives_a_kill() {
    kill_often(save, resume);
}

#[test]
fn a_checkpoint_outlives_a_full_disk() {
    fill_disk(save, resume, Some("cannot save"));
}

fn numbers() -> String {
    (0..2000).map(|number| format!("{number}\n")).collect()
}

/// Lengths under another name each time, so that the index is made again.
fn index(folder: &Path, round: usize) -> batchline::Result<()> {
    let path = folder.join("numbers.jsonl");
    if !path.exists() {
        fs::write(&path, numbers()).unwrap();
    }
    Indexed::open_with_lengths(path, IndexFormat::Jsonl, &round.to_string(), |&n: &usize| n)
        .map(drop)
}

fn read_by_index(folder: &Path) {
    let stored = || fs::read(folder.join(".numbers.jsonl.batchline-index")).unwrap();
    let before = stored();
    let records = Indexed::<usize>::open(folder.join("numbers.jsonl"), IndexFormat::Jsonl).unwrap();
    assert!(stored() == before, "the index had to be made again");
    let picked = sampler::sequential(vec![1999, 0, 700]).fetch(records, 1).blocking();
    assert_eq!(picked.collect::<Result<Vec<_>, _>>().unwrap(), [1999, 0, 700]);
}

#[test]
fn an_index_outlives_a_kill() {
    kill_often(index, read_by_index);
}

#[test]
fn an_index_outlives_a_full_disk() {
    fill_disk(index, read_by_index, Some("cannot write an index"));
}

/// Objects that hold their own key, many times.
struct Echo;

const COPIES: usize = 200;
const CACHE: u64 = 400 << 10;

fn line(key: &str) -> String {
    format!("{key:>299}")
}

impl Store for Echo {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, 300 * COPIES as u64).with_version("1"))
    }

    fn read(
        &self,
        object: &Object,
        bytes: Range<u64>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send {
        let whole = Bytes::from((line(object.key()) + "\n").repeat(COPIES));
        stream::iter([Ok(whole.slice(bytes.start as usize..bytes.end as usize))])
    }
}

/// Twice as much as the cache holds, so that it is written all the time.
fn read_through_cache(folder: &Path, _round: usize) -> batchline::Result<()> {
    let remote = Remote::new().store("echo://all/", Echo).cache(folder, CACHE);
    let read = lines(Files::from("echo://all/{10..23}").remote(remote)).blocking();
    let expected = (10..24).flat_map(|key| vec![line(&key.to_string()); COPIES]);
    assert!(read.collect::<Result<Vec<_>, _>>()?.into_iter().eq(expected));
    Ok(())
}

fn check_cache(folder: &Path) {
    read_through_cache(folder, 0).unwrap();
    let parts = fs::read_dir(folder.join("batchline-parts-1")).unwrap();
    let used: u64 = parts.map(|part| part.unwrap().metadata().unwrap().len()).sum();
    assert!((CACHE / 2..=CACHE + 8).contains(&used), "{used}");
}

#[test]
fn a_cache_outlives_a_kill() {
    kill_often(read_through_cache, check_cache);
}

#[test]
fn a_cache_outlives_a_full_disk() {
    fill_disk(read_through_cache, check_cache, None);
}
