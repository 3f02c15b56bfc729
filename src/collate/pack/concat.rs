//! Concatenate and cut.
//!
//! Its place is the one before a half-used document, with the number of tokens used. A resume
//! reads that document again.

use std::task::{Context, Poll, ready};

use serde::{Deserialize, Serialize};

use super::Packing;
use super::row::{OpenRow, PackedRow};
use crate::error::Result;
use crate::error::origin::Trace;
use crate::pipeline::operators::endless::{Drops, FEW};
use crate::pipeline::operators::group::changed;
use crate::pipeline::run::handle::{StageHandle, Start};
use crate::pipeline::run::mark::{Mark, Marked, rising};
use crate::random::digest::Digest;
use crate::stream::flow::{Flow, Operator, Polled};

/// Where a row starts.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct State {
    used: usize,
    /// Of the half-used document's origin and length.
    digest: u64,
    /// The bad records that have been given since.
    #[serde(deserialize_with = "rising")]
    errors: u64,
}

struct Document<E> {
    ids: Vec<E>,
    used: usize,
    trace: Trace,
    before: Mark,
}

impl<E> Document<E> {
    fn digest(&self) -> u64 {
        self.trace.add_to(Digest::default()).word(self.ids.len() as u64).finish()
    }
}

pub(super) struct Concat<E> {
    packing: Packing,
    handle: StageHandle,
    row: OpenRow<E>,
    start: (Mark, State),
    /// What a resume has still to pass over.
    replay: State,
    document: Option<Document<E>>,
    /// The place after the last input.
    read: Mark,
    drops: Drops,
}

impl<E: Copy> Concat<E> {
    pub fn open(start: &mut Start, packing: Packing) -> Result<Self> {
        let (state, handle): (State, _) =
            (start.take_state()?.unwrap_or_default(), start.handle.clone());
        let (row, read) =
            (OpenRow::new(packing.width, &handle), Mark::new(start.position.clone(), 0));
        Ok(Self {
            packing,
            handle,
            row,
            start: (read.clone(), state),
            replay: state,
            document: None,
            read,
            drops: Drops::new(start, FEW),
        })
    }

    /// Ends the row, if it has any tokens.
    fn give(&mut self) -> Polled<Marked<PackedRow<E>>> {
        if self.replay.used > 0 || self.replay.errors > 0 {
            return Poll::Ready(Some(Err(changed())));
        }
        self.start = match &self.document {
            Some(half) => {
                (half.before.clone(), State { used: half.used, digest: half.digest(), errors: 0 })
            }
            None => (self.read.clone(), State::default()),
        };
        self.drops.reset();
        Poll::Ready(self.row.take().map(|mut row| {
            let bytes = self.packing.width * size_of::<E>();
            row.set_weight(self.handle.is_weighed().then(|| self.handle.weight(bytes)));
            Ok(Marked { mark: self.mark(), ..row })
        }))
    }

    fn mark(&self) -> Mark {
        self.start.0.clone().with_state(self.start.1)
    }
}

impl<E: Copy> Operator<Marked<Vec<E>>> for Concat<E> {
    type Out = Marked<PackedRow<E>>;

    fn poll(
        &mut self,
        input: &mut impl Flow<Item = Marked<Vec<E>>>,
        cx: &mut Context<'_>,
    ) -> Polled<Self::Out> {
        loop {
            if let Some(Document { ids, used, trace, .. }) = &mut self.document {
                let end = ids.len().min(*used + self.row.room());
                self.row.add(&ids[*used..end], trace, *used);
                *used = end;
                self.document.take_if(|document| document.used == document.ids.len());
                if self.row.room() == 0 {
                    return self.give();
                }
            }
            let Some(mut item) = ready!(input.poll_item(cx)?) else { return self.give() };
            self.packing.admit(&mut item, &self.handle);
            let (before, trace) = (std::mem::replace(&mut self.read, item.mark), item.trace);
            match item.value {
                Ok(ids) => {
                    let document = Document {
                        ids,
                        used: std::mem::take(&mut self.replay.used),
                        trace,
                        before,
                    };
                    let fits = || {
                        document.used < document.ids.len()
                            && document.digest() == self.replay.digest
                    };
                    if document.used > 0 && !fits() {
                        return Poll::Ready(Some(Err(changed())));
                    }
                    if document.ids.is_empty() {
                        self.drops.add(&trace, &self.handle)?;
                    }
                    self.document = Some(document).filter(|document| !document.ids.is_empty());
                }
                Err(_) if self.replay.errors > 0 => self.replay.errors -= 1,
                Err(bad) => {
                    self.start.1.errors += 1;
                    return Poll::Ready(Some(Ok(Marked::new(Err(bad), self.mark(), trace))));
                }
            }
        }
    }
}
