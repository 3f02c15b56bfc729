//! Bridges to other crates.
//!
//! Each of these re-exports the crate that it is for, whose types appear nowhere else. A module stays
//! on that crate's present major version, and a later one gets a feature and a module of its own.
//! Each needs the feature of its name, and `object_store` needs `http`.
//!
//! Anything that becomes a [`Tensor`](crate::data::Tensor) becomes an array or a tensor here: a `Vec`
//! of numbers or of labels, a batch of images, and the parts of a padded or packed batch.

#[cfg(feature = "burn")]
pub mod burn;
#[cfg(feature = "candle")]
pub mod candle;
#[cfg(feature = "ndarray")]
pub mod ndarray;

/// Refuses a batch that has another number of axes than the user's type.
#[cfg(any(feature = "burn", feature = "ndarray"))]
fn check_axes(batch: &crate::data::Tensor, wanted: Option<usize>) -> crate::Result<()> {
    match (batch.shape(), wanted) {
        (shape, Some(wanted)) if shape.len() != wanted => Err(crate::Error::setup(format!(
            "the batch has the shape {shape:?}, and the type that it is to become has {wanted} axes"
        ))),
        _ => Ok(()),
    }
}

#[cfg(feature = "arrow")]
pub mod arrow {
    //! Tables as Arrow's own record batches.

    pub use arrow_array;

    /// The columns that were read, in the file's order and with no copy, and then those of Hive's folders.
    pub fn record_batch(table: crate::reader::Table) -> arrow_array::RecordBatch {
        table.batch
    }
}

#[cfg(feature = "http")]
pub mod object_store {
    //! Stores of the `object_store` crate.

    use std::sync::Arc;

    pub use ::object_store;

    use crate::storage::Store;
    use crate::storage::remote::objects::Objects;

    /// A store that you have built, for [`Remote::store`](crate::storage::Remote::store), such as
    /// one with a provider of credentials. Turn its own timeouts off, since ours apply. Leave it a
    /// few retries, since only they can take up a long listing at the page that failed.
    pub fn store(store: Arc<dyn ::object_store::ObjectStore>) -> impl Store {
        Objects(store)
    }
}
