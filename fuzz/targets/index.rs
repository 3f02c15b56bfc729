//! Indexes: the stored ones with bytes changed, added and removed, under a checksum that is right.
#![no_main]

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use batchline::prelude::*;
use batchline::reader::{IndexFormat, Indexed, Value};
use batchline_fuzz::{file, fixtures, read};

const FILES: [(&str, IndexFormat); 3] = [
    ("0.jsonl", IndexFormat::Jsonl),
    ("ids.tar", IndexFormat::WebDataset),
    ("ids.tfrecord", IndexFormat::TfRecord),
];

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u16, u8, Vec<u8>)>)| {
    let (name, format) = FILES[usize::from(input.0) % FILES.len()];
    let data = file(name, &fs::read(fixtures().join("data").join(name)).unwrap());
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    File::options().write(true).open(&data).unwrap().set_modified(time).unwrap();

    let mut index = fs::read(fixtures().join(format!("indexes/{name}.index"))).unwrap();
    index.truncate(index.len() - 4);
    for (at, removed, added) in input.1 {
        let at = usize::from(at) % (index.len() + 1);
        let removed = if removed < 128 { added.len() } else { usize::from(removed - 128) };
        index.splice(at..index.len().min(at + removed), added);
    }
    let mut crc = flate2::Crc::new();
    crc.update(&index);
    index.extend(crc.sum().to_le_bytes());
    file(&format!(".{name}.batchline-index"), &index);

    let rows = Indexed::<Value>::open(data, format).unwrap();
    assert_eq!(rows.lengths().len(), rows.len());
    read(sampler::sequential(rows.len()).fetch(rows, 1));
});
