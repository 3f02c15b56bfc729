//! Where and when work runs: overlap, bounds, workers, tasks, runtimes and stopping.

#[path = "../common/mod.rs"]
mod common;

mod bounds;
mod form;
mod many;
mod overlap;
mod probe;
mod runtimes;
mod stopping;
mod tasks;
mod threads;
mod windows;
mod workers;
mod yielding;
