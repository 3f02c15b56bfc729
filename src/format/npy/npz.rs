//! NPZ: a zip file of NPY arrays, each of which is a field of the rows.

use std::sync::Arc;

use bytes::Bytes;

use super::zip::{Member, Unpacker};
use super::{Array, WHOLE, cut_short};
use crate::error::{Error, Result};
use crate::format::Input;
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
    fn new(members: &[Member], arrays: Vec<Array>) -> Result<Self> {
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

/// What has come of a step.
pub(crate) enum Step<T> {
    /// The member with this number needs its next stored bytes.
    Wants(usize),
    Done(T),
}

/// Reads all the arrays side by side, from their tops.
pub(crate) struct NpzCutter {
    pub members: Vec<Member>,
    /// For each member, its unpacker and what that has given.
    inputs: Vec<(Unpacker, Input)>,
    /// The headers so far.
    arrays: Vec<Array>,
    given: u64,
}

impl NpzCutter {
    pub fn new(members: Vec<Member>) -> Self {
        let inputs = members.iter().map(|member| (Unpacker::new(member), Input::new()));
        Self { inputs: inputs.collect(), members, arrays: Vec::new(), given: 0 }
    }

    /// Gives a member the bytes that it [wants](Step::Wants).
    pub fn push(&mut self, member: usize, bytes: Bytes) {
        self.inputs[member].0.push(bytes);
    }

    /// Reads the headers, which comes before any [`rows`](Self::rows).
    pub fn columns(&mut self) -> Result<Step<Columns>> {
        while let Some(member) = self.members.get(self.arrays.len()) {
            let (unpacker, content) = &mut self.inputs[self.arrays.len()];
            let unusable = |error: Error| {
                let name = &member.name;
                Error::bad(format!(
                    "array \"{name}\": {error}; to do without it, name the others with {WAY_OUT}"
                ))
            };
            let array = loop {
                match Array::read(content).map_err(unusable)? {
                    Some(array) => break array,
                    None if unpacker.to_give == 0 => return Err(unusable(cut_short(None))),
                    None => {}
                }
                let Some(piece) = unpacker.piece().map_err(|error| member.locate(error))? else {
                    return Ok(Step::Wants(self.arrays.len()));
                };
                content.push(piece);
            };
            if array.bytes != member.size - content.position() {
                return Err(unusable(Error::bad("its size is not what its header says")));
            }
            self.arrays.push(array);
        }
        Columns::new(&self.members, std::mem::take(&mut self.arrays)).map(Step::Done)
    }

    /// The next rows, or none at the end. `limit` is that on a record.
    pub fn rows(&mut self, columns: &Columns, limit: usize) -> Result<Step<Vec<ArrayRow>>> {
        let count = (STEP / columns.row.size().max(1)).clamp(1, MOST_RECORDS);
        let count = (columns.rows - self.given).min(count as u64) as usize;
        let wholes = columns.arrays.iter().filter(|array| array.fortran.is_some());
        if count == 0 {
            return Ok(Step::Done(Vec::new()));
        } else if columns.row.size() > limit {
            return Err(over_limit("row", limit));
        } else if wholes.fold(0, |sum, array| array.bytes.saturating_add(sum)) > limit as u64 {
            return Err(over_limit(WHOLE, limit));
        }
        let needed = |array: &Array| match array.fortran {
            Some(_) => array.bytes as usize,
            None => count * array.row.size(),
        };
        for (at, (array, (unpacker, content))) in
            columns.arrays.iter().zip(&mut self.inputs).enumerate()
        {
            while content.len() < needed(array) {
                match unpacker.piece().map_err(|error| self.members[at].locate(error))? {
                    Some(piece) => content.push(piece),
                    None => return Ok(Step::Wants(at)),
                }
            }
        }
        // Each array's data, and the place of the first of these rows in it.
        let data = columns.arrays.iter().zip(&mut self.inputs).map(|(array, (_, content))| {
            let data = content.take(needed(array)).expect("it has been unpacked");
            if array.fortran.is_none() {
                return (data, 0);
            }
            content.push(data.clone());
            (data, self.given as usize)
        });
        let data = Vec::from_iter(data);
        self.given += count as u64;
        let row = |row| columns.row(data.iter().map(|(data, first)| (data, first + row)));
        Ok(Step::Done((0..count).map(row).collect()))
    }
}

impl Member {
    /// Puts the array's name before an error.
    pub fn locate(&self, error: Error) -> Error {
        error.context(format_args!("array \"{}\"", self.name))
    }
}
