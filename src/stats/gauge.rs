//! States of a stage, summed over the time that they last.
//!
//! The clock is only read when a state changes, which is about once for each hand-over between
//! threads, and not for each item.

use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::counters::Counters;
use crate::system::sync::lock;

/// Each is from 0 to 1 for one opening of a stage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Levels {
    /// Whether it was asked for an item, and had none.
    pub awaited: f64,
    /// Whether its buffer takes no more, and how much of it is in use.
    pub full: f64,
    pub fill: f64,
    /// The shares of its workers that have work, and that have none for want of input or of room.
    pub working: f64,
    pub starved: f64,
    pub blocked: f64,
}

impl Levels {
    pub fn plus(self, other: Self, times: f64) -> Self {
        Self {
            awaited: self.awaited + other.awaited * times,
            full: self.full + other.full * times,
            fill: self.fill + other.fill * times,
            working: self.working + other.working * times,
            starved: self.starved + other.starved * times,
            blocked: self.blocked + other.blocked * times,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Gauge(Mutex<Integral>);

#[derive(Clone, Copy, Debug, Default)]
struct Integral {
    now: Levels,
    /// In seconds, up to `since`.
    sum: Levels,
    since: Option<Instant>,
}

impl Integral {
    fn sum_at(&self, time: Instant) -> Levels {
        let lasted = self.since.map(|since| time.saturating_duration_since(since));
        self.sum.plus(self.now, lasted.unwrap_or_default().as_secs_f64())
    }
}

impl Gauge {
    /// The levels at present, summed over the stage's openings.
    pub fn now(&self) -> Levels {
        lock(&self.0).now
    }

    /// Their sums up to `time`, in seconds.
    pub fn sum_at(&self, time: Instant) -> Levels {
        lock(&self.0).sum_at(time)
    }
}

/// One opening's part in a gauge, which ends when it is dropped.
pub(crate) struct Meter {
    pub counters: Arc<Counters>,
    levels: Levels,
}

impl Meter {
    pub fn new(counters: Arc<Counters>) -> Self {
        Self { counters, levels: Levels::default() }
    }

    #[inline(never)]
    pub fn set(&mut self, levels: Levels) {
        if levels != self.levels {
            let (time, mut all) = (Instant::now(), lock(&self.counters.gauge.0));
            let now = all.now.plus(self.levels, -1.0).plus(levels, 1.0);
            *all = Integral { now, sum: all.sum_at(time), since: Some(time) };
            self.levels = levels;
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.set(Levels::default());
    }
}
