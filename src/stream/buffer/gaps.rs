//! How deep a `prefetch` must be to bridge the gaps in its input.

use std::time::Duration;

use tokio::time::Instant;

use super::controller::Controller;

/// One gap adds the items of at most this much of the consumer's work, or else doubles the depth.
/// Slow items tend to be large, and the gap may be an outage that never comes again.
const STEP: Duration = Duration::from_secs(1);
/// A depth that has bridged no gap for this many times its items is halved. If the gap does come
/// again, it is so rare that it costs a fraction of a percent.
const UNUSED_ROUNDS: u64 = 400;

/// The consumer's times, from which a depth that would have spared it a wait is found.
#[derive(Default)]
pub(crate) struct Gaps {
    /// The items so far, and when the depth last changed.
    items: u64,
    settled: u64,
    /// Its time at work and waiting, and the items that those times no longer cover.
    worked: Duration,
    waited: Duration,
    forgotten: u64,
    /// Since when it has done which, and whether the queue had been full before this wait.
    since: Option<Instant>,
    dry: Option<bool>,
}

impl Gaps {
    fn lap(&mut self) -> Duration {
        let now = Instant::now();
        self.since.replace(now).map(|since| now - since).unwrap_or_default()
    }

    pub fn ran_dry(&mut self, was_full: bool) {
        if self.items > 0 && self.dry.is_none() {
            let worked = self.lap();
            (self.worked, self.dry) = (self.worked + worked, Some(was_full));
        }
    }

    /// Notes that `count` items have come, and changes the depth to suit.
    pub fn received(&mut self, count: usize, controller: &mut Controller) {
        let (items, dry) = (self.items, self.dry.take());
        self.items += count as u64;
        if items > 0 && dry.is_none() {
            if items - self.settled > UNUSED_ROUNDS * controller.depth() as u64 {
                self.settled = items;
                controller.relax();
            }
            return;
        }
        let (wait, counted) = (self.lap(), items - self.forgotten);
        // No depth helps a loader that is far slower on average.
        let keeps_up = self.waited < self.worked;
        self.waited += wait;
        if dry == Some(true) && keeps_up {
            let items_in = |time: Duration| counted as f64 * time.div_duration_f64(self.worked);
            let most = controller.depth().max(items_in(STEP) as usize);
            self.settled = items;
            controller
                .deepen(controller.depth() + most.min((1.25 * items_in(wait)).ceil() as usize));
        }
        // A long time of mostly waiting must not hide, for as long again, that it is over.
        if self.waited > self.worked + STEP {
            (self.worked, self.waited) = (self.worked / 2, self.waited / 2);
            self.forgotten += counted / 2;
        }
    }
}
