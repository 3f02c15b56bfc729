//! A folder with the checkpoints of all ranks, at the last few steps.

mod save;
mod steps;

use std::path::PathBuf;

pub(crate) use self::save::Saver;
use self::save::save;
use self::steps::{Moment, StepFolders};
use super::stored::Checkpoint;
use crate::error::{Result, positive};

/// A folder that all ranks save their checkpoints into, and that any number of ranks resumes from.
///
/// Each step has a folder of its own inside, with a file for each rank. A step is complete once
/// every rank has saved it. Only complete steps are loaded, and a step is only removed when enough
/// later ones are complete, so a kill at any moment loses nothing. All ranks must see the same folder.
///
/// A run that starts afresh is refused at its first save if the folder holds the steps of another.
///
/// ```
/// use batchline::prelude::*;
/// # let temporary = tempfile::tempdir()?;
/// # let path = temporary.path().join("run");
///
/// let folder = CheckpointFolder::new(path);
/// let build = || sampler::sequential(100).distribute(4);
/// for rank in 0..2 {
///     let mut steps = build().replica(Replica::new(rank, 2)?).resume(folder.load()?).blocking();
///     steps.next().unwrap()?;
///     steps.save_to(&folder)?;
/// }
/// let mut alone = build().resume(folder.load()?).blocking();
/// assert_eq!(alone.next().unwrap()?.samples(), [4, 5, 6, 7]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct CheckpointFolder {
    steps: StepFolders,
    keep: usize,
}

impl CheckpointFolder {
    /// The folder at `path`, which the first save makes. It keeps 2 complete steps.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { steps: StepFolders(path.into()), keep: 2 }
    }

    /// Keeps this many complete steps. One more can be there until the next save.
    pub fn keep(self, steps: usize) -> Self {
        Self { keep: steps, ..self }
    }

    /// The folder of a checkpoint's step, which is made if need be.
    ///
    /// Save your model there before [`save_to`](crate::Pipeline::save_to). It is then whole in every
    /// complete step, and is removed with that step. A run can come to a step that an earlier one has
    /// saved, so write each file under another name and then rename it.
    pub fn folder_of(&self, checkpoint: &Checkpoint) -> Result<PathBuf> {
        self.steps.make(checkpoint.moment())
    }

    /// The newest complete step, as one checkpoint, or `None` if there is none, as on a first run.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read, or a file of that step is damaged.
    pub fn load(&self) -> Result<Option<Checkpoint>> {
        self.load_until((u64::MAX, u64::MAX))
    }

    /// The newest complete step that lies at or before `steps` of `epoch`, to go back to it.
    ///
    /// `steps` counts as [`Checkpoint::steps`] does, without those that were skipped.
    ///
    /// Once a run from there has saved a further step, neither this nor [`load`](Self::load) gives the steps that
    /// the earlier run had made after it. Their files get `.set-aside` added to their names, and are removed as the
    /// new run passes them. To go back further than the oldest step, save into another folder.
    pub fn load_before(&self, epoch: u64, steps: u64) -> Result<Option<Checkpoint>> {
        self.load_until((epoch, steps))
    }

    /// The newest complete step up to `last`.
    fn load_until(&self, last: Moment) -> Result<Option<Checkpoint>> {
        loop {
            let before = self.steps.moments()?;
            let found = self.steps.complete()?.into_iter().rfind(|step| step.moment <= last);
            let loaded = found.map(|step| merged(&step.files)).transpose();
            // A run that is still going may have removed what was listed.
            if matches!(loaded, Ok(Some(_))) || self.steps.moments()? == before {
                return loaded;
            }
        }
    }

    pub(crate) fn save(&self, checkpoint: &Checkpoint, saver: Saver<'_>) -> Result<()> {
        positive("the number of steps to keep", self.keep)?;
        save(&self.steps, self.keep, checkpoint, saver)
    }
}

fn merged(files: &[PathBuf]) -> Result<Checkpoint> {
    Checkpoint::merge(files.iter().map(Checkpoint::load).collect::<Result<Vec<_>>>()?)
}
