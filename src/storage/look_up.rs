//! Looking for files that may not be there, such as a folder's record of its own data.

use std::io;
use std::path::Path;

use glob::Pattern;

use super::file::Listed;
use super::list::url;
use super::remote::Remote;
use super::remote::find::find;
use super::{local, wildcards};
use crate::error::{Error, ErrorKind, Result};

/// What each glob matches in its folder. A folder that matches gives itself on a disk, and its
/// objects in a store. What the user may not see counts as absent.
pub(crate) fn look_up(wanted: &[(&Path, &str)], remote: &Remote) -> Result<Vec<Vec<Listed>>> {
    let urls = wanted.iter().filter_map(|(folder, glob)| {
        let folder = url(folder)?.trim_end_matches('/');
        let folder = if wildcards::is_pattern(glob) { &Pattern::escape(folder) } else { folder };
        Some(format!("{folder}/{glob}"))
    });
    let urls = Vec::from_iter(urls);
    let mut objects = Vec::new();
    if !urls.is_empty() {
        for (_, found) in find(urls, remote)? {
            objects.push(match found {
                Ok(matches) => matches.into_iter().map(|found| found.file).collect(),
                Err(error) if error.kind() == ErrorKind::Setup || is_denied(&error) => Vec::new(),
                Err(error) => return Err(error),
            });
        }
    }
    let mut objects = objects.into_iter();
    let each = wanted.iter().map(|(folder, glob)| match url(folder) {
        Some(_) => objects.next().unwrap_or_default(),
        None => {
            let paths = wildcards::expand(folder, glob).unwrap_or_default().into_iter();
            paths.filter_map(|path| Some(local::listed(&path.metadata().ok()?, path))).collect()
        }
    });
    Ok(each.collect())
}

/// Whether the user may not see what was asked for.
pub(crate) fn is_denied(error: &Error) -> bool {
    error.downcast_ref().is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::PermissionDenied)
}
