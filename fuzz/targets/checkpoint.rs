//! Checkpoints: any text, and the stored ones with values changed, merged and resumed.
#![no_main]

#[path = "../../tests/compatibility/cases/mod.rs"]
#[expect(dead_code, reason = "any case is tried on any number of ranks")]
mod cases;

use batchline::prelude::*;
use batchline_fuzz::{fixtures, read};
use serde::Deserialize;
use serde_json::{Value, json};

/// Each pipeline, with its ranks' checkpoints at one step.
fn stops() -> Vec<(Pipeline<Value>, Value)> {
    let text = std::fs::read_to_string(fixtures().join("runs.jsonl")).unwrap();
    let (cases, mut stops) = (cases::all(&fixtures().join("data")), Vec::new());
    for run in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        let Some(case) = cases.iter().find(|case| run["case"] == case.name) else { continue };
        let saved = run["stops"].as_array().unwrap().iter();
        stops.extend(saved.map(|stop| (case.pipeline.fresh(), stop[1].clone())));
    }
    stops
}

/// Changes the value that is `later` values further on, from the top down.
fn change(value: &mut Value, later: &mut i32, how: u8, number: u64) {
    *later -= 1;
    match value {
        _ if *later < -1 => {}
        Value::Array(items) if *later == -1 && !items.is_empty() && how < 128 => {
            let at = number as usize % items.len();
            match how % 2 {
                0 => drop(items.remove(at)),
                _ => items.push(items[at].clone()),
            }
        }
        _ if *later == -1 => {
            let old = value.as_u64().unwrap_or(0);
            *value = match how % 8 {
                0 => json!(number),
                1 => json!(number % 64),
                2 => json!(old.wrapping_add(1)),
                3 => json!(old.wrapping_sub(1)),
                4 => json!(number.is_multiple_of(2)),
                5 => json!([value]),
                6 => json!(number as f64 / -3.0),
                _ => Value::Null,
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| change(item, later, how, number)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| change(field, later, how, number))
        }
        _ => {}
    }
}

thread_local!(static STOPS: Vec<(Pipeline<Value>, Value)> = stops());

libfuzzer_sys::fuzz_target!(|input: (u16, u8, Vec<(u8, u8, u64)>, &[u8])| {
    let (stop, rank, changes, text) = input;
    let _either = serde_json::from_slice::<Checkpoint>(text);
    let (pipeline, mut saved) = STOPS.with(|stops| {
        let (pipeline, saved) = &stops[usize::from(stop) % stops.len()];
        (pipeline.fresh(), saved.clone())
    });
    for (at, how, number) in changes.into_iter().take(6) {
        change(&mut saved, &mut at.into(), how, number);
    }
    let Ok(saved) = Vec::<Checkpoint>::deserialize(saved) else { return };
    let Ok(merged) = Checkpoint::merge(saved) else { return };
    let world = 1 << (rank % 3);
    let replica = Replica::new(usize::from(rank / 3) % world, world).unwrap();
    read(pipeline.replica(replica).resume(merged));
});
