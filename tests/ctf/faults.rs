//! Bad files: where they are refused, and what is left when faults are skipped.

use batchline::ErrorKind;
use batchline::data::{ElementType, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::CtfOptions;

use crate::common::{assert_says, failure};
use crate::fixtures::Folder;
use crate::support::{only_x, open, read, schema, shown};

fn allowing(errors: u64) -> CtfOptions {
    CtfOptions::new().max_errors(errors)
}

#[test]
fn each_fault_names_its_file_and_line_and_costs_only_its_sample_or_line() {
    let (no_x, no_y) = ("x[1 1, 3 3] y[1:1, 2:2, 3:3]", "x[1 1, 2 2, 3 3] y[1:1, 3:3]");
    let (neither, both) = ("x[1 1, 3 3] y[1:1, 3:3]", "x[1 1, 2 2, 3 3] y[1:1, 2:2, 3:3]");
    let cases = [
        ("|x 2 2 2 |y 2:2", "stream \"x\": there are more values than the dimension, 2", no_x),
        ("|x 2 2,0 |y 2:2", "\"2,0\" is not a number: CTF has spaces", no_x),
        ("|x 0:2 |y 2:2", "\"index:value\" is sparse", no_x),
        ("|x 2\r2 |y 2:2", "\"2\\r2\" is not a number", no_x),
        ("|x 2 2 |y 2:2 10:1", "stream \"y\": index 10 is not below the dimension, 10", no_y),
        ("|x 2 2 |y 2:2 99999999999999999999:1", "\"99999999999999999999:1\"", no_y),
        ("|x 2 2 |y 2", "\"2\" is not \"index:value\"", no_y),
        ("|x 2 2 |y -1:2", "\"-1:2\" is not \"index:value\"", no_y),
        ("|x 2 2 |y :2", "\":2\" is not \"index:value\"", no_y),
        ("|x 2 2 |y 2: 2", "\"\" is not a number", no_y),
        ("|x 2 2 |y 2::2", "\":2\" is not a number", no_y),
        ("|x 2 2 | y 2:2", "name must follow \"|\"", no_y),
        ("|x 2 2 |y 2:2 |", "name must follow \"|\"", both),
        ("|x 2 2 |y 2:2 |x 9 9", "stream \"x\": it comes twice on the line", both),
        ("", "the line is blank", neither),
        (" \t\r", "the line is blank", neither),
        ("7", "\"7\" has no \"|\"", neither),
        ("-7 |x 2 2 |y 2:2", "\"-7\" is not a sequence's id", neither),
        ("18446744073709551616 |x |y", "is not a sequence's id", neither),
    ];
    for (line, says, left) in cases {
        let text = format!("|# a title\n7 |x 1 1 |y 1:1\n{line}\n7 |x 3 3 |y 3:3\n");
        let error = read(&schema(), &text).unwrap_err();
        assert_says(&error, &["a.ctf, line 3: ", says]);
        let (ctf, _folder) = open(&allowing(1), &schema(), &text).unwrap();
        assert_eq!(shown(&ctf), [format!("7 {left}")], "{line}");
        assert!(
            matches!((ctf.skipped(), ctf.skipped_errors()), (1, [skipped]) if skipped.origin().unwrap().record() == 3)
        );
    }
}

#[test]
fn the_lines_of_a_reused_id_join_no_sequence() {
    let text = "1 |x 1\n2 |x 2\n1 |x 3\n|x 4\n3 |x 5\n";
    assert_says(read(&only_x(), text).unwrap_err(), &["a.ctf, line 3", "id 1 was used before"]);
    let (ctf, _folder) = open(&allowing(2), &only_x(), text).unwrap();
    assert_eq!(shown(&ctf), ["1 x[1]", "2 x[2]", "3 x[5]"]);
    assert_eq!(ctf.skipped(), 2);
}

#[test]
fn a_sequence_may_not_have_more_lines_than_its_longest_stream() {
    let text = "1 |x |y\n2 |x 1\n2 |y 1:1\n";
    let says = ["a.ctf, line 2", "sequence 2 has 2 lines", "longest stream has 1"];
    assert_says(read(&schema(), text).unwrap_err(), &says);
    let (ctf, _folder) = open(&allowing(1), &schema(), text).unwrap();
    assert_eq!((ctf.skipped(), &shown(&ctf)[1][..]), (1, "2 x[1 0] y[1:1]"));
}

#[test]
fn a_stream_that_a_whole_sequence_lacks_cannot_be_skipped() {
    let cases = [
        ("1 |x |y\n2 |x\n2 |x |Y\n3 |x |y\n", "2 has no stream \"y\" (the file also has: \"Y\")"),
        ("|x |y\n|y\n", "1 has no stream \"x\""),
        ("1 |x |y\n2 |# nothing\n", "2 has no stream \"x\""),
    ];
    for (text, says) in cases {
        let error = open(&allowing(99), &schema(), text).err().unwrap();
        assert!(error.is_fatal());
        assert_says(error, &["a.ctf, line 2", says]);
    }
}

#[test]
fn a_sequence_goes_with_the_last_sample_of_a_stream() {
    let text = "|x 1 |y\n|x 2 |y bad\n|x 3 |y\n";
    let (ctf, _folder) = open(&allowing(1), &schema(), text).unwrap();
    assert_eq!(shown(&ctf), ["0 x[1 0] y[]", "2 x[3 0] y[]"]);
}

#[test]
fn the_budget_counts_each_bad_sample_over_all_the_files() {
    let folder = Folder::new();
    folder.write("a.ctf", "|x bad |y bad\n".repeat(60));
    folder.write("b.ctf", "|x |y\n\n");
    let error = allowing(120).open(folder.path(), &schema()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooManyErrors);
    assert_says(error, &["b.ctf, line 2", "more than 120 errors", "blank"]);
    let ctf = allowing(121).open(folder.path(), &schema()).unwrap();
    assert_eq!((ctf.len(), ctf.skipped(), ctf.skipped_errors().len()), (1, 121, 100));
}

#[test]
fn a_message_quotes_little_and_cannot_drive_a_terminal() {
    let error = read(&only_x(), format!("|x \x1b[2J{}\n", "é".repeat(9999))).unwrap_err();
    assert_says(&error, &["\\u{1b}[2Jéé", "...\" is not a number"]);
    assert!(error.to_string().matches('é').count() < 40);
}

#[tokio::test]
async fn a_dimension_too_large_for_memory_is_an_error() {
    let huge = StreamDescription::dense("x", ElementType::F64, [usize::MAX / 2]);
    let (ctf, _folder) = open(&allowing(0), &Schema::new([huge]).unwrap(), "|x 1\n").unwrap();
    assert_says(failure(ctf.timeline().read(ctf, 1)).await, &["no room"]);
}
