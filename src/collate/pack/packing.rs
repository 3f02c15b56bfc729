//! The options of `pack`.

use crate::error::Error;
use crate::pipeline::run::{Marked, StageHandle};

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

/// How [`pack`](crate::Pipeline::pack) fills its rows.
#[derive(Clone, Debug)]
#[must_use]
pub struct Packing {
    pub(super) width: usize,
    pub(super) pool: Option<usize>,
    pub(super) overflow: Overflow,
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
    pub(super) fn admit<E>(&self, document: &mut Marked<Vec<E>>, handle: &StageHandle) {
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
