//! What limits a pipeline's speed, and what to change.

use std::fmt::{self, Write as _};
use std::sync::Arc;

use serde::Serialize;

use self::BottleneckKind::{Bursts, Computing, Consumer, Overhead, Reading, Unknown};
use super::counters::Role;
use crate::error::Printable;

/// A consumer that waits for less of its time is what sets the pace.
const NEGLIGIBLE_WAIT: f64 = 0.05;
/// The share of a resource from which it counts as used up.
const SATURATED: f64 = 0.8;

/// What has limited a pipeline's speed so far. It prints as one sentence, which says what to change.
///
/// ```
/// use batchline::prelude::*;
/// use std::time::Duration;
///
/// use batchline::BottleneckKind;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let download = async |_| tokio::time::sleep(Duration::from_millis(20)).await;
/// let mut files = sampler::sequential(100).map_async(2, download).named("download");
/// while files.next().await.is_some() {}
/// let stats = files.stats();
/// assert_eq!((stats.bottleneck().kind(), stats.bottleneck().stage()), (BottleneckKind::Reading, Some("download")));
/// # }
/// ```
#[derive(Clone, Debug, Serialize)]
pub struct Bottleneck {
    kind: BottleneckKind,
    stage: Option<String>,
    advice: String,
}

/// The sort of a [`Bottleneck`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BottleneckKind {
    /// No time has passed yet.
    Unknown,
    /// The loader keeps up with whoever takes its items.
    Consumer,
    /// A source or an async stage waits for its data.
    Reading,
    /// A stage computes, on the workers or inline.
    Computing,
    /// Items are so cheap that passing them from stage to stage takes the time.
    Overhead,
    /// Nothing is used up, but items come in bursts.
    Bursts,
}

impl Bottleneck {
    /// Its sort.
    pub fn kind(&self) -> BottleneckKind {
        self.kind
    }

    /// The stage to change, if there is one.
    pub fn stage(&self) -> Option<&str> {
        self.stage.as_deref()
    }
}

impl fmt::Display for Bottleneck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(f).write_str(&self.advice)
    }
}

/// One stage's times, as shares of the run's.
pub(crate) struct Load {
    pub name: Arc<str>,
    pub role: Option<Role>,
    pub is_source: bool,
    /// Whether it only takes what other tasks have made.
    pub is_queue: bool,
    pub lanes: usize,
    /// How many of its lanes can work at once.
    pub threads: usize,
    pub workers: usize,
    /// Summed over workers and lanes.
    pub busy: f64,
    /// The means over its lanes.
    pub working: f64,
    pub blocked: f64,
    pub awaited: f64,
    pub input_awaited: f64,
}

impl Load {
    /// The cores that it has used.
    fn cores(&self) -> f64 {
        if self.role == Some(Role::Async) { 0.0 } else { self.busy }
    }

    /// How near it is to all that it can do.
    fn utilization(&self, budget: usize) -> f64 {
        let each = |count: usize| self.busy / count.max(1) as f64;
        match self.role {
            Some(Role::Async) => self.working,
            Some(Role::Cpu) => each(self.workers.saturating_mul(self.lanes).min(budget)),
            Some(Role::OwnThreads) => each(self.workers),
            _ if self.is_source => {
                self.awaited.max(each(self.threads).min(1.0) * (1.0 - self.blocked))
            }
            _ => each(self.threads),
        }
    }

    fn diagnose(&self, budget: usize) -> Bottleneck {
        let (workers, threads) = (self.workers, self.threads);
        let waits_for_data = self.is_source && self.busy / (threads as f64) < self.awaited / 2.0;
        let share = format!("{:.0}%", 100.0 * self.utilization(budget).min(1.0));
        let read_more = "read more at once, by `Files::interleave` or `lanes`";
        let advice = match self.role {
            Some(Role::Async) => format!(
                "it has all of {workers} under way for {share} of the time: raise its concurrency, \
                 or make each call quicker"
            ),
            Some(Role::Cpu | Role::OwnThreads) => format!(
                "with a concurrency of {workers} it is busy for {share} of the time: make it \
                 cheaper, or give it more workers if there are cores for them"
            ),
            _ if waits_for_data => format!(
                "it waits for data for {share} of the time: {read_more}, or from quicker storage"
            ),
            _ if self.is_source => format!(
                "it computes for {share} of the time: {read_more}, or leave its work to a `par_map`"
            ),
            _ if threads > 1 => format!(
                "it takes {share} of the runtime's {threads} threads: move its work into a `par_map`"
            ),
            _ => format!(
                "it takes {share} of one thread: move its work into a `par_map`, or spread it over \
                 `lanes`"
            ),
        };
        let kind = match self.role {
            Some(Role::Async) => Reading,
            None | Some(Role::Queue | Role::Window) if waits_for_data => Reading,
            _ => Computing,
        };
        let advice = format!("the bottleneck is stage \"{}\", since {advice}", self.name);
        found(kind, Some(self), &advice)
    }
}

fn found(kind: BottleneckKind, stage: Option<&Load>, advice: &str) -> Bottleneck {
    Bottleneck { kind, stage: stage.map(|stage| stage.name.to_string()), advice: advice.into() }
}

/// `waited` is the consumer's share, `budget` counts CPU workers, and the last stage is the root.
pub(crate) fn find(stages: &[Load], waited: Option<f64>, budget: usize) -> Bottleneck {
    let most = |measure: &dyn Fn(&Load) -> f64| {
        stages.iter().max_by(|a, b| measure(a).total_cmp(&measure(b))).expect("there is a source")
    };
    let Some(waited) = waited else {
        return found(Unknown, None, "it is too early to name a bottleneck");
    };
    if waited < NEGLIGIBLE_WAIT {
        let advice = "the bottleneck is the consumer: the loader keeps up, and needs no change";
        return found(Consumer, None, advice);
    }
    let (cores, costliest) = (stages.iter().map(Load::cores).sum::<f64>(), most(&Load::cores));
    // Far more than the budget is the time of threads outside it.
    let is_used_up = (SATURATED..1.75).contains(&(cores / budget as f64));
    if is_used_up && (costliest.role == Some(Role::Cpu) || costliest.is_source) {
        let (name, share) = (&costliest.name, 100.0 * costliest.cores() / cores);
        let advice = format!(
            "the bottleneck is stage \"{name}\", which takes {share:.0}% of the work while the CPU budget of \
             {budget} is used up: make it cheaper, or give the pipeline more cores"
        );
        return found(Computing, Some(costliest), &advice);
    }
    let busiest = most(&|stage| stage.utilization(budget));
    if busiest.utilization(budget) >= 0.5 {
        return busiest.diagnose(budget);
    }
    let inline = |stage: &Load| {
        if stage.role.is_none() && !stage.is_source { stage.utilization(budget) } else { 0.0 }
    };
    if stages.iter().map(inline).sum::<f64>() >= 0.5 {
        return most(&inline).diagnose(budget);
    }
    // A queue is only awaited for what feeds it.
    let own_delay =
        |stage: &Load| if stage.is_queue { 0.0 } else { stage.awaited - stage.input_awaited };
    let slow = most(&own_delay);
    if own_delay(slow) > waited / 3.0 {
        let advice = format!(
            "no stage is used up, but \"{}\" gives its items in bursts: let it hold more by \
             `in_flight`, or add a `prefetch` after it",
            slow.name
        );
        return found(Bursts, Some(slow), &advice);
    }
    let advice = "the bottleneck is passing items from stage to stage: batch them earlier, or spread \
                  the stages over `lanes`";
    found(Overhead, None, advice)
}
