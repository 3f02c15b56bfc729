//! The watchdog: which call or read a stalled pipeline is stuck in.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::{Instant, Sleep};

use crate::error::origin::Trace;
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::shared::Run;
use crate::system::runtime::SharedRuntime;
use crate::system::sync::lock;

/// Threads note their calls in different lists, so that they seldom meet at a lock.
const LISTS: usize = 16;

/// A stalled stage may hold the very thread that would fire its runtime's timers.
static TIMERS: SharedRuntime = SharedRuntime::new("batchline-watch", || 1);

thread_local! {
    static LIST: usize =
        BuildHasherDefault::<DefaultHasher>::new().hash_one(std::thread::current().id()) as usize % LISTS;
}

/// What a stage is at.
#[derive(Clone)]
pub(crate) enum Subject {
    Record(Trace),
    File(Arc<str>),
}

#[derive(Clone)]
struct Call {
    node: usize,
    subject: Subject,
    began: Instant,
}

#[derive(Default)]
struct Calls {
    slots: Vec<Option<Call>>,
    free: Vec<usize>,
}

/// The calls that are under way in a run.
pub(crate) struct Watch {
    limit: Duration,
    lists: [Mutex<Calls>; LISTS],
}

impl Watch {
    pub fn new(limit: Duration) -> Self {
        Self { limit, lists: Default::default() }
    }
}

/// Keeps a call in its list for as long as it lives.
pub(crate) struct Noted<'a>(&'a Mutex<Calls>, usize);

impl Drop for Noted<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        let mut calls = lock(self.0);
        calls.slots[self.1] = None;
        calls.free.push(self.1);
    }
}

impl StageHandle {
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.run.watch.is_some()
    }

    /// Notes that this stage is at `subject`, if there is a watchdog.
    #[inline]
    pub fn at(&self, subject: impl FnOnce() -> Subject) -> Option<Noted<'_>> {
        self.run.watch.as_ref().map(|watch| self.list(watch, subject()))
    }

    #[cold]
    fn list<'a>(&self, watch: &'a Watch, subject: Subject) -> Noted<'a> {
        let (list, call) = (
            &watch.lists[LIST.with(|at| *at)],
            Call { node: self.node, subject, began: Instant::now() },
        );
        let mut calls = lock(list);
        let slot = calls.free.pop().unwrap_or_else(|| {
            calls.slots.push(None);
            calls.slots.len() - 1
        });
        calls.slots[slot] = Some(call);
        Noted(list, slot)
    }
}

/// Rings when the consumer has waited too long for one item.
pub(crate) struct Alarm {
    limit: Duration,
    timers: Handle,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl Alarm {
    /// `None` if the run has no limit.
    pub fn new(run: &Run, is_dedicated: bool) -> Result<Option<Self>> {
        let Some(Watch { limit, .. }) = run.watch else { return Ok(None) };
        // The clock of such a runtime may be paused, and is then the one that counts.
        let may_pause =
            |own: &Handle| !is_dedicated && own.runtime_flavor() == RuntimeFlavor::CurrentThread;
        let timers = match Handle::try_current().ok().filter(may_pause) {
            Some(own) => own,
            None => TIMERS.handle()?.clone(),
        };
        Ok(Some(Self { limit, timers, sleep: None }))
    }

    pub fn reset(&mut self) {
        self.sleep = None;
    }

    /// Starts the wait, unless it has started, and gives the error when it is over.
    pub fn poll(&mut self, run: &Arc<Run>, cx: &mut Context<'_>) -> Poll<Error> {
        let sleep = match &mut self.sleep {
            Some(sleep) => sleep,
            None => {
                let _inside = self.timers.enter();
                match catch_panic(|| Box::pin(tokio::time::sleep(self.limit))) {
                    Ok(sleep) => self.sleep.insert(sleep),
                    Err(_) => {
                        return Poll::Ready(Error::setup(
                            "`stall_limit` needs a runtime with timers",
                        ));
                    }
                }
            }
        };
        sleep.as_mut().poll(cx).map(|()| {
            // The consumer may be on another clock.
            let _inside = self.timers.enter();
            run.stall(self.limit)
        })
    }
}

impl Run {
    /// Names the oldest call if it has lasted long, and otherwise the first stage that is awaited.
    fn stall(self: &Arc<Self>, limit: Duration) -> Error {
        let lists = self.watch.iter().flat_map(|watch| &watch.lists);
        let oldest = lists.filter_map(|list| {
            lock(list).slots.iter().flatten().min_by_key(|call| call.began).cloned()
        });
        let stalled = |what: String| {
            Error::new(
                ErrorKind::Stalled,
                format!("no item has come for {limit:?}, the `stall_limit`: {what}"),
            )
        };
        if let Some(Call { node, subject, began }) = oldest.min_by_key(|call| call.began)
            && began.elapsed() >= limit / 2
        {
            let (handle, seconds) =
                (StageHandle { run: self.clone(), node }, began.elapsed().as_secs_f64());
            return match subject {
                Subject::Record(trace) => handle.locate(
                    stalled(format!("this record has taken {seconds:.2} s so far")),
                    &trace,
                ),
                Subject::File(file) => {
                    stalled(format!("{file} has given nothing for {seconds:.2} s"))
                        .in_stage(handle.name())
                }
            };
        }
        let (mut at, is_awaited) =
            (self.nodes.len() - 1, |at: usize| self.nodes[at].counters.gauge.now().awaited > 0.5);
        while let Some(input) = self.nodes[at]
            .stage
            .inputs
            .iter()
            .map(|back| at - back)
            .find(|&input| is_awaited(input))
        {
            at = input;
        }
        let (node, given) = (&self.nodes[at], self.nodes[at].counters.items.get());
        let what =
            format!("no one record is stuck, and this stage is awaited after giving {given} items");
        stalled(what).in_stage(&node.stage.name)
    }
}
