//! When a batch is full.

use std::time::Duration;

use crate::error::{Error, Result, positive};

/// The limits on one batch. A plain number in its place means [`Budget::tokens`].
///
/// ```
/// use batchline::prelude::*;
///
/// let rows = Pipeline::from_vec(vec![3, 3, 3, 3, 9]);
/// let batches = rows.batch_by_tokens(Budget::tokens(16).max_items(3), |&len| len);
/// assert_eq!(batches.blocking().collect::<Result<Vec<_>, _>>()?, [vec![3, 3, 3], vec![3], vec![9]]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Budget {
    tokens: usize,
    pub(super) items: usize,
    multiple: usize,
    pub(crate) wait: Option<Duration>,
}

impl Budget {
    /// At most `tokens` after padding: the number of items times the longest. An empty item
    /// counts as one token.
    pub fn tokens(tokens: usize) -> Self {
        Self { tokens, items: usize::MAX, multiple: 1, wait: None }
    }

    /// At most `items`, whatever their lengths.
    pub fn items(items: usize) -> Self {
        Self::tokens(usize::MAX).max_items(items)
    }

    /// Also at most `items`.
    pub fn max_items(self, items: usize) -> Self {
        Self { items, ..self }
    }

    /// Counts lengths rounded up to a multiple, as
    /// [`Padding::multiple_of`](crate::Padding::multiple_of) pads them.
    pub fn multiple_of(self, multiple: usize) -> Self {
        Self { multiple, ..self }
    }

    /// Sends a batch that is not full once `wait` has passed since its first item was taken,
    /// and no further item is ready.
    ///
    /// A batch grows until it is asked for. So while batches are not full, a `map_async` or a `par_map` that
    /// follows only asks when it has a free worker, and the end of a pipeline when the consumer waits.
    ///
    /// Batches then depend on timing, so a pipeline with such a stage has no checkpoints.
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { wait: Some(wait), ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        positive("the token budget", self.tokens)?;
        positive("the batch size", self.items)?;
        positive("the multiple", self.multiple)
    }

    /// The check for a stage that works on a whole pool.
    pub(crate) fn check_untimed(&self) -> Result<()> {
        match self.wait {
            Some(_) => Err(Error::setup("a pool has no `max_wait`; use `batch_by_tokens`")),
            None => self.check(),
        }
    }

    /// Why an item of this length fits no batch, if it does not.
    pub(crate) fn refuse(&self, len: usize) -> Option<String> {
        (self.padded(len) > self.tokens).then(|| {
            let (padded, budget) = (self.padded(len), self.tokens);
            format!("an item of {padded} tokens is over the budget of {budget}: truncate it first, raise the budget, or count items with `Budget::items`")
        })
    }

    /// The number of items in every full batch, if lengths do not matter.
    pub(crate) fn fixed_size(&self) -> Option<usize> {
        (self.tokens == usize::MAX && self.items > 0).then_some(self.items)
    }

    /// The limits as a checkpoint records them.
    pub(crate) fn describe(&self) -> String {
        let parts = [
            ("tokens", self.tokens, usize::MAX),
            ("items", self.items, usize::MAX),
            ("multiple", self.multiple, 1),
        ];
        let set = parts.iter().filter(|(_, value, unset)| value != unset);
        set.map(|(name, value, _)| format!("{name}={value}")).collect::<Vec<_>>().join(", ")
    }

    #[inline]
    fn padded(&self, len: usize) -> usize {
        match self.multiple {
            1 => len.max(1),
            multiple => len.max(1).checked_next_multiple_of(multiple).unwrap_or(usize::MAX),
        }
    }
}

impl From<usize> for Budget {
    fn from(tokens: usize) -> Self {
        Self::tokens(tokens)
    }
}

/// How much of a budget one batch has used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub count: usize,
    longest: usize,
}

impl Usage {
    /// Whether an item of length `len` may join. The first always may.
    #[inline]
    pub fn fits(&self, budget: &Budget, len: usize) -> bool {
        let size = self.longest.max(budget.padded(len)).saturating_mul(self.count + 1);
        self.count == 0 || (self.count < budget.items && size <= budget.tokens)
    }

    #[inline]
    pub fn add(&mut self, budget: &Budget, len: usize) {
        self.count += 1;
        self.longest = self.longest.max(budget.padded(len));
    }
}
