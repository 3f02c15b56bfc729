//! Opens a pipeline on a runtime, and stops it.

use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use super::handle::{StageHandle, Start};
use super::list::list;
use super::mark::Marked;
use super::opener::Opener;
use super::shared::Run;
use crate::data::pool::BufferPool;
use crate::error::{Error, Result};
use crate::pipeline::definition::Plan;
use crate::pipeline::plan::Runs;
use crate::pipeline::settings::Settings;
use crate::stats::counters::Role;
use crate::stream::buffer::Controller;
use crate::stream::flow::{BoxFlow, Polled};
use crate::stream::pool::runtime_gone;
use crate::stream::prefetch::Queue;
use crate::system::cores::usable_cores;

/// The running tasks of a pipeline, as the consumer sees them.
pub(crate) struct Driver<T> {
    /// The locks are never taken. They make a `Pipeline` `Sync`.
    state: Mutex<State<T>>,
    fillers: Mutex<Option<BoxFlow<Marked<T>>>>,
    run: Arc<Run>,
    handle: Handle,
    runtime: Option<Runtime>,
    _buffers: Arc<BufferPool>,
}

enum State<T> {
    Opening(JoinHandle<Result<BoxFlow<Marked<T>>>>),
    Open(BoxFlow<Marked<T>>),
    Dropped,
}

impl<T: Send + 'static> Driver<T> {
    /// Lists the sources, checks them against the checkpoint, and opens the stages, all on a task.
    pub fn start(plan: &Plan<T>, settings: &Settings, start: Start) -> Result<Self> {
        let run = start.handle.run.clone();
        let runtime = settings.dedicated_runtime.then(|| own_runtime(&run)).transpose()?;
        let handle = match &runtime {
            Some(runtime) => runtime.handle().clone(),
            None => Handle::try_current().map_err(|_| {
                Error::setup("the pipeline was polled outside a tokio runtime: use `blocking()` or `dedicated_runtime()`")
            })?,
        };
        let (opener, lists) = (plan.opener.clone(), plan.lists.clone());
        let saved = settings.replayed().into_iter().chain(&settings.resume);
        let identities = saved.flat_map(|saved| saved.0.data.clone()).collect();
        run.task_threads.get_or_init(|| handle.metrics().num_workers());
        let opening = handle.spawn(async move {
            let handle = start.handle.clone();
            list(&handle.run, &lists, &identities).await?;
            Ok(read_ahead(opener.open(start)?, &handle, 1))
        });
        let state = Mutex::new(State::Opening(opening));
        Ok(Self {
            state,
            fillers: Mutex::default(),
            run,
            handle,
            runtime,
            _buffers: BufferPool::hold(),
        })
    }

    /// Opens the stages a second time, beside those whose data has ended.
    pub fn open_fillers(&mut self, opener: &Opener<T>, start: Start) -> Result<()> {
        let (_inside, last) = (self.handle.enter(), start.handle.clone());
        self.fillers = Some(read_ahead(opener.open(start)?, &last, 1)).into();
        Ok(())
    }

    pub fn poll_filler(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        self.run.check_process()?;
        let fillers = self.fillers.get_mut().unwrap_or_else(PoisonError::into_inner);
        fillers.as_mut().map_or(Poll::Ready(None), |fillers| fillers.poll_item(cx))
    }

    #[inline]
    pub fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        self.run.check_process()?;
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        loop {
            match state {
                State::Open(flow) => return flow.poll_item(cx),
                State::Dropped => return Poll::Ready(None),
                State::Opening(task) => {
                    let opened = ready!(Pin::new(task).poll(cx)).map_err(|lost| {
                        lost.try_into_panic().map_or_else(|_| runtime_gone(), Error::panic)
                    });
                    *state = State::Open(opened??);
                }
            }
        }
    }
}

/// Runs `flow`, which is the stage `handle`, on a task. The consumer takes from `among` such in turn.
pub(crate) fn read_ahead<T: Send + 'static>(
    flow: BoxFlow<Marked<T>>,
    handle: &StageHandle,
    among: usize,
) -> BoxFlow<Marked<T>> {
    if handle.node().stage.execution.runs.prefetches() {
        return flow;
    }
    let executions = || handle.run.nodes.iter().map(|node| &node.stage.execution);
    let may_be_large = executions()
        .any(|execution| matches!(execution.runs, Runs::PrefetchBytes(_)))
        || executions().take(handle.node + 1).any(|execution| execution.wants_short_queue);
    let buffer = Controller::read_ahead::<T>(among, may_be_large, handle.byte_limit());
    let counters = &handle.node().queue;
    counters.declare(Role::Queue);
    Box::new(Queue::spawn(flow, buffer, Some(counters), Marked::bytes))
}

fn own_runtime(run: &Run) -> Result<Runtime> {
    // A few threads pass items on and wait for I/O, but each lane can keep one busy with inline work.
    let lanes = (0..run.nodes.len()).map(|node| run.copies(node)).max().unwrap_or(1);
    let built = Builder::new_multi_thread()
        .worker_threads(lanes.min(run.cpu.budget).max(4).min(usable_cores()))
        .thread_name("batchline")
        .enable_all()
        .build();
    built.map_err(|error| Error::fatal(error).context("cannot start a runtime"))
}

impl<T> Drop for Driver<T> {
    fn drop(&mut self) {
        if !self.run.process.is_current() {
            // Stopping the parent's tasks would take their locks.
            let state = std::mem::replace(&mut self.state, State::Dropped.into());
            return std::mem::forget((
                state,
                std::mem::take(&mut self.fillers),
                self.runtime.take(),
            ));
        }
        // Workers see this at once, whereas an aborted task lives until its runtime next runs.
        self.run.close();
        if let Ok(State::Opening(task)) = self.state.get_mut() {
            task.abort();
        }
        // A plain drop would wait for the workers, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
