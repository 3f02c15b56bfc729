//! How lines become JSON records.

mod array;
mod python;

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::Json;
use serde::Deserialize;
use serde_json::json;

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::fixtures::{Folder, Packing};

#[derive(Debug, PartialEq, Deserialize)]
struct Doc {
    text: String,
}

fn doc(text: &str) -> Doc {
    Doc { text: text.into() }
}

/// The message for `line`, checked to name its place and to leave its neighbours alone.
async fn complaint(line: impl AsRef<[u8]>) -> String {
    let folder = Folder::new();
    let content = [b"{\"text\":\"a\"}\n\n", line.as_ref(), b"\n{\"text\":\"b\"}\n"].concat();
    let found = outcomes(jsonl::<Doc>(folder.write("docs.jsonl", content))).await;
    let [Ok(first), Err(message), Ok(last)] = &found[..] else { panic!("{found:?}") };
    assert_eq!((first, last), (&doc("a"), &doc("b")));
    assert_says(message, &["docs.jsonl, line 3, stage \"parse\": "]);
    assert!(!message.contains("line 1"), "{message}");
    message.clone()
}

#[tokio::test]
async fn records_are_parsed_into_a_serde_type_in_any_compression() {
    let folder = Folder::new();
    let text = "{\"id\":1,\"text\":\"a\\nb\"}\r\n\n { \"text\" : \"\\ud83e\\udd80é\" } ";
    for packing in Packing::ALL {
        let docs = all(jsonl::<Doc>(folder.write("docs", packing.pack(text)))).await;
        assert_eq!(docs, [doc("a\nb"), doc("🦀é")], "{packing:?}");
    }
}

#[tokio::test]
async fn dynamic_records_may_have_any_shape_and_keep_their_numbers() {
    let folder = Folder::new();
    let text = "{\"a\":[1,null]}\n\"b\"\n[]\n18446744073709551615\n0.30000000000000004\n";
    assert_eq!(
        all(jsonl::<Json>(folder.write("any.jsonl", text))).await,
        [json!({"a": [1, null]}), json!("b"), json!([]), json!(u64::MAX), json!(0.1 + 0.2)]
    );
}

#[tokio::test]
async fn a_byte_order_mark_changes_nothing_before_or_after_a_resume() {
    let folder = Folder::new();
    let path = folder.write("docs.jsonl", b"\xef\xbb\xbf{\"text\":\"a\"}\n{\"text\":\"b\"}\n");
    assert_eq!(all(jsonl::<Doc>(&path)).await, [doc("a"), doc("b")]);
    let saved = checkpoint_after(jsonl::<Doc>(&path), 1).await;
    assert_eq!(all(jsonl::<Doc>(&path).resume(saved)).await, [doc("b")]);
}

#[tokio::test]
async fn a_malformed_line_names_its_column() {
    assert_says(
        complaint(r#"{"text": oops}"#).await,
        &["expected value at column 10, near `oops}`"],
    );
    assert_says(complaint(r#"{"text": "cut"#).await, &["EOF while parsing a string"]);
    assert_says(complaint(r#"{"text":"x"}{"text":"y"}"#).await, &["trailing", "column 13"]);
    assert_says(complaint(r#"{"text": 5}"#).await, &["integer `5`, expected a string"]);
}

#[tokio::test]
async fn text_that_is_not_json_is_quoted() {
    assert_says(complaint("# exported today").await, &["near `# exported today`"]);
    assert_says(complaint(format!("x{}", "é".repeat(99))).await, &["near `xééééééééé`"]);
    assert_says(complaint("{“text”: 1}").await, &["near `“text”: 1}`"]);
}

#[tokio::test]
async fn a_missing_field_lists_those_that_are_there() {
    let message = complaint(r#"{"body":"x","id":1}"#).await;
    assert!(message.ends_with("missing field \"text\" (the record has: body, id)"), "{message}");
    assert_says(complaint("{}").await, &["the record has: no fields"]);
}

#[tokio::test]
async fn invalid_utf8_is_named_as_such() {
    assert_says(complaint(b"{\"text\":\"caf\xe9\"}").await, &["byte 13 (0xe9) is not UTF-8"]);
}

#[tokio::test]
async fn plain_json_is_told_from_json_lines() {
    for line in ["[", "{", r#"  {"text":"x"},"#, r#"[{"text":"x"},{"text":"y"}]"#] {
        assert_says(complaint(line).await, &["one whole record on each line"]);
    }
}

#[tokio::test]
async fn messages_quote_records_briefly_and_without_control_characters() {
    let long = complaint(format!("\"{}\"", "é".repeat(10_000))).await;
    assert!(long.chars().count() < 500, "{long}");
    assert_says(long, &["expected struct Doc"]);
    let hostile = complaint(r#"{"\u001b[2J\n":1}"#).await;
    assert!(!hostile.contains(char::is_control), "{hostile:?}");
    assert_says(hostile, &[r"\u{1b}[2J\n"]);
}

#[tokio::test]
async fn deep_nesting_is_a_bad_record() {
    let folder = Folder::new();
    let found = outcomes(jsonl::<Json>(folder.write("deep", "[".repeat(100_000) + "\n1"))).await;
    assert_says(found[0].as_ref().unwrap_err(), &["deep, line 1", "nested more than 127 deep"]);
    assert_eq!(found[1..], [Ok(json!(1))]);
}

#[tokio::test]
async fn nesting_is_allowed_up_to_the_limit_that_is_set() {
    let folder = Folder::new();
    // Brackets in a string do not count, even after an escaped quote.
    let nested = |depth| format!("{}\"\\\"[[{{\"{}\n", "[".repeat(depth), "]".repeat(depth));
    for limit in [1, 126, 127, 128, 500] {
        let path = folder.write("deep", nested(limit) + &nested(limit + 1) + &nested(1));
        let unread = jsonl::<serde::de::IgnoredAny>(Files::from(&path).max_depth(limit));
        assert_eq!(
            Vec::from_iter(outcomes(unread).await.iter().map(Result::is_ok)),
            [true, false, true]
        );
        let found = outcomes(jsonl::<Json>(Files::from(path).max_depth(limit))).await;
        let [Ok(deepest), Err(message), Ok(_)] = &found[..] else { panic!("{limit}: {found:?}") };
        assert_eq!(deepest.pointer(&"/0".repeat(limit)), Some(&json!("\"[[{")));
        assert_says(message, &["deep, line 2", &format!("more than {limit} deep"), "max_depth"]);
    }
}

#[tokio::test]
async fn a_limit_on_nesting_that_cannot_be_kept_is_refused() {
    for (limit, cause) in [(0, "the limit on nesting"), (501, "the most is 500")] {
        assert_says(failure(jsonl::<Json>(Files::from("any").max_depth(limit))).await, &[cause]);
    }
}

#[tokio::test]
async fn an_error_gives_its_place_and_cause_to_code() {
    let folder = Folder::new();
    let path = folder.write("a.jsonl", "\nx\n");
    let error = jsonl::<Json>(&path).try_next().await.unwrap_err();
    let origin = error.origin().unwrap();
    assert_eq!((origin.file(), origin.record()), (path.to_str(), 2));
    assert_eq!((error.kind(), error.stage()), (ErrorKind::BadRecord, Some("parse")));
    assert!(error.downcast_ref::<serde_json::Error>().unwrap().is_syntax());
}

#[tokio::test]
async fn bad_lines_are_skipped_up_to_a_budget() {
    let folder = Folder::new();
    let path = folder.write("a.jsonl", "1\nx\n2\ny\n3\n");
    assert_eq!(all(jsonl::<u8>(&path).skip_errors(2)).await, [1, 2, 3]);
    let error = failure(jsonl::<u8>(&path).skip_errors(1)).await;
    assert_eq!(error.kind(), ErrorKind::TooManyErrors);
    assert_says(error, &["a.jsonl, line 4"]);
}

#[tokio::test]
async fn where_the_parser_runs_changes_neither_items_nor_errors_nor_counts() {
    let folder = Folder::new();
    let row = |n| if n % 7 == 3 { "{\n".to_owned() } else { format!("{{\"text\":\"{n}\"}}\n") };
    let path = folder.write("docs.jsonl", (0..70).map(row).collect::<String>());
    let docs = || jsonl::<Doc>(&path).named("docs");
    // A `map` keeps the parser where it is written.
    let expected = outcomes(docs().map(|doc| doc).epochs(2).shuffle(16).map(|doc| doc.text)).await;
    for concurrency in [Concurrency::from(Auto), 3.into()] {
        let mut texts = docs().epochs(2).shuffle(16).par_map(concurrency, |doc| doc.text);
        for expected in &expected {
            assert_eq!(&texts.next().await.unwrap().map_err(|error| error.to_string()), expected);
        }
        assert!(texts.next().await.is_none());
        let stats = texts.stats();
        let counts = |name| stats.stage(name).map(|stage| (stage.items(), stage.errors())).unwrap();
        assert_eq!(["docs", "parse", "par_map"].map(counts), [(140, 0), (140, 20), (140, 0)]);
    }
}

#[tokio::test]
async fn a_comment_or_a_code_fence_is_named_as_one() {
    let folder = Folder::new();
    let fenced = outcomes(jsonl::<Json>(folder.write("b", "```json\n{}\n"))).await;
    assert_says(fenced[0].as_ref().unwrap_err(), &["line 1", "Markdown code fence"]);
    let found = outcomes(jsonl::<Json>(folder.write("a", "// a\n# b\n{} /* c */\n"))).await;
    assert_eq!(found.len(), 3);
    found.into_iter().for_each(|line| assert_says(line.unwrap_err(), &["JSON has no comments"]));
}
