//! Ranks share one global order, and continue it on another number of them.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/served.rs"]
mod served;

mod bad_input;
mod cheap;
mod distribute;
mod elastic;
mod ends;
mod equal_shares;
mod fillers;
mod folder;
mod hard_steps;
mod indices;
mod kills;
mod lanes;
mod processes;
mod resize;
mod splits;
mod support;
mod votes;
