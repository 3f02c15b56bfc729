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

pub(crate) use driver::{Driver, read_ahead};
pub(crate) use handle::{StageHandle, Start, take_state};
pub(crate) use input_marks::InputMarks;
pub(crate) use list::List;
pub(crate) use mark::{Anchor, Extra, Layer, Mark, Marked, known_good};
pub(crate) use opener::Opener;
pub(crate) use report::Waits;
pub(crate) use shared::{Listing, Run};
pub(crate) use stall::StallTimer;
pub(crate) use watch::Subject;
