//! How a buffer's limit changes while the stream runs.

use std::time::Duration;

use tokio::time::Instant;

use super::limit::Limit;

/// Sets one buffer's depth: about as many items as leave it in `horizon`, within fixed bounds.
///
/// Quick items get a deep buffer, which hides the cost of waking a thread. Slow items, which
/// tend to be large, get a shallow one; so does everything behind a slow consumer. The least depth
/// rises when the buffer has made its consumer wait.
pub(crate) struct Controller {
    pub limit: Limit,
    /// Whether the buffer takes only what is wanted now while a batcher upstream is still gathering.
    pub defers_to_batcher: bool,
    /// The greatest depth that a quick pace leads to.
    pub(super) most: usize,
    /// Where `limit.least` began, and how far it can rise.
    pub(super) first_least: usize,
    pub(super) greatest_least: usize,
    /// It is zero if the depth does not follow the pace.
    pub(super) horizon: Duration,
    /// The items that have left since the pace was last measured, and when that was.
    pub(super) taken: usize,
    pub(super) since: Option<Instant>,
}

impl Controller {
    /// One that leaves the limit as it is.
    pub fn new(limit: Limit) -> Self {
        Self {
            defers_to_batcher: false,
            most: limit.items,
            first_least: limit.least,
            greatest_least: limit.least,
            horizon: Duration::ZERO,
            taken: 0,
            since: None,
            limit,
        }
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.limit.items
    }

    pub fn can_deepen(&self) -> bool {
        self.first_least < self.greatest_least
    }

    /// Makes it at least this deep from now on, within its bounds, and says whether that is a change.
    pub fn deepen(&mut self, depth: usize) -> bool {
        let (before, least) = (self.limit.least, depth.min(self.greatest_least));
        (self.limit.least, self.limit.items) = (before.max(least), self.depth().max(least));
        least > before
    }

    /// Makes room for twice as many workers.
    pub fn double(&mut self) {
        (self.most, self.greatest_least) =
            (self.most.saturating_mul(2), self.greatest_least.saturating_mul(2));
        self.limit.double();
    }

    /// Takes back half of what [`deepen`](Self::deepen) has asked for.
    pub fn relax(&mut self) {
        self.limit.least = (self.limit.least / 2).max(self.first_least);
    }

    /// Lowers a depth that follows the pace, so that items of this `size` take about `bytes`.
    pub fn fit(&mut self, bytes: u64, size: u64) {
        if size > 0 && !self.horizon.is_zero() {
            let items = usize::try_from(bytes / size).unwrap_or(usize::MAX);
            self.limit.items = items.clamp(self.limit.least, self.depth());
        }
    }

    /// Notes that items left the buffer.
    #[inline]
    pub fn tick(&mut self, items: usize) {
        self.taken += items;
        // A deep buffer must not wait for a whole round to learn that the pace has fallen.
        if self.taken >= self.depth() || self.taken % 64 < items {
            self.adjust();
        }
    }

    fn adjust(&mut self) {
        if self.horizon.is_zero() || self.limit.least == self.most {
            self.taken = 0;
            return;
        }
        let (now, depth) = (Instant::now(), self.depth());
        let took = self.since.map(|since| now - since);
        if let Some(took) = took.filter(|&took| took > self.horizon * 4) {
            let fitting = self.taken as f64 * 2.0 * self.horizon.div_duration_f64(took);
            self.limit.items = (fitting as usize).clamp(self.limit.least, depth);
        } else if self.taken < depth {
            return;
        } else if took.is_some_and(|took| took < self.horizon) {
            self.limit.items = depth.saturating_mul(2).min(self.most);
        }
        (self.taken, self.since) = (0, Some(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn depth_follows_the_pace_within_its_bounds() {
        let mut controller = Controller::fixed(2);
        (controller.horizon, controller.most) = (Duration::from_millis(1), 64);
        (0..200).for_each(|_| controller.tick(1));
        assert_eq!(controller.depth(), 64);
        for _ in 0..64 {
            tokio::time::advance(Duration::from_millis(10)).await;
            controller.tick(1);
        }
        assert_eq!(controller.depth(), 2);
    }
}
