//! Cutting the timeline into minibatches.

use std::ops::Range;

use async_stream::try_stream;
use futures::Stream;

use super::sweep::Sweep;
use super::{Epochs, MinibatchSize, Timeline};
use crate::error::{Error, Result, Trace, require};
use crate::pipeline::Minibatch;
use crate::pipeline::checkpoint::State;
use crate::pipeline::minibatch::Stretch;
use crate::pipeline::run::{Extra, Mark, Marked, Start, take_state};
use crate::random::digest::Digest;

/// About how many of this rank's sequences, and how many minibatches, one trip to a worker cuts.
const TRIP: (usize, usize) = (4096, 256);

/// One of this rank's sequences.
#[derive(Clone)]
pub(super) struct Visit {
    pub index: usize,
    pub sweep: u64,
    /// Of its chunk, and of the chunks in its window.
    pub place: usize,
    pub window: Range<usize>,
    /// No chunk is read ahead from a later sweep.
    pub last_sweep: u64,
}

type Cut<T> = Marked<Minibatch<Vec<T>>>;

pub(super) struct Cursor {
    start: Start,
    timeline: Timeline,
    size: MinibatchSize,
    position: u64,
    /// No sequence that starts here or later is given.
    end: u64,
    /// The sweep that holds the position, with its number.
    sweep: Option<(u64, Sweep)>,
}

impl Cursor {
    pub fn open(mut start: Start, timeline: Timeline, size: MinibatchSize) -> Result<Self> {
        let (shape, epoch_size) = (&timeline.shape, timeline.samples_an_epoch());
        let world = start.handle.run.replica.world_size();
        require!(
            !size.is_local() || size.global < u64::MAX || shape.shares() >= world,
            "{world} ranks cannot each fill a local budget from {} chunks or sequences: use smaller \
             chunks, or a global budget",
            shape.shares()
        )?;
        let (first, count) = match timeline.epochs {
            Epochs::One => (start.epoch, 1),
            Epochs::Count(count) => (start.epoch.saturating_mul(count), count),
            Epochs::Endless => (start.epoch, u64::MAX),
        };
        // A sequence that starts before this limit ends within a `u64`.
        let limit = u64::MAX - shape.samples();
        let begin = first.saturating_mul(epoch_size);
        let fits = begin.max(timeline.from) < limit;
        require!(fits, "this epoch or position lies past the timeline's 2^64 samples")?;
        let end = begin.saturating_add(count.saturating_mul(epoch_size)).min(limit);
        let saved: Option<u64> = take_state!(start, State::Sampler(position) => position);
        // The last sequence can reach past the end.
        let has_overhang =
            |len| (0..shape.sequences()).any(|at| shape.samples_in(at..at + 1) > len);
        if saved.is_some_and(|at| at < begin || (at > end && !has_overhang(at - end))) {
            return Err(Error::checkpoint("the checkpoint lies outside this timeline's epochs"));
        }
        let position = saved.unwrap_or(begin.max(timeline.from));
        Ok(Self { start, timeline, size, position, end, sweep: None })
    }

    /// The minibatches. They are cut on the workers, since a new window can be large.
    pub fn cuts<T: Send + 'static>(
        self,
        sample: fn(&Visit) -> T,
    ) -> impl Stream<Item = Result<Cut<T>>> + Send {
        try_stream! {
            let (pool, mut cursor) = (self.start.handle.run.cpu.clone(), Box::new(self));
            while cursor.position < cursor.end {
                let cuts;
                (cuts, cursor) = pool.run(move || Ok((cursor.cut_some(), cursor))).await?;
                for cut in cuts {
                    yield cut.map(|cut| cut.map(|visits| visits.iter().map(sample).collect()));
                }
            }
        }
    }

    fn cut_some(&mut self) -> Vec<Cut<Visit>> {
        let (counters, mut cuts, mut sequences) =
            (self.start.handle.counters().clone(), Vec::new(), 0);
        counters.work(|| {
            self.find_sequence();
            while self.position < self.end && sequences < TRIP.0 && cuts.len() < TRIP.1 {
                let (trace, minibatch) = self.cut();
                sequences += minibatch.data.len();
                cuts.push(self.marked(trace, minibatch));
            }
        });
        cuts
    }

    /// Goes on to the start of a sequence, and returns its sweep.
    #[inline]
    fn find_sequence(&mut self) -> &mut (u64, Sweep) {
        let samples = self.timeline.shape.samples();
        while self.sweep.as_ref().is_none_or(|(_, sweep)| sweep.offset == samples) {
            let number = self.position / samples;
            let key = self.start.handle.key(self.start.seed, number);
            let sweep = Sweep::at(self.timeline.shape.clone(), key, self.position % samples);
            self.position = number * samples + sweep.offset;
            self.sweep = Some((number, sweep));
        }
        self.sweep.as_mut().expect("the loop has set it")
    }

    /// The next minibatch, and the origin of its first sequence on any rank.
    fn cut(&mut self) -> (Trace, Minibatch<Vec<Visit>>) {
        let (replica, shape) = (self.start.handle.run.replica, self.timeline.shape.clone());
        let (epoch_size, last_sweep) =
            (self.timeline.samples_an_epoch(), (self.end - 1) / shape.samples());
        let (start, epoch) = (self.position, self.position / epoch_size);
        let epoch_end = (epoch + 1).saturating_mul(epoch_size).min(self.end);
        let (global, local) = (self.size.global, self.size.local_budget(replica));
        let (mut visits, mut own_samples, mut first, mut ends_sweep) = (Vec::new(), 0, None, false);
        while self.position < epoch_end && (self.timeline.across_sweeps || !ends_sweep) {
            let taken = self.position - start;
            let (number, sweep) = self.find_sequence();
            let (index, place) = sweep.peek().expect("the sweep is not over");
            let len = shape.samples_in(index..index + 1);
            let is_own = shape.is_for(replica, index, place);
            if taken > 0 && (taken + len > global || (is_own && own_samples + len > local)) {
                break;
            }
            if is_own {
                own_samples += len;
                let window = sweep.window.clone();
                visits.push(Visit { index, sweep: *number, place, window, last_sweep });
            }
            first.get_or_insert(index);
            sweep.advance();
            ends_sweep |= sweep.offset == shape.samples();
            self.position += len;
        }
        let (end, ends_epoch) = (self.position, self.position >= epoch_end);
        let stretch = Stretch { start, end, epoch, ends_sweep, ends_epoch };
        (Trace::new(epoch, first.unwrap_or(0) as u64), Minibatch { data: visits, stretch })
    }

    fn marked(&self, first: Trace, minibatch: Minibatch<Vec<Visit>>) -> Cut<Visit> {
        let (handle, Stretch { start, end, epoch, .. }) = (&self.start.handle, minibatch.stretch);
        let member = |visit: &Visit| Trace {
            occurrence: visit.sweep as u32,
            ..Trace::new(epoch, visit.index as u64)
        };
        let members = handle.keeps_members().then(|| minibatch.data.iter().map(member).collect());
        let share = Digest::default().word(start).word(handle.run.replica.rank() as u64);
        let (trace, mark) = (first.group(share), Mark { anchor: None, offset: end });
        Marked { value: Ok(minibatch), mark, trace, extra: Extra::of(members, None) }
    }
}
