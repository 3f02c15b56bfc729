//! The stored form of a position.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::format_1;
use super::history::{Change, History};
use super::identity::{are_same, is_same};
use super::position::{Position, State, StepsState, rising};
use crate::error::{Error, Result};
use crate::pipeline::ranks::Replica;
use crate::random::digest::Digest;
use crate::system::replace;

/// The layout of the file.
const FORMAT: u64 = 2;
/// The algorithms that turn a seed into an order. Order 2 gives each input of a `zip` or a `chain`
/// draws of its own. Order 3 gives lanes equal shares of files, and ends a vote with the last rank's data.
pub(crate) const ORDER: u64 = 3;
const FORMAT_FIELD: &str = "batchline_checkpoint";
const SKIP_ERRORS: &str = "skip_errors()";

/// The place just after the last item that a pipeline delivered. It holds positions, and no data but
/// the state of a `scan` or of a [`Stage`](crate::stage::Stage) of your own.
///
/// Store it with [`save`](Self::save), or through `serde` inside your model's own checkpoint.
///
/// ```
/// use batchline::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("loader.json");
///
/// let build = || sampler::sequential(10).batch(4);
/// let mut first = build().blocking();
/// assert_eq!(first.next().unwrap()?, [0, 1, 2, 3]);
/// first.checkpoint()?.save(&path)?;
///
/// let mut second = build().resume(Checkpoint::load(&path)?).blocking();
/// assert_eq!(second.next().unwrap()?, [4, 5, 6, 7]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint(pub(crate) Content);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub order: u64,
    pub seed: u64,
    pub epoch: u64,
    pub stages: Scoped,
    /// Each source's identity; empty before the first item.
    pub data: Scoped,
    pub world: usize,
    pub sharing: Sharing,
    /// Whether ranks may end at different steps.
    pub uneven: bool,
    /// Whether a change of world has changed the length, so that what remains is not known.
    pub resized: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distributed: Option<Distributed>,
    #[serde(default, skip_serializing_if = "History::is_empty")]
    pub history: History,
    /// One rank's, or all after a merge.
    pub parts: Vec<Part>,
}

/// The lanes and the global batch of a run's `distribute`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Distributed {
    pub lanes: usize,
    pub batch: usize,
}

/// Words about some of the stages, in order, by their scope.
pub(crate) type Scoped = BTreeMap<String, Vec<String>>;

/// Whose checkpoints a rank needs, if it is not to continue from its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sharing {
    Any,
    All,
    /// No others will do, because of the stage with this name.
    Own(String),
    /// No others will do, because each rank is at a place of its own on a timeline.
    Apart,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    /// 0 if any rank can use it.
    pub rank: usize,
    pub position: Position,
    #[serde(deserialize_with = "rising")]
    pub delivered: u64,
    /// The good items among those.
    #[serde(deserialize_with = "rising")]
    pub steps: u64,
    pub finished: bool,
    /// Whether its data has ended and its last steps were fillers, which its position does not count.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filling: bool,
    /// Where its `distribute` has ended before that of other ranks may have, with the number of the next step.
    /// Its position does not count the steps that were skipped after its last.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<StepsState>,
}

impl Checkpoint {
    /// The [`epoch`](crate::Pipeline::epoch) that the pipeline was opened for.
    pub fn epoch(&self) -> u64 {
        self.0.epoch
    }

    /// How many items, bad records included, had been delivered since that epoch's start.
    /// After a merge, it is the most of any rank that had not ended.
    pub fn delivered(&self) -> u64 {
        self.0.lead().delivered
    }

    /// The good items among those, which are the trainer's steps.
    pub fn steps(&self) -> u64 {
        self.0.lead().steps
    }

    /// Its epoch and its steps, by which checkpoints of one run are ordered.
    pub(crate) fn moment(&self) -> (u64, u64) {
        (self.epoch(), self.steps())
    }

    /// Whether the consumer had seen the end of the stream.
    pub fn is_finished(&self) -> bool {
        self.0.lead().finished
    }

    /// The lanes of the run's [`distribute`](crate::Pipeline::distribute), if it has one.
    pub fn lanes(&self) -> Option<usize> {
        self.0.distributed.map(|distributed| distributed.lanes)
    }

    /// Whether it stands for all ranks, so that there is nothing to [`merge`](Self::merge) it with.
    pub fn is_complete(&self) -> bool {
        self.0.sharing == Sharing::Any || self.0.parts.len() == self.0.world
    }

    /// What the run has changed so far, in order: weights, the width of rows, what is left out, the global
    /// batch and the steps to skip. [`replay`](crate::Pipeline::replay) makes them again.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.0.history.listed()
    }

    /// Writes the checkpoint as JSON, and syncs it to disk. Whenever the process dies, `path` holds
    /// either the old checkpoint or the new one.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let write = || {
            let mut file = replace::begin(path)?;
            file.write_all(format!("{}\n", self.to_value()).as_bytes())?;
            replace::finish(file, path).map(drop)
        };
        write().map_err(|error| {
            Error::fatal(error).context(format_args!("cannot save {}", path.display()))
        })
    }

    /// Reads a checkpoint that [`save`](Self::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            let file = BufReader::new(File::open(path).map_err(Error::fatal)?);
            match serde_json::from_reader(file) {
                Err(error) if error.is_io() => Err(Error::fatal(error)),
                value => Self::from_value(value.map_err(damaged)?),
            }
        };
        read().map_err(|error| error.context(path.display()))
    }

    /// Like [`load`](Self::load), but gives `None` if there is no such file, as on a first run.
    pub fn load_if_exists(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let is_missing = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        match Self::load(path) {
            Err(error) if error.downcast_ref().is_some_and(is_missing) => Ok(None),
            loaded => loaded.map(Some),
        }
    }

    /// Refuses a pipeline that is not the one that was saved, apart from the `retired` scopes.
    pub(crate) fn verify(&self, seed: u64, stages: &Scoped, retired: &[String]) -> Result<()> {
        let saved = &self.0;
        if saved.seed != seed {
            let then = saved.seed;
            return Err(Error::checkpoint(format!(
                "the checkpoint has seed {then}, and this pipeline has seed {seed}: use seed {then}, or start afresh"
            )));
        }
        let stages = &self.comparable(stages);
        // A mix may gain a source, so only the scopes that were saved are compared.
        let is_retired = |scope: &str| {
            let mut rests = retired.iter().filter_map(|name| scope.strip_prefix(name));
            !stages.contains_key(scope)
                && rests.any(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        for (scope, then) in saved.stages.iter().filter(|(scope, _)| !is_retired(scope)) {
            let Some(now) = stages.get(scope) else {
                return Err(Error::checkpoint(format!(
                    "the checkpoint has a source \"{scope}\", and this pipeline has none: keep it in the mix, \
                     or name it with `Mix::retired_source`, and take its weight away with `Mix::change_weights`"
                )));
            };
            if !are_same(then, &now[..now.len() - added_skips(scope, then, now)]) {
                let at = then.iter().zip(now).take_while(|(then, now)| is_same(then, now)).count();
                let difference = match (then.get(at), now.get(at)) {
                    (was, Some(is)) if is == SKIP_ERRORS && was == now.get(at + 1) => {
                        "`skip_errors` can only be added at the end".into()
                    }
                    (Some(was), Some(is)) => format!("it has {was} where this one has {is}"),
                    (Some(was), None) => format!("this one lacks {was}"),
                    (None, _) => format!("this one adds {}", now[at]),
                };
                let within = if scope.is_empty() { "" } else { &format!("in source \"{scope}\" ") };
                // A sampler's tag holds the size of its data.
                let is_data = at == 0 || then.get(at).is_some_and(|tag| tag.starts_with("fetch("));
                let or_data = if is_data { " or other data" } else { "" };
                return Err(Error::checkpoint(format!(
                    "the checkpoint is from another pipeline{or_data}: {within}{difference}; \
                     build the stages that were saved ({}), or start afresh",
                    then.join(", ")
                )));
            }
        }
        Ok(())
    }

    /// The tags of a pipeline, to be compared with those that were saved.
    ///
    /// In order 1 a second input drew as it does with the whole pipeline's seed for its own, so a
    /// program may have been given that seed since.
    fn comparable(&self, stages: &Scoped) -> Scoped {
        let (mut stages, pin) = (stages.clone(), format!("right seed={})", self.0.seed));
        if let (1, Some(then), Some(now)) =
            (self.0.order, self.0.stages.get(""), stages.get_mut(""))
            && !then.iter().any(|tag| tag.contains("right seed="))
        {
            for tag in now {
                if let Some(rest) = tag.strip_suffix(&pin) {
                    *tag = format!("{})", rest.trim_end_matches(", "));
                }
            }
        }
        stages
    }

    /// Where `replica` continues in a pipeline with these stages, which `verify` has allowed.
    pub(crate) fn position(
        &self,
        replica: Replica,
        stages: &Scoped,
        has_new_batch: bool,
    ) -> Result<Position> {
        let mut position = self.0.position_of(replica, has_new_batch)?;
        if let Some((then, now)) = self.0.stages.get("").zip(self.comparable(stages).get(""))
            && !position.is_empty()
        {
            position.extend(vec![State::Skipped(0); added_skips("", then, now)]);
        }
        Ok(position)
    }

    fn to_value(&self) -> Value {
        let mut value = serde_json::json!(self.0);
        value[FORMAT_FIELD] = FORMAT.into();
        value["checksum"] = checksum(&value).into();
        value
    }

    /// Reads the object that `save` writes, or the string that `serde` does.
    fn from_value(value: Value) -> Result<Self> {
        let mut value = match value {
            Value::String(text) if text.starts_with('{') => {
                serde_json::from_str(&text).map_err(damaged)?
            }
            object => object,
        };
        let Some(format) = value.get(FORMAT_FIELD).and_then(Value::as_u64) else {
            return Err(Error::checkpoint("this is not a batchline checkpoint"));
        };
        let order = value["order"].as_u64().unwrap_or(0);
        if format > FORMAT || order > ORDER {
            return Err(Error::checkpoint(format!(
                "the checkpoint has format {format} and order {order}, and this batchline knows format \
                 {FORMAT} and order {ORDER}: upgrade batchline"
            )));
        }
        let stored = value.as_object_mut().and_then(|fields| fields.remove("checksum"));
        // A fuzzer would never get past it.
        if stored != Some(checksum(&value).into()) && !cfg!(fuzzing) {
            return Err(damaged("its checksum does not match"));
        }
        if format == 1 {
            format_1::upgrade(&mut value)
                .ok_or_else(|| damaged("its position does not fit its stages"))?;
        }
        let content: Content = serde_json::from_value(value).map_err(damaged)?;
        (!content.parts.is_empty())
            .then_some(Self(content))
            .ok_or_else(|| damaged("it holds no position"))
    }
}

/// How many `skip_errors` a resume has put at the pipeline's end, where they change no earlier stage.
fn added_skips(scope: &str, then: &[String], now: &[String]) -> usize {
    let parts = now.split_at_checked(then.len());
    let added = parts.filter(|(kept, _)| scope.is_empty() && are_same(then, kept));
    let added = added.map_or(&[][..], |(_, added)| added);
    if added.iter().all(|tag| tag == SKIP_ERRORS) { added.len() } else { 0 }
}

fn damaged(cause: impl Into<crate::BoxError>) -> Error {
    Error::checkpoint(cause).context("the checkpoint is damaged")
}

/// Hashes the content and not its spelling, which other programs and `serde_json`'s features vary.
fn checksum(value: &Value) -> String {
    fn add(digest: Digest, value: &Value) -> Digest {
        match value {
            Value::Null => digest.word(0),
            Value::Bool(flag) => digest.word(1).word(u64::from(*flag)),
            Value::Number(number) => match number.as_i128() {
                Some(whole) => digest.word(2).bytes(&whole.to_le_bytes()),
                None => digest.word(3).word(number.as_f64().unwrap_or_default().to_bits()),
            },
            Value::String(text) => digest.word(4).bytes(text.as_bytes()),
            Value::Array(items) => items.iter().fold(digest.word(5).word(items.len() as u64), add),
            Value::Object(fields) => {
                let key = |key: &str| Digest::default().bytes(key.as_bytes());
                let each = fields.iter().map(|(name, value)| add(key(name), value));
                digest.word(6).word(each.map(Digest::finish).fold(0, u64::wrapping_add))
            }
        }
    }
    format!("{:016x}", add(Digest::default(), value).finish())
}

// One string, which binary formats can hold, and whose 64-bit numbers no other program will round.
impl Serialize for Checkpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_value().to_string())
    }
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = match deserializer.is_human_readable() {
            true => Value::deserialize(deserializer)?,
            false => String::deserialize(deserializer)?.into(),
        };
        Self::from_value(value).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;
    use crate::data::{ElementType, Record, Schema, StreamDescription};
    use crate::prelude::*;

    /// A resume after one item, with one number of the last stage's state changed behind the checksum.
    fn edited<T: Send + 'static>(
        pipeline: Pipeline<T>,
        pointer: &str,
        number: u64,
    ) -> Option<Pipeline<T>> {
        let mut first = pipeline.fresh().blocking();
        assert!(first.next().unwrap().is_ok());
        let mut saved = serde_json::json!(first.checkpoint().unwrap().0);
        let state = saved["parts"][0]["position"].as_array_mut().unwrap().last_mut().unwrap();
        *state.pointer_mut(pointer).unwrap() = number.into();
        Some(pipeline.resume(Checkpoint(Content::deserialize(saved).ok()?)))
    }

    fn is_refused<T: Send + 'static>(pipeline: Pipeline<T>, pointer: &str, number: u64) -> bool {
        let Some(resumed) = edited(pipeline, pointer, number) else { return true };
        let error = resumed.blocking().find_map(Result::err);
        error.is_some_and(|error| error.kind() == ErrorKind::Checkpoint)
    }

    #[test]
    fn counts_that_would_overflow_are_refused() {
        let numbers = || sampler::sequential(9);
        assert!(is_refused(numbers().lanes(2), "/lanes/lanes/0/taken", u64::MAX));
        assert!(is_refused(numbers().enumerate(), "/count", u64::MAX));
        assert!(is_refused(numbers().zip(numbers()), "/zip/pairs", u64::MAX));
        assert!(is_refused(numbers().skip_errors(1), "/skipped", u64::MAX));
        assert!(!is_refused(numbers().enumerate(), "/count", 1 << 62));
        let mix = Mix::new(Stop::AllEnd).source("a", 1.0, numbers()).by_tokens(|_| 2).build();
        assert!(is_refused(mix, "/mix/sources/a/0/tokens", u64::MAX));
    }

    #[test]
    fn totals_that_would_overflow_are_refused() {
        for total in ["delivered", "steps"] {
            let mut saved = serde_json::json!(sampler::sequential(9).checkpoint().unwrap().0);
            saved["parts"][0][total] = u64::MAX.into();
            assert!(Content::deserialize(saved).is_err(), "{total}");
        }
    }

    #[test]
    fn the_last_epoch_that_can_be_counted_is_followed_by_the_first() {
        let numbers = edited(sampler::sequential(2).repeat(), "/pass/epoch", u64::MAX).unwrap();
        let rest: Result<Vec<_>> = numbers.blocking().take(3).collect();
        assert_eq!(rest.unwrap(), [1, 0, 1]);
    }

    #[test]
    fn a_place_past_the_end_of_a_sequence_is_refused() {
        let sequences = || sampler::sequential(9).map(|_| vec![1u32; 5]);
        let schema = Schema::new([StreamDescription::dense("x", ElementType::U32, [])]).unwrap();
        let rows = sequences().map(|x| Record::new().with("x", x)).truncated_bptt(&schema, 4, 2);
        assert!(is_refused(rows, "/stage/snapshot/unfinished/0/2", 6));
        assert!(is_refused(sequences().pack(Packing::concat(2)), "/stage/snapshot/used", 6));
    }
}
