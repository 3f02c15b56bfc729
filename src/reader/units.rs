//! Refusing files that count one column of times in different units, or once as plain integers.
//!
//! A column is compared with the first file of the listing that has it. That is the same file for
//! every lane, order and resume, and the files after it need not be opened.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use async_stream::try_stream;
use futures::TryStreamExt;

use super::decode::Restart;
use super::files::Shards;
use super::shard::{Blocks, Shard};
use super::split::Split;
use crate::error::{Error, ErrorKind, Result};
use crate::format::names;
use crate::format::options::Options;
use crate::stats::counters::Counters;
use crate::system::sync::lock;

/// The name and the unit of each column of dates, times, durations or wide integers.
pub(super) type TimeUnits = Vec<(Arc<str>, Arc<str>)>;

/// A record whose columns may hold times.
pub(super) trait Timed: Send + 'static {
    type Schema: Send + Sync;

    /// Records that share it have the same units.
    fn schema(&self) -> &Arc<Self::Schema>;

    fn time_units(&self) -> TimeUnits;
}

/// The units of the files in which a column first comes.
#[derive(Default)]
pub(super) struct FirstUnits {
    files: Vec<(PathBuf, TimeUnits)>,
    /// How many splits of the listing a stream has looked at.
    seen: usize,
}

impl FirstUnits {
    /// Notes the units of the next file of the listing, and checks them.
    pub fn add(&mut self, file: &Path, units: TimeUnits) -> Result<()> {
        let checked = self.check(&units);
        if !self.knows(&units) {
            self.files.push((file.into(), units));
        }
        checked
    }

    fn first(&self, column: &str) -> Option<(&Path, &str)> {
        self.files.iter().find_map(|(file, units)| {
            let at = names::find(column, units.iter().map(|(name, _)| &**name))?;
            Some((&**file, &*units[at].1))
        })
    }

    /// Most files are so, and a wide table would be slow to compare name by name.
    fn is_as_first_file(&self, units: &TimeUnits) -> bool {
        self.files.first().is_some_and(|(_, first)| first == units)
    }

    fn knows(&self, units: &TimeUnits) -> bool {
        self.is_as_first_file(units) || units.iter().all(|(column, _)| self.first(column).is_some())
    }

    fn check(&self, units: &TimeUnits) -> Result<()> {
        if self.is_as_first_file(units) {
            return Ok(());
        }
        units.iter().try_for_each(|(column, unit)| match self.first(column) {
            Some((file, first)) if first != &**unit => Err(Error::setup(format!(
                "column \"{column}\" counts {unit} here, but {first} in {}: write the files with one unit, or give each unit a reader of its own",
                file.display()
            ))),
            _ => Ok(()),
        })
    }
}

type Open<R> = fn(Shard, &Arc<Options>) -> Blocks<R>;
type Shared = Arc<tokio::sync::Mutex<FirstUnits>>;

/// `open`, with a failure in place of the first record whose units differ from the listing's.
pub(super) fn in_one_unit<R: Timed>(
    open: Open<R>,
) -> impl Fn(Shard, &Arc<Options>) -> Blocks<R> + Send + Sync + 'static {
    // Each copy of a pipeline lists the files for itself, and is known by its counters.
    let runs = Mutex::new(Vec::<(Weak<Counters>, Shared)>::new());
    move |shard, options| {
        let (mut runs, run) = (lock(&runs), Arc::downgrade(shard.handle.counters()));
        runs.retain(|(other, _)| other.strong_count() > 0);
        let at = runs.iter().position(|(other, _)| other.ptr_eq(&run)).unwrap_or_else(|| {
            runs.push((run, Shared::default()));
            runs.len() - 1
        });
        checked(open, shard, options.clone(), runs[at].1.clone())
    }
}

fn checked<R: Timed>(
    open: Open<R>,
    shard: Shard,
    options: Arc<Options>,
    first: Shared,
) -> Blocks<R> {
    Box::pin(try_stream! {
        let mut last = None::<Arc<R::Schema>>;
        for await block in open(shard.clone(), &options) {
            let mut block = block?;
            for cut in &mut block.records {
                let is_new = |record: &&R| !last.as_ref().is_some_and(|last| Arc::ptr_eq(last, record.schema()));
                let new = cut.value.as_ref().ok().filter(is_new);
                let Some((schema, units)) = new.map(|record| (record.schema().clone(), record.time_units())) else { continue };
                last = Some(schema);
                if let Err(refusal) = compare(&units, &first, open, &shard, &options).await {
                    cut.value = Err(refusal);
                }
            }
            yield block;
        }
    })
}

async fn compare<R: Timed>(
    units: &TimeUnits,
    first: &Shared,
    open: Open<R>,
    shard: &Shard,
    options: &Arc<Options>,
) -> Result<()> {
    if units.is_empty() {
        return Ok(());
    }
    let mut first = first.lock().await;
    while !first.knows(units)
        && let Some(Split { file, first: part, .. }) =
            shard.handle.listed::<Shards>().splits.get(first.seen)
    {
        if *part == 0 {
            let split = Split { file: file.clone(), bytes: 0..file.size, first: 0, stride: 1 };
            let top = Shard {
                split,
                from: Restart::default(),
                after: 0,
                key: None,
                content: Arc::default(),
                ..shard.clone()
            };
            // That file's own faults are reported when its turn comes.
            let _its_own = first.add(&file.path, units_at_top(open(top, options)).await?);
        }
        first.seen += 1;
    }
    first.check(units)
}

/// The units of the first record that is not bad. A failure to read says nothing of them.
async fn units_at_top<R: Timed>(mut blocks: Blocks<R>) -> Result<TimeUnits> {
    while let Some(block) = blocks.try_next().await? {
        for cut in block.records {
            match cut.value {
                Ok(record) => return Ok(record.time_units()),
                Err(failure) if failure.kind() == ErrorKind::Environment => return Err(failure),
                Err(_) => {}
            }
        }
    }
    Ok(TimeUnits::new())
}
