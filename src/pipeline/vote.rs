//! Reading a pipeline whose ranks agree on each step by a vote.

use std::future::poll_fn;

use futures::stream::FusedStream;

use crate::error::{BoxError, Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::progress::{Delivery, Progress};
use crate::pipeline::ranks::tally::{Ballot, Has, Tally};
use crate::pipeline::run::{Marked, Opening};

pub(crate) async fn next_voted<T: Send + 'static, E: Into<BoxError>>(
    pipeline: &mut Pipeline<T>,
    sum: impl AsyncFnOnce(&mut [u64]) -> Result<(), E>,
) -> Option<Result<T>> {
    let held = match hold(pipeline, true).await {
        Ok(held) => held,
        Err(with_no_vote) => return with_no_vote,
    };
    let mut counts = held.ballot.counts();
    let summed =
        sum(&mut counts).await.map_err(|cause| Error::fatal(cause).context("the vote has failed"));
    let tally = summed.and_then(|()| held.ballot.tally(&counts));
    settle(pipeline, held, tally)
}

pub(crate) async fn next_by_vote<T: Send + 'static>(
    pipeline: &mut Pipeline<T>,
    all: impl AsyncFnOnce(bool) -> bool + Clone,
) -> Option<Result<T>> {
    let run = pipeline.run();
    let mut steps = run.nodes.iter().flat_map(|node| &node.stage.ranks.distribution);
    let goes_on = steps.any(|steps| !steps.is_uneven) || (run.can_fill && run.order >= 3);
    let held = match hold(pipeline, goes_on).await {
        Ok(held) => held,
        Err(with_no_vote) => return with_no_vote,
    };
    let tally = held.ballot.tally_by(all, goes_on).await;
    settle(pipeline, held, Ok(tally))
}

/// What a rank holds during a vote.
struct Held<T> {
    ballot: Ballot,
    /// An item or a filler, or why there is none.
    value: Result<T>,
    /// What the consumer has had once it has that.
    after: Delivery,
    /// The rows of a filler.
    fillers: usize,
}

/// This rank's next item, or after its last a filler if `fills`. An `Err` is to be returned with no vote.
async fn hold<T: Send + 'static>(
    pipeline: &mut Pipeline<T>,
    fills: bool,
) -> Result<Held<T>, Option<Result<T>>> {
    if pipeline.is_terminated() {
        return Err(None);
    }
    pipeline.settings.votes = true;
    if let Some(progress) = &mut pipeline.progress {
        if progress.vote.is_open {
            let dropped = "a call was dropped in the middle of its vote, so the ranks may be at different steps: \
                           resume from a checkpoint";
            return Err(progress.end_with(Some(Error::setup(dropped))));
        }
        progress.vote.awaits_end = true;
    }
    let steps = pipeline.steps();
    let before = pipeline.progress.as_ref().map(|it| it.delivery.clone()).unwrap_or_default();
    let item = if before.fillers > 0 { None } else { pipeline.next().await };
    let progress = started(pipeline);
    progress.vote.awaits_end = false;
    let (mut after, mut fillers) = (progress.delivery.clone(), 0);
    let (has, value) = match item {
        Some(Err(bad)) if !bad.is_fatal() => return Err(Some(Err(bad))),
        Some(Err(failure)) => (Has::Failure, Err(failure)),
        Some(item) => (Has::Item(after.count.map(|count| count.real)), item),
        None => match filler(pipeline, fills, steps).await {
            Ok(Marked { value, extra, .. }) => {
                after.add_filler(extra.and_then(|extra| extra.count));
                fillers = after.count.map_or(1, |count| count.slots);
                (Has::Filler, value)
            }
            Err(failure) => (Has::Nothing, Err(failure)),
        },
    };
    // Until the vote is won, a checkpoint lies before the item.
    let progress = started(pipeline);
    (progress.delivery, progress.vote.is_open) = (before, true);
    Ok(Held { ballot: Ballot { has, replica: progress.run.replica, steps }, value, after, fillers })
}

/// Gives what was held, or ends the stream.
fn settle<T: Send + 'static>(
    pipeline: &mut Pipeline<T>,
    Held { ballot, value, after, fillers }: Held<T>,
    tally: Result<Tally>,
) -> Option<Result<T>> {
    let progress = started(pipeline);
    let failure = match (tally, value) {
        (_, Err(own)) if ballot.has == Has::Failure => Some(own),
        (Err(failure), _) => Some(failure),
        (Ok(Tally { any_item: true, .. }), Err(own)) => Some(own),
        (Ok(Tally { failed, .. }), _) if !failed.is_empty() => Some(failure_of(&failed)),
        (Ok(Tally { any_item: true, real, .. }), item) => {
            (progress.delivery, progress.vote.is_open, progress.vote.real) = (after, false, real);
            let splits = progress
                .run
                .nodes
                .iter()
                .filter(|it| fillers > 0 && it.stage.ranks.split.is_some());
            splits.for_each(|split| split.counters.fillers.add(fillers as u64));
            return Some(item);
        }
        (Ok(_), _) => None,
    };
    if let Has::Item(_) = ballot.has {
        progress.count_dropped();
    }
    progress.end_with(failure)
}

fn started<T>(pipeline: &mut Pipeline<T>) -> &mut Progress<T> {
    pipeline.progress.as_mut().expect("the pipeline has been polled")
}

fn failure_of(ranks: &[usize]) -> Error {
    let others = match ranks.len() - 1 {
        0 => String::new(),
        more => format!(", with {more} more"),
    };
    Error::fatal(format!("rank {} has failed{others}: its own error says why", ranks[0]))
}

/// The next good item of an opening of the whole pipeline whose split gives only fillers.
async fn filler<T: Send + 'static>(
    pipeline: &mut Pipeline<T>,
    fills: bool,
    steps: u64,
) -> Result<Marked<T>> {
    let run = pipeline.run();
    if !(fills && run.can_fill && run.replica.world_size() > 1) {
        return Err(Error::setup(
            "this rank's data has ended before that of others, and its split makes no fillers: use `distribute` \
             without `uneven`, or read it with no vote",
        ));
    }
    loop {
        let progress = started(pipeline);
        match poll_fn(|cx| progress.poll_filler(cx)).await.transpose()? {
            Some(filler) if filler.value.is_ok() => {
                progress.vote.has_new_opening = false;
                return Ok(filler);
            }
            Some(_reported_before) => {}
            None if progress.vote.has_new_opening => {
                return Err(Error::setup(
                    "this rank's data has ended, and a stage after the split drops all its fillers: move that \
                     stage before the split",
                ));
            }
            None => {
                let number = pipeline.steps_end()?.map_or(0, |end| end.number);
                let start = pipeline.start_of(&run.uncounted(), Opening::Fillers { steps, number });
                if let Some(driver) = pipeline.progress.as_mut().and_then(|it| it.driver.as_mut()) {
                    driver.open_fillers(&pipeline.plan.opener, start)?;
                }
                started(pipeline).vote.has_new_opening = true;
            }
        }
    }
}
