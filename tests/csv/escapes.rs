//! Backslash escapes, as Spark, R and databases write them.

use batchline::SeededRng;
use batchline::prelude::*;
use batchline::reader::csv;
use batchline::testing::uniform;

use crate::advice::assert_advises;
use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::fixtures::{Folder, gzip};
use crate::support::{PLAIN, Settings, read, shown};

const SPARK: &str = "part-00000-315c91c9-8c41-4f36-beb1-450bb6368fca-c000.csv";
const BACKSLASH: Settings = |files| files.csv_escape('\\');

/// Spark quotes a cell only if it must, and escapes only inside quotes.
fn as_spark_writes(cell: &str) -> String {
    match cell.contains([',', '"', '\n']) {
        true => format!("\"{}\"", cell.replace('\\', "\\\\").replace('"', "\\\"")),
        false => cell.into(),
    }
}

fn random_rows(seed: u64, count: usize) -> Vec<(usize, String)> {
    let (parts, mut rng) = (["x", "é", "\"", "\"", "\\", ",", "\n"], SeededRng::new(seed));
    let mut text =
        || String::from_iter((0..=uniform(5, &mut rng)).map(|_| parts[uniform(7, &mut rng)]));
    (0..count).map(|id| (id, text())).collect()
}

fn table(rows: &[(usize, String)]) -> String {
    let lines = rows.iter().map(|(id, text)| format!("{id},{}\n", as_spark_writes(text)));
    format!("id,text\n{}", String::from_iter(lines))
}

#[tokio::test]
async fn what_spark_writes_is_read_with_the_option_and_is_never_misread_without() {
    for seed in 0..400 {
        let rows = random_rows(seed, 1 + seed as usize % 4);
        let expected = Vec::from_iter(rows.iter().cloned().map(Ok));
        let content = table(&rows);
        assert_eq!(read(SPARK, &content, BACKSLASH).await, expected, "{content:?}");
        // Only the name shows that a doubled backslash is one.
        let plain = (!content.contains("\\\\")).then_some("a.csv");
        for name in plain.into_iter().chain([SPARK]) {
            let found = read::<(usize, String)>(name, &content, PLAIN).await;
            let right = found.iter().take_while(|row| row.is_ok()).count();
            assert_eq!(found[..right], expected[..right], "{name}: {content:?}");
            match found.get(right) {
                Some(Err(message)) => {
                    assert!(message.contains("csv_escape"), "{content:?}: {message}")
                }
                _ => assert_eq!(right, rows.len()),
            }
        }
    }
}

#[tokio::test]
async fn an_escape_far_below_the_top_is_noticed() {
    let top = String::from_iter((0..200).map(|id| format!("{id},x\n")));
    for cell in ["a 27\" screen", "say \"no\"", "27\"\nwide", "27\", wide"] {
        let content = format!("id,text\n{top}200,{}\n201,x\n", as_spark_writes(cell));
        let found = read::<(u8, String)>("a.csv", content, PLAIN).await;
        assert_says(found[200].as_ref().unwrap_err(), &["line 202", "csv_escape"]);
        assert!(!found[200].as_ref().unwrap_err().contains("csv_quotes(false)"));
    }
}

#[tokio::test]
async fn the_advice_fits_the_writer() {
    let cases: [(&str, &[&str], &str); _] = [
        (
            "\"a\" \"b\"\n\"1\" \"x \\\"y\\\"\" 2\n\"2\" \"z\" 3\n",
            &["csv_escape('\\\\')"],
            "f0=1 a=x \"y\" b=2 / f0=2 a=z b=3",
        ),
        ("a,b\n1,x\n2,y\\, z\n", &["csv_escape('\\\\') csv_quotes(false)"], "a=1 b=x / a=2 b=y, z"),
        // pandas, with `escapechar` and `doublequote=False`.
        ("a,b\n1,27\\\"\n2,c:\\\\x\n", &["csv_escape('\\\\')"], "a=1 b=27\" / a=2 b=c:\\x"),
        ("a\tb\n1\t\"x\" said \\\"y\n", &["csv_quotes(false)"], "a=1 b=\"x\" said \\\"y"),
    ];
    for (content, advice, expected) in cases {
        assert_advises("a.csv", content, advice, expected).await;
    }
    let message = shown("a.csv", "a,b\n1,x\n2,y\\, z\n", BACKSLASH).await;
    assert_says(message, &["line 3", "csv_quotes(false)"]);
    let content = "a,b\n1,\"x\\\\y, z\"\n";
    assert_advises(SPARK, content, &["csv_escape('\\\\')"], "a=1 b=x\\y, z").await;
    assert_advises(SPARK, content, &["csv_escape('\"')"], "a=1 b=x\\\\y, z").await;
}

#[tokio::test]
async fn backslashes_are_text_in_standard_csv() {
    let top = String::from_iter((0..200).map(|id| format!("{id},x\n")));
    for cell in ["C:\\data\\", "{\"a\": \"say \\\"hi\\\"\"}", "x \\\\ y", "\\\\server\\a, b"] {
        for top in ["", &top] {
            let content = format!("id,text\n{top}7,\"{}\"\n8,\"y\"\n", cell.replace('"', "\"\""));
            let mut rows = read::<(u8, String)>("a.csv", content, PLAIN).await;
            assert_eq!(rows.split_off(rows.len() - 2), [Ok((7, cell.into())), Ok((8, "y".into()))]);
        }
    }
}

#[tokio::test]
async fn an_escape_is_text_unless_it_has_something_to_escape() {
    let cases: [(&str, Settings, &str); _] = [
        ("a,b\nC:\\dir\\,\"\\n \"\"x\"\"\"\n", BACKSLASH, "a=C:\\dir\\ b=\\n \"x\""),
        ("a,b\n27\\\" \\\\,\"\"\n", BACKSLASH, "a=27\" \\ b="),
        ("a,b\nx\\\ny\\\\,\\N\n", |f| BACKSLASH(f).csv_quotes(false), "a=x\ny\\ b=\\N"),
        ("a,b\n1,\"27\"\"\"\n2,c:\\\\x\n", BACKSLASH, "a=1 b=27\" / a=2 b=c:\\x"),
        ("a,b\n1,\"x^\"^^\"\n", |f| f.csv_escape('^'), "a=1 b=x\"^"),
    ];
    for (content, settings, expected) in cases {
        assert_eq!(shown("a.csv", content, settings).await, expected, "{content:?}");
    }
    for escape in ['é', '\n', ';'] {
        let message = shown("a.csv", "a\n", |f| f.csv_delimiter(';').csv_escape(escape)).await;
        assert_says(message, &["the escape character"]);
    }
}

#[tokio::test]
async fn escapes_may_straddle_pieces_and_are_part_of_a_checkpoint() {
    let (folder, rows) = (Folder::new(), random_rows(1, 7000));
    let content = table(&rows).into_bytes();
    let (top, rest) = content.split_at(66_000);
    let members = [top].into_iter().chain(rest.chunks(1)).take(1500).flat_map(gzip);
    let path = folder.write("a.csv", Vec::from_iter(members.chain(gzip(&rest[1499..]))));
    let escaped = || csv::<(usize, String)>(BACKSLASH(Files::from(&path)));
    assert_eq!(all(escaped()).await, rows);
    let saved = checkpoint_after(escaped(), 6900).await;
    assert_eq!(all(escaped().resume(saved.clone())).await, rows[6900..]);
    assert_says(failure(csv::<(usize, String)>(&path).resume(saved)).await, &["escape U+005C"]);
}
