//! [`Pipeline`]: a stream that can be opened again at any place.

#[cfg(feature = "progress")]
pub(crate) mod bar;
pub(crate) mod blocking;
pub(crate) mod build;
pub(crate) mod checkpoint;
pub(crate) mod counts;
pub mod dataset;
pub(crate) mod definition;
pub(crate) mod minibatch;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod ranks;
pub(crate) mod run;
pub(crate) mod save;
pub(crate) mod search;
pub(crate) mod settings;
pub mod source;
mod start;
pub(crate) mod step;
pub(crate) mod vote;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use checkpoint::Checkpoint;
use futures::future::BoxFuture;
pub use minibatch::{Minibatch, SampleBatch};
pub use step::{Rows, Step};

use crate::error::Result;
use crate::pipeline::definition::Plan;
use crate::pipeline::plan::{Length, Pace, Share, Sizes, StageInfo};
use crate::pipeline::progress::Progress;
use crate::pipeline::run::{Listing, Marked, Opener, StageHandle, Start};
use crate::pipeline::settings::Settings;
use crate::stream::flow::{Applied, Flow, Operator};

/// A `Stream` of `Result<T>` that gives the same items on every run, and can resume after any.
///
/// Start from a [`sampler`](crate::sampler), a [`reader`](crate::reader) or a
/// [`Source`](crate::Source), and chain stages on it. Nothing runs until the first poll, which is
/// also when a bad argument is reported. From then on the stages work a little ahead of the
/// consumer, on the caller's tokio runtime. Dropping the pipeline stops them.
///
/// A bad record is an `Err` item, and the stream goes on. Any [other error](crate::ErrorKind)
/// comes once and ends it.
///
/// ```
/// use batchline::prelude::*;
///
/// # #[tokio::main] async fn main() -> batchline::Result<()> {
/// let build = || sampler::random(1000).par_map(Auto, |i| i * 2).batch(32).prefetch(4).seed(42);
///
/// let mut batches = build();
/// batches.try_next().await?;
/// let saved = batches.checkpoint()?;
/// assert_eq!(build().resume(saved).try_next().await?, batches.try_next().await?);
/// # Ok(()) }
/// ```
#[must_use = "pipelines do nothing unless polled"]
pub struct Pipeline<T> {
    pub(crate) plan: Plan<T>,
    pub(crate) settings: Settings,
    pub(crate) progress: Option<Box<Progress<T>>>,
    /// Whether `epoch` or `fresh` has copied it.
    pub(crate) is_template: AtomicBool,
}

impl<T: Send + 'static> Pipeline<T> {
    /// A pipeline of one stage with no input.
    pub(crate) fn source<F: Flow<Item = Marked<T>> + Send + 'static>(
        stage: StageInfo,
        length: Length,
        open: impl Fn(Start) -> Result<F> + Send + Sync + 'static,
    ) -> Self {
        let length = Arc::new(move |share: Share| share.of(length));
        let plan = Plan::new(vec![stage], vec![None], length, Opener::new(open));
        Self::assemble(plan, Settings::default())
    }

    /// Gives a source the call that finds its data before the first item.
    pub(crate) fn listed_by(
        mut self,
        list: impl Fn(StageHandle, Option<String>) -> BoxFuture<'static, Result<Listing>>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.plan.lists[0] = Some(Arc::new(list));
        self
    }

    /// Adds a stage that opens its input itself.
    pub(crate) fn wrap<U: Send + 'static, F: Flow<Item = Marked<U>> + Send + 'static>(
        self,
        mut stage: StageInfo,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        open: impl Fn(Start, &Opener<T>) -> Result<F> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let (Plan { mut stages, lists, length: before, opener, .. }, settings) = self.dismantle();
        stage.execution.reads_endless = before(Share::WHOLE) == Length::Endless;
        let is_fixed = matches!(stage.ranks.sizes, Sizes::Fixed(_));
        stage.ranks.changes_count = length(Length::Exactly(1024)) == Length::Unknown && !is_fixed;
        stage.ranks.repeats = length(Length::Unknown) == Length::Endless;
        stages.push(StageInfo { inputs: vec![1], upstream: stages.len(), ..stage });
        let opener = Opener::new(move |start| open(start, &opener));
        let length = Arc::new(move |share| length(before(share)));
        Pipeline::assemble(Plan::new(stages, lists, length, opener), settings)
    }

    /// Adds a stage that is an operator on its input. `make` takes its state off the start.
    pub(crate) fn then<
        U: Send + 'static,
        O: Operator<Marked<T>, Out = Marked<U>> + Send + 'static,
    >(
        self,
        stage: StageInfo,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        make: impl Fn(&mut Start) -> Result<O> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        self.wrap(stage, length, move |mut start, input| {
            let operator = make(&mut start)?;
            Ok(Applied { input: input.open(start.input(0))?, operator })
        })
    }

    pub(crate) fn configure(self, change: impl FnOnce(&mut Settings)) -> Self {
        let (plan, mut settings) = self.dismantle();
        change(&mut settings);
        Self::assemble(plan, settings)
    }

    /// Adds a stage that does no work of its own.
    pub(crate) fn pass_through(self, stage: StageInfo) -> Self {
        self.wrap(stage, std::convert::identity, |mut start, input| input.open(start.input(0)))
    }

    pub(crate) fn stages(&self) -> &[StageInfo] {
        &self.plan.stages
    }

    /// Notes that the last stage makes no bad records.
    pub(crate) fn infallible(self) -> Self {
        self.with_last(|stage| stage.ranks.pace = Pace::Even)
    }

    pub(crate) fn with_last(self, change: impl FnOnce(&mut StageInfo)) -> Self {
        let (mut plan, settings) = self.dismantle();
        change(plan.stages.last_mut().expect("there is a source"));
        Self::assemble(plan, settings)
    }

    /// Whether some stage has divided the data among the ranks.
    pub(crate) fn is_split(&self) -> bool {
        self.plan.stages.iter().any(|stage| stage.ranks.split.is_some())
    }

    pub(crate) fn with_length(
        mut self,
        length: impl Fn(Share) -> Length + Send + Sync + 'static,
    ) -> Self {
        self.plan.length = Arc::new(length);
        self
    }

    pub(crate) fn assemble(plan: Plan<T>, settings: Settings) -> Self {
        Self { plan, settings, progress: None, is_template: AtomicBool::new(false) }
    }

    pub(crate) fn dismantle(mut self) -> (Plan<T>, Settings) {
        // The changed pipeline would start over, and silently repeat what was delivered.
        if self.progress.is_some() {
            self.settings.misuse = Some(
                "a pipeline was changed after its first poll: add stages and settings before that, \
                 or use `StreamExt` on `&mut pipeline`",
            );
        }
        (self.plan, self.settings)
    }
}

impl<T> std::fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stages: Vec<_> = self.plan.stages.iter().map(|stage| &stage.name).collect();
        f.debug_struct("Pipeline").field("stages", &stages).finish_non_exhaustive()
    }
}
