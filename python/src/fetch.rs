//! From indices to samples, for any dataset.

use std::sync::Arc;

use batchline::{Auto, Dataset, Pipeline, Step};

use crate::call::Calling;
use crate::item::Item;

/// A dataset whose type is forgotten.
pub trait Fetch: Send + Sync {
    fn len(&self) -> usize;

    fn items(&self, indices: Pipeline<usize>) -> Pipeline<Item>;

    fn steps(&self, indices: Pipeline<Step<usize>>) -> Pipeline<Step<Item>>;
}

struct Native<D: Dataset> {
    dataset: Arc<D>,
    convert: fn(D::Item) -> Item,
}

pub fn native<D: Dataset<Item: Clone>>(dataset: D, convert: fn(D::Item) -> Item) -> Arc<dyn Fetch> {
    Arc::new(Native { dataset: Arc::new(dataset), convert })
}

impl<D: Dataset<Item: Clone>> Fetch for Native<D> {
    fn len(&self) -> usize {
        self.dataset.len()
    }

    fn items(&self, indices: Pipeline<usize>) -> Pipeline<Item> {
        indices.fetch(self.dataset.clone(), Auto).map(self.convert).named("records")
    }

    fn steps(&self, indices: Pipeline<Step<usize>>) -> Pipeline<Step<Item>> {
        let convert = self.convert;
        indices
            .fetch(self.dataset.clone(), Auto)
            .map(move |step| step.map(convert))
            .named("records")
    }
}

/// A Python dataset of this length.
pub struct Getter(pub usize, pub Calling);

impl Fetch for Getter {
    fn len(&self) -> usize {
        self.0
    }

    fn items(&self, indices: Pipeline<usize>) -> Pipeline<Item> {
        self.1.clone().on_items(indices).named("dataset")
    }

    fn steps(&self, indices: Pipeline<Step<usize>>) -> Pipeline<Step<Item>> {
        self.1.clone().on_indices(indices, self.0).named("dataset")
    }
}

/// So many samples, each of which is its own index.
pub struct Range(pub usize);

impl Fetch for Range {
    fn len(&self) -> usize {
        self.0
    }

    fn items(&self, indices: Pipeline<usize>) -> Pipeline<Item> {
        indices.map(Item::from).named("dataset")
    }

    fn steps(&self, indices: Pipeline<Step<usize>>) -> Pipeline<Step<Item>> {
        indices.map(|step| step.map(Item::from)).named("dataset")
    }
}
