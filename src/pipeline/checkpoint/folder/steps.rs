//! The folders of the steps: what they are called, which are complete, and how they are removed.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::{Error, Result};

/// An epoch, and a number of steps in it.
pub(super) type Moment = (u64, u64);

/// The ranks that have saved a step together: their number, and a digest of their run's settings. A
/// step's folder can also hold what an earlier run had saved before it was killed.
pub(super) type World = (usize, String);

/// The end of the name of a rank that has ended. Its file also stands for the later steps of the others.
const ENDED: &str = ".ended.json";
/// What is added to the name of a file that lay ahead of a run which went back.
const SET_ASIDE: &str = ".set-aside";

/// The folder that holds them.
#[derive(Clone, Debug)]
pub(super) struct StepFolders(pub PathBuf);

/// A step with a file for each rank.
pub(super) struct Complete {
    pub moment: Moment,
    pub world: World,
    pub files: Vec<PathBuf>,
}

impl StepFolders {
    pub fn make(&self, moment: Moment) -> Result<PathBuf> {
        let path = self.path_of(moment);
        fs::create_dir_all(&path).map_err(|error| cannot("make", &path, error))?;
        Ok(path)
    }

    /// From the oldest on.
    pub fn complete(&self) -> Result<Vec<Complete>> {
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
                let ended = ended.entry((moment.0, world.clone())).or_default();
                let running = own.keys().filter(|rank| !ended.contains_key(rank)).count();
                if ended.len() + running == world.0 {
                    let mut files = ended.clone();
                    files.extend(own.clone());
                    whole.get_or_insert(Complete {
                        moment,
                        world,
                        files: files.into_values().collect(),
                    });
                    // A resume with a higher limit lets a rank go on after its end.
                    ended.retain(|rank, _| !own.contains_key(rank));
                }
                ended.extend(own.into_iter().filter(|(_, file)| is_of_an_end(file)));
            }
            complete.extend(whole);
        }
        Ok(complete)
    }

    /// Renames the files after `start` that `is_left` picks by their step, rank and world. Other ranks may
    /// do so at the same time.
    pub fn set_aside(
        &self,
        start: Moment,
        is_left: impl Fn(Moment, usize, &World) -> bool,
    ) -> Result<()> {
        for moment in self.moments()?.into_iter().filter(|moment| *moment > start) {
            let folder = self.path_of(moment);
            for name in names_in(&folder)? {
                if part(&name).is_some_and(|(rank, world)| is_left(moment, rank, &world)) {
                    let file = folder.join(&name);
                    unless_raced(fs::rename(&file, folder.join(name + SET_ASIDE)))
                        .map_err(|error| cannot("rename", &file, error))?;
                }
            }
        }
        Ok(())
    }

    /// Removes all before the last `keep` complete steps up to `last`, but the files that those need. Other
    /// ranks may do so at the same time.
    pub fn prune(&self, keep: usize, last: Moment) -> Result<()> {
        let complete = self.complete()?;
        let past = complete.partition_point(|step| step.moment <= last);
        let Some(oldest) = past.checked_sub(keep) else { return Ok(()) };
        let needed =
            HashSet::<_>::from_iter(complete[oldest..].iter().flat_map(|step| &step.files));
        for moment in self.moments()?.into_iter().filter(|it| *it < complete[oldest].moment) {
            let folder = self.path_of(moment);
            let mut names = names_in(&folder)?;
            // The ranks' files go first, so that a step with half a model is never complete.
            names.sort_by_cached_key(|name| part(name).is_none());
            let paths = names.iter().map(|name| folder.join(name));
            paths
                .filter(|path| !needed.contains(path))
                .try_for_each(|path| unless_raced(remove(&path)))
                .and_then(|()| unless_raced(fs::remove_dir(&folder)))
                .map_err(|error| cannot("remove", &folder, error))?;
        }
        Ok(())
    }

    fn path_of(&self, (epoch, steps): Moment) -> PathBuf {
        self.0.join(format!("epoch-{epoch}-step-{steps}"))
    }

    /// In order.
    pub fn moments(&self) -> Result<Vec<Moment>> {
        let moment = |name: String| {
            let (epoch, steps) = name.strip_prefix("epoch-")?.split_once("-step-")?;
            let moment = (epoch.parse().ok()?, steps.parse().ok()?);
            self.path_of(moment).ends_with(&name).then_some(moment)
        };
        let mut moments = Vec::from_iter(names_in(&self.0)?.into_iter().filter_map(moment));
        moments.sort_unstable();
        Ok(moments)
    }
}

pub(super) fn name_of(rank: usize, (size, run): &World, has_ended: bool) -> String {
    format!("rank-{rank}-of-{size}-{run}{}", if has_ended { ENDED } else { ".json" })
}

/// The rank and the world of the file with this name, if it is a checkpoint.
fn part(name: &str) -> Option<(usize, World)> {
    let stem = name.strip_suffix(ENDED).or(name.strip_suffix(".json"))?;
    let (rank, rest) = stem.strip_prefix("rank-")?.split_once("-of-")?;
    let (size, run) = rest.split_once('-').filter(|(_, run)| run.len() == 8)?;
    let (rank, size) = (rank.parse().ok()?, size.parse().ok()?);
    (rank < size).then(|| (rank, (size, run.to_owned())))
}

fn is_of_an_end(file: &Path) -> bool {
    file.to_string_lossy().ends_with(ENDED)
}

fn remove(path: &Path) -> io::Result<()> {
    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// It is no failure that another rank was first, or that a folder still holds a file.
fn unless_raced(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{DirectoryNotEmpty, NotFound, StaleNetworkFileHandle};
    result.or_else(|error| match error.kind() {
        NotFound | StaleNetworkFileHandle | DirectoryNotEmpty => Ok(()),
        _ => Err(error),
    })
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

pub(super) fn cannot(verb: &str, path: &Path, error: io::Error) -> Error {
    Error::fatal(error).context(format_args!("cannot {verb} {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_that_prune_at_once_leave_the_last_steps_and_the_end_that_those_need() {
        let temporary = tempfile::tempdir().unwrap();
        let (steps, world) = (StepFolders(temporary.path().into()), (2, "01234567".into()));
        for step in 0..200 {
            let folder = steps.make((0, step)).unwrap();
            fs::create_dir_all(folder.join("model/layers")).unwrap();
            for rank in usize::from(step > 5)..2 {
                fs::write(folder.join(name_of(rank, &world, (rank, step) == (0, 5))), "").unwrap();
            }
        }
        std::thread::scope(|scope| {
            (0..4).for_each(|_| drop(scope.spawn(|| steps.prune(2, (0, 199)).unwrap())))
        });
        assert_eq!(steps.moments().unwrap(), [(0, 5), (0, 198), (0, 199)]);
        assert_eq!(names_in(&steps.path_of((0, 5))).unwrap(), ["rank-0-of-2-01234567.ended.json"]);
        assert_eq!(steps.complete().unwrap().len(), 2);
    }
}
