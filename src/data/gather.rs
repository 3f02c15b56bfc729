//! Copying runs of samples into one array, which all collation and packing come down to.

use std::ops::Range;

use super::buffer::{Buffer, with_room};
use super::element::{Element, ElementType, typed};
use super::samples::{Samples, Storage};
use super::shape::volume;
use super::sparse::Sparse;
use super::tensor::Tensor;
use crate::error::{Error, Result};
use crate::system::processor::prefetch_lines;

/// Some consecutive samples of the result.
pub(crate) enum Run<'a> {
    Of(&'a Samples, Range<usize>),
    Zeros(usize),
}

impl<'a> Run<'a> {
    pub fn all(samples: &'a Samples) -> Self {
        Self::Of(samples, 0..samples.len())
    }

    fn len(&self) -> usize {
        match self {
            Self::Of(_, range) => range.len(),
            Self::Zeros(count) => *count,
        }
    }
}

/// What all the samples of an array have in common.
pub(crate) struct SampleType<'a> {
    pub storage: Storage,
    pub element: ElementType,
    pub shape: &'a [usize],
}

impl<'a> SampleType<'a> {
    pub fn of(samples: &'a Samples) -> Self {
        let (storage, element) = (samples.storage(), samples.element_type());
        Self { storage, element, shape: samples.sample_shape() }
    }

    fn check(&self, samples: &Samples) -> Result<()> {
        match (samples.element_type(), samples.sample_shape()) {
            form if form == (self.element, self.shape) => Ok(()),
            (element, shape) => Err(Error::bad(format!(
                "samples of {element} {shape:?} cannot join those of {} {:?}",
                self.element, self.shape
            ))),
        }
    }

    /// Single samples, each by its place in `all` and its row there. All must fit, picked or not.
    pub fn pick(&self, all: &[&Samples], places: &[(u32, u32)]) -> Result<Samples> {
        all.iter().try_for_each(|samples| self.check(samples))?;
        let is_dense = |samples: &&Samples| samples.storage() == Storage::Dense;
        if self.storage == Storage::Dense && all.iter().all(is_dense) {
            let shape = [&[places.len()], self.shape].concat();
            return Ok(typed!(self.element, E => pick_dense::<E>(shape, all, places))?.into());
        }
        let run =
            |&(at, row): &(u32, u32)| Run::Of(all[at as usize], row as usize..row as usize + 1);
        self.gather(&Vec::from_iter(places.iter().map(run)))
    }

    /// The runs, one after another. Samples that are stored in the other way are converted.
    pub fn gather(&self, runs: &[Run<'_>]) -> Result<Samples> {
        for run in runs {
            if let Run::Of(samples, _) = run {
                self.check(samples)?;
            }
        }
        let count = runs.iter().map(Run::len).try_fold(0, usize::checked_add);
        let count = count.ok_or_else(|| Error::bad("there are too many samples to count"))?;
        let shape = [&[count], self.shape].concat();
        typed!(self.element, E => match self.storage {
            Storage::Dense => dense::<E>(shape, runs).map(Samples::Dense),
            Storage::Sparse => sparse::<E>(shape, runs).map(Samples::Sparse),
        })
    }
}

fn pick_dense<E: Element>(
    shape: Vec<usize>,
    all: &[&Samples],
    places: &[(u32, u32)],
) -> Result<Tensor> {
    /// Rows lie far apart, so the processor is told of this many before they are copied.
    const AHEAD: usize = 12;
    let (mut values, width) = (Buffer::with_room(volume(&shape)?)?, volume(&shape[1..])?);
    let all = all.iter().map(|samples| samples.values::<E>()).collect::<Result<Vec<_>>>()?;
    let row = |&(at, row): &(u32, u32)| &all[at as usize][row as usize * width..][..width];
    if width == 1 {
        // A stride that is known to be 1 keeps the loop short, so many loads are under way at once.
        values.extend(places.iter().map(|&(at, row)| all[at as usize][row as usize]));
    } else {
        for (at, place) in places.iter().enumerate() {
            places.get(at + AHEAD).map(row).into_iter().for_each(prefetch_lines);
            values.extend_from_slice(row(place));
        }
    }
    Ok(Tensor::from_buffer(shape, values))
}

fn dense<E: Element>(shape: Vec<usize>, runs: &[Run<'_>]) -> Result<Tensor> {
    let (mut values, width) = (Buffer::<E>::with_room(volume(&shape)?)?, volume(&shape[1..])?);
    for run in runs {
        match run {
            Run::Zeros(count) => values.resize(values.len() + count * width, E::default()),
            Run::Of(Samples::Dense(from), range) => {
                values.extend_from_slice(&from.values()?[range.start * width..range.end * width]);
            }
            Run::Of(Samples::Sparse(from), range) => from.expand(range.clone(), &mut values)?,
        }
    }
    Ok(Tensor::from_buffer(shape, values))
}

fn sparse<E: Element>(shape: Vec<usize>, runs: &[Run<'_>]) -> Result<Sparse> {
    let mut offsets = with_room(shape[0].saturating_add(1))?;
    let (mut indices, mut values) = (Vec::new(), Vec::<E>::new());
    offsets.push(0);
    for run in runs {
        match run {
            Run::Zeros(count) => offsets.resize(offsets.len() + count, values.len()),
            Run::Of(Samples::Sparse(from), range) => {
                let entries = from.offsets[range.start]..from.offsets[range.end];
                let ends = &from.offsets[range.start + 1..range.end + 1];
                offsets.extend(ends.iter().map(|end| end - entries.start + values.len()));
                indices.extend_from_slice(&from.indices[entries.clone()]);
                values.extend_from_slice(&from.values()?[entries]);
            }
            Run::Of(Samples::Dense(from), range) => {
                from.compress(range.clone(), &mut offsets, &mut indices, &mut values);
            }
        }
    }
    Ok(Sparse { shape, offsets, indices, values: values.into() })
}
