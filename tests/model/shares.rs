//! The model's equal shares: which records of which files each lane's stretch holds.

use crate::chance::Draws;

/// Fractions are rounded up to a whole number of these.
const ONE: u64 = 1 << 32;

/// Some records of one file, and the number that tells them from other such parts.
pub struct Part<T> {
    pub number: u64,
    pub records: Vec<T>,
}

/// Shares out files, each given by its size and its records, into so many stretches.
pub fn stretches<T>(files: Vec<(u64, Vec<T>)>, lanes: usize, shuffled: bool) -> Vec<Vec<Part<T>>> {
    let mut order = Vec::from_iter(0..files.len());
    if shuffled {
        Draws::new(0, 0, ("stretches", 0), 0).shuffle(&mut order);
    }
    // A byte counts once for each lane, so that a stretch is a whole number.
    let (mut spans, mut total) = (vec![0..0; files.len()], 0);
    for file in order {
        let start = total;
        total += files[file].0.max(1) * lanes as u64;
        spans[file] = start..total;
    }
    let stretch = total / lanes as u64;
    let boundary = |lane: usize| {
        // It moves to the end of a file if that is within 1/128 of a stretch.
        let even = lane as u64 * stretch;
        let ends = spans.iter().flat_map(|span| [span.start, span.end]);
        let nearest = ends.min_by_key(|&end| (end.abs_diff(even), end));
        nearest.filter(|end| end.abs_diff(even) * 128 <= stretch).unwrap_or(even)
    };

    let (mut stretches, mut numbers) = (Vec::from_iter((0..lanes).map(|_| Vec::new())), 0..);
    for ((_, records), span) in files.into_iter().zip(&spans) {
        let overlap =
            |lane| boundary(lane + 1).min(span.end).saturating_sub(boundary(lane).max(span.start));
        let sharing = Vec::from_iter((0..lanes).filter(|&lane| overlap(lane) > 0));
        let sizes = Vec::from_iter(sharing.iter().map(|&lane| overlap(lane)));
        for (lane, records) in sharing.into_iter().zip(in_proportion(records, &sizes)) {
            stretches[lane].push(Part { number: numbers.next().unwrap(), records });
        }
    }
    stretches
}

/// Equal parts take the records in turn. Otherwise the first part takes its fraction as early as is
/// due, the last takes its fraction of the rest as late, and those between take turns.
fn in_proportion<T>(records: Vec<T>, sizes: &[u64]) -> Vec<Vec<T>> {
    let all: u64 = sizes.iter().sum();
    if sizes.iter().all(|&size| size == sizes[0]) {
        return in_turn(records, sizes.len());
    }
    let fraction = |size: u64, of: u64| (size * ONE).div_ceil(of);
    let first = fraction(sizes[0], all);
    let (head, rest) = when_due(records, |seen| (seen * first).div_ceil(ONE));
    let [_, between @ .., last] = sizes else { unreachable!("one part is equal to itself") };
    let last = fraction(*last, all - sizes[0]);
    let (tail, rest) = when_due(rest, |seen| seen * last / ONE);
    [head].into_iter().chain(in_turn(rest, between.len())).chain([tail]).collect()
}

/// The records that keep a part at what is `due` of those seen so far, and the others.
fn when_due<T>(records: Vec<T>, due: impl Fn(u64) -> u64) -> (Vec<T>, Vec<T>) {
    let (mut taken, mut left) = (Vec::new(), Vec::new());
    for (record, seen) in records.into_iter().zip(1..) {
        if (taken.len() as u64) < due(seen) { &mut taken } else { &mut left }.push(record);
    }
    (taken, left)
}

fn in_turn<T>(records: Vec<T>, count: usize) -> Vec<Vec<T>> {
    let mut parts = Vec::from_iter((0..count).map(|_| Vec::new()));
    records.into_iter().zip(0..).for_each(|(record, turn)| parts[turn % count].push(record));
    parts
}
