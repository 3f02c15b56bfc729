//! Marks for stages that turn a group of inputs into several outputs.
//!
//! A place inside a group is the place before it, with the number of outputs given. A resume
//! makes the group again, checks that it came out the same, and passes over those outputs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::pipeline::run::handle::Start;
use crate::pipeline::run::mark::{Anchor, Mark, Marked, Position, rising, to_state};
use crate::random::digest::Digest;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct State {
    group: u64,
    #[serde(deserialize_with = "rising")]
    given: u64,
    digest: u64,
}

struct Inside {
    before: Mark,
    group: u64,
    digest: u64,
}

impl Anchor for Inside {
    fn write(&self, given: u64, position: &mut Position) -> Result<()> {
        self.before.write(position)?;
        position.push(to_state(&State { group: self.group, given, digest: self.digest })?);
        Ok(())
    }
}

/// Numbers a stage's groups, and remembers the place before the next.
pub(crate) struct Groups {
    before: Mark,
    next: State,
}

impl Groups {
    /// Takes this stage's state off `start`.
    pub fn open(start: &mut Start) -> Result<Self> {
        let next = start.take_state()?.unwrap_or_default();
        Ok(Self { before: Mark::new(start.position.clone(), 0), next })
    }

    /// The next group, whose last input has the mark `after`.
    pub fn next(&mut self, after: Mark) -> Group {
        let following = State { group: self.next.group.wrapping_add(1), ..State::default() };
        Group {
            before: std::mem::replace(&mut self.before, after.clone()),
            after,
            resumed: std::mem::replace(&mut self.next, following),
        }
    }

    /// Fails if the input ended before the group that a checkpoint was inside.
    pub fn finish(&self) -> Result<()> {
        if self.next.given > 0 { Err(changed()) } else { Ok(()) }
    }
}

pub(crate) struct Group {
    before: Mark,
    after: Mark,
    resumed: State,
}

impl Group {
    pub fn number(&self) -> u64 {
        self.resumed.group
    }

    /// The anchor for places inside this group, and how many outputs were given before a resume.
    pub fn enter(self, digest: Digest) -> Result<(Arc<dyn Anchor>, u64)> {
        let (digest, State { group, given, .. }) = (digest.finish(), self.resumed);
        if given > 0 && digest != self.resumed.digest {
            return Err(changed());
        }
        Ok((Arc::new(Inside { before: self.before, group, digest }), given))
    }

    /// Marks all the outputs, and removes those that were given before a resume.
    ///
    /// The digest is over the outputs in order, so it also sees a changed sort key.
    pub fn seal<U>(self, outputs: &mut Vec<Marked<U>>) -> Result<()> {
        self.seal_first(outputs.len(), outputs)
    }

    /// [`seal`](Self::seal) for bad records and then their batch, which can differ between ranks
    /// that share a checkpoint.
    pub fn seal_batch<U>(self, outputs: &mut Vec<Marked<U>>) -> Result<()> {
        self.seal_first(outputs.iter().take_while(|item| item.value.is_err()).count(), outputs)
    }

    fn seal_first<U>(mut self, checked: usize, outputs: &mut Vec<Marked<U>>) -> Result<()> {
        let digest = outputs[..checked]
            .iter()
            .fold(Digest::default(), |digest, item| item.trace.add_to(digest));
        let before = std::mem::take(&mut self.after);
        let following = Inside { before, group: self.number().wrapping_add(1), digest: 0 };
        let (anchor, given) = self.enter(digest)?;
        // The last output leads to the next group, so a resume there has nothing to make again.
        if let Some((last, others)) = outputs.split_last_mut() {
            last.mark = Mark::new(following, 0);
            for (item, offset) in others.iter_mut().zip(1..) {
                item.mark = Mark { anchor: Some(anchor.clone()), offset };
            }
        }
        outputs.drain(..outputs.len().min(given as usize));
        Ok(())
    }
}

pub(crate) fn changed() -> Error {
    Error::checkpoint(
        "the items here are not those that the checkpoint saw, so the data, a limit, a mix, or a filter, key or other \
         closure up to this stage has changed: undo the change, or start afresh",
    )
}
