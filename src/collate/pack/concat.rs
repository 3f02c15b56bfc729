//! Concatenate and cut.
//!
//! A snapshot is taken where a row starts. It holds the number of tokens used of the document that is cut
//! there, which a resume reads again.

use serde::{Deserialize, Serialize};

use super::packing::Packing;
use super::row::{OpenRow, PackedRow};
use crate::error::{BoxError, Trace};
use crate::pipeline::build::{Drops, FEW, changed};
use crate::pipeline::run::{Marked, StageHandle, Start};
use crate::random::digest::Digest;
use crate::stage::{Context, Output, Stage};
use crate::stream::runner::{Feed, Step};

/// How much of a document is in earlier rows.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Cut {
    used: usize,
    /// Of the document's origin and length.
    digest: u64,
}

pub(super) struct Concat<E> {
    packing: Packing,
    handle: StageHandle,
    row: OpenRow<E>,
    document: Option<(Vec<E>, Trace)>,
    /// Of that document, or after a resume, of the next.
    used: usize,
    resumed: Option<u64>,
    drops: Drops,
}

fn digest<E>((ids, trace): &(Vec<E>, Trace)) -> u64 {
    trace.add_to(Digest::default()).word(ids.len() as u64).finish()
}

impl<E: Copy> Concat<E> {
    pub fn new(start: &Start, packing: Packing) -> Self {
        let (handle, drops) = (start.handle.clone(), Drops::new(start, FEW));
        let row = OpenRow::new(packing.width, &handle);
        Self { packing, handle, row, document: None, used: 0, resumed: None, drops }
    }
}

impl<E: Copy> Stage<Marked<Vec<E>>> for Concat<E> {
    type Out = Marked<PackedRow<E>>;
    type State = Cut;

    fn open(&mut self, _context: &Context, saved: Option<Cut>) {
        let Cut { used, digest } = saved.unwrap_or_default();
        (self.used, self.resumed) = (used, (used > 0).then_some(digest));
    }

    fn push(&mut self, mut item: Marked<Vec<E>>, out: &mut Output<Self::Out>) -> Step {
        self.packing.admit(&mut item, &self.handle);
        match item.value {
            Ok(ids) if ids.is_empty() => self.drops.add(&item.trace, &self.handle)?,
            Ok(ids) => self.document = Some((ids, item.trace)),
            Err(bad) => out.push(Marked::unmarked(Err(bad), item.trace)),
        }
        let found = || self.document.as_ref().filter(|(ids, _)| self.used < ids.len()).map(digest);
        let is_same = self.resumed.take().is_none_or(|saved| found() == Some(saved));
        if is_same { Ok(()) } else { Err(changed().into()) }
    }

    fn flush(&mut self, out: &mut Output<Self::Out>) -> Step {
        if self.resumed.is_some() {
            return Err(changed().into());
        }
        self.drops.reset();
        out.extend(self.row.take().map(|mut row| {
            let bytes = self.packing.width * size_of::<E>();
            row.set_weight(self.handle.is_weighed().then(|| self.handle.weight(bytes)));
            row
        }));
        Ok(())
    }

    fn snapshot(&self) -> Option<Cut> {
        let is_empty = self.row.room() == self.packing.width && self.resumed.is_none();
        is_empty.then(|| Cut { used: self.used, digest: self.document.as_ref().map_or(0, digest) })
    }

    fn held(&self) -> usize {
        self.document.is_some().into()
    }
}

impl<E: Copy> Feed<Marked<Vec<E>>> for Concat<E> {
    const PULLS: bool = true;

    /// One row at a time, since a document can fill any number.
    fn pull(&mut self, out: &mut Output<Self::Out>) -> Result<bool, BoxError> {
        let Some((ids, trace)) = &self.document else { return Ok(false) };
        let end = ids.len().min(self.used + self.row.room());
        self.row.add(&ids[self.used..end], trace, self.used);
        self.used = end;
        if end == ids.len() {
            (self.document, self.used) = (None, 0);
        }
        if self.row.room() == 0 { self.flush(out).map(|()| true) } else { Ok(false) }
    }
}
