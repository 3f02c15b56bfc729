//! The transform controller: a checked list of transforms, and the stage that runs it.

use std::sync::Arc;

use super::one::{Context, PURPOSE, Transform};
use crate::data::{Record, Schema, StreamDescription};
use crate::error::{BoxError, Error, ErrorKind, Result, Trace};
use crate::pipeline::plan::StageInfo;
use crate::pipeline::run::Start;
use crate::random::digest::Digest;

/// An ordered list of transforms, each on one named stream. See [the module](super) for an example.
#[derive(Clone, derive_more::Debug)]
#[debug("{steps:?}")]
#[must_use]
pub struct Transforms {
    input: Schema,
    output: Schema,
    steps: Vec<Step>,
}

#[derive(Clone, derive_more::Debug)]
#[debug("{output}")]
struct Step {
    transform: Arc<dyn Transform>,
    output: StreamDescription,
    /// The digest of the stream's name.
    stream: u64,
}

/// Says which transform an error is from.
fn locate(error: Error, step: usize, stream: &str) -> Error {
    error.context(format_args!("transform {step}, on stream \"{stream}\""))
}

impl Transforms {
    /// An empty list, for records of this schema.
    pub fn new(schema: &Schema) -> Self {
        Self { input: schema.clone(), output: schema.clone(), steps: Vec::new() }
    }

    /// Appends a transform of one stream.
    ///
    /// # Errors
    ///
    /// If there is no such stream, or the transform refuses it as the earlier ones leave it.
    pub fn then(mut self, stream: &str, transform: impl Transform) -> Result<Self> {
        let (id, mut streams) = (self.output.id(stream)?, self.output.streams().to_vec());
        let refused = |cause: BoxError| locate(Error::setup(cause), self.steps.len(), stream);
        let output = transform.describe(&streams[id]).map_err(refused)?;
        if output.name() != stream {
            return Err(refused(format!("it renames the stream to \"{}\"", output.name()).into()));
        }
        streams[id] = output.clone();
        self.output = Schema::new(streams)?;
        let stream = Digest::default().bytes(stream.as_bytes()).finish();
        self.steps.push(Step { transform: Arc::new(transform), output, stream });
        Ok(self)
    }

    /// The schema of the transformed records.
    pub fn schema(&self) -> &Schema {
        &self.output
    }

    /// Passes a record through the list, in order. Other streams stay as they are.
    ///
    /// # Errors
    ///
    /// A bad record, if it does not fit the schema or a transform fails. A transform that gives
    /// other samples than it described is a mistake in the program, which cannot be skipped.
    pub fn apply(&self, mut record: Record, context: &mut Context) -> Result<Record> {
        self.input.check(&record)?;
        for (at, Step { transform, output, stream }) in self.steps.iter().enumerate() {
            let place = record.place(output.name()).expect("the record fits the schema");
            let (name, samples) = record.0.remove(place);
            context.stream = *stream;
            let done = transform
                .apply(samples, context)
                .map_err(|cause| locate(Error::adopt(ErrorKind::BadRecord, cause), at, &name))?;
            output.check(&done).map_err(|error| {
                locate(Error::setup(error).context("its output is not as it describes"), at, &name)
            })?;
            record.0.insert(place, (name, done));
        }
        Ok(record)
    }

    /// The work of the [`stage`] on each record.
    pub(crate) fn on_record(
        &self,
    ) -> impl Fn(Record, &Trace, &Start) -> Result<Record, BoxError> + Send + Sync + use<> {
        let list = self.clone();
        move |record, trace, start| {
            let (key, origin) =
                (start.handle.key(start.seed, trace.epoch), trace.add_to(Digest::default()));
            Ok(list.apply(record, &mut Context::of_record(key, trace.epoch, origin))?)
        }
    }
}

/// The stage that runs a list of transforms.
pub(crate) fn stage() -> StageInfo {
    StageInfo::new("transform").drawing(PURPOSE)
}
