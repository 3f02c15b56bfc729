//! What a user can say about the content of files.

use crate::error::{Error, Result, positive};

/// What `serde_json` allows by itself.
const USUAL_DEPTH: usize = 127;
/// What a worker's stack holds in an unoptimised build.
const GREATEST_DEPTH: usize = 500;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub max_record_bytes: usize,
    pub max_group_bytes: usize,
    pub max_depth: usize,
    pub keep_blank_lines: bool,
    pub columns: Option<Vec<String>>,
    pub delimiter: Option<char>,
    pub decimal_comma: bool,
    pub header: bool,
    pub skip_lines: Option<usize>,
    pub skip_below_header: Option<usize>,
    pub totals: Option<bool>,
    pub quotes: Option<bool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_record_bytes: 64 << 20,
            max_group_bytes: 2 << 30,
            max_depth: USUAL_DEPTH,
            keep_blank_lines: false,
            columns: None,
            delimiter: None,
            decimal_comma: false,
            header: true,
            skip_lines: None,
            skip_below_header: None,
            totals: None,
            quotes: None,
        }
    }
}

impl Options {
    pub fn check(&self) -> Result<()> {
        positive("the limit on a record", self.max_record_bytes)?;
        positive("the limit on a row group", self.max_group_bytes)?;
        positive("the limit on nesting", self.max_depth)?;
        positive("the number of columns", self.columns.as_ref().map_or(1, Vec::len))?;
        if !self.header && self.skip_below_header.is_some() {
            return Err(Error::setup(
                "there is no header to skip rows below: use `csv_skip_lines`",
            ));
        } else if self.max_depth > GREATEST_DEPTH {
            let depth = self.max_depth;
            return Err(Error::setup(format!(
                "the limit on nesting is {depth}, but the most is {GREATEST_DEPTH}"
            )));
        }
        match self.delimiter.filter(|&c| !c.is_ascii() || "\"\r\n".contains(c)) {
            Some(c) => Err(Error::setup(format!(
                "the delimiter is {c:?}, but must be ASCII, and no quote or line end"
            ))),
            None => Ok(()),
        }
    }
}

/// The error for a `thing`, such as a line, that is longer than the limit on a record.
pub(crate) fn over_limit(thing: &str, limit: usize) -> Error {
    Error::bad(format!(
        "the {thing} is longer than {limit} bytes; `max_record_bytes` (--max-record-bytes) raises that limit"
    ))
}

pub(crate) fn too_deep(limit: usize) -> Error {
    Error::bad(format!(
        "the data is nested more than {limit} deep; `max_depth` (--max-depth) raises that limit"
    ))
}
