//! A pipeline of items that are already in memory.

use crate::pipeline::{Pipeline, dataset};
use crate::sampler;
use crate::stream::concurrency::Auto;

impl<T: Clone + Send + Sync + 'static> Pipeline<T> {
    /// Clones of these items, in order. It is short for a [`sequential`](sampler::sequential)
    /// sampler that fetches from [`dataset::from_vec`].
    pub fn from_vec(items: Vec<T>) -> Self {
        sampler::sequential(items.len()).fetch(dataset::from_vec(items), Auto)
    }
}
