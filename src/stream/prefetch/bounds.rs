//! The queue at a pipeline's end, whose limits the pipeline gives in parts.

use std::sync::Arc;

use super::Queue;
use crate::stats::counters::Counters;
use crate::stream::buffer::Controller;
use crate::stream::bytes::ByteLimit;
use crate::stream::flow::BoxFlow;

/// The limits in bytes on a queue whose depth follows the pace of the stream.
pub(crate) struct Bounds {
    pub usual: u64,
    pub most: ByteLimit,
    pub defers_to_batcher: bool,
}

impl<T: Send + 'static> Queue<T> {
    /// Reads `input` while `buffer` has room within `bounds`.
    pub fn bounded(
        input: BoxFlow<T>,
        mut buffer: Controller,
        bounds: Bounds,
        counters: Option<&Arc<Counters>>,
        size_of: impl Fn(&T) -> usize + Send + 'static,
    ) -> Self {
        (buffer.limit.bytes, buffer.limit.budget) = (bounds.usual, bounds.most);
        buffer.defers_to_batcher = bounds.defers_to_batcher;
        Self::spawn(input, buffer, counters, size_of)
    }
}
