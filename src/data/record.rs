//! Named fields.

use std::ops::Index;
use std::sync::Arc;

use super::samples::Samples;

/// The data of several named streams. By default it is one sequence, with [`Samples`] in each.
///
/// A batch is a record too: of [`Ragged`](super::Ragged) streams after
/// [`Schema::collate`](super::Schema::collate), and of [`Grid`](super::Grid)s after a packer.
/// A `Record<`[`Value`](super::Value)`>` holds the fields of a record in any format, and is a `serde` type.
///
/// ```
/// use batchline::data::Record;
///
/// let record = Record::new().with("words", vec![4u32, 9, 2]).with("label", vec![1u8]);
/// assert_eq!(record["words"].values::<u32>()?, [4, 9, 2]);
/// assert_eq!(record.longest(), 3);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, derive_more::IntoIterator)]
pub struct Record<D = Samples>(pub(crate) Vec<(Arc<str>, D)>);

impl Record {
    /// A record with no streams.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// The length of the longest stream, which is the sequence's length on a timeline.
    pub fn longest(&self) -> usize {
        self.0.iter().map(|(_, samples)| samples.len()).max().unwrap_or(0)
    }
}

impl Default for Record {
    fn default() -> Self {
        Self::new()
    }
}

impl<D> Record<D> {
    /// Adds a stream, or replaces the one with this name.
    #[must_use]
    pub fn with(mut self, name: &str, data: impl Into<D>) -> Self {
        match self.get_mut(name) {
            Some(old) => *old = data.into(),
            None => self.0.push((name.into(), data.into())),
        }
        self
    }

    /// The stream with this name.
    pub fn get(&self, name: &str) -> Option<&D> {
        self.place(name).map(|at| &self.0[at].1)
    }

    /// [`get`](Self::get), to be changed.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut D> {
        self.place(name).map(|at| &mut self.0[at].1)
    }

    /// Takes a stream out.
    pub fn remove(&mut self, name: &str) -> Option<D> {
        self.place(name).map(|at| self.0.remove(at).1)
    }

    /// The streams, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &D)> {
        self.0.iter().map(|(name, data)| (&**name, data))
    }

    pub(crate) fn place(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(known, _)| &**known == name)
    }

    pub(crate) fn lacks(&self, name: &str) -> String {
        let names: Vec<_> = self.iter().map(|(name, _)| name).collect();
        format!("there is no stream \"{name}\" (the record has: {})", names.join(", "))
    }
}

/// Keeps the fields in their order. Of several with one name, [`get`](Record::get) finds the first.
impl<N: Into<Arc<str>>, D> FromIterator<(N, D)> for Record<D> {
    fn from_iter<I: IntoIterator<Item = (N, D)>>(fields: I) -> Self {
        Self(fields.into_iter().map(|(name, data)| (name.into(), data)).collect())
    }
}

/// Panics if there is no such stream.
impl<D> Index<&str> for Record<D> {
    type Output = D;

    #[track_caller]
    fn index(&self, name: &str) -> &D {
        match self.get(name) {
            Some(data) => data,
            None => panic!("{}", self.lacks(name)),
        }
    }
}
