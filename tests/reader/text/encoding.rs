//! Text in an encoding that the user names.

use batchline::prelude::*;
use batchline::reader::{IndexFormat, Indexed, Json, csv};
use batchline::testing::check_pipeline;

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::fixtures::{BLOCK, Folder, Packing, utf16};

#[tokio::test]
async fn every_text_format_is_decoded_before_it_is_cut() {
    let folder = Folder::new();
    // In Shift JIS, the second bytes of these two characters are a backslash and a bar.
    let cases: [(&str, &[u8], &str); _] = [
        ("Windows-1252", b"it\x92s 5 \x80", "it’s 5 €"),
        ("latin1", b"caf\xe9", "café"),
        ("shift_jis", b"\x83\x7c\x83\x5c", "ポソ"),
        ("gbk", b"\xd6\xd0\xce\xc4", "中文"),
        ("utf-8", "é".as_bytes(), "é"),
    ];
    for (label, bytes, text) in cases {
        for packing in [Packing::Plain, Packing::GzipMembers] {
            let file = |before: &str, after: &str| {
                let content = [before.as_bytes(), bytes, after.as_bytes()].concat();
                Files::from(folder.write("a", packing.pack(content))).encoding(label)
            };
            assert_eq!(all(lines(file("", "\r\n"))).await, [text]);
            assert_eq!(all(jsonl::<String>(file("\"", "\"\n"))).await, [text]);
            assert_eq!(all(jsonl::<String>(file("[\n\"", "\"\n]"))).await, [text]);
            assert_eq!(all(csv::<(String, u8)>(file("a|b\n", "|1\n"))).await, [(text.into(), 1)]);
        }
    }
}

#[tokio::test]
async fn a_byte_order_mark_overrides_the_label_and_utf16_needs_none_with_one() {
    let (folder, wide) = (Folder::new(), utf16("é\n", u16::to_le_bytes));
    let cases = [("latin1", "\u{feff}é\n".as_bytes()), ("latin1", &wide), ("utf-16le", &wide[2..])];
    for (label, content) in cases {
        assert_eq!(
            all(lines(Files::from(folder.write("a", content)).encoding(label))).await,
            ["é"]
        );
    }
}

#[tokio::test]
async fn text_that_does_not_fit_its_encoding_spoils_only_its_line_and_names_the_option() {
    let folder = Folder::new();
    let path = folder.write("a.txt", b"a\n\x83\nb\n");
    for files in [Files::from(&path), Files::from(&path).encoding("shift_jis")] {
        let found = outcomes(lines(files)).await;
        assert_eq!((found.len(), &found[2]), (3, &Ok("b".into())));
        assert_says(found[1].as_ref().unwrap_err(), &["a.txt, line 2", "`Files::encoding`"]);
    }
    for label in ["klingon", "iso-2022-kr", ""] {
        assert_says(failure(lines(Files::from(&path).encoding(label))).await, &["WHATWG label"]);
    }
}

#[tokio::test]
async fn decoded_files_resume_and_are_shared_by_lanes() {
    let folder = Folder::new();
    // Each byte becomes three, so that no offset in the text is one in the file.
    let line = |id: u8| [vec![b'0' + id], vec![0x80; BLOCK / 4], vec![b'\n']].concat();
    let path = folder.write("a.txt", Vec::from_iter((0..9).flat_map(line)));
    let files = |label| Files::from(&path).encoding(label).min_split_bytes(1);
    let ids = |label| lines(files(label)).map(|line| (line.as_bytes()[0] - b'0', line.len()));
    let expected = Vec::from_iter((0..9).map(|id| (id, 1 + 3 * BLOCK / 4)));
    assert_eq!(all(ids("cp1252").lanes(Lanes::uneven(3))).await, expected);
    check_pipeline(ids("cp1252")).await.unwrap();
    let saved = checkpoint_after(ids("cp1252"), 7).await;
    assert_eq!(all(ids("latin1").resume(saved.clone())).await, expected[7..]);
    assert_says(failure(ids("gbk").resume(saved)).await, &["windows-1252", "GBK"]);
}

#[tokio::test]
async fn an_index_is_refused_even_if_it_was_made_with_no_encoding() {
    let folder = Folder::new();
    let path = folder.write("a.jsonl", "\"é\"\n");
    let open =
        |label| Indexed::<Json>::open(Files::from(&path).encoding(label), IndexFormat::Jsonl);
    assert_says(open("latin1").unwrap_err(), &["a.jsonl", "store it as UTF-8"]);
    assert_eq!(open("utf8").unwrap().get(0).await.unwrap(), "é");
    assert_says(open("latin1").unwrap().get(0).await.unwrap_err(), &["store it as UTF-8"]);
}
