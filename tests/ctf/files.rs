//! Encodings, compression, several files, and files that change.

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};
use batchline::testing;

use crate::common::{assert_says, checkpoint_after, failure};
use crate::fixtures::{BLOCK, Folder, Packing, gzip, utf16};
use crate::support::{only_x, read, schema, shown};

/// The text as different programs would save it, each in every kind of compression.
fn forms(text: &str) -> impl Iterator<Item = Vec<u8>> {
    let crlf = text.replace('\n', "\r\n");
    let plain = [
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        format!("\u{feff}{crlf}").into(),
        utf16(&crlf, u16::to_le_bytes),
        utf16(text, u16::to_be_bytes),
    ];
    plain.into_iter().flat_map(|bytes: Vec<u8>| Packing::ALL.map(|packing| packing.pack(&bytes)))
}

#[test]
fn every_form_of_a_file_gives_the_same_sequences() {
    for form in forms("4 |x 1 2 |y 3:4 |# é\n|x 5\n9 |y |x 6\n") {
        assert_eq!(read(&schema(), form).unwrap(), ["4 x[1 2, 5 0] y[3:4]", "9 x[6 0] y[]"]);
    }
}

#[test]
fn lines_between_sequences_are_in_none_of_them_in_every_form() {
    for form in forms("|# top\n|x 1\n7 |# an id alone\n\u{feff}\u{feff}|x 2\n|# end\n") {
        assert_eq!(read(&only_x(), form).unwrap(), ["0 x[1]", "1 x[2]"]);
    }
}

#[test]
fn a_line_over_the_limit_is_named_inside_a_sequence_and_cannot_be_skipped() {
    let folder = Folder::new();
    for form in forms("1 |x 1\n2 |x 2\n2 |x 3\n2 |x 1234567\n3 |x 4\n") {
        let files = Files::from(folder.write("a.ctf", form)).max_record_bytes(9);
        let error = CtfOptions::new().max_errors(9).open(files, &only_x()).unwrap_err();
        assert_says(error, &["a.ctf, line 4", "longer than 9 bytes"]);
    }
}

#[test]
fn every_form_of_a_file_has_its_fault_on_the_same_line() {
    for form in forms("|x 1\n|# note\n\n|x 2\n") {
        assert_says(read(&only_x(), form).unwrap_err(), &["a.ctf, line 3", "blank"]);
    }
}

#[test]
fn the_first_line_may_be_longer_than_a_block_whatever_its_ending() {
    for ending in ["\n", "\r\n", "\r"] {
        for len in [BLOCK - 1, BLOCK, 2 * BLOCK] {
            let text = format!("|x 1 |#{}{ending}|x 2{ending}", "-".repeat(len - 7));
            assert_eq!(read(&only_x(), text).unwrap(), ["0 x[1]", "1 x[2]"], "{ending:?} {len}");
        }
    }
}

#[test]
fn the_limit_on_a_line_is_exact_in_every_form() {
    let folder = Folder::new();
    for form in forms("|x 123456\n|x 1234567\n") {
        let files = Files::from(folder.write("a.ctf", form));
        let open = |limit| Ctf::open(files.clone().max_record_bytes(limit), &only_x());
        assert_eq!(shown(&open(10).unwrap()), ["0 x[123456]", "1 x[1234567]"]);
        assert_says(open(9).unwrap_err(), &["a.ctf, line 2", "longer than 9 bytes"]);
        assert_says(open(1).unwrap_err(), &["a.ctf, line 1", "max_record_bytes"]);
    }
}

#[tokio::test]
async fn each_file_has_its_own_ids_and_ends_its_last_sequence() {
    let folder = Folder::new();
    folder.write("0.ctf", "1 |x 1\n2 |x 2");
    folder.write("1.ctf.gz", gzip(b"2 |x 3\n1 |x 4\n1 |x 5"));
    folder.write("2.ctf", "");
    folder.write("3.ctf", "|x 6\n\u{feff}|x 7\n");
    folder.write("4.ctf", utf16("1 |x 8\n", u16::to_le_bytes));
    let ctf = Ctf::open(folder.join("*.ctf*"), &only_x()).unwrap();
    let expected = ["1 x[1]", "2 x[2]", "2 x[3]", "1 x[4, 5]", "0 x[6]", "1 x[7]", "1 x[8]"];
    assert_eq!(shown(&ctf), expected);
    for index in [7, usize::MAX] {
        assert_says(ctf.get(index).await.unwrap_err(), &[&index.to_string()]);
    }
    testing::check_dataset(ctf).await.unwrap();
}

#[test]
fn a_compressed_file_that_was_cut_short_is_refused() {
    for packing in [Packing::Gzip, Packing::Zstd] {
        let packed = packing.pack("|x 1\n".repeat(100));
        assert_says(read(&only_x(), &packed[..packed.len() - 3]).unwrap_err(), &["a.ctf"]);
    }
}

const BEFORE: &str = "0 |x 1 |y 1:1\n0 |x 2 |y 2:2\n";

#[tokio::test]
async fn a_file_that_changes_under_the_reader_ends_the_stream() {
    let edits = [("0 |x 2", "1 |x 2 2"), ("|y 2:2", ""), ("2:2", "2;2"), ("2:2", "2:3")];
    for edit in edits.map(Some).into_iter().chain([None]) {
        let folder = Folder::new();
        let path = folder.write("a.ctf", BEFORE);
        let ctf = Ctf::open(&path, &schema()).unwrap();
        match edit {
            Some((from, to)) => std::fs::write(path, BEFORE.replace(from, to)).unwrap(),
            None => std::fs::remove_file(path).unwrap(),
        }
        let error = failure(ctf.timeline().read(ctf, 9).skip_errors(9)).await;
        assert_eq!(error.kind(), ErrorKind::Environment);
        assert_says(error, &["a.ctf", edit.map_or("os error 2", |_| "the file changed")]);
    }
}

#[tokio::test]
async fn a_checkpoint_follows_a_file_that_moved_but_not_one_that_was_edited() {
    let folder = Folder::new();
    let steps = |name, text: &str| {
        let ctf = Ctf::open(folder.write(name, text), &schema()).unwrap();
        ctf.timeline().epochs(2).read(ctf, 9)
    };
    let saved = checkpoint_after(steps("a.ctf", BEFORE), 1).await;
    let mut moved = steps("moved/a.ctf", BEFORE).resume(saved.clone());
    assert_eq!(moved.try_next().await.unwrap().unwrap().positions(), 2..4);
    let edited = steps("a.ctf", &BEFORE.replace("2:2", "2:3")).resume(saved);
    assert_eq!(failure(edited).await.kind(), ErrorKind::Checkpoint);
}
