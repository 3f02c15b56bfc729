//! Truncated backpropagation through time, as three stages: check, plan the rows, and copy.

use std::sync::Arc;

use super::rows::{Layout, Rows, Sequence};
use crate::data::grid::Piece;
use crate::data::{Grid, Record, Schema};
use crate::error::{BoxError, Error, Result, positive};
use crate::pipeline::minibatch::Stretch;
use crate::pipeline::plan::sharing::Pace;
use crate::pipeline::plan::{Description, Fillers, Length};
use crate::pipeline::{Pipeline, SampleBatch};
use crate::stream::concurrency::Auto;

const CHECK: &str = "check_sequences";

/// A checkpoint lists every row.
const MOST_ROWS: usize = 1 << 20;

/// # Truncated BPTT
impl Pipeline<Record> {
    /// Joins sequences in `max(1, samples / steps)` rows, and gives `steps` of each row at a time.
    ///
    /// A sequence that is cut continues in the same row of the next batch, with a negative
    /// [start](crate::data::Span::start). When the input ends, rows become gaps until all are done.
    /// After a split, the ranks share the rows, and the first take the remainder.
    ///
    /// A sequence is a bad record if it is empty, does not fit the schema, or has streams of
    /// different lengths. A resume reads the input again from the oldest unfinished sequence.
    ///
    /// ```
    /// use batchline::data::{ElementType, Record, Schema, StreamDescription};
    /// use batchline::prelude::*;
    ///
    /// let schema = Schema::new([StreamDescription::dense("x", ElementType::U8, [])])?;
    /// let records = [vec![1u8, 2, 3], vec![4], vec![5, 6]].map(|x| Record::new().with("x", x));
    /// let mut batches = Pipeline::from_vec(records.into()).truncated_bptt(&schema, 4, 2).blocking();
    /// assert_eq!(batches.next().unwrap()?["x"].samples().values::<u8>()?, [1, 4, 2, 5]);
    /// let rest = batches.next().unwrap()?;
    /// assert_eq!(rest["x"].samples().values::<u8>()?, [3, 6, 0, 0]);
    /// assert_eq!(rest["x"].spans()[0].start(), -2);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn truncated_bptt(
        self,
        schema: &Schema,
        samples: usize,
        steps: usize,
    ) -> Pipeline<Record<Grid>> {
        let wanted = schema.clone();
        let checked = self
            .map_inline(Description::new(CHECK).paced(Pace::MayFail), move |record, _, _| {
                Ok((vec![admit(&wanted, record)?], Stretch::default()))
            });
        pack(checked, schema.clone(), samples, steps, |grids, _| grids)
    }
}

impl<B: SampleBatch<Sample = Record>> Pipeline<B> {
    /// `truncated_bptt` on the sequences of all batches, whose own sizes make no difference.
    ///
    /// On a timeline, the rows run out at the end of each epoch, and the last batch has that flag.
    /// A batch's positions, and the end of a sweep, are those of the minibatches whose last
    /// sequence starts in it. Ranks take different numbers of steps in an epoch.
    pub fn truncated_bptt(
        self,
        schema: &Schema,
        samples: usize,
        steps: usize,
    ) -> Pipeline<B::With<Record<Grid>>> {
        let wanted = schema.clone();
        let join = |sequences, stretch| (sequences, stretch);
        let checked =
            self.each_inline(Description::new(CHECK), join, move |record| admit(&wanted, record));
        pack(checked, schema.clone(), samples, steps, B::put_together)
    }
}

fn admit(schema: &Schema, record: Record) -> Result<Sequence, BoxError> {
    let first = &schema.streams()[0];
    let len = first.of(&record)?.len();
    for stream in schema.streams() {
        let other = stream.of(&record)?.len();
        if other != len {
            let (first, stream) = (first.name(), stream.name());
            return Err(format!(
                "stream \"{first}\" has {len} samples and \"{stream}\" has {other}, but truncated BPTT needs equal lengths"
            )
            .into());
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
    let stage = Description::ordered("truncated_bptt", format_args!("{rows} rows of {steps}"));
    let stage = Description { wants_members: true, fillers: Fillers::Loses, ..stage }
        .checked(positive("the number of samples in a batch", samples))
        .checked(positive("the truncation length", steps))
        .checked(check(&schema, rows));
    let layouts = input.then(stage, Length::unknown, move |start| {
        let replica = start.handle.run.replica;
        let (rank, world) = if is_split { (replica.rank(), replica.world_size()) } else { (0, 1) };
        if rows < world {
            return Err(Error::setup(format!(
                "{samples} samples make {rows} rows of {steps} steps, which {world} ranks cannot share: \
                 ask for more samples, or fewer steps"
            )));
        }
        Rows::open(start, rows / world + usize::from(rank < rows % world), steps)
    });
    let copy = move |layout: Layout, _: &_, _: &_| {
        Ok(join(copy(&schema, steps, &layout)?, layout.stretch))
    };
    layouts.add_workers(Description::new("pack_rows"), Auto.into(), copy)
}

fn check(schema: &Schema, rows: usize) -> Result<()> {
    let mut streams = schema.streams().iter();
    match streams.find(|stream| stream.element_type().and(stream.sample_shape()).is_none()) {
        Some(varying) => Err(Error::setup(format!(
            "truncated BPTT needs a fixed type and shape, but the schema has {varying}"
        ))),
        None if rows > MOST_ROWS => {
            Err(Error::setup(format!("{rows} rows are more than the limit of {MOST_ROWS}")))
        }
        None => Ok(()),
    }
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
