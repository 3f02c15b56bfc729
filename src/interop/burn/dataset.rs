//! burn's datasets as ours.

use std::marker::PhantomData;
use std::sync::Arc;

use burn_core::data::dataset::Dataset as BurnDataset;

use crate::error::{BoxError, catch_panic};
use crate::pipeline::dataset::{Access, Dataset, out_of_range};
use crate::reader::on_thread;

/// Any dataset of burn's as a [`Dataset`], which is read on blocking threads. Clones share it.
///
/// ```
/// use batchline::interop::burn::{self, burn_core::data::dataset::InMemDataset};
/// use batchline::prelude::*;
///
/// let letters = burn::dataset(InMemDataset::new(vec!['a', 'b', 'c']));
/// let picked = sampler::sequential(vec![2, 0]).fetch(letters, Auto);
/// assert_eq!(picked.blocking().collect::<Result<String, _>>()?, "ca");
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn dataset<I, E, D>(dataset: D) -> impl Dataset<Item = I> + Clone
where
    I: Send + 'static,
    E: std::error::Error + Send + Sync + 'static,
    D: BurnDataset<I, E> + 'static,
{
    Arc::new(Adapted { len: dataset.len(), inner: Arc::new(dataset), of: PhantomData })
}

struct Adapted<D, I, E> {
    inner: Arc<D>,
    len: usize,
    of: PhantomData<fn() -> (I, E)>,
}

impl<D, I, E> Dataset for Adapted<D, I, E>
where
    I: Send + 'static,
    E: std::error::Error + Send + Sync + 'static,
    D: BurnDataset<I, E> + 'static,
{
    type Item = I;

    fn len(&self) -> usize {
        self.len
    }

    async fn get(&self, index: usize) -> Result<I, BoxError> {
        self.get_many(&[index]).await.remove(0)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<I, BoxError>> {
        let (inner, len) = (self.inner.clone(), self.len);
        let load = move |indices: &[usize], items: &mut Vec<Result<I, BoxError>>| {
            let in_bulk = indices.len() > 1 && indices.iter().all(|&index| index < len);
            let all = in_bulk.then(|| catch_panic(|| inner.get_many(indices.to_vec())));
            if let Some(Ok(Ok(all))) = all
                && all.len() == indices.len()
            {
                items.extend(all.into_iter().map(Ok));
                return Ok(());
            }
            // A bulk read fails as a whole, and does not say for which sample.
            for &index in indices {
                if index >= len {
                    return Err(out_of_range(index, len));
                }
                items.push(inner.get(index).map_err(Into::into));
            }
            Ok(())
        };
        on_thread(indices, load).await
    }

    fn access(&self) -> Access {
        // Many of them decode as they read, so their samples can be large.
        Access::Bulk(4)
    }
}
