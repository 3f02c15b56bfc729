//! What the model's sources give in one lane.

use std::collections::VecDeque;

use crate::chance::{Draws, Lineage, permutation};
use crate::model::{Context, Item};
use crate::plan::{Corpus, Head, Line};
use crate::shares::{Part, stretches};
use crate::work;

/// What a source draws for.
pub fn purpose(head: &Head) -> &'static str {
    match head {
        Head::Sequential(_) | Head::FromVec(_) => "",
        Head::Random(_) => "random",
        Head::WithReplacement { .. } => "with_replacement",
        Head::Source(_) => "source",
        Head::Files(_) => "files",
    }
}

pub fn read(head: &Head, context: Context) -> Vec<Item> {
    let Context { seed, epoch, lane, .. } = context;
    let label = context.label((purpose(head), 0));
    let item = |record, value| Item { value, from: Lineage::new(epoch, record) };
    let index = |index: usize| item(index as u64, Ok(index as u64));
    let all = match head {
        Head::Sequential(len) => (0..*len).map(index).collect(),
        Head::Random(len) => {
            permutation(*len, seed, epoch, label.1 >> 32).into_iter().map(index).collect()
        }
        Head::WithReplacement { len, draws } => {
            let mut words = Draws::new(seed, epoch, label, 0);
            let draw = |occurrence| {
                let Item { value, from } = index(words.below(*len));
                Item { value, from: Lineage { occurrence, ..from } }
            };
            (0..*draws as u32).map(draw).collect()
        }
        Head::FromVec(values) => (0..).zip(values).map(|(n, &value)| item(n, Ok(value))).collect(),
        Head::Source(len) => {
            let salt = Draws::new(seed, epoch, label, 0).word();
            let entry = |n| item(n, work::entry(salt, n).map_err(|bad| Some(bad.0)));
            return lane.strided((0..*len).map(entry).collect(), epoch);
        }
        Head::Files(corpus) => return interleave(corpus, context),
    };
    lane.dealt(all, epoch)
}

fn interleave(corpus: &Corpus, context: Context) -> Vec<Item> {
    let Context { seed, epoch, shuffled, lane, .. } = context;
    let file = |lines: &Vec<Line>| {
        let record = |(line, number): (&Line, u64)| match *line {
            Line::Number(value) => Some((number, Ok(value))),
            Line::Malformed => Some((number, Err(None))),
            Line::Blank => None,
        };
        let size = corpus.content(lines).len() as u64;
        (size, Vec::from_iter(lines.iter().zip(1..).filter_map(record)))
    };
    let shuffled = corpus.shuffle.unwrap_or(shuffled);
    let all = stretches(corpus.files.iter().map(file).collect(), lane.count, shuffled);
    // Each pass gives a lane another stretch.
    let (mut parts, stretch) = lane.dealt(all.into_iter().zip(0..).collect(), epoch).remove(0);
    if shuffled {
        Draws::new(seed, epoch, context.label(("files", 0)), stretch).shuffle(&mut parts);
    }
    let mut waiting = parts.into_iter().map(|Part { number: file, records }| {
        let item =
            |(line, value)| Item { value, from: Lineage { file, ..Lineage::new(epoch, line) } };
        VecDeque::from_iter(records.into_iter().map(item))
    });
    let width = corpus.interleave.unwrap_or(if shuffled { 16 } else { 1 });
    let mut round: VecDeque<_> = waiting.by_ref().take(width).collect();
    let mut items = Vec::new();
    while let Some(mut file) = round.pop_front() {
        if let Some(item) = file.pop_front() {
            items.push(item);
            round.push_back(file);
        } else if let Some(next) = waiting.next() {
            round.push_front(next);
        }
    }
    items
}
