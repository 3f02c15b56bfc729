//! What the fuzz targets share. A panic fails a run even if a pipeline catches it.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use batchline::{Checkpoint, Pipeline};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());

/// The most items that are read from one pipeline.
const ITEMS: usize = 200;

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures")
}

pub fn file(name: &str, content: &[u8]) -> PathBuf {
    let path = FOLDER.path().join(name);
    std::fs::write(&path, content).unwrap();
    path
}

/// The first items, with `None` for each error, and the checkpoint after the first.
pub fn read<T: Send + 'static>(mut pipeline: Pipeline<T>) -> (Vec<Option<T>>, Option<Checkpoint>) {
    RUNTIME.block_on(async {
        let (mut items, mut saved) = (Vec::new(), None);
        while items.len() < ITEMS
            && let Some(item) = pipeline.next().await
        {
            if items.is_empty() && item.is_ok() {
                saved = pipeline.checkpoint().ok();
            }
            items.push(item.ok());
        }
        let _spelled = (pipeline.checkpoint(), pipeline.remaining());
        (items, saved)
    })
}

/// The first items, checked to be the same after a resume.
pub fn read_and_resume<T: PartialEq + Send + 'static>(pipeline: Pipeline<T>) -> Vec<Option<T>> {
    let (items, saved) = read(pipeline.fresh());
    if let Some(saved) = saved {
        let (rest, _) = read(pipeline.resume(saved));
        assert!(rest[..rest.len().min(ITEMS - 1)] == items[1..], "a resume gave other items");
    }
    items
}
