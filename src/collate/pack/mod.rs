//! Packing documents of tokens into rows of one width.

mod best_fit;
mod concat;
mod packing;
mod row;

pub use packing::{Overflow, Packing};
pub use row::{PackedBatch, PackedRow};

use crate::error::{positive, require};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Length, StageInfo};
use crate::stream::sort_pool;

/// Cumulative lengths are `i32`, as attention kernels take them, and a row is allocated whole.
const WIDEST: usize = 1 << 28;

pub(crate) fn pack<E: Copy + Send + 'static>(
    input: Pipeline<Vec<E>>,
    packing: Packing,
) -> Pipeline<PackedRow<E>> {
    let Packing { width, pool, overflow } = packing;
    let overflow = match overflow {
        Overflow::Split => "split",
        Overflow::Truncate => "truncate",
        Overflow::Refuse => "refuse",
    };
    let how = pool.map_or("concat".into(), |pool| format!("best fit, pool={pool}"));
    let fits = require!(width <= WIDEST, "the width of a row is {width}, but the most is {WIDEST}");
    let stage = StageInfo::ordered("pack", format_args!("width={width}, {how}, {overflow}"))
        .remaking()
        .checked(fits.and(positive("the width of a row", width)));
    match pool {
        None => input.add_stage(stage, Length::unknown, move |start| {
            Ok(concat::Concat::new(start, packing.clone()))
        }),
        Some(pool) => {
            let stage = stage.drawing("pack").checked(sort_pool::check(pool));
            input.windows(stage, pool, 0, Length::unknown, move |documents, handle, rng| {
                Ok(best_fit::pack(documents, &packing, handle, rng))
            })
        }
    }
}
