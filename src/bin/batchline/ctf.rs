//! CTF streams and sequences.

use batchline::data::{ElementType, Record, Samples, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions, Value};

/// Parses `NAME:dense|sparse:DIM`. The values are `f64`, so they print as the file has them.
pub fn stream(text: &str) -> Result<StreamDescription, String> {
    let [dim, storage, name] = text.rsplitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else {
        return Err("it needs three parts, as in features:dense:784".into());
    };
    let dim: usize =
        dim.parse().map_err(|_| format!("the dimension {dim:?} is not a whole number"))?;
    match storage.to_lowercase().as_str() {
        "dense" => Ok(StreamDescription::dense(name, ElementType::F64, [dim])),
        "sparse" => Ok(StreamDescription::sparse(name, ElementType::F64, [dim])),
        _ => Err(format!("{storage:?} is neither dense nor sparse")),
    }
}

pub fn open(files: Files, streams: &[StreamDescription], max_errors: u64) -> Result<Ctf, BoxError> {
    if streams.is_empty() {
        return Err(
            "CTF does not say what its streams are: give --stream NAME:dense|sparse:DIM for each"
                .into(),
        );
    }
    Ok(CtfOptions::new().max_errors(max_errors).open(files, &Schema::new(streams.to_vec())?)?)
}

/// Each stream is a list of samples.
pub fn value(record: &Record) -> Result<Value, BoxError> {
    let stream = |(name, samples): (&str, _)| Ok((name.into(), list(samples)?));
    record.iter().map(stream).collect::<Result<_, _>>().map(Value::Fields)
}

fn list(samples: &Samples) -> Result<Value, BoxError> {
    let values = samples.values::<f64>()?;
    let floats = |values: &[f64]| Value::List(values.iter().copied().map(Value::Float).collect());
    Ok(Value::List(match samples {
        Samples::Dense(_) => values.chunks(samples.sample_shape()[0]).map(floats).collect(),
        Samples::Sparse(sparse) => {
            let sample = |ends: &[usize]| {
                let indices = sparse.indices()[ends[0]..ends[1]]
                    .iter()
                    .map(|&index| Value::Integer(index as i128));
                let (indices, values) =
                    (Value::List(indices.collect()), floats(&values[ends[0]..ends[1]]));
                Value::Fields(vec![("indices".into(), indices), ("values".into(), values)])
            };
            sparse.offsets().windows(2).map(sample).collect()
        }
        _ => return Err("these samples are stored in a way that cannot be printed".into()),
    }))
}
