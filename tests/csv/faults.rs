//! Bad rows, damaged files and bad options.

use batchline::SeededRng;
use batchline::reader::Value;
use batchline::testing::uniform;

use crate::common::assert_says;
use crate::fixtures::{gzip, zstd};
use crate::support::{PLAIN, Settings, read, shown};

#[tokio::test]
async fn a_bad_row_names_its_first_line_and_leaves_the_others_alone() {
    let cases: [(&[u8], &str); _] = [
        (b"1", "has 1 cell between ',', and the first has 2"),
        (b"1,\"\n\",3", "has 3 cells"),
        (b"1,\"x\" y", "cell 2 goes on after its closing quote"),
        (b"1,\"x \\\"y\\\" z\"", "cell 2 goes on after its closing quote"),
        (b"1,caf\xe9", "(0xe9) is not UTF-8"),
        (b"1,\0", "NUL"),
        (b"b,a", "the names of the columns"),
    ];
    for (row, cause) in cases {
        for last in ["", "\n5,z\n"] {
            let content = [b"a,b\n0,\"x\ny\"\n\n", row, last.as_bytes()].concat();
            let mut found = read::<(u8, String)>("a.csv", content, PLAIN).await.into_iter();
            assert_eq!(found.next(), Some(Ok((0, "x\ny".into()))), "{cause}");
            assert_says(found.next().unwrap().unwrap_err(), &["a.csv, line 5", cause]);
            assert_eq!(found.next(), (!last.is_empty()).then(|| Ok((5, "z".into()))));
        }
    }
}

#[tokio::test]
async fn a_bad_row_does_not_make_a_title_the_header() {
    for title in ["Our table,\n", "Our table\n\n"] {
        let found = shown("a.csv", format!("{title}a,b\n1,2\nbad\n3,4\n"), PLAIN).await;
        assert_says(found, &["a=1 b=2 / ", "has 1 cell", " / a=3 b=4"]);
    }
}

#[tokio::test]
async fn what_stops_a_file_is_named() {
    let small: Settings = |f| f.max_record_bytes(8);
    let cases: [(&str, Settings, &[&str]); _] = [
        ("a,b\n1,2\n3,\"x\n4,y\n", PLAIN, &["a=1 b=2 / ", "a.csv, line 3", "never closed"]),
        ("a,b\n1,234567\n1,2345678\n", small, &["b=234567 / ", "line 3", "max_record_bytes"]),
        ("a,b\n1,\"2\n3,4\n5,6\n7,8\n", small, &["line 2", "a quote that is left open"]),
        ("\n\"a\"x,b\n1,2\n", PLAIN, &["a.csv, line 2", "csv_quotes(false)"]),
        ("a,b\n1,2\n", |f| f.columns(["c"]), &["a.csv", "columns c", "the file has: a, b"]),
        ("a,b\n", |f| f.csv_delimiter('é'), &["must be ASCII"]),
        ("a,b\n", |f| f.csv_delimiter('"'), &["no quote"]),
        ("a,b\n", |f| f.columns([""; 0]), &["the number of columns"]),
    ];
    for (content, settings, parts) in cases {
        assert_says(shown("a.csv", content, settings).await, parts);
    }
}

#[tokio::test]
async fn a_compressed_file_that_is_cut_is_never_a_short_read() {
    let text = b"a,b\n1,\"x\ny\"\n2,z\n";
    for packed in [gzip(text), zstd(text)] {
        for len in 4..packed.len() {
            let found = read::<Value>("cut.csv", &packed[..len], PLAIN).await;
            assert_says(found.last().unwrap().as_ref().unwrap_err(), &["cut.csv"]);
        }
    }
}

#[tokio::test]
async fn any_jumble_gives_rows_or_errors_that_name_the_file() {
    let parts =
        [",", ";", "\t", "\"", "\n", "\n", "\r", " ", "a", "1", "é", "# ", "sep=", "\u{feff}"];
    let settings: [Settings; _] = [
        PLAIN,
        |f| f.csv_header(false).keep_blank_lines(true),
        |f| f.csv_skip_lines(1).max_record_bytes(4),
        |f| f.csv_delimiter(' ').csv_quotes(false),
    ];
    let mut rng = SeededRng::new(1);
    for case in 0..1000 {
        let text: String = (0..case % 37).map(|_| parts[uniform(parts.len(), &mut rng)]).collect();
        let found = read::<Value>("a.csv", &text, settings[case % 4]).await;
        assert!(found.len() <= text.len(), "{text:?}");
        for message in found.into_iter().filter_map(Result::err) {
            assert!(
                message.contains("a.csv, line") && !message.contains("panic"),
                "{text:?}: {message}"
            );
        }
    }
}

#[tokio::test]
async fn a_long_row_with_no_quote_costs_only_itself() {
    for (len, last) in [(200, "3,4\n"), (700_000, "3,4"), (700_000, "")] {
        let text = format!("a,b\n1,2\n1,{}\n{last}", "x".repeat(len));
        let settings =
            |files: batchline::reader::Files| files.csv_delimiter(',').max_record_bytes(100);
        let rows = read::<(u8, u8)>("a.csv", text.trim_end(), settings).await;
        assert_says(rows[1].as_ref().unwrap_err(), &["line 3", "max_record_bytes"]);
        let good = Vec::from_iter(rows.iter().flatten().copied());
        assert_eq!(
            (rows.len() - good.len(), &good[..]),
            (1, &[(1, 2), (3, 4)][..1 + last.len().min(1)])
        );
    }
}
