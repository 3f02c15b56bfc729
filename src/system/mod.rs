//! What we ask of the processor, the operating system and the job scheduler.

pub(crate) mod cores;
pub(crate) mod fork;
pub(crate) mod pages;
pub(crate) mod processor;
pub(crate) mod replace;
pub(crate) mod runtime;
pub(crate) mod slurm;
pub(crate) mod sync;
