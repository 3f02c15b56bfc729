//! What a packer's options say at each of its outputs.

use super::packing::{Overflow, Packing};
use crate::error::Error;
use crate::pipeline::build::outputs_before;
use crate::pipeline::checkpoint::What;
use crate::pipeline::run::{Changes, Marked, StageHandle, Start};

/// The width and the overflow rule of one opening of a packer, as its outputs go by.
pub(super) struct Rules {
    pub width: usize,
    /// The width before any change.
    pub first_width: usize,
    overflow: Overflow,
    widths: Changes<usize>,
    outputs: u64,
}

impl Rules {
    pub fn open(&Packing { width, overflow, .. }: &Packing, start: &Start) -> Self {
        let widths =
            start.changes(|what| if let What::Width(width) = what { Some(*width) } else { None });
        let mut rules =
            Self { width, first_width: width, overflow, widths, outputs: outputs_before(start) };
        rules.count(0);
        rules
    }

    /// The packer has given so many more rows and bad records.
    pub fn count(&mut self, outputs: usize) {
        self.outputs += outputs as u64;
        self.width = self.widths.at(self.outputs).map_or(self.first_width, |(_, width)| *width);
    }

    /// Applies the overflow rule for rows of `width`. An empty document is counted as dropped, since no row has it.
    pub fn admit<E>(&self, document: &mut Marked<Vec<E>>, width: usize, handle: &StageHandle) {
        let Ok(ids) = &mut document.value else { return };
        let len = ids.len();
        match self.overflow {
            _ if len == 0 => handle.counters().dropped.add(1),
            Overflow::Truncate if len > width => {
                handle.counters().truncated.add((len - width) as u64);
                ids.truncate(width);
            }
            Overflow::Refuse if len > width => {
                let message = format!(
                    "a document of {len} tokens is longer than a row of {width}: choose `Overflow::Split` \
                     or `Overflow::Truncate`, or wider rows"
                );
                document.value = Err(handle.locate(Error::bad(message), &document.trace));
            }
            _ => {}
        }
    }
}
