//! Refusing files that count one column of times in different units, or once as plain integers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::names;
use crate::error::{Error, Result};

/// What a column of integers counts, where it is compared with a column of times.
pub(super) const NO_UNIT: &str = "plain integers";

/// The name and the unit of each column of dates, times, durations or wide integers.
pub(crate) type TimeUnits = Vec<(Arc<str>, Arc<str>)>;

/// The units of the files in which a column first comes.
#[derive(Default)]
pub(crate) struct FirstUnits {
    files: Vec<(PathBuf, TimeUnits)>,
    /// How many splits of the listing a stream has looked at.
    pub seen: usize,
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

    pub fn knows(&self, units: &TimeUnits) -> bool {
        self.is_as_first_file(units) || units.iter().all(|(column, _)| self.first(column).is_some())
    }

    pub fn check(&self, units: &TimeUnits) -> Result<()> {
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
