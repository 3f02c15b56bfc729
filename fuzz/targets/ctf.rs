//! CTF: every sequence of a file that opens can be read, and has the length that was noted.
#![no_main]

use batchline::data::{ElementType, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::CtfOptions;
use batchline_fuzz::{file, read};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, text)) = bytes.split_last() else { return };
    let element = [ElementType::F32, ElementType::U8, ElementType::I64, ElementType::F16]
        [usize::from(choice & 3)];
    let streams = [
        StreamDescription::dense("id", element, [3]),
        StreamDescription::sparse("word", element, [10]),
    ];
    let options = CtfOptions::new()
        .max_errors(if choice & 4 == 0 { 0 } else { u64::MAX })
        .ignore_ids(choice & 8 > 0)
        .chunk_bytes(1 << (choice >> 4));
    let Ok(ctf) = options.open(file("data.ctf", text), &Schema::new(streams).unwrap()) else {
        return;
    };
    let noted = Vec::from_iter(ctf.lengths().take(100).map(Some));
    let (found, _) =
        read(sampler::sequential(noted.len()).fetch(ctf, 1).map(|record| record.longest()));
    assert_eq!(found, noted);
});
