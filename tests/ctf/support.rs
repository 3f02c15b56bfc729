//! A small schema, and a short way to write down what was read.

use batchline::data::{ElementType, Record, Samples, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};

use crate::fixtures::Folder;

/// `x` is dense with 2 values, and `y` is sparse with 10.
pub fn schema() -> Schema {
    let x = StreamDescription::dense("x", ElementType::F64, [2]);
    Schema::new([x, StreamDescription::sparse("y", ElementType::F64, [10])]).unwrap()
}

pub fn only_x() -> Schema {
    Schema::new([StreamDescription::dense("x", ElementType::F64, [])]).unwrap()
}

pub fn records(ctf: &Ctf) -> Vec<Record> {
    let records = sampler::sequential(ctf.len()).fetch(ctf.clone(), 2);
    records.blocking().collect::<Result<_, _>>().unwrap()
}

/// Each sample as CTF has it after the stream's name.
pub fn spelled(samples: &Samples) -> Vec<String> {
    let values = samples.values::<f64>().unwrap();
    let Samples::Sparse(sparse) = samples else {
        let sample = |row: &[f64]| Vec::from_iter(row.iter().map(f64::to_string)).join(" ");
        return values.chunks(samples.sample_shape().iter().product()).map(sample).collect();
    };
    let entry = |at: usize| format!("{}:{}", sparse.indices()[at], values[at]);
    let sample = |ends: &[usize]| Vec::from_iter((ends[0]..ends[1]).map(entry)).join(" ");
    sparse.offsets().windows(2).map(sample).collect()
}

/// Each sequence as its id and its streams, such as `7 x[1 2, 3 4] y[5:1]`.
pub fn shown(ctf: &Ctf) -> Vec<String> {
    let show = |(id, record): (u64, Record)| {
        let stream = |(name, samples)| format!(" {name}[{}]", spelled(samples).join(", "));
        format!("{id}{}", String::from_iter(record.iter().map(stream)))
    };
    ctf.ids().zip(records(ctf)).map(show).collect()
}

/// A reader, and the folder that must outlive it. The file is `a.ctf`.
pub fn open(
    options: &CtfOptions,
    schema: &Schema,
    content: impl AsRef<[u8]>,
) -> batchline::Result<(Ctf, Folder)> {
    let folder = Folder::new();
    Ok((options.open(folder.write("a.ctf", content), schema)?, folder))
}

pub fn read(schema: &Schema, content: impl AsRef<[u8]>) -> batchline::Result<Vec<String>> {
    open(&CtfOptions::new(), schema, content).map(|(ctf, _folder)| shown(&ctf))
}
