//! A pipeline as burn's `DataLoader`.

use std::iter::Peekable;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use burn_core::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn_core::data::dataset::DatasetError;
use burn_core::tensor::Device;

use crate::error::{Error, Result};
use crate::pipeline::Pipeline;

type Load<T, O> = dyn Fn(Pipeline<T>, Device) -> Pipeline<O> + Send + Sync;

/// A loader for burn's trainer. Each pass over it is the next epoch of `batches`, continued by `load`.
///
/// `load` adds the stages that end on the device which the trainer has chosen. With several devices,
/// the trainer cuts `batches` into slices, and each passes over what lies before it. So let `batches`
/// be batches of indices, and fetch them in `load`.
///
/// Lengths, slices and progress count batches. Slices need a known [length](Pipeline::len), and burn
/// stops at the first error, so you may want [`skip_errors`](Pipeline::skip_errors). When burn goes
/// on from a checkpoint of its own, pass `batches.epoch(epochs_done)`.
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
/// assert_eq!(loader.num_items(), 4);
/// ```
pub fn loader<T: Send + 'static, O: Send + 'static>(
    batches: Pipeline<T>,
    load: impl Fn(Pipeline<T>, Device) -> Pipeline<O> + Send + Sync + 'static,
) -> Arc<dyn DataLoader<O>> {
    let epoch = batches.own_epoch();
    Loader::start(Ok(batches), Arc::new(load), None, epoch)
}

struct Loader<T, O> {
    batches: Result<Pipeline<T>, &'static str>,
    load: Arc<Load<T, O>>,
    device: Option<Device>,
    /// Made once, so that its threads last from epoch to epoch.
    loaded: OnceLock<Pipeline<O>>,
    next_epoch: AtomicU64,
    /// The known length, or else that of the first whole pass.
    len: AtomicUsize,
}

impl<T: Send + 'static, O: Send + 'static> Loader<T, O> {
    fn start(
        batches: Result<Pipeline<T>, &'static str>,
        load: Arc<Load<T, O>>,
        device: Option<Device>,
        epoch: u64,
    ) -> Arc<dyn DataLoader<O>> {
        let len = (batches.as_ref().ok().and_then(Pipeline::len).unwrap_or(0) as usize).into();
        Arc::new(Self {
            batches,
            load,
            device,
            loaded: OnceLock::new(),
            next_epoch: epoch.into(),
            len,
        })
    }

    fn batches(&self) -> Result<Pipeline<T>, &'static str> {
        self.batches.as_ref().map(Pipeline::fresh).map_err(|why| *why)
    }
}

impl<T: Send + 'static, O: Send + 'static> DataLoader<O> for Loader<T, O> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<O> + 'a> {
        let batches: Box<dyn Iterator<Item = Result<O>>> = match self.batches() {
            Ok(batches) => {
                let load = || (self.load)(batches, self.device.clone().unwrap_or_default());
                let epoch = self.next_epoch.fetch_add(1, Relaxed);
                Box::new(self.loaded.get_or_init(load).epoch(epoch).blocking())
            }
            Err(why) => Box::new(std::iter::once(Err(Error::setup(why)))),
        };
        Box::new(Pass { batches: batches.peekable(), given: 0, has_more: true, len: &self.len })
    }

    fn num_items(&self) -> usize {
        self.len.load(Relaxed)
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        let epoch = self.next_epoch.load(Relaxed);
        Self::start(self.batches(), self.load.clone(), Some(device.clone()), epoch)
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        let slice = self.batches().and_then(|batches| match batches.len() {
            Some(_) => Ok(batches.skip(start as u64).take(end.saturating_sub(start) as u64)),
            None => Err("the loader cannot be cut into slices, since its length is not known"),
        });
        Self::start(slice, self.load.clone(), self.device.clone(), self.next_epoch.load(Relaxed))
    }
}

struct Pass<'a, O> {
    batches: Peekable<Box<dyn Iterator<Item = Result<O>>>>,
    given: usize,
    has_more: bool,
    len: &'a AtomicUsize,
}

impl<O> Iterator for Pass<'_, O> {
    type Item = Result<O, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.batches.next()?;
        self.given += usize::from(batch.is_ok());
        // The trainer applies gradients that it has gathered when the progress says that all is done.
        self.has_more = self.batches.peek().is_some();
        if !self.has_more && batch.is_ok() && self.len.load(Relaxed) == 0 {
            self.len.store(self.given, Relaxed);
        }
        Some(batch.map_err(DatasetError::new))
    }
}

impl<O> DataLoaderIterator<O> for Pass<'_, O> {
    fn progress(&self) -> Progress {
        let total =
            if self.has_more { self.len.load(Relaxed).max(self.given + 1) } else { self.given };
        Progress::new(self.given, total, Some("batches".into()))
    }
}
