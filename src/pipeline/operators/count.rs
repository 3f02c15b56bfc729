//! Stages that count the items that pass.

use std::convert::identity;
use std::task::{Context, Poll, ready};

use crate::error::{Error, ErrorKind};
use crate::pipeline::Pipeline;
use crate::pipeline::operators::each::Each;
use crate::pipeline::operators::endless::{Drops, FEW};
use crate::pipeline::plan::sharing::Pace;
use crate::pipeline::plan::{Description, Length};
use crate::pipeline::run::mark::{Layer, Marked, Skipped};
use crate::stream::flow::{Flow, Operator, Polled};

/// # Counting
///
/// A bad record counts as an item, so put [`skip_errors`](Self::skip_errors) first to count only
/// good ones. After a resume, counts go on where they were.
impl<T: Send + 'static> Pipeline<T> {
    /// Ends after `n` items.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let steps = sampler::sequential(3).repeat().skip(1).take(4).enumerate();
    /// assert_eq!(steps.blocking().collect::<Result<Vec<_>, _>>()?, [(0, 1), (1, 2), (2, 0), (3, 1)]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn take(self, n: u64) -> Self {
        self.then(
            Description::ordered("take", "").paced(Pace::Even),
            move |length| length.min(Length::Exactly(n)),
            move |start| Ok(Take { limit: n, taken: start.take_count()?, layer: Layer::default() }),
        )
    }

    /// Reads and drops the first `n` items.
    pub fn skip(self, n: u64) -> Self {
        self.then(
            Description::ordered("skip", n).paced(Pace::Even),
            move |length| length.map(|len| Some(len.saturating_sub(n))),
            move |start| {
                // Any position but the start is that of an item that came after the first `n`.
                let (mut left, handle) =
                    (if start.position.is_empty() { n } else { 0 }, start.handle.clone());
                Ok(Each::new(start, move |item: Marked<T>| {
                    let Some(after) = left.checked_sub(1) else { return Ok(Some(item)) };
                    left = after;
                    handle.counters().dropped.add(1);
                    Ok(None)
                }))
            },
        )
    }

    /// Numbers the items from 0.
    pub fn enumerate(self) -> Pipeline<(u64, T)> {
        self.then(Description::ordered("enumerate", "").paced(Pace::Even), identity, |start| {
            let (mut next, mut layer) = (start.take_count()?, Layer::default());
            Ok(Each::new(start, move |Marked { value, mut mark, trace, extra }: Marked<T>| {
                let value = value.map(|value| (next, value));
                next += 1;
                layer.counting(&mut mark, next);
                Ok(Some(Marked { value, mark, trace, extra }))
            }))
        })
    }

    /// Drops up to `budget` bad records, and counts them in the [`stats`](Self::stats). One more
    /// ends the stream with an error that quotes it.
    ///
    /// Before a `repeat` or `epochs` the budget holds for each pass, and after it for the whole run.
    /// After a `repeat`, 10,000 bad records in a row that cover a whole pass also end the stream.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut numbers = Pipeline::from_vec(vec!["1", "x", "3"]).try_map(str::parse::<u8>).skip_errors(5).blocking();
    /// assert_eq!(numbers.by_ref().collect::<Result<Vec<_>, _>>()?, [1, 3]);
    /// assert_eq!(numbers.stats().stage("skip_errors").unwrap().skipped(), 1);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn skip_errors(self, budget: u64) -> Self {
        self.then(
            Description::tagged("skip_errors", "").paced(Pace::Skips),
            identity,
            move |start| {
                let mut skipped = start.take_state()?.map_or(0, |Skipped { skipped }| skipped);
                let mut layer = Layer::spelled(Skipped::state);
                let (handle, mut drops) = (start.handle.clone(), Drops::new(start, FEW));
                handle.counters().skipped.add(skipped);
                Ok(Each::new(start, move |mut item: Marked<T>| match item.value {
                    Ok(_) => {
                        drops.reset();
                        layer.steady(&mut item.mark, skipped);
                        Ok(Some(item))
                    }
                    Err(bad) if skipped < budget => {
                        if let Err(nothing) = drops.add(&item.trace, &handle) {
                            return Err(
                                Error::setup(bad).context(format_args!("{nothing}; the last"))
                            );
                        }
                        skipped += 1;
                        handle.counters().skipped.add(1);
                        Ok(None)
                    }
                    Err(last) => Err(Error::new(ErrorKind::TooManyErrors, last).context(
                        format_args!("more bad records than the budget of {budget}; the last"),
                    )),
                }))
            },
        )
    }
}

struct Take {
    limit: u64,
    taken: u64,
    layer: Layer,
}

impl<T> Operator<Marked<T>> for Take {
    type Out = Marked<T>;

    #[inline]
    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<T>>,
        cx: &mut Context<'_>,
    ) -> Polled<Marked<T>> {
        if self.taken >= self.limit {
            return Poll::Ready(None);
        }
        Poll::Ready(ready!(input.poll_item(cx)?).map(|mut item| {
            self.taken += 1;
            self.layer.counting(&mut item.mark, self.taken);
            Ok(item)
        }))
    }
}
