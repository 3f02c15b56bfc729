//! What a user can say about tables. The choice of columns also holds for CSV and NPZ.

use crate::error::{Error, Result, positive};
use crate::format::names::find;
use crate::format::text::shorten;

#[derive(Clone, Debug)]
pub(crate) struct TableOptions {
    pub columns: Option<Vec<String>>,
    pub max_group_bytes: usize,
    pub int96_nanoseconds: bool,
}

impl TableOptions {
    pub fn check(&self) -> Result<()> {
        positive("the limit on a row group", self.max_group_bytes)?;
        positive("the number of columns", self.columns.as_ref().map_or(1, Vec::len))
    }

    /// Each wanted column that is among `names`, with its place. It is an error if none is.
    pub fn select(&self, names: &[String]) -> Result<Vec<(String, usize)>> {
        let Some(wanted) = &self.columns else {
            return Ok(names.iter().cloned().zip(0..).collect());
        };
        let mut found = Vec::<(String, usize)>::new();
        for name in wanted {
            // A column that is wanted by its own name is no stand-in for another.
            let is_free = |&at: &usize| {
                (names[at] == *name || !wanted.contains(&names[at]))
                    && found.iter().all(|(_, other)| *other != at)
            };
            let at = find(name, names.iter().map(String::as_str)).filter(is_free);
            found.extend(at.map(|at| (name.clone(), at)));
        }
        if found.is_empty() {
            let (wanted, names) = (wanted.join(", "), shorten(&names.join(", ")));
            let why = format!("none of the columns {wanted} is there (the file has: {names})");
            return Err(Error::setup(why));
        }
        Ok(found)
    }
}
