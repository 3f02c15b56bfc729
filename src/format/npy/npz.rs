//! NPZ: a zip file of NPY arrays, each of which is a field of the rows.

use std::sync::Arc;

use bytes::Bytes;

use super::zip::Member;
use super::{Array, WHOLE, cut_short};
use crate::error::{Error, Result};
use crate::format::array::{ArrayRow, Content, Type};
use crate::format::cut::MOST_RECORDS;
use crate::format::options::over_limit;
use crate::format::text::shorten;

/// About how many bytes of rows are cut at a time.
const STEP: usize = 512 << 10;
const WAY_OUT: &str = "`Files::columns`";

/// Arrays of one length.
pub(crate) struct Columns {
    pub rows: u64,
    pub row: Arc<Type>,
    pub arrays: Vec<Array>,
}

impl Columns {
    pub fn new(members: &[Member], arrays: Vec<Array>) -> Result<Self> {
        let (rows, named) =
            (arrays.first().map_or(0, |first| first.rows), members.iter().zip(&arrays));
        if arrays.iter().any(|array| array.rows != rows) {
            let lengths =
                named.map(|(member, array)| format!("{} has {}", member.name, array.rows));
            return Err(Error::setup(format!(
                "each array is a field of every row, but their lengths differ ({}): name arrays of one length with {WAY_OUT}",
                shorten(&Vec::from_iter(lengths).join(", "))
            )));
        }
        let fields = named.map(|(member, array)| (member.name.clone(), (*array.row).clone()));
        let size = arrays.iter().fold(0usize, |size, array| size.saturating_add(array.row.size()));
        Ok(Self { rows, row: Arc::new(Type::Struct { fields: fields.collect(), size }), arrays })
    }

    /// A row, from each array's data and the row's place in that.
    pub fn row<'a>(&self, data: impl Iterator<Item = (&'a Bytes, usize)>) -> ArrayRow {
        let fields =
            self.arrays.iter().zip(data).map(|(array, (data, at))| array.bytes_of(data, at));
        ArrayRow { of: self.row.clone(), content: Content::Fields(fields.collect()) }
    }
}

impl Member {
    /// Takes the array's header off the content. `None` asks for more stored bytes.
    pub fn header(&mut self) -> Result<Option<Array>> {
        let fault = loop {
            match Array::read(&mut self.content) {
                Ok(Some(array)) if array.bytes == self.content.len() as u64 + self.to_unpack => {
                    return Ok(Some(array));
                }
                Ok(Some(_)) => break Error::bad("its size is not what its header says"),
                Ok(None) if self.to_unpack == 0 => break cut_short(None),
                Ok(None) if self.unpack()? => {}
                Ok(None) => return Ok(None),
                Err(fault) => break fault,
            }
        };
        let advice = format!("to do without it, name the others with {WAY_OUT}");
        Err(Error::bad(format!("array \"{}\": {fault}; {advice}", self.name)))
    }
}

/// What has come of a step.
pub(crate) enum Step {
    /// The member with this number needs its next stored bytes.
    Wants(usize),
    /// There are none at the end.
    Rows(Vec<ArrayRow>),
}

/// Reads all the arrays side by side, from their tops.
pub(crate) struct NpzCutter {
    pub members: Vec<Member>,
    /// The headers so far, until all have come and make the columns.
    arrays: Vec<Array>,
    columns: Option<Columns>,
    given: u64,
}

impl NpzCutter {
    pub fn new(members: Vec<Member>) -> Self {
        Self { members, arrays: Vec::new(), columns: None, given: 0 }
    }

    /// `limit` is that on a record.
    pub fn step(&mut self, limit: usize) -> Result<Step> {
        if self.columns.is_none() {
            while let Some(member) = self.members.get_mut(self.arrays.len()) {
                let Some(array) = member.header()? else {
                    return Ok(Step::Wants(self.arrays.len()));
                };
                self.arrays.push(array);
            }
            self.columns = Some(Columns::new(&self.members, std::mem::take(&mut self.arrays))?);
        }
        self.rows(limit).map_err(|error| error.context("the file cannot be read from here on"))
    }

    fn rows(&mut self, limit: usize) -> Result<Step> {
        let columns = self.columns.as_ref().expect("the headers have been read");
        let count = (STEP / columns.row.size().max(1)).clamp(1, MOST_RECORDS);
        let count = (columns.rows - self.given).min(count as u64) as usize;
        let wholes = columns.arrays.iter().filter(|array| array.fortran.is_some());
        if count == 0 {
            return Ok(Step::Rows(Vec::new()));
        } else if columns.row.size() > limit {
            return Err(over_limit("row", limit));
        } else if wholes.fold(0, |sum, array| array.bytes.saturating_add(sum)) > limit as u64 {
            return Err(over_limit(WHOLE, limit));
        }
        let needed = |array: &Array| match array.fortran {
            Some(_) => array.bytes as usize,
            None => count * array.row.size(),
        };
        for (at, (array, member)) in columns.arrays.iter().zip(&mut self.members).enumerate() {
            while member.content.len() < needed(array) {
                if !member.unpack()? {
                    return Ok(Step::Wants(at));
                }
            }
        }
        // Each array's data, and the place of the first of these rows in it.
        let data = columns.arrays.iter().zip(&mut self.members).map(|(array, member)| {
            let data = member.content.take(needed(array)).expect("it has been unpacked");
            if array.fortran.is_none() {
                return (data, 0);
            }
            member.content.push(data.clone());
            (data, self.given as usize)
        });
        let data = Vec::from_iter(data);
        self.given += count as u64;
        let row = |row| columns.row(data.iter().map(|(data, first)| (data, first + row)));
        Ok(Step::Rows((0..count).map(row).collect()))
    }
}
