//! A pipeline as burn's `DataLoader`.

use std::iter::Peekable;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use burn_core::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn_core::data::dataset::DatasetError;
use burn_core::tensor::Device;

use super::slices::Batches;
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::system::sync::lock;

type Load<T, O> = dyn Fn(Pipeline<T>, Device) -> Pipeline<O> + Send + Sync;

/// A slice is cut when it is first used, since only then are the other devices' slices known.
type Lazy<T> = LazyLock<Sliced<T>, Box<dyn FnOnce() -> Sliced<T> + Send>>;
type Sliced<T> = Result<Batches<T>, &'static str>;

/// A loader for burn's trainer. Each pass over it is the next epoch of `batches`, continued by `load`.
///
/// `load` adds the stages that end on the device which the trainer has chosen. Let `batches` be
/// batches of indices, and fetch them in `load`, so that each device reads only its own samples.
///
/// Lengths, slices and progress count samples, as burn's own loaders do. If the size of a batch is
/// not fixed, each batch counts as one item. Slices need a known [length](Pipeline::len).
///
/// On several devices, all take the same number of steps, as burn's `ddp` strategy needs. If
/// `batches` ends with [`batch`](Pipeline::batch) on indices, the devices share the samples, each
/// once. Any other pipeline is shared in whole outputs, and a device that would have one too few
/// repeats one of another's.
///
/// burn stops at the first error, so you may want [`skip_errors`](Pipeline::skip_errors). When burn
/// goes on from a checkpoint of its own, pass `batches.epoch(epochs_done)`.
///
/// ```
/// use batchline::interop::burn;
/// use batchline::prelude::*;
///
/// let samples = dataset::from_vec(vec![0.5f32; 100]);
/// let loader = burn::loader(sampler::random(100).batch(32), move |batches, device| {
///     batches.fetch(samples.clone(), Auto).to_device(device, |batch, device| {
///         let batch: burn::burn_core::tensor::Tensor<1> = burn::tensor(batch, device)?;
///         Ok(batch)
///     })
/// });
/// assert_eq!(loader.num_items(), 100);
/// ```
pub fn loader<T: Send + 'static, O: Send + 'static>(
    batches: Pipeline<T>,
    load: impl Fn(Pipeline<T>, Device) -> Pipeline<O> + Send + Sync + 'static,
) -> Arc<dyn DataLoader<O>> {
    let epoch = batches.settings.epoch();
    Loader::start(lazy(|| Ok(Batches::new(batches))), Arc::new(load), None, epoch)
}

fn lazy<T>(make: impl FnOnce() -> Sliced<T> + Send + 'static) -> Arc<Lazy<T>> {
    Arc::new(LazyLock::new(Box::new(make)))
}

struct Loader<T, O> {
    batches: Arc<Lazy<T>>,
    load: Arc<Load<T, O>>,
    device: Option<Device>,
    /// Made once, so that its threads last from epoch to epoch.
    loaded: OnceLock<Pipeline<O>>,
    next_epoch: AtomicU64,
    /// The items of the first whole pass, for a pipeline of unknown length.
    learnt: AtomicUsize,
    /// The latest slices, each of which starts where the one before ends.
    slices: Mutex<Arc<Mutex<Vec<Range<usize>>>>>,
}

impl<T: Send + 'static, O: Send + 'static> Loader<T, O> {
    fn start(
        batches: Arc<Lazy<T>>,
        load: Arc<Load<T, O>>,
        device: Option<Device>,
        epoch: u64,
    ) -> Arc<dyn DataLoader<O>> {
        Arc::new(Self {
            batches,
            load,
            device,
            loaded: OnceLock::new(),
            next_epoch: epoch.into(),
            learnt: 0.into(),
            slices: Mutex::default(),
        })
    }
}

impl<T: Send + 'static, O: Send + 'static> DataLoader<O> for Loader<T, O> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<O> + 'a> {
        let (batches, size): (Box<dyn Iterator<Item = Result<O>>>, _) = match &**self.batches {
            Ok(Batches { pipeline, items }) => {
                let load =
                    || (self.load)(pipeline.fresh(), self.device.clone().unwrap_or_default());
                let (loaded, epoch) =
                    (self.loaded.get_or_init(load), self.next_epoch.fetch_add(1, Relaxed));
                // Single samples are batched in `load`.
                let size = if items.size > 1 { items.size } else { loaded.items().size };
                (Box::new(loaded.epoch(epoch).blocking()), size)
            }
            Err(why) => (Box::new(std::iter::once(Err(Error::setup(*why)))), 1),
        };
        let (batches, total, learnt) = (batches.peekable(), self.num_items(), &self.learnt);
        Box::new(Pass { batches, size, given: 0, total, has_more: true, learnt })
    }

    fn num_items(&self) -> usize {
        let known = self.batches.as_ref().as_ref().ok().and_then(|batches| batches.items.count);
        known.unwrap_or(self.learnt.load(Relaxed))
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        let epoch = self.next_epoch.load(Relaxed);
        Self::start(self.batches.clone(), self.load.clone(), Some(device.clone()), epoch)
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        let mut latest = lock(&self.slices);
        if lock(&latest).last().is_none_or(|last| last.end != start || start >= self.num_items()) {
            *latest = Arc::default();
        }
        let (whole, slices, at) = (self.batches.clone(), latest.clone(), lock(&latest).len());
        lock(&slices).push(start..end);
        let slice = lazy(move || {
            let whole = whole.as_ref().as_ref().map_err(|why| *why)?;
            let slices = lock(&slices).clone();
            whole.slice(&slices, at)
        });
        Self::start(slice, self.load.clone(), self.device.clone(), self.next_epoch.load(Relaxed))
    }
}

struct Pass<'a, O> {
    batches: Peekable<Box<dyn Iterator<Item = Result<O>>>>,
    /// The items in a full batch.
    size: usize,
    given: usize,
    /// It is 0 if it is not known.
    total: usize,
    has_more: bool,
    learnt: &'a AtomicUsize,
}

impl<O> Iterator for Pass<'_, O> {
    type Item = Result<O, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.batches.next()?;
        self.given += if batch.is_ok() { self.size } else { 0 };
        // The trainer applies gradients that it has gathered when the progress says that all is done.
        self.has_more = self.batches.peek().is_some();
        if !self.has_more && batch.is_ok() && self.total == 0 {
            self.learnt.store(self.given, Relaxed);
        }
        Some(batch.map_err(DatasetError::new))
    }
}

impl<O> DataLoaderIterator<O> for Pass<'_, O> {
    fn progress(&self) -> Progress {
        let (given, total) = match (self.has_more, self.total) {
            (true, 0) => (self.given, self.given + self.size),
            (false, 0) => (self.given, self.given),
            (true, total) => (self.given.min(total - 1), total),
            (false, total) => (total, total),
        };
        Progress::new(given, total, Some("items".into()))
    }
}
