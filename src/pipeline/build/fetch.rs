//! `fetch`: from indices to the samples of a dataset.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use crate::error::{BoxError, Error, ErrorKind, Result, Trace, positive, require};
use crate::pipeline::dataset::{Access, Dataset, out_of_range};
use crate::pipeline::plan::{Runs, StageInfo};
use crate::pipeline::run::{Marked, StageHandle, Start, Subject, known_good};
use crate::stream::buffer::default_limit;
use crate::stream::concurrency::Concurrency;
use crate::stream::map_async::AsyncPlan;
use crate::stream::parallel::Parallel;
use crate::stream::work_queue::Done;

type Fetching<T> = Parallel<Marked<usize>, Marked<T>>;

/// The stage in which the samples of `dataset` arrive.
pub(crate) fn stage_for(dataset: &impl Dataset) -> StageInfo {
    let identity = Some(dataset.identity()).filter(|identity| !identity.is_empty());
    let tag = identity.map(|identity| format!("fetch({identity})"));
    let bulk = if let Access::Bulk(bulk) = dataset.access() { bulk } else { 1 };
    StageInfo::new("fetch")
        .with(|it| (it.saved.tag, it.report.left_out) = (tag, dataset.left_out().to_vec()))
        .checked(positive("the size of a bulk read", bulk))
}

/// One result for each index. A panic, or another number of results, is a failure.
pub(crate) async fn get_all<D: Dataset>(
    dataset: &D,
    indices: &[usize],
) -> Result<Vec<Result<D::Item, BoxError>>> {
    if indices.is_empty() {
        return Ok(Vec::new());
    }
    let samples = AssertUnwindSafe(async { dataset.get_many(indices).await }).catch_unwind().await;
    let samples = samples.map_err(Error::panic)?;
    let (given, wanted) = (samples.len(), indices.len());
    require!(given == wanted, "`get_many` gave {given} results for {wanted} indices")
        .and(Ok(samples))
}

/// The stage, and what opens it.
pub(crate) fn prepare<D: Dataset>(
    dataset: D,
    concurrency: Concurrency,
) -> (StageInfo, impl Fn(&Start) -> Fetching<D::Item> + Send + Sync) {
    let is_in_memory = dataset.access() == Access::InMemory;
    let runs = if is_in_memory { Runs::Inline } else { Runs::OnTasks(concurrency) };
    let stage = stage_for(&dataset).runs(runs).checked(concurrency.check());
    let plan = match dataset.access() {
        Access::Single => AsyncPlan::new(concurrency, true, 1),
        // Its buffer holds several, so "no limit" must have one.
        Access::Bulk(bulk) => AsyncPlan::new(concurrency, true, bulk.min(1 << 16)),
        // Small enough to stay in the processor's first cache on the way to the next stage.
        Access::InMemory => AsyncPlan::inline(
            concurrency.in_flight.unwrap_or(default_limit::<D::Item>().div_ceil(32)),
        ),
    };
    let is_flexible = is_in_memory && concurrency.in_flight.is_none();
    let dataset = Arc::new(dataset);
    let open = move |start: &Start| {
        let (dataset, handle) = (dataset.clone(), start.handle.clone());
        // Each sample is a copy, so under a byte budget none is made before it is wanted.
        let plan =
            if is_flexible && handle.byte_limit().is_some() { AsyncPlan::inline(1) } else { plan };
        plan.start(handle.counters().clone(), handle.sizing(), move |indices| {
            let (dataset, handle) = (dataset.clone(), handle.clone());
            async move {
                handle.run.proceed().await;
                let mut items = Vec::new();
                let failure = read(&*dataset, &handle, indices, &mut items).await.err();
                handle.weigh_all(Done { items, failure })
            }
        })
    };
    (stage, open)
}

/// Appends one output for each of `slots`, up to the first failure.
async fn read<D: Dataset>(
    dataset: &D,
    handle: &StageHandle,
    slots: VecDeque<Marked<usize>>,
    outputs: &mut Vec<Marked<D::Item>>,
) -> Result<()> {
    let len = dataset.len();
    let mut indices = Vec::with_capacity(slots.len());
    indices.extend(
        slots.iter().filter_map(|slot| slot.value.as_ref().ok()).take_while(|&&index| index < len),
    );
    let first = Trace { grouped: slots[0].trace.grouped || slots.len() > 1, ..slots[0].trace };
    let _listed = handle.at(|| Subject::Record(first));
    let samples = get_all(dataset, &indices).await.map_err(|error| handle.locate(error, &first))?;
    if samples.len() == slots.len() && samples.iter().all(Result::is_ok) {
        // Moving whole slots through a `zip` copies each twice more.
        let mut slots = Vec::from(slots);
        outputs.extend(samples.into_iter().enumerate().map(|(at, sample)| {
            let Marked { mark, trace, extra, .. } = &mut slots[at];
            let (mark, extra) = (std::mem::take(mark), extra.take());
            Marked { value: Ok(known_good(sample)), mark, trace: *trace, extra }
        }));
        return Ok(());
    }
    let mut samples = samples.into_iter();
    outputs.reserve_exact(slots.len());
    for Marked { value, mark, trace, extra } in slots {
        let value = match value {
            Ok(index) => {
                let sample = samples.next().unwrap_or_else(|| Err(out_of_range(index, len)));
                handle.classify(&trace, sample.map_err(|error| name_index(error, index, &trace)))?
            }
            Err(bad) => Err(bad),
        };
        outputs.push(Marked { value, mark, trace, extra });
    }
    Ok(())
}

/// A sampler's origin is the index already. One that was computed or read needs naming.
#[cold]
fn name_index(error: BoxError, index: usize, trace: &Trace) -> BoxError {
    if trace.record == index as u64 {
        return error;
    }
    Error::adopt(ErrorKind::BadRecord, error).context(format_args!("sample {index}")).into()
}
