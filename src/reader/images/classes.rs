//! The images below a folder, and their classes.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::storage::file::Listed;
use crate::storage::list::{Found, list};
use crate::storage::remote::{Remote, redacted};

/// Those that we cannot decode are bad records, so that none goes missing unseen.
const EXTENSIONS: [&str; 31] = [
    "jpg", "jpeg", "jpe", "jfif", "jfi", "jif", "pjpeg", "pjp", "mpo", "png", "apng", "webp",
    "bmp", "dib", "gif", "pbm", "pgm", "ppm", "pnm", "pam", "tif", "tiff", "heic", "heif", "hif",
    "avif", "jxl", "jp2", "j2k", "tga", "qoi",
];

/// What a folder holds.
pub(super) struct Tree {
    /// As its files' paths start.
    pub folder: PathBuf,
    /// The images, in torchvision's order.
    pub found: Found,
    /// The names of the folders in it, sorted.
    pub classes: Vec<OsString>,
    /// For each image, its place among those.
    pub labels: Vec<usize>,
}

impl Tree {
    pub fn list(root: &Path, remote: &Remote) -> Result<Self> {
        let hidden = |name: &str, _| (!is_visible(name)).then_some("hidden");
        let mut found = list(&[root.into()], remote, hidden)?;
        let (name, is_remote) =
            (root.to_string_lossy(), found.files.iter().any(|file| file.remote.is_some()));
        let folder = match name.strip_prefix("file://") {
            Some(path) => path.into(),
            None if is_remote => redacted(name.trim_start()).into(),
            None => root.to_owned(),
        };
        let refused = |why: &str| Error::setup(why.to_owned()).context(folder.display());
        if !found.files.iter().all(|file| file.path.starts_with(&folder)) {
            return Err(refused("this must be a folder, and no pattern"));
        }
        let class_of = |file: &Listed| {
            let mut names = file.path.strip_prefix(&folder).ok()?.iter();
            names.next().filter(|_| names.next().is_some()).map(OsString::from)
        };
        found.leave_out(|file| match is_image(file) {
            true => class_of(file).is_none().then_some("in no class's folder"),
            false => Some("not images"),
        });
        if found.files.is_empty() {
            return Err(refused(
                "no folder in it has an image: it needs a folder for each class, or else use `ImageList`",
            ));
        }
        found.files.sort_by_cached_key(|file| (class_of(file), order(file)));
        let of_files = || found.files.iter().filter_map(class_of);
        let mut classes = match is_remote {
            true => BTreeSet::new(),
            false => folders_in(&folder).map_err(|error| refused(&error.to_string()))?,
        };
        classes.extend(of_files());
        let classes = Vec::from_iter(classes);
        let labels = of_files().map(|class| classes.partition_point(|c| *c < class)).collect();
        Ok(Self { folder, found, classes, labels })
    }
}

/// The names of the visible folders in one on a disk.
pub(super) fn folders_in(root: &Path) -> std::io::Result<BTreeSet<OsString>> {
    let mut names = BTreeSet::new();
    for entry in root.read_dir()? {
        let entry = entry?;
        // A flat split has many files, which need no `stat` each.
        let is_folder = !entry.file_type()?.is_file() && entry.path().is_dir();
        if is_folder && is_visible(&entry.file_name().to_string_lossy()) {
            names.insert(entry.file_name());
        }
    }
    Ok(names)
}

fn is_visible(name: &str) -> bool {
    !name.starts_with('.') && name != "__MACOSX"
}

fn is_image(file: &Listed) -> bool {
    let extension = file.path.extension().unwrap_or_default();
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Folders are compared as whole strings, and a folder's own files come before those below it.
fn order(file: &Listed) -> (Vec<u8>, Option<OsString>) {
    let folder = file.folder().as_os_str().as_encoded_bytes();
    let portable = |&byte: &u8| if byte == std::path::MAIN_SEPARATOR as u8 { b'/' } else { byte };
    (folder.iter().map(portable).collect(), file.path.file_name().map(Into::into))
}
