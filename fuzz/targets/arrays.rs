//! IDX and NPY: a file that opens by index has the same rows as a stream.
#![no_main]

use batchline::prelude::*;
use batchline::reader::{ArrayRow, Arrays, Value, arrays};
use batchline_fuzz::{file, read, read_and_resume};

fn shown(row: ArrayRow) -> String {
    format!("{:?} {:?}", row.to_tensor().ok(), row.parse::<Value>().ok())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = file("array", bytes);
    let streamed = read_and_resume(arrays(&path).map(shown).take(100));
    if let Ok(rows) = Arrays::open(&path) {
        let (indexed, _) = read(sampler::sequential(rows.len().min(100)).fetch(rows, 1).map(shown));
        assert_eq!(indexed, streamed);
    }
});
