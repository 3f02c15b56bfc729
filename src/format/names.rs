//! Matching the names that a program wants with those that a file has.

use std::path::Path;

/// Whether any extension of a file, such as the first of `a.TSV.gz`, is among `known`.
pub(crate) fn has_extension(path: &Path, known: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.split('.').skip(1).any(|extension| known.contains(&extension))
}

/// Whether two names differ only in letter case, padding, and spaces or dashes for underscores.
pub(crate) fn is_alike(a: &str, b: &str) -> bool {
    fn plain(name: &str) -> impl Iterator<Item = char> {
        name.trim()
            .chars()
            .flat_map(char::to_lowercase)
            .map(|c| if c == ' ' || c == '-' { '_' } else { c })
    }
    plain(a).eq(plain(b))
}

/// The place of the name that is `wanted`, or else of the only one that is alike.
pub(crate) fn find<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<usize> {
    names.clone().position(|name| name == wanted).or_else(|| {
        let mut alike = names.enumerate().filter(|(_, name)| is_alike(name, wanted));
        alike.next().filter(|_| alike.next().is_none()).map(|(at, _)| at)
    })
}
