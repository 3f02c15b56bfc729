//! From what a user types to a list of files.

use std::collections::HashSet;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use walkdir::WalkDir;

use super::file::Listed;
use super::remote::find::Finder;
use super::remote::{Remote, redacted, split_scheme};
use super::{braces, wildcards};
use crate::error::{Error, Result};

/// Whether a file or a folder below a folder is wanted, by its name.
pub(crate) type Keep = fn(&str) -> bool;

/// The files of each pattern in turn: a file, a folder, a glob, or braces around any of those.
pub(crate) fn list(patterns: &[PathBuf], remote: &Remote, keep: Keep) -> Result<Vec<Listed>> {
    if patterns.is_empty() {
        return Err(Error::setup("the list of paths is empty"));
    }
    let mut files = Vec::new();
    for run in patterns.chunk_by(|a, b| url(a).is_some() && url(b).is_some()) {
        let pattern = run[0]
            .to_str()
            .and_then(|text| text.strip_prefix("file://"))
            .map_or(&*run[0], Path::new);
        // A name that exists is taken as it is, whatever brackets it holds.
        match pattern.to_str().filter(|_| !pattern.exists()) {
            _ if url(pattern).is_some() => {
                let each = run
                    .iter()
                    .filter_map(|path| url(path))
                    .map(expand)
                    .collect::<Result<Vec<_>>>()?;
                files.extend(Finder::new(remote, keep)?.find(each.into_iter().flatten())?);
            }
            Some(text) => {
                expand(text)?.try_for_each(|name| add_matches(&name, keep, &mut files))?
            }
            None => add_some(pattern, keep, &mut files)?,
        }
    }
    if files.iter().try_fold(0u64, |sum, file| sum.checked_add(file.size)).is_none() {
        return Err(Error::fatal("the files claim more than 2^64 bytes"));
    }
    let has_rows =
        || files.iter().any(|file| file.path.extension().is_some_and(|end| end == "arrow"));
    match files.iter().find(|file| file.path.ends_with("dataset_dict.json")).filter(|_| has_rows())
    {
        Some(splits) => Err(splits
            .blame(Error::setup("this saved dataset comes in splits: name the folder of one"))),
        None => Ok(without_bookkeeping(files)),
    }
}

/// A dataset that Hugging Face's `datasets` has saved comes with two JSON files, and with caches
/// that hold its rows again.
fn without_bookkeeping(mut files: Vec<Listed>) -> Vec<Listed> {
    let name = |file: &Listed| file.path.file_name().unwrap_or_default().display().to_string();
    let is_extra = |name: &str| {
        ["state.json", "dataset_info.json"].contains(&name)
            || (name.starts_with("cache-") && name.ends_with(".arrow"))
    };
    let folders_with = |is_wanted: &dyn Fn(&str) -> bool| -> HashSet<PathBuf> {
        let wanted = files.iter().filter(|file| is_wanted(&name(file)));
        wanted.filter_map(|file| Some(file.path.parent()?.into())).collect()
    };
    let described = &folders_with(&|name| name == "state.json")
        & &folders_with(&|name| name == "dataset_info.json");
    // Without the rows, the JSON files are what was asked for.
    let saved = &described & &folders_with(&|name| name.ends_with(".arrow") && !is_extra(name));
    files.retain(|file| {
        !(file.path.parent().is_some_and(|folder| saved.contains(folder)) && is_extra(&name(file)))
    });
    files
}

fn url(pattern: &Path) -> Option<&str> {
    let text = pattern.to_str()?.trim_start();
    split_scheme(text).is_some_and(|(scheme, _)| scheme != "file").then_some(text)
}

fn expand(pattern: &str) -> Result<impl Iterator<Item = String>> {
    braces::expand(pattern).map_err(|error| error.context(redacted(pattern)))
}

fn add_matches(name: &str, keep: Keep, files: &mut Vec<Listed>) -> Result<()> {
    if !wildcards::is_pattern(name) || Path::new(name).exists() {
        return add_some(Path::new(name), keep, files);
    }
    let paths = wildcards::expand(name).map_err(|error| error.context(name))?;
    let before = files.len();
    paths.iter().try_for_each(|path| add(path, keep, files))?;
    if files.len() == before {
        return Err(Error::setup("no file matches this pattern").context(name));
    }
    Ok(())
}

fn add_some(path: &Path, keep: Keep, files: &mut Vec<Listed>) -> Result<()> {
    let before = files.len();
    add(path, keep, files)?;
    if files.len() == before {
        return Err(Error::setup("this folder holds no data files").context(path.display()));
    }
    Ok(())
}

/// Adds a file, or all the data files below a folder.
fn add(path: &Path, keep: Keep, files: &mut Vec<Listed>) -> Result<()> {
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || keep(&entry.file_name().to_string_lossy()))
    {
        let (metadata, entry) = entry
            .and_then(|entry| Ok((entry.metadata()?, entry)))
            .map_err(|error| unlisted(error, path))?;
        if metadata.is_file() {
            let age =
                metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let stamp = age.unwrap_or_default().as_nanos().to_string();
            files.push(Listed {
                path: entry.into_path(),
                size: metadata.len(),
                stamp,
                remote: None,
            });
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
pub(crate) fn is_data(name: &str) -> bool {
    let lower = name.to_lowercase();
    let stem = lower.split('.').next().unwrap_or_default();
    let is_prose = lower
        .rsplit_once('.')
        .is_none_or(|(_, end)| ["md", "txt", "rst", "html", "pdf"].contains(&end));
    let is_notice =
        ["readme", "license", "licence", "license-mit", "license-apache"].contains(&stem);
    let is_system = name.starts_with(['_', '.']) || ["thumbs.db", "desktop.ini"].contains(&&*lower);
    !(is_system || (is_notice && is_prose))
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
