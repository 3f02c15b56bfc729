//! Packing documents of tokens into rows of one width.

mod best_fit;
mod concat;
mod row;

pub use row::{PackedBatch, PackedRow};

use crate::error::{Error, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Description, Length};
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::mark::Marked;
use crate::stream::sort_pool;

/// Cumulative lengths are `i32`, as attention kernels take them, and a row is allocated whole.
const WIDEST: usize = 1 << 28;

/// What becomes of a document that is longer than a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// It goes on in other rows, so every token is kept.
    Split,
    /// Its first row's worth is kept, and the rest is [counted](crate::StageStats::truncated).
    Truncate,
    /// It is a bad record.
    Refuse,
}

/// How [`pack`](Pipeline::pack) fills its rows.
#[derive(Clone, Debug)]
#[must_use]
pub struct Packing {
    width: usize,
    pool: Option<usize>,
    overflow: Overflow,
}

impl Packing {
    /// Joins the documents in order and cuts every `width` tokens, also in the middle of one.
    /// Only the last row has room left.
    pub fn concat(width: usize) -> Self {
        Self { width, pool: None, overflow: Overflow::Split }
    }

    /// Puts each document of a pool, the longest first, in the fullest row that has room for it,
    /// and shuffles the rows. No document that fits a row is cut. A pool of a hundred rows' worth
    /// or more leaves little room unused.
    pub fn best_fit(width: usize, pool: usize) -> Self {
        Self { pool: Some(pool), ..Self::concat(width) }
    }

    /// Chooses what becomes of a document that is longer than a row. By default it is split.
    pub fn overflow(self, overflow: Overflow) -> Self {
        Self { overflow, ..self }
    }

    /// Applies the overflow rule. An empty document is counted as dropped, since no row has it.
    fn admit<E>(&self, document: &mut Marked<Vec<E>>, handle: &StageHandle) {
        let Ok(ids) = &mut document.value else { return };
        let (len, width) = (ids.len(), self.width);
        match self.overflow {
            _ if len == 0 => handle.counters().dropped.add(1),
            Overflow::Truncate if len > width => {
                handle.counters().truncated.add((len - width) as u64);
                ids.truncate(width);
            }
            Overflow::Refuse if len > width => {
                let message = format!(
                    "a document of {len} tokens is longer than a row of {width}: choose `Overflow::Split` \
                     or `Overflow::Truncate`, or wider rows"
                );
                document.value = Err(handle.locate(Error::bad(message), &document.trace));
            }
            _ => {}
        }
    }
}

impl<E: Copy + Send + 'static> Pipeline<Vec<E>> {
    /// Packs documents into rows, which know where each document starts.
    ///
    /// Nothing is put between documents, so end each with your model's separator first. Follow it
    /// with `batch` and [`PackedBatch::stack`] to have arrays.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let documents = Pipeline::from_vec(vec![vec![1u32, 2, 3], vec![4, 5]]);
    /// let rows = documents.pack(Packing::concat(4));
    /// let batch = rows.batch(2).try_map(|rows| PackedBatch::stack(&rows, 0)).blocking().next().unwrap()?;
    /// assert_eq!(batch.ids(), [1, 2, 3, 4, 5, 0, 0, 0]);
    /// assert_eq!(batch.segment_ids(), [1, 1, 1, 2, 1, 0, 0, 0]);
    /// assert_eq!(batch.positions(), [0, 1, 2, 0, 0, 0, 0, 0]);
    /// assert_eq!(batch.cumulative_lengths(), [0, 3, 4, 5, 8]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn pack(self, packing: Packing) -> Pipeline<PackedRow<E>> {
        let Packing { width, pool, overflow } = packing;
        let overflow = match overflow {
            Overflow::Split => "split",
            Overflow::Truncate => "truncate",
            Overflow::Refuse => "refuse",
        };
        let how = pool.map_or("concat".into(), |pool| format!("best fit, pool={pool}"));
        let fits = match width <= WIDEST {
            true => positive("the width of a row", width),
            false => Err(Error::setup(format!(
                "the width of a row is {width}, but the most is {WIDEST}"
            ))),
        };
        let stage = Description::ordered("pack", format_args!("width={width}, {how}, {overflow}"))
            .remaking()
            .checked(fits);
        match pool {
            None => self.then(stage, Length::unknown, move |start| {
                concat::Concat::open(start, packing.clone())
            }),
            Some(pool) => {
                let stage = stage.drawing("pack").checked(sort_pool::check(pool));
                self.windows(stage, pool, 0, Length::unknown, move |documents, handle, rng| {
                    Ok(best_fit::pack(documents, &packing, handle, rng))
                })
            }
        }
    }
}
