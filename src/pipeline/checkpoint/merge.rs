//! From the checkpoints of one set of ranks to the positions of another.

use serde_json::Value;

use super::identity::are_same;
use super::position::{Position, State, StepsState};
use super::stored::{Checkpoint, Content, Part, Scoped, Sharing};
use crate::error::{Error, Result};
use crate::pipeline::ranks::Replica;

/// No world has this size, so the next run shares the lanes out anew.
const MERGED: usize = 0;

impl Checkpoint {
    /// Joins the checkpoints that all ranks took at one step, in any order. Every rank of the next
    /// run then resumes from the result, however many they are.
    ///
    /// After `shard` or `deal` the ranks mostly hold the same checkpoint, so one is enough; merging
    /// them all still checks that they agree. See [`lanes`](crate::Pipeline::lanes) for an example.
    ///
    /// # Errors
    ///
    /// If the checkpoints are from different runs or steps, or if all are needed and a rank is missing
    /// or there twice.
    pub fn merge(checkpoints: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut checkpoints = checkpoints.into_iter();
        let none = || Error::checkpoint("there are no checkpoints to merge");
        let Self(mut all) = checkpoints.next().ok_or_else(none)?;
        for Self(other) in checkpoints {
            all.check_same_run(&other)?;
            all.resized |= other.resized;
            // A rank that has given nothing has not listed its data.
            all.data.extend(other.data);
            all.history.add(other.history);
            all.parts.extend(other.parts);
        }
        all.parts.sort_by_key(|part| part.rank);
        if all.sharing != Sharing::Any {
            all.check_complete()?;
        }
        match all.sharing {
            Sharing::Any => {
                all.parts = vec![Part { position: all.common_position()?, ..all.lead().clone() }]
            }
            Sharing::All if all.common_position().is_ok() => {}
            // Each can still continue by itself, and only the counts can show a stale one.
            Sharing::All | Sharing::Own(_) | Sharing::Apart => all.check_steps()?,
        }
        Ok(Self(all))
    }
}

impl Content {
    /// Where `replica` continues. A new global batch can give it other lanes than it had.
    pub fn position_of(&self, replica: Replica, has_new_batch: bool) -> Result<Position> {
        let (rank, now, then) = (replica.rank(), replica.world_size(), self.world);
        let anothers = || {
            Error::checkpoint(format!(
                "the checkpoint is rank {}'s, and this is rank {rank}: give each rank its own, or all of them \
                 through `Checkpoint::merge`",
                self.lead().rank
            ))
        };
        match (self.own_part(replica, has_new_batch), &self.sharing) {
            (Some(own), _) => Ok(own.position.clone()),
            (None, Sharing::Own(stage)) if now != then => Err(Error::checkpoint(format!(
                "the checkpoint is from {then} ranks and cannot continue on {now}, because stage \"{stage}\" \
                 comes after the split and is not one-to-one: run on {then}, or move it before the split and \
                 start afresh"
            ))),
            (None, Sharing::Own(stage)) if self.own_part(replica, false).is_some() => {
                Err(Error::checkpoint(format!(
                    "another global batch needs the lanes of all {then} ranks, which cannot be joined because stage \
                 \"{stage}\" comes after the split and is not one-to-one: keep the batch, or move that stage before \
                 the split and start afresh"
                )))
            }
            (None, Sharing::Apart) if now != then => Err(Error::checkpoint(format!(
                "the checkpoint is from {then} ranks and cannot continue on {now}, because a local budget \
                 puts each rank at its own place on the timeline: run on {then}, or start a new epoch"
            ))),
            (None, Sharing::Own(_) | Sharing::Apart) => Err(anothers()),
            (None, Sharing::All) if now == then && !has_new_batch => Err(anothers()),
            (None, Sharing::All) => self.check_complete().and_then(|()| self.common_position()),
            (None, Sharing::Any) => self.common_position(),
        }
    }

    /// The part whose counts `replica` continues.
    pub fn part_of(&self, replica: Replica, has_new_batch: bool) -> &Part {
        self.own_part(replica, has_new_batch).unwrap_or_else(|| self.lead())
    }

    fn own_part(&self, replica: Replica, has_new_batch: bool) -> Option<&Part> {
        let own = self.parts.iter().find(|part| part.rank == replica.rank());
        let can_join = || self.sharing == Sharing::All && self.check_complete().is_ok();
        // A rank that has ended no longer follows a lane that it shares.
        let shares_lanes = self.distributed.is_some_and(|it| !it.lanes.is_multiple_of(self.world));
        let is_behind =
            |own: &Part| (own.end.is_some() && shares_lanes) || own.has_skipped_to_end();
        let own = own.filter(|own| !(has_new_batch && (can_join() || is_behind(own))));
        own.filter(|_| self.world == replica.world_size())
    }

    /// The rank that has come furthest, of those still running if there are any.
    pub fn lead(&self) -> &Part {
        let lead = self
            .parts
            .iter()
            .rev()
            .max_by_key(|part| (!part.is_filling, !part.finished, part.steps));
        lead.expect("a checkpoint has a part")
    }

    fn check_same_run(&self, other: &Self) -> Result<()> {
        let numbers = [
            ("seeds", self.seed, other.seed),
            ("world sizes", self.world as u64, other.world as u64),
            ("order versions", self.order, other.order),
            ("epochs", self.epoch, other.epoch),
        ];
        let differs = |ours: &Scoped, theirs: &Scoped| {
            ours.iter().any(|(scope, ours)| theirs.get(scope).is_some_and(|it| !are_same(it, ours)))
        };
        let is_alike = (&self.sharing, self.distributed) == (&other.sharing, other.distributed)
            && self.stages.keys().eq(other.stages.keys());
        let what = match numbers.into_iter().find(|(_, ours, theirs)| ours != theirs) {
            Some((what, ours, theirs)) => format!("{what} ({ours} and {theirs})"),
            None if !is_alike || differs(&self.stages, &other.stages) => "stages".into(),
            None if !self.history.extends(&other.history)
                || !other.history.extends(&self.history) =>
            {
                "changes".into()
            }
            None if differs(&self.data, &other.data) => "data".into(),
            None => return Ok(()),
        };
        Err(Error::checkpoint(format!(
            "the checkpoints have different {what}: merge those that the ranks of one run took at one step"
        )))
    }

    /// Refuses a checkpoint that lacks a rank. The parts are sorted by rank.
    pub fn check_complete(&self) -> Result<()> {
        let world = self.world;
        if let Some(pair) = self.parts.windows(2).find(|pair| pair[0].rank == pair[1].rank) {
            let rank = pair[0].rank;
            return Err(Error::checkpoint(format!(
                "there are two checkpoints of rank {rank}: give one for each of the {world} ranks"
            )));
        }
        let present =
            self.parts.iter().zip(0..).take_while(|(part, rank)| part.rank == *rank).count();
        if present < world {
            return Err(Error::checkpoint(format!(
                "the checkpoint of rank {present} is missing: merge those of all {world} ranks, from one step"
            )));
        }
        Ok(())
    }

    fn check_steps(&self) -> Result<()> {
        let steps = self.lead().steps;
        let differs = |part: &&Part| part.steps > steps || (part.steps < steps && !part.finished);
        self.parts.iter().find(differs).map_or(Ok(()), |part| Err(self.out_of_step(part)))
    }

    /// The one position that all parts add up to.
    fn common_position(&self) -> Result<Position> {
        let lead = self.lead();
        let mut position = lead.position.clone();
        for part in &self.parts {
            // Where ranks may end unevenly, one that has ended can be behind.
            let may_lag = self.uneven && part.finished && part.steps <= lead.steps
                || part.is_filling && part.steps == lead.steps;
            // And a batch can be short, so one step need not be one number of items.
            let may_differ = self.uneven && part.steps == lead.steps;
            if !(add(&mut position, &part.position, may_differ) || may_lag) {
                return Err(self.out_of_step(part));
            }
        }
        for state in &mut position {
            let State::Steps(steps) = state else { continue };
            // An end that lies ahead of the other ranks is still to be reached.
            let ends = self
                .parts
                .iter()
                .flat_map(|part| &part.end)
                .filter(|end| end.number <= steps.number);
            for (&lane, ended) in ends.flat_map(|end| &end.lanes) {
                if steps.lanes.get(&lane).is_none_or(|own| own.taken < ended.taken) {
                    steps.lanes.insert(lane, ended.clone());
                }
            }
        }
        Ok(position)
    }

    fn out_of_step(&self, part: &Part) -> Error {
        let (lead, world) = (self.lead(), self.world);
        let [one, other] = match self.sharing {
            Sharing::Any => ["one rank", "another"].map(String::from),
            _ => [part, lead].map(|part| format!("rank {}", part.rank)),
        };
        Error::checkpoint(match part.steps == lead.steps {
            true => format!(
                "{one} and {other} are at different places after {} items: the data or a closure differs \
                 between them, or a bad record passed a stage after the split; continue on {world} ranks, each \
                 from its own checkpoint",
                part.steps
            ),
            false => format!(
                "the checkpoints are not from one step: {one} is after {} items, and {other} after {}; \
                 use those of a step that every rank saved",
                part.steps, lead.steps
            ),
        })
    }
}

impl Part {
    /// Whether steps were skipped between its position and its end. Another batch would give them other samples.
    fn has_skipped_to_end(&self) -> bool {
        let filled = self.position.iter().find_map(|state| match state {
            State::Steps(steps) => Some(steps.filled),
            _ => None,
        });
        self.end.as_ref().is_some_and(|end| end.filled > filled.unwrap_or(0))
    }
}

/// Adds another rank's position to `ours`, and says whether the two are at one step. With
/// `may_differ`, that rank may have taken another number of items from its lanes.
fn add(ours: &mut Position, theirs: &Position, may_differ: bool) -> bool {
    let (mut in_step, is_one_length) = (true, ours.len() == theirs.len());
    for pair in ours.iter_mut().rev().zip(theirs.iter().rev()) {
        in_step &= match pair {
            (State::Lanes(ours), State::Lanes(theirs)) => {
                for (&lane, saved) in &theirs.lanes {
                    // A rank that has given nothing since a resize still holds all lanes as they were.
                    if theirs.world != MERGED || !ours.lanes.contains_key(&lane) {
                        ours.lanes.insert(lane, saved.clone());
                    }
                }
                ours.world = MERGED;
                may_differ || ours.step == theirs.step
            }
            (State::Steps(ours), State::Steps(theirs)) => add_steps(ours, theirs, may_differ),
            (State::Skipped(ours), State::Skipped(theirs)) => {
                *ours = *theirs.max(ours);
                true
            }
            (State::Zip { pairs, right }, State::Zip { pairs: their_pairs, right: theirs }) => {
                add(right, theirs, may_differ) && pairs == their_pairs
            }
            (State::Mix(ours), State::Mix(theirs)) => {
                let is_one_mix =
                    ours.past == theirs.past && ours.sources.len() == theirs.sources.len();
                let sources = ours.sources.values_mut().zip(theirs.sources.values());
                sources.fold(is_one_mix, |in_step, (ours, theirs)| {
                    add(&mut ours.1, &theirs.1, may_differ) && in_step && ours.0 == theirs.0
                })
            }
            // The states before it are those of each rank's own snapshot, and any one rank's will do.
            (State::Stage(ours), State::Stage(theirs)) if ours.timed || theirs.timed => {
                return in_step && ours.earlier + ours.given == theirs.earlier + theirs.given;
            }
            (State::Stage(ours), State::Stage(theirs)) => {
                (ours.given, ours.digest) == (theirs.given, theirs.digest)
                    && unordered(&ours.snapshot) == unordered(&theirs.snapshot)
            }
            (State::Files { records, .. }, State::Files { records: theirs, .. }) => {
                records == theirs
            }
            // One rank's pass may have had a good item, and another's none yet.
            (State::Pass(ours), State::Pass(theirs)) => {
                (ours.epoch, ours.count) == (theirs.epoch, theirs.count)
            }
            (State::Ambiguous(ours), State::Ambiguous(theirs)) => ours
                .iter_mut()
                .zip(theirs)
                .all(|(ours, theirs)| add(&mut ours.1, &theirs.1, may_differ)),
            (ours, theirs) => ours == theirs,
        };
    }
    in_step && is_one_length
}

/// [`add`] for `distribute`, where two ranks can share a lane. The one that has taken more of it is right.
fn add_steps(ours: &mut StepsState, theirs: &StepsState, may_differ: bool) -> bool {
    let mut in_step = (ours.number, ours.filled) == (theirs.number, theirs.filled);
    (ours.number, ours.filled) = (ours.number.max(theirs.number), ours.filled.max(theirs.filled));
    // A count of bad records only holds for the same lanes, so others may be reported again.
    let has_same_lanes =
        ours.lanes.len() == theirs.lanes.len() && ours.lanes.keys().eq(theirs.lanes.keys());
    ours.errors = if has_same_lanes { ours.errors.min(theirs.errors) } else { 0 };
    for (&lane, saved) in &theirs.lanes {
        match ours.lanes.get_mut(&lane).filter(|own| own.taken >= saved.taken) {
            Some(_) if may_differ => {}
            Some(own) => {
                in_step &=
                    own.taken == saved.taken && add(&mut own.position, &saved.position, false)
            }
            None => drop(ours.lanes.insert(lane, saved.clone())),
        }
    }
    in_step || may_differ
}

/// A snapshot with its lists sorted, since equal hash sets list their members in different orders.
fn unordered(snapshot: &Value) -> Value {
    match snapshot {
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(unordered));
            items.sort_by_cached_key(Value::to_string);
            items.into()
        }
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), unordered(value))).collect()
        }
        other => other.clone(),
    }
}
