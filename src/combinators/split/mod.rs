//! The split among the ranks, in its four forms.
//!
//! A split works in rounds. A round has a fixed number of slots, the lanes fill them with good items, and each rank
//! keeps its own. `slots` says which those are, and `rounds` opens the lanes and fills them. A form only chooses the
//! size of a round and the layout of its slots, and what to give out and store.
//!
//! | Form | Lanes | A round | The ranks take | It gives |
//! |---|---|---|---|---|
//! | `distribute` | any number | the global batch | runs | a step |
//! | `lanes` | any number | one item of each lane | turns | each item |
//! | `deal` | one | one item for each rank | turns | its item |
//! | `shard` | one | a batch, which comes filled | turns | its samples |

mod again;
pub(super) mod deal;
pub(crate) mod distribute;
pub(crate) mod lanes;
mod rounds;
pub(super) mod shard;
mod slots;
