//! Globs that a shell has expanded. They arrive as names in full, which would escape a folder's record.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::versioned::may_be_of_table;
use crate::storage::file::Listed;

/// Treats named files of tables as a glob's matches, if they are several, and all that their folders
/// hold. A list that leaves some out was chosen, as by the table's own tools.
pub(super) fn mark_as_matched(files: &mut [Listed]) {
    let is_named =
        |file: &Listed| file.unnamed == 0 && file.remote.is_none() && may_be_of_table(&file.name());
    let mut folders = HashMap::<_, HashSet<_>>::new();
    for file in files.iter().filter(|file| is_named(file)) {
        folders.entry(file.folder()).or_default().insert(file.name());
    }
    let is_whole = |folder: &Path, named: usize| {
        let names = Path::new(".").join(folder).read_dir().into_iter().flatten().flatten();
        let names = names.map(|entry| entry.file_name().to_string_lossy().into_owned());
        names.filter(|name| !name.starts_with('.') && may_be_of_table(name)).count() <= named
    };
    let count: usize = folders.values().map(HashSet::len).sum();
    if count > 1 && folders.iter().all(|(folder, named)| is_whole(folder, named.len())) {
        files.iter_mut().filter(|file| is_named(file)).for_each(|file| file.unnamed = 1);
    }
}
