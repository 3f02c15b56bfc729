//! What a good file means.

use batchline::data::ElementType::{F32, F64, U8};
use batchline::data::{Element, Record, Schema, Sparse, StreamDescription, Tensor};
use batchline::reader::CtfOptions;

use crate::common::assert_says;
use crate::support::{only_x, open, read, records, schema, shown};

#[test]
fn spacing_order_comments_and_other_streams_change_nothing() {
    let lines = [
        "7 |x 1 2 |y 3:4",
        "7|x 1 2|y 3:4",
        " \t007\t|y\t3:4  |x \t1\t\t2 \t",
        "7 |# note |x 1 2 |#|y 3:4 |# the end",
        "7 |# a bar, |# and |#x 9 9 |x 1 2 |y 3:4",
        "7 |z 1 2 3 |x 1 2 |xx 5:6 |X words |y 03:4 |z",
        "|# a title\n7 |x 1 2 |y 3:4\n|# a footer",
        "7 |z 1\n7 |x 1 2 |y 3:4\n7 |# more\n|z 2",
    ];
    for line in lines {
        assert_eq!(read(&schema(), format!("{line}\n")).unwrap(), ["7 x[1 2] y[3:4]"], "{line}");
    }
    let latin_1 = b"7 |x 1 2 |y 3:4 |# caf\xe9\n";
    assert_eq!(read(&schema(), latin_1).unwrap(), ["7 x[1 2] y[3:4]"]);
}

#[test]
fn short_dense_samples_are_padded_and_sparse_ones_stay_as_written() {
    let found = read(&schema(), "0 |x |y\n|x 1 |y 9:1 0:0 9:2\n|x 2 3 |y \n|x 4\n").unwrap();
    assert_eq!(found, ["0 x[0 0, 1 0, 2 3, 4 0] y[, 9:1 0:0 9:2, ]"]);
}

#[test]
fn consecutive_lines_with_one_id_or_none_are_one_sequence() {
    let cases: [(&str, &[&str]); 6] = [
        ("5 |x 1\n5 |x 2\n|x 3\n2 |x 4\n|x 5\n2 |x 6\n", &["5 x[1, 2, 3]", "2 x[4, 5, 6]"]),
        ("18446744073709551615 |x 1\n0 |x 2\n", &["18446744073709551615 x[1]", "0 x[2]"]),
        // An id counts even if only a comment follows it.
        ("5 |x 1\n6 |# next\n|x 2\n", &["5 x[1]", "6 x[2]"]),
        ("5 |# first\n|x 1\n|x 2\n", &["5 x[1, 2]"]),
        ("|x 1\n5 |x 2\n5 |# none\n5 |x 3\n|x 4\n", &["0 x[1]", "1 x[2]", "2 x[3]", "3 x[4]"]),
        ("", &[]),
    ];
    for (text, expected) in cases {
        assert_eq!(read(&only_x(), text).unwrap(), expected, "{text}");
    }
}

#[test]
fn without_ids_every_line_is_a_sequence_and_ids_may_repeat() {
    let options = CtfOptions::new().ignore_ids(true);
    let (ctf, _folder) = open(&options, &only_x(), "5 |x 1\n5 |x 2\n6 |x 3\n5 |x 4\n").unwrap();
    assert_eq!(shown(&ctf), ["0 x[1]", "1 x[2]", "2 x[3]", "3 x[4]"]);
}

fn number<E: Element>(word: &str) -> batchline::Result<E> {
    let schema = Schema::new([StreamDescription::dense("x", E::TYPE, [])])?;
    let (ctf, _folder) = open(&CtfOptions::new(), &schema, format!("|x {word}\n"))?;
    Ok(records(&ctf)[0]["x"].values()?[0])
}

#[test]
fn numbers_are_those_of_the_grammar_and_no_others() {
    let good = ["20", "+20", "020", "20.", "20.00", "2e1", "2E+001", "200.0e-1", "0.2e2"];
    for word in good {
        assert_eq!((number(word).unwrap(), number(word).unwrap()), (20f64, 20u8), "{word}");
    }
    assert_eq!(number::<f64>("-1.5e-3").unwrap(), -0.0015);
    let bad = ". .5 -.5 + - --1 1.e5 1e 1e+ e5 1e1.5 1.2.3 1- 1,5 1_0 0x1 1f 2#0 inf nan ١ −1";
    for word in bad.split(' ') {
        assert_says(number::<f64>(word).unwrap_err(), &[&format!("\"{word}\" is not a number")]);
    }
}

#[test]
fn a_number_is_read_in_its_own_type_or_refused() {
    assert_eq!(number::<u64>("18446744073709551615").unwrap(), u64::MAX);
    assert_eq!(number::<i64>("-9007199254740993").unwrap(), -9_007_199_254_740_993);
    assert_eq!(number::<u8>("-0").unwrap(), 0);
    // Through an `f64` this would land half-way, and round down to 1.
    assert_eq!(number::<f32>("1.00000005960464477539062501").unwrap(), 1.0 + f32::EPSILON);
    let refused = [
        number::<u8>("256").err(),
        number::<u8>("-1").err(),
        number::<u8>("1.5").err(),
        number::<i64>("9007199254740993.0").err(),
        number::<i64>("-9223372036854775809").err(),
        number::<f32>("1e39").err(),
        number::<f64>("-1e999").err(),
    ];
    for error in refused {
        assert_says(error.unwrap(), &["line 1", "does not fit in"]);
    }
}

#[test]
fn records_have_the_names_types_and_shapes_of_the_schema() {
    let image = StreamDescription::dense("the image", U8, [2, 2]);
    let schema = Schema::new([image, StreamDescription::sparse("a", F32, [2, 3])]).unwrap();
    let options = CtfOptions::new().alias("the image", "a").alias("a", "b");
    let (ctf, _folder) = open(&options, &schema, "|b 5:0.5 |a 1 2 3\n").unwrap();
    let expected = Record::new()
        .with("the image", Tensor::new([1, 2, 2], vec![1u8, 2, 3, 0]).unwrap())
        .with("a", Sparse::new([1, 2, 3], vec![0, 1], vec![5], vec![0.5f32]).unwrap());
    assert_eq!((ctf.schema(), records(&ctf)), (&schema, vec![expected]));
}

#[test]
fn a_length_is_that_of_the_longest_stream_unless_one_is_named() {
    let text = "0 |x |y\n|x\n|x\n1 |x |y\n|y\n";
    let new = CtfOptions::new;
    let cases =
        [(new(), [3, 2]), (new().length_from("x"), [3, 1]), (new().length_from("y"), [1, 2])];
    for (options, expected) in cases {
        let (ctf, _folder) = open(&options, &schema(), text).unwrap();
        assert_eq!(Vec::from_iter(ctf.lengths()), expected);
        assert_eq!(shown(&ctf), ["0 x[0 0, 0 0, 0 0] y[]", "1 x[0 0] y[, ]"]);
    }
}

#[test]
fn options_that_cannot_work_are_refused_before_the_files_are_looked_for() {
    let (new, x) = (CtfOptions::new, StreamDescription::dense("x", F64, [1]));
    let of = |stream| Schema::new([stream]).unwrap();
    let cases = [
        (new().alias("z", "a"), schema(), "no stream \"z\""),
        (new().length_from("z"), schema(), "no stream \"z\""),
        (new().alias("x", "y"), schema(), "two streams are to be read from \"y\""),
        (new().alias("x", "a b"), schema(), "the name \"a b\""),
        (new().alias("x", "#a"), schema(), "the name \"#a\""),
        (new().alias("x", ""), schema(), "the name \"\""),
        (new().chunk_bytes(0), schema(), "chunk is 0"),
        (new(), of(x.clone().with_element_type(None)), "fixed type and shape"),
        (new(), of(x.clone().with_sample_shape(None)), "fixed type and shape"),
        (new(), of(x.with_sample_shape(vec![2, 0])), "have no values"),
        (new(), schema(), "missing.ctf"),
    ];
    for (options, schema, says) in cases {
        assert_says(options.open("missing.ctf", &schema).unwrap_err(), &[says]);
    }
}
