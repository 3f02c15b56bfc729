//! `scan`: a map with state that checkpoints keep.

use std::convert::identity;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::each::Each;
use crate::pipeline::Pipeline;
use crate::pipeline::mark::Marked;
use crate::pipeline::plan::Stage;
use crate::stats::counters::Stopwatch;

impl<T: Send + 'static> Pipeline<T> {
    /// Maps each item with a state that starts as `initial` and is saved in checkpoints.
    ///
    /// The state is cloned for every item, so keep it small. Each pass of a later `repeat` starts
    /// from `initial` again. It is saved as JSON, which has no NaN or infinity: those fail the
    /// checkpoint, or in an `Option` come back as `None`.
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
        let f = Arc::new(f);
        self.then(Stage::ordered("scan", ""), identity, move |start| {
            let mut state = start.take_state()?.unwrap_or_else(|| initial.clone());
            let (f, site, mut watch) = (f.clone(), start.site.clone(), Stopwatch::default());
            Ok(Each::new(start, move |item: Marked<T>| {
                let item = site.apply(item, |value, _| {
                    Ok(watch.time(site.counters(), || f(&mut state, value)))
                })?;
                let mark = item.mark.with_state(state.clone());
                Ok(Some(Marked { mark, ..item }))
            }))
        })
    }
}
