//! A pipeline at work.

pub(crate) mod driver;
mod explain;
pub(crate) mod handle;
pub(crate) mod input_marks;
pub(crate) mod list;
pub(crate) mod mark;
pub(crate) mod metered;
pub(crate) mod opener;
pub(crate) mod report;
pub(crate) mod shared;
pub(crate) mod stall;
pub(crate) mod watch;
pub(crate) mod weights;
