//! Where an item came from.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::random::digest::Digest;

/// The record that an item was made from.
///
/// Errors carry one, and [`with_origin`](crate::Pipeline::with_origin) gives one for every item.
/// A batch has the origin of its first item, and a zipped pair that of its left half.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub(crate) source: Arc<str>,
    pub(crate) file: Option<Arc<str>>,
    pub(crate) counted_from: u64,
    /// What the source calls a record: "line", "index".
    pub(crate) unit: &'static str,
    pub(crate) trace: Trace,
    pub(crate) samples: Vec<Self>,
}

impl Origin {
    /// A record that is read outside a pipeline.
    pub(crate) fn in_file(path: &std::path::Path, unit: &'static str, record: u64) -> Self {
        let (file, trace) = (Some(path.to_string_lossy().into()), Trace::new(0, record));
        Self { source: "open".into(), file, counted_from: 0, unit, trace, samples: Vec::new() }
    }

    /// The name of the stage that read or drew the record.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The file that holds the record, if it came from one.
    pub fn file(&self) -> Option<&str> {
        self.file.as_deref()
    }

    /// A line number, counted from 1; or else an index, counted from 0.
    pub fn record(&self) -> u64 {
        self.trace.record
    }

    /// The byte of the file at which line 1 starts. It is 0 unless lanes split the file by
    /// [byte range](crate::reader::Files::min_split_bytes).
    pub fn counted_from(&self) -> u64 {
        self.counted_from
    }

    /// Whether this is a repeat that [`Tail::Pad`](crate::Tail::Pad) added, to be left out of a metric.
    pub fn is_filler(&self) -> bool {
        self.trace.filler
    }

    pub(crate) fn mark_filler(&mut self) {
        self.trace.filler = true;
        self.samples.iter_mut().for_each(Self::mark_filler);
    }

    /// The origin of each sample in a batch, or of each document in a packed row. They stay as
    /// they were if a `map` reorders the batch.
    pub fn samples(&self) -> &[Self] {
        &self.samples
    }

    /// The epoch in which the record was read.
    pub fn epoch(&self) -> u64 {
        self.trace.epoch
    }

    /// Which output of the latest `flat_map`, `window` or [stage of your own](crate::stage::Stage) this is, counted from 0.
    pub fn part(&self) -> Option<u64> {
        self.trace.part.checked_sub(1).map(u64::from)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.trace.grouped {
            f.write_str("the group that starts at ")?;
        }
        if let Some(file) = &self.file {
            write!(f, "{file}, ")?;
        }
        write!(f, "{} {}", self.unit, self.trace.record)?;
        if self.counted_from > 0 {
            write!(f, " counted from byte {}", self.counted_from)?;
        }
        self.part().map_or(Ok(()), |part| write!(f, ", part {part}"))
    }
}

/// An origin as it travels with each item: plain numbers, with the names left in the run's tables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Trace {
    pub record: u64,
    pub epoch: u64,
    pub shard: u32,
    /// Tells apart the items that share all other fields, such as two draws of one index.
    pub occurrence: u32,
    /// One more than the index among the outputs of one input, or 0 for the input itself.
    pub part: u32,
    /// Which of the sources upstream of the item's current stage, from the left. Digests leave it
    /// out, so that a source can join a mix and change nothing for the others.
    pub source: u16,
    /// Whether the item stands for several records, of which this is the first.
    pub grouped: bool,
    pub filler: bool,
}

impl Trace {
    #[inline]
    pub fn new(epoch: u64, record: u64) -> Self {
        Self { record, epoch, ..Self::default() }
    }

    /// Adds this origin to a running digest.
    #[inline]
    pub fn add_to(&self, digest: Digest) -> Digest {
        let place = u64::from(self.shard) << 32;
        let visit = u64::from(self.occurrence) << 32 | u64::from(self.part);
        let rest = Digest::default().word(self.epoch).word(place).word(visit);
        digest.word(rest.finish() ^ self.record)
    }

    /// The origin of output `index` of this item.
    pub fn child(self, index: u64) -> Self {
        let earlier = Digest::default().word(self.occurrence.into()).word(self.part.into());
        Self {
            occurrence: earlier.word(index >> 32).finish() as u32,
            part: (index as u32).wrapping_add(1),
            ..self
        }
    }

    /// Tells this item from those of a stage's other inputs.
    #[inline]
    pub fn salt(&mut self, salt: u32) {
        self.occurrence = self.occurrence.wrapping_mul(0x9e37_79b1).wrapping_add(salt);
    }

    /// The origin of a pair whose other half is from `other`.
    pub fn joined(self, other: &Self) -> Self {
        let both = other.add_to(Digest::default().word(self.occurrence.into()));
        Self { occurrence: both.finish() as u32, filler: self.filler || other.filler, ..self }
    }

    /// The origin of a group that starts with this item and whose members hash to `members`.
    pub fn group(self, members: Digest) -> Self {
        Self { occurrence: members.finish() as u32, grouped: true, filler: false, ..self }
    }
}
