//! One transform, and what it is told about the record.

use crate::data::{Samples, StreamDescription};
use crate::error::BoxError;
use crate::random::digest::Digest;
use crate::random::rng::{Key, SeededRng};

/// What the generators of transforms are keyed by.
pub(super) const PURPOSE: &str = "transform";

/// A change to one stream of each record. For a closure, see [`from_fn`].
///
/// ```
/// use batchline::prelude::*;
/// use batchline::data::{Samples, Tensor};
/// use batchline::transform::{Context, Transform};
///
/// struct Clip(f32);
///
/// impl Transform for Clip {
///     fn apply(&self, mut samples: Samples, _: &mut Context) -> Result<Samples, BoxError> {
///         samples.values_mut::<f32>()?.iter_mut().for_each(|x| *x = x.min(self.0));
///         Ok(samples)
///     }
/// }
///
/// let samples = Tensor::new([2], vec![0.5f32, 3.0])?.into();
/// assert_eq!(Clip(1.0).apply(samples, &mut Context::new(0, 0))?.values::<f32>()?, [0.5, 1.0]);
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub trait Transform: Send + Sync + 'static {
    /// What becomes of a stream, or why it cannot be transformed. The name must stay. By default
    /// nothing changes.
    fn describe(&self, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
        Ok(input.clone())
    }

    /// Transforms one sequence's samples, on a worker thread. An error makes a bad record.
    fn apply(&self, samples: Samples, context: &mut Context) -> Result<Samples, BoxError>;
}

/// For lists that are built from a configuration.
impl Transform for Box<dyn Transform> {
    fn describe(&self, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
        (**self).describe(input)
    }

    fn apply(&self, samples: Samples, context: &mut Context) -> Result<Samples, BoxError> {
        (**self).apply(samples, context)
    }
}

/// The epoch and the random numbers of the record that is being transformed.
#[derive(Clone, Debug)]
pub struct Context {
    epoch: u64,
    key: Key,
    record: Digest,
    /// The digest of the current stream's name, and the generators of the streams that have drawn.
    pub(super) stream: u64,
    generators: Vec<(u64, SeededRng)>,
}

impl Context {
    /// A context of your own, to apply transforms outside a pipeline.
    pub fn new(seed: u64, epoch: u64) -> Self {
        Self::of_record(Key::new(seed, epoch, PURPOSE, 0), epoch, Digest::default())
    }

    pub(super) fn of_record(key: Key, epoch: u64, record: Digest) -> Self {
        Self { epoch, key, record, stream: 0, generators: Vec::new() }
    }

    /// The epoch that the record belongs to, however far ahead it was read.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The generator of this stream in this record, which the stream's transforms draw from in turn.
    ///
    /// It depends on the seed, the epoch, the record's origin and the stream's name, and not on
    /// the batch, the rank or other streams.
    pub fn rng(&mut self) -> &mut SeededRng {
        let known = self.generators.iter().position(|(stream, _)| *stream == self.stream);
        let at = known.unwrap_or_else(|| {
            let rng = self.key.rng(self.record.word(self.stream).finish());
            self.generators.push((self.stream, rng));
            self.generators.len() - 1
        });
        &mut self.generators[at].1
    }
}

type Describe = dyn Fn(&StreamDescription) -> Result<StreamDescription, BoxError> + Send + Sync;

/// A closure as a transform. If it changes the storage, type or shape, say so with
/// [`describing`](FromFn::describing).
///
/// ```
/// use batchline::data::Samples;
/// use batchline::transform::{self, Context, Transform};
///
/// let jitter = transform::from_fn(|mut samples, context| {
///     for value in samples.values_mut::<f32>()? {
///         *value += context.rng().uniform() as f32;
///     }
///     Ok(samples)
/// });
/// let moved = jitter.apply(Samples::from(vec![5.0f32]), &mut Context::new(0, 0))?;
/// assert!((5.0..=6.0).contains(&moved.values::<f32>()?[0]));
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn from_fn<F>(apply: F) -> FromFn<F>
where
    F: Fn(Samples, &mut Context) -> Result<Samples, BoxError> + Send + Sync + 'static,
{
    FromFn { apply, describe: Box::new(|input| Ok(input.clone())) }
}

/// The transform of [`from_fn`].
#[derive(derive_more::Debug)]
#[debug("FromFn {{ .. }}")]
#[must_use]
pub struct FromFn<F> {
    apply: F,
    describe: Box<Describe>,
}

impl<F> FromFn<F> {
    /// Gives it a [`Transform::describe`].
    pub fn describing(
        self,
        describe: impl Fn(&StreamDescription) -> Result<StreamDescription, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        Self { describe: Box::new(describe), ..self }
    }
}

impl<F> Transform for FromFn<F>
where
    F: Fn(Samples, &mut Context) -> Result<Samples, BoxError> + Send + Sync + 'static,
{
    fn describe(&self, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
        (self.describe)(input)
    }

    fn apply(&self, samples: Samples, context: &mut Context) -> Result<Samples, BoxError> {
        (self.apply)(samples, context)
    }
}
