//! `to_device`: the last step before the trainer.

use crate::error::{BoxError, Error};
use crate::pipeline::Pipeline;
use crate::pipeline::plan::Description;
use crate::stream::concurrency::Workers;
use crate::stream::threads::Threads;

/// # Devices
impl<T: Send + 'static> Pipeline<T> {
    /// Moves each batch to the trainer's device by `upload`, up to four batches ahead of the step.
    ///
    /// It runs on [one thread](Threads) that lasts as long as this pipeline or any epoch of it. The
    /// device can be that of any library; [`interop`](crate::interop) makes candle's and burn's tensors.
    /// An error, such as a full device, ends the stream and cannot be skipped.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let batches = sampler::sequential(4).batch(2).to_device("gpu 0", |batch, device| Ok((*device, batch)));
    /// assert_eq!(batches.blocking().last().unwrap()?, ("gpu 0", vec![2, 3]));
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn to_device<D, U, F>(self, device: D, upload: F) -> Pipeline<U>
    where
        D: Send + Sync + 'static,
        U: Send + 'static,
        F: Fn(T, &D) -> Result<U, BoxError> + Send + Sync + 'static,
    {
        let thread = Workers::from(Threads::new(1)).in_flight(2);
        // Memory on a device is dear, so the queue at the end must stay short, however quick the steps.
        let stage = Description { is_on_device: true, ..Description::new("to_device") };
        let upload = move |batch, _: &_, _: &_| {
            upload(batch, &device).map_err(|cause| Error::fatal(cause).into())
        };
        self.add_workers(stage, thread, upload).infallible()
    }
}
