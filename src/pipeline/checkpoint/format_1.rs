//! Converts a checkpoint of format 1 to format 2.
//!
//! In format 1 a position is a list of bare values. Which stage each belongs to follows from the stages'
//! tags, which list each stage after its inputs, with the sources of a mix in scopes of their own.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use super::position::Position;

const SAMPLERS: &str = "sequential random with_replacement weighted weighted_without_replacement \
    candidates random_data timeline";
const READERS: &str = "lines jsonl csv parquet parquet_tables arrow arrow_tables webdataset \
    tfrecord arrays";
const MIXES: &str = "mix interleave";
const SOURCES: [&str; 4] = [SAMPLERS, READERS, MIXES, "source"];

/// Rewrites the positions in a checkpoint, unless they do not fit its stages.
pub(super) fn upgrade(checkpoint: &mut Value) -> Option<()> {
    let scopes = Scopes(BTreeMap::deserialize(&checkpoint["stages"]).ok()?);
    let (epoch, end) = (checkpoint["epoch"].as_u64()?, scopes.0.get("")?.len());
    for part in checkpoint.get_mut("parts")?.as_array_mut()? {
        let position = part.get_mut("position")?;
        *position = scopes.convert("", end, epoch, position)?;
    }
    Some(())
}

fn is_one_of(names: &str, tag: &str) -> bool {
    names.split(' ').any(|name| tag.split('(').next() == Some(name))
}

/// Where the tags begin of the last stage in `tags` and of all that feed it.
fn first_tag(tags: &[String]) -> Option<usize> {
    let mut missing = 1;
    tags.iter().rposition(|tag| {
        missing += i32::from(is_one_of("zip chain", tag));
        missing -= i32::from(SOURCES.iter().any(|names| is_one_of(names, tag)));
        missing == 0
    })
}

/// What is added to an input's epoch, which `tag` gives after `label`.
fn epoch_offset(tag: &str, label: &str) -> u64 {
    let digits = tag.split(label).nth(1).and_then(|rest| rest.split([',', ')', ' ']).next());
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

struct Scopes(BTreeMap<String, Vec<String>>);

impl Scopes {
    /// Converts the position of the stages whose tags end at `end`, and which were opened for `epoch`.
    fn convert(&self, scope: &str, mut end: usize, mut epoch: u64, old: &Value) -> Option<Value> {
        let (tags, mut old, mut new) =
            (self.0.get(scope)?, old.as_array()?.iter().rev(), Vec::new());
        while old.len() > 0 {
            end = end.checked_sub(1)?;
            let tag = &tags[end];
            let is_on_samples = tag.rsplit(')').next()?.contains(" on samples");
            if !is_on_samples && is_one_of("fetch filter skip shard", tag) {
                continue;
            }
            let state = old.next()?;
            let field = |name: &str| state.get(name);
            let replay = |snapshot: &Value| {
                let (given, digest) = (field("given")?, field("digest")?);
                Some(json!({"stage": {"snapshot": snapshot, "given": given, "digest": digest}}))
            };
            let snapshot = |snapshot| json!({"stage": {"snapshot": snapshot, "given": 0}});
            new.push(match tag.split('(').next()? {
                _ if is_on_samples => replay(&Value::Null)?,
                _ if is_one_of(SAMPLERS, tag) => json!({"sampler": state}),
                _ if is_one_of(READERS, tag) => {
                    let mut reader = state.as_object()?.clone();
                    json!({"files": {"records": reader.remove("$taken")?, "reader": reader}})
                }
                _ if is_one_of(MIXES, tag) => self.mix(scope, epoch, state.clone())?,
                "source" => json!({"source": {"records": state.get(0)?, "position": state.get(1)?}}),
                "take" | "enumerate" => json!({"count": state}),
                "skip_errors" => json!({"skipped": field("$skipped")?}),
                "deal" => json!({"deal": {"errors": state}}),
                "scan" => snapshot(json!({"state": state})),
                "flat_map" => replay(&Value::Null)?,
                "truncated_bptt" => snapshot(state.clone()),
                "pack" if field("group").is_none() => {
                    json!({"stage": {"snapshot": state, "given": field("errors")?}})
                }
                name @ ("repeat" | "epochs") => {
                    let count = Some(state).filter(|_| name == "epochs" && epoch != 0);
                    let pass = if count.is_some() { old.next()? } else { state };
                    epoch = pass.get("$bad_pass").unwrap_or(pass).as_u64()?;
                    json!({"pass": {"epoch": epoch, "count": count, "empty_passes": pass.get("empty_passes")}})
                }
                "chain" => {
                    let second = *state == 1;
                    end = if second { end } else { first_tag(&tags[..end])? };
                    epoch = epoch.wrapping_add(epoch_offset(tag, if second { "right epoch=" } else { "left epoch=" }));
                    json!({"chain": {"second": second}})
                }
                "zip" => {
                    let right_epoch = epoch.wrapping_add(epoch_offset(tag, "right epoch="));
                    let right = self.convert(scope, end, right_epoch, old.next()?)?;
                    end = first_tag(&tags[..end])?;
                    epoch = epoch.wrapping_add(epoch_offset(tag, "left epoch="));
                    json!({"zip": {"pairs": state, "right": right}})
                }
                "lanes" => {
                    let mut state = state.clone();
                    for lane in state.get_mut("lanes")?.as_object_mut()?.values_mut() {
                        let position = lane.get_mut("position")?;
                        *position = self.convert(scope, end, epoch, position)?;
                    }
                    json!({"lanes": state})
                }
                _ => replay(field("group")?)?,
            });
        }
        new.reverse();
        Some(Value::Array(new)).filter(|new| Position::deserialize(new).is_ok())
    }

    fn mix(&self, scope: &str, epoch: u64, mut state: Value) -> Option<Value> {
        for (name, source) in state.get_mut("sources")?.as_object_mut()? {
            let scope = if scope.is_empty() { name.clone() } else { format!("{scope}/{name}") };
            let (tags, position) = (self.0.get(&scope)?, source.get_mut(1)?);
            // Sources of one name share a scope, in which the tags of each follow those of the last.
            let ends = std::iter::successors(Some(tags.len()), |&end| first_tag(&tags[..end]));
            let mut fitting = Vec::from_iter(ends.take_while(|&end| end > 0).filter_map(|end| {
                let offset = epoch_offset(tags[end - 1].rsplit(')').next()?, " with epoch ");
                Some((end, self.convert(&scope, end, epoch.wrapping_add(offset), position)?))
            }));
            let agree = fitting.windows(2).all(|pair| pair[0].1 == pair[1].1);
            *position = if agree { fitting.pop()?.1 } else { json!([{"ambiguous": fitting}]) };
        }
        Some(json!({"mix": state}))
    }
}
