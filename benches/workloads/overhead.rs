//! Shuffled rows in memory, `x * 2 + 1` on each, and batches of 256: the engine's own cost.

use std::fs::File;
use std::io::{BufReader, Read};
use std::sync::{Arc, Barrier, OnceLock, RwLock};

use batchline::SeededRng;
use batchline::prelude::*;
use serde_json::Value;

use crate::measure::{Entry, Job, Tally, Workload, on_every_core};

const BATCH: usize = 256;

type Row = [f32; 16];

pub const WORKLOAD: Workload = Workload {
    name: "overhead",
    inputs: "rows.f32",
    entries: &[
        Entry { peer: "batchline", settings: r#"{"lanes": "one a core"}"#, run: lanes },
        Entry { peer: "batchline", settings: "{}", run: pipeline },
        Entry { peer: "batchline+batched", settings: "{}", run: batched },
        Entry { peer: "ceiling", settings: "{}", run: ceiling },
        #[cfg(feature = "burn-example")]
        Entry { peer: "burn", settings: r#"{"workers": 0}"#, run: with_burn::<0> },
        #[cfg(feature = "burn-example")]
        Entry { peer: "burn", settings: r#"{"workers": 2}"#, run: with_burn::<2> },
    ],
};

fn scale(mut row: Row) -> Row {
    row.iter_mut().for_each(|x| *x = *x * 2.0 + 1.0);
    row
}

fn pipeline(job: &Job) -> Result<Value, BoxError> {
    let rows = dataset::from_vec(load(job)?);
    job.measure::<Rows, _, _, _>(|| {
        let rows = sampler::random(rows.len()).repeat().fetch(rows, Auto);
        Ok(job.finish(rows.map(scale).batch(BATCH)))
    })
}

/// The same stages, with a lane on each core.
fn lanes(job: &Job) -> Result<Value, BoxError> {
    let (rows, cores) = (dataset::from_vec(load(job)?), std::thread::available_parallelism()?);
    job.measure::<Rows, _, _, _>(|| {
        let rows = sampler::random(rows.len()).repeat().fetch(rows, Auto);
        Ok(job.finish(rows.map(scale).batch(BATCH).prefetch(job.ahead()).lanes(cores.get())))
    })
}

/// Only indices pass through the stages, and a worker gathers each batch.
fn batched(job: &Job) -> Result<Value, BoxError> {
    let rows = load(job)?;
    job.measure::<Rows, _, _, _>(|| {
        let indices = sampler::random(rows.len()).repeat().batch(BATCH);
        let gather = move |indices: Vec<usize>| indices.iter().map(|&i| scale(rows[i])).collect();
        Ok(job.finish(indices.par_map(job.workers(), gather)))
    })
}

/// One thread shuffles a table of indices each epoch, and all gather their share of its batches.
fn ceiling(job: &Job) -> Result<Value, BoxError> {
    let rows = Arc::new(load(job)?);
    job.measure::<Rows, _, _, _>(|| {
        let order = RwLock::new((0..rows.len() as u32).collect::<Vec<_>>());
        let shared = Arc::new((order, OnceLock::new()));
        let groups = on_every_core(8, move |thread, threads, groups| {
            let (order, mut rng) = (&shared.0, SeededRng::new(0));
            let together = shared.1.get_or_init(|| Barrier::new(threads));
            loop {
                if thread == 0 {
                    rng.shuffle(&mut order.write().expect("no thread panics"));
                }
                together.wait();
                let order = order.read().expect("no thread panics");
                // Several batches to a message, because waking the consumer costs as much as one.
                for indices in order.chunks(16 * BATCH).skip(thread).step_by(threads) {
                    let gather = |indices: &[u32]| {
                        indices.iter().map(|&i| scale(rows[i as usize])).collect()
                    };
                    let group: Vec<Vec<Row>> = indices.chunks(BATCH).map(gather).collect();
                    groups.send(Ok(group)).map_err(|_| "the consumer has gone")?;
                }
                drop(order);
                together.wait();
            }
        })?;
        Ok(groups.map_while(Result::ok).flatten().map(Ok::<_, BoxError>))
    })
}

#[cfg(feature = "burn-example")]
fn with_burn<const WORKERS: usize>(job: &Job) -> Result<Value, BoxError> {
    let rows = load(job)?;
    job.measure::<Rows, _, _, _>(|| {
        Ok(crate::burn_loader::batches(
            (rows.len(), BATCH, WORKERS),
            move |at| Ok(scale(rows[at])),
            |rows| rows,
        ))
    })
}

fn load(job: &Job) -> Result<Vec<Row>, BoxError> {
    let file = File::open(job.data.join("rows.f32"))?;
    let count = file.metadata()?.len() as usize / size_of::<Row>();
    let (mut file, mut rows) = (BufReader::new(file), Vec::with_capacity(count));
    let mut bytes = [[0; 4]; 16];
    for _ in 0..count {
        file.read_exact(bytes.as_flattened_mut())?;
        rows.push(bytes.map(f32::from_le_bytes));
    }
    Ok(rows)
}

#[derive(Default)]
struct Rows;

// A `Vec` of arrays is one contiguous `[256, 16]` already.
impl Tally<Vec<Row>> for Rows {
    fn check(batch: &Vec<Row>) {
        assert!(batch.len() == BATCH && batch.as_flattened().iter().all(|&x| x >= 1.0));
    }

    fn add(&mut self, batch: &Vec<Row>) -> usize {
        batch.len()
    }
}
