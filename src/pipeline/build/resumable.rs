//! Makes any [`Stage`] resume: it takes the marks off the inputs, and puts marks on the outputs.
//!
//! The place after an output is the input's place at the last snapshot, that snapshot, and the number of
//! outputs since. A resume makes those outputs again, checks that their origins are the same, and skips them.

use std::collections::VecDeque;
use std::time::Duration;

use super::sieve::Sieve;
use super::snapshots::{Since, Snapshots, changed};
use crate::error::{BoxError, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{State, from_value};
use crate::pipeline::plan::{Length, Sizes, StageInfo};
use crate::pipeline::run::{Mark, Marked, Start, take_state};
use crate::random::digest::Digest;
use crate::stage::{Context, Output, Stage};
use crate::stream::runner::{Feed, Runner, Step};

impl<T: Send + 'static> Pipeline<T> {
    /// Adds a stage that sees its inputs' origins and bad records. `make` is called for each opening.
    pub(crate) fn add_stage<U: Send + 'static, S>(
        self,
        info: StageInfo,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        make: impl Fn(&Start) -> Result<S> + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        S: Feed<Marked<T>, Out = Marked<U>> + Send + 'static,
    {
        // Ranks can share a checkpoint although their batches differ.
        let checks_items = !matches!(info.ranks.sizes, Sizes::Fixed(_) | Sizes::Varying);
        self.then(info, length, move |start| {
            Ok(Runner::new(Resumable { checks_items, ..Resumable::open(make(start)?, start)? }))
        })
    }
}

/// The outputs that the packer at `start` had given before the snapshot that it is about to be opened with.
pub(crate) fn outputs_before(start: &Start) -> u64 {
    if let Some(State::Stage(replay)) = start.position.last() { replay.earlier } else { 0 }
}

/// An item, or a window of them.
pub(crate) trait Input {
    /// Whether it is worth a snapshot even if it gives no output.
    const IS_WINDOW: bool = false;

    /// The place after it, for a stage whose full windows have `window` items.
    fn take_mark(&mut self, window: usize) -> Mark;

    fn show_to(&self, sieve: &mut Sieve);
}

impl<T> Input for Marked<T> {
    #[inline]
    fn take_mark(&mut self, _window: usize) -> Mark {
        std::mem::take(&mut self.mark)
    }

    fn show_to(&self, sieve: &mut Sieve) {
        sieve.note_input(self);
    }
}

impl<T> Input for Vec<Marked<T>> {
    const IS_WINDOW: bool = true;

    fn take_mark(&mut self, window: usize) -> Mark {
        let mark = self.last_mut().expect("no window is empty").take_mark(window);
        if self.len() < window { mark.ended() } else { mark }
    }

    fn show_to(&self, sieve: &mut Sieve) {
        sieve.clear();
        self.iter().for_each(|item| sieve.note_input(item));
    }
}

pub(crate) struct Resumable<S> {
    stage: S,
    /// Whether the digest covers all outputs, and not only the bad records.
    checks_items: bool,
    /// The size of its windows, if it takes any. Only the last can be shorter.
    window: usize,
    /// The place before the inputs that the stage holds, and the place after each of them.
    inputs: VecDeque<Mark>,
    snapshots: Snapshots,
    /// The outputs since the last snapshot, and a digest of their origins.
    given: u64,
    digest: Digest,
    /// Those two in the checkpoint, until the stage has caught up with it.
    saved: (u64, Option<u64>),
    sieve: Option<Box<Sieve>>,
}

impl<S> Resumable<S> {
    /// Takes the stage's state off `start`, and opens it.
    pub fn open<In>(mut stage: S, start: &mut Start) -> Result<Self>
    where
        S: Feed<In>,
    {
        let replay = take_state!(start, State::Stage(replay) => replay).unwrap_or_default();
        stage.open(&start.context(), from_value(&replay.snapshot)?);
        let (inputs, saved) = (VecDeque::from([start.mark()]), (replay.given, replay.digest));
        let can_change = start.handle.node().key.is_some();
        let snapshots = Snapshots::new(inputs[0].clone(), replay, S::MAY_GROW, can_change);
        let ((given, digest), sieve) = (Default::default(), Sieve::open(start));
        Ok(Self {
            stage,
            checks_items: true,
            window: 0,
            inputs,
            snapshots,
            given,
            digest,
            saved,
            sieve,
        })
    }

    pub fn in_windows_of(self, window: usize) -> Self {
        Self { window, ..self }
    }

    /// Makes one call of the stage, and marks its outputs. If it fails, they are left out.
    #[inline]
    fn call<In: Input, U: 'static, R>(
        &mut self,
        out: &mut Output<Marked<U>>,
        call: impl FnOnce(&mut S, &mut Output<Marked<U>>) -> Result<R, BoxError>,
    ) -> Result<R, BoxError>
    where
        S: Stage<In>,
    {
        let from = out.items.len();
        let called = call(&mut self.stage, out).and_then(|result| {
            while self.inputs.len() > self.stage.held() + 1 {
                self.inputs.pop_front();
            }
            if out.items.len() > from || self.given > 0 || In::IS_WINDOW {
                self.mark(&mut out.items, from)?;
            }
            Ok(result)
        });
        called.inspect_err(|_| out.items.truncate(from))
    }

    /// Marks the outputs from number `from` on, and removes those that were given before a resume.
    fn mark<In, U: 'static>(&mut self, outputs: &mut VecDeque<Marked<U>>, from: usize) -> Step
    where
        S: Stage<In>,
    {
        let (before, (saved, saved_digest)) = (self.given, self.saved);
        self.given += (outputs.len() - from) as u64;
        let counted = self.snapshots.counted();
        let earlier = (self.given >= saved)
            .then(|| self.snapshots.take(self.given, &self.inputs, || self.stage.snapshot()));
        let earlier = earlier.flatten();
        // The last output points at a new snapshot, so that a resume there has nothing to make again.
        let is_new = earlier.is_some();
        if !is_new || before < saved || outputs.len() > from + 1 {
            let checked =
                outputs.range(from..).filter(|item| self.checks_items || item.value.is_err());
            self.digest = checked.fold(self.digest, |digest, item| item.trace.add_to(digest));
            if before < saved {
                let differs = saved_digest.is_some_and(|digest| digest != self.digest.finish());
                if saved <= self.given && differs {
                    return Err(changed().into());
                }
                outputs.drain(from..from + (saved.min(self.given) - before) as usize);
            }
            if outputs.len() > from {
                let snapshot = earlier.unwrap_or_else(|| self.snapshots.last.clone());
                let (last, digest) =
                    (self.inputs[self.inputs.len() - 1].clone(), self.digest.finish());
                let since = Mark::new(Since { snapshot, earlier: counted, last, digest }, 0);
                for (item, offset) in outputs.range_mut(from..).zip(before.max(saved) + 1..) {
                    item.mark = Mark { offset, ..since.clone() };
                }
            }
        }
        if is_new {
            (self.given, self.digest, self.saved) = (0, Digest::default(), (0, None));
            if let Some(last) = outputs.range_mut(from..).next_back() {
                last.mark = self.snapshots.last.clone();
            }
        }
        if let Some((sieve, counted)) = self.sieve.as_mut().zip(counted) {
            sift(sieve, outputs, from, counted + before.max(saved))?;
            if is_new {
                sieve.keep_last();
            }
        }
        Ok(())
    }
}

/// Sifts the outputs from place `from` on, of which the first has this `number`.
#[cold]
fn sift<U: 'static>(
    sieve: &Sieve,
    outputs: &mut VecDeque<Marked<U>>,
    from: usize,
    number: u64,
) -> Step {
    for (mut item, number) in outputs.split_off(from).into_iter().zip(number..) {
        if sieve.sift(&mut item, number)? {
            outputs.push_back(item);
        }
    }
    Ok(())
}

impl<In: Input, U: 'static, S: Feed<In, Out = Marked<U>>> Stage<In> for Resumable<S> {
    type Out = Marked<U>;
    type State = ();

    fn open(&mut self, _context: &Context, _saved: Option<()>) {}

    #[inline]
    fn push(&mut self, mut item: In, out: &mut Output<Marked<U>>) -> Step {
        self.inputs.push_back(item.take_mark(self.window));
        if let Some(sieve) = &mut self.sieve {
            item.show_to(sieve);
        }
        self.call(out, |stage, out| stage.push(item, out))
    }

    fn flush(&mut self, out: &mut Output<Marked<U>>) -> Step {
        let last = self.inputs.pop_back();
        self.inputs.extend(last.map(Mark::ended));
        self.call(out, S::flush)
    }

    fn snapshot(&self) -> Option<()> {
        None
    }

    fn held(&self) -> usize {
        self.stage.held()
    }
}

impl<In: Input, U: 'static, S: Feed<In, Out = Marked<U>>> Feed<In> for Resumable<S> {
    #[inline]
    fn room(&self, outputs: usize) -> usize {
        self.stage.room(outputs)
    }

    #[inline]
    fn push_all(&mut self, items: &mut Vec<In>, out: &mut Output<Marked<U>>) -> Step {
        let Some(last) = items.last_mut() else { return Ok(()) };
        self.inputs.push_back(last.take_mark(self.window));
        if let Some(sieve) = &mut self.sieve {
            items.iter().for_each(|item| item.show_to(sieve));
        }
        self.call(out, |stage, out| stage.push_all(items, out))
    }

    #[inline]
    fn pull(&mut self, out: &mut Output<Marked<U>>) -> Result<bool, BoxError> {
        if S::PULLS { self.call(out, S::pull) } else { Ok(false) }
    }

    fn finish(&mut self) -> Step {
        if self.given < self.saved.0 { Err(changed().into()) } else { self.stage.finish() }
    }

    #[inline]
    fn max_wait(&self) -> Option<Duration> {
        self.stage.max_wait()
    }
}
