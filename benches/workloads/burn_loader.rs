//! burn's own `DataLoader`, as a peer.

use burn_core::data::dataloader::DataLoaderBuilder;
use burn_core::data::dataloader::batcher::Batcher;
use burn_core::data::dataset::{Dataset, DatasetError};
use burn_core::tensor::Device;

struct Samples<F>(usize, F);

impl<I, F: Fn(usize) -> Result<I, DatasetError> + Send + Sync> Dataset<I> for Samples<F> {
    fn get(&self, index: usize) -> Result<I, DatasetError> {
        (self.1)(index)
    }

    fn len(&self) -> usize {
        self.0
    }
}

struct Collate<F>(F);

impl<I, O, F: Fn(Vec<I>) -> O + Send + Sync> Batcher<I, O> for Collate<F> {
    fn batch(&self, items: Vec<I>, _: &Device) -> O {
        (self.0)(items)
    }
}

/// Shuffled batches of `len` samples, epoch after epoch.
pub fn batches<I, O>(
    (len, size, workers): (usize, usize, usize),
    get: impl Fn(usize) -> Result<I, DatasetError> + Send + Sync + 'static,
    collate: impl Fn(Vec<I>) -> O + Send + Sync + 'static,
) -> impl Iterator<Item = Result<O, DatasetError>>
where
    I: Send + Sync + Clone + std::fmt::Debug + 'static,
    O: Send + Clone + std::fmt::Debug + 'static,
{
    let builder =
        DataLoaderBuilder::new(Collate(collate)).batch_size(size).shuffle(0).num_workers(workers);
    // Its iterators borrow it, and the process ends with the measurement.
    let loader = &*Box::leak(Box::new(builder.build(Samples(len, get))));
    std::iter::repeat_with(move || loader.iter()).flatten()
}
