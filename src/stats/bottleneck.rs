//! What limits a pipeline's speed, and what to change.

use std::fmt::{self, Write as _};
use std::sync::Arc;

use serde::Serialize;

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
        match self.role {
            Some(Role::Async) => self.working,
            Some(Role::Cpu) => {
                self.busy / self.workers.saturating_mul(self.lanes).clamp(1, budget) as f64
            }
            Some(Role::OwnThreads) => self.busy / self.workers.max(1) as f64,
            _ if self.is_source => {
                self.awaited.max((self.busy / self.threads as f64).min(1.0) * (1.0 - self.blocked))
            }
            _ => self.busy / self.threads as f64,
        }
    }

    fn diagnose(&self, budget: usize) -> (BottleneckKind, String) {
        let (share, workers) = (100.0 * self.utilization(budget).min(1.0), self.workers);
        let (kind, advice) = match self.role {
            Some(Role::Async) => (
                BottleneckKind::Reading,
                format!(
                    "it has all of {workers} under way for {share:.0}% of the time: raise its concurrency, or make each call quicker"
                ),
            ),
            Some(Role::Cpu | Role::OwnThreads) => (
                BottleneckKind::Computing,
                format!(
                    "with a concurrency of {workers} it is busy for {share:.0}% of the time: make it cheaper, or give it more workers if there are cores for them"
                ),
            ),
            _ if self.is_source && self.busy / (self.threads as f64) < self.awaited / 2.0 => (
                BottleneckKind::Reading,
                format!(
                    "it waits for data for {share:.0}% of the time: read more at once, by `Files::interleave` or `lanes`, or from quicker storage"
                ),
            ),
            _ if self.is_source => (
                BottleneckKind::Computing,
                format!(
                    "it computes for {share:.0}% of the time: read more at once, by `Files::interleave` or `lanes`, or leave its work to a `par_map`"
                ),
            ),
            _ if self.threads > 1 => (
                BottleneckKind::Computing,
                format!(
                    "it takes {share:.0}% of the runtime's {} threads: move its work into a `par_map`",
                    self.threads
                ),
            ),
            _ => (
                BottleneckKind::Computing,
                format!(
                    "it takes {share:.0}% of one thread: move its work into a `par_map`, or spread it over `lanes`"
                ),
            ),
        };
        (kind, format!("the bottleneck is stage \"{}\", since {advice}", self.name))
    }
}

/// `waited` is the consumer's share, `budget` counts CPU workers, and the last stage is the root.
pub(crate) fn find(stages: &[Load], waited: Option<f64>, budget: usize) -> Bottleneck {
    let found = |kind, stage: Option<&Load>, advice: String| Bottleneck {
        kind,
        stage: stage.map(|stage| stage.name.to_string()),
        advice,
    };
    let most = |measure: &dyn Fn(&Load) -> f64| {
        stages.iter().max_by(|a, b| measure(a).total_cmp(&measure(b))).expect("there is a source")
    };
    let Some(waited) = waited else {
        return found(BottleneckKind::Unknown, None, "it is too early to name a bottleneck".into());
    };
    if waited < NEGLIGIBLE_WAIT {
        let advice = "the bottleneck is the consumer: the loader keeps up, and needs no change";
        return found(BottleneckKind::Consumer, None, advice.into());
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
        return found(BottleneckKind::Computing, Some(costliest), advice);
    }
    let busiest = most(&|stage| stage.utilization(budget));
    if busiest.utilization(budget) >= 0.5 {
        let (kind, advice) = busiest.diagnose(budget);
        return found(kind, Some(busiest), advice);
    }
    let inline = |stage: &Load| {
        if stage.role.is_none() && !stage.is_source { stage.utilization(budget) } else { 0.0 }
    };
    if stages.iter().map(inline).sum::<f64>() >= 0.5 {
        let (kind, advice) = most(&inline).diagnose(budget);
        return found(kind, Some(most(&inline)), advice);
    }
    // A queue is only awaited for what feeds it.
    let own_delay =
        |stage: &Load| if stage.is_queue { 0.0 } else { stage.awaited - stage.input_awaited };
    match most(&own_delay) {
        slow if own_delay(slow) > waited / 3.0 => {
            let advice = format!(
                "no stage is used up, but \"{}\" gives its items in bursts: let it hold more by `in_flight`, or \
                 add a `prefetch` after it",
                slow.name
            );
            found(BottleneckKind::Bursts, Some(slow), advice)
        }
        _ => {
            let advice = "the bottleneck is passing items from stage to stage: batch them earlier, or spread \
                          the stages over `lanes`";
            found(BottleneckKind::Overhead, None, advice.into())
        }
    }
}
