//! Several sources in chosen proportions.

mod flow;
mod schedule;

pub use flow::Stop;

use std::collections::HashSet;
use std::sync::Arc;

use crate::combinators::mix::flow::{Mixing, Recipe, Tokens};
use crate::combinators::mix::schedule::Schedule;
use crate::combinators::side::{Inputs, Side};
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::info::StageInfo;
use crate::pipeline::plan::length::Length;
use crate::pipeline::run::opener::Opener;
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
#[must_use]
pub struct Mix<T> {
    sources: Vec<(Arc<str>, Pipeline<T>)>,
    /// Each from a draw on.
    phases: Vec<(u64, Vec<(String, f64)>)>,
    stop: Stop,
    random: bool,
    by_tokens: bool,
    tokens: Option<Tokens<T>>,
}

impl<T: Send + 'static> Mix<T> {
    /// A mix with no sources yet.
    pub fn new(stop: Stop) -> Self {
        Self {
            sources: Vec::new(),
            phases: vec![(0, Vec::new())],
            stop,
            random: false,
            by_tokens: false,
            tokens: None,
        }
    }

    /// Adds a source. A weight is 0, or between 1e-100 and 1e100. They need not sum to 1.
    ///
    /// Checkpoints know it by its name. A resume may add a source, with weight 0 here and its real
    /// weight in a [later phase](Self::phase).
    pub fn source(mut self, name: &str, weight: impl Into<f64>, source: Pipeline<T>) -> Self {
        self.sources.push((name.into(), source));
        self.phases[0].1.push((name.into(), weight.into()));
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
        self.phases.push((
            draw,
            weights.into_iter().map(|(name, weight)| (name.into(), weight.into())).collect(),
        ));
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

    fn build_as(self, name: &'static str) -> Pipeline<T> {
        let Self { sources, phases, stop, random, by_tokens, tokens } = self;
        let names: Vec<_> = sources.iter().map(|(name, _)| name.clone()).collect();
        let (schedule, fault) =
            match check_names(&names).and_then(|()| Schedule::new(&names, phases)) {
                Ok(schedule) => (schedule, Ok(())),
                Err(fault) => (Schedule::default(), Err(fault)),
            };
        let (mut inputs, mut settings) = (Inputs::default(), Settings::default());
        let (mut sides, mut lengths) = (Vec::new(), Vec::new());
        for (name, source) in sources {
            let (mut plan, theirs) =
                if stop == Stop::Never { source.repeat() } else { source }.dismantle();
            settings.replicated |= sides.is_empty() && theirs.replicated;
            settings.absorb(&theirs);
            // Not on a stage that only affects speed, since a resume may add or remove those.
            let last = plan.stages.iter().rposition(|stage| stage.saved.tag.is_some()).unwrap_or(0);
            let last = &mut plan.stages[last];
            for (what, value) in [("seed", theirs.seed), ("epoch", theirs.epoch)] {
                value.inspect(|value| {
                    last.saved
                        .tag
                        .get_or_insert_default()
                        .push_str(&format!(" with {what} {value}"))
                });
            }
            for stage in &mut plan.stages {
                stage.saved.scope = if stage.saved.scope.is_empty() {
                    name.to_string()
                } else {
                    format!("{name}/{}", stage.saved.scope)
                };
                stage.name = format!("{name}/{}", stage.name).into();
            }
            lengths.push(plan.length.clone());
            let salt = Some(Digest::default().bytes(name.as_bytes()).finish() as u32);
            sides.push(Side { seed: theirs.seed, epoch: theirs.epoch, salt, ..inputs.add(plan) });
        }

        let draws_all = schedule.draws_all();
        let length = move |share| {
            let lengths = || lengths.iter().map(|length| length(share));
            let add = |sum: u64, length| {
                if let Length::Exactly(len) = length { sum.checked_add(len) } else { None }
            };
            match lengths().try_fold(0, add) {
                Some(sum) if stop == Stop::AllEnd && draws_all => Length::Exactly(sum),
                _ if lengths().all(|length| length == Length::Endless) => Length::Endless,
                _ => Length::Unknown,
            }
        };
        let how = [
            (random, "random", "exact"),
            (by_tokens, "by tokens", "by items"),
            (
                stop == Stop::AllEnd,
                "until all end",
                if stop == Stop::Never { "without end" } else { "until one ends" },
            ),
        ];
        let how = how.map(|(is, yes, no)| if is { yes } else { no }).join(", ");
        let pins = sides.iter().map(Side::pin).collect();
        let stage = StageInfo::tagged(name, how)
            .with(|it| (it.report.sources, it.draws.pins) = (names.clone(), pins));
        let stage = stage.drawing("mix").checked(fault);
        let recipe = Arc::new(Recipe { names, sides, schedule, stop, random, by_tokens, tokens });
        let opener = Opener::new(move |start| Mixing::open(start, recipe.clone()));
        Pipeline::assemble(inputs.feed(stage, Arc::new(length), opener), settings)
    }
}

fn check_names(names: &[Arc<str>]) -> Result<()> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| name.is_empty() || !seen.insert(*name)) {
        Some(name) if name.is_empty() => Err(Error::setup("a source has an empty name")),
        Some(name) => Err(Error::setup(format!("two sources are named \"{name}\""))),
        None if names.is_empty() => Err(Error::setup("there are no sources")),
        None => Ok(()),
    }
}

impl<T> std::fmt::Debug for Mix<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mix")
            .field("phases", &self.phases)
            .field("stop", &self.stop)
            .finish_non_exhaustive()
    }
}

pub(super) fn interleave<T: Send + 'static>(
    pipelines: impl IntoIterator<Item = Pipeline<T>>,
) -> Pipeline<T> {
    let add =
        |mix: Mix<T>, (at, source): (usize, Pipeline<T>)| mix.source(&at.to_string(), 1, source);
    pipelines.into_iter().enumerate().fold(Mix::new(Stop::AllEnd), add).build_as("interleave")
}
