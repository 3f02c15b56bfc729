//! [`Pipeline`]: a stream that can be opened again at any place.

#[cfg(feature = "progress")]
mod bar;
mod blocking;
pub(crate) mod checkpoint;
pub mod dataset;
pub(crate) mod minibatch;
pub(crate) mod operators;
pub(crate) mod plan;
mod progress;
pub(crate) mod ranks;
pub(crate) mod run;
mod settings;
pub mod source;

pub use blocking::Blocking;
pub use checkpoint::Checkpoint;
pub use minibatch::{Minibatch, SampleBatch};
pub use operators::mix::{Mix, Stop};

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::error::Result;
use crate::pipeline::plan::{Description, Length, Opener, Plan, Share};
use crate::pipeline::progress::Progress;
use crate::pipeline::run::handle::Start;
use crate::pipeline::run::mark::Marked;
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
    plan: Plan<T>,
    settings: Settings,
    progress: Option<Box<Progress<T>>>,
    /// Whether `epoch` or `fresh` has copied it.
    is_template: AtomicBool,
}

impl<T: Send + 'static> Pipeline<T> {
    /// A pipeline of one stage with no input.
    pub(crate) fn source<F>(
        stage: Description,
        length: Length,
        open: impl Fn(Start) -> Result<F> + Send + Sync + 'static,
    ) -> Self
    where
        F: Flow<Item = Marked<T>> + Send + 'static,
    {
        let plan =
            Plan::new(vec![stage], Arc::new(move |share| share.of(length)), Opener::new(open));
        Self::assemble(plan, Settings::default())
    }

    /// Adds a stage that opens its input itself.
    fn wrap<U: Send + 'static, F>(
        self,
        stage: Description,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        open: impl Fn(Start, &Opener<T>) -> Result<F> + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        F: Flow<Item = Marked<U>> + Send + 'static,
    {
        let (Plan { mut stages, length: before, opener, .. }, settings) = self.dismantle();
        let reads_endless = before(Share::WHOLE) == Length::Endless;
        stages.push(Description {
            reads_endless,
            inputs: vec![1],
            span: stages.len() + 1,
            ..stage
        });
        let opener = Opener::new(move |start| open(start, &opener));
        Pipeline::assemble(
            Plan::new(stages, Arc::new(move |share| length(before(share))), opener),
            settings,
        )
    }

    /// Adds a stage that is an operator on its input. `make` takes its state off the start.
    pub(crate) fn then<U: Send + 'static, O>(
        self,
        stage: Description,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        make: impl Fn(&mut Start) -> Result<O> + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        O: Operator<Marked<T>, Out = Marked<U>> + Send + 'static,
    {
        self.wrap(stage, length, move |mut start, input| {
            let operator = make(&mut start)?;
            Ok(Applied { input: input.open(start.input(0))?, operator })
        })
    }

    /// Whether some stage has divided the data among the ranks.
    pub(crate) fn is_split(&self) -> bool {
        self.plan.stages.iter().any(|stage| stage.split.is_some())
    }

    fn with_length(mut self, length: impl Fn(Share) -> Length + Send + Sync + 'static) -> Self {
        self.plan.length = Arc::new(length);
        self
    }

    fn assemble(plan: Plan<T>, settings: Settings) -> Self {
        Self { plan, settings, progress: None, is_template: AtomicBool::new(false) }
    }

    fn dismantle(mut self) -> (Plan<T>, Settings) {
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
