//! Spans, and the time line for Perfetto.

use std::sync::{Arc, Barrier, Mutex};

use batchline::Recording;
use batchline::prelude::*;
use serde_json::Value;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::common::all;
use crate::ms;

#[tokio::test(flavor = "multi_thread")]
async fn the_time_line_shows_two_stages_at_once_on_two_threads() {
    // The second item's first stage and the first item's second cannot end without each other.
    let (recording, together) = (Recording::new(), Arc::new(Barrier::new(2)));
    let meet = |at: usize| {
        let together = together.clone();
        move |id: usize| ((id == at).then(|| together.wait()), id).1
    };
    let ids = sampler::sequential(2)
        .map_async(1, async |id| (tokio::time::sleep(ms(20)).await, id).1)
        .named("read");
    let ids = ids.par_map(1, meet(1)).named("de\"code").par_map(1, meet(0)).named("pad");
    assert_eq!(all(ids.cpu_budget(2).record_into(&recording)).await, [0, 1]);

    let mut file = Vec::new();
    recording.write(&mut file).unwrap();
    let trace: Value = serde_json::from_slice(&file).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let named = |name: &str, phase: &str| {
        Vec::from_iter(events.iter().filter(|e| e["name"] == name && e["ph"] == phase))
    };
    let (decode, pad) = (named("de\"code", "X")[1], named("pad", "X")[0]);
    let [start, end] = [0.0, 1.0]
        .map(|part| move |e: &Value| e["ts"].as_f64().unwrap() + part * e["dur"].as_f64().unwrap());
    assert!(
        start(decode) < end(pad) && start(pad) < end(decode) && decode["tid"] != pad["tid"],
        "{trace}"
    );
    assert_eq!((named("read", "b").len(), named("read", "e").len()), (2, 2));
    assert!(!named("waiting for an item", "X").is_empty());
    assert!(named("thread_name", "M").iter().any(|track| track["tid"] == pad["tid"]));
}

/// Keeps the fields of each span of a stage whose name starts with `traced`.
struct Spans(Arc<Mutex<Vec<String>>>);

impl Subscriber for Spans {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "batchline"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let fields = span.values().to_string();
        self.0.lock().unwrap().extend(fields.contains("traced").then_some(fields));
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn each_piece_of_work_has_a_span_with_its_stage() {
    let spans = Arc::<Mutex<Vec<String>>>::default();
    tracing::subscriber::set_global_default(Spans(spans.clone())).unwrap();
    let ids = sampler::sequential(1).map_async(1, async |id| id).named("traced read");
    all(ids.par_map(1, |id| id).named("traced decode").shuffle(4).named("traced shuffle")).await;
    let spans = spans.lock().unwrap();
    let stages = Vec::from_iter(spans.iter().filter_map(|fields| fields.split('"').nth(1)));
    assert_eq!(stages, ["traced read", "traced decode", "traced shuffle"]);
}
