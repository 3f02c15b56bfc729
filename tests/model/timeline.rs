//! A timeline gives the model's minibatches, through faults, resizes and changes of their size.

use std::ops::Range;

use batchline::sampler::{MinibatchSize, ShuffleWindow, Timeline};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::build::{Table, Tuning};
use crate::chance::{Draws, chunk_order};
use crate::world::{Reading, Setting, Turn, World, setting, simulate};
use crate::{config, work};

#[derive(Clone, Debug)]
struct Sequences {
    /// The lengths of each chunk's sequences.
    chunks: Vec<Vec<usize>>,
    /// Whether the timeline is told of the chunks. If not, each has one sequence.
    has_chunks: bool,
    window: Option<ShuffleWindow>,
    epoch_size: Option<u64>,
    /// With none, they have no end.
    epochs: Option<u64>,
    across_sweeps: bool,
    /// A budget for each rank, with which their number stays.
    local: Option<usize>,
}

fn sequences() -> impl Strategy<Value = Sequences> {
    let window = prop_oneof![
        (1..5usize).prop_map(ShuffleWindow::Chunks),
        (1..30u64).prop_map(ShuffleWindow::Samples),
        Just(ShuffleWindow::All),
    ];
    let chunks = vec(vec(1..6usize, 1..4), 1..8);
    let epochs = (prop::option::of(1..40u64), prop::option::weighted(0.7, 1..4u64));
    let local = prop::option::weighted(0.2, 1..5usize);
    (chunks, any::<(bool, bool)>(), prop::option::weighted(0.7, window), epochs, local).prop_map(
        |(chunks, (has_chunks, across_sweeps), window, (epoch_size, epochs), local)| {
            let alone = |chunks: Vec<Vec<usize>>| {
                chunks.concat().into_iter().map(|len| vec![len]).collect()
            };
            let chunks = if has_chunks { chunks } else { alone(chunks) };
            Sequences { chunks, has_chunks, window, epoch_size, epochs, across_sweeps, local }
        },
    )
}

/// A sequence on the timeline.
#[derive(Clone)]
struct Visit {
    index: usize,
    samples: Range<u64>,
    /// The number that decides its rank.
    turn: usize,
}

/// A rank's minibatch: its samples on the timeline, its epoch, and whether it ends a sweep or the epoch.
type Cut = (Range<u64>, u64, bool, bool);

impl Sequences {
    fn lengths(&self) -> Vec<usize> {
        self.chunks.concat()
    }

    fn sweep_size(&self) -> u64 {
        self.lengths().iter().sum::<usize>() as u64
    }

    fn timeline(&self) -> Timeline {
        let mut timeline = Timeline::new(self.lengths());
        if self.has_chunks {
            timeline = timeline.chunks(self.chunks.iter().map(Vec::len));
        }
        timeline = self.window.into_iter().fold(timeline, Timeline::shuffle);
        timeline = self.epoch_size.into_iter().fold(timeline, Timeline::epoch_size);
        timeline = if self.across_sweeps { timeline.across_sweeps() } else { timeline };
        match self.epochs {
            Some(count) => timeline.epochs(count),
            None => timeline.repeat(),
        }
    }

    /// The sequences of a sweep in order, each with the number that decides its rank.
    ///
    /// The chunks are shuffled, and each place among them has a slot and a window of places. A sequence
    /// picks one of the slots whose window holds its chunk, and each slot is shuffled.
    fn sweep(&self, seed: u64, number: u64) -> Vec<(usize, usize)> {
        let Some(window) = self.window else { return (0..self.lengths().len()).zip(0..).collect() };
        let (count, order) = (self.chunks.len(), chunk_order(self.chunks.len(), seed, number));
        let before = |place: usize| {
            order[..place].iter().flat_map(|&chunk| &self.chunks[chunk]).sum::<usize>() as u64
        };
        let window = if self.has_chunks { window } else { ShuffleWindow::Chunks(1) };
        let holds = |slot: usize, place: usize| match window {
            ShuffleWindow::Chunks(width) => {
                let first = slot.saturating_sub(width / 2).min(count.saturating_sub(width));
                (first..first + width).contains(&place)
            }
            ShuffleWindow::Samples(width) => {
                let is_near = |edge| before(edge).abs_diff(before(slot)) <= width / 2;
                place == slot || (is_near(place) && is_near(place + 1))
            }
            _ => true,
        };
        let draws = |subject: usize| Draws::new(seed, number, ("timeline", 0), subject as u64);
        let mut slots = vec![Vec::new(); count];
        for (place, &chunk) in order.iter().enumerate() {
            let (open, mut draws) = (
                Vec::from_iter((0..count).filter(|&slot| holds(slot, place))),
                draws(2 * place + 2),
            );
            let first = self.chunks[..chunk].concat().len();
            for index in first..first + self.chunks[chunk].len() {
                slots[open[draws.below(open.len())]].push((index, place));
            }
        }
        // A slot is given from its end, and one that keeps its chunk to itself is filled from there.
        for (slot, sequences) in slots.iter_mut().enumerate() {
            if window == ShuffleWindow::Chunks(1) {
                sequences.reverse();
            }
            draws(2 * slot + 1).shuffle(sequences);
            sequences.reverse();
        }
        slots.concat()
    }

    /// The sequences that start in the pipeline's epochs, or in the first 100 samples of endless ones.
    fn visits(&self, Setting { seed, epoch, .. }: &Setting) -> Vec<Visit> {
        let (lengths, sweep_size) = (self.lengths(), self.sweep_size());
        let size = self.epoch_size.unwrap_or(sweep_size);
        let start = epoch * self.epochs.unwrap_or(1) * size;
        let wanted = start..start + self.epochs.map_or(100, |count| count * size);
        let (mut visits, mut end) = (Vec::new(), start / sweep_size * sweep_size);
        while end < wanted.end {
            for (index, turn) in self.sweep(*seed, end / sweep_size) {
                let samples = end..end + lengths[index] as u64;
                end = samples.end;
                visits.extend(wanted.contains(&samples.start).then_some(Visit {
                    index,
                    samples,
                    turn,
                }));
            }
        }
        visits
    }

    /// Takes a minibatch off the front of `rest`, and gives the rank's sequences in it.
    fn cut(
        &self,
        rest: &mut &[Visit],
        budget: usize,
        is_own: impl Fn(&Visit) -> bool,
    ) -> Option<(Cut, Vec<usize>)> {
        let (start, sweep_size) = (rest.first()?.samples.start, self.sweep_size());
        let epoch_size = self.epoch_size.unwrap_or(sweep_size);
        let epoch = start / epoch_size;
        let fits = |count: &usize| {
            let (taken, last) = (&rest[..*count], &rest[count - 1]);
            let own: u64 = taken
                .iter()
                .filter(|it| is_own(it))
                .map(|it| it.samples.end - it.samples.start)
                .sum();
            last.samples.end - start <= budget as u64
                && (!is_own(last) || self.local.is_none_or(|local| own <= local as u64))
                && last.samples.start / epoch_size == epoch
                && (self.across_sweeps || last.samples.start / sweep_size == start / sweep_size)
        };
        let taken = rest.split_off(..(2..=rest.len()).take_while(fits).last().unwrap_or(1))?;
        let end = taken.last()?.samples.end;
        let cut =
            (start..end, epoch, end / sweep_size > start / sweep_size, end / epoch_size > epoch);
        Some((cut, taken.iter().filter(|it| is_own(it)).map(|it| it.index).collect()))
    }
}

async fn run(data: &Sequences, visits: &[Visit], setting: &Setting) {
    let (weather, mut size) = (&setting.weather, 1 + setting.weather.below(4));
    let (mut rests, mut saved, mut steps) = (vec![visits; size], None, 0..12);
    while !steps.is_empty() {
        let budget = data.local.unwrap_or(0) + 1 + weather.below(12);
        let mut world = World::new(setting, size, saved, move |tuning: &Tuning| {
            let global = MinibatchSize::global(budget);
            let table = Table::new(data.lengths().len(), tuning);
            data.timeline().read(table, data.local.into_iter().fold(global, MinibatchSize::local))
        });
        for _ in steps.by_ref().take(1 + weather.below(5)) {
            let cut = |(rank, rest)| data.cut(rest, budget, |visit| visit.turn % size == rank);
            let expected = Vec::from_iter(rests.iter_mut().enumerate().map(cut));
            if data.epochs.is_none() && rests.iter().any(|rest| rest.is_empty()) {
                return;
            }
            let turns = world.step(Reading::Next).await.unwrap();
            for (rank, (Turn { bad, last }, expected)) in
                turns.into_iter().zip(expected).enumerate()
            {
                let given = last.map(Result::unwrap).map(|it| {
                    (
                        (it.positions(), it.epoch(), it.ends_sweep(), it.ends_epoch()),
                        bad,
                        it.into_data(),
                    )
                });
                let expected = expected.map(|(cut, indices)| {
                    let samples = || indices.iter().map(|&index| work::sample(index));
                    (
                        cut,
                        samples().filter_map(|it| it.err()).map(|bad| Some(bad.0)).collect(),
                        samples().flatten().collect(),
                    )
                });
                assert_eq!(given, expected, "rank {rank} of {size}, with a budget of {budget}");
            }
        }
        saved = Some(world.merged());
        if data.local.is_none() {
            size = 1 + weather.below(4);
            rests = vec![rests[0]; size];
        }
    }
}

proptest! {
    #![proptest_config(config(60, 7))]

    #[test]
    fn a_position_means_the_same_on_any_ranks_and_at_any_size(data in sequences(), setting in setting()) {
        simulate(run(&data, &data.visits(&setting), &setting));
    }
}
