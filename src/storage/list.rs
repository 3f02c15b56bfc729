//! From what a user types to a list of files.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::{braces, wildcards};
use crate::error::{Error, Result};

/// A file as it was when listed.
#[derive(Clone, Debug)]
pub(crate) struct Listed {
    pub path: PathBuf,
    pub size: u64,
}

/// The files of each pattern in turn: a file, a folder, a glob, or braces around any of those.
pub(crate) fn list(patterns: &[PathBuf]) -> Result<Vec<Listed>> {
    if patterns.is_empty() {
        return Err(Error::setup("the list of paths is empty"));
    }
    let mut files = Vec::new();
    for pattern in patterns {
        // A name that exists is taken as it is, whatever brackets it holds.
        match pattern.to_str().filter(|_| !pattern.exists()) {
            Some(text) => {
                let mut names = braces::expand(text).map_err(|error| error.context(text))?;
                names.try_for_each(|name| add_matches(&name, &mut files))?;
            }
            None => add_some(pattern, &mut files)?,
        }
    }
    Ok(files)
}

fn add_matches(name: &str, files: &mut Vec<Listed>) -> Result<()> {
    if name.contains("://") {
        // The rest of a URL may hold a password.
        let scheme = name.split_once("://").map_or("", |(scheme, _)| scheme);
        return Err(Error::setup(format!("{scheme}:// URLs cannot be read; give a local path")));
    }
    if !wildcards::is_pattern(name) || Path::new(name).exists() {
        return add_some(Path::new(name), files);
    }
    let paths = wildcards::expand(name).map_err(|error| error.context(name))?;
    let before = files.len();
    paths.iter().try_for_each(|path| add(path, files))?;
    if files.len() == before {
        return Err(Error::setup("no file matches this pattern").context(name));
    }
    Ok(())
}

fn add_some(path: &Path, files: &mut Vec<Listed>) -> Result<()> {
    let before = files.len();
    add(path, files)?;
    if files.len() == before {
        return Err(Error::setup("this folder holds no data files").context(path.display()));
    }
    Ok(())
}

/// Adds a file, or all the data files below a folder.
fn add(path: &Path, files: &mut Vec<Listed>) -> Result<()> {
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || is_data(entry.file_name())) {
        let (metadata, entry) = entry
            .and_then(|entry| Ok((entry.metadata()?, entry)))
            .map_err(|error| unlisted(error, path))?;
        if metadata.is_file() {
            files.push(Listed { path: entry.into_path(), size: metadata.len() });
        } else if !metadata.is_dir() {
            return Err(Error::setup(
                "this is not a regular file, so it could not be read again on a resume",
            )
            .context(entry.path().display()));
        }
    }
    Ok(())
}

/// Only what is known to sit beside data is left out, so that no data is lost for its name.
fn is_data(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    let stem = name.split('.').next().unwrap_or_default();
    !name.starts_with('_')
        && !["", "readme", "license", "licence"].contains(&stem)
        && !["thumbs.db", "desktop.ini"].contains(&&*name)
}

fn unlisted(error: walkdir::Error, root: &Path) -> Error {
    let path = error.path().unwrap_or(root).to_owned();
    if error.loop_ancestor().is_some() {
        return Error::setup(error);
    }
    match error.into_io_error() {
        Some(error) if error.kind() == io::ErrorKind::NotFound => {
            Error::setup(error).context(quoted(&path))
        }
        Some(error) => Error::fatal(error).context(quoted(&path)),
        None => Error::fatal("it cannot be listed").context(quoted(&path)),
    }
}

/// An empty path would leave a message with no subject.
fn quoted(path: &Path) -> impl Display {
    if path.as_os_str().is_empty() { Path::new("\"\"") } else { path }.display()
}
