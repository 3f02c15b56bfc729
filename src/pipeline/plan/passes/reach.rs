//! How far the delivered items reach into each stage that can change.
//!
//! A resume makes the outputs of an open window again, so a change may only begin beyond the last input of that
//! window. A mark can be spelled out with those last inputs, and this pass reads each stage's place off the result.

use std::collections::BTreeMap;

use super::changes::keys;
use super::sharing::after_split;
use crate::pipeline::checkpoint::{LaneState, MixState, Place, Reach, State};
use crate::pipeline::plan::info::StageInfo;

/// The reach of the position `furthest` on `rank`. `saved` is that of the checkpoint which the run resumed from.
pub(crate) fn reach(
    stages: &[StageInfo],
    furthest: &[State],
    (epoch, rank): (u64, usize),
    saved: &Reach,
) -> Reach {
    let (keys, after_split) = (keys(stages), after_split(stages));
    let mut walk = Walk { stages, keys, after_split, rank, saved, reach: Reach::new() };
    walk.visit(stages.len() - 1, furthest, Opened { epoch, ..Opened::default() });
    walk.reach
}

/// What the later stages tell of one opening of a stage.
#[derive(Clone, Copy, Default)]
struct Opened {
    lane: usize,
    epoch: u64,
    /// Whether one of them has seen its output end.
    has_ended: bool,
    /// Whether its states are still those of the checkpoint, which lie before any open window.
    is_as_saved: bool,
}

impl Opened {
    /// An opening that is over has reached the start of the next.
    fn next(self) -> Self {
        Self { lane: self.lane, epoch: self.epoch.wrapping_add(1), ..Self::default() }
    }
}

struct Walk<'a> {
    stages: &'a [StageInfo],
    keys: Vec<Option<String>>,
    after_split: Vec<bool>,
    rank: usize,
    saved: &'a Reach,
    reach: Reach,
}

impl Walk<'_> {
    /// Notes the places of stage `at` and of all that feed it. With no `states`, they are at their start.
    fn visit(&mut self, at: usize, mut states: &[State], mut opened: Opened) {
        while let [before @ .., last] = states {
            match last {
                State::Ended => opened.has_ended = true,
                State::Stage(_) | State::Ambiguous(_) => opened.is_as_saved = true,
                State::Skipped(_) | State::Deal { .. } => {}
                _ => break,
            }
            states = before;
        }
        let stages = self.stages;
        let stage = &stages[at];
        if opened.has_ended && self.stays_ended(at) {
            return self.visit(at, &[], opened.next());
        }
        let (own, before) =
            states.split_last().map_or((None, states), |(own, before)| (Some(own), before));
        match own {
            Some(State::Files { records, .. }) if stage.inputs.is_empty() => {
                self.note(at, opened, *records)
            }
            _ if !stage.report.sources.is_empty() => match own {
                Some(State::Mix(mix)) => self.visit_mix(at, mix, opened),
                _ => self.visit_mix(at, &MixState::default(), opened),
            },
            _ if stage.inputs.is_empty() => self.note(at, opened, 0),
            Some(State::Steps(steps)) if stage.lanes().is_some() => {
                self.note(at, opened, steps.number);
                self.visit_lanes(at, &steps.lanes, opened);
            }
            Some(State::Lanes(lanes)) if stage.lanes().is_some() => {
                self.visit_lanes(at, &lanes.lanes, opened)
            }
            _ if stage.lanes().is_some() => {
                self.note(at, opened, 0);
                for lane in stage.lanes().into_iter().flat_map(|count| 0..count) {
                    self.visit(at - 1, &[], Opened { lane, ..opened });
                }
            }
            Some(State::Pass(pass)) if stage.draws.first_pass.is_some() => {
                self.visit(at - 1, before, Opened { epoch: pass.epoch, ..opened })
            }
            Some(State::Zip { right, .. }) if stage.inputs.len() == 2 => {
                self.visit_input(at, 0, before, opened);
                self.visit_input(at, 1, right, opened);
            }
            Some(State::Chain { second: true }) if stage.inputs.len() == 2 => {
                self.visit_input(at, 0, &[], opened.next());
                self.visit_input(at, 1, before, opened);
            }
            _ if stage.inputs.len() == 2 => {
                self.visit_input(at, 0, before, opened);
                self.visit_input(at, 1, &[], opened);
            }
            Some(State::Given(outputs)) if stage.saved.sifts => {
                self.note(at, opened, *outputs);
                self.visit(at - 1, before, opened);
            }
            // A `take` ends by itself, while its input could go on.
            Some(State::Count(_)) if stage.is("take") || stage.is("enumerate") => {
                let has_ended = opened.has_ended && !stage.is("take");
                self.visit(at - 1, before, Opened { has_ended, ..opened });
            }
            _ => {
                self.note(at, opened, 0);
                let epoch = stage
                    .draws
                    .first_pass
                    .as_ref()
                    .map_or(opened.epoch, |first| first(opened.epoch));
                self.visit(at - 1, states, Opened { epoch, ..opened });
            }
        }
    }

    /// Whether no change may reopen this stage once it has ended. A resume can raise the limit of a `take` or
    /// of `epochs`, and a packer after one then goes on.
    fn stays_ended(&self, at: usize) -> bool {
        let stage = &self.stages[at];
        let mut upstream = self.stages[at - stage.upstream..at].iter();
        !stage.report.sources.is_empty()
            || stage.draws.first_pass.is_some()
            || stage.is("pack") && !upstream.any(|up| up.is("take") || up.is("epochs"))
    }

    fn visit_input(&mut self, at: usize, input: usize, states: &[State], opened: Opened) {
        let StageInfo { inputs, draws, .. } = &self.stages[at];
        let epoch = opened.epoch.wrapping_add(draws.pins[input].epoch.unwrap_or(0));
        self.visit(at - inputs[input], states, Opened { epoch, ..opened });
    }

    fn visit_lanes(&mut self, at: usize, lanes: &BTreeMap<usize, LaneState>, opened: Opened) {
        for (&lane, saved) in lanes {
            self.visit(at - 1, &saved.position, Opened { lane, ..opened });
        }
    }

    fn visit_mix(&mut self, at: usize, mix: &MixState, opened: Opened) {
        let draws = mix.sources.values().map(|(given, _)| given.draws.max(given.tried));
        self.note(at, opened, draws.max().unwrap_or(0));
        let StageInfo { report, saved, .. } = &self.stages[at];
        let names = report.sources.iter().filter(|name| !saved.retired.contains(name));
        for (input, name) in names.enumerate() {
            match mix.sources.get(&**name) {
                Some((given, _)) if given.ended => self.visit_input(at, input, &[], opened.next()),
                Some((_, position)) => self.visit_input(at, input, position, opened),
                None => self.visit_input(at, input, &[], opened),
            }
        }
    }

    fn note(&mut self, at: usize, opened: Opened, count: u64) {
        let Some(key) = &self.keys[at] else { return };
        let lane = if self.after_split[at] { self.rank } else { opened.lane };
        // A source that has joined a mix since the checkpoint is at its start.
        let is_new = !self.saved.is_empty() && !self.saved.contains_key(key);
        let place = match opened.is_as_saved && !is_new {
            true => self.saved.get(key).and_then(|lanes| *lanes.get(&lane)?),
            false => Some(Place(opened.epoch, count)),
        };
        self.reach.entry(key.clone()).or_default().insert(lane, place);
    }
}
