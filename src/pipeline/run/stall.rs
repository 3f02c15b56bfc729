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
        let stalled = |what: String| {
            Error::new(
                ErrorKind::Stalled,
                format!("no item has come for {limit:?}, the `stall_limit`: {what}"),
            )
        };
        if let Some(Call { node, subject, began }) = self.watch.as_ref().and_then(Watch::oldest)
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
