//! The options of `pack`.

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
    /// The width after each change at a resume.
    pub(super) changes: Vec<usize>,
}

impl Packing {
    /// Joins the documents in order and cuts every `width` tokens, also in the middle of one.
    /// Only the last row has room left.
    pub fn concat(width: usize) -> Self {
        Self { width, pool: None, overflow: Overflow::Split, changes: Vec::new() }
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

    /// Makes rows of another width from where the run resumes, as for training on longer contexts.
    ///
    /// It begins with the first row that no delivered item depends on. So the rest of an open pool, and of a
    /// later window, comes first with the old width. [`PackedBatch::stack`](crate::PackedBatch::stack) pads to
    /// the widest of its rows.
    ///
    /// The checkpoint records where it began. Keep the call in the program, and add another for the next
    /// change. With no checkpoint, it begins at the start.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let rows = |packing| Pipeline::from_vec(vec![vec![1u32, 2, 3, 4, 5, 6]]).pack(packing);
    /// let mut first = rows(Packing::concat(2)).blocking();
    /// assert_eq!(first.next().unwrap()?.ids(), [1, 2]);
    ///
    /// let second = rows(Packing::concat(2).change_width(4)).resume(first.checkpoint()?);
    /// assert_eq!(second.blocking().next().unwrap()?.ids(), [3, 4, 5, 6]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn change_width(mut self, width: usize) -> Self {
        self.changes.push(width);
        self
    }
}
