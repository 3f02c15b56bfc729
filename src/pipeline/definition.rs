//! A pipeline's stages, with all that is needed to open them.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::{BoxError, Result};
use crate::pipeline::plan::{LengthOf, StageInfo};
use crate::pipeline::run::{List, Opener};

pub(crate) struct Plan<T> {
    /// Each after its inputs.
    pub stages: Vec<StageInfo>,
    /// For each source, from the left, how it finds its data.
    pub lists: Vec<Option<List>>,
    pub length: LengthOf,
    /// The number of samples in the last batch, if the last stage makes batches of a fixed size.
    pub last_batch: Option<LengthOf>,
    pub opener: Opener<T>,
    /// It is there if the last stage parses, and later stages may go before it.
    pub unparsed: Option<Arc<Unparsed<T>>>,
}

pub(crate) type Parse<T> = Arc<dyn Fn(&[u8]) -> Result<T, BoxError> + Send + Sync>;

/// A pipeline whose last stage parses, without that stage.
pub(crate) struct Unparsed<T> {
    pub records: Plan<Bytes>,
    pub parse: Parse<T>,
}

impl<T> Plan<T> {
    pub fn new(
        stages: Vec<StageInfo>,
        lists: Vec<Option<List>>,
        length: LengthOf,
        opener: Opener<T>,
    ) -> Self {
        Self { stages, lists, length, last_batch: None, opener, unparsed: None }
    }
}

impl<T> Clone for Plan<T> {
    fn clone(&self) -> Self {
        let Self { stages, lists, length, opener, .. } = self;
        let plan = Self::new(stages.clone(), lists.clone(), length.clone(), opener.clone());
        Self { last_batch: self.last_batch.clone(), unparsed: self.unparsed.clone(), ..plan }
    }
}
