//! Truncated backpropagation through time, as three stages: check, plan the rows, and copy.

use std::sync::Arc;

use super::rows::{Layout, Rows, Sequence};
use crate::data::grid::Piece;
use crate::data::{Grid, Record, Schema};
use crate::error::{BoxError, Result, positive, require};
use crate::pipeline::minibatch::Stretch;
use crate::pipeline::plan::{Fillers, Length, StageInfo};
use crate::pipeline::ranks::Replica;
use crate::pipeline::{Pipeline, SampleBatch};
use crate::stream::concurrency::Auto;

const CHECK: &str = "check_sequences";

/// A checkpoint lists every row.
const MOST_ROWS: usize = 1 << 20;

pub(crate) fn truncated_bptt(
    input: Pipeline<Record>,
    schema: &Schema,
    samples: usize,
    steps: usize,
) -> Pipeline<Record<Grid>> {
    let wanted = schema.clone();
    let checked = input.map_inline(StageInfo::new(CHECK), move |record, _, _| {
        Ok((vec![admit(&wanted, record)?], Stretch::default()))
    });
    pack(checked, schema.clone(), samples, steps, |grids, _| grids)
}

pub(crate) fn truncated_bptt_batches<B: SampleBatch<Sample = Record>>(
    input: Pipeline<B>,
    schema: &Schema,
    samples: usize,
    steps: usize,
) -> Pipeline<B::With<Record<Grid>>> {
    let wanted = schema.clone();
    let join = |sequences, stretch| (sequences, stretch);
    let checked =
        input.each_inline(StageInfo::new(CHECK), join, move |record| admit(&wanted, record));
    pack(checked, schema.clone(), samples, steps, B::put_together)
}

fn admit(schema: &Schema, record: Record) -> Result<Sequence, BoxError> {
    let first = &schema.streams()[0];
    let len = first.of(&record)?.len();
    for stream in schema.streams() {
        let other = stream.of(&record)?.len();
        if other != len {
            let (first, stream) = (first.name(), stream.name());
            Err(format!(
                "stream \"{first}\" has {len} samples and \"{stream}\" has {other}, but truncated BPTT needs equal lengths"
            ))?;
        }
    }
    match len {
        0 => Err("the sequence has no samples".into()),
        _ => Ok(Sequence { record: Arc::new(record), len }),
    }
}

fn pack<Out: Send + 'static>(
    input: Pipeline<(Vec<Sequence>, Stretch)>,
    schema: Schema,
    samples: usize,
    steps: usize,
    join: fn(Record<Grid>, Stretch) -> Out,
) -> Pipeline<Out> {
    let (rows, is_split) = ((samples / steps.max(1)).max(1), input.is_split());
    let stage = StageInfo::ordered("truncated_bptt", format_args!("{rows} rows of {steps}"));
    let stage = stage
        .wanting_members()
        .with_fillers(Fillers::Loses)
        .checked(positive("the number of samples in a batch", samples))
        .checked(positive("the truncation length", steps))
        .checked(check(&schema, rows));
    let layouts = input.add_stage(stage, Length::unknown, move |start| {
        let replica = if is_split { start.handle.run.replica } else { Replica::ALONE };
        let world = replica.world_size();
        require!(
            rows >= world,
            "{samples} samples make {rows} rows of {steps} steps, which {world} ranks cannot share: \
             ask for more samples, or fewer steps"
        )?;
        Ok(Rows::new(replica.share_of(rows as u64) as usize, steps))
    });
    let copy = move |layout: Layout, _: &_, _: &_| {
        Ok(join(copy(&schema, steps, &layout)?, layout.stretch))
    };
    layouts.add_workers(StageInfo::new("pack_rows"), Auto.into(), copy)
}

fn check(schema: &Schema, rows: usize) -> Result<()> {
    for stream in schema.streams() {
        let is_fixed = stream.element_type().and(stream.sample_shape()).is_some();
        require!(
            is_fixed,
            "truncated BPTT needs a fixed type and shape, but the schema has {stream}"
        )?;
    }
    require!(rows <= MOST_ROWS, "{rows} rows are more than the limit of {MOST_ROWS}")
}

fn copy(schema: &Schema, steps: usize, layout: &Layout) -> Result<Record<Grid>> {
    let grids = schema.streams().iter().map(|stream| {
        let rows = layout.rows.iter().map(|row| {
            let pieces = row.iter().map(|part| Piece {
                samples: &part.sequence.record[stream.name()],
                from: part.used,
                sequence: part.number,
            });
            pieces.collect()
        });
        let grid = Grid::from_rows(&stream.sample_type(None), steps, &rows.collect::<Vec<_>>())?;
        Ok((stream.name.clone(), grid))
    });
    grids.collect::<Result<_>>().map(Record)
}
