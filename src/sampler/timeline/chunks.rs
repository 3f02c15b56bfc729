//! `fetch` for a timeline with chunks: it reads each of a rank's chunks whole, and gives its sequences in turn.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::task::{Context, Poll};

use super::cursor::Visit;
use super::sweep::{Places, Shape};
use crate::error::{Error, ErrorKind, Result, Trace};
use crate::pipeline::build::fetch::get_all;
use crate::pipeline::dataset::{Access, Dataset};
use crate::pipeline::run::{Marked, Start, known_good};
use crate::stream::bytes::by_type;
use crate::stream::concurrency::Concurrency;
use crate::stream::flow::{Flow, Operator, Polled, ready_or_end};
use crate::stream::map_async::AsyncPlan;
use crate::stream::parallel::Parallel;

/// How many chunks are read at once, when a whole window is wanted.
pub(super) const READS: usize = 8;

/// A sweep, and a place in it.
type Id = (u64, usize);

/// A chunk, and this rank's sequences in it.
type Request = (Id, Vec<usize>);

/// Those of them that have not been given, by index.
type Chunk<T> = Result<HashMap<usize, Result<T>>>;

/// This rank's chunks in order. It holds them back after the first that lies past the window.
struct Requests {
    all: Box<dyn Iterator<Item = Request> + Send>,
    last: Option<Id>,
    window_end: Id,
}

impl Requests {
    /// From the window of the `first` visit on.
    fn new(shape: Shape, start: &Start, first: &Visit) -> Self {
        let (timeline, seed) = (start.handle.input(0), start.seed);
        let (replica, mut from) = (timeline.run.replica, first.window.start);
        let all = (first.sweep..=first.last_sweep).flat_map(move |sweep| {
            let (places, shape) = (Places::new(&shape, timeline.key(seed, sweep)), shape.clone());
            (std::mem::take(&mut from)..shape.chunks()).filter_map(move |place| {
                let is_own = |&index: &usize| shape.is_for(replica, index, place);
                let own = places.sequences(&shape, place).filter(is_own);
                Some(((sweep, place), Vec::from_iter(own))).filter(|(_, own)| !own.is_empty())
            })
        });
        Self { all: Box::new(all), last: None, window_end: (0, 0) }
    }
}

impl Flow for Requests {
    type Item = Request;

    fn poll_item(&mut self, _cx: &mut Context<'_>) -> Polled<Request> {
        if self.last >= Some(self.window_end) {
            return Poll::Pending;
        }
        Poll::Ready(self.all.next().inspect(|(id, _)| self.last = Some(*id)).map(Ok))
    }
}

pub(super) struct Chunks<T> {
    shape: Shape,
    start: Start,
    /// They are known from the first visit on.
    requests: Option<Requests>,
    reads: Parallel<Request, (Id, Chunk<T>)>,
    held: BTreeMap<Id, Chunk<T>>,
    next: Option<(Visit, Trace)>,
}

impl<T: Send + 'static> Chunks<T> {
    pub fn new(dataset: Arc<impl Dataset<Item = T>>, shape: Shape, start: &Start) -> Self {
        // The requests are limited already.
        let plan = AsyncPlan::new(Concurrency::from(READS).in_flight(usize::MAX), false, 1);
        let (run, counters) = (start.handle.run.clone(), start.handle.counters().clone());
        let reads = plan.start_each(counters, by_type(), move |(id, indices): Request| {
            let (dataset, run) = (dataset.clone(), run.clone());
            async move {
                run.proceed().await;
                let (first, last) = (indices[0], indices[indices.len() - 1]);
                let named = |error: Error| {
                    error.context(format_args!("the chunk of sequences {first} to {last}"))
                };
                Ok((id, read(&*dataset, &indices).await.map_err(named)))
            }
        });
        let (start, held) = (start.clone(), BTreeMap::new());
        Self { shape, start, requests: None, reads, held, next: None }
    }
}

impl<T> Operator<Marked<Visit>> for Chunks<T> {
    type Out = Marked<T>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<Visit>>,
        cx: &mut Context<'_>,
    ) -> Polled<Marked<T>> {
        self.fill(input, cx);
        let (Some((visit, trace)), Some(requests)) = (&self.next, &mut self.requests) else {
            return Poll::Pending;
        };
        let (id, trace) = ((visit.sweep, visit.place), *trace);
        while !self.held.contains_key(&id) {
            self.held.extend([ready_or_end!(self.reads.poll(requests, cx))]);
        }
        let Some(Ok(chunk)) = self.held.get_mut(&id) else {
            return Poll::Ready(self.held.remove(&id).and_then(Result::err).map(Err));
        };
        let sequence = chunk.remove(&visit.index).expect("a sequence comes once in a sweep");
        let value = sequence.map_err(|bad| self.start.handle.locate(bad, &trace));
        self.next = None;
        Poll::Ready(Some(Ok(Marked::unmarked(value, trace))))
    }

    /// Takes the next visit, drops the chunks before its window, and asks for those in it and for one more.
    fn fill(&mut self, input: &mut impl Flow<Item = Marked<Visit>>, cx: &mut Context<'_>) {
        // The samples of batches have no bad record, end or failure among them.
        if self.next.is_none()
            && let Poll::Ready(Some(Ok(Marked { value, trace, .. }))) = input.poll_item(cx)
        {
            let (visit, _) = self.next.insert((known_good(value), trace));
            let (start, end) = ((visit.sweep, visit.window.start), (visit.sweep, visit.window.end));
            self.held.extract_if(..start, |_, _| true).for_each(drop);
            let first = || Requests::new(self.shape.clone(), &self.start, visit);
            let requests = self.requests.get_or_insert_with(first);
            if std::mem::replace(&mut requests.window_end, end) < end {
                self.reads.fill(requests, cx);
            }
        }
    }
}

async fn read<D: Dataset>(dataset: &D, indices: &[usize]) -> Chunk<D::Item> {
    let bulk = if let Access::Bulk(bulk) = dataset.access() { bulk } else { usize::MAX };
    let mut chunk = HashMap::with_capacity(indices.len());
    for indices in indices.chunks(bulk) {
        for (&index, sample) in indices.iter().zip(get_all(dataset, indices).await?) {
            match sample.map_err(|error| Error::adopt(ErrorKind::BadRecord, error)) {
                // The results after a failure need not be real, and may be taken before it.
                Err(failure) if failure.is_fatal() => return Err(failure),
                sample => chunk.insert(index, sample),
            };
        }
    }
    Ok(chunk)
}
