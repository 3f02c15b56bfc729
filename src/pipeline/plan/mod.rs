//! What a pipeline's stages are, and what follows from that, before any of them is opened.

pub(crate) mod info;
pub(crate) mod length;
pub(crate) mod origins;
pub(crate) mod passes;
