//! One rank's part of a training step, and batches whose last rows can be fillers.

use std::sync::Arc;

/// One rank's part of a step of [`distribute`](crate::Pipeline::distribute).
///
/// It has a row for each of the rank's slots in the global batch. The real samples come first. Where
/// they do not fill the slots, the other rows are fillers: copies of a sample, which keep the batch's
/// shape and must have no weight in a loss. [`pad`](Self::pad),
/// [`PackedBatch::stack`](crate::PackedBatch::stack) and `vision::Stack` take a step, and see to that.
///
/// ```
/// use batchline::prelude::*;
///
/// let last = sampler::sequential(6).distribute(4).blocking().last().unwrap()?;
/// assert_eq!((last.number(), last.real()), (1, 2));
/// assert_eq!((last.samples(), last.rows()), (&[4, 5][..], &[4, 5, 4, 4][..]));
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step<T> {
    pub(crate) rows: Vec<T>,
    pub(crate) count: StepCount,
}

/// What a step is apart from its samples. It also travels beside whatever a step is mapped to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct StepCount {
    pub number: u64,
    pub slots: usize,
    pub real: usize,
}

impl<T> Step<T> {
    /// How many steps of its [epoch](crate::Pipeline::epoch) came before it, with those that were skipped or came before a resume.
    pub fn number(&self) -> u64 {
        self.count.number
    }

    /// The number of real samples, which can be 0.
    pub fn real(&self) -> usize {
        self.count.real
    }

    /// The real samples.
    pub fn samples(&self) -> &[T] {
        &self.rows[..self.count.real]
    }

    /// The real samples, and then the fillers.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }

    /// For each row, whether it is real.
    pub fn valid(&self) -> impl ExactSizeIterator<Item = bool> + use<T> {
        let real = self.count.real;
        (0..self.rows.len()).map(move |row| row < real)
    }

    /// [`samples`](Self::samples), with no copy.
    pub fn into_samples(mut self) -> Vec<T> {
        self.rows.truncate(self.count.real);
        self.rows
    }

    /// [`rows`](Self::rows), with no copy.
    pub fn into_rows(self) -> Vec<T> {
        self.rows
    }

    /// The same step with `f` of each row. It suits quick work, such as picking a field.
    pub fn map<U>(self, f: impl FnMut(T) -> U) -> Step<U> {
        Step { rows: self.rows.into_iter().map(f).collect(), count: self.count }
    }
}

/// A step with the number 0, whose samples are all real.
impl<T> From<Vec<T>> for Step<T> {
    fn from(rows: Vec<T>) -> Self {
        Self { count: StepCount { number: 0, slots: rows.len(), real: rows.len() }, rows }
    }
}

/// What a collator makes one batch of: a `Vec`, a slice, an array or a [`Step`].
pub trait Rows {
    /// What each row is.
    type Row;

    /// All the rows, and how many of them are real. Those come first.
    fn rows_and_real(&self) -> (&[Self::Row], usize);
}

impl<T> Rows for Step<T> {
    type Row = T;

    fn rows_and_real(&self) -> (&[T], usize) {
        (&self.rows, self.count.real)
    }
}

macro_rules! all_real {
    ($($list:ty $(where const $len:ident)?),*) => {$(
        impl<T $(, const $len: usize)?> Rows for $list {
            type Row = T;

            fn rows_and_real(&self) -> (&[T], usize) {
                (self, self.len())
            }
        }
    )*};
}

all_real!([T], Vec<T>, [T; N] where const N);

macro_rules! behind {
    ($($pointer:ty),*) => {$(
        impl<R: Rows + ?Sized> Rows for $pointer {
            type Row = R::Row;

            fn rows_and_real(&self) -> (&[R::Row], usize) {
                (**self).rows_and_real()
            }
        }
    )*};
}

behind!(&R, &mut R, Box<R>, Arc<R>);
