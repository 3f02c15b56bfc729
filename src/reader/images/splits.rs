//! Whether a validation or test folder numbers its classes as the splits beside it do.
//!
//! The training folder sets the numbers, so it is never refused. A store cannot list one level of
//! a folder, so siblings are looked for under their usual names.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::classes::{Tree, folders_in};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::list::url;
use crate::storage::look_up::is_denied;
use crate::storage::remote::Remote;

const TRAINING: [&str; 2] = ["train", "training"];
const HELD_OUT: [&str; 8] =
    ["val", "valid", "validation", "test", "testing", "dev", "eval", "evaluation"];
/// What may follow one of those in a word, as in `testset`.
const ENDINGS: [&str; 4] = ["", "set", "data", "images"];

const FIX: &str = "give it the classes of training, with `ImageFolder::open_with_classes`";

/// Refuses a held-out split whose classes are not those of the training split. With no training
/// split, it must have all the classes of the others.
pub(super) fn compare(root: &Path, remote: &Remote, tree: &Tree) -> Result<()> {
    let Some(split) = Split::of(root, &tree.folder) else { return Ok(()) };
    let own = BTreeSet::from_iter(tree.classes.iter().cloned());
    for word in TRAINING.into_iter().chain(HELD_OUT) {
        for sibling in split.siblings(word) {
            let (name, theirs) = match classes_of(sibling, remote) {
                Ok(Some(found)) => found,
                Ok(None) => continue,
                // Access is often given to one split only.
                Err(error) if is_denied(&error) => return Ok(()),
                Err(error) => {
                    let what = "its sibling splits, which are not listed if you";
                    return Err(error.context(format_args!("{what} {FIX}")));
                }
            };
            let is_training = TRAINING.contains(&word);
            let lacks = some("lacks", theirs.difference(&own));
            let adds = some("adds", own.difference(&theirs)).filter(|_| is_training);
            let difference = Vec::from_iter(lacks.into_iter().chain(adds)).join(", and ");
            if !difference.is_empty() {
                return Err(Error::setup(format!(
                    "beside {}, it {difference}, so the two would number their classes \
                     differently: {FIX}",
                    name.display()
                )));
            } else if is_training {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// A sibling's name for messages, and its classes, unless it is missing or has none.
fn classes_of(sibling: PathBuf, remote: &Remote) -> Result<Option<(PathBuf, BTreeSet<OsString>)>> {
    let (name, classes) = match url(&sibling) {
        Some(_) => match Tree::list(&sibling, remote) {
            Ok(tree) => (tree.folder, BTreeSet::from_iter(tree.classes)),
            Err(error) if error.kind() == ErrorKind::Setup => return Ok(None),
            Err(error) => return Err(error),
        },
        None if !sibling.is_dir() => return Ok(None),
        None => (sibling.clone(), folders_in(&sibling).map_err(Error::fatal)?),
    };
    Ok((!classes.is_empty()).then_some((name, classes)))
}

/// Such as `lacks "ant", "bee", "cat" and 2 more`.
fn some<'a>(verb: &str, mut classes: impl Iterator<Item = &'a OsString>) -> Option<String> {
    let first = Vec::from_iter(classes.by_ref().take(3).map(|class| format!("{class:?}")));
    match (first.is_empty(), classes.count()) {
        (true, _) => None,
        (_, 0) => Some(format!("{verb} {}", first.join(", "))),
        (_, more) => Some(format!("{verb} {} and {more} more", first.join(", "))),
    }
}

/// The path of a held-out split.
struct Split {
    parent: PathBuf,
    /// The last name, or the last two, as in `val/images` and `seg_test/seg_test`.
    names: Vec<String>,
    /// The word that makes it one, as it is written.
    word: String,
    /// For a URL, what follows the path.
    query: Option<String>,
}

impl Split {
    fn of(root: &Path, folder: &Path) -> Option<Self> {
        let (mut parent, query, fixed) = match url(root) {
            Some(url) => {
                let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
                // The scheme and the host or the bucket are never changed.
                (PathBuf::from(path), Some(query.to_owned()), 2)
            }
            None if folder.file_name().is_some() => (std::path::absolute(folder).ok()?, None, 1),
            None => (folder.canonicalize().ok()?, None, 1),
        };
        let mut pop = || {
            let name = parent.file_name()?.to_str()?.to_owned();
            (parent.components().count() > fixed && parent.pop()).then_some(name)
        };
        let last = pop()?;
        let is_doubled = folder.parent().and_then(Path::file_name) == Some(last.as_ref());
        let names = match is_doubled || last.eq_ignore_ascii_case("images") {
            true => vec![pop()?, last],
            false => vec![last],
        };
        let words = || names[0].split(|letter: char| !letter.is_ascii_alphabetic());
        let word_among = |known: &[&str]| {
            words().find_map(|word| {
                let lower = word.to_ascii_lowercase();
                let mut stems = ENDINGS.iter().filter_map(|ending| lower.strip_suffix(ending));
                stems.find(|stem| known.contains(stem)).map(|stem| word[..stem.len()].to_owned())
            })
        };
        let word = word_among(&HELD_OUT).filter(|_| word_among(&TRAINING).is_none())?;
        Some(Self { parent, names, word, query })
    }

    /// Its path with another word, in each usual case.
    fn siblings(&self, word: &str) -> impl Iterator<Item = PathBuf> {
        let upper = word.to_ascii_uppercase();
        let cases = [word.to_owned(), format!("{}{}", &upper[..1], &word[1..]), upper];
        let is_upper = self.word == self.word.to_ascii_uppercase();
        let cases = cases.into_iter().take(2 + usize::from(is_upper));
        cases.filter(|other| *other != self.word).map(|other| {
            let replaced = |name: &String| match name.rsplit_once(&self.word) {
                Some((before, after)) => format!("{before}{other}{after}"),
                None => name.clone(),
            };
            let names = Vec::from_iter(self.names.iter().map(replaced)).join("/");
            match &self.query {
                Some(query) => format!("{}/{names}/{query}", self.parent.display()).into(),
                None => self.parent.join(names),
            }
        })
    }
}
