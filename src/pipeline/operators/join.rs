//! Stages with two inputs.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::operators::aligned::{Alignment, are_lines};
use crate::pipeline::operators::side::{Branch, Inputs, Side};
use crate::pipeline::plan::sharing::Pace;
use crate::pipeline::plan::{Description, Fillers, Length, LengthOf, Opener, Plan, Share};
use crate::pipeline::ranks::lane::Lane;
use crate::pipeline::run::handle::{StageHandle, Start};
use crate::pipeline::run::mark::{Anchor, Extra, Layer, Mark, Marked, Position};
use crate::stream::flow::{Flow, Polled, ready_or_end};

/// # Two pipelines
///
/// The samplers, shuffles and seeded maps of the two sides draw independently, from the seed of the
/// whole. A seed or an [`epoch`](Self::epoch) that is set on `other` stays its own. With a seed of its own,
/// `other` gives what it would give alone. So to have equal draws on both sides, set the same seed on each.
///
/// ```
/// use batchline::prelude::*;
///
/// let ids = || sampler::random(100);
/// let equal = |pairs: Pipeline<(usize, usize)>| pairs.filter(|(a, b)| a == b).blocking().count();
/// assert!(equal(ids().zip(ids()).seed(7)) < 10);
/// assert_eq!(equal(ids().seed(7).zip(ids().seed(7))), 100);
/// ```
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
        let (first, second) = (self.plan.length.clone(), other.plan.length.clone());
        let length = move |share| match (first(share), second(share)) {
            (Length::Endless, _) | (_, Length::Endless) => Length::Endless,
            (first, Length::Exactly(second)) => first.map(|first| first.checked_add(second)),
            (_, Length::Unknown) => Length::Unknown,
        };
        self.join(
            other,
            |pins| Description::tagged("chain", pins),
            Arc::new(length),
            |mut start, left, right| {
                let second = start.take_state::<u64>()? == Some(1);
                let current = if second { right } else { left }.open(&mut start)?;
                Ok(Chain { current, second, right: right.clone(), start, layer: Layer::default() })
            },
        )
    }

    /// Pairs the items of the two, until either ends. A pair with a bad half is a bad record.
    ///
    /// Zip first and shuffle afterwards to keep the halves together. For the same reason, each of
    /// the [`lanes`](Self::lanes) that follow reads both sides whole, and keeps its share of the pairs.
    ///
    /// Two [`lines`](crate::reader::lines) readers are taken for files that are aligned line by line, so a
    /// blank line that is left out on one side only ends the stream with an error.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let pairs = Pipeline::from_vec(vec!['a', 'b']).zip(sampler::sequential(9));
    /// assert_eq!(pairs.blocking().collect::<Result<Vec<_>, _>>()?, [('a', 0), ('b', 1)]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn zip<U: Send + 'static>(self, other: Pipeline<U>) -> Pipeline<(T, U)> {
        let (left, right) = (self.plan.length.clone(), other.plan.length.clone());
        let length = move |share: Share| {
            let whole = Share { lanes: 1, ..share };
            share.of(left(whole).min(right(whole)))
        };
        let stage = |pins| Description {
            opens_whole: true,
            fillers: Fillers::KeepsItems,
            ..Description::ordered("zip", pins).remaking()
        };
        let is_aligned = are_lines(&self.plan.stages) && are_lines(&other.plan.stages);
        self.join(other, stage, Arc::new(length), move |mut start, left, right| {
            let lane = std::mem::replace(&mut start.lane, Lane::WHOLE);
            let pairs = start.take_count()?;
            let right_position: Position = start.take_state()?.unwrap_or_default();
            let left = left.open(&mut start)?;
            start.position = right_position;
            let right = right.open(&mut start)?;
            let alignment = is_aligned.then(|| Alignment::new(&start.handle, pairs == 0)).flatten();
            let Start { epoch, handle, .. } = start;
            Ok(Zip { left, right, held: None, alignment, lane, epoch, pairs, handle })
        })
    }

    fn join<U: Send + 'static, V: Send + 'static, F>(
        self,
        other: Pipeline<U>,
        stage: impl FnOnce(String) -> Description,
        length: LengthOf,
        open: impl Fn(Start, &Side<T>, &Side<U>) -> Result<F> + Send + Sync + 'static,
    ) -> Pipeline<V>
    where
        F: Flow<Item = Marked<V>> + Send + 'static,
    {
        let ((plan, mut settings), (other, theirs)) = (self.dismantle(), other.dismantle());
        settings.absorb(&theirs);
        // A mix counts as one source, since a resume may add to it.
        let is_join = |stage: &&Description| {
            stage.scope.is_empty() && stage.sources.is_empty() && stage.inputs.len() == 2
        };
        let salt = Some(1 + plan.stages.iter().filter(is_join).count() as u32);
        let mut inputs = Inputs::default();
        let left = Side { epoch: settings.epoch.take(), ..inputs.add(plan) };
        let right = Side { seed: theirs.seed, epoch: theirs.epoch, salt, ..inputs.add(other) };
        let pins =
            [("left epoch", left.epoch), ("right epoch", right.epoch), ("right seed", right.seed)];
        let pins: Vec<_> =
            pins.iter().filter_map(|(name, value)| Some(format!("{name}={}", (*value)?))).collect();
        let stage = Description { pins: vec![left.pin(), right.pin()], ..stage(pins.join(", ")) };
        let stages = inputs.feed(stage.paced(Pace::Restarts));
        let opener = Opener::new(move |start| open(start, &left, &right));
        Pipeline::assemble(Plan::new(stages, length, opener), settings)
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
    alignment: Option<Alignment>,
    lane: Lane,
    epoch: u64,
    pairs: u64,
    handle: StageHandle,
}

struct Pair(Mark, Mark);

impl Anchor for Pair {
    fn write(&self, pairs: u64, position: &mut Position) -> Result<()> {
        self.0.write(position)?;
        position.extend([self.1.position()?.into(), pairs.into()]);
        Ok(())
    }
}

impl<T, U> Flow for Zip<T, U> {
    type Item = Marked<(T, U)>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item> {
        let (left, right) = loop {
            if self.held.is_none() {
                self.held = Some(ready_or_end!(self.left.poll_item(cx)));
            }
            let right = ready_or_end!(self.right.poll_item(cx));
            if let Some((alignment, left)) = self.alignment.as_mut().zip(self.held.as_ref()) {
                alignment.check(&left.trace, &right.trace, &self.handle)?;
            }
            self.pairs += 1;
            if let Some(left) =
                self.held.take().filter(|_| self.lane.takes(self.pairs - 1, self.epoch))
            {
                break (left, right);
            }
        };
        let value = match (left.value, right.value) {
            (Ok(left), Ok(right)) => Ok((left, right)),
            (Err(bad), _) | (_, Err(bad)) => {
                self.handle.counters().dropped.add(1);
                Err(bad)
            }
        };
        let trace = left.trace.joined(&right.trace);
        let weights = [left.extra, right.extra].into_iter().filter_map(|extra| extra?.weight);
        let weight = weights.reduce(|mut both, other| {
            both.add(other);
            both
        });
        let mark = Mark::new(Pair(left.mark, right.mark), self.pairs);
        Poll::Ready(Some(Ok(Marked { value, mark, trace, extra: Extra::of(None, weight) })))
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.left.flow.advance(cx);
        self.right.flow.advance(cx);
    }
}
