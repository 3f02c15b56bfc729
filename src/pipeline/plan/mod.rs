//! What a pipeline's stages are, and what follows from that, before any of them is opened.

mod info;
mod length;
mod origins;
pub(crate) mod passes;

pub(crate) use info::{
    Distribution, End, Fillers, Order, Pace, Pin, Runs, Saved, SizeOf, Sizes, Split, StageInfo,
    listed,
};
pub(crate) use length::{Length, LengthOf, Share};
pub(crate) use origins::OriginAccess;
pub(crate) use passes::fillers::EarlyOrigins;
