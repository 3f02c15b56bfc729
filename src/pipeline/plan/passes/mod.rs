//! Passes over the list of stages, in which each stage comes after its inputs. Each pass works out
//! one thing that a stage cannot know by itself.

pub(crate) mod changes;
pub(crate) mod downstream;
pub(crate) mod draws;
pub(crate) mod ends;
pub(crate) mod fillers;
pub(crate) mod reach;
pub(crate) mod sharing;
pub(crate) mod shuffle_files;
pub(crate) mod steps;
pub(crate) mod tags;
