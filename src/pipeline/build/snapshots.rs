//! A stage's snapshots: when to take one, and the places that are counted from it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::pipeline::checkpoint::{Replay, State, is_small, to_value};
use crate::pipeline::run::{Anchor, Mark, Writer};

/// A large snapshot is followed by so many times as long without one. So copying takes a fixed share of
/// the time, however large the state grows, and a resume redoes about as much work as so many copies.
const SPACING: u32 = 10;
/// The most large snapshots of one stage that the marks on their way to the consumer may keep alive.
const MOST_ALIVE: usize = 4;
/// A state with few values is large too if a copy takes this long, as that of a roomy hash set does.
const SLOW: Duration = Duration::from_micros(20);

pub(super) struct Snapshots {
    /// The place of the latest.
    pub last: Mark,
    /// It is there if the state may grow large.
    spacing: Option<Spacing>,
    /// The outputs before the latest, if the state may grow or the stage can change.
    outputs: u64,
    can_change: bool,
}

#[derive(Default)]
struct Spacing {
    taken: u64,
    /// When the next may be taken, if the latest was large.
    due: Option<Instant>,
    /// Each large snapshot holds a clone.
    alive: Arc<()>,
}

impl Spacing {
    /// A state, if one is due and the stage has one, and a token if it is large.
    fn take<S: Serialize>(
        &mut self,
        now: impl Fn() -> Instant,
        state: impl Fn() -> Option<S>,
    ) -> Option<(S, Option<Arc<()>>)> {
        // Most small states do not pay for the clock, and count as having taken no time.
        let began = (self.due.is_some() || self.taken.is_multiple_of(64)).then(&now);
        if began < self.due || Arc::strong_count(&self.alive) > MOST_ALIVE {
            return None;
        }
        let (copy, took) = (state()?, began.map_or(Duration::ZERO, |began| now() - began));
        self.taken += 1;
        // A second copy tells a slow one from a thread that was interrupted.
        let is_slow = || {
            let (began, _copy) = (now(), state());
            now() - began > SLOW
        };
        self.due = (!is_small(&copy) || (took > SLOW && is_slow())).then(|| now() + took * SPACING);
        Some((copy, self.due.map(|_| self.alive.clone())))
    }
}

impl Snapshots {
    /// They start with the one in `saved`, which was taken at `input`.
    pub fn new(input: Mark, saved: Replay, may_grow: bool, can_change: bool) -> Self {
        let (spacing, outputs) = (may_grow.then(Spacing::default), saved.earlier);
        let last = input.then(State::Stage(Replay { given: 0, digest: None, ..saved }));
        Self { last, spacing, outputs, can_change }
    }

    /// The outputs before the latest, if changes of the stage are placed by them.
    #[inline]
    pub fn counted(&self) -> Option<u64> {
        self.can_change.then_some(self.outputs)
    }

    /// Takes a snapshot, `given` outputs after the last, if it can. It then returns that last one.
    /// `inputs` has the place before the inputs that the stage holds, and the place after each.
    #[inline]
    pub fn take<S: Serialize + DeserializeOwned + Send + Sync + 'static>(
        &mut self,
        given: u64,
        inputs: &VecDeque<Mark>,
        state: impl Fn() -> Option<S>,
    ) -> Option<Mark> {
        let (state, large) = match &mut self.spacing {
            None => (state()?, None),
            Some(spacing) => spacing.take(Instant::now, state)?,
        };
        if self.spacing.is_some() || self.can_change {
            self.outputs += given;
        }
        let (input, held) =
            (inputs[0].clone(), inputs.back().filter(|_| inputs.len() > 1).cloned());
        let (earlier, can_change) = (self.outputs, self.can_change);
        let snapshot = Snapshot { input, held, state, earlier, can_change, large };
        Some(std::mem::replace(&mut self.last, Mark::new(snapshot, 0)))
    }
}

/// The furthest position of a stage whose last input is at `last`, with its outputs if it counts them.
fn write_furthest(last: &Mark, outputs: Option<u64>, position: &mut Writer) -> Result<()> {
    last.write(position)?;
    outputs.into_iter().for_each(|outputs| position.push(State::Given(outputs)));
    Ok(())
}

struct Snapshot<S> {
    input: Mark,
    /// The place after the inputs that the stage holds, if there are any.
    held: Option<Mark>,
    state: S,
    earlier: u64,
    can_change: bool,
    large: Option<Arc<()>>,
}

impl<S: Serialize + DeserializeOwned + Send + Sync> Anchor for Snapshot<S> {
    fn write(&self, _offset: u64, position: &mut Writer) -> Result<()> {
        if position.is_furthest {
            let last = self.held.as_ref().unwrap_or(&self.input);
            return write_furthest(last, self.can_change.then_some(self.earlier), position);
        }
        self.input.write(position)?;
        let (snapshot, earlier, timed) =
            (to_value(&self.state)?, self.earlier, self.large.is_some());
        position.push(State::Stage(Replay { snapshot, earlier, timed, ..Replay::default() }));
        Ok(())
    }
}

/// The places after the outputs that follow a snapshot. The offset is their number.
pub(super) struct Since {
    pub snapshot: Mark,
    /// What [`Snapshots::counted`] said of it.
    pub earlier: Option<u64>,
    /// The place after the last input that those outputs were made of.
    pub last: Mark,
    pub digest: u64,
}

impl Anchor for Since {
    fn write(&self, given: u64, position: &mut Writer) -> Result<()> {
        if position.is_furthest {
            return write_furthest(
                &self.last,
                self.earlier.map(|earlier| earlier + given),
                position,
            );
        }
        self.snapshot.write(position)?;
        if let Some(State::Stage(replay)) = position.last_mut() {
            (replay.given, replay.digest) = (given, Some(self.digest));
        }
        Ok(())
    }
}

/// [`Since`] for a stage that has no state between one input and the next.
pub(crate) struct Inside {
    /// The places before and after the input.
    pub before: Mark,
    pub after: Mark,
    pub digest: u64,
    /// The outputs of the earlier inputs, if the stage counts them.
    pub earlier: Option<u64>,
}

impl Inside {
    /// The place after all outputs of the input at `mark`.
    pub fn past(mark: Mark, earlier: Option<u64>) -> Mark {
        Mark::new(Self { before: mark, after: Mark::default(), digest: 0, earlier }, 0)
    }
}

impl Anchor for Inside {
    fn write(&self, given: u64, position: &mut Writer) -> Result<()> {
        if position.is_furthest {
            let last = if given > 0 { &self.after } else { &self.before };
            return write_furthest(last, self.earlier.map(|earlier| earlier + given), position);
        }
        self.before.write(position)?;
        let (digest, earlier) = ((given > 0).then_some(self.digest), self.earlier.unwrap_or(0));
        position.push(State::Stage(Replay { given, digest, earlier, ..Replay::default() }));
        Ok(())
    }
}

pub(crate) fn changed() -> Error {
    Error::checkpoint(
        "the items here are not those that the checkpoint saw, so the data, a limit, a mix, or a filter, key or other \
         closure up to this stage has changed, or a source was retired too early: undo the change, or start afresh",
    )
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// The outputs at which snapshots are taken, when each takes 1 ms and a copy of the state takes `ms`.
    fn taken_at(values: usize, ms: u64, keeps_all: bool) -> Vec<u32> {
        let (clock, mut spacing, mut kept) =
            (Cell::new(Instant::now()), Spacing::default(), Vec::new());
        let wait = |ms| clock.set(clock.get() + Duration::from_millis(ms));
        let is_taken = |_: &u32| {
            wait(1);
            let taken = spacing.take(|| clock.get(), || Some((wait(ms), vec![0u8; values])));
            taken.map(|(_, token)| kept.extend(token.filter(|_| keeps_all))).is_some()
        };
        (0..100).filter(is_taken).collect()
    }

    #[test]
    fn a_large_or_slow_state_is_copied_in_a_tenth_of_the_time_and_never_piles_up() {
        assert_eq!(taken_at(100, 0, true), Vec::from_iter(0..100));
        assert_eq!(taken_at(1000, 2, false), [0, 20, 40, 60, 80]);
        assert_eq!(taken_at(1000, 0, true), [0, 1, 2, 3]);
        assert_eq!(taken_at(1, 2, true), [0, 20, 40, 60]);
    }
}
