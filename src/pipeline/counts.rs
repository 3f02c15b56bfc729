//! How far a pipeline has come, and how much remains.

use futures::stream::FusedStream;

use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::checkpoint::{Change, Checkpoint, Part, State, StepsState};
use crate::pipeline::plan::{Length, Share};
use crate::pipeline::ranks::Replica;
use crate::pipeline::run::Mark;

pub(crate) fn remaining<T: Send + 'static>(pipeline: &Pipeline<T>) -> Option<u64> {
    if pipeline.is_terminated() || pipeline.settings.is_past() {
        return Some(0);
    }
    // The length is that of the last global batch.
    if pipeline.settings.replayed().is_some_and(|later| later.0.distributed.is_some()) {
        return None;
    }
    let replica = pipeline.own_replica().ok().filter(|&replica| !pipeline.is_resized(replica))?;
    Some(pipeline.len()?.saturating_sub(pipeline.counts(replica).0))
}

impl<T: Send + 'static> Pipeline<T> {
    /// The part of the checkpoint whose counts `replica` continues.
    fn saved_part(&self, replica: Replica) -> Option<&Part> {
        let Checkpoint(saved) = self.settings.saved()?;
        let has_new_batch = match &self.progress {
            Some(progress) => progress.run.has_new_batch(),
            None => {
                let all = self.settings.changes(&self.settings.resolved(self.stages()));
                all.iter().flatten().skip(saved.history.changes.len()).any(Change::is_of_batch)
            }
        };
        Some(saved.part_of(replica, has_new_batch))
    }

    /// The items delivered and the good ones among them, with those before a resume.
    pub(super) fn counts(&self, replica: Replica) -> (u64, u64) {
        let before = self.saved_part(replica);
        let (items, good) = before.map_or((0, 0), |part| (part.delivered, part.steps));
        let since = self.progress.as_ref().map(|progress| &progress.delivery);
        let since = since.map_or((0, 0), |since| (since.items, since.good));
        (items.saturating_add(since.0), good.saturating_add(since.1))
    }

    /// The good items so far, with those before a resume.
    pub(crate) fn steps(&self) -> u64 {
        self.counts(self.own_replica().unwrap_or(Replica::ALONE)).1
    }

    /// Where this rank's `distribute` has ended, if it has, with the number of the step after its fillers so far.
    pub(crate) fn steps_end(&self) -> Result<Option<StepsState>> {
        let saved = self.saved_part(self.own_replica()?).and_then(|part| part.end.as_ref());
        let end = self.progress.as_ref().and_then(|progress| progress.run.steps_end.get());
        let Some(State::Steps(end)) = end.map_or(Ok(Vec::new()), Mark::position)?.pop() else {
            return Ok(saved.cloned());
        };
        let last = self.progress.as_ref().and_then(|progress| progress.delivery.count);
        let filled = last.map_or(0, |last| last.number + 1);
        let number = end.number.max(filled).max(saved.map_or(0, |saved| saved.number));
        Ok(Some(StepsState { number, ..end }))
    }

    pub(super) fn is_resized(&self, replica: Replica) -> bool {
        let length = |world| Replica::new(0, world).ok().map(|first| self.length_on(first));
        let Some(Checkpoint(saved)) = self.settings.saved() else { return false };
        saved.resized
            || saved.distributed != self.settings.distributed(self.stages())
            || length(saved.world) != length(replica.world_size())
    }

    pub(crate) fn length_on(&self, replica: Replica) -> Length {
        let distributed = self.settings.distributed(self.stages()).map_or(1, |it| it.lanes);
        (self.plan.length)(Share { replica, lanes: 1, distributed, epoch: self.settings.epoch() })
    }
}
