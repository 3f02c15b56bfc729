//! What a user can say about the content of files: the limits, and the options of each format.

use super::csv::CsvOptions;
use super::table::options::TableOptions;
use super::text::TextOptions;
use crate::error::{Error, Result, positive, require};

/// What `serde_json` allows by itself.
const USUAL_DEPTH: usize = 127;
/// What a worker's stack holds in an unoptimised build.
const GREATEST_DEPTH: usize = 500;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub max_record_bytes: usize,
    pub max_depth: usize,
    pub table: TableOptions,
    pub text: TextOptions,
    pub csv: CsvOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_record_bytes: 64 << 20,
            max_depth: USUAL_DEPTH,
            table: TableOptions {
                columns: None,
                max_group_bytes: 2 << 30,
                int96_nanoseconds: false,
            },
            text: TextOptions::default(),
            csv: CsvOptions::default(),
        }
    }
}

impl Options {
    pub fn check(&self) -> Result<()> {
        positive("the limit on a record", self.max_record_bytes)?;
        positive("the limit on nesting", self.max_depth)?;
        let (depth, most) = (self.max_depth, GREATEST_DEPTH);
        require!(depth <= most, "the limit on nesting is {depth}, but the most is {most}")?;
        self.table.check().and(self.text.check()).and(self.csv.check())
    }
}

/// The error for a `thing`, such as a line, that is longer than the limit on a record.
pub(crate) fn over_limit(thing: &str, limit: usize) -> Error {
    Error::bad(format!(
        "the {thing} is longer than {limit} bytes; `max_record_bytes` raises that limit"
    ))
}

pub(crate) fn too_deep(limit: usize) -> Error {
    Error::bad(format!("the data is nested more than {limit} deep; `max_depth` raises that limit"))
}
