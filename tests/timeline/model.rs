//! Random timelines, and the specification's enumerator as a plain loop.

use std::ops::Range;

use batchline::SeededRng;
use batchline::prelude::*;
use batchline::sampler::{MinibatchSize, ShuffleWindow, Timeline};

use crate::common::all;

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub data: Vec<usize>,
    pub positions: Range<u64>,
    pub epoch: u64,
    pub ends_sweep: bool,
    pub ends_epoch: bool,
}

pub type Indices = Pipeline<Minibatch<Vec<usize>>>;

pub async fn steps(pipeline: Indices) -> Vec<Step> {
    let plain = |step: Minibatch<Vec<usize>>| Step {
        positions: step.positions(),
        epoch: step.epoch(),
        ends_sweep: step.ends_sweep(),
        ends_epoch: step.ends_epoch(),
        data: step.into_data(),
    };
    all(pipeline).await.into_iter().map(plain).collect()
}

pub async fn order(pipeline: Indices) -> Vec<usize> {
    all(pipeline).await.into_iter().flat_map(Minibatch::into_data).collect()
}

pub fn on<T: Send + 'static>(pipeline: Pipeline<T>, rank: usize, world: usize) -> Pipeline<T> {
    pipeline.replica(Replica::new(rank, world).unwrap())
}

#[derive(Clone, Copy, Debug)]
pub enum Size {
    Global(usize),
    Both(usize, usize),
    Divided(usize),
}

impl Size {
    pub fn draw(rng: &mut SeededRng) -> Self {
        let (samples, local) = (1 + rng.below(25), 1 + rng.below(9));
        [Self::Global(samples), Self::Both(samples, local), Self::Divided(samples)][rng.below(3)]
    }

    fn budgets(self, rank: usize, world: usize) -> (usize, usize) {
        match self {
            Self::Global(global) => (global, global),
            Self::Both(global, local) => (global, local),
            Self::Divided(all) => (usize::MAX, (rank..all).step_by(world).count().max(1)),
        }
    }
}

impl From<Size> for MinibatchSize {
    fn from(size: Size) -> Self {
        match size {
            Size::Global(global) => global.into(),
            Size::Both(global, local) => Self::global(global).local(local),
            Size::Divided(all) => Self::divided(all),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Case {
    pub seed: u64,
    pub lengths: Vec<usize>,
    pub chunks: Option<Vec<usize>>,
    pub window: Option<ShuffleWindow>,
    pub epoch_size: u64,
    pub epochs: u64,
    pub across_sweeps: bool,
}

impl Case {
    /// For each round, one in order and one for each kind of window, with chunks and without.
    pub fn each(rounds: u64) -> impl Iterator<Item = (Self, SeededRng)> {
        (0..rounds * 8).map(|seed| {
            let mut rng = SeededRng::new(seed);
            let chunks: Vec<_> = (0..5 + rng.below(4)).map(|_| 1 + rng.below(4)).collect();
            let lengths: Vec<_> = (0..chunks.iter().sum()).map(|_| 1 + rng.below(5)).collect();
            let sweep = lengths.iter().sum::<usize>();
            let windows = [
                None,
                Some(ShuffleWindow::Chunks(1 + rng.below(5))),
                Some(ShuffleWindow::Samples(1 + rng.below(sweep) as u64)),
                Some(ShuffleWindow::All),
            ];
            let epoch_size = [sweep, 1 + rng.below(4), 1 + rng.below(2 * sweep)][rng.below(3)];
            let case = Self {
                seed,
                lengths,
                chunks: (seed % 8 < 4).then_some(chunks),
                window: windows[seed as usize % 4],
                epoch_size: epoch_size as u64,
                epochs: (2 * sweep).div_ceil(epoch_size) as u64,
                across_sweeps: rng.below(2) == 0,
            };
            (case, rng)
        })
    }

    pub fn sweep_size(&self) -> u64 {
        self.lengths.iter().sum::<usize>() as u64
    }

    pub fn end(&self) -> u64 {
        self.epoch_size * self.epochs
    }

    /// Without its epochs.
    pub fn sweeps(&self) -> Timeline {
        let timeline = Timeline::new(self.lengths.clone());
        let timeline = self.chunks.clone().into_iter().fold(timeline, Timeline::chunks);
        self.window.into_iter().fold(timeline, Timeline::shuffle)
    }

    pub fn timeline(&self) -> Timeline {
        let timeline = self.sweeps().epoch_size(self.epoch_size).epochs(self.epochs);
        if self.across_sweeps { timeline.across_sweeps() } else { timeline }
    }

    pub fn open(&self, size: impl Into<MinibatchSize>, rank: usize, world: usize) -> Indices {
        on(self.timeline().minibatches(size).seed(self.seed), rank, world)
    }

    /// The sequences of a sweep. A shuffle has to be observed, and is checked by its own tests.
    pub async fn order(&self, sweep: u64) -> Vec<usize> {
        match self.window {
            None => (0..self.lengths.len()).collect(),
            Some(_) => order(self.sweeps().minibatches(99).seed(self.seed).epoch(sweep)).await,
        }
    }

    /// For each sequence, the place of its chunk in a shuffled sweep. A window of 1 shows them.
    pub async fn places(&self, sweep: u64) -> Vec<usize> {
        let sizes = self.chunks.clone().unwrap_or(vec![1; self.lengths.len()]);
        let chunk_of: Vec<_> = (0..sizes.len()).flat_map(|at| vec![at; sizes[at]]).collect();
        let narrow =
            Self { window: Some(ShuffleWindow::Chunks(1)), ..self.clone() }.order(sweep).await;
        let mut chunks: Vec<_> = narrow.into_iter().map(|index| chunk_of[index]).collect();
        chunks.dedup();
        assert_eq!(chunks.len(), sizes.len(), "a window of 1 keeps each chunk together");
        chunk_of.iter().map(|chunk| chunks.iter().position(|at| at == chunk).unwrap()).collect()
    }

    pub async fn model(&self) -> Model {
        let (mut sequences, mut position) = (Vec::new(), 0);
        for sweep in 0..self.end().div_ceil(self.sweep_size()) {
            let shares = match self.window {
                None => (0..self.lengths.len()).collect(),
                Some(_) => self.places(sweep).await,
            };
            for index in self.order(sweep).await {
                sequences.push((position, index, shares[index]));
                position += self.lengths[index] as u64;
            }
        }
        sequences.retain(|&(start, ..)| start < self.end());
        Model { case: self.clone(), sequences }
    }
}

pub struct Model {
    case: Case,
    /// Each one's start, its index, and the number that decides its owner.
    sequences: Vec<(u64, usize, usize)>,
}

impl Model {
    pub fn steps(&self, from: u64, size: Size, rank: usize, world: usize) -> Vec<Step> {
        let (case, (global, local)) = (&self.case, size.budgets(rank, world));
        let (mut steps, mut all, mut own) = (Vec::<Step>::new(), 0, 0);
        for &(start, index, share) in self.sequences.iter().filter(|(start, ..)| *start >= from) {
            let (len, is_own) = (case.lengths[index], share % world == rank);
            let (epoch, end) = (start / case.epoch_size, start + len as u64);
            let is_closed = |last: &Step| last.ends_epoch || last.ends_sweep && !case.across_sweeps;
            let is_full = all + len > global || is_own && own + len > local;
            if is_full || steps.last().is_none_or(is_closed) {
                let (data, positions) = (Vec::new(), start..start);
                steps.push(Step { data, positions, epoch, ends_sweep: false, ends_epoch: false });
                (all, own) = (0, 0);
            }
            let step = steps.last_mut().unwrap();
            step.positions.end = end;
            step.ends_sweep |= end % case.sweep_size() == 0;
            step.ends_epoch = end / case.epoch_size > epoch;
            all += len;
            if is_own {
                own += len;
                step.data.push(index);
            }
        }
        steps
    }
}
