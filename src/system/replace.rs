//! Writing a file so that a crash leaves the old one or the new one.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

/// Starts the name of a file that [`begin`] has made.
pub(crate) const HIDDEN: &str = ".tmp";

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A hidden file beside `path`, which is removed unless it is finished.
pub(crate) fn begin(path: &Path) -> io::Result<NamedTempFile> {
    begin_as(HIDDEN, path)
}

/// [`begin`], with a name that starts with `prefix`. No other writer has it, on any machine.
pub(crate) fn begin_as(prefix: &str, path: &Path) -> io::Result<NamedTempFile> {
    // Created as any file is, so that the user's umask decides who may read it.
    let create = |path: &Path| File::create_new(path);
    tempfile::Builder::new().prefix(prefix).rand_bytes(12).make_in(folder_of(path), create)
}

/// Puts `file` in the place of `path`, and returns it still open.
pub(crate) fn finish(file: NamedTempFile, path: &Path) -> io::Result<File> {
    file.as_file().sync_all()?;
    let file = file.persist(path)?;
    sync_folder_of(path);
    Ok(file)
}

/// A new name is only durable once its folder is. Some network file systems refuse this.
pub(crate) fn sync_folder_of(path: &Path) {
    if cfg!(unix) {
        let _unsupported = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
    }
}
