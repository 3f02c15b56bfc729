//! Datasets that Hugging Face's `datasets` has saved or cached.
//!
//! `state.json` lists a saved dataset's shards. Its folder can also hold the shards of an earlier
//! save, and caches that hold the rows again after a `map`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::read_records;
use crate::error::{Error, Result};
use crate::storage::file::Listed;
use crate::storage::list::Found;
use crate::storage::look_up::look_up;
use crate::storage::remote::Remote;

const STATE: &str = "state.json";
const INFO: &str = "dataset_info.json";

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    shards: Vec<Shard>,
    /// Early versions saved all rows, and beside them the indices of those that count.
    #[serde(rename = "_indices_data_files")]
    indices: Option<Vec<Shard>>,
}

#[derive(Deserialize)]
struct Shard {
    filename: String,
}

#[derive(Deserialize)]
struct Info {
    splits: BTreeMap<String, IgnoredAny>,
}

/// Leaves out what is not the dataset's rows, wherever some of its rows are among the files.
pub(super) fn keep_shards(found: &mut Found, remote: &Remote) -> Result<()> {
    let mut folders = BTreeMap::<&Path, Vec<&Listed>>::new();
    for file in found.files.iter().filter(|file| is_arrow(file)) {
        folders.entry(file.folder()).or_default().push(file);
    }
    let splits = found.files.iter().find(|file| file.path.ends_with("dataset_dict.json"));
    match splits {
        _ if folders.is_empty() => return Ok(()),
        Some(splits) => {
            let advice = "this saved dataset comes in splits: name the folder of one";
            return Err(splits.locate(Error::setup(advice)));
        }
        None => {}
    }
    let listed_states = found.files.iter().filter(|file| file.path.ends_with(STATE));
    let mut states =
        Vec::from_iter(listed_states.filter(|file| folders.contains_key(file.folder())).cloned());
    let whole = HashSet::<_>::from_iter(states.iter().map(|state| state.folder().to_owned()));
    let may_be_saved = |files: &[&Listed]| {
        let is_shard = |file: &&Listed| {
            ["data-", "dataset."].iter().any(|start| file.name().starts_with(start))
        };
        files.iter().any(is_shard) && (files.len() > 1 || files[0].unnamed > 0)
    };
    let unseen =
        folders.iter().filter(|(folder, files)| !whole.contains(**folder) && may_be_saved(files));
    states.extend(
        look_up(&Vec::from_iter(unseen.map(|(folder, _)| (*folder, STATE))), remote)?.concat(),
    );

    let mut shards_in = HashMap::new();
    for (file, text) in states.iter().zip(read_records(&states)?) {
        let folder = file.folder();
        let state = match serde_json::from_slice::<State>(&text) {
            Ok(state) => state,
            // Any program can write a file of this name.
            Err(error) if error.is_data() || text.first().is_some_and(|&first| first != b'{') => {
                continue;
            }
            Err(error) => return Err(file.locate(Error::setup(error).context("it is damaged"))),
        };
        if state.indices.is_some_and(|indices| !indices.is_empty()) {
            return Err(file.locate(Error::setup(
                "only some of this saved dataset's rows count: load it with `datasets`, and save it again",
            )));
        }
        let shards = BTreeSet::from_iter(state.shards.into_iter().map(|shard| shard.filename));
        let taken = folders[folder].iter().filter(|file| shards.contains(&*file.name()));
        let taken = Vec::from_iter(taken);
        let is_whole = whole.contains(folder) && file.unnamed > 0;
        if taken.len() < shards.len() && (is_whole || taken.iter().any(|file| file.unnamed > 0)) {
            refuse_missing(file, &shards, remote)?;
        }
        // Files among which there is none of the shards were asked for on purpose.
        if !taken.is_empty() || shards.is_empty() {
            shards_in.insert(folder.to_owned(), shards);
        }
    }

    // The folder in which `load_dataset` keeps its rows has a description, and no state.
    let described = found.files.iter().filter(|file| file.path.ends_with(INFO));
    for info in described.clone().filter(|info| info.unnamed > 0) {
        if let Some(files) = folders.get(info.folder())
            && !shards_in.contains_key(info.folder())
        {
            refuse_splits(info, files)?;
        }
    }
    let described = HashSet::<_>::from_iter(described.map(|file| file.folder().to_owned()));
    let is_cache = |file: &Listed| is_cache(file, described.contains(file.folder()));
    let with_rows = folders.iter().filter(|(_, files)| !files.iter().all(|file| is_cache(file)));
    let with_rows = HashSet::<_>::from_iter(with_rows.map(|(folder, _)| folder.to_path_buf()));
    found.leave_out(|file| match (shards_in.get(file.folder()), &*file.name()) {
        _ if !with_rows.contains(file.folder()) => None,
        (Some(shards), name) if shards.contains(name) => None,
        (Some(_), STATE | INFO) => Some(DESCRIPTION),
        (Some(_), _) => Some("not among the shards that state.json lists"),
        (None, STATE | INFO) => described.contains(file.folder()).then_some(DESCRIPTION),
        (None, _) => is_cache(file).then_some("caches of a Hugging Face dataset"),
    });
    Ok(())
}

/// Refuses a dataset whose folder lacks a shard. A glob may have passed over some that are there.
fn refuse_missing(state: &Listed, shards: &BTreeSet<String>, remote: &Remote) -> Result<()> {
    let present = look_up(&[(state.folder(), "*.arrow")], remote)?.concat();
    let present = HashSet::<_>::from_iter(present.iter().map(Listed::name));
    match shards.iter().find(|name| !present.contains(name.as_str())) {
        Some(name) => Err(state.locate(Error::setup(format!(
            "it lists the shard {name:?}, which is missing: restore it, or name the others in full"
        )))),
        None => Ok(()),
    }
}

/// Refuses a folder of `load_dataset` that has several splits, whose test rows would be trained on.
fn refuse_splits(info: &Listed, files: &[&Listed]) -> Result<()> {
    let text = read_records(std::slice::from_ref(info))?.concat();
    let Ok(Info { splits }) = serde_json::from_slice(&text) else { return Ok(()) };
    // The files are `NAME-SPLIT.arrow`, or `NAME-SPLIT-00000-of-00002.arrow`.
    let globs = splits.keys().filter_map(|split| {
        let has = |end| files.iter().any(|file| file.name().contains(&format!("-{split}{end}")));
        let end = if has("-0") { "-*.arrow" } else { has(".arrow").then_some(".arrow")? };
        Some(format!("*-{split}{end}"))
    });
    match &Vec::from_iter(globs)[..] {
        [] | [_] => Ok(()),
        globs => Err(info.locate(Error::setup(format!(
            "this dataset comes in splits: name the files of one, with the glob {}",
            globs.join(" or ")
        )))),
    }
}

const DESCRIPTION: &str = "the description of a Hugging Face dataset";

fn is_arrow(file: &Listed) -> bool {
    file.path.extension().is_some_and(|end| end == "arrow")
}

/// Where no description shows whose the folder is, only the 16 hex digits of a fingerprint tell.
fn is_cache(file: &Listed, is_described: bool) -> bool {
    let has_fingerprint = |rest: &str| rest.bytes().take_while(u8::is_ascii_hexdigit).count() == 16;
    is_arrow(file)
        && file
            .name()
            .strip_prefix("cache-")
            .is_some_and(|rest| is_described || has_fingerprint(rest))
}
