//! The ranks of one run on the paused clock, in which all that can go wrong does.
//!
//! Reads dawdle, fail and break off, closures panic, and the consumer gives up on `next`, drops its
//! pipeline, and comes back with other settings. A world hides all that, and shows each rank's turns.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use batchline::{Checkpoint, Error, Pipeline, Replica, Result, ThreadVote};
use futures::future::join_all;
use proptest::prelude::*;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Mutex;
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{advance, sleep, timeout};

use crate::build::Tuning;
use crate::common::stored;
use crate::weather::{INJECTED, Weather};
use crate::work::Bad;

/// Real time, of which a run has a minute.
const TICK: Duration = Duration::from_millis(2);
const MOST_TICKS: u32 = 30_000;

/// All about a run but its stages.
#[derive(Clone, derive_more::Debug)]
pub struct Setting {
    pub seed: u64,
    pub epoch: u64,
    #[debug(skip)]
    pub weather: Weather,
    is_remote: bool,
}

impl Setting {
    /// Any tuning, whose faults and delays come from `weather`.
    pub fn tuning(&self, weather: Weather) -> Tuning {
        let mut tuning = Tuning::nth(self.weather.below(Tuning::COUNT));
        (tuning.weather, tuning.is_remote) = (weather, self.is_remote);
        tuning
    }
}

pub fn setting() -> impl Strategy<Value = Setting> {
    (0..4u64, 0..3u64, any::<(u64, bool)>()).prop_map(|(seed, epoch, (storm, is_remote))| Setting {
        seed,
        epoch,
        weather: Weather::storm(storm),
        is_remote,
    })
}

/// How the consumer asks for an item.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Next,
    NextVoted,
    NextByVote,
}

/// A rank's bad records, and then an item, a failure or the end.
#[derive(Debug)]
pub struct Turn<T> {
    pub bad: Vec<Option<u64>>,
    pub last: Option<Result<T>>,
}

type Build<'a, T> = Box<dyn Fn(&Tuning) -> Pipeline<T> + 'a>;

struct Program<'a, T> {
    setting: &'a Setting,
    build: Build<'a, T>,
}

impl<T: Send + 'static> Program<'_, T> {
    fn open(&self, replica: Replica, saved: Option<Checkpoint>) -> Pipeline<T> {
        let Setting { seed, epoch, weather, .. } = self.setting.clone();
        let pipeline = (self.build)(&self.setting.tuning(weather.clone()));
        // Stages that only affect speed come and go from one leg to the next.
        let pipeline = match weather.below(3) {
            0 => pipeline,
            1 => pipeline.prefetch(1 + weather.below(5)),
            _ => pipeline.par_map(2, move |item| weather.pass(item)),
        };
        pipeline.seed(seed).replica(replica).resume(saved).epoch(epoch)
    }
}

pub struct Rank<T> {
    replica: Replica,
    pub pipeline: Pipeline<T>,
    /// The bad records of its current turn.
    pub bad: Vec<Option<u64>>,
}

impl<T: Send + 'static> Rank<T> {
    fn checkpoint(&self) -> Checkpoint {
        stored(&self.pipeline.checkpoint().unwrap())
    }

    fn restart(&mut self, program: &Program<T>) {
        self.pipeline = program.open(self.replica, Some(self.checkpoint()));
    }

    /// One call, unless the consumer gives up on it.
    async fn call(
        &mut self,
        weather: &Weather,
        reading: Reading,
        vote: &mut ThreadVote,
    ) -> Option<Option<Result<T>>> {
        let vote = Mutex::new(vote);
        let sum = async |counts: &mut [u64]| {
            vote.lock()
                .await
                .sum_async(counts)
                .await
                .expect("the ranks make different numbers of collective calls");
            Ok::<_, Error>(())
        };
        Some(match reading {
            Reading::Next if weather.below(3) == 0 => {
                timeout(weather.a_while() / 2, self.pipeline.next()).await.ok()?
            }
            Reading::Next => self.pipeline.next().await,
            Reading::NextVoted => self.pipeline.next_voted(sum).await,
            Reading::NextByVote => {
                let all = async |mine: bool| {
                    let mut against = [u64::from(!mine)];
                    sum(&mut against).await.is_ok() && against == [0]
                };
                self.pipeline.next_by_vote(all).await
            }
        })
    }

    /// Reads up to the end of its turn. With no vote, it gets over a fault by itself.
    async fn read(
        &mut self,
        program: &Program<'_, T>,
        reading: Reading,
        mut vote: ThreadVote,
    ) -> Option<Result<T>> {
        let weather = &program.setting.weather;
        loop {
            if weather.below(4) == 0 {
                sleep(weather.a_while()).await;
            }
            if weather.below(16) == 0 {
                self.restart(program);
            }
            match self.call(weather, reading, &mut vote).await {
                Some(last) if is_injected(&last) && reading == Reading::Next => {
                    assert!(self.pipeline.next().await.is_none(), "an item came after a failure");
                    self.restart(program);
                }
                Some(Some(Err(bad))) if !bad.is_fatal() => {
                    self.bad.push(bad.downcast_ref().map(|&Bad(code)| code));
                }
                Some(last) => return last,
                None => {}
            }
        }
    }
}

fn is_injected<T>(last: &Option<Result<T>>) -> bool {
    says(last, INJECTED)
}

/// Whether it is a failure whose message has these words.
pub fn says<T>(last: &Option<Result<T>>, words: &str) -> bool {
    matches!(last, Some(Err(error)) if error.is_fatal() && error.to_string().contains(words))
}

pub struct World<'a, T> {
    program: Program<'a, T>,
    pub ranks: Vec<Rank<T>>,
}

impl<'a, T: Send + 'static> World<'a, T> {
    pub fn new(
        setting: &'a Setting,
        size: usize,
        saved: Option<Checkpoint>,
        build: impl Fn(&Tuning) -> Pipeline<T> + 'a,
    ) -> Self {
        let mut world =
            Self { program: Program { setting, build: Box::new(build) }, ranks: Vec::new() };
        world.start(size, saved);
        world
    }

    fn start(&mut self, size: usize, saved: Option<Checkpoint>) {
        let rank = |rank| {
            let replica = Replica::new(rank, size).unwrap();
            Rank { replica, pipeline: self.program.open(replica, saved.clone()), bad: Vec::new() }
        };
        self.ranks = (0..size).map(rank).collect();
    }

    pub fn merged(&self) -> Checkpoint {
        let each = Vec::from_iter(self.ranks.iter().map(Rank::checkpoint));
        let merged = Checkpoint::merge(each.clone());
        stored(&merged.unwrap_or_else(|error| panic!("{error}: {}", serde_json::json!(each))))
    }

    /// Stops all ranks, and goes on with so many.
    pub fn resize(&mut self, size: usize) {
        self.start(size, Some(self.merged()));
    }

    /// Resizes now and then, to any of these `sizes`.
    pub fn resize_at_times(&mut self, sizes: &[usize]) -> bool {
        let weather = &self.program.setting.weather;
        let is_time = weather.below(5) == 0;
        if is_time {
            self.resize(weather.pick(sizes));
        }
        is_time
    }

    /// Starts each rank again from its own checkpoint.
    pub fn restart(&mut self) {
        self.ranks.iter_mut().for_each(|rank| rank.restart(&self.program));
    }

    /// The next turn of each rank, unless a fault has stopped them all through a vote. They have then been restarted.
    pub async fn step(&mut self, reading: Reading) -> Option<Vec<Turn<T>>> {
        let votes = ThreadVote::ranks(self.ranks.len());
        let each = self.ranks.iter_mut().zip(votes);
        let lasts =
            join_all(each.map(|(rank, vote)| rank.read(&self.program, reading, vote))).await;
        if lasts.iter().any(is_injected) {
            assert_all_stop(lasts.iter());
            self.restart();
            return None;
        }
        let turn =
            |(rank, last): (&mut Rank<T>, _)| Turn { bad: std::mem::take(&mut rank.bad), last };
        Some(self.ranks.iter_mut().zip(lasts).map(turn).collect())
    }
}

/// After a vote in which some rank has failed, each has an error of its own or names the first that has.
pub fn assert_all_stop<'a, T: 'a>(lasts: impl Iterator<Item = &'a Option<Result<T>>> + Clone) {
    let is_own = |last: &Option<_>| says(last, "") && !says(last, "its own error says why");
    let first = lasts.clone().position(is_own).expect("no rank has failed");
    for (last, rank) in lasts.zip(0..) {
        let is_told = says(last, &format!("rank {first} has failed"));
        assert!(is_own(last) || is_told, "rank {rank} has not learnt that rank {first} has failed");
    }
}

/// Runs `job` on a paused clock. No task may outlive its pipeline.
pub fn simulate(job: impl Future<Output = ()>) {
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
