//! From what a user types to a list of files.

use std::io;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use super::content::Sample;
use super::file::Listed;
use super::remote::find::{Match, find};
use super::remote::{Remote, redacted, split_scheme};
use super::{braces, local, wildcards};
use crate::error::{Error, Result};

/// Why a file or a folder with this name is left out, if it is. A file that is named in full never is.
pub(crate) type Rule = fn(&str, Reached) -> Option<&'static str>;

/// How a listing came to a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reached {
    ByWildcard,
    InFolder,
}

/// What some paths stand for.
#[derive(Clone, Default)]
pub(crate) struct Found {
    pub files: Vec<Listed>,
    /// Files and whole folders, each with the reason.
    pub left_out: Vec<(PathBuf, &'static str)>,
    /// Of `files`, if it has been read.
    pub sample: Option<Sample>,
}

impl Found {
    /// Leaves out each file for which `why` has a reason.
    pub fn leave_out(&mut self, mut why: impl FnMut(&Listed) -> Option<&'static str>) {
        self.sample = None;
        self.files.retain(|file| {
            let reason = why(file);
            self.left_out.extend(reason.map(|reason| (file.path.clone(), reason)));
            reason.is_none()
        });
    }
}

/// The files of each pattern in turn: a file, a folder, a glob, or braces around any of those.
pub(crate) fn list(patterns: &[PathBuf], remote: &Remote, rule: Rule) -> Result<Found> {
    if patterns.is_empty() {
        return Err(Error::setup("the list of paths is empty"));
    }
    remote.check_origins(&urls(patterns)?)?;
    let mut lister = Lister { found: Found::default(), rule };
    for run in patterns.chunk_by(|a, b| url(a).is_some() && url(b).is_some()) {
        let local = run[0].to_str().and_then(|text| text.strip_prefix("file://"));
        let pattern = local.map_or(&*run[0], Path::new);
        // A name that exists is taken as it is, whatever brackets it holds.
        match pattern.to_str().filter(|_| !pattern.exists()) {
            _ if url(pattern).is_some() => {
                for (url, matches) in find(urls(run)?, remote)? {
                    lister.add_objects(matches?).map_err(|error| error.context(url))?;
                }
            }
            Some(text) => expand(text)?.try_for_each(|name| lister.add_matches(&name))?,
            None => lister.add_named(pattern)?,
        }
    }
    let mut sizes = lister.found.files.iter().map(|file| file.size);
    match sizes.try_fold(0, u64::checked_add) {
        Some(_) => Ok(lister.found),
        None => Err(Error::fatal("the files claim more than 2^64 bytes")),
    }
}

/// A path that is a URL, and not of a local file.
pub(crate) fn url(pattern: &Path) -> Option<&str> {
    let text = pattern.to_str()?.trim_start();
    split_scheme(text).is_some_and(|(scheme, _)| scheme != "file").then_some(text)
}

/// The URLs among some paths, with their braces expanded.
fn urls(patterns: &[PathBuf]) -> Result<Vec<String>> {
    let each = patterns.iter().filter_map(|path| url(path)).map(expand);
    Ok(each.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}

fn expand(pattern: &str) -> Result<impl Iterator<Item = String>> {
    braces::expand(pattern).map_err(|error| error.context(redacted(pattern)))
}

const NO_DATA: &str = "this folder holds no data files";

struct Lister {
    found: Found,
    rule: Rule,
}

impl Lister {
    /// Adds the data files among the objects of one URL.
    fn add_objects(&mut self, matches: Vec<Match>) -> Result<()> {
        let before = self.found.files.len();
        for Match { file, below } in matches {
            let by_wildcard = usize::from(file.unnamed > below);
            let names = file.path.ancestors().take(below + by_wildcard).enumerate();
            let outermost = names.filter_map(|(up, path)| {
                let reached = if up < below { Reached::InFolder } else { Reached::ByWildcard };
                Some((path.to_owned(), (self.rule)(&path.file_name()?.to_string_lossy(), reached)?))
            });
            match outermost.last() {
                None => self.found.files.push(file),
                Some(known) if self.found.left_out.last() == Some(&known) => {}
                Some(left_out) => self.found.left_out.push(left_out),
            }
        }
        self.has_added(before, NO_DATA)
    }

    fn add_matches(&mut self, name: &str) -> Result<()> {
        if !wildcards::is_pattern(name) || Path::new(name).exists() {
            return self.add_named(Path::new(name));
        }
        let paths = wildcards::expand(Path::new(""), name).map_err(|error| error.context(name))?;
        let named = names(Path::new(name)).take_while(|name| !wildcards::is_pattern(name)).count();
        let before = self.found.files.len();
        for path in paths {
            self.add(&path, names(&path).count().saturating_sub(named))?;
        }
        self.has_added(before, "no file matches this pattern").map_err(|error| error.context(name))
    }

    fn add_named(&mut self, path: &Path) -> Result<()> {
        let before = self.found.files.len();
        self.add(path, 0)?;
        self.has_added(before, NO_DATA).map_err(|error| error.context(path.display()))
    }

    fn has_added(&self, before: usize, or_else: &'static str) -> Result<()> {
        if self.found.files.len() > before { Ok(()) } else { Err(Error::setup(or_else)) }
    }

    /// Adds a file, or all the data files below a folder. Wildcards gave the path's last `unnamed` names.
    fn add(&mut self, path: &Path, unnamed: usize) -> Result<()> {
        let Self { found: Found { files, left_out, .. }, rule } = self;
        let is_wanted = |entry: &walkdir::DirEntry| {
            let reached = if entry.depth() > 0 { Reached::InFolder } else { Reached::ByWildcard };
            let reason = rule(&entry.file_name().to_string_lossy(), reached);
            let reason = reason.filter(|_| entry.depth() + unnamed > 0);
            left_out.extend(reason.map(|reason| (entry.path().to_owned(), reason)));
            reason.is_none()
        };
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(is_wanted) {
            let (metadata, entry) = entry
                .and_then(|entry| Ok((entry.metadata()?, entry)))
                .map_err(|error| unlisted(error, path))?;
            if metadata.is_file() {
                let unnamed = unnamed + entry.depth();
                files.push(Listed { unnamed, ..local::listed(&metadata, entry.into_path()) });
            } else if !metadata.is_dir() {
                let text = "this is not a regular file, so it could not be read again on a resume";
                return Err(Error::setup(text).context(entry.path().display()));
            }
        }
        Ok(())
    }
}

fn names(path: &Path) -> impl Iterator<Item = std::borrow::Cow<'_, str>> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| part.as_os_str().to_string_lossy())
}

fn unlisted(error: walkdir::Error, root: &Path) -> Error {
    if error.loop_ancestor().is_some() {
        return Error::setup(error);
    }
    // An empty path would leave a message with no subject.
    let path = Some(error.path().unwrap_or(root)).filter(|path| !path.as_os_str().is_empty());
    let path = path.map_or("\"\"".into(), |path| path.display().to_string());
    match error.into_io_error().expect("it is not a loop") {
        error if error.kind() == io::ErrorKind::NotFound => Error::setup(error).context(path),
        error => Error::fatal(error).context(path),
    }
}
