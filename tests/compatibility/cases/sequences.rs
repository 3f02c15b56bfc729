//! The timeline, and the stages that take records.

use std::path::Path;

use batchline::data::{ElementType, Grid, Record, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions};
use batchline::sampler::{MinibatchSize, ShuffleWindow, Timeline};
use batchline::transform::{self, Transforms};

use super::{Cases, Ranks};

fn ids(record: Record) -> Vec<i32> {
    record["id"].values().unwrap().to_vec()
}

fn grid(record: Record<Grid>) -> Vec<i32> {
    record["id"].samples().values().unwrap().to_vec()
}

pub fn add(cases: &mut Cases, data: &Path) {
    let timeline = || Timeline::new((0..12).map(|id| 1 + id % 4)).chunks([3; 4]);
    let cut = |timeline: Timeline| timeline.minibatches(8).map(Minibatch::into_data);
    cases.split("timeline", Ranks::Sharing, cut(timeline().epochs(2)));
    cases.split(
        "timeline, shuffled by chunks",
        Ranks::Sharing,
        cut(timeline().shuffle(ShuffleWindow::Chunks(2)).epochs(2)),
    );
    cases.add(
        "timeline, shuffled by samples",
        cut(timeline().shuffle(ShuffleWindow::Samples(12)).epochs(2)),
    );
    let epochs = timeline().shuffle(ShuffleWindow::All).epoch_size(25).epochs(3).across_sweeps();
    cases.add("timeline, in epochs of its own", cut(epochs.seek(7)));
    cases.add(
        "timeline, with a local size",
        timeline().minibatches(MinibatchSize::global(8).local(5)).map(Minibatch::into_data),
    );

    let schema = Schema::new([StreamDescription::dense("id", ElementType::I32, [])]).unwrap();
    let ctf = Ctf::open(data.join("ids.ctf"), &schema).unwrap();
    let read = || ctf.timeline().shuffle(ShuffleWindow::All).read(ctf.clone(), 8);
    let records = || sampler::random(12).fetch(ctf.clone(), 2);
    cases
        .add("pack_sequences", read().pack_sequences(&schema).map(|batch| grid(batch.into_data())));
    cases.add(
        "truncated_bptt, on a timeline",
        read().truncated_bptt(&schema, 6, 3).map(|batch| grid(batch.into_data())),
    );
    let frames = sampler::random(12).map(|id| Record::new().with("id", vec![id as i32])).batch(3);
    cases.add("pack_frames", frames.pack_frames(&schema).map(grid));
    cases.add("truncated_bptt", records().truncated_bptt(&schema, 6, 3).map(grid));
    cases.add("shuffle_samples", records().shuffle_samples(5, 4).map(ids));
    cases.add("batch_samples", records().batch_samples(5, 4).map(ids));
    let noise = transform::from_fn(|mut samples, context| {
        samples.values_mut::<i32>()?[0] = context.rng().below(1000) as i32;
        Ok(samples)
    });
    let transforms = Transforms::new(&schema).then("id", noise).unwrap();
    let on_timeline = ctf.timeline().epochs(2).read(ctf.clone(), 8).transform(2, &transforms);
    cases.add(
        "transform, on a timeline",
        on_timeline.map(|batch| Vec::from_iter(batch.into_data().into_iter().map(ids))),
    );
    cases.add("a draw for each minibatch", read().map_seeded(|_, rng| rng.below(1000)));
    cases.add(
        "a draw for each grid",
        records().truncated_bptt(&schema, 6, 3).map_seeded(|_, rng| rng.below(1000)),
    );
    cases.add(
        "a draw for each batch of samples",
        records().shuffle_samples(5, 4).map_seeded(|_, rng| rng.below(1000)),
    );
    let chunked = CtfOptions::new().chunk_bytes(270).open(data.join("ids.ctf"), &schema).unwrap();
    cases.add("chunks of CTF", cut(chunked.timeline().shuffle(ShuffleWindow::Chunks(1))));
    cases.add("transform", records().transform(2, &transforms).map(ids));
}
