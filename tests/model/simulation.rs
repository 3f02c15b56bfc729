//! Whole runs on the paused clock, in which all that can go wrong does.
//!
//! Reads dawdle, fail and break off, closures panic, and the consumer gives up on `next`, drops its
//! pipeline, and comes back on another number of ranks with other settings. What it gets must
//! still be what the model gives.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use batchline::{Checkpoint, Replica};
use proptest::prelude::*;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{advance, sleep, timeout};

use crate::build::{Tuning, add, build};
use crate::common::stored;
use crate::plan::{Op, plan};
use crate::turns::{Global, Split, Turn, everything, split};
use crate::weather::{INJECTED, Weather};
use crate::{Case, Seen, Subject, config};

/// Real time, of which a run has a minute.
const TICK: Duration = Duration::from_millis(20);
const MOST_TICKS: u32 = 3000;

struct Job {
    case: Case,
    split: Split,
    weather: Weather,
    is_remote: bool,
}

impl Job {
    fn open(&self, rank: usize, world: usize, saved: Option<Checkpoint>) -> Subject {
        let (Case { plan, seed, epoch, folder }, weather) = (&self.case, self.weather.clone());
        let mut tuning = Tuning::nth(weather.below(Tuning::COUNT));
        (tuning.weather, tuning.is_remote) = (weather.clone(), self.is_remote);
        let mine = self.split.apply(build(plan, &tuning, folder.path()));
        // Stages that only affect speed come and go from one leg to the next.
        let mine = match self.weather.below(3) {
            0 => mine,
            1 => add(mine, &Op::Prefetch, &tuning, folder.path()),
            _ => mine.par_map(2, move |value| weather.pass(value)),
        };
        let replica = Replica::new(rank, world).unwrap();
        mine.with_origin().seed(*seed).replica(replica).resume(saved).epoch(*epoch)
    }

    fn world(&self, saved: Option<Checkpoint>) -> Vec<Subject> {
        let sizes = self.split.worlds();
        let size = sizes[self.weather.below(sizes.len())];
        (0..size).map(|rank| self.open(rank, size, saved.clone())).collect()
    }

    /// Now and then, stops all ranks and goes on with any number.
    fn resize(&self, ranks: &mut Vec<Subject>) {
        if self.weather.below(5) == 0 {
            let each = Vec::from_iter(ranks.iter().map(|rank| stored(&rank.checkpoint().unwrap())));
            let merged = Checkpoint::merge(each.clone());
            let merged =
                merged.unwrap_or_else(|error| panic!("{error}: {}", serde_json::json!(each)));
            *ranks = self.world(Some(stored(&merged)));
        }
    }

    /// One rank's next turn. It restarts from its own checkpoint after a fault, and at times without.
    async fn turn(&self, ranks: &mut [Subject], rank: usize) -> Turn {
        let (world, pipeline, mut turn) = (ranks.len(), &mut ranks[rank], Turn::new());
        loop {
            if self.weather.below(4) == 0 {
                sleep(self.weather.a_while()).await;
            }
            let next = match self.weather.below(3) {
                0 => timeout(self.weather.a_while() / 2, pipeline.next()).await.ok(),
                _ => Some(pipeline.next().await),
            };
            let was_struck =
                matches!(&next, Some(Some(Err(error))) if error.to_string().contains(INJECTED));
            if was_struck {
                assert!(pipeline.next().await.is_none(), "an item came after a failure");
            } else {
                turn.extend(next.map(Seen::of));
            }
            if turn.last().is_some_and(|seen| !matches!(seen, Seen::BadRecord(_))) {
                return turn;
            } else if was_struck || self.weather.below(12) == 0 {
                *pipeline = self.open(rank, world, Some(stored(&pipeline.checkpoint().unwrap())));
            }
        }
    }

    async fn step(&self, ranks: &mut [Subject]) -> Vec<Turn> {
        let mut turns = Vec::new();
        for rank in 0..ranks.len() {
            turns.push(self.turn(ranks, rank).await);
        }
        turns
    }

    async fn in_step(&self, global: &Global) {
        let (mut ranks, mut at) = (self.world(None), 0);
        while let Some(expected) = self.split.step(global, at, ranks.len()) {
            assert_eq!(self.step(&mut ranks).await, expected, "at place {at}");
            if expected.iter().flatten().any(Seen::is_last) {
                break;
            }
            at += self.split.stride(ranks.len());
            self.resize(&mut ranks);
        }
    }

    async fn unevenly(&self, mut missing: Vec<Seen>) {
        let mut ranks = self.world(None);
        loop {
            let turns = self.step(&mut ranks).await;
            for seen in turns.iter().flatten().filter(|&seen| *seen != Seen::End) {
                let place = missing.iter().position(|wanted| wanted == seen);
                missing.swap_remove(place.unwrap_or_else(|| panic!("{seen:?} is one too many")));
            }
            if turns.iter().all(|turn| turn.last() == Some(&Seen::End)) {
                return assert_eq!(missing, []);
            }
            self.resize(&mut ranks);
        }
    }
}

/// Runs `job` on a paused clock. No task may outlive its pipeline.
fn simulate(job: impl Future<Output = ()>) {
    // A timer on that clock would fire while a store works, and its wake-up would hide a lost one.
    let ((_running, ended), (tick, mut ticks)) = (channel::<()>(), unbounded_channel());
    std::thread::spawn(move || {
        let is_running = |_: &u32| ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout);
        let _ended_meanwhile =
            (0..MOST_TICKS).take_while(is_running).try_for_each(|n| tick.send(n));
    });
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        // A filter that keeps nothing of an endless input is never idle, and would hold the clock still.
        let mut watch = tokio::spawn(async move {
            while ticks.recv().await.is_some() {
                advance(Duration::from_secs(1)).await;
            }
        });
        tokio::select! {
            biased;
            _ = &mut watch => panic!("the pipeline hangs"),
            () = job => watch.abort(),
        }
        // Another thread may be in the middle of waking it, which the clock would not wait for.
        let _cancelled = watch.await;
        sleep(Duration::from_millis(1)).await;
        assert_eq!(Handle::current().metrics().num_alive_tasks(), 0);
    });
}

proptest! {
    #![proptest_config(config(500, 3))]

    #[test]
    fn faults_resumes_and_resizes_change_nothing(
        mut plan in plan(2), split in split(), seed in 0..4u64, epoch in 0..3u64, storm: u64, is_remote: bool,
    ) {
        plan.ops.extend(matches!(split, Split::Lanes(_)).then_some(Op::Repeat));
        let job = Job { case: Case::new(plan, seed, epoch), split, weather: Weather::storm(storm), is_remote };
        if let Split::UnevenLanes(count) = split {
            everything(&job.case, count).into_iter().for_each(|all| simulate(job.unevenly(all)));
        } else {
            let global = Global::new(&job.case, split);
            simulate(job.in_step(&global));
        }
    }
}
