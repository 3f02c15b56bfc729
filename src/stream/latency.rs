//! Whether a stage whose calls wait would gain from making more of them at once.

use std::time::Duration;

use tokio::time::Instant;

/// How long calls take. If more at once make each slower, whatever serves them is used up.
#[derive(Default)]
pub(super) struct Latency {
    calls: u32,
    time: Duration,
    /// When the first of them began.
    since: Option<Instant>,
    quickest: Option<Duration>,
}

impl Latency {
    /// Notes some `calls`, which were made one after another.
    pub fn add(&mut self, calls: u32, began: Instant, took: Duration) {
        self.since.get_or_insert(began);
        (self.calls, self.time) =
            (self.calls.saturating_add(calls), self.time.saturating_add(took));
    }

    /// Whether more than `workers` would help, once each has made two calls since the last answer.
    /// They never do for calls that are not `slow`.
    pub fn wants_more(&mut self, workers: usize, slow: Duration) -> bool {
        if (self.calls as usize) < 2 * workers {
            return false;
        }
        // Workers that were idle for want of room are not what is lacking.
        let lasted = self.since.take().map(|since| since.elapsed()).unwrap_or_default();
        let were_busy = self.time.as_secs_f64() >= 0.4 * workers as f64 * lasted.as_secs_f64();
        let mean = std::mem::take(&mut self.time) / std::mem::take(&mut self.calls);
        // Far slower calls are of another sort, such as those that miss a cache.
        let quickest =
            self.quickest.filter(|&quickest| mean < quickest * 8).unwrap_or(mean).min(mean);
        self.quickest = Some(quickest);
        were_busy && mean >= slow && mean < quickest * 3 / 2
    }
}
