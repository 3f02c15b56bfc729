//! The streams of CTF files.

use batchline::data::{ElementType, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};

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
        let advice = "give --stream NAME:dense|sparse:DIM for each";
        return Err(format!("CTF does not say what its streams are: {advice}").into());
    }
    Ok(CtfOptions::new().max_errors(max_errors).open(files, &Schema::new(streams.to_vec())?)?)
}
