//! A folder with the checkpoints of all ranks, at the last few steps.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::stored::Checkpoint;
use crate::error::{Error, Result, positive};
use crate::pipeline::ranks::Replica;
use crate::random::digest::Digest;
use crate::system::replace::sync_folder_of;

/// A folder that all ranks save their checkpoints into, and that any number of ranks resumes from.
///
/// Each step has a folder of its own inside, with a file for each rank. A step is complete once
/// every rank has saved it. Only complete steps are loaded, and a step is only removed when enough
/// later ones are complete, so a kill at any moment loses nothing. All ranks must see the same folder.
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
    path: PathBuf,
    keep: usize,
}

/// An epoch, and a number of steps in it.
type Moment = (u64, u64);

/// The ranks that have saved a step together: their number, and a digest of their run's settings. A
/// step's folder can also hold what an earlier run had saved before it was killed.
type World = (usize, String);

/// The end of the name of a rank that has ended. Its file also stands for the later steps of the others.
const ENDED: &str = ".ended.json";
/// What is added to the name of a file that lay ahead of a run which went back.
const SET_ASIDE: &str = ".set-aside";

/// What a checkpoint does not tell of the run that saves it.
pub(crate) struct Saver<'a> {
    pub replica: Replica,
    pub resumed: Option<&'a Checkpoint>,
    /// Whether its ranks all end at one step, though their data does not.
    pub can_fill: bool,
}

impl CheckpointFolder {
    /// The folder at `path`, which the first save makes. It keeps 2 complete steps.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), keep: 2 }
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
        let path = self.path_of(checkpoint.moment());
        fs::create_dir_all(&path).map_err(|error| cannot("make", &path, error))?;
        Ok(path)
    }

    /// The newest complete step, as one checkpoint, or `None` if there is none, as on a first run.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read, or a file of that step is damaged.
    pub fn load(&self) -> Result<Option<Checkpoint>> {
        self.complete()?.pop().map(|(_, files)| merged(&files)).transpose()
    }

    /// The newest complete step that lies at or before `steps` of `epoch`, to go back to it.
    ///
    /// `steps` counts as [`Checkpoint::steps`] does, without those that were skipped.
    ///
    /// Once a run from there has saved a further step, [`load`](Self::load) no longer gives the later steps of the
    /// run that it left. Their files get `.set-aside` added to their names, and are removed as the new run passes them.
    pub fn load_before(&self, epoch: u64, steps: u64) -> Result<Option<Checkpoint>> {
        let found = self.complete()?.into_iter().rfind(|(moment, _)| *moment <= (epoch, steps));
        found.map(|(_, files)| merged(&files)).transpose()
    }

    pub(crate) fn save(&self, checkpoint: &Checkpoint, saver: Saver<'_>) -> Result<()> {
        let (Saver { replica, resumed, can_fill }, now) = (saver, checkpoint.moment());
        positive("the number of steps to keep", self.keep)?;
        let (saved, rank, world) = (&checkpoint.0, replica.rank(), replica.world_size());
        let steps = saved.distributed.map_or([0; 2], |steps| [steps.lanes, steps.batch]);
        let run = [saved.seed, saved.order, steps[0] as u64, steps[1] as u64];
        let run = run.into_iter().fold(Digest::default(), Digest::word);
        let changes = checkpoint.changes().map(|change| change.what.to_string());
        let run = changes.fold(run, |run, what| run.bytes(what.as_bytes())).finish() as u32;
        let (run, ends_alone) = (format!("{run:08x}"), saved.uneven && !can_fill);
        let end = if ends_alone && checkpoint.is_finished() { ENDED } else { ".json" };
        if rank == 0 && resumed.is_some_and(|resumed| resumed.moment() < now) {
            self.set_aside(now, &(world, run.clone()))?;
        }
        let folder = self.folder_of(checkpoint)?;
        checkpoint.save(folder.join(format!("rank-{rank}-of-{world}-{run}{end}")))?;
        sync_folder_of(&folder);
        // One rank is enough, and a thousand would each list a thousand files.
        if rank == 0 { self.prune(now) } else { Ok(()) }
    }

    /// Makes the steps that earlier runs have left from `now` on incomplete. The other ranks of `own` may be ahead
    /// of the first, so their files stay.
    fn set_aside(&self, now: Moment, own: &World) -> Result<()> {
        for moment in self.moments()?.into_iter().filter(|moment| *moment >= now) {
            let folder = self.path_of(moment);
            let is_left = |(rank, world)| world != *own || rank == 0 && moment > now;
            for name in names_in(&folder)?.iter().filter(|name| part(name).is_some_and(is_left)) {
                let file = folder.join(name);
                fs::rename(&file, folder.join(format!("{name}{SET_ASIDE}")))
                    .map_err(|error| cannot("rename", &file, error))?;
            }
        }
        Ok(())
    }

    /// Removes the steps before the last few complete ones up to `now`, but those that they need.
    fn prune(&self, now: Moment) -> Result<()> {
        let complete = self.complete()?;
        let past = &complete[..complete.partition_point(|(moment, _)| *moment <= now)];
        let Some(oldest) = past.len().checked_sub(self.keep) else { return Ok(()) };
        let needed = || complete[oldest..].iter().flat_map(|(_, files)| files);
        for moment in self.moments()?.into_iter().filter(|moment| *moment < past[oldest].0) {
            let folder = self.path_of(moment);
            if !needed().any(|file| file.starts_with(&folder)) {
                // The ranks' files go first, so that a step with half a model is never complete.
                let mut ranks = names_in(&folder)?.into_iter().filter(|name| part(name).is_some());
                let removed = ranks.try_for_each(|name| fs::remove_file(folder.join(name)));
                removed
                    .and_then(|()| fs::remove_dir_all(&folder))
                    .map_err(|error| cannot("remove", &folder, error))?;
            }
        }
        Ok(())
    }

    /// The complete steps from the oldest on, each with a file for each rank.
    fn complete(&self) -> Result<Vec<(Moment, Vec<PathBuf>)>> {
        let (mut complete, mut ended) =
            (Vec::new(), BTreeMap::<_, BTreeMap<usize, PathBuf>>::new());
        for moment in self.moments()? {
            let (folder, mut worlds) = (self.path_of(moment), BTreeMap::<_, BTreeMap<_, _>>::new());
            for name in names_in(&folder)? {
                let Some((rank, world)) = part(&name) else { continue };
                // Where a rank has saved both, the name of its end comes first.
                worlds.entry(world).or_default().entry(rank).or_insert(folder.join(name));
            }
            let mut whole = None;
            for (world, own) in worlds {
                let (size, ended) = (world.0, ended.entry((moment.0, world)).or_default());
                let mut files = ended.clone();
                files.extend(own);
                // A resume with a higher limit lets a rank go on after its end.
                if files.len() == size {
                    ended.clear();
                    whole.get_or_insert_with(|| files.values().cloned().collect());
                }
                ended.extend(files.into_iter().filter(|(_, file)| is_of_an_end(file)));
            }
            complete.extend(whole.map(|files| (moment, files)));
        }
        Ok(complete)
    }

    fn path_of(&self, (epoch, steps): Moment) -> PathBuf {
        self.path.join(format!("epoch-{epoch}-step-{steps}"))
    }

    fn moments(&self) -> Result<Vec<Moment>> {
        let moment = |name: String| {
            let (epoch, steps) = name.strip_prefix("epoch-")?.split_once("-step-")?;
            let moment = (epoch.parse().ok()?, steps.parse().ok()?);
            self.path_of(moment).ends_with(&name).then_some(moment)
        };
        let mut moments = Vec::from_iter(names_in(&self.path)?.into_iter().filter_map(moment));
        moments.sort_unstable();
        Ok(moments)
    }
}

fn is_of_an_end(file: &Path) -> bool {
    file.to_string_lossy().ends_with(ENDED)
}

fn merged(files: &[PathBuf]) -> Result<Checkpoint> {
    Checkpoint::merge(files.iter().map(Checkpoint::load).collect::<Result<Vec<_>>>()?)
}

/// The rank and the world of the file with this name, if it is a checkpoint.
fn part(name: &str) -> Option<(usize, World)> {
    let stem = name.strip_suffix(ENDED).or(name.strip_suffix(".json"))?;
    let (rank, rest) = stem.strip_prefix("rank-")?.split_once("-of-")?;
    let (size, run) = rest.split_once('-').filter(|(_, run)| run.len() == 8)?;
    let (rank, size) = (rank.parse().ok()?, size.parse().ok()?);
    (rank < size).then(|| (rank, (size, run.to_owned())))
}

/// In order. A folder that is not there has none.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    let name =
        |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    let mut names: Vec<_> = match fs::read_dir(folder).and_then(|all| all.map(name).collect()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        names => names.map_err(|error| cannot("read", folder, error))?,
    };
    names.sort_unstable();
    Ok(names)
}

fn cannot(verb: &str, path: &Path, error: io::Error) -> Error {
    Error::fatal(error).context(format_args!("cannot {verb} {}", path.display()))
}
