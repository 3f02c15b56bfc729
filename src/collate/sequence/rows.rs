//! Which parts of which sequences each row of truncated BPTT gets.
//!
//! Its place is the one before the input that holds the oldest unfinished sequence, with how far
//! each row has come. A resume reads the inputs from there again, and keeps those sequences.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use serde::{Deserialize, Serialize};

use crate::data::Record;
use crate::error::Result;
use crate::error::origin::Trace;
use crate::pipeline::build::snapshots::changed;
use crate::pipeline::checkpoint::position::{self, Replay, rising};
use crate::pipeline::checkpoint::snapshot::from_value;
use crate::pipeline::minibatch::Stretch;
use crate::pipeline::run::handle::{Start, take_state};
use crate::pipeline::run::mark::{Mark, Marked};
use crate::random::digest::Digest;
use crate::stream::flow::{Flow, Operator, Polled};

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
    input: Arc<Before>,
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

/// The place before an input, and how many sequences and bad records had come by then.
struct Before {
    mark: Mark,
    sequences: u64,
    errors: u64,
}

/// Where a batch starts.
#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    /// The number of the first sequence after the input's place, and of the first in no row yet.
    #[serde(deserialize_with = "rising")]
    first: u64,
    next: u64,
    /// Each unfinished sequence's number, row, samples used and digest, by number.
    unfinished: Vec<(u64, usize, usize, u64)>,
    /// The bad records that have been given since the input's place.
    #[serde(deserialize_with = "rising")]
    errors: u64,
    /// The last input whose sequences had all started.
    reached: Option<Stretch>,
    /// The furthest end of such inputs in this epoch. After a mix, it need not be the last one's.
    furthest: u64,
    is_draining: bool,
}

type Input = (Vec<Sequence>, Stretch);

pub(super) struct Rows {
    steps: usize,
    /// What is left for each row's next batch.
    unfinished: Vec<Option<Part>>,
    /// The rows of this batch so far, and how many steps the last has.
    rows: Vec<Vec<Part>>,
    filled: usize,
    /// The sequences of the last input that have not started, and where that input lies.
    waiting: VecDeque<Part>,
    pending: Option<Stretch>,
    /// The inputs that were finished in this batch, and the last before them.
    covered: Option<Stretch>,
    reached: Option<Stretch>,
    furthest: u64,
    /// Whether the rows must run out before another input is read.
    is_draining: bool,
    has_ended: bool,
    /// The place after the last input, and the origin of the last good one.
    read: Arc<Before>,
    trace: Trace,
    start: (Mark, State),
    /// What a resume has still to find, and the bad records that it has still to pass over.
    replay: Option<State>,
    errors_given: u64,
}

impl Rows {
    pub fn open(start: &mut Start, rows: usize, steps: usize) -> Result<Self> {
        let state: State =
            take_state!(start, position::State::Stage(replay) => from_value(&replay.snapshot)?)
                .unwrap_or_default();
        let mark = start.mark();
        Ok(Self {
            steps,
            unfinished: vec![None; rows],
            rows: Vec::new(),
            filled: steps,
            waiting: VecDeque::new(),
            pending: None,
            covered: None,
            reached: state.reached,
            furthest: state.furthest,
            is_draining: state.is_draining,
            has_ended: false,
            read: Arc::new(Before { mark: mark.clone(), sequences: state.first, errors: 0 }),
            trace: Trace::default(),
            errors_given: state.errors,
            replay: Some(state.clone()).filter(|state| state.first < state.next),
            start: (mark, state),
        })
    }

    fn mark(&self) -> Mark {
        let snapshot = serde_json::json!(self.start.1);
        self.start.0.clone().then(position::State::Stage(Replay { snapshot, ..Replay::default() }))
    }

    /// Takes one input in, and returns it if it is a bad record that has yet to be given.
    fn receive(&mut self, mut item: Marked<Input>) -> Result<Option<Marked<Layout>>> {
        let count = item.value.as_ref().map_or(0, |(sequences, _)| sequences.len());
        let traces = if count == 1 && item.members().is_none() {
            vec![item.trace]
        } else {
            item.take_members(count)
        };
        let after = Before {
            mark: item.mark,
            sequences: self.read.sequences + count as u64,
            errors: self.read.errors + u64::from(item.value.is_err()),
        };
        let input = std::mem::replace(&mut self.read, Arc::new(after));
        match item.value {
            Ok((sequences, stretch)) => {
                let parts = sequences.into_iter().zip(traces).zip(input.sequences..);
                self.waiting.extend(parts.map(|((sequence, trace), number)| Part {
                    sequence,
                    number,
                    used: 0,
                    trace,
                    input: input.clone(),
                }));
                (self.pending, self.trace) = (Some(stretch), item.trace);
                self.catch_up(stretch)?;
                self.note_start_of_all();
                Ok(None)
            }
            Err(_) if self.read.errors <= self.errors_given => Ok(None),
            Err(bad) => {
                self.start.1.errors += 1;
                self.errors_given += 1;
                Ok(Some(Marked::new(Err(bad), self.mark(), item.trace)))
            }
        }
    }

    /// After a resume, passes over the sequences that had started, and puts the unfinished back.
    fn catch_up(&mut self, stretch: Stretch) -> Result<()> {
        let Some(saved) = &self.replay else { return Ok(()) };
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
        if self.read.sequences >= saved.next && (is_last || !is_covered) {
            self.replay = None;
        }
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
            if self.filled < self.steps {
                match self.waiting.pop_front() {
                    None if !self.is_draining && !self.has_ended => return false,
                    None => self.filled = self.steps,
                    Some(part) => self.place(part),
                }
                self.note_start_of_all();
            } else if let Some(unfinished) = self.unfinished.get_mut(self.rows.len()) {
                let part = unfinished.take();
                self.rows.push(Vec::new());
                self.filled = 0;
                part.into_iter().for_each(|part| self.place(part));
            } else {
                return true;
            }
        }
    }

    fn place(&mut self, part: Part) {
        let (row, room) = (self.rows.len() - 1, self.steps - self.filled);
        let left = part.sequence.len - part.used;
        if left > room {
            self.unfinished[row] = Some(Part { used: part.used + room, ..part.clone() });
        }
        self.filled += left.min(room);
        self.rows[row].push(part);
    }

    /// Ends the batch. There is none if it would hold no sample and no flag.
    fn give(&mut self) -> Option<Marked<Layout>> {
        let (rows, covered) = (std::mem::take(&mut self.rows), self.covered.take());
        let ends_epoch = self.is_draining && self.unfinished.iter().all(Option::is_none);
        let parts = rows.iter().flatten();
        let first = parts.clone().next().map(|part| part.trace);
        if first.is_none() && !ends_epoch {
            return None;
        }
        let nothing_new = match (self.pending, self.reached) {
            (Some(next), _) => Stretch { end: next.start, ..next },
            (None, last) => {
                last.map_or_else(Stretch::default, |last| Stretch { start: last.end, ..last })
            }
        };
        let stretch = covered.unwrap_or(Stretch { ends_sweep: false, ..nothing_new });
        self.reached = covered.or(self.reached);
        if ends_epoch {
            (self.is_draining, self.furthest) = (false, 0);
        }
        self.start = self.state();
        let add = |digest, part: &Part| part.trace.add_to(digest).word(part.used as u64);
        let trace = first.unwrap_or(self.trace).group(parts.fold(Digest::default(), add));
        let layout = Layout { rows, stretch: Stretch { ends_epoch, ..stretch } };
        Some(Marked::new(Ok(layout), self.mark(), trace))
    }

    fn state(&self) -> (Mark, State) {
        let open = self.unfinished.iter().enumerate();
        let open = open.filter_map(|(row, part)| Some((row, part.as_ref()?)));
        let needed = open.clone().map(|(_, part)| part).chain(self.waiting.front());
        let before = needed.min_by_key(|part| part.number).map_or(&self.read, |part| &part.input);
        let mut unfinished: Vec<_> =
            open.map(|(row, part)| (part.number, row, part.used, part.digest())).collect();
        unfinished.sort_unstable();
        let state = State {
            first: before.sequences,
            next: self.read.sequences - self.waiting.len() as u64,
            unfinished,
            errors: self.errors_given - before.errors,
            reached: self.reached,
            furthest: self.furthest,
            is_draining: self.is_draining,
        };
        (before.mark.clone(), state)
    }
}

impl Operator<Marked<Input>> for Rows {
    type Out = Marked<Layout>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<Input>>,
        cx: &mut Context<'_>,
    ) -> Polled<Self::Out> {
        while self.replay.is_some() || !self.fill_rows() {
            match ready!(input.poll_item(cx)?) {
                Some(item) => {
                    if let Some(bad) = self.receive(item)? {
                        return Poll::Ready(Some(Ok(bad)));
                    }
                }
                None if self.replay.is_some() => return Poll::Ready(Some(Err(changed()))),
                None => self.has_ended = true,
            }
        }
        Poll::Ready(self.give().map(Ok))
    }
}
