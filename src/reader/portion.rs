//! One lane's records of a file that several lanes share, where it cannot be cut by bytes.

#[cfg(feature = "arrow")]
use std::ops::Range;

/// Fractions are whole numbers of this, so that every machine rounds alike.
const ONE: u128 = 1 << 32;

/// Part number `part` of `parts`. Each record is in exactly one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Portion {
    pub part: u64,
    pub parts: u64,
    /// The first part's fraction of the records, and the last part's of the rest. Where they are 0,
    /// that part takes its turn with the equal ones in between.
    head: u64,
    tail: u64,
    /// The fractions of the file at which it starts and ends. Orders 1 and 2 have none.
    #[cfg_attr(not(feature = "arrow"), allow(dead_code))]
    span: Option<[u64; 2]>,
}

impl Portion {
    pub const WHOLE: Self = Self::in_turn(0, 1);

    /// One of equal parts, as orders 1 and 2 make them.
    pub const fn in_turn(part: u64, parts: u64) -> Self {
        Self { part, parts, head: 0, tail: 0, span: None }
    }

    /// The parts between `ends`, which rise from 0. All but the first and the last must be equal.
    pub fn all(ends: &[u128]) -> impl Iterator<Item = Self> {
        let (parts, size) = (ends.len() - 1, ends[ends.len() - 1]);
        let fraction = |part: u128, whole: u128| (part * ONE).div_ceil(whole) as u64;
        let is_even = ends.windows(2).all(|part| part[1] - part[0] == ends[1]);
        let head = if is_even { 0 } else { fraction(ends[1], size) };
        let tail =
            if is_even || parts < 3 { 0 } else { fraction(size - ends[parts - 1], size - ends[1]) };
        ends.windows(2).zip(0..).map(move |(own, part)| {
            let span = Some([fraction(own[0], size), fraction(own[1], size)]);
            Self { part, parts: parts as u64, head, tail, span }
        })
    }

    /// Whether it has record number `turn`.
    #[cfg(any(test, feature = "arrow", feature = "npy", feature = "webdataset"))]
    #[inline]
    pub fn takes(&self, turn: u64) -> bool {
        u64::from(self.owner(turn)) == self.part
    }

    /// The part that has record number `turn`, counted from 0. Each part's records are evenly spaced.
    #[inline]
    pub fn owner(&self, mut turn: u64) -> u32 {
        if self.head > 0 {
            let had = |turns: u64| (u128::from(turns) * u128::from(self.head)).div_ceil(ONE) as u64;
            if had(turn + 1) > had(turn) {
                return 0;
            }
            turn -= had(turn);
        }
        if self.tail > 0 {
            let had = |turns: u64| (u128::from(turns) * u128::from(self.tail) / ONE) as u64;
            if had(turn + 1) > had(turn) {
                return self.parts as u32 - 1;
            }
            turn -= had(turn);
        }
        let (first, last) = (u64::from(self.head > 0), u64::from(self.tail > 0));
        (first + turn % (self.parts - first - last)) as u32
    }
}

/// Where a group of rows lies in its file: at `units` of `total`.
#[cfg(feature = "arrow")]
pub(super) struct Extent {
    pub units: Range<u64>,
    pub total: u64,
}

#[cfg(feature = "arrow")]
impl Portion {
    /// Whether all parts have rows in each of a file's `groups`, a count that is 0 if it is not known.
    ///
    /// The lanes of a process are then in one group at a time, and decode it once. With more groups,
    /// a rank that runs one lane would read far more than its share.
    pub fn has_common_groups(&self, groups: usize) -> bool {
        self.span.is_some() && self.parts > 1 && (groups as u64) < self.parts.min(8)
    }

    /// Its slice of the `rows` of such a group, which ends at row `number` of the file.
    pub fn slice(&self, rows: usize, number: u64) -> Range<usize> {
        // The rounding varies, or small groups would favour one lane.
        let rounding = u128::from((number as u32).wrapping_mul(0x9e37_79b9));
        let row = |edge: u64| ((u128::from(edge) * rows as u128 + rounding) / ONE) as usize;
        self.span.map_or(0..rows, |[start, end]| row(start)..row(end))
    }

    /// Its own among the `rows` of any other group, unless the file's groups are dealt in turn.
    pub fn rows(&self, rows: usize, Extent { units, total }: &Extent) -> Option<Range<usize>> {
        let [start, end] = self.span?.map(|edge| {
            let (start, len) = (u128::from(units.start), u128::from(units.end - units.start));
            let edge = u128::from(edge) * u128::from(*total);
            let within = edge.saturating_sub(start * ONE).div_ceil(len).min(ONE);
            (within * rows as u128 / ONE) as usize
        });
        Some(start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_record_has_one_part_and_each_part_its_fraction() {
        for ends in [&[0, 5, 10, 15][..], &[0, 3, 10], &[0, 1, 8, 15, 22, 24], &[0, 999, 1000]] {
            let mut counts = vec![0u128; ends.len() - 1];
            for turn in 0..3000 {
                let owners = Vec::from_iter(Portion::all(ends).filter(|part| part.takes(turn)));
                assert_eq!(owners.len(), 1, "{turn} of {ends:?}");
                counts[owners[0].part as usize] += 1;
            }
            for (own, count) in ends.windows(2).zip(counts) {
                let due = 3000 * (own[1] - own[0]) / ends[ends.len() - 1];
                assert!(count.abs_diff(due) <= 2, "{count} and not {due} in {ends:?}");
            }
        }
    }
}
