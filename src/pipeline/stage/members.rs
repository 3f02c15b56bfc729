//! The items that make up a batch.

use crate::digest::Digest;
use crate::origin::Trace;
use crate::pipeline::mark::{Marked, known_good};
use crate::pipeline::site::Site;
use crate::stream::batch::take_batch;

/// Gathers good items into one value with one origin.
pub(crate) struct Members<T> {
    items: Vec<T>,
    first: Trace,
    digest: Digest,
    /// Each item's origin, if a later stage wants them.
    traces: Option<Vec<Trace>>,
}

impl<T> Members<T> {
    pub fn new(site: &Site) -> Self {
        let traces = site.keeps_members().then(Vec::new);
        Self { items: Vec::new(), first: Trace::default(), digest: Digest::default(), traces }
    }

    /// Takes a good item in, or puts a bad record in `bad`.
    #[inline]
    pub fn add<U>(&mut self, Marked { value, trace, .. }: Marked<T>, bad: &mut Vec<Marked<U>>) {
        match value {
            Ok(value) => {
                if self.items.is_empty() {
                    self.first = trace;
                }
                self.digest = trace.add_to(self.digest);
                self.items.push(value);
                self.traces.iter_mut().for_each(|traces| traces.push(trace));
            }
            Err(error) => bad.push(Marked::unmarked(Err(error), trace)),
        }
    }

    /// [`add`](Self::add) for each of `items`, in tight loops when none is bad.
    #[inline]
    pub fn add_all<U>(&mut self, items: &mut Vec<Marked<T>>, bad: &mut Vec<Marked<U>>) {
        if items.iter().any(|item| item.value.is_err()) {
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
        (!self.items.is_empty()).then(|| Marked {
            members: self.traces.as_mut().map(|traces| Box::new(take_batch(traces))),
            ..Marked::unmarked(Ok(take_batch(&mut self.items)), trace)
        })
    }
}
