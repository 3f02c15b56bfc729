//! `scan`: a map with state that checkpoints keep.

use std::convert::{Infallible, identity};
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::BoxError;
use crate::pipeline::Pipeline;
use crate::pipeline::operators::each::Each;
use crate::pipeline::plan::Description;
use crate::pipeline::run::mark::Marked;
use crate::stats::counters::Stopwatch;

impl<T: Send + 'static> Pipeline<T> {
    /// Maps each item with a state that starts as `initial` and is saved in checkpoints.
    ///
    /// The state is cloned for every item, so keep it small. Each pass of a later `repeat` starts
    /// from `initial` again. It is saved as JSON, which has no NaN or infinity: those fail the
    /// checkpoint. The last state is dropped, so gather
    /// items with [`window`](Self::window), which also gives what is left at the end.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let totals = sampler::sequential(4).scan(0, |total, n| {
    ///     *total += n;
    ///     *total
    /// });
    /// assert_eq!(totals.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 3, 6]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn scan<S, U, F>(self, initial: S, f: F) -> Pipeline<U>
    where
        S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        U: Send + 'static,
        F: Fn(&mut S, T) -> U + Send + Sync + 'static,
    {
        self.try_scan(initial, move |state, item| Ok::<U, Infallible>(f(state, item)))
    }

    /// [`scan`](Self::scan) that makes a bad record of an error. What `f` did to the state stays.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let totals = Pipeline::from_vec(vec!["1", "x", "3"]).try_scan(0, |total, text| {
    ///     *total += text.parse::<u32>()?;
    ///     Ok::<_, BoxError>(*total)
    /// });
    /// assert_eq!(Vec::from_iter(totals.blocking().map(Result::ok)), [Some(1), None, Some(4)]);
    /// ```
    pub fn try_scan<S, U, E, F>(self, initial: S, f: F) -> Pipeline<U>
    where
        S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static,
        U: Send + 'static,
        E: Into<BoxError>,
        F: Fn(&mut S, T) -> Result<U, E> + Send + Sync + 'static,
    {
        let f = Arc::new(f);
        self.then(Description::ordered("scan", ""), identity, move |start| {
            let mut state = start.take_state()?.unwrap_or_else(|| initial.clone());
            let (f, handle, mut watch) = (f.clone(), start.handle.clone(), Stopwatch::default());
            Ok(Each::new(start, move |item: Marked<T>| {
                let item = handle.apply(item, |value, _| {
                    watch.time(handle.counters(), || f(&mut state, value)).map_err(Into::into)
                })?;
                let mark = item.mark.with_state(state.clone());
                Ok(Some(Marked { mark, ..item }))
            }))
        })
    }
}
