//! Which of the changes that a program asks for are new, and where those begin.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::downstream::downstream;
use crate::pipeline::checkpoint::{Change, Content, Place, What};
use crate::pipeline::plan::info::StageInfo;

/// The stage that something is wrong with, and what that is.
pub(crate) type Fault = (usize, String);

/// What checkpoints call each stage that can change: its number among the tags of its scope, and that scope.
pub(crate) fn keys(stages: &[StageInfo]) -> Vec<Option<String>> {
    let mut tags = HashMap::new();
    let key = |stage: &StageInfo| {
        let (scope, _) = (stage.saved.scope.clone(), stage.saved.tag.as_ref()?);
        let number = *tags.entry(scope).and_modify(|number| *number += 1).or_insert(0);
        stage.saved.changes.as_ref().map(|_| format!("{number}:{}", stage.saved.scope))
    };
    stages.iter().map(key).collect()
}

/// The scopes of the sources that mixes know only by name.
pub(crate) fn retired(stages: &[StageInfo]) -> Vec<String> {
    let scopes = stages.iter().flat_map(|StageInfo { saved, .. }| {
        let scope =
            if saved.scope.is_empty() { String::new() } else { format!("{}/", saved.scope) };
        saved.retired.iter().map(move |name| format!("{scope}{name}"))
    });
    scopes.collect()
}

/// All the changes of a run of `epoch`. Those that `saved` lacks begin where it has reached.
pub(crate) fn changes(
    stages: &[StageInfo],
    saved: Option<&Content>,
    epoch: u64,
) -> Result<Vec<Change>, Fault> {
    let mut changes = saved.map(|saved| saved.history.changes.clone()).unwrap_or_default();
    let (keys, downstream) = (keys(stages), downstream(stages));
    let step = saved.map_or(0, |saved| next_step(stages, &keys, saved));
    let last_epochs = last_epochs(stages, epoch);
    let new_change = |at: usize, key: &String, what| {
        let (epoch, places) = match saved {
            Some(saved) => {
                beginning(&stages[at], key, saved, epoch).ok_or_else(|| (at, no_reach()))?
            }
            None => Default::default(),
        };
        if downstream[at].copies > downstream[at].lanes && !places.is_empty() {
            let fault = "it cannot change at a resume, because it is an input of a `zip`, of which each lane \
                         reads all and is at a place of its own: undo the change, or start afresh";
            return Err((at, fault.into()));
        }
        let (key, stage) = (key.clone(), stages[at].name.to_string());
        let step = if saved.is_some_and(|saved| saved.epoch == epoch) { step } else { 0 };
        Ok(Change { key, stage, what, epoch, step, places })
    };
    for (at, (stage, key)) in stages.iter().zip(&keys).enumerate() {
        let (Some(key), Some(asked)) = (key, &stage.saved.changes) else { continue };
        let own = changes.iter().filter(|it| it.key == *key && !it.is_sift());
        let made = Vec::from_iter(own.map(|it| &it.what));
        let added = stage.saved.added.get(made.len()).and_then(Option::as_ref);
        for what in new_among(asked, &made).map_err(|fault| (at, fault))? {
            let (change, number) = (new_change(at, key, what)?, changes.len());
            let goes_on = saved.is_some_and(|it| it.epoch == epoch && !is_over(it));
            if let Some((source, last)) = added.zip(last_epochs[at]).filter(|_| goes_on) {
                check_unended(&change, source, last).map_err(|fault| (at, fault))?;
            }
            let is_sifted = saved.is_some() && matches!(change.what, What::LeaveOut(_));
            changes.push(change);
            let holds_its_items = |&later: &usize| {
                is_sifted && stages[later].saved.sifts && later - stages[later].upstream <= at
            };
            for later in (at + 1..stages.len()).filter(holds_its_items) {
                let Some(key) = &keys[later] else { continue };
                changes.push(new_change(later, key, What::Sift(number))?);
            }
        }
    }
    Ok(changes)
}

/// Whether all ranks had seen the end of the epoch.
fn is_over(saved: &Content) -> bool {
    saved.lead().finished && (!saved.uneven || saved.parts.len() == saved.world)
}

/// The last epoch that each stage is opened for in a run of `epoch`, unless it is repeated with no end.
fn last_epochs(stages: &[StageInfo], epoch: u64) -> Vec<Option<u64>> {
    let mut last = vec![Some(epoch); stages.len()];
    for (at, StageInfo { inputs, draws, .. }) in stages.iter().enumerate().rev() {
        for (input, back) in inputs.iter().enumerate() {
            last[at - back] = last[at].and_then(|own| match &draws.first_pass {
                Some(first) => first(own).checked_add(draws.passes?.checked_sub(1)?),
                None => {
                    own.checked_add(draws.pins.get(input).and_then(|pin| pin.epoch).unwrap_or(0))
                }
            });
        }
    }
    last
}

/// Refuses weights that add a `source`, if a lane would only have them after its `last` epoch.
fn check_unended(change: &Change, source: &str, last: u64) -> Result<(), String> {
    let Some((lane, _)) = change.places.iter().find(|(_, Place(epoch, _))| *epoch > last) else {
        return Ok(());
    };
    Err(format!(
        "it has read all its data in lane {lane}, which would never read its share of the source \"{source}\": add \
         the source at an earlier checkpoint, or raise the number of `epochs`, or add it when this epoch is over"
    ))
}

/// Skipped steps have numbers too, so the count of steps only serves where there is no `distribute`.
fn next_step(stages: &[StageInfo], keys: &[Option<String>], saved: &Content) -> u64 {
    let split = stages.iter().position(|stage| stage.ranks.distribution.is_some());
    let place = split.and_then(|at| *saved.history.reach.get(keys[at].as_ref()?)?.get(&0)?);
    place.map_or(saved.lead().steps, |Place(_, number)| number)
}

/// What a stage is `asked` to do and has not `made` yet.
fn new_among(asked: &[What], made: &[&What]) -> Result<Vec<What>, String> {
    let lacks = |what: &What| {
        format!(
            "the checkpoint has had the change \"{what}\", and this pipeline lacks it: keep earlier changes in \
             the program as they were, and add new ones after them"
        )
    };
    match asked {
        [batch @ What::Batch(_), skip] => {
            let last = |is_batch| made.iter().rfind(|it| matches!(it, What::Batch(_)) == is_batch);
            let skipped = last(false).map_or(What::Skip(Vec::new()), |&what| what.clone());
            let new =
                [(last(true) != Some(&batch)).then_some(batch), (skipped != *skip).then_some(skip)];
            Ok(new.into_iter().flatten().cloned().collect())
        }
        [What::LeaveOut(names)] => {
            let (mut new, mut lacking) = (HashSet::<_>::from_iter(names), Vec::new());
            for what in made {
                let What::LeaveOut(names) = what else { return Err(lacks(what)) };
                lacking.extend(names.iter().filter(|name| !new.remove(name)).cloned());
            }
            if !lacking.is_empty() {
                return Err(lacks(&What::LeaveOut(lacking)));
            }
            let mut new = Vec::from_iter(new.into_iter().cloned());
            new.sort_unstable();
            Ok(Vec::from_iter((!new.is_empty()).then_some(What::LeaveOut(new))))
        }
        _ => match made.iter().zip(0..).find(|(made, at)| asked.get(*at) != Some(made)) {
            Some((what, _)) => Err(lacks(what)),
            None => Ok(asked[made.len()..].to_vec()),
        },
    }
}

/// The epoch and the places at which a new change of `stage` begins, if `saved` tells them.
fn beginning(
    stage: &StageInfo,
    key: &str,
    saved: &Content,
    epoch: u64,
) -> Option<(u64, BTreeMap<usize, Place>)> {
    let is_unread = saved.parts.iter().all(|part| part.position.is_empty());
    if is_unread || !saved.stages.contains_key(&stage.saved.scope) {
        return Some((saved.epoch, BTreeMap::new()));
    }
    let known = |lanes: &BTreeMap<usize, Option<Place>>| {
        lanes.iter().map(|(&lane, &place)| Some((lane, place?))).collect()
    };
    match saved.history.reach.get(key).and_then(known) {
        Some(places) => Some((saved.epoch, places)),
        // The steps so far are not made again, so the program's batch can hold for all.
        None if stage.ranks.distribution.is_some() => Some((saved.epoch, BTreeMap::new())),
        None => (epoch > saved.epoch).then(|| (saved.epoch + 1, BTreeMap::new())),
    }
}

fn no_reach() -> String {
    "the checkpoint comes from an earlier release, and does not say how far this stage had read ahead, so it \
     cannot change here: resume without the change, and make it at a later checkpoint"
        .into()
}

/// Refuses to go from `earlier`, or from the start, through `changes`, which are those of `later` and any new ones.
pub(crate) fn check_replay(
    changes: &[Change],
    earlier: Option<&Content>,
    later: &Content,
) -> Result<(), &'static str> {
    let counts_late = later.history.counts_late;
    let is_counted = |change: &Change| matches!(change.what, What::Width(_) | What::Sift(_));
    let is_too_early = earlier.is_none_or(|it| it.history.reach.is_empty());
    if counts_late && is_too_early && changes.iter().any(is_counted) {
        return Err(
            "this run began with an earlier release, which did not count the outputs of packers and windows, so its \
             changes cannot be replayed from there: resume from a checkpoint that this release wrote",
        );
    }
    let Some(earlier) = earlier else { return Ok(()) };
    let is_ahead = |change: &Change| {
        let mut reach = earlier.history.reach.get(&change.key).into_iter().flatten();
        let is_beyond = |(lane, reached): (&usize, &Option<Place>)| match change.places.get(lane) {
            Some(&begins) => Some(begins) >= *reached,
            None => reached.is_none_or(|Place(_, count)| count == 0),
        };
        change.epoch > earlier.epoch || change.epoch == earlier.epoch && reach.all(is_beyond)
    };
    let mut unmade = changes.iter().skip(earlier.history.changes.len());
    match later.history.extends(&earlier.history) && unmade.all(is_ahead) {
        true => Ok(()),
        false => Err(
            "the checkpoint to resume from has had other changes than the one to replay, so the two are \
                      not from one run: resume from a checkpoint from before they parted",
        ),
    }
}
