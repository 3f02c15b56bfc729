//! How far readers read ahead, which depends on how many files a process has open.

/// The pieces of each sort that all open files may have ahead together. Each may still have one.
const BUDGET: usize = 128;
/// The requests under way for one long read, or shared among a few files.
pub(crate) const REQUESTS: usize = 8;

/// What each open file, or each reader, may have ahead.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    /// Of records.
    pub blocks: usize,
    /// For parts of an object on a server.
    pub requests: usize,
    /// The files that a reader opens before their turn, so that the end of one is no pause.
    pub files: usize,
}

impl Ahead {
    /// For so many `open` files, over all of the process's `lanes`.
    pub fn of(open: usize, lanes: usize) -> Self {
        let blocks = (BUDGET / open.max(1)).clamp(1, 2);
        // Other lanes fill such a pause, and each would hold files of its own.
        let files = if lanes > 1 { blocks - 1 } else { 2 };
        Self { blocks, requests: (REQUESTS / open.max(1)).max(blocks), files }
    }
}

/// How many shuffled files each of `lanes` reads at a time. A compressed file holds its window while
/// it is open, which is megabytes for zstd, and a step mixes the files of all lanes anyway.
pub(crate) fn files_at_a_time(lanes: usize) -> usize {
    // It decides the order, so it is no share of the budget above, which may change.
    (128 / lanes).clamp(2, 16)
}
