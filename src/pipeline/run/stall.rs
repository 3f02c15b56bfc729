//! `stall_limit`: ending a stream whose consumer has waited too long, and saying what it is stuck at.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::Sleep;

use super::handle::StageHandle;
use super::shared::Run;
use super::watch::{Call, Subject, Watch};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::system::runtime::SharedRuntime;

/// A stalled stage may hold the very thread that would fire its runtime's timers.
static TIMERS: SharedRuntime = SharedRuntime::new("batchline-watch", || 1);

/// Runs out when the consumer has waited too long for one item.
pub(crate) struct StallTimer {
    limit: Duration,
    timers: Handle,
    sleep: Option<Pin<Box<Sleep>>>,
}

impl StallTimer {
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
        // The consumer may be on another clock.
        let _inside = self.timers.enter();
        if self.sleep.is_none() {
            self.sleep = catch_panic(|| Box::pin(tokio::time::sleep(self.limit))).ok();
        }
        match &mut self.sleep {
            Some(sleep) => sleep.as_mut().poll(cx).map(|()| run.stall(self.limit)),
            None => Poll::Ready(Error::setup("`stall_limit` needs a runtime with timers")),
        }
    }
}

impl Run {
    /// Names the oldest call if it has lasted long, and otherwise the first stage that is awaited.
    fn stall(self: &Arc<Self>, limit: Duration) -> Error {
        let stalled = |what: String| {
            let message = format!("no item has come for {limit:?}, the `stall_limit`: {what}");
            Error::new(ErrorKind::Stalled, message)
        };
        let oldest = self.watch.as_ref().and_then(Watch::oldest);
        if let Some(Call { node, subject, began }) = oldest
            && began.elapsed() >= limit / 2
        {
            let handle = StageHandle { run: self.clone(), node };
            let time = format!("{:.2} s", began.elapsed().as_secs_f64());
            let error = match subject {
                Subject::Record(trace) => {
                    handle.locate(stalled(format!("this record has taken {time} so far")), &trace)
                }
                Subject::File(file) => stalled(format!("{file} has given nothing for {time}")),
            };
            return error.in_stage(handle.name());
        }
        let inputs = |at: usize| self.nodes[at].stage.inputs.iter().map(move |back| at - back);
        let is_awaited = |&at: &usize| self.nodes[at].counters.gauge.now().awaited > 0.5;
        let mut at = self.nodes.len() - 1;
        while let Some(input) = inputs(at).find(is_awaited) {
            at = input;
        }
        let (node, given) = (&self.nodes[at], self.nodes[at].counters.items.get());
        stalled(format!(
            "no one record is stuck, and this stage is awaited after giving {given} items"
        ))
        .in_stage(&node.stage.name)
    }
}
