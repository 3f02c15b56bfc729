//! Checkpoints: what they hold, how they are stored, and how those of several ranks add up.

mod format_1;
pub(crate) mod identity;
mod merge;
pub(crate) mod position;
pub(crate) mod snapshot;
pub(crate) mod stored;
