//! Random files, whole and damaged.

use batchline::SeededRng;
use batchline::data::{Record, Sparse, Tensor};
use batchline::reader::CtfOptions;

use crate::fixtures::Packing;
use crate::support::{open, records, schema};

fn pick<T: Copy>(rng: &mut SeededRng, choices: &[T]) -> T {
    choices[rng.below(choices.len())]
}

/// Appends a random number to a sample's text, and returns it.
fn number(rng: &mut SeededRng, text: &mut String) -> f64 {
    let value = (rng.uniform() - 0.5) * 10f64.powi(rng.below(60) as i32 - 30);
    let value = pick(rng, &[value, value.round()]);
    let forms = [format!("{value}"), format!("{value:+e}"), format!("{value:E}")];
    *text += &forms[rng.below(3)];
    *text += pick(rng, &[" ", "\t", "  "]);
    value
}

/// A sequence's lines, and what they stand for.
fn sequence(rng: &mut SeededRng, id: u64) -> (String, Record) {
    let (xs, ys) = (1 + rng.below(4), 1 + rng.below(4));
    let (mut text, mut dense) = (String::new(), vec![0.0; 2 * xs]);
    let (mut offsets, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
    for line in 0..xs.max(ys) {
        let mut parts = vec![pick(rng, &["", "|# a |# note ", "|z 1 2:3 "]).to_string()];
        if line < xs {
            let mut part = "|x ".to_string();
            (0..rng.below(3)).for_each(|at| dense[2 * line + at] = number(rng, &mut part));
            parts.push(part);
        }
        if line < ys {
            let mut part = "|y\t".to_string();
            for _ in 0..rng.below(4) {
                indices.push(rng.below(10));
                part += &format!("{}:", indices[values.len()]);
                values.push(number(rng, &mut part));
            }
            offsets.push(values.len());
            parts.push(part);
        }
        rng.shuffle(&mut parts);
        if line == 0 || rng.below(2) == 0 {
            text += &format!("{id}{}", pick(rng, &["", " "]));
        }
        text += &(parts.concat() + pick(rng, &["\n", "\r\n", "\n|# between\n"]));
    }
    let record = Record::new()
        .with("x", Tensor::new([xs, 2], dense).unwrap())
        .with("y", Sparse::new([ys, 10], offsets, indices, values).unwrap());
    (text, record)
}

fn file(rng: &mut SeededRng) -> (String, Vec<u64>, Vec<Record>) {
    let mut ids = Vec::from_iter(0..1 + rng.below(8) as u64);
    rng.shuffle(&mut ids);
    let (text, records) = ids.iter().map(|&id| sequence(rng, id)).collect();
    (text, ids, records)
}

#[test]
fn what_is_written_is_read_back() {
    for seed in 0..150 {
        let rng = &mut SeededRng::new(seed);
        let (text, ids, expected) = file(rng);
        let content = pick(rng, &Packing::ALL).pack(&text);
        let (ctf, _folder) = open(&CtfOptions::new(), &schema(), content).unwrap();
        assert!(ctf.lengths().eq(expected.iter().map(Record::longest)), "{text}");
        assert_eq!((ctf.ids().collect(), records(&ctf)), (ids, expected), "{text}");
    }
}

#[test]
fn a_damaged_file_is_refused_at_a_line_or_gives_records_that_fit() {
    let (mut refused, mut with_skips) = (0, 0);
    for seed in 0..1000 {
        let rng = &mut SeededRng::new(seed);
        let mut bytes = file(rng).0.into_bytes();
        for _ in 0..1 + rng.below(4) {
            let at = rng.below(bytes.len());
            let end = bytes.len().min(at + rng.below(3));
            bytes.splice(at..end, [pick(rng, b"||#: \t\r\n\n09.-exy\0\xff\xef")]);
        }
        bytes.truncate(pick(rng, &[usize::MAX, usize::MAX, bytes.len() / 2]));
        let options = CtfOptions::new().max_errors(pick(rng, &[0, 1, 99]));
        match open(&options.ignore_ids(seed % 9 == 0), &schema(), &bytes) {
            Ok((ctf, _folder)) => {
                let records = records(&ctf);
                assert!(ctf.lengths().eq(records.iter().map(Record::longest)), "seed {seed}");
                records.iter().for_each(|record| schema().check(record).unwrap());
                with_skips += usize::from(ctf.skipped() > 0);
            }
            Err(error) => {
                let lines = 1 + bytes.iter().filter(|byte| b"\r\n".contains(byte)).count() as u64;
                assert!((1..=lines).contains(&error.origin().unwrap().record()), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100 && with_skips > 100, "{refused} refused, {with_skips} with skips");
}
