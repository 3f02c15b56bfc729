//! A mix at work in one lane.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use super::schedule::Schedule;
use crate::combinators::side::{Branch, Side};
use crate::error::{Error, Result};
use crate::pipeline::checkpoint::{Given, MixState, Position, State};
use crate::pipeline::ranks::Lane;
use crate::pipeline::run::{Changes, InputMarks, Mark, Marked, StageHandle, Start, take_state};
use crate::random::digest::Digest;
use crate::random::rng::SeededRng;
use crate::stats::counters::ItemCount;
use crate::stream::flow::{Flow, Polled};

/// When a [`Mix`](crate::Mix) ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// When the source whose turn it is has run out, so the proportions hold to the end.
    FirstEnds,
    /// When all have run out. Those that are left go on in their own proportions.
    AllEnd,
    /// Never: each source [repeats](crate::Pipeline::repeat) by itself.
    Never,
}

pub(super) type Tokens<T> = Arc<dyn Fn(&T) -> usize + Send + Sync>;

pub(crate) struct Recipe<T> {
    pub names: Vec<Arc<str>>,
    /// A retired source has none.
    pub sides: Vec<Option<Side<T>>>,
    pub schedule: Schedule,
    pub stop: Stop,
    pub random: bool,
    pub by_tokens: bool,
    pub tokens: Option<Tokens<T>>,
}

impl<T> Recipe<T> {
    /// Stands for the phases that a lane has been through in its first `draws`.
    fn past(&self, lane: Lane, draws: u64) -> u64 {
        draws.checked_sub(1).map_or(0, |last| self.schedule.at(overall(lane, last)).0.digest)
    }
}

/// The number of a lane's draw among those of all lanes.
fn overall(lane: Lane, draw: u64) -> u64 {
    draw.saturating_mul(lane.count as u64).saturating_add(lane.index as u64)
}

/// Picks the position of the source that ends in the stage `last`, if there is a choice.
fn own_position(saved: Position, last: &StageHandle) -> Position {
    let [State::Ambiguous(choices)] = &saved[..] else { return saved };
    let stages = last.run.nodes[..=last.node].iter().map(|node| &node.stage.saved);
    let scope = &last.node().stage.saved.scope;
    let tags = stages.filter(|saved| saved.tag.is_some() && saved.scope == *scope).count();
    choices.iter().find(|(end, _)| *end == tags).map_or(&saved, |(_, own)| own).clone()
}

struct Source<T> {
    /// It is opened when it is first drawn from.
    flow: Option<Branch<T>>,
    saved: Position,
    given: Given,
    weight: f64,
    /// Between 0 and 1. It differs from lane to lane, so that they do not all draw from one source at once.
    lead: f64,
    items: ItemCount,
    tokens: ItemCount,
}

impl<T> Source<T> {
    /// When its next draw is due. Floats that are not negative sort as their bits do.
    #[inline]
    fn due(&self) -> u64 {
        ((self.given.in_phase as f64 + self.lead) / self.weight).to_bits()
    }

    fn is_active(&self) -> bool {
        self.weight > 0.0 && !self.given.ended
    }
}

pub(crate) struct Mixing<T> {
    recipe: Arc<Recipe<T>>,
    start: Start,
    sources: Vec<Source<T>>,
    marks: InputMarks<(Given, Mark)>,
    draws: u64,
    /// By their number in the schedule.
    changes: Changes<usize>,
    /// This lane's first draw of the next phase or change.
    phase_end: u64,
    /// The active sources, by when they are due.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    rng: SeededRng,
    /// The random number of the next draw.
    chance: f64,
}

impl<T: Send + 'static> Mixing<T> {
    pub fn open(mut start: Start, recipe: Arc<Recipe<T>>) -> Result<Self> {
        let (mut state, lane) =
            (take_state!(start, State::Mix(state) => state).unwrap_or_default(), start.lane);
        let draws = state.sources.values().map(|(given, _)| given.draws).max().unwrap_or(0);
        if state.past != recipe.past(lane, draws) {
            return Err(Error::checkpoint(format!(
                "the weights or the order of the sources before draw {} are not those that the checkpoint \
                 saw: restore them, and set new weights with `change_weights` or a later `phase`",
                overall(lane, draws.saturating_sub(1)).saturating_add(1)
            )));
        }
        let (mut sources, mut marks) = (Vec::new(), Vec::new());
        let mut inputs = (0..).map(|input| start.handle.input(input));
        for (at, counters) in start.handle.counters().sources.iter().enumerate() {
            let (given, saved) = state.sources.remove(&*recipe.names[at]).unwrap_or_default();
            let saved = match recipe.sides[at].as_ref().and_then(|_| inputs.next()) {
                Some(last) => own_position(saved, &last),
                None => saved,
            };
            let (mut items, mut tokens) = (counters.items.writer(), counters.tokens.writer());
            items.add(given.items as usize);
            tokens.add(given.tokens as usize);
            counters.passes.fetch_max(given.passes, Relaxed);
            marks.push((given, Mark::new(saved.clone(), 0)));
            let (flow, weight, lead) = Default::default();
            sources.push(Source { flow, saved, given, weight, lead, items, tokens });
        }
        let names = recipe.clone();
        let marks = InputMarks::new(marks, move |marks, position| {
            let draws = marks.iter().map(|(given, _)| given.draws).max().unwrap_or(0);
            let saved = |(name, (given, mark)): (&Arc<str>, &&(Given, Mark))| {
                Ok((name.to_string(), (*given, position.nested(mark)?)))
            };
            let sources = names.names.iter().zip(marks).map(saved).collect::<Result<_>>()?;
            Ok(State::Mix(MixState { past: names.past(lane, draws), sources }))
        });
        let (rng, queue) = (start.key().rng(0), BinaryHeap::new());
        let mut numbers = 0..recipe.schedule.changes.len();
        let changes = start.changes(|_| numbers.next());
        Ok(Self {
            recipe,
            start,
            sources,
            marks,
            changes,
            draws,
            phase_end: 0,
            queue,
            rng,
            chance: 0.0,
        })
    }

    /// Takes up the weights for the next draw.
    #[cold]
    fn enter_phase(&mut self) {
        let lane = self.start.lane;
        let (phase, next) = self.recipe.schedule.at(overall(lane, self.draws));
        let own_draw =
            |overall: u64| overall.saturating_sub(lane.index as u64).div_ceil(lane.count as u64);
        let later = self.changes.after(self.draws).map(|(from, _)| *from);
        self.phase_end = later.fold(next.map_or(u64::MAX, own_draw), u64::min);
        let (first, weights) = match self.changes.at(self.draws) {
            // Fillers come from the start of the data, whose phases may draw from a source that is retired by now.
            Some(&(from, change)) if from >= own_draw(phase.start) || self.start.is_for_fillers => {
                (from, &self.recipe.schedule.changes[change])
            }
            _ => (own_draw(phase.start), &phase.weights),
        };
        let (drawn, mut place) = (weights.iter().filter(|&&weight| weight > 0.0).count(), 0);
        for (source, &weight) in self.sources.iter_mut().zip(weights) {
            if source.given.draws <= first {
                source.given.in_phase = 0;
            }
            let turn = (lane.index + place * lane.count / drawn) % lane.count;
            (source.weight, source.lead) = (weight, (turn as f64 + 0.5) / lane.count as f64);
            place += usize::from(weight > 0.0);
        }
        self.line_up();
        self.rng.seek(self.draws.into());
        self.chance = self.rng.uniform();
    }

    fn line_up(&mut self) {
        let active = self.sources.iter().zip(0..).filter(|(source, _)| source.is_active());
        self.queue = active.map(|(source, at)| Reverse((source.due(), at))).collect();
    }

    /// The source of the next draw, unless none is left in this phase.
    #[inline]
    fn pick(&self) -> Option<usize> {
        if !self.recipe.random {
            return self.queue.peek().map(|Reverse((_, at))| *at);
        }
        let active = || self.sources.iter().zip(0..).filter(|(source, _)| source.is_active());
        let odds = |Source { weight, given, .. }: &Source<T>| match self.recipe.by_tokens {
            // A source of long items is drawn less often. One that has given none is soon tried.
            true => weight * (given.items + 1) as f64 / (given.tokens.max(given.items) + 1) as f64,
            false => *weight,
        };
        let mut left = self.chance * active().map(|(source, _)| odds(source)).sum::<f64>();
        let drawn = active().find(|(source, _)| {
            left -= odds(source);
            left < 0.0
        });
        drawn.or_else(|| active().last()).map(|(_, at)| at)
    }

    /// Whether the source is retired, and this opening had ended before a change of weights. The
    /// source is then only asked whether it has ended. If a later stage needs its items, that finds them missing.
    #[cold]
    fn is_retired_at_its_end(&self, at: usize) -> bool {
        let (run, key) = (&self.start.handle.run, &self.start.handle.node().key);
        let past = run.past_changes().iter().filter(|it| Some(&it.key) == key.as_ref()).count();
        self.recipe.sides[at].is_none()
            && self.changes.0[..past].iter().any(|(from, _)| *from == u64::MAX)
    }

    #[cold]
    fn open_source(&mut self, at: usize) -> Result<()> {
        let Some(side) = &self.recipe.sides[at] else {
            return Err(Error::setup(format!(
                "the retired source \"{}\" is still drawn from: take its weight away with `change_weights` and in \
                 later phases, and keep it as a `source` until the windows after the mix hold none of its items",
                self.recipe.names[at]
            )));
        };
        let seed = Digest::default().word(self.start.seed).bytes(self.recipe.names[at].as_bytes());
        let position = std::mem::take(&mut self.sources[at].saved);
        let mut start = Start { seed: seed.finish(), position, ..self.start.without_position() };
        self.sources[at].flow = Some(side.open(&mut start)?);
        Ok(())
    }

    /// Counts a good item of source `at` as a draw.
    #[inline]
    fn count(&mut self, at: usize, tokens: usize, epoch: u64) {
        let source = &mut self.sources[at];
        let given = &mut source.given;
        self.draws += 1;
        given.draws = self.draws;
        given.in_phase += if self.recipe.by_tokens { tokens.max(1) as u64 } else { 1 };
        (given.items, given.tokens) = (given.items + 1, given.tokens + tokens as u64);
        if given.passes == 0 || epoch > given.epoch {
            (given.passes, given.epoch) = (given.passes + 1, epoch);
            self.start.handle.counters().sources[at].passes.fetch_max(given.passes, Relaxed);
        }
        source.items.add(1);
        if tokens > 0 {
            source.tokens.add(tokens);
        }
        if self.recipe.random {
            self.chance = self.rng.uniform();
        } else if let Some(mut first) = self.queue.peek_mut() {
            *first = Reverse((source.due(), at));
        }
    }
}

impl<T: Send + 'static> Flow for Mixing<T> {
    type Item = Marked<T>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        loop {
            if self.draws >= self.phase_end {
                self.enter_phase();
            }
            let Some(at) = self.pick() else {
                if self.phase_end == u64::MAX {
                    return Poll::Ready(None);
                }
                self.draws = self.phase_end;
                continue;
            };
            let next = if let Some(flow) = &mut self.sources[at].flow {
                ready!(flow.poll_item(cx)?)
            } else if self.is_retired_at_its_end(at) {
                None
            } else {
                self.open_source(at)?;
                continue;
            };
            let Some(mut item) = next else {
                if self.recipe.stop != Stop::AllEnd {
                    return Poll::Ready(None);
                }
                self.sources[at].given.ended = true;
                self.marks.set(at, (self.sources[at].given, Mark::new(Position::new(), 0)));
                self.line_up();
                continue;
            };
            if let Ok(value) = &item.value {
                let len = |len: &Tokens<T>| self.start.handle.guard(&item.trace, || len(value));
                let tokens = self.recipe.tokens.as_ref().map_or(Ok(0), len)?;
                self.count(at, tokens, item.trace.epoch);
            } else {
                self.sources[at].given.tried = self.draws + 1;
            }
            item.mark =
                self.marks.set(at, (self.sources[at].given, std::mem::take(&mut item.mark)));
            return Poll::Ready(Some(Ok(item)));
        }
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        let open = self.sources.iter_mut().filter_map(|source| source.flow.as_mut());
        open.for_each(|open| open.flow.advance(cx));
    }
}
