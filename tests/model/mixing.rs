//! The model's mix of two sources in one lane.

use batchline::Stop;

use crate::chance::{Draws, Lane};
use crate::model::{End, Output};
use crate::plan::Recipe;
use crate::work::length;

#[derive(Clone, Copy, Default)]
struct Source {
    /// Its items so far, with the bad.
    taken: usize,
    has_ended: bool,
    items: usize,
    tokens: usize,
    /// What it has given in the current phase, in the unit of the weights.
    in_phase: usize,
}

pub fn mixed(inputs: [Output; 2], recipe: &Recipe, lane: Lane, mut draws: Draws) -> Output {
    let (mut items, mut chances, mut sources) = (Vec::new(), Vec::new(), [Source::default(); 2]);
    let (mut draw, mut last_phase) = (0, 0);
    loop {
        // The lanes' draws are numbered in turn.
        let number = (draw * lane.count + lane.index) as u64;
        let phase = recipe.phases.iter().rposition(|(start, _)| *start <= number).unwrap();
        if std::mem::replace(&mut last_phase, phase) != phase {
            sources.iter_mut().for_each(|source| source.in_phase = 0);
        }
        chances.resize_with(draw + 1, || draws.uniform());
        let weights = recipe.phases[phase].1.map(f64::from);
        let at = match [0, 1].map(|at| weights[at] > 0.0 && !sources[at].has_ended) {
            [false, false] if phase + 1 == recipe.phases.len() => {
                return Output { items, end: End::Finished };
            }
            [false, false] => {
                draw += 1;
                continue;
            }
            [true, true] if recipe.random => by_chance(&sources, weights, recipe, chances[draw]),
            [true, true] => furthest_behind(&sources, weights, lane),
            [_, is_right] => usize::from(is_right),
        };
        let source = &mut sources[at];
        match (inputs[at].items.get(source.taken), inputs[at].end) {
            (Some(item), _) => {
                source.taken += 1;
                items.push(item.clone());
                if let Ok(value) = &item.value {
                    (draw, source.items, source.tokens) =
                        (draw + 1, source.items + 1, source.tokens + length(value));
                    source.in_phase += if recipe.by_tokens { length(value).max(1) } else { 1 };
                }
            }
            (None, End::Finished) if recipe.stop == Stop::AllEnd => source.has_ended = true,
            (None, end) => return Output { items, end },
        }
    }
}

/// Where the weights are of tokens, a source's odds fall with the mean length of its items so far.
fn by_chance(sources: &[Source; 2], weights: [f64; 2], recipe: &Recipe, chance: f64) -> usize {
    let [left, right] = [0, 1].map(|at| {
        let Source { items, tokens, .. } = sources[at];
        match recipe.by_tokens {
            true => weights[at] * (items + 1) as f64 / (tokens.max(items) + 1) as f64,
            false => weights[at],
        }
    });
    usize::from(chance * (left + right) >= left)
}

/// Each lane starts each source at another point of its turn.
fn furthest_behind(sources: &[Source; 2], weights: [f64; 2], lane: Lane) -> usize {
    let [left, right] = [0, 1].map(|at| {
        let lead =
            (((lane.index + at * lane.count / 2) % lane.count) as f64 + 0.5) / lane.count as f64;
        (sources[at].in_phase as f64 + lead) / weights[at]
    });
    usize::from(right < left)
}
