//! The global timeline: sweeps over the data, one after another, counted in samples.

mod chunks;
mod cursor;
mod size;
mod sweep;

use std::sync::Arc;

pub use size::MinibatchSize;

use self::chunks::{Chunks, READS};
use self::cursor::{Cursor, Visit};
use self::sweep::Shape;
use super::draws::stage;
use crate::data::offsets_of;
use crate::error::{Error, Result, positive, require};
use crate::pipeline::build::fetch::stage_for;
use crate::pipeline::dataset::Dataset;
use crate::pipeline::plan::{End, Length, Runs, Split};
use crate::pipeline::{Minibatch, Pipeline, SampleBatch};
use crate::random::digest::Digest;
use crate::stream::concurrency::Auto;
use crate::stream::flow::Generated;

/// How far a [shuffle](Timeline::shuffle) moves sequences from their chunk, and so how many chunks
/// all ranks together hold in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ShuffleWindow {
    /// This many chunks around the current one.
    Chunks(usize),
    /// The current chunk, and those that lie within half this many samples of its start.
    Samples(u64),
    /// The whole sweep.
    All,
}

#[derive(Clone, Copy, Debug)]
enum Epochs {
    One,
    Count(u64),
    Endless,
}

/// Passes over a set of sequences, without end, on an axis that counts their samples.
///
/// A position means the same on any number of ranks and at any minibatch size, so both may change
/// at a [`seek`](Self::seek) or a resume. The timeline shares its sequences among the
/// [ranks](crate::Pipeline::replica) itself: sequence `i`, or shuffled chunk `i`, goes to rank
/// `i % world_size`. A bad argument is reported at the pipeline's first poll.
///
/// ```
/// use batchline::sampler::Timeline;
///
/// let timeline = Timeline::new([3, 1, 2, 4]);
/// let mut steps = timeline.clone().minibatches(5).blocking();
/// let first = steps.next().unwrap()?;
/// assert_eq!((first.data(), first.positions()), (&vec![0, 1], 0..4));
///
/// // Sample 5 is inside sequence 2, so the next to start is sequence 3.
/// let last = timeline.seek(5).minibatches(5).blocking().next().unwrap()?;
/// assert_eq!((last.data(), last.ends_sweep()), (&vec![3], true));
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Timeline {{ sequences: {}, samples: {}, window: {:?}, .. }}", shape.sequences(), shape.samples(), shape.window)]
#[must_use]
pub struct Timeline {
    shape: Shape,
    /// Of the lengths and of the chunks' sizes, or what is wrong with them.
    digests: [Result<u64, String>; 2],
    epoch_size: Option<u64>,
    epochs: Epochs,
    from: u64,
    across_sweeps: bool,
}

impl Timeline {
    /// A timeline of sequences with these numbers of samples. There must be some, and none of 0.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let offsets = offsets_of(lengths);
        let digests = [digest("sequence", "samples", &offsets), Ok(0)];
        let starts = Arc::new(offsets.into_iter().map(|offset| offset as u64).collect());
        let shape = Shape { starts, chunks: None, window: None };
        let epochs = Epochs::One;
        Self { shape, digests, epoch_size: None, epochs, from: 0, across_sweeps: false }
    }

    /// Groups consecutive sequences into chunks with these numbers of them, which are read together.
    pub fn chunks(mut self, sizes: impl IntoIterator<Item = usize>) -> Self {
        let (offsets, sequences) = (offsets_of(sizes), self.shape.sequences());
        self.digests[1] = match offsets[offsets.len() - 1] {
            held if held == sequences => digest("chunk", "sequences", &offsets),
            held => Err(format!("the chunks hold {held} sequences, but there are {sequences}")),
        };
        Self { shape: Shape { chunks: Some(Arc::new(offsets)), ..self.shape }, ..self }
    }

    /// Shuffles the chunks anew for each sweep, and their sequences within `window`. Without
    /// [`chunks`](Self::chunks), any window gives a full shuffle.
    pub fn shuffle(self, window: ShuffleWindow) -> Self {
        Self { shape: Shape { window: Some(window), ..self.shape }, ..self }
    }

    /// Makes epoch `e` the sequences that start in `e * samples..(e + 1) * samples`, in place of
    /// sweep `e`. An epoch in which none starts has no minibatch.
    pub fn epoch_size(self, samples: u64) -> Self {
        Self { epoch_size: Some(samples), ..self }
    }

    /// Gives `count` epochs in place of one: in the pipeline's [epoch](Pipeline::epoch) `e`, those
    /// from `e * count` on.
    ///
    /// Unlike [`Pipeline::epochs`], it keeps its chunks from one epoch to the next, and a seek does
    /// not move its end.
    pub fn epochs(self, count: u64) -> Self {
        Self { epochs: Epochs::Count(count), ..self }
    }

    /// Gives epochs without end, from the pipeline's own on.
    pub fn repeat(self) -> Self {
        Self { epochs: Epochs::Endless, ..self }
    }

    /// Leaves out the sequences that start before `position`. It costs the same in any sweep.
    ///
    /// A pipeline of one epoch is then set to the [epoch](Pipeline::epoch) that holds that position,
    /// and gives the rest of it. A resume within the pipeline's epochs takes the seek's place.
    pub fn seek(self, position: u64) -> Self {
        Self { from: position, ..self }
    }

    /// Lets a minibatch go on from one sweep into the next, within an epoch.
    pub fn across_sweeps(self) -> Self {
        Self { across_sweeps: true, ..self }
    }

    /// The number of samples in one sweep.
    pub fn sweep_size(&self) -> u64 {
        self.shape.samples()
    }

    /// This rank's indices for each step, to [`fetch`](Pipeline::fetch) one by one.
    pub fn minibatches(self, size: impl Into<MinibatchSize>) -> Pipeline<Minibatch<Vec<usize>>> {
        self.source(size.into(), Ok(()), |visit| visit.index)
    }

    /// This rank's sequences for each step, read from `dataset` a chunk at a time.
    ///
    /// It gives what [`minibatches`](Self::minibatches) and `fetch` give, except that a failure
    /// comes at the first sequence of its chunk. A rank holds its own chunks of the window, besides
    /// the sequences that are on their way out, and reads its next chunk ahead.
    ///
    /// ```
    /// use batchline::prelude::*;
    /// use batchline::sampler::{Timeline, ShuffleWindow};
    ///
    /// let words = ["a", "to", "and", "I", "of", "the"];
    /// let timeline = Timeline::new(words.map(str::len)).chunks([2, 2, 2]).shuffle(ShuffleWindow::Chunks(2));
    /// let mut letters = 0;
    /// for step in timeline.read(dataset::from_vec(words.into()), 4).blocking() {
    ///     letters += step?.data().concat().len();
    /// }
    /// assert_eq!(letters, 12);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn read<D: Dataset>(
        self,
        dataset: D,
        size: impl Into<MinibatchSize>,
    ) -> Pipeline<Minibatch<Vec<D::Item>>> {
        let (len, ours) = (dataset.len(), self.shape.sequences());
        let fits =
            require!(len == ours, "the dataset has {len} sequences, and the timeline {ours}");
        if self.shape.chunks.is_none() {
            return self.source(size.into(), fits, |visit| visit.index).fetch(dataset, Auto);
        }
        let fetch = stage_for(&dataset).runs(Runs::OnTasks(READS.into()));
        let (dataset, shape) = (Arc::new(dataset), self.shape.clone());
        let visits = self.source(size.into(), fits, Visit::clone);
        visits.over_samples(fetch, Minibatch::<Vec<Visit>>::put_together, move |start| {
            Chunks::new(dataset.clone(), shape.clone(), start)
        })
    }

    /// The sampler, whose minibatches hold what `sample` makes of each of this rank's sequences.
    fn source<T: Send + 'static>(
        self,
        size: MinibatchSize,
        check: Result<()>,
        sample: fn(&Visit) -> T,
    ) -> Pipeline<Minibatch<Vec<T>>> {
        let end = if size.is_local() { End::Apart } else { End::Together };
        let split = Some(Split { lanes: None, batch: None, end });
        let stage = stage("timeline", self.describe(size)).with(|it| it.ranks.split = split);
        let stage = stage.checked(self.check()).checked(size.check()).checked(check);
        let length =
            if matches!(self.epochs, Epochs::Endless) { Length::Endless } else { Length::Unknown };
        let epoch = self.from.checked_div(self.samples_an_epoch());
        let epoch = epoch.filter(|&epoch| epoch > 0 && matches!(self.epochs, Epochs::One));
        let source = Pipeline::source(stage, length, move |start| {
            Ok(Generated(Box::pin(Cursor::open(start, self.clone(), size)?.cuts(sample))))
        });
        epoch.map(|epoch| source.epoch(epoch)).unwrap_or(source)
    }

    fn samples_an_epoch(&self) -> u64 {
        self.epoch_size.unwrap_or(self.sweep_size())
    }

    fn check(&self) -> Result<()> {
        self.digests
            .iter()
            .try_for_each(|digest| digest.clone().map(drop).map_err(Error::setup))?;
        let is_shut =
            matches!(self.shape.window, Some(ShuffleWindow::Chunks(0) | ShuffleWindow::Samples(0)));
        positive("the window", usize::from(!is_shut))?;
        positive("the size of an epoch", usize::from(self.epoch_size != Some(0)))
    }

    /// What decides the order, as a checkpoint records it.
    fn describe(&self, size: MinibatchSize) -> String {
        let (shape, [lengths, chunks]) =
            (&self.shape, self.digests.clone().map(Result::unwrap_or_default));
        let chunks = format!("{} chunks #{chunks:016x}", shape.chunks());
        let shuffle = match shape.window {
            None => "none".into(),
            Some(_) if shape.chunks.is_none() => "all".into(),
            Some(ShuffleWindow::All) => format!("all {chunks}"),
            Some(ShuffleWindow::Chunks(count)) => format!("{count} of {chunks}"),
            Some(ShuffleWindow::Samples(count)) => format!("{count} samples of {chunks}"),
        };
        let (sequences, epoch) = (shape.sequences(), self.samples_an_epoch());
        let budget = if size.is_local() { "local" } else { "global" };
        format!(
            "sequences={sequences} #{lengths:016x}, shuffle={shuffle}, epoch={epoch}, budget={budget}"
        )
    }
}

/// The digest of the offsets of some `parts`, each of which must have `contents`.
fn digest(part: &str, contents: &str, offsets: &[usize]) -> Result<u64, String> {
    match offsets.windows(2).position(|ends| ends[0] == ends[1]) {
        _ if offsets.len() == 1 => Err(format!("there is no {part}: a timeline needs data")),
        _ if offsets[offsets.len() - 1] > usize::MAX / 4 => {
            Err(format!("there are too many {contents}"))
        }
        Some(empty) => Err(format!("{part} {empty} has no {contents}")),
        None => Ok(offsets.iter().fold(Digest::default(), |sum, &at| sum.word(at as u64)).finish()),
    }
}
