//! A pipeline at work.

pub(crate) mod driver;
pub(crate) mod handle;
pub(crate) mod input_marks;
pub(crate) mod mark;
pub(crate) mod metered;
pub(crate) mod report;
pub(crate) mod shared;
pub(crate) mod watch;
pub(crate) mod weights;
