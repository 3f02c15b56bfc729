//! Files that are one JSON array of records, and JSON Lines whose records are arrays.

use std::fmt::Debug;
use std::ops::Range;

use batchline::prelude::*;
use batchline::reader::{IndexFormat, Indexed, Json};
use batchline::testing::check_pipeline;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::common::{all, assert_says, checkpoint_after, outcomes};
use crate::fixtures::{BLOCK, Folder, Packing, gzip, utf16};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Doc {
    id: usize,
    text: String,
}

fn docs(ids: Range<usize>, padding: usize) -> Vec<Doc> {
    ids.map(|id| Doc { id, text: format!("é \"}}],\\ [{{\n{}\\", "x".repeat(padding)) }).collect()
}

/// The ways in which programs write the same records.
fn layouts(docs: &[Doc]) -> Vec<String> {
    let flat = Vec::from_iter(docs.iter().map(|doc| serde_json::to_string(doc).unwrap()));
    let tall = Vec::from_iter(docs.iter().map(|doc| serde_json::to_string_pretty(doc).unwrap()));
    let (first, second) = docs.split_at(docs.len() / 2);
    vec![
        serde_json::to_string(docs).unwrap(),
        serde_json::to_string_pretty(docs).unwrap(),
        format!("\u{feff}\r\n[\r\n{},\r\n]\r\n", flat.join(",\r\n")),
        format!("[{}]\n", flat.join("\n,")),
        format!("[ {} ]", tall.join(", ")),
        [first, &[], second].map(|part| serde_json::to_string_pretty(part).unwrap()).join("\n"),
        tall.join("\n") + "\n",
    ]
}

/// The records as a stream gives them, checked to be those that an index gives.
async fn read<T>(name: &str, content: &str) -> Vec<Result<T, String>>
where
    T: DeserializeOwned + Debug + PartialEq + Send + 'static,
{
    let folder = Folder::new();
    let path = folder.write(name, content);
    let streamed = outcomes(jsonl::<T>(&path)).await;
    let indexed = Indexed::<T>::open(&path, IndexFormat::Jsonl).unwrap();
    let by_index = indexed.get_many(&Vec::from_iter(0..indexed.len())).await;
    assert_eq!(
        Vec::from_iter(by_index.iter().map(|record| record.as_ref().ok())),
        Vec::from_iter(streamed.iter().map(|record| record.as_ref().ok())),
        "{content:.200}"
    );
    streamed
}

fn good<T>(records: impl IntoIterator<Item = T>) -> Vec<Result<T, String>> {
    records.into_iter().map(Ok).collect()
}

#[tokio::test]
async fn every_layout_gives_the_same_records_however_its_bytes_arrive() {
    let (folder, docs) = (Folder::new(), docs(0..4, 0));
    for text in layouts(&docs) {
        for name in ["a.json", "a.jsonl"] {
            assert_eq!(read(name, &text).await, good(docs.clone()), "{text}");
        }
        assert_eq!(read("a.json", &text).await, good(docs.iter().map(|doc| json!(doc))), "{text}");
        let wide = utf16(text.trim_start_matches('\u{feff}'), u16::to_le_bytes);
        for content in Packing::ALL.map(|packing| packing.pack(&text)).into_iter().chain([wide]) {
            assert_eq!(all(jsonl::<Doc>(folder.write("a", content))).await, docs, "{text}");
        }
    }
    // The top is gathered before any of it is cut, so the single bytes come after it.
    let docs = [self::docs(0..1, 2 * BLOCK), docs].concat();
    for text in layouts(&docs) {
        let (top, rest) = text.as_bytes().split_at(text.len() - 150);
        let members = Vec::from_iter([top].into_iter().chain(rest.chunks(1)).flat_map(gzip));
        assert!(all(jsonl::<Doc>(folder.write("a", members))).await == docs, "{text:.40}");
    }
}

#[tokio::test]
async fn lines_that_are_arrays_stay_records() {
    let chat = |docs: &[Doc]| serde_json::to_string(docs).unwrap() + "\n";
    for padding in [0, 2 * BLOCK] {
        let talk = docs(0..2, padding);
        for lines in [1, 2] {
            let text = chat(&talk).repeat(lines);
            assert!(read("a.json", &text).await == good(vec![talk.clone(); lines]));
            assert!(read("a.jsonl", &text).await == good(vec![json!(talk); lines]));
        }
    }
    assert_eq!(read("a.json", "[1, 2]\n[]\n[3]").await, good([vec![1, 2], vec![], vec![3]]));
    assert_eq!(read("a.json", "[1, 2]").await, good([vec![1, 2]]));
    assert_eq!(read("a.json", "[1, 2]").await, good([json!([1, 2])]));
    assert_eq!(read("a.json", "[]\n").await, good([Vec::<u32>::new()]));
    assert_eq!(read("a.json", "[7, \"a\"]\n").await, good([Doc { id: 7, text: "a".into() }]));
    assert_eq!(read::<Vec<u32>>("a.json", "[1, 2,\n[3]\n").await[1..], good([vec![3]]));
}

#[tokio::test]
async fn an_array_may_hold_any_values_or_none() {
    assert_eq!(read("a.json", "[1,2 ,3]").await, good([1, 2, 3]));
    assert_eq!(read("a.json", "[[1, 2], []]").await, good([vec![1, 2], vec![]]));
    let values = [json!("a]"), json!([1]), json!(null), json!(null), json!(-1.5)];
    assert_eq!(read("a.json", "[\n\"a]\", [1],null,\nNaN, -1.5\n]").await, good(values));
    for empty in ["[]", "[ ]\n", "[\n]\n"] {
        assert_eq!(read::<Doc>("a.json", empty).await, []);
        assert_eq!(read::<Json>("a.json", empty).await, []);
    }
}

#[tokio::test]
async fn arrays_conform_and_resume_far_into_a_file() {
    let (folder, few, many) = (Folder::new(), docs(0..7, 0), docs(0..60, BLOCK / 8));
    for text in layouts(&few) {
        check_pipeline(jsonl::<Doc>(folder.write("a", text)).shuffle(3).epochs(2)).await.unwrap();
    }
    for text in layouts(&many) {
        for packing in [Packing::Plain, Packing::ZstdFrames] {
            let path = folder.write("a", packing.pack(&text));
            let ids = || jsonl::<Doc>(&path).with_origin().map(|(at, doc)| (at.record(), doc.id));
            let whole = all(ids()).await;
            assert!(whole.iter().map(|record| record.1).eq(0..60));
            for taken in [1, 35, 59, 60] {
                let saved = checkpoint_after(ids(), taken).await;
                assert_eq!(all(ids().resume(saved)).await, whole[taken..], "{text:.40}");
            }
        }
    }
}

#[tokio::test]
async fn lanes_take_the_records_of_an_array_in_turn_and_split_lines_by_range() {
    let folder = Folder::new();
    let in_lanes = |text: &str| {
        let files = Files::from(folder.write("a.json", text)).min_split_bytes(1);
        jsonl::<Json>(files).with_origin().lanes(Lanes::uneven(3))
    };
    for docs in [docs(0..9, 0), docs(0..4, 2 * BLOCK)] {
        for text in layouts(&docs) {
            let ids = all(in_lanes(&text).map(|(_, doc)| doc["id"].clone())).await;
            assert_eq!(ids, Vec::from_iter(0..docs.len()), "{text:.40}");
        }
    }
    for len in [1, BLOCK] {
        let text = format!("{:?}\n", vec![7; len]).repeat(3);
        let starts = all(in_lanes(&text).map(|(at, _)| at.counted_from() as usize)).await;
        assert_eq!(starts, [0, text.len() / 3, 2 * text.len() / 3]);
    }
}

#[tokio::test]
async fn records_on_one_line_get_draws_of_their_own() {
    let folder = Folder::new();
    let path = folder.write("a.json", "[{},{},{},{}]");
    let mut draws = all(jsonl::<Json>(path).map_seeded(|_, rng| rng.next_u64())).await;
    draws.dedup();
    assert_eq!(draws.len(), 4);
}

#[tokio::test]
async fn a_bad_record_names_its_line_and_leaves_the_others_alone() {
    let text = "[\n {\"id\": 0, \"text\": \"\"},\n {\n  \"id\": 1,\n  \"text\": oops\n },\n {},\n {\"id\": 3, \"text\": \"\"}\n]";
    let found = read::<Doc>("a.json", text).await;
    assert_eq!(Vec::from_iter(found.iter().flatten().map(|doc| doc.id)), [0, 3]);
    let place = "column 11, 2 lines further down, near `oops`";
    assert_says(found[1].as_ref().unwrap_err(), &["a.json, line 3", place]);
    assert_says(found[2].as_ref().unwrap_err(), &["a.json, line 7", "missing field"]);
    let found = read::<u8>("a.json", "[1, 2, -3]").await;
    assert_says(found[2].as_ref().unwrap_err(), &["a.json, line 3", "share a line"]);
}

#[tokio::test]
async fn a_record_over_the_limit_is_one_bad_record_and_the_array_has_no_limit() {
    let folder = Folder::new();
    let docs = [docs(0..9, 0), docs(9..10, 3 * BLOCK), docs(10..20, 0)].concat();
    for text in layouts(&docs) {
        let files = Files::from(folder.write("a.json", text)).max_record_bytes(99);
        let indexed = Indexed::<Doc>::open(files.clone(), IndexFormat::Jsonl).unwrap();
        for mut found in [
            outcomes(jsonl(files)).await,
            outcomes(sampler::sequential(20).fetch(indexed, 1)).await,
        ] {
            assert_says(found.remove(9).unwrap_err(), &["longer than 99 bytes"]);
            assert_eq!(found, good([&docs[..9], &docs[10..]].concat()));
        }
    }
}

#[tokio::test]
async fn a_record_is_found_by_index_wherever_a_read_of_its_neighbour_ends() {
    // Neighbours share reads of 8 MiB. The first here ends after the comma, its LF, or the next line.
    for spare in [1, 2, 4] {
        let text = "x".repeat((8 << 20) - spare - "[\n{\"id\":0,\"text\":\"\"}".len());
        let content =
            format!("[\n{{\"id\":0,\"text\":\"{text}\"}},\n{{\n\"id\":1,\"text\":\"b\"\n}}\n]");
        let folder = Folder::new();
        let docs =
            Indexed::<Doc>::open(folder.write("a.json", content), IndexFormat::Jsonl).unwrap();
        let second = docs.get_many(&[0, 1]).await.remove(1).unwrap();
        assert_eq!(second, Doc { id: 1, text: "b".into() });
    }
}

#[tokio::test]
async fn a_cut_or_broken_array_is_never_a_short_read() {
    let folder = Folder::new();
    for text in &layouts(&docs(0..2, 0))[..2] {
        for len in 1..text.len() {
            let found =
                outcomes(jsonl::<Doc>(folder.write("a.json", &text.as_bytes()[..len]))).await;
            assert_says(found.last().unwrap().as_ref().unwrap_err(), &["a.json, line"]);
        }
    }
    let cases = [
        ("[\n{},\n{}\n{}\n]", "line 4", "a comma"),
        ("[\n{},\n,{}\n]", "line 3", "a record must come"),
        ("[\n{},\n{\"a\": \"x},\n{}\n]", "line 3", "string is not closed"),
        ("[\n{},\n{\"a\": {},\n{}\n", "line 3", "never closed"),
        ("[\n{},\n// more\n]", "line 3", "no comments"),
        ("[\n{}\n]\n{}", "line 4", "has ended"),
    ];
    for (text, line, cause) in cases {
        let path = folder.write("a.json", text);
        let found = outcomes(jsonl::<Json>(&path)).await;
        assert_eq!(found[0], Ok(json!({})));
        assert_says(found.last().unwrap().as_ref().unwrap_err(), &[line, cause]);
        assert_says(Indexed::<Json>::open(&path, IndexFormat::Jsonl).unwrap_err(), &[line, cause]);
    }
    let cut = folder.write("a.jsonl", "[1]\n[2");
    assert_says(Indexed::<Json>::open(cut, IndexFormat::Jsonl).unwrap_err(), &["cut off"]);
}
