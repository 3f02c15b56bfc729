//! Stages with two inputs.

use std::task::{Context, Poll, ready};

use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::mark::{Anchor, Layer, Mark, Marked, Position};
use crate::pipeline::plan::{Length, Opener, Plan, Stage};
use crate::pipeline::run::{Site, Start};
use crate::stream::flow::{BoxFlow, Flow, Polled};

/// # Two pipelines
///
/// Each side gives what it would give alone. A seed that is set on `other` stays its own; without
/// one it shares the seed of the whole, so two equal samplers give equal orders.
impl<T: Send + 'static> Pipeline<T> {
    /// Gives this pipeline's items, and then those of `other`.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let both = sampler::sequential(2).chain(sampler::sequential(5..7));
    /// assert_eq!(both.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 5, 6]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn chain(self, other: Self) -> Self {
        let length = match (self.plan.length, other.plan.length) {
            (Length::Endless, _) | (_, Length::Endless) => Length::Endless,
            (first, Length::Exactly(second)) => first.map(|first| first.checked_add(second)),
            (_, Length::Unknown) => Length::Unknown,
        };
        self.join(
            other,
            |pins| Stage::tagged("chain", pins),
            length,
            |mut start, left, right| {
                let second = start.take_state::<u64>()? == Some(1);
                let current = if second { right } else { left }.open(&mut start)?;
                Ok(Chain { current, second, right: right.clone(), start, layer: Layer::default() })
            },
        )
    }

    /// Pairs the items of the two, until either ends. A pair with a bad half is a bad record.
    ///
    /// Zip first and shuffle afterwards to keep the halves together.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let pairs = Pipeline::from_vec(vec!['a', 'b']).zip(sampler::sequential(9));
    /// assert_eq!(pairs.blocking().collect::<Result<Vec<_>, _>>()?, [('a', 0), ('b', 1)]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn zip<U: Send + 'static>(self, other: Pipeline<U>) -> Pipeline<(T, U)> {
        let length = self.plan.length.min(other.plan.length);
        self.join(
            other,
            |pins| Stage::ordered("zip", pins),
            length,
            |mut start, left, right| {
                let right_position: Position = start.take_state()?.unwrap_or_default();
                let left = left.open(&mut start)?;
                start.position = right_position;
                Ok(Zip { left, right: right.open(&mut start)?, held: None, site: start.site })
            },
        )
    }

    fn join<U: Send + 'static, V: Send + 'static, F>(
        self,
        other: Pipeline<U>,
        stage: impl FnOnce(String) -> Stage,
        length: Length,
        open: impl Fn(Start, &Side<T>, &Side<U>) -> Result<F> + Send + Sync + 'static,
    ) -> Pipeline<V>
    where
        F: Flow<Item = Marked<V>> + Send + 'static,
    {
        let ((mut plan, mut settings), (other, theirs)) = (self.dismantle(), other.dismantle());
        settings.dedicated_runtime |= theirs.dedicated_runtime;
        settings.cpu_budget = settings.cpu_budget.or(theirs.cpu_budget);
        settings.misuse = settings.misuse.or(theirs.misuse).or(theirs.resume.map(|_| {
            "`resume` was called on one side of a `chain` or `zip`: call it on the whole pipeline"
        }));
        let sources =
            |stages: &[Stage]| stages.iter().filter(|stage| stage.inputs.is_empty()).count();
        let (before, all) = (sources(&plan.stages), sources(&plan.stages) + sources(&other.stages));
        let countable = u16::try_from(all)
            .map(drop)
            .map_err(|_| Error::setup("there are more than 65,535 sources"));

        let left = Side {
            opener: plan.opener,
            input: 0,
            seed: None,
            epoch: settings.epoch.take(),
            sources_before: 0,
        };
        let right = Side {
            opener: other.opener,
            input: 1,
            seed: theirs.seed,
            epoch: theirs.epoch,
            sources_before: before as u16,
        };
        let pins =
            [("left epoch", left.epoch), ("right epoch", right.epoch), ("right seed", right.seed)];
        let pins: Vec<_> =
            pins.iter().filter_map(|(name, value)| Some(format!("{name}={}", (*value)?))).collect();

        let inputs = vec![other.stages.len() + 1, 1];
        plan.stages.extend(other.stages);
        plan.stages.push(Stage {
            inputs,
            span: plan.stages.len() + 1,
            ..stage(pins.join(", ")).checked(countable)
        });
        let opener = Opener::new(move |start| open(start, &left, &right));
        Pipeline::assemble(Plan::new(plan.stages, length, opener), settings)
    }
}

/// One input, with the settings that stay its own.
struct Side<T> {
    opener: Opener<T>,
    input: usize,
    seed: Option<u64>,
    epoch: Option<u64>,
    sources_before: u16,
}

impl<T> Clone for Side<T> {
    fn clone(&self) -> Self {
        Self { opener: self.opener.clone(), ..*self }
    }
}

impl<T: Send + 'static> Side<T> {
    fn open(&self, start: &mut Start) -> Result<Branch<T>> {
        let mut start = start.input(self.input);
        start.seed = self.seed.unwrap_or(start.seed);
        start.epoch = start.epoch.wrapping_add(self.epoch.unwrap_or(0));
        Ok(Branch { flow: self.opener.open(start)?, sources_before: self.sources_before })
    }
}

/// An open input, whose sources are renumbered to follow those on its left.
struct Branch<T> {
    flow: BoxFlow<Marked<T>>,
    sources_before: u16,
}

impl<T> Branch<T> {
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        self.flow.poll_item(cx).map_ok(|mut item| {
            item.trace.source += self.sources_before;
            item
        })
    }
}

struct Chain<T> {
    current: Branch<T>,
    second: bool,
    right: Side<T>,
    start: Start,
    layer: Layer,
}

impl<T: Send + 'static> Flow for Chain<T> {
    type Item = Marked<T>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        loop {
            match ready!(self.current.poll_item(cx)?) {
                Some(mut item) => {
                    self.layer.steady(&mut item.mark, self.second.into());
                    return Poll::Ready(Some(Ok(item)));
                }
                None if self.second => return Poll::Ready(None),
                None => (self.current, self.second) = (self.right.open(&mut self.start)?, true),
            }
        }
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.current.flow.advance(cx);
    }
}

struct Zip<T, U> {
    left: Branch<T>,
    right: Branch<U>,
    held: Option<Marked<T>>,
    site: Site,
}

struct Pair(Mark, Mark);

impl Anchor for Pair {
    fn write(&self, _offset: u64, position: &mut Position) -> Result<()> {
        self.0.write(position)?;
        position.push(self.1.position()?.into());
        Ok(())
    }
}

impl<T, U> Flow for Zip<T, U> {
    type Item = Marked<(T, U)>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item> {
        if self.held.is_none() {
            self.held = ready!(self.left.poll_item(cx)?);
        }
        let right = if self.held.is_some() { ready!(self.right.poll_item(cx)?) } else { None };
        let Some((left, right)) = self.held.take().zip(right) else { return Poll::Ready(None) };
        let value = match (left.value, right.value) {
            (Ok(left), Ok(right)) => Ok((left, right)),
            (Err(bad), _) | (_, Err(bad)) => {
                self.site.counters().dropped.add(1);
                Err(bad)
            }
        };
        let trace = left.trace.joined(&right.trace);
        Poll::Ready(Some(Ok(Marked {
            value,
            mark: Mark::new(Pair(left.mark, right.mark), 0),
            trace,
        })))
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.left.flow.advance(cx);
        self.right.flow.advance(cx);
    }
}
