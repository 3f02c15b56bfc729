//! Best-fit decreasing, on one pool.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::row::{OpenRow, PackedRow};
use super::rules::Rules;
use crate::pipeline::run::{Marked, StageHandle};
use crate::random::rng::SeededRng;

/// The pool's bad records, and then its rows.
pub(super) fn pack<E: Copy>(
    pool: Vec<Marked<Vec<E>>>,
    rules: &mut Rules,
    handle: &StageHandle,
    rng: &mut SeededRng,
) -> Vec<Marked<PackedRow<E>>> {
    let (width, mut outputs, mut documents) = (rules.width, Vec::new(), Vec::new());
    for mut document in pool {
        rules.admit(&mut document, width, handle);
        match document.value {
            Ok(ids) => documents.push((ids, document.trace)),
            Err(bad) => outputs.push(Marked::unmarked(Err(bad), document.trace)),
        }
    }
    let mut pieces = Vec::new();
    for (ids, trace) in &documents {
        pieces.extend(ids.chunks(width).enumerate().map(|(at, piece)| (piece, trace, at * width)));
    }
    pieces.sort_by_key(|(piece, ..)| Reverse(piece.len()));

    // The rows that have room, by how much.
    let (mut rows, mut open) = (Vec::new(), BTreeSet::new());
    for (piece, trace, from) in pieces {
        let fullest = open.range((piece.len(), 0)..).next().copied();
        let at = fullest.and_then(|row| open.take(&row)).map_or(rows.len(), |(_, at)| at);
        if at == rows.len() {
            rows.push(OpenRow::new(width, handle));
        }
        rows[at].add(piece, trace, from);
        open.extend(Some((rows[at].room(), at)).filter(|(room, _)| *room > 0));
    }
    let mut rows: Vec<_> = rows.iter_mut().filter_map(OpenRow::take).collect();
    rng.shuffle(&mut rows);
    outputs.append(&mut rows);
    rules.count(outputs.len());
    outputs
}
