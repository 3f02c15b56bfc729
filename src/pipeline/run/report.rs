//! From a run's counters to its statistics.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::shared::Run;
use crate::pipeline::plan::Runs;
use crate::stats::bottleneck::{self, Load};
use crate::stats::counters::{Counters, Role};
use crate::stats::gauge::Levels;
use crate::stats::{StageStats, Stats};
use crate::system::cores::usable_cores;
use crate::system::sync::lock;

/// A consumer that is woken is back within this time, even on busy cores.
const WAKING: Duration = Duration::from_millis(4);

/// The consumer's times.
#[derive(Clone, Copy, Default)]
pub(crate) struct Waits {
    pub elapsed: Duration,
    pub waited: Duration,
    /// The part of `waited` before the first item.
    pub start_up: Duration,
}

impl Waits {
    /// The share of its time that the consumer waits, once a start-up that was short is over.
    fn share(self) -> Option<f64> {
        let start_up =
            Some(self.start_up).filter(|&time| time < self.elapsed / 2).unwrap_or_default();
        let waited = self.waited.saturating_sub(start_up);
        (!self.elapsed.is_zero()).then(|| waited.div_duration_f64(self.elapsed - start_up))
    }
}

impl Run {
    /// How long a consumer has waited. One that gave its poll up, and came back long after its item
    /// was there, was at other work.
    pub(crate) fn wait(&self, since: Instant, now: Instant) -> Duration {
        let last = &self.nodes[self.nodes.len() - 1];
        let queue =
            if last.stage.execution.runs.prefetches() { &last.counters } else { &last.queue };
        let served = lock(&queue.served).filter(|&served| served >= since && now > served + WAKING);
        served.unwrap_or(now) - since
    }

    /// As things stand at `now`.
    pub(crate) fn stats(&self, now: Instant, waits: Waits) -> Stats {
        let seconds = waits.elapsed.as_secs_f64();
        let share = |time: f64| if seconds > 0.0 { time / seconds } else { 0.0 };
        let mean = |at: usize, counters: &Counters| {
            Levels::default().plus(counters.gauge.sum_at(now), share(1.0) / self.copies(at) as f64)
        };
        let nodes = || self.nodes.iter().enumerate();
        let levels = Vec::from_iter(nodes().map(|(at, node)| mean(at, &node.counters)));
        // How long the nearest buffer after each stage has had no room.
        let mut held_up = vec![0.0; self.nodes.len()];
        for (at, node) in nodes().rev() {
            if node.queue.role.get().is_some() {
                held_up[at] = mean(at, &node.queue).full;
            }
            let is_buffer = node.counters.role.get().is_some_and(|&role| role != Role::Window);
            for back in &node.stage.inputs {
                held_up[at - back] = if is_buffer { levels[at].full } else { held_up[at] };
            }
        }
        let threads = self.task_threads.get().map_or(1, |&threads| threads.min(usable_cores()));
        let (mut stages, mut loads) = (Vec::new(), Vec::new());
        // The share of its task's time that each stage takes, with the inline ones that feed it.
        let mut inline = Vec::<f64>::new();
        for (at, (node, own)) in self.nodes.iter().zip(&levels).enumerate() {
            let (role, lanes) = (node.counters.role.get().copied(), self.copies(at));
            let (is_source, busy) =
                (node.stage.inputs.is_empty(), share(node.counters.busy.time().as_secs_f64()));
            let inputs = || node.stage.inputs.iter().map(|back| at - back);
            let input_awaited = inputs().map(|input| levels[input].awaited).fold(0.0, f64::max);
            // An input that computes on the same task never has to be awaited, but keeps it waiting.
            let on_one_task =
                inputs().filter(|&input| self.nodes[input].queue.role.get().is_none());
            let before: f64 = on_one_task.map(|input| inline[input]).sum();
            let is_inline = role.is_none()
                && (!is_source || matches!(node.stage.execution.runs, Runs::OwnSource));
            let own_turn = if is_inline { busy / lanes as f64 } else { 0.0 };
            inline.push(if role == Some(Role::Queue) { 0.0 } else { before + own_turn });
            let (starved, blocked, queue_fill) = match role {
                Some(Role::Cpu | Role::OwnThreads | Role::Async) => {
                    let moved = before.min(own.blocked);
                    (own.starved + moved, own.blocked - moved, Some(own.fill))
                }
                Some(Role::Queue) => (input_awaited + before, own.full, Some(own.fill)),
                Some(Role::Window) | None => {
                    let starved = input_awaited + before;
                    (starved, held_up[at].min(1.0 - starved - own_turn), None)
                }
            };
            let time = |share: f64| waits.elapsed.mul_f64(share.clamp(0.0, 1.0));
            let mut row = StageStats::read(&node.counters, lanes, waits.elapsed);
            (row.starved, row.blocked) = (time(starved), time(blocked));
            row.queue_fill = queue_fill.map(|fill| fill.clamp(0.0, 1.0));
            stages.push(row);
            loads.push(Load {
                name: node.stage.name.clone(),
                role,
                is_source,
                is_queue: role == Some(Role::Queue) || node.stage.lanes().is_some(),
                lanes,
                threads: if is_inline { lanes.min(threads) } else { lanes },
                workers: node.counters.workers.load(Relaxed),
                busy,
                working: own.working,
                blocked,
                awaited: own.awaited,
                input_awaited,
            });
        }
        let bottleneck = bottleneck::find(&loads, waits.share(), self.cpu.limit.max(1));
        Stats { stages, elapsed: waits.elapsed, waited: waits.waited, bottleneck }
    }
}
