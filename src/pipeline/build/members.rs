//! The items that make up a batch.

use crate::error::Trace;
use crate::pipeline::run::{Extra, Marked, StageHandle, known_good};
use crate::random::digest::Digest;
use crate::stream::batch::take_batch;
use crate::stream::bytes::Weight;

/// Gathers good items into one value with one origin.
pub(crate) struct Members<T> {
    items: Vec<T>,
    first: Trace,
    digest: Digest,
    /// Each item's origin, if a later stage wants them.
    traces: Option<Vec<Trace>>,
    /// Their weight together, if they can have one.
    weight: Option<Weight>,
}

impl<T> Members<T> {
    pub fn new(handle: &StageHandle) -> Self {
        let traces = handle.keeps_members().then(Vec::new);
        let weight = handle.is_weighed().then(Weight::default);
        let (items, first, digest) = Default::default();
        Self { items, first, digest, traces, weight }
    }

    /// Takes a good item in, or puts a bad record in `bad`.
    #[inline]
    pub fn add<U>(&mut self, item: Marked<T>, bad: &mut Vec<Marked<U>>) {
        let Marked { value, trace, extra, .. } = item;
        let value = match value {
            Ok(value) => value,
            Err(error) => return bad.push(Marked::unmarked(Err(error), trace)),
        };
        if self.items.is_empty() {
            self.first = trace;
        }
        self.digest = trace.add_to(self.digest);
        self.items.push(value);
        if let Some((all, own)) = self.weight.as_mut().zip(extra.and_then(|extra| extra.weight)) {
            all.add(own);
        }
        self.traces.iter_mut().for_each(|traces| traces.push(trace));
    }

    /// [`add`](Self::add) for each of `items`, in tight loops when none is bad or has a weight.
    #[inline]
    pub fn add_all<U>(&mut self, items: &mut Vec<Marked<T>>, bad: &mut Vec<Marked<U>>) {
        if self.weight.is_some() || items.iter().any(|item| item.value.is_err()) {
            return items.drain(..).for_each(|item| self.add(item, bad));
        }
        if let Some(first) = items.first().filter(|_| self.items.is_empty()) {
            self.first = first.trace;
        }
        self.digest = items.iter().fold(self.digest, |digest, item| item.trace.add_to(digest));
        self.traces
            .iter_mut()
            .for_each(|traces| traces.extend(items.iter().map(|item| item.trace)));
        self.items.extend(items.drain(..).map(|item| known_good(item.value)));
    }

    /// The items so far as one batch, whose mark is still to be set, unless there are none.
    pub fn take(&mut self) -> Option<Marked<Vec<T>>> {
        let trace = self.first.group(std::mem::take(&mut self.digest));
        let items = (!self.items.is_empty()).then(|| take_batch(&mut self.items))?;
        let (traces, weight) = (self.traces.as_mut(), self.weight.as_mut());
        let extra = Extra::of(traces.map(take_batch), weight.map(std::mem::take));
        Some(Marked { extra, ..Marked::unmarked(Ok(items), trace) })
    }
}
