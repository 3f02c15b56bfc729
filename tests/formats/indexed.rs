//! Records by index.

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::{IndexFormat, Indexed};
use batchline::testing::check_dataset;

use crate::common::{all, assert_says, failure, outcomes};
use crate::fixtures::{BLOCK, Folder, Packing, utf16};
use crate::support::{Doc, INDEXABLE, Outcomes, assert_gives, docs, streamed, trickled};
use crate::write::{END, member, pax, tar};

fn open(files: impl Into<Files>, format: IndexFormat) -> Indexed<Doc> {
    Indexed::open(files, format).unwrap()
}

pub async fn texts(docs: Indexed<Doc>) -> Outcomes<String> {
    outcomes(sampler::sequential(docs.len()).fetch(docs, 2).map(|doc| doc.txt)).await
}

#[tokio::test]
async fn any_order_gives_what_streaming_does() {
    let expected = Vec::from_iter((0..30).map(|at| format!("{at}").repeat(at * at * 3)));
    for format in INDEXABLE {
        let folder = Folder::new();
        folder.write("0", [docs(format, &expected[..4]), docs(format, &expected[4..9])].concat());
        folder.write("1", "");
        folder.write("2", docs(format, &expected[9..]));
        let indexed = open(folder.path(), format);
        assert_eq!(all(streamed(format, folder.path().into())).await, expected);
        let order = [(0..30).collect(), all(sampler::random(30)).await, vec![7, 7, 8]].concat();
        let found = all(sampler::sequential(order.clone()).fetch(indexed.clone(), 3)).await;
        assert!(found.iter().map(|doc| &doc.txt).eq(order.iter().map(|&at| &expected[at])));
        assert_says(indexed.get(30).await.unwrap_err(), &["30"]);
        check_dataset(indexed).await.unwrap();
    }
}

#[tokio::test]
async fn a_bad_record_keeps_its_place_and_has_no_length() {
    for (format, place) in INDEXABLE.into_iter().zip(["line 2", "record 2", "sample 2"]) {
        let folder = Folder::new();
        let path = folder.write("data", docs(format, &["one", "bad", "three"]));
        let indexed =
            Indexed::open_with_lengths(&path, format, "txt", |doc: &Doc| doc.txt.len()).unwrap();
        assert_eq!(indexed.lengths(), [3, 0, 5]);
        check_dataset(indexed.clone()).await.unwrap();
        assert_gives(
            &texts(indexed).await,
            &["one", &format!("!/data, {place}|missing field"), "three"],
        );
    }
}

#[tokio::test]
async fn a_record_over_the_limit_is_bad_until_the_limit_is_raised() {
    let (long, longer) = ("x".repeat(200), "x".repeat(3 * BLOCK));
    for format in INDEXABLE {
        let folder = Folder::new();
        let path =
            folder.write("data", docs(format, &[&longer, "a", &long, &longer, "b", &longer]));
        let limited = Files::from(&path).max_record_bytes(100);
        let measured = |files| {
            Indexed::open_with_lengths(files, format, "txt", |doc: &Doc| doc.txt.len()).unwrap()
        };
        let (indexed, bad) = (measured(limited), "!longer than 100 bytes");
        assert_eq!(indexed.lengths(), [0, 1, 0, 0, 1, 0]);
        assert_gives(&texts(indexed).await, &[bad, "a", bad, bad, "b", bad]);
        assert_gives(
            &texts(open(&path, format)).await,
            &[&longer, "a", &long, &longer, "b", &longer],
        );
        assert_eq!(measured(path.into()).lengths(), [3 * BLOCK, 1, 200, 3 * BLOCK, 1, 3 * BLOCK]);
    }
}

#[tokio::test]
async fn blank_lines_are_no_records_but_count_as_lines() {
    let (folder, long) = (Folder::new(), "x".repeat(2 * BLOCK));
    let content = format!("\u{feff}{{\"txt\":\"a\"}}\r\n\r\n \n{{\n\n{long}\n\n{{\"txt\":\"b\"}}");
    for ending in ["", "\n\n \n"] {
        let files =
            Files::from(folder.write("data", content.clone() + ending)).max_record_bytes(99);
        let found = texts(open(files, IndexFormat::Jsonl)).await;
        assert_gives(&found, &["a", "!line 4", "!line 6|longer", "b"]);
    }
}

#[tokio::test]
async fn a_sample_is_found_behind_its_pax_header_and_a_large_member_of_none() {
    let (folder, named) = (Folder::new(), pax(&[("path", b"b.txt")]));
    let entries = [
        member("a.txt", "a"),
        member("BIG", vec![1; 9 << 20]),
        named,
        member("b", "b"),
        member("c.txt", "c"),
    ];
    let path = folder.write("data", [&END[..], &tar(&entries)].concat());
    let indexed = open(path, IndexFormat::WebDataset);
    let found = indexed.get_many(&[0, 1, 2]).await.into_iter().map(|doc| doc.unwrap().txt);
    assert_eq!(String::from_iter(found), "abc");
}

#[test]
fn lengths_are_sizes_in_bytes_unless_they_are_measured() {
    for (format, sizes) in INDEXABLE.into_iter().zip([[13, 15], [32, 34], [1024, 1024]]) {
        let folder = Folder::new();
        let path = folder.write("data", docs(format, &["a", "abc"]));
        assert_eq!(open(&path, format).lengths(), sizes);
        assert_says(
            Indexed::open_with_lengths(&path, format, "", |_: &Doc| 1).unwrap_err(),
            &["name"],
        );
    }
}

#[test]
fn a_file_whose_offsets_are_of_no_use_is_refused() {
    let lines = "{\"txt\": \"a\"}\r{\"txt\": \"b\"}\r";
    let mut cases = vec![
        (IndexFormat::Jsonl, utf16(&lines.replace('\r', "\n"), u16::to_le_bytes), "UTF-16"),
        (IndexFormat::Jsonl, lines.into(), "CR alone"),
    ];
    for packing in [Packing::Gzip, Packing::Zstd] {
        cases.extend(
            INDEXABLE.map(|format| {
                (format, packing.pack(docs(format, &["a".repeat(200)])), "compressed")
            }),
        );
    }
    for (format, content, cause) in cases {
        let folder = Folder::new();
        let files = Files::from(folder.write("data", content)).max_record_bytes(100);
        let error = Indexed::<Doc>::open(files, format).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, &["/data", "cannot be indexed", cause]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn a_cut_file_gets_no_index() {
    for (format, len) in [
        (IndexFormat::TfRecord, 40),
        (IndexFormat::WebDataset, 1024),
        (IndexFormat::WebDataset, 1537),
    ] {
        let folder = Folder::new();
        let path = folder.write("data", &docs(format, &["a", "b"])[..len]);
        assert_says(Indexed::<Doc>::open(path, format).unwrap_err(), &["/data", "ends"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

#[tokio::test]
async fn a_file_that_changes_in_use_is_a_failure() {
    for format in INDEXABLE {
        let folder = Folder::new();
        let indexed = open(folder.write("data", docs(format, &["a", "b"])), format);
        folder.write("data", docs(format, &["a"]));
        assert_says(failure(sampler::sequential(2).fetch(indexed, 1)).await, &["/data", "changed"]);
    }
}

#[tokio::test]
async fn a_file_in_a_store_is_indexed_again_when_its_version_changes() {
    for format in INDEXABLE {
        let folder = Folder::new();
        for (version, expected) in [("1", ["a", "bcd"]), ("2", ["abc", "d"])] {
            let indexed = open(
                trickled(&docs(format, &expected), version).index_folder(folder.path()),
                format,
            );
            check_dataset(indexed.clone()).await.unwrap();
            assert_gives(&texts(indexed).await, &expected);
        }
    }
}
