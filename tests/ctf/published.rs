//! CNTK's own files, which are not in the repository. Run this with `-- --ignored`.
//!
//! `BATCHLINE_SHARED` is the folder that holds `formats`, by default `../shared`.

use std::path::{Path, PathBuf};

use batchline::data::{ElementType, Samples, Schema, StreamDescription};
use batchline::reader::CtfOptions;
use batchline::reader::Json;
use serde_json::json;

use crate::support::records;

fn formats() -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    std::env::var_os("BATCHLINE_SHARED").map_or_else(beside, PathBuf::from).join("formats")
}

fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn whole(json: &Json) -> usize {
    json.as_u64().unwrap() as usize
}

fn stream(json: &Json) -> StreamDescription {
    let (name, shape) = (json["name"].as_str().unwrap(), [whole(&json["dim"])]);
    match json["storage"] == "sparse" {
        true => StreamDescription::sparse(name, ElementType::F64, shape),
        false => StreamDescription::dense(name, ElementType::F64, shape),
    }
}

/// All the samples, one of them, or one coordinate of one.
fn look_up(samples: &Samples, at: &[Json]) -> Json {
    let (values, dim) = (samples.values::<f64>().unwrap(), samples.sample_shape()[0]);
    match (&Vec::from_iter(at.iter().map(whole))[..], samples) {
        ([], _) => (0..samples.len()).map(|row| look_up(samples, &[row.into()])).collect(),
        (&[row], Samples::Dense(_)) => json!(values[row * dim..][..dim]),
        (&[row], Samples::Sparse(sparse)) => {
            let entries = sparse.offsets()[row]..sparse.offsets()[row + 1];
            json!({ "indices": sparse.indices()[entries.clone()], "values": values[entries] })
        }
        (at, _) => {
            let dense = samples.clone().into_dense().unwrap();
            json!(dense.values::<f64>().unwrap()[at[0] * dim + at[1]])
        }
    }
}

fn check(entry: &Json) {
    let (path, options) = (entry["path"].as_str().unwrap(), &entry["options"]);
    let schema = Schema::new(list(&options["streams"]).iter().map(stream)).unwrap();
    let options = CtfOptions::new().max_errors(options["max_errors"].as_u64().unwrap_or(0));
    let opened = options.open(formats().join(path), &schema);
    if let Some(error) = entry.get("error") {
        assert_eq!(error["line"], opened.unwrap_err().origin().unwrap().record(), "{path}");
        return;
    }
    let ctf = opened.unwrap();
    let records = records(&ctf);
    assert_eq!(entry["records"], records.len(), "{path}");
    assert_eq!(entry["first_ids"], Json::from_iter(ctf.ids().take(5)), "{path}");
    for name in schema.streams().iter().map(StreamDescription::name) {
        let lengths = || records.iter().map(|record| record[name].len());
        assert_eq!(entry["samples"][name], lengths().sum::<usize>(), "{path}");
        assert_eq!(entry["first_lengths"][name], Json::from_iter(lengths().take(5)), "{path}");
    }
    for spot in list(&entry["spots"]) {
        let samples = &records[whole(&spot["row"])][spot["field"].as_str().unwrap()];
        assert_eq!(look_up(samples, list(&spot["at"])), spot["value"], "{path}");
    }
}

#[test]
#[ignore = "needs the shared data"]
fn the_files_of_cntk_give_their_published_answers() {
    let expected = std::fs::read(formats().join("expected.json")).unwrap();
    let mut entries: Vec<Json> = serde_json::from_slice(&expected).unwrap();
    entries.retain(|entry| entry["format"] == "ctf");
    assert!(!entries.is_empty());
    entries.iter().for_each(check);
}
