//! A pipeline at work.

mod changes;
mod driver;
mod explain;
mod handle;
mod input_marks;
mod list;
mod mark;
mod metered;
mod opener;
mod report;
mod shared;
mod stall;
mod watch;
mod weights;

pub(crate) use changes::Changes;
pub(crate) use driver::{Driver, read_ahead};
pub(crate) use handle::{Opening, StageHandle, Start, take_state};
pub(crate) use input_marks::InputMarks;
pub(crate) use list::List;
pub(crate) use mark::{Anchor, Extra, Layer, Mark, Marked, Writer, known_good};
pub(crate) use opener::Opener;
pub(crate) use report::Waits;
pub(crate) use shared::{Listing, Named, Run};
pub(crate) use stall::StallTimer;
pub(crate) use watch::{Noted, Subject};
