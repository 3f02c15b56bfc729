//! One rank's save: whether it may use the folder, what it sets aside, and whether it is the one to prune.
//!
//! The ranks cannot talk to each other here, so each decides from the checkpoint that they all resumed from.

use std::path::PathBuf;
use std::sync::Mutex;
use std::{fs, io};

use super::steps::{Complete, Moment, StepFolders, World, cannot, name_of};
use crate::error::{Error, Result};
use crate::pipeline::checkpoint::stored::{Checkpoint, Content};
use crate::pipeline::ranks::Replica;
use crate::random::digest::Digest;
use crate::system::replace::sync_folder_of;
use crate::system::sync::lock;

/// The folder in which each rank of an uneven run notes that it has ended.
const ENDS: &str = "ended";

/// What a checkpoint does not tell of the run that saves it.
pub(crate) struct Saver<'a> {
    pub replica: Replica,
    /// The checkpoint from which it continues this epoch.
    pub resumed: Option<&'a Checkpoint>,
    /// Whether its ranks all end at one step, though their data does not.
    pub can_fill: bool,
    /// Those into which it has saved a step of its own. It is `None` before the first poll.
    pub folders: Option<&'a Mutex<Vec<PathBuf>>>,
}

struct Save<'a> {
    steps: &'a StepFolders,
    rank: usize,
    world: World,
    /// Where the run began in this epoch, and where it is.
    start: Moment,
    now: Moment,
    /// The first rank that was still running at the start.
    lead: usize,
    /// What a rank of this run notes at its end, if they end one by one.
    note: Option<String>,
    has_ended: bool,
}

pub(super) fn save(
    steps: &StepFolders,
    keep: usize,
    checkpoint: &Checkpoint,
    saver: Saver<'_>,
) -> Result<()> {
    let save = Save::new(steps, checkpoint, &saver);
    let mut has_gone_on = saver.folders.is_some_and(|folders| lock(folders).contains(&steps.0));
    if !has_gone_on {
        save.check_unused(saver.resumed.is_some())?;
        let is_new_end = save.has_ended && !saver.resumed.is_some_and(Checkpoint::is_finished);
        has_gone_on = save.now > save.start || is_new_end && save.rank == save.lead;
        if has_gone_on {
            save.set_aside()?;
            saver.folders.into_iter().for_each(|folders| lock(folders).push(steps.0.clone()));
        }
    }
    save.write(checkpoint)?;
    if !save.is_pruner() {
        return Ok(());
    }
    // An end completes the steps of all ranks that are ahead.
    let last = if save.has_ended && has_gone_on { (save.now.0, u64::MAX) } else { save.now };
    steps.prune(keep, last)
}

impl<'a> Save<'a> {
    fn new(steps: &'a StepFolders, checkpoint: &Checkpoint, saver: &Saver<'_>) -> Self {
        let (rank, size) = (saver.replica.rank(), saver.replica.world_size());
        let (world, epoch) = ((size, digest_of_run(checkpoint)), checkpoint.epoch());
        let start = saver.resumed.map_or((epoch, 0), Checkpoint::moment);
        let ends_alone = checkpoint.0.uneven && !saver.can_fill;
        let of_all = saver.resumed.map(|saved| &saved.0);
        let of_all = of_all.filter(|saved| saved.world == size && saved.parts.len() == size);
        let running = |saved: &Content| saved.parts.iter().position(|part| !part.finished);
        let lead = of_all.filter(|_| ends_alone).and_then(running).unwrap_or(0);
        let from = of_all.map_or(0, |_| start.1);
        let note = ends_alone.then(|| format!("{size} {} {epoch} {from}\n", world.1));
        // A rank that had ended before the resume would save among steps that are being removed.
        let now = checkpoint.moment().max(start);
        let has_ended = ends_alone && checkpoint.is_finished();
        Self { steps, rank, world, start, now, lead, note, has_ended }
    }

    /// Refuses to replace the steps of an earlier run, unless this one has gone back to one of them.
    fn check_unused(&self, has_resumed: bool) -> Result<()> {
        let complete = self.steps.complete()?;
        if has_resumed && complete.iter().any(|step| step.moment == self.start) {
            return Ok(());
        }
        // Other ranks may have completed this step with what a killed run had left of it. If they do not wait
        // for this one, the lead may also have gone further, and pruned the start.
        let may_be_behind = has_resumed && self.rank != self.lead;
        let is_own = |step: &&Complete| {
            step.world == self.world && (step.moment == self.now || may_be_behind)
        };
        let mut others = complete.iter().filter(|step| !is_own(step));
        let Some(later) = others.rfind(|step| step.moment > self.start) else { return Ok(()) };
        let (path, (epoch, steps)) = (self.steps.0.display(), later.moment);
        Err(Error::checkpoint(format!(
            "{path} holds an earlier run up to step {steps} of epoch {epoch}, and this run has not resumed from any \
             of its steps: resume from `CheckpointFolder::load`, or save into another folder, or remove this one"
        )))
    }

    /// Makes the steps incomplete that earlier runs have made after the start.
    ///
    /// A file of this world may also be that of a rank which is ahead. So of those, only the lead sets aside its
    /// own, and it does so before any rank prunes.
    fn set_aside(&self) -> Result<()> {
        self.steps.set_aside(self.start, |moment, rank, world| {
            *world != self.world || [rank, self.rank] == [self.lead; 2] && moment != self.now
        })
    }

    fn write(&self, checkpoint: &Checkpoint) -> Result<()> {
        let name = name_of(self.rank, &self.world, self.has_ended);
        let write = || {
            let folder = self.steps.make(self.now)?;
            checkpoint.save(folder.join(&name)).map(|()| sync_folder_of(&folder))
        };
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        match write() {
            // A rank that is ahead has just pruned this step.
            Err(error) if error.downcast_ref().is_some_and(is_missing) => write()?,
            written => written?,
        }
        let Some(note) = self.note.as_ref().filter(|_| self.has_ended) else { return Ok(()) };
        let path = self.note_of(self.rank);
        fs::create_dir_all(self.steps.0.join(ENDS))
            .and_then(|()| fs::write(&path, note))
            .map_err(|error| cannot("write", &path, error))
    }

    /// The first running rank from the lead on prunes. One is enough, and a thousand would each list a thousand
    /// files. Each looks back only to the nearest that is running, so all together look for one note a rank.
    fn is_pruner(&self) -> bool {
        let size = self.world.0;
        let mut before =
            (0..(self.rank + size - self.lead) % size).map(|at| (self.lead + at) % size).rev();
        let noted = |rank| fs::read_to_string(self.note_of(rank));
        before.all(|rank| {
            self.note.as_ref().is_some_and(|own| noted(rank).is_ok_and(|it| it == *own))
        })
    }

    fn note_of(&self, rank: usize) -> PathBuf {
        self.steps.0.join(ENDS).join(format!("rank-{rank}"))
    }
}

/// Of the settings in which two runs of one program can differ.
fn digest_of_run(checkpoint: &Checkpoint) -> String {
    let saved = &checkpoint.0;
    let steps = saved.distributed.map_or([0; 2], |steps| [steps.lanes, steps.batch]);
    let run = [saved.seed, saved.order, steps[0] as u64, steps[1] as u64];
    let run = run.into_iter().fold(Digest::default(), Digest::word);
    let changes = checkpoint.changes().map(|change| change.what.to_string());
    format!("{:08x}", changes.fold(run, |run, what| run.bytes(what.as_bytes())).finish() as u32)
}
