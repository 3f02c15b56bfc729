//! Which parts of which sequences each row of truncated BPTT gets.
//!
//! A snapshot says how far each row has come at the start of a batch. The stage holds the inputs from
//! the oldest unfinished sequence on, so a resume pushes those again, and no sample is in a checkpoint.

use std::collections::VecDeque;
use std::iter::zip;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::data::Record;
use crate::error::{BoxError, Trace};
use crate::pipeline::build::changed;
use crate::pipeline::checkpoint::rising;
use crate::pipeline::minibatch::Stretch;
use crate::pipeline::run::Marked;
use crate::random::digest::Digest;
use crate::stage::{Context, Output, Stage};
use crate::stream::runner::{Feed, Step};

#[derive(Clone)]
pub(super) struct Sequence {
    pub record: Arc<Record>,
    pub len: usize,
}

/// A sequence, of which `used` samples were in earlier batches.
#[derive(Clone)]
pub(super) struct Part {
    pub sequence: Sequence,
    pub number: u64,
    pub used: usize,
    trace: Trace,
    /// What had come before its input.
    before: Counts,
}

impl Part {
    fn digest(&self) -> u64 {
        self.trace.add_to(Digest::default()).word(self.sequence.len as u64).finish()
    }
}

/// One batch.
pub(super) struct Layout {
    pub rows: Vec<Vec<Part>>,
    pub stretch: Stretch,
}

/// How much the stage has been pushed.
#[derive(Clone, Copy, Default)]
struct Counts {
    inputs: usize,
    sequences: u64,
    errors: u64,
}

/// Where a batch starts.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct State {
    /// The number of the first sequence of the held inputs, and of the first in no row yet.
    #[serde(deserialize_with = "rising")]
    first: u64,
    next: u64,
    /// Each unfinished sequence's number, row, samples used and digest, by number.
    unfinished: Vec<(u64, usize, usize, u64)>,
    /// The bad records among the held inputs that have been given.
    #[serde(deserialize_with = "rising")]
    errors: u64,
    /// The last input whose sequences had all started.
    reached: Option<Stretch>,
    /// The furthest end of such inputs in this epoch. After a mix, it need not be the last one's.
    furthest: u64,
    is_draining: bool,
}

type Input = Marked<(Vec<Sequence>, Stretch)>;

#[derive(Default)]
pub(super) struct Rows {
    steps: usize,
    /// What is left for each row's next batch.
    unfinished: Vec<Option<Part>>,
    /// The rows of this batch so far, and how many steps the last has free.
    rows: Vec<Vec<Part>>,
    room: usize,
    /// The sequences of the last input that have not started, and where that input lies.
    waiting: VecDeque<Part>,
    pending: Option<Stretch>,
    /// The inputs that were finished in this batch.
    covered: Option<Stretch>,
    furthest: u64,
    /// Whether the rows must run out before another input is read.
    is_draining: bool,
    has_ended: bool,
    /// All the inputs, and the origin of the last good one.
    read: Counts,
    trace: Trace,
    /// The start of this batch, and what came before the inputs that it holds.
    start: State,
    released: Counts,
    /// Whether the inputs that were held at a checkpoint are still being pushed again.
    is_refilling: bool,
}

impl Rows {
    pub fn new(rows: usize, steps: usize) -> Self {
        Self { steps, unfinished: vec![None; rows], ..Self::default() }
    }

    /// Passes over the held sequences that had started, and puts the unfinished back in their rows.
    fn refill(&mut self, stretch: Stretch) -> Step {
        let saved = &self.start;
        while let Some(part) = self.waiting.pop_front_if(|part| part.number < saved.next) {
            if let Ok(at) = saved.unfinished.binary_search_by_key(&part.number, |saved| saved.0) {
                let (_, row, used, digest) = saved.unfinished[at];
                let fits = digest == part.digest() && used < part.sequence.len;
                let row = self.unfinished.get_mut(row).filter(|_| fits);
                *row.ok_or_else(changed)? = Some(Part { used, ..part });
            }
        }
        // Inputs are known by their positions, since their sizes may have changed.
        let is_covered = self.waiting.is_empty() && stretch.end <= saved.furthest;
        let reached = saved.reached.unwrap_or_default();
        let is_last = (stretch.end, stretch.ends_epoch) == (reached.end, reached.ends_epoch);
        if is_covered {
            self.pending = None;
        }
        self.is_refilling = self.read.sequences < saved.next || (is_covered && !is_last);
        Ok(())
    }

    /// Counts the last input as covered, once none of its sequences is waiting.
    fn note_start_of_all(&mut self) {
        if let Some(last) = self.pending.take_if(|_| self.waiting.is_empty()) {
            let earlier = self.covered.unwrap_or(last);
            let ends_sweep = earlier.ends_sweep || last.ends_sweep;
            self.covered = Some(Stretch { start: earlier.start, ends_sweep, ..last });
            self.furthest = self.furthest.max(last.end);
            self.is_draining = last.ends_epoch;
        }
    }

    /// Fills rows in turn, and says whether all are done. If not, it needs an input.
    fn fill_rows(&mut self) -> bool {
        loop {
            if self.room > 0 {
                match self.waiting.pop_front() {
                    None if !self.is_draining && !self.has_ended => return false,
                    None => self.room = 0,
                    Some(part) => self.place(part),
                }
                self.note_start_of_all();
            } else if let Some(unfinished) = self.unfinished.get_mut(self.rows.len()) {
                let part = unfinished.take();
                self.rows.push(Vec::new());
                self.room = self.steps;
                part.into_iter().for_each(|part| self.place(part));
            } else {
                return true;
            }
        }
    }

    fn place(&mut self, part: Part) {
        let (row, left) = (self.rows.len() - 1, part.sequence.len - part.used);
        if left > self.room {
            self.unfinished[row] = Some(Part { used: part.used + self.room, ..part.clone() });
        }
        self.room = self.room.saturating_sub(left);
        self.rows[row].push(part);
    }

    /// Ends the batch. There is none if it would hold no sample and no flag.
    fn give(&mut self) -> Option<Marked<Layout>> {
        let (rows, covered) = (std::mem::take(&mut self.rows), self.covered.take());
        let ends_epoch = self.is_draining && self.unfinished.iter().all(Option::is_none);
        let parts = rows.iter().flatten();
        let first =
            parts.clone().next().map(|part| part.trace).or(ends_epoch.then_some(self.trace))?;
        let nothing_new = match (self.pending, self.start.reached.unwrap_or_default()) {
            (Some(next), _) => Stretch { end: next.start, ..next },
            (None, last) => Stretch { start: last.end, ..last },
        };
        let stretch = covered.unwrap_or(Stretch { ends_sweep: false, ..nothing_new });
        if ends_epoch {
            (self.is_draining, self.furthest) = (false, 0);
        }
        self.start_batch(covered.or(self.start.reached));
        let add = |digest, part: &Part| part.trace.add_to(digest).word(part.used as u64);
        let trace = first.group(parts.fold(Digest::default(), add));
        let stretch = Stretch { ends_epoch, ..stretch };
        Some(Marked::unmarked(Ok(Layout { rows, stretch }), trace))
    }

    /// Notes where the next batch starts, and lets go of the inputs that it does not need.
    fn start_batch(&mut self, reached: Option<Stretch>) {
        let open = self.unfinished.iter().enumerate();
        let open = open.filter_map(|(row, part)| Some((row, part.as_ref()?)));
        let needed = open.clone().map(|(_, part)| part).chain(self.waiting.front());
        let errors_given = self.released.errors + self.start.errors;
        self.released = needed.min_by_key(|part| part.number).map_or(self.read, |part| part.before);
        let mut unfinished: Vec<_> =
            open.map(|(row, part)| (part.number, row, part.used, part.digest())).collect();
        unfinished.sort_unstable();
        self.start = State {
            first: self.released.sequences,
            next: self.read.sequences - self.waiting.len() as u64,
            unfinished,
            errors: errors_given - self.released.errors,
            reached,
            furthest: self.furthest,
            is_draining: self.is_draining,
        };
    }
}

impl Stage<Input> for Rows {
    type Out = Marked<Layout>;
    type State = State;

    fn open(&mut self, _context: &Context, saved: Option<State>) {
        self.start = saved.unwrap_or_default();
        let State { first, next, furthest, is_draining, .. } = self.start;
        (self.read.sequences, self.is_refilling) = (first, first < next);
        (self.furthest, self.is_draining) = (furthest, is_draining);
    }

    fn push(&mut self, mut item: Input, out: &mut Output<Self::Out>) -> Step {
        let count = item.value.as_ref().map_or(0, |(sequences, _)| sequences.len());
        let is_single = count == 1 && item.members().is_none();
        let traces = if is_single { vec![item.trace] } else { item.take_members(count) };
        let before = self.read;
        self.read.inputs += 1;
        self.read.sequences += count as u64;
        self.read.errors += u64::from(item.value.is_err());
        match item.value {
            Ok((sequences, stretch)) => {
                for ((sequence, trace), number) in zip(sequences, traces).zip(before.sequences..) {
                    self.waiting.push_back(Part { sequence, number, used: 0, trace, before });
                }
                (self.pending, self.trace) = (Some(stretch), item.trace);
                if self.is_refilling {
                    self.refill(stretch)?;
                }
                self.note_start_of_all();
            }
            Err(_) if self.read.errors <= self.released.errors + self.start.errors => {}
            Err(bad) => {
                self.start.errors += 1;
                out.push(Marked::unmarked(Err(bad), item.trace));
            }
        }
        Ok(())
    }

    fn flush(&mut self, _out: &mut Output<Self::Out>) -> Step {
        self.has_ended = true;
        if self.is_refilling { Err(changed().into()) } else { Ok(()) }
    }

    fn snapshot(&self) -> Option<State> {
        Some(self.start.clone())
    }

    fn held(&self) -> usize {
        self.read.inputs - self.released.inputs
    }
}

impl Feed<Input> for Rows {
    const PULLS: bool = true;

    /// One batch at a time, since a sequence can fill any number.
    fn pull(&mut self, out: &mut Output<Self::Out>) -> Result<bool, BoxError> {
        let batch = if !self.is_refilling && self.fill_rows() { self.give() } else { None };
        Ok(batch.map(|batch| out.push(batch)).is_some())
    }
}
