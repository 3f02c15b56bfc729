//! What a record's streams are.

use std::collections::HashSet;
use std::fmt::{self, Display, Write};
use std::sync::Arc;

use super::element::ElementType;
use super::gather::SampleType;
use super::ragged::Ragged;
use super::record::Record;
use super::samples::{Samples, Storage};
use super::shape::volume;
use crate::error::{Error, Printable, Result, require};

/// One stream: its name, its storage, and the element type and shape of its samples.
///
/// A type or shape of `None` varies from record to record. It prints as `x: dense f32 [28, 28]`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct StreamDescription {
    pub(crate) name: Arc<str>,
    storage: Storage,
    element: Option<ElementType>,
    shape: Option<Vec<usize>>,
}

impl StreamDescription {
    /// A dense stream whose samples have this type and shape. The shape of a single number is `[]`.
    pub fn dense(name: &str, element: ElementType, shape: impl Into<Vec<usize>>) -> Self {
        let (element, shape) = (Some(element), Some(shape.into()));
        Self { name: name.into(), storage: Storage::Dense, element, shape }
    }

    /// A sparse stream whose samples have this type and shape.
    pub fn sparse(name: &str, element: ElementType, shape: impl Into<Vec<usize>>) -> Self {
        Self::dense(name, element, shape).with_storage(Storage::Sparse)
    }

    /// The same with another storage.
    pub fn with_storage(self, storage: Storage) -> Self {
        Self { storage, ..self }
    }

    /// The same with another element type, or with one that varies.
    pub fn with_element_type(self, element: impl Into<Option<ElementType>>) -> Self {
        Self { element: element.into(), ..self }
    }

    /// The same with another sample shape, or with one that varies.
    pub fn with_sample_shape(self, shape: impl Into<Option<Vec<usize>>>) -> Self {
        Self { shape: shape.into(), ..self }
    }

    /// The stream's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is dense or sparse.
    pub fn storage(&self) -> Storage {
        self.storage
    }

    /// The type of its values, unless that varies.
    pub fn element_type(&self) -> Option<ElementType> {
        self.element
    }

    /// The shape of one sample, unless that varies.
    pub fn sample_shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    /// Refuses samples that are not as described.
    pub(crate) fn check(&self, samples: &Samples) -> Result<()> {
        self.check_as(samples, samples.storage())
    }

    fn check_as(&self, samples: &Samples, storage: Storage) -> Result<()> {
        let (element, shape) = (samples.element_type(), samples.sample_shape());
        if self.storage == storage
            && self.element.is_none_or(|ours| ours == element)
            && self.sample_shape().is_none_or(|ours| ours == shape)
        {
            return Ok(());
        }
        let found = format!("{} {element} {shape:?}", samples.storage());
        Err(Error::bad(format!("the samples are {found}, but the schema has {self}")))
    }

    /// The type of this stream's samples, with what varies taken from the first of them.
    pub(crate) fn sample_type<'a>(&'a self, first: Option<&'a Samples>) -> SampleType<'a> {
        let element = self.element.or(first.map(Samples::element_type)).unwrap_or(ElementType::F32);
        let shape = self.sample_shape().or(first.map(Samples::sample_shape)).unwrap_or_default();
        SampleType { storage: self.storage, element, shape }
    }

    /// This stream's samples in `record`, in either storage.
    pub(crate) fn of<'a>(&self, record: &'a Record) -> Result<&'a Samples> {
        let samples = record.get(&self.name).ok_or_else(|| Error::bad(record.lacks(&self.name)))?;
        self.check_as(samples, self.storage).map(|()| samples)
    }
}

impl Display for StreamDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let element = self.element.map_or("(any type)".into(), |element| element.to_string());
        let shape = self.shape.as_ref().map_or("(any shape)".into(), |shape| format!("{shape:?}"));
        write!(Printable(f), "{}: {} {element} {shape}", self.name, self.storage)
    }
}

/// The streams of a [`Record`]. Clones share them. See [the module](super) for an example.
///
/// A stream's id is its place in [`streams`](Self::streams). Records are matched by name, so they
/// may hold their streams in any order, and others besides.
#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{}", Vec::from_iter(_0.iter().map(ToString::to_string)).join(", "))]
pub struct Schema(Arc<[StreamDescription]>);

impl Schema {
    /// A schema of these streams.
    ///
    /// # Errors
    ///
    /// If there are none, or two have one name.
    pub fn new(streams: impl IntoIterator<Item = StreamDescription>) -> Result<Self> {
        let (streams, mut names): (Arc<[_]>, _) = (streams.into_iter().collect(), HashSet::new());
        for stream in streams.iter() {
            require!(names.insert(stream.name()), "two streams are named \"{}\"", stream.name)?;
            volume(stream.sample_shape().unwrap_or_default()).map_err(Error::setup)?;
        }
        require!(!streams.is_empty(), "a schema needs at least one stream")?;
        Ok(Self(streams))
    }

    /// The streams, by id.
    pub fn streams(&self) -> &[StreamDescription] {
        &self.0
    }

    /// The id of the stream with this name, or an error that lists the names.
    pub fn id(&self, name: &str) -> Result<usize> {
        self.0.iter().position(|stream| stream.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(StreamDescription::name).collect();
            let names = names.join(", ");
            Error::setup(format!("there is no stream \"{name}\" (the schema has: {names})"))
        })
    }

    /// Refuses a record that lacks a stream, or has one that is not as described.
    pub fn check(&self, record: &Record) -> Result<()> {
        self.0.iter().try_for_each(|stream| stream.check(stream.of(record)?))
    }

    /// Joins records into one ragged batch for each stream.
    ///
    /// Each stream gets the schema's storage, so sparse samples can come out dense.
    ///
    /// # Errors
    ///
    /// If a record does not fit the schema, or the samples of a stream differ in type or shape.
    pub fn collate(&self, records: &[Record]) -> Result<Record<Ragged>> {
        self.each_stream(records, |form, sequences| Ragged::join(form, sequences.iter().copied()))
    }

    /// A record of what `join` makes of each stream's sequences.
    pub(crate) fn each_stream<'a, D>(
        &self,
        records: impl IntoIterator<Item = &'a Record> + Clone,
        mut join: impl FnMut(&SampleType<'_>, &[&Samples]) -> Result<D>,
    ) -> Result<Record<D>> {
        let each = self.0.iter().map(|stream| {
            let sequences = records.clone().into_iter().enumerate().map(|(at, record)| {
                stream.of(record).map_err(|error| error.context(format_args!("sequence {at}")))
            });
            let sequences = sequences.collect::<Result<Vec<_>>>()?;
            let data = join(&stream.sample_type(sequences.first().copied()), &sequences);
            let named = |error: Error| error.context(format_args!("stream \"{}\"", stream.name));
            Ok((stream.name.clone(), data.map_err(named)?))
        });
        each.collect()
    }
}
