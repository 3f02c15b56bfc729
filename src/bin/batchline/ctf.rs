//! CTF sequences as lines of JSON.

use batchline::data::{ElementType, Record, Samples, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};
use serde_json::json;

use crate::records::Fields;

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

pub fn read(sequences: Ctf, shuffled: bool, fields: Fields) -> Pipeline<String> {
    let order = if shuffled {
        sampler::random(sequences.len())
    } else {
        sampler::sequential(sequences.len())
    };
    order.fetch(sequences, Auto).try_par_map(Auto, move |record| fields.print(&object(&record)?))
}

fn object(record: &Record) -> Result<String, BoxError> {
    let member = |(name, samples)| Ok(format!("{}:{}", Json::from(name), list(samples)?));
    let members = record.iter().map(member).collect::<Result<Vec<_>, BoxError>>()?;
    Ok(format!("{{{}}}", members.join(",")))
}

fn list(samples: &Samples) -> Result<String, BoxError> {
    let values = samples.values::<f64>()?;
    Ok(match samples {
        Samples::Dense(_) => {
            serde_json::to_string(&Vec::from_iter(values.chunks(samples.sample_shape()[0])))?
        }
        Samples::Sparse(sparse) => {
            let sample = |ends: &[usize]| json!({ "indices": sparse.indices()[ends[0]..ends[1]], "values": values[ends[0]..ends[1]] });
            Json::from_iter(sparse.offsets().windows(2).map(sample)).to_string()
        }
    })
}
