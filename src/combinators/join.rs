//! Stages with two inputs.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::combinators::aligned::{Alignment, are_lines};
use crate::combinators::side::{Branch, Inputs, Side};
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::State;
use crate::pipeline::plan::{Fillers, Length, LengthOf, Pace, Pin, Share, StageInfo};
use crate::pipeline::ranks::Lane;
use crate::pipeline::run::{
    Anchor, Extra, Layer, Mark, Marked, Opener, StageHandle, Start, Writer, take_state,
};
use crate::stream::flow::{Flow, Polled, ready_or_end};

pub(super) fn chain<T: Send + 'static>(input: Pipeline<T>, other: Pipeline<T>) -> Pipeline<T> {
    let (first, second) = (input.plan.length.clone(), other.plan.length.clone());
    let length = move |share| match (first(share), second(share)) {
        (Length::Endless, _) | (_, Length::Endless) => Length::Endless,
        (first, Length::Exactly(second)) => first.map(|first| first.checked_add(second)),
        (_, Length::Unknown) => Length::Unknown,
    };
    let stage = |pins| StageInfo::tagged("chain", pins);
    join(input, other, stage, Arc::new(length), |mut start, left, right| {
        let second = take_state!(start, State::Chain { second } => second) == Some(true);
        let current = if second { right } else { left }.open(&mut start)?;
        let layer = Layer::new(|side| State::Chain { second: side == 1 });
        Ok(Chain { current, second, right: right.clone(), start, layer })
    })
}

pub(super) fn zip<T: Send + 'static, U: Send + 'static>(
    input: Pipeline<T>,
    other: Pipeline<U>,
) -> Pipeline<(T, U)> {
    let (left, right) = (input.plan.length.clone(), other.plan.length.clone());
    let length = move |share: Share| {
        let whole = Share { lanes: 1, ..share };
        share.of(left(whole).min(right(whole)))
    };
    let stage = |pins| {
        let stage = StageInfo::ordered("zip", pins).remaking().with_fillers(Fillers::KeepsItems);
        stage.with(|it| it.ranks.opens_whole = true)
    };
    let is_aligned = are_lines(&input.plan.stages) && are_lines(&other.plan.stages);
    join(input, other, stage, Arc::new(length), move |mut start, left, right| {
        let lane = std::mem::replace(&mut start.lane, Lane::WHOLE);
        let (pairs, right_position) =
            take_state!(start, State::Zip { pairs, right } => (pairs, right)).unwrap_or_default();
        let left = left.open(&mut start)?;
        start.position = right_position;
        let right = right.open(&mut start)?;
        let alignment = is_aligned.then(|| Alignment::new(&start.handle, pairs == 0)).flatten();
        let Start { epoch, handle, .. } = start;
        Ok(Zip { left, right, held: None, alignment, lane, epoch, pairs, handle })
    })
}

/// Adds a stage on two inputs. `stage` is given the seeds and epochs that stay their own, for its tag.
fn join<T: Send + 'static, U: Send + 'static, V: Send + 'static, F>(
    left: Pipeline<T>,
    right: Pipeline<U>,
    stage: impl FnOnce(String) -> StageInfo,
    length: LengthOf,
    open: impl Fn(Start, &Side<T>, &Arc<Side<U>>) -> Result<F> + Send + Sync + 'static,
) -> Pipeline<V>
where
    F: Flow<Item = Marked<V>> + Send + 'static,
{
    let ((left, mut settings), (right, theirs)) = (left.dismantle(), right.dismantle());
    settings.absorb(&theirs);
    // A mix counts as one source, since a resume may add to it.
    let is_join = |it: &&StageInfo| it.saved.scope.is_empty() && (it.is("zip") || it.is("chain"));
    let salt = Some(1 + left.stages.iter().filter(is_join).count() as u32);
    let (mut inputs, epoch) = (Inputs::default(), settings.epoch.take());
    let left = inputs.add(left, Pin { seed: None, epoch }, None);
    let right = Arc::new(inputs.add(right, Pin { seed: theirs.seed, epoch: theirs.epoch }, salt));
    let pins = [("left epoch", epoch), ("right epoch", theirs.epoch), ("right seed", theirs.seed)];
    let pins = pins.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
    let stage = stage(Vec::from_iter(pins).join(", ")).paced(Pace::Restarts);
    let opener = Opener::new(move |start| open(start, &left, &right));
    Pipeline::assemble(inputs.feed(stage, length, opener), settings)
}

struct Chain<T> {
    current: Branch<T>,
    second: bool,
    right: Arc<Side<T>>,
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
    fn write(&self, pairs: u64, position: &mut Writer) -> Result<()> {
        self.0.write(position)?;
        let right = position.nested(&self.1)?;
        position.push(State::Zip { pairs, right });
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
            let is_ours = self.lane.takes(self.pairs - 1, self.epoch);
            if let Some(left) = self.held.take().filter(|_| is_ours) {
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
