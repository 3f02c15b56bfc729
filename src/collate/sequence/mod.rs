//! Packers that lay sequences out in a [`Grid`] for each stream.

pub(crate) mod bptt;
mod rows;

use std::collections::HashMap;

use crate::data::grid::Piece;
use crate::data::{Grid, Record, Samples, Schema};
use crate::error::{Error, Result};
use crate::pipeline::plan::StageInfo;
use crate::pipeline::{Pipeline, SampleBatch};
use crate::stream::concurrency::Auto;

/// # Packing
///
/// As in [`collate`](Self::collate), each stream gets the schema's storage, and its samples must
/// have one type and shape.
impl Schema {
    /// Gives each record a row of one step. It is an error if a stream has any other number of samples.
    pub fn pack_frames(&self, records: &[Record]) -> Result<Record<Grid>> {
        self.each_stream(records, |form, sequences| {
            let row = |(sequence, &samples)| match Samples::len(samples) {
                1 => Ok(vec![Piece { samples, from: 0, sequence: sequence as u64 }]),
                len => Err(Error::bad(format!(
                    "sequence {sequence} has {len} samples, but a frame has 1: use `pack_sequences`"
                ))),
            };
            let rows = sequences.iter().enumerate().map(row).collect::<Result<Vec<_>>>()?;
            Grid::from_rows(form, 1, &rows)
        })
    }

    /// Lays out each stream by itself, in rows as long as its longest sequence. Each sequence goes,
    /// in order, into the first row with room. See [`Grid`] for an example.
    pub fn pack_sequences(&self, records: &[Record]) -> Result<Record<Grid>> {
        self.each_stream(records, |form, sequences| {
            let steps = sequences.iter().map(|samples| samples.len()).max().unwrap_or(0);
            let (mut rows, mut room) = (Vec::<Vec<Piece<'_>>>::new(), Vec::new());
            // Rows only fill, so one that was too full for some length stays so.
            let mut first_for = HashMap::new();
            for (&samples, sequence) in sequences.iter().zip(0..).filter(|(all, _)| !all.is_empty())
            {
                let row: &mut usize = first_for.entry(samples.len()).or_default();
                *row += room[*row..].iter().take_while(|&&room| room < samples.len()).count();
                if *row == rows.len() {
                    rows.push(Vec::new());
                    room.push(steps);
                }
                room[*row] -= samples.len();
                rows[*row].push(Piece { samples, from: 0, sequence });
            }
            Grid::from_rows(form, steps, &rows)
        })
    }
}

impl<B: SampleBatch<Sample = Record>> Pipeline<B> {
    pub(crate) fn pack_by(
        self,
        name: &str,
        schema: Schema,
        pack: fn(&Schema, &[Record]) -> Result<Record<Grid>>,
    ) -> Pipeline<B::With<Record<Grid>>> {
        self.add_workers(StageInfo::new(name), Auto.into(), move |batch, _, _| {
            let (records, stretch) = batch.take_apart();
            Ok(B::put_together(pack(&schema, &records)?, stretch))
        })
    }
}
