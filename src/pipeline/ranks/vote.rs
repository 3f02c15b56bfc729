//! Ending all ranks at one step, through the trainer's own collective.

use crate::error::Result;
use crate::pipeline::Pipeline;

impl<T: Send + 'static> Pipeline<T> {
    /// The next item, if every rank has one. It is how [`Lanes::voted`](crate::Lanes::voted) is read.
    ///
    /// `all` is told whether this rank has an item, and returns whether all have: an all-reduce by
    /// minimum in your own framework. It is called once for each step and once at the end, a
    /// failure included, so that no rank is left waiting. A bad record comes with no vote.
    ///
    /// An item that loses the vote is counted as dropped, and the checkpoint stays before it.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// # #[tokio::main] async fn main() -> batchline::Result<()> {
    /// let mut items = sampler::sequential(3).lanes(Lanes::voted(2)).replica(Replica::new(0, 2)?);
    /// assert_eq!(items.next_by_vote(async |mine| mine).await.unwrap()?, 0);
    /// // The other rank has no second item.
    /// assert!(items.next_by_vote(async |_| false).await.is_none());
    /// # Ok(()) }
    /// ```
    pub async fn next_by_vote(&mut self, all: impl AsyncFnOnce(bool) -> bool) -> Option<Result<T>> {
        if futures::stream::FusedStream::is_terminated(self) {
            return None;
        }
        self.settings.votes = true;
        let before = self.progress.as_ref().map(|progress| progress.delivery.clone());
        match self.next().await {
            Some(Ok(item)) => {
                if all(true).await {
                    return Some(Ok(item));
                }
                self.progress.as_mut()?.take_back(before.unwrap_or_default());
                None
            }
            Some(Err(bad)) if !bad.is_fatal() => Some(Err(bad)),
            end => {
                all(false).await;
                end
            }
        }
    }
}
