//! The model's batches and packed rows.

use crate::chance::{Draws, Lineage};
use crate::model::Item;
use crate::plan::{EDGES, Limits};
use crate::work::{fold, length, tokens};

pub fn parts(values: Vec<u64>, parent: Lineage) -> Vec<Item> {
    let part = |(n, value)| Item { value: Ok(value), from: parent.child(n) };
    values.into_iter().enumerate().map(part).collect()
}

/// The good items, and the bad.
pub fn split(items: Vec<Item>) -> (Vec<Item>, Vec<Item>) {
    items.into_iter().partition(|item| item.value.is_ok())
}

/// The bad records, and then what `f` makes of the good items, if there are any.
pub fn gather(items: Vec<Item>, f: impl FnOnce(Vec<u64>, Lineage) -> Vec<Item>) -> Vec<Item> {
    let (good, mut outputs) = split(items);
    let (values, members): (Vec<_>, Vec<_>) =
        good.into_iter().map(|item| (item.value.unwrap(), item.from)).unzip();
    if !values.is_empty() {
        outputs.extend(f(values, Lineage::group(&members)));
    }
    outputs
}

pub fn batch(items: Vec<Item>) -> Vec<Item> {
    gather(items, |values, from| vec![Item { value: Ok(fold(values)), from }])
}

pub fn sorted(mut items: Vec<Item>) -> Vec<Item> {
    items.sort_by_key(|item| item.value.as_ref().ok().map(length));
    items
}

pub fn refuse_long(mut items: Vec<Item>, limits: Limits) -> Vec<Item> {
    for item in &mut items {
        if item.value.is_ok_and(|value| length(&value) > limits.tokens) {
            item.value = Err(None);
        }
    }
    items
}

/// Cuts items into the longest runs that fit. The last needs the real end, or no room for more.
pub fn runs(items: Vec<Item>, limits: Limits, finished: bool) -> Vec<Vec<Item>> {
    runs_by(items, limits, finished, |item| item.value.as_ref().map_or(0, length).max(1))
}

fn runs_by(
    items: Vec<Item>,
    limits: Limits,
    finished: bool,
    size: impl Fn(&Item) -> usize + Copy,
) -> Vec<Vec<Item>> {
    let has_room = |run: &[Item], next: usize| {
        let longest = run.iter().map(size).fold(next, usize::max);
        run.len() < limits.items && (run.len() + 1) * longest <= limits.tokens
    };
    let mut runs: Vec<Vec<Item>> = Vec::new();
    for item in items {
        match runs.last_mut() {
            Some(run) if has_room(run, size(&item)) => run.push(item),
            _ => runs.push(vec![item]),
        }
    }
    runs.pop_if(|last| !finished && has_room(last, 1));
    runs
}

/// The batches of each bucket in turn. An item counts as long as its bucket's edge.
pub fn buckets(good: &[Item], limits: Limits) -> Vec<Item> {
    let len = |item: &Item| length(&item.value.unwrap());
    let edge = |item: &Item| EDGES.into_iter().find(|&edge| len(item) <= edge);
    let bucket = |wanted| Vec::from_iter(good.iter().filter(|item| edge(item) == wanted).cloned());
    let all = EDGES.into_iter().map(Some).chain([None]).map(bucket);
    let cut = |bucket| runs_by(bucket, limits, true, |item| edge(item).unwrap_or(len(item)));
    all.flat_map(cut).flat_map(batch).collect()
}

/// Some tokens of a document, from number `start` on.
#[derive(Clone)]
struct Piece {
    ids: Vec<u64>,
    start: usize,
    from: Lineage,
}

fn filled(row: &[Piece]) -> usize {
    row.iter().map(|piece| piece.ids.len()).sum()
}

fn row(pieces: Vec<Piece>) -> Item {
    let member =
        |piece: &Piece| piece.from.salted(piece.start as u64).salted(piece.ids.len() as u64);
    let from = Lineage::group(&Vec::from_iter(pieces.iter().map(member)));
    Item { value: Ok(fold(pieces.into_iter().flat_map(|piece| piece.ids).collect())), from }
}

/// The documents end to end, a token at a time, and cut at every `width`.
pub fn concat(items: Vec<Item>, width: usize, finished: bool) -> Vec<Item> {
    let (mut outputs, mut open) = (Vec::new(), Vec::<Piece>::new());
    for item in items {
        let Ok(value) = item.value else {
            outputs.push(item);
            continue;
        };
        for (start, id) in tokens(value).into_iter().enumerate() {
            match open.last_mut() {
                Some(piece) if start > 0 => piece.ids.push(id),
                _ => open.push(Piece { ids: vec![id], start, from: item.from }),
            }
            if filled(&open) == width {
                outputs.push(row(std::mem::take(&mut open)));
            }
        }
    }
    outputs.extend((finished && !open.is_empty()).then(|| row(open)));
    outputs
}

/// The longest piece first, each into the fullest row that has room for it.
pub fn best_fit(pool: Vec<Item>, width: usize, mut draws: Draws) -> Vec<Item> {
    let ((good, bad), mut pieces, mut rows) = (split(pool), Vec::new(), Vec::<Vec<Piece>>::new());
    for Item { value, from } in good {
        let piece = |(n, ids): (usize, &[u64])| Piece { ids: ids.into(), start: n * width, from };
        pieces.extend(tokens(value.unwrap()).chunks(width).enumerate().map(piece));
    }
    pieces.sort_by_key(|piece| width - piece.ids.len());
    for piece in pieces {
        let fitting = rows.iter_mut().filter(|row| filled(row) + piece.ids.len() <= width);
        match fitting.min_by_key(|row| width - filled(row)) {
            Some(fullest) => fullest.push(piece),
            None => rows.push(vec![piece]),
        }
    }
    draws.shuffle(&mut rows);
    bad.into_iter().chain(rows.into_iter().map(row)).collect()
}
