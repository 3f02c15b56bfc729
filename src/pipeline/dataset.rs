//! Data that is read by index.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use crate::error::{BoxError, Error};
use crate::stats::left_out::LeftOut;
use crate::system::pages::move_into_huge_pages;
use crate::system::processor::prefetch_line;

/// A collection that is read by index, through [`fetch`](crate::Pipeline::fetch).
///
/// An error is one bad record, unless it is an [`Error::fatal`].
///
/// ```
/// use batchline::prelude::*;
///
/// struct Squares;
///
/// impl Dataset for Squares {
///     type Item = usize;
///
///     fn len(&self) -> usize {
///         4
///     }
///
///     async fn get(&self, index: usize) -> Result<usize, BoxError> {
///         Ok(index * index)
///     }
/// }
///
/// let squares = sampler::sequential(Squares.len()).fetch(Squares, 8);
/// assert_eq!(squares.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 4, 9]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub trait Dataset: Send + Sync + 'static {
    /// One sample.
    type Item: Send + 'static;

    /// The number of samples. It must not change while a pipeline reads them.
    fn len(&self) -> usize;

    /// Reads one sample; `index` is below `len`. This runs on the async runtime, so leave decoding
    /// to a `par_map`, and do blocking I/O through `tokio::fs` or `spawn_blocking`.
    fn get(&self, index: usize) -> impl Future<Output = Result<Self::Item, BoxError>> + Send;

    /// Reads several samples, and gives one result for each index, in order.
    ///
    /// Override it, and [`access`](Self::access), when one request can serve many indices.
    fn get_many(
        &self,
        indices: &[usize],
    ) -> impl Future<Output = Vec<Result<Self::Item, BoxError>>> + Send {
        async move {
            let mut items = Vec::with_capacity(indices.len());
            for &index in indices {
                // A panic takes the place of its own sample, so that those before it still come out.
                match AssertUnwindSafe(async { self.get(index).await }).catch_unwind().await {
                    Ok(item) => items.push(item),
                    Err(panic) => {
                        items.push(Err(Error::panic(panic).into()));
                        items.resize_with(indices.len(), || Err("an earlier read panicked".into()));
                        break;
                    }
                }
            }
            items
        }
    }

    /// How `fetch` should read.
    fn access(&self) -> Access {
        Access::Single
    }

    /// Describes the data, such as its files and their sizes. A resume is refused if it differs.
    fn identity(&self) -> String {
        String::new()
    }

    /// The files beside the data that are not read, which [`stats`](crate::Pipeline::stats) shows.
    fn left_out(&self) -> &[LeftOut] {
        &[]
    }

    /// Whether there are no samples.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// How a [`Dataset`] is best read. It never changes what a pipeline puts out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Each read waits, and takes one index.
    Single,
    /// Each read waits, and takes up to this many indices.
    Bulk(usize),
    /// Reads are quick and never wait, so they are made in bulk with no task at all.
    InMemory,
}

impl<D: Dataset> Dataset for Arc<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        D::len(self)
    }

    fn get(&self, index: usize) -> impl Future<Output = Result<D::Item, BoxError>> + Send {
        D::get(self, index)
    }

    fn get_many(
        &self,
        indices: &[usize],
    ) -> impl Future<Output = Vec<Result<D::Item, BoxError>>> + Send {
        D::get_many(self, indices)
    }

    fn access(&self) -> Access {
        D::access(self)
    }

    fn identity(&self) -> String {
        D::identity(self)
    }

    fn left_out(&self) -> &[LeftOut] {
        D::left_out(self)
    }
}

/// A dataset of items in memory, which are cloned as they are read. Clones of it share the items.
///
/// On Linux, 32 MiB or more are first moved into huge pages, which takes about a second for 2 GB.
///
/// ```
/// use batchline::prelude::*;
///
/// let letters = dataset::from_vec(vec!['a', 'b', 'c']);
/// let picked = sampler::sequential(vec![2, 0]).fetch(letters, Auto);
/// assert_eq!(picked.blocking().collect::<Result<String, _>>()?, "ca");
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn from_vec<T: Clone + Send + Sync + 'static>(items: Vec<T>) -> InMemory<T> {
    InMemory(Arc::new(move_into_huge_pages(items)))
}

/// The dataset of [`from_vec`].
// `Vec` itself is no dataset, because our `get` would then hide the slice's from users.
#[derive(Clone, Debug)]
pub struct InMemory<T>(Arc<Vec<T>>);

impl<T: Clone> InMemory<T> {
    #[inline]
    fn item(&self, index: usize) -> Result<T, BoxError> {
        self.0.as_slice().get(index).cloned().ok_or_else(|| out_of_range(index, self.0.len()))
    }
}

impl<T: Clone + Send + Sync + 'static> Dataset for InMemory<T> {
    type Item = T;

    fn len(&self) -> usize {
        self.0.len()
    }

    async fn get(&self, index: usize) -> Result<T, BoxError> {
        self.item(index)
    }

    async fn get_many(&self, indices: &[usize]) -> Vec<Result<T, BoxError>> {
        const AHEAD: usize = 16;
        let items = self.0.as_slice();
        let soon =
            |at: usize| indices.get(at).and_then(|&index| items.get(index)).map(prefetch_line);
        (0..AHEAD).for_each(|at| _ = soon(at));
        let each = indices.iter().enumerate().map(|(at, &index)| {
            soon(at + AHEAD);
            self.item(index)
        });
        each.collect()
    }

    fn access(&self) -> Access {
        Access::InMemory
    }
}

/// A dataset of `len` samples that an async closure reads.
///
/// ```
/// use batchline::prelude::*;
///
/// let names = dataset::from_fn(2, async |index| Ok::<_, BoxError>(format!("{index:02}.jpg")));
/// let names = sampler::sequential(2).fetch(names, 16);
/// assert_eq!(names.blocking().collect::<Result<Vec<_>, _>>()?, ["00.jpg", "01.jpg"]);
/// # Ok::<(), batchline::Error>(())
/// ```
pub fn from_fn<T, E, Fut, F>(len: usize, get: F) -> FromFn<F>
where
    F: Fn(usize) -> Fut,
    Fut: Future<Output = Result<T, E>>,
{
    FromFn { len, get }
}

/// The dataset of [`from_fn`].
#[derive(Clone, Debug)]
pub struct FromFn<F> {
    len: usize,
    get: F,
}

impl<T, E, Fut, F> Dataset for FromFn<F>
where
    T: Send + 'static,
    E: Into<BoxError>,
    F: Fn(usize) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<T, E>> + Send,
{
    type Item = T;

    fn len(&self) -> usize {
        self.len
    }

    async fn get(&self, index: usize) -> Result<T, BoxError> {
        (self.get)(index).await.map_err(Into::into)
    }
}

/// An index past the end is a mistake in the program, so it cannot be skipped as a bad record.
#[cold]
pub(crate) fn out_of_range(index: usize, len: usize) -> BoxError {
    Error::setup(format!("index {index} is out of range for {len} samples")).into()
}
