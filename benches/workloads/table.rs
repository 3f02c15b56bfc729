//! Parquet row groups, shuffled ten at a time, as `[1024, 32]` of `f32` and `[1024]` of `i64`.

use std::collections::HashSet;
use std::fs::File;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Int64Type};
use batchline::SeededRng;
use batchline::data::Record;
use batchline::prelude::*;
use batchline::reader::parquet_tables;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};

use crate::measure::{Entry, Job, Tally, Workload, on_every_core, rounded};

const FEATURES: usize = 32;
const BATCH: usize = 1024;
const MIX: usize = 10;
const GROUP_ROWS: i64 = 50_000;

pub const WORKLOAD: Workload = Workload {
    name: "table",
    inputs: "table/*.parquet",
    entries: &[
        Entry { peer: "batchline", settings: "{}", run: pipeline },
        Entry { peer: "ceiling", settings: "{}", run: ceiling },
    ],
};

/// Features and labels.
type Arrays = (Vec<f32>, Vec<i64>);

trait Labelled {
    fn features_and_labels(&self) -> (&[f32], &[i64]);
}

impl Labelled for Arrays {
    fn features_and_labels(&self) -> (&[f32], &[i64]) {
        (&self.0, &self.1)
    }
}

impl Labelled for Record {
    fn features_and_labels(&self) -> (&[f32], &[i64]) {
        (self["x"].values().expect("they are f32"), self["y"].values().expect("they are i64"))
    }
}

fn pipeline(job: &Job) -> Result<Value, BoxError> {
    job.measure::<Rows, _, _, _>(|| {
        let names = Vec::from_iter((0..FEATURES).map(|at| format!("f{at}")));
        let batches = parquet_tables(job.files(WORKLOAD.inputs)?)
            .repeat()
            .try_par_map(job.workers(), move |table| -> batchline::Result<Record> {
                let features = table.matrix::<f32>(&names)?;
                Ok(Record::new().with("x", features).with("y", table.column::<i64>("label")?))
            })
            .shuffle_samples(MIX, BATCH)
            .filter(|batch| batch.longest() == BATCH);
        Ok(job.finish(batches))
    })
}

/// Each thread decodes ten groups into buffers that it keeps, and gathers its batches from them.
fn ceiling(job: &Job) -> Result<Value, BoxError> {
    job.measure::<Rows, _, _, _>(|| {
        let mut groups = Vec::new();
        for path in job.files(WORKLOAD.inputs)? {
            let count = ParquetRecordBatchReaderBuilder::try_new(File::open(&path)?)?
                .metadata()
                .num_row_groups();
            groups.extend((0..count).map(|group| (path.clone(), group)));
        }
        let sent = on_every_core(4, move |thread, _, sent| {
            let (mut groups, mut rng) = (groups.clone(), SeededRng::new(thread as u64));
            let (mut rows, mut labels, mut order) =
                (Vec::<[f32; FEATURES]>::new(), Vec::new(), Vec::new());
            loop {
                rng.shuffle(&mut groups);
                for window in groups.chunks(MIX) {
                    rows.clear();
                    labels.clear();
                    for (path, group) in window {
                        let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
                        for table in
                            reader.with_row_groups(vec![*group]).with_batch_size(BATCH).build()?
                        {
                            let (table, first) = (table?, rows.len());
                            rows.resize(first + table.num_rows(), [0.0; FEATURES]);
                            for (at, column) in table.columns()[..FEATURES].iter().enumerate() {
                                let values = column.as_primitive::<Float32Type>().values();
                                rows[first..]
                                    .iter_mut()
                                    .zip(values)
                                    .for_each(|(row, &value)| row[at] = value);
                            }
                            labels.extend_from_slice(
                                table.column(FEATURES).as_primitive::<Int64Type>().values(),
                            );
                        }
                    }
                    order.clear();
                    order.extend(0..rows.len() as u32);
                    rng.shuffle(&mut order);
                    let gather = |picks: &[u32]| {
                        let x = Vec::from_iter(picks.iter().map(|&at| rows[at as usize]));
                        (
                            x.into_flattened(),
                            Vec::from_iter(picks.iter().map(|&at| labels[at as usize])),
                        )
                    };
                    // Several batches to a message, because waking the consumer costs as much as one.
                    for picks in order.chunks(8 * BATCH) {
                        let batches = Vec::from_iter(picks.chunks_exact(BATCH).map(gather));
                        sent.send(Ok(batches)).map_err(|_| "the consumer has gone")?;
                    }
                }
            }
        })?;
        Ok(sent.map_while(Result::ok).flatten().map(Ok::<_, BoxError>))
    })
}

/// How many row groups a batch draws on, in every 16th.
#[derive(Default)]
struct Rows {
    batches: usize,
    groups: Vec<usize>,
}

impl<B: Labelled> Tally<B> for Rows {
    fn check(batch: &B) {
        let (x, y) = batch.features_and_labels();
        assert_eq!((x.len(), y.len()), (BATCH * FEATURES, BATCH));
    }

    fn add(&mut self, batch: &B) -> usize {
        let (_, labels) = batch.features_and_labels();
        if self.batches.is_multiple_of(16) {
            self.groups
                .push(HashSet::<i64>::from_iter(labels.iter().map(|row| row / GROUP_ROWS)).len());
        }
        self.batches += 1;
        labels.len()
    }

    fn report(&self, _: f64, result: &mut Value) {
        let mean = self.groups.iter().sum::<usize>() as f64 / self.groups.len() as f64;
        result["row_groups_per_batch"] = json!(rounded(mean, 1));
    }
}
