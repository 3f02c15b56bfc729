//! Noticing that a mapped file has changed, which no read of its map would.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use super::file::Listed;
use super::local::check_unchanged;
use crate::error::{Error, Result};

/// A look at a file that takes this many nanoseconds has gone to a server, which many ranks share.
const SLOW: u64 = 50_000;
const PAUSE_IF_SLOW: u64 = 1_000_000_000;

/// Looks at the files of a dataset before they are read, as often as 1% of the time allows.
#[derive(Debug)]
pub(crate) struct MapCheck {
    began: Instant,
    /// Each with the time of its next look, in nanoseconds.
    files: Box<[(Listed, AtomicU64)]>,
    /// The shortest look, since any one can be held up by other threads.
    quickest: AtomicU64,
}

impl MapCheck {
    pub fn new(files: &[Listed]) -> Self {
        let due = |file: &Listed| if file.remote.is_some() { u64::MAX } else { 0 };
        let files = files.iter().map(|file| (file.clone(), due(file).into())).collect();
        let check = Self { began: Instant::now(), files, quickest: u64::MAX.into() };
        // A few looks tell what one costs, and leave the first read to make its own.
        let local = check.files.iter().filter(|(file, _)| file.remote.is_none());
        for (file, due) in local.cycle().take(3) {
            let _found_again_later = check.look(file, due);
            due.store(0, Relaxed);
        }
        check
    }

    /// Fails if the file with this number is found to have changed.
    #[cfg(any(feature = "arrow", feature = "npy"))]
    #[inline]
    pub fn check(&self, number: usize) -> Result<()> {
        self.for_now()(number)
    }

    /// That check for many reads at one time, with one reading of the clock.
    #[inline]
    pub fn for_now(&self) -> impl Fn(usize) -> Result<()> {
        let now = self.now();
        move |number| {
            let (file, due) = &self.files[number];
            if now < due.load(Relaxed) { Ok(()) } else { self.look(file, due) }
        }
    }

    fn now(&self) -> u64 {
        self.began.elapsed().as_nanos() as u64
    }

    #[cold]
    fn look(&self, file: &Listed, due: &AtomicU64) -> Result<()> {
        let (before, metadata, after) = (self.now(), file.path.metadata(), self.now());
        // A file that was deleted stays whole in its map.
        if let Ok(metadata) = metadata {
            check_unchanged(file, &metadata).map_err(|error| file.locate(Error::fatal(error)))?;
        }
        let cost = self.quickest.fetch_min(after - before, Relaxed).min(after - before);
        let pause = if cost > SLOW { PAUSE_IF_SLOW.max(100 * cost) } else { 100 * cost };
        due.store(after.saturating_add(pause.saturating_mul(self.files.len() as u64)), Relaxed);
        Ok(())
    }
}
