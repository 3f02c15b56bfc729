//! `fetch`: from indices to the samples of a dataset.

use std::collections::VecDeque;
use std::convert::identity;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::origin::Trace;
use crate::pipeline::Pipeline;
use crate::pipeline::dataset::{Access, Dataset, out_of_range};
use crate::pipeline::mark::{Marked, known_good};
use crate::pipeline::plan::Stage;
use crate::pipeline::run::Site;
use crate::stream::board::Done;
use crate::stream::concurrency::Concurrency;
use crate::stream::limits::{default_limit, positive};
use crate::stream::map_async::AsyncPlan;

/// # Reading by index
impl Pipeline<usize> {
    /// Reads the sample at each index, in order, with up to `concurrency` reads under way.
    ///
    /// The dataset's [`access`](Dataset::access) decides whether a read takes one index or many.
    /// An index past the end stops the pipeline. See [`Dataset`] for an example.
    pub fn fetch<D: Dataset>(
        self,
        dataset: D,
        concurrency: impl Into<Concurrency>,
    ) -> Pipeline<D::Item> {
        let concurrency: Concurrency = concurrency.into();
        let mut stage = Stage::new("fetch").checked(concurrency.check());
        let plan = match dataset.access() {
            Access::Single => AsyncPlan::new(concurrency, true, 1),
            Access::Bulk(bulk) => {
                stage = stage.checked(positive("the size of a bulk read", bulk));
                AsyncPlan::new(concurrency, true, bulk)
            }
            // Small enough to stay in the processor's first cache on the way to the next stage.
            Access::InMemory => AsyncPlan::inline(
                concurrency.in_flight.unwrap_or(default_limit::<D::Item>().div_ceil(16).min(128)),
            ),
        };
        let dataset = Arc::new(dataset);
        self.then(stage, identity, move |start| {
            let (dataset, site) = (dataset.clone(), start.site.clone());
            Ok(plan.start(site.counters().clone(), move |indices| {
                let (dataset, site) = (dataset.clone(), site.clone());
                async move {
                    site.run.proceed().await;
                    let mut items = Vec::new();
                    let failure = read(&*dataset, &site, indices, &mut items).await.err();
                    Done { items, failure }
                }
            }))
        })
    }
}

/// Appends one output for each of `slots`, up to the first failure.
async fn read<D: Dataset>(
    dataset: &D,
    site: &Site,
    slots: VecDeque<Marked<usize>>,
    outputs: &mut Vec<Marked<D::Item>>,
) -> Result<()> {
    let len = dataset.len();
    let mut indices = Vec::with_capacity(slots.len());
    indices.extend(
        slots.iter().filter_map(|slot| slot.value.as_ref().ok()).take_while(|&&index| index < len),
    );
    let first = Trace { grouped: slots[0].trace.grouped || slots.len() > 1, ..slots[0].trace };
    let samples = match indices.is_empty() {
        true => Vec::new(),
        false => {
            let samples =
                AssertUnwindSafe(async { dataset.get_many(&indices).await }).catch_unwind().await;
            samples.map_err(|panic| site.blame(Error::panic(panic), &first))?
        }
    };
    if samples.len() != indices.len() {
        let message =
            format!("`get_many` gave {} results for {} indices", samples.len(), indices.len());
        return Err(site.blame(Error::setup(message), &first));
    }
    if samples.len() == slots.len() && samples.iter().all(Result::is_ok) {
        let each = Vec::from(slots).into_iter().zip(samples);
        outputs.extend(each.map(|(Marked { mark, trace, .. }, sample)| {
            let value = Ok(known_good(sample));
            Marked { value, mark, trace }
        }));
        return Ok(());
    }
    let mut samples = samples.into_iter();
    outputs.reserve_exact(slots.len());
    for Marked { value, mark, trace } in slots {
        let value = match value {
            Ok(index) => match samples.next().unwrap_or_else(|| Err(out_of_range(index, len))) {
                Ok(sample) => Ok(sample),
                Err(error) => site.settle(&trace, Err(name_index(error, index, &trace)))?,
            },
            Err(bad) => Err(bad),
        };
        outputs.push(Marked { value, mark, trace });
    }
    Ok(())
}

/// A sampler's origin is the index already. One that was computed or read needs naming.
#[cold]
fn name_index(error: BoxError, index: usize, trace: &Trace) -> BoxError {
    match trace.record == index as u64 {
        true => error,
        false => {
            Error::adopt(ErrorKind::BadRecord, error).context(format_args!("sample {index}")).into()
        }
    }
}
