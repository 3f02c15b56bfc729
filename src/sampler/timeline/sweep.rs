//! The order of the sequences in one pass over the data.
//!
//! The chunks are shuffled, and each place among them has a *slot* and a window of places. Every
//! sequence picks one of the slots whose window holds its chunk. The slots then come in turn, each
//! shuffled. A slot depends on nothing outside its window, so a seek only orders the chunks and
//! replays that window.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::ShuffleWindow;
use crate::pipeline::ranks::Replica;
use crate::random::rng::Key;
use crate::sampler::permutation::Permutation;

/// What a timeline knows of its data.
#[derive(Clone)]
pub(super) struct Shape {
    /// The sample at which each sequence starts in the data's own order, and then their number.
    pub starts: Arc<Vec<u64>>,
    /// Likewise each chunk's first sequence. Without it, each sequence is a chunk.
    pub chunks: Option<Arc<Vec<usize>>>,
    pub window: Option<ShuffleWindow>,
}

impl Shape {
    pub fn sequences(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn samples(&self) -> u64 {
        self.starts[self.sequences()]
    }

    pub fn samples_in(&self, sequences: Range<usize>) -> u64 {
        self.starts[sequences.end] - self.starts[sequences.start]
    }

    pub fn chunks(&self) -> usize {
        self.chunks.as_ref().map_or(self.sequences(), |chunks| chunks.len() - 1)
    }

    /// How many parts there are to share among ranks.
    pub fn shares(&self) -> usize {
        if self.window.is_some() { self.chunks() } else { self.sequences() }
    }

    /// Whether `replica` gets a sequence, whose chunk is at `place`.
    pub fn is_for(&self, replica: Replica, index: usize, place: usize) -> bool {
        replica.takes(if self.window.is_some() { place } else { index })
    }
}

/// Which chunk is at each place of a sweep.
pub(super) struct Places(Option<Permutation>);

impl Places {
    pub fn new(shape: &Shape, key: Key) -> Self {
        Self(shape.window.map(|_| Permutation::new(shape.chunks() as u64, &mut key.rng(0))))
    }

    /// The sequences of the chunk at `place`.
    pub fn sequences(&self, shape: &Shape, place: usize) -> Range<usize> {
        let chunk = self.0.as_ref().map_or(place, |order| order.get(place as u64) as usize);
        shape.chunks.as_ref().map_or(chunk..chunk + 1, |starts| starts[chunk]..starts[chunk + 1])
    }
}

/// A sequence, and the place of its chunk.
pub(super) type Entry = (usize, usize);

pub(super) struct Sweep {
    shape: Shape,
    key: Key,
    places: Places,
    /// The samples before each place, and then all.
    before: Arc<Vec<u64>>,
    /// What is left of the current slot, the next last.
    current: Vec<Entry>,
    /// The current slot's window.
    pub window: Range<usize>,
    /// The number of the next slot, and what has picked it and those after it.
    slot: usize,
    later: VecDeque<Vec<Entry>>,
    /// The first chunk whose sequences have not picked.
    unpicked: usize,
    /// The samples before the next sequence.
    pub offset: u64,
}

impl Sweep {
    /// A sweep at the first sequence that starts at or after `offset`, or at its end.
    pub fn at(shape: Shape, key: Key, offset: u64) -> Self {
        let places = Places::new(&shape, key);
        let before = if shape.window.is_none() && shape.chunks.is_none() {
            shape.starts.clone()
        } else {
            let ends = (0..shape.chunks()).scan(0, |end, place| {
                *end += shape.samples_in(places.sequences(&shape, place));
                Some(*end)
            });
            Arc::new(std::iter::once(0).chain(ends).collect())
        };
        let (current, window, slot, later, unpicked) = Default::default();
        let mut sweep =
            Self { shape, key, places, before, current, window, slot, later, unpicked, offset: 0 };
        // Nothing past a slot's window comes before the slot.
        sweep.slot = sweep.first_slot(|window| sweep.before[window.end] > offset).saturating_sub(1);
        sweep.unpicked = sweep.window_of(sweep.slot).start;
        sweep.offset = sweep.before[sweep.unpicked];
        while sweep.peek().is_some() && sweep.offset < offset {
            sweep.advance();
        }
        sweep
    }

    /// The next sequence, unless the sweep is over.
    #[inline]
    pub fn peek(&mut self) -> Option<Entry> {
        while self.current.is_empty() && self.slot < self.shape.chunks() {
            self.enter_slot();
        }
        self.current.last().copied()
    }

    /// Passes the sequence that `peek` gave.
    #[inline]
    pub fn advance(&mut self) {
        let (index, _) = self.current.pop().expect("there is a next sequence");
        self.offset += self.shape.samples_in(index..index + 1);
    }

    fn enter_slot(&mut self) {
        self.window = self.window_of(self.slot);
        if self.reach() == ShuffleWindow::Chunks(1) {
            let (place, sequences) = (self.slot, self.places.sequences(&self.shape, self.slot));
            self.current.extend(sequences.rev().map(|index| (index, place)));
        } else {
            (self.unpicked..self.window.end).for_each(|place| self.pick_slots(place));
            self.unpicked = self.window.end;
            self.current = self.later.pop_front().unwrap_or_default();
        }
        if self.shape.window.is_some() && self.current.len() > 1 {
            self.key.rng(2 * self.slot as u64 + 1).shuffle(&mut self.current);
        }
        self.slot += 1;
    }

    /// Lets the sequences of the chunk at `place` pick their slots.
    fn pick_slots(&mut self, place: usize) {
        let first = self.first_slot(|window| window.end > place);
        let end = self.first_slot(|window| window.start > place);
        self.later.resize_with(self.later.len().max(end - self.slot), Vec::new);
        let mut rng = self.key.rng(2 * place as u64 + 2);
        for index in self.places.sequences(&self.shape, place) {
            match (first + rng.below(end - first)).checked_sub(self.slot) {
                Some(ahead) => self.later[ahead].push((index, place)),
                // A seek has gone past that slot.
                None => self.offset += self.shape.samples_in(index..index + 1),
            }
        }
    }

    /// Shuffled chunks of one sequence are a full shuffle already.
    fn reach(&self) -> ShuffleWindow {
        self.shape
            .window
            .filter(|_| self.shape.chunks.is_some())
            .unwrap_or(ShuffleWindow::Chunks(1))
    }

    /// Neither end of it ever falls from one slot to the next.
    fn window_of(&self, slot: usize) -> Range<usize> {
        let chunks = self.shape.chunks();
        match self.reach() {
            ShuffleWindow::All => 0..chunks,
            ShuffleWindow::Chunks(width) => {
                let width = width.min(chunks);
                let start = slot.saturating_sub(width / 2).min(chunks - width);
                start..start + width
            }
            ShuffleWindow::Samples(width) => {
                let (here, half) = (self.before[slot], width / 2);
                let start = self.before.partition_point(|&at| at < here.saturating_sub(half));
                let end = self.before.partition_point(|&at| at <= here.saturating_add(half)) - 1;
                start..end.max(slot + 1)
            }
        }
    }

    /// The first slot with a window for which `holds` is true, as it must be for all later ones.
    fn first_slot(&self, holds: impl Fn(Range<usize>) -> bool) -> usize {
        let (mut low, mut high) = (0, self.shape.chunks());
        while low < high {
            let middle = low.midpoint(high);
            if holds(self.window_of(middle)) { high = middle } else { low = middle + 1 }
        }
        low
    }
}
