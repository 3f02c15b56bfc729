//! Packing documents of tokens into rows of one width.

mod best_fit;
mod concat;
mod packing;
mod row;
mod rules;

pub use packing::{Overflow, Packing};
pub use row::{PackedBatch, PackedRow};

use self::rules::Rules;
use crate::error::{positive, require};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::What;
use crate::pipeline::plan::{Length, StageInfo};
use crate::pipeline::run::StageHandle;
use crate::random::rng::SeededRng;
use crate::stream::sort_pool;

/// Cumulative lengths are `i32`, as attention kernels take them, and a row is allocated whole.
const WIDEST: usize = 1 << 28;

pub(crate) fn pack<E: Copy + Send + 'static>(
    input: Pipeline<Vec<E>>,
    packing: Packing,
) -> Pipeline<PackedRow<E>> {
    let Packing { width, pool, overflow, .. } = packing;
    let overflow = match overflow {
        Overflow::Split => "split",
        Overflow::Truncate => "truncate",
        Overflow::Refuse => "refuse",
    };
    let how = pool.map_or("concat".into(), |pool| format!("best fit, pool={pool}"));
    let fits = |&width: &usize| {
        require!(width <= WIDEST, "the width of a row is {width}, but the most is {WIDEST}")?;
        positive("the width of a row", width)
    };
    let stage = StageInfo::ordered("pack", format_args!("width={width}, {how}, {overflow}"))
        .remaking()
        .changing(packing.changes.iter().copied().map(What::Width))
        .sifting()
        .with(|it| it.saved.remove_sample = Some(PackedRow::<E>::remove_segment))
        .checked([width].iter().chain(&packing.changes).try_for_each(fits));
    match pool {
        None => input.add_stage(stage, Length::unknown, move |start| {
            Ok(concat::Concat::new(start, &packing))
        }),
        Some(pool) => {
            let stage = stage.drawing("pack").checked(sort_pool::check(pool));
            input.windows_with_state(stage, pool, 0, Length::unknown, move |start| {
                let mut rules = Rules::open(&packing, start);
                move |documents, handle: &StageHandle, rng: &mut SeededRng| {
                    Ok(best_fit::pack(documents, &mut rules, handle, rng))
                }
            })
        }
    }
}
