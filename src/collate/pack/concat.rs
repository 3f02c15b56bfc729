//! Concatenate and cut.
//!
//! A snapshot is taken where a row starts. It holds the number of tokens used of the document that is cut
//! there, which a resume reads again.

use serde::{Deserialize, Serialize};

use super::packing::Packing;
use super::row::{OpenRow, PackedRow};
use super::rules::Rules;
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
    /// The width that the overflow rule held it to, if that is not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    width: Option<usize>,
}

pub(super) struct Concat<E> {
    rules: Rules,
    handle: StageHandle,
    row: OpenRow<E>,
    document: Option<(Vec<E>, Trace)>,
    /// Of that document, or after a resume, of the next.
    used: usize,
    width: usize,
    resumed: Option<u64>,
    drops: Drops,
}

fn digest<E>((ids, trace): &(Vec<E>, Trace)) -> u64 {
    trace.add_to(Digest::default()).word(ids.len() as u64).finish()
}

impl<E: Copy> Concat<E> {
    pub fn new(start: &Start, packing: &Packing) -> Self {
        let (handle, drops) = (start.handle.clone(), Drops::new(start, FEW));
        let (rules, row) = (Rules::open(packing, start), OpenRow::new(packing.width, &handle));
        Self {
            rules,
            handle,
            row,
            document: None,
            used: 0,
            width: packing.width,
            resumed: None,
            drops,
        }
    }
}

impl<E: Copy> Stage<Marked<Vec<E>>> for Concat<E> {
    type Out = Marked<PackedRow<E>>;
    type State = Cut;

    fn open(&mut self, _context: &Context, saved: Option<Cut>) {
        let Cut { used, digest, width } = saved.unwrap_or_default();
        self.width = width.unwrap_or(self.rules.first_width);
        (self.used, self.resumed) = (used, (used > 0).then_some(digest));
    }

    fn push(&mut self, mut item: Marked<Vec<E>>, out: &mut Output<Self::Out>) -> Step {
        if self.resumed.is_none() {
            self.width = self.rules.width;
        }
        self.rules.admit(&mut item, self.width, &self.handle);
        match item.value {
            Ok(ids) if ids.is_empty() => self.drops.add(&item.trace, &self.handle)?,
            Ok(ids) => self.document = Some((ids, item.trace)),
            Err(bad) => {
                self.rules.count(1);
                out.push(Marked::unmarked(Err(bad), item.trace));
            }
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
            self.rules.count(1);
            let bytes = row.value.as_ref().map_or(0, PackedRow::width) * size_of::<E>();
            row.set_weight(self.handle.is_weighed().then(|| self.handle.weight(bytes)));
            row
        }));
        Ok(())
    }

    fn snapshot(&self) -> Option<Cut> {
        (self.row.is_empty() && self.resumed.is_none()).then(|| Cut {
            used: self.used,
            digest: self.document.as_ref().map_or(0, digest),
            width: (self.used > 0 && self.width != self.rules.first_width).then_some(self.width),
        })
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
        self.row.begin(self.rules.width);
        let end = ids.len().min(self.used + self.row.room());
        self.row.add(&ids[self.used..end], trace, self.used);
        self.used = end;
        if end == ids.len() {
            (self.document, self.used) = (None, 0);
        }
        if self.row.room() == 0 { self.flush(out).map(|()| true) } else { Ok(false) }
    }
}
