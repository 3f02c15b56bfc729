//! What every reader promises: resumes, lanes, and the same rows however the bytes arrive.

use std::io;
use std::ops::Range;

use batchline::prelude::*;
use batchline::reader::csv;
use batchline::storage::{Object, Remote, Store};
use batchline::testing::check_pipeline;
use bytes::Bytes;
use futures::{Stream, stream};

use crate::common::{all, assert_says, checkpoint_after, outcomes};
use crate::fixtures::{Folder, Packing, gzip, utf16};
use crate::support::{PLAIN, read};

type Row = (usize, String);

fn rows(ids: Range<usize>) -> Vec<Row> {
    ids.map(|id| (id, format!("é;\"{id}\"\nand a second line"))).collect()
}

fn table(ids: Range<usize>, ending: &str) -> String {
    let line = |id| format!("{id};\"é;\"\"{id}\"\"\nand a second line\"{ending}");
    format!("Our table;{ending}id;text{ending}{}", String::from_iter(ids.map(line)))
}

#[tokio::test]
async fn the_reader_conforms_alone_shuffled_and_compressed() {
    for packing in [Packing::Plain, Packing::Gzip, Packing::ZstdFrames] {
        let folder = Folder::new();
        folder.write("0.csv", packing.pack(table(0..6, "\r\n") + "bad\n\n" + &table(6..9, "\n")));
        folder.write("1.csv", "");
        folder.write("2.csv", packing.pack(utf16(&table(9..14, "\r"), u16::to_le_bytes)));
        let table = || csv::<Row>(folder.path());
        assert_eq!(all(table().skip_errors(1)).await, rows(0..14));
        check_pipeline(table()).await.unwrap();
        check_pipeline(table().shuffle(4).epochs(2)).await.unwrap();
        check_pipeline(table().skip_errors(1).lanes(Lanes::uneven(4))).await.unwrap();
    }
}

#[tokio::test]
async fn units_and_totals_are_told_the_same_after_a_resume() {
    let folder = Folder::new();
    let body = String::from_iter((0..9).map(|id| format!("{id},{}\n", "x".repeat(20_000))));
    let path = folder.write("0.csv", format!("id,text\nkg,\n{body}Total,\n"));
    let found = outcomes(csv::<Row>(&path)).await;
    assert_eq!(Vec::from_iter((0..11).filter(|&at| found[at].is_err())), [0, 10]);
    check_pipeline(csv::<Row>(&path)).await.unwrap();
    let told = || csv::<Row>(Files::from(&path).csv_skip_below_header(1).csv_totals(true));
    assert_eq!(all(told().map(|row| row.0)).await, Vec::from_iter(0..9));
    check_pipeline(told()).await.unwrap();
}

#[tokio::test]
async fn each_row_goes_to_one_rank_even_with_fewer_files_than_lanes() {
    let folder = Folder::new();
    let paths =
        [folder.write("0.csv", table(0..20, "\n")), folder.write("1.csv", table(20..31, "\n"))];
    for world in [2, 3, 5] {
        let mut found = Vec::new();
        for rank in 0..world {
            let table = csv::<Row>(Files::new(&paths).min_split_bytes(1));
            let replica = Replica::new(rank, world).unwrap();
            found.extend(all(table.lanes(Lanes::uneven(world)).replica(replica)).await);
        }
        found.sort();
        assert_eq!(found, rows(0..31));
    }
}

#[tokio::test]
async fn a_resume_far_into_a_file_keeps_its_dialect_and_its_line_numbers() {
    for (packing, ending) in
        [(Packing::Plain, "\r\n"), (Packing::Plain, "\r"), (Packing::GzipMembers, "\n")]
    {
        let folder = Folder::new();
        let text = table(0..14_000, ending) + &table(14_000..15_000, ending) + "bad";
        let path = folder.write("a.csv", packing.pack(text));
        let saved = checkpoint_after(csv::<Row>(&path), 13_500).await;
        let mut found = outcomes(csv::<Row>(&path).resume(saved)).await;
        let line = if ending == "\r" { "line 15005" } else { "line 30005" };
        assert_says(found.pop().unwrap().unwrap_err(), &[line]);
        assert_eq!(found, Vec::from_iter(rows(13_500..15_000).into_iter().map(Ok)));
    }
}

struct Trickle(Bytes);

impl Store for Trickle {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, self.0.len() as u64))
    }

    fn read(&self, _: &Object, bytes: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
        stream::iter(bytes.map(|at| Ok(self.0.slice(at as usize..=at as usize))))
    }
}

#[tokio::test]
async fn bytes_that_arrive_one_at_a_time_give_the_same_rows() {
    let members = Vec::from_iter((0..=255).map(|byte| gzip(&[byte])));
    // The first goes on beyond the top, which is gathered before any of it is cut.
    for (text, len) in [(table(0..1800, "\r\n"), 1800), (table(0..5, "\r"), 5)] {
        let joined = format!("\u{feff}{text}\u{feff}\"id\";text\n");
        let wide = (len < 10).then(|| utf16(&text, u16::to_be_bytes));
        for bytes in [joined.into_bytes()].into_iter().chain(wide) {
            let packed =
                Vec::from_iter(bytes.iter().flat_map(|&byte| &members[byte as usize]).copied());
            assert_eq!(
                read("a.csv", packed, PLAIN).await,
                Vec::from_iter(rows(0..len).into_iter().map(Ok))
            );
            let remote = Remote::new().store("own://", Trickle(bytes.into()));
            assert_eq!(
                all(csv::<Row>(Files::from("own://a.csv").remote(remote))).await,
                rows(0..len)
            );
        }
    }
}

#[tokio::test]
async fn rows_below_each_header_of_a_large_joined_file_stay_out_after_a_resume() {
    let part =
        |id| format!("id,text\n{}{id},kept\n", format!("-1,{}\n", "x".repeat(99)).repeat(150));
    let folder = Folder::new();
    let path = folder.write("a.csv", String::from_iter((0..90).map(part)));
    let ids = || csv::<Row>(Files::from(&path).csv_skip_below_header(150)).map(|row| row.0);
    assert_eq!(all(ids()).await, Vec::from_iter(0..90));
    for taken in (1..90).step_by(8) {
        let rest = all(ids().resume(checkpoint_after(ids(), taken).await)).await;
        assert!(rest.into_iter().eq(taken as _..90), "after {taken}");
    }
}
