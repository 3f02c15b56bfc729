//! Several sources in chosen proportions.

mod flow;
mod schedule;

pub use flow::Stop;

use std::sync::Arc;

use crate::combinators::mix::flow::{Mixing, Recipe, Tokens};
use crate::combinators::mix::schedule::Schedule;
use crate::combinators::side::Inputs;
use crate::error::require;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Length, Pin, Saved, StageInfo};
use crate::pipeline::run::Opener;
use crate::pipeline::settings::Settings;
use crate::random::digest::Digest;

/// Builds a pipeline that draws from named sources in proportion to their weights.
///
/// By default the proportions are exact: the source that is furthest behind its share is next. A
/// bad record is passed on, and is no draw. Each source has orders of its own, which come from the
/// seed and its name. [`StageStats::sources`](crate::StageStats::sources) counts what each gave.
///
/// ```
/// use batchline::prelude::*;
///
/// let mix = Mix::new(Stop::Never)
///     .source("web", 2, Pipeline::from_vec(vec!['w']))
///     .source("code", 1, Pipeline::from_vec(vec!['c']))
///     .phase(6, [("code", 1)])
///     .build();
/// assert_eq!(mix.take(8).blocking().collect::<Result<String, _>>()?, "wcwwcwcc");
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[must_use]
pub struct Mix<T> {
    #[debug(skip)]
    sources: Vec<(Arc<str>, Option<Pipeline<T>>)>,
    /// Each from a draw on.
    phases: Vec<(u64, Vec<(String, f64)>)>,
    changes: Vec<Vec<(String, f64)>>,
    stop: Stop,
    random: bool,
    by_tokens: bool,
    #[debug(skip)]
    tokens: Option<Tokens<T>>,
}

impl<T: Send + 'static> Mix<T> {
    /// A mix with no sources yet.
    pub fn new(stop: Stop) -> Self {
        let (sources, phases, changes) = (Vec::new(), vec![(0, Vec::new())], Vec::new());
        Self { sources, phases, changes, stop, random: false, by_tokens: false, tokens: None }
    }

    /// Adds a source. A weight is 0, or between 1e-100 and 1e100. They need not sum to 1.
    ///
    /// Checkpoints know it by its name. A resume may add a source, with weight 0 here and its real
    /// weight in [`change_weights`](Self::change_weights). With [`Stop::AllEnd`], that is refused once a lane has
    /// read all the data of its last pass.
    pub fn source(self, name: &str, weight: impl Into<f64>, source: Pipeline<T>) -> Self {
        self.with_source(name, weight.into(), Some(source))
    }

    /// Takes the place of a [`source`](Self::source) with this name and weight, so that its data can be deleted.
    ///
    /// First take its weight away with [`change_weights`](Self::change_weights), and run on until the windows
    /// after the mix hold none of its items. A draw from it is an error.
    pub fn retired_source(self, name: &str, weight: impl Into<f64>) -> Self {
        self.with_source(name, weight.into(), None)
    }

    fn with_source(mut self, name: &str, weight: f64, source: Option<Pipeline<T>>) -> Self {
        self.sources.push((name.into(), source));
        self.phases[0].1.push((name.into(), weight));
        self
    }

    /// Uses other weights from where the run resumes. Sources that are not named get none.
    ///
    /// They begin with the first draw that no delivered item depends on, so a later window or pool that
    /// was open still gives the rest of its items first. They hold until the next [`phase`](Self::phase).
    ///
    /// The checkpoint records where they began. Keep the call in the program, and add another for the next
    /// change. With no checkpoint, they begin at the start.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let letter = |letter| Pipeline::from_vec(vec![letter]);
    /// let mix = || Mix::new(Stop::Never).source("web", 1, letter('w'));
    /// let mut first = mix().build().blocking();
    /// first.next();
    ///
    /// let changed = mix().source("code", 0, letter('c')).change_weights([("web", 1), ("code", 2)]);
    /// let second = changed.build().resume(first.checkpoint()?).blocking();
    /// assert_eq!(second.take(6).collect::<Result<String, _>>()?, "cwccwc");
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn change_weights<N: Into<String>, W: Into<f64>>(
        mut self,
        weights: impl IntoIterator<Item = (N, W)>,
    ) -> Self {
        self.changes.push(owned(weights));
        self
    }

    /// Uses other weights from draw number `draw` on. Sources that are not named get none.
    ///
    /// Draws are counted from 0, over all lanes together. A resume may add phases but not change
    /// those that have begun, and a draw that waits in a later stage's window has been made.
    pub fn phase<N: Into<String>, W: Into<f64>>(
        mut self,
        draw: u64,
        weights: impl IntoIterator<Item = (N, W)>,
    ) -> Self {
        self.phases.push((draw, owned(weights)));
        self
    }

    /// Picks each source by a seeded draw, so the proportions hold on average.
    pub fn random(self) -> Self {
        Self { random: true, ..self }
    }

    /// Makes the weights shares of the tokens, as `len` counts them, and not of the items.
    /// An empty item weighs as much as one token.
    pub fn by_tokens(self, len: impl Fn(&T) -> usize + Send + Sync + 'static) -> Self {
        Self { by_tokens: true, ..self.count_tokens(len) }
    }

    /// Counts each source's tokens for the statistics, and leaves the weights as they are.
    pub fn count_tokens(self, len: impl Fn(&T) -> usize + Send + Sync + 'static) -> Self {
        Self { tokens: Some(Arc::new(len)), ..self }
    }

    /// The pipeline. What is wrong with the mix is reported at its first poll.
    pub fn build(self) -> Pipeline<T> {
        self.build_as("mix")
    }

    pub(super) fn build_as(self, name: &'static str) -> Pipeline<T> {
        let Self { sources, phases, changes, stop, random, by_tokens, tokens } = self;
        let names: Vec<_> = sources.iter().map(|(name, _)| name.clone()).collect();
        let (schedule, fault) = match Schedule::new(&names, phases, changes) {
            Ok(schedule) => (schedule, Ok(())),
            Err(fault) => (Schedule::default(), Err(fault)),
        };
        let (mut inputs, mut settings) = (Inputs::default(), Settings::default());
        let (mut sides, mut lengths) = (Vec::new(), Vec::new());
        let mut retired = Vec::new();
        for (name, source) in sources {
            let Some(source) = source else {
                retired.push(name);
                sides.push(None);
                continue;
            };
            let (mut plan, theirs) =
                if stop == Stop::Never { source.repeat() } else { source }.dismantle();
            settings.replicated |= lengths.is_empty() && theirs.replicated;
            settings.absorb(&theirs);
            // Not on a stage that only affects speed, since a resume may add or remove those.
            let last = plan.stages.iter().rposition(|stage| stage.saved.tag.is_some()).unwrap_or(0);
            for (what, value) in [("seed", theirs.seed), ("epoch", theirs.epoch)] {
                let Some(value) = value else { continue };
                let tag = plan.stages[last].saved.tag.get_or_insert_default();
                tag.push_str(&format!(" with {what} {value}"));
            }
            for StageInfo { saved: Saved { scope, .. }, name: own, .. } in &mut plan.stages {
                *scope =
                    if scope.is_empty() { name.to_string() } else { format!("{name}/{scope}") };
                *own = format!("{name}/{own}").into();
            }
            lengths.push(plan.length.clone());
            let salt = Some(Digest::default().bytes(name.as_bytes()).finish() as u32);
            sides.push(Some(inputs.add(
                plan,
                Pin { seed: theirs.seed, epoch: theirs.epoch },
                salt,
            )));
        }

        let fault = fault.and(require!(!lengths.is_empty(), "all sources are retired"));
        let draws_all = schedule.draws_all() && retired.is_empty();
        let length = move |share| {
            let lengths = || lengths.iter().map(|length| length(share));
            match lengths().try_fold(0, |sum, length| length.known()?.checked_add(sum)) {
                Some(sum) if stop == Stop::AllEnd && draws_all => Length::Exactly(sum),
                _ if lengths().all(|length| length == Length::Endless) => Length::Endless,
                _ => Length::Unknown,
            }
        };
        let order = if random { "random" } else { "exact" };
        let unit = if by_tokens { "tokens" } else { "items" };
        let end = match stop {
            Stop::FirstEnds => "until one ends",
            Stop::AllEnd => "until all end",
            Stop::Never => "without end",
        };
        let stage = StageInfo::tagged(name, format!("{order}, by {unit}, {end}")).drawing("mix");
        let stage =
            stage.with(|it| (it.report.sources, it.saved.retired) = (names.clone(), retired));
        // A mix that stops at the first end leaves the rest of every source unread.
        let added = if stop == Stop::AllEnd { schedule.added(&names) } else { Vec::new() };
        let stage = stage.with(|it| it.saved.added = added);
        let stage = stage.changing(schedule.asked(&names)).checked(fault);
        let recipe = Arc::new(Recipe { names, sides, schedule, stop, random, by_tokens, tokens });
        let opener = Opener::new(move |start| Mixing::open(start, recipe.clone()));
        Pipeline::assemble(inputs.feed(stage, Arc::new(length), opener), settings)
    }
}

fn owned(
    weights: impl IntoIterator<Item = (impl Into<String>, impl Into<f64>)>,
) -> Vec<(String, f64)> {
    weights.into_iter().map(|(name, weight)| (name.into(), weight.into())).collect()
}
