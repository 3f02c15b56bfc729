//! The operator for stages that handle one item at a time, on the polling task.

use std::task::{Context, Poll, ready};

use crate::error::Result;
use crate::stream::flow::{Flow, Operator, Polled};

/// Turns each input into one output, or into none.
pub(super) struct Each<F>(pub F);

impl<In, Out, F: FnMut(In) -> Result<Option<Out>>> Operator<In> for Each<F> {
    type Out = Out;

    #[inline]
    fn poll(&mut self, input: &mut impl Flow<Item = In>, cx: &mut Context<'_>) -> Polled<Out> {
        while let Some(item) = ready!(input.poll_item(cx)?) {
            if let Some(output) = (self.0)(item)? {
                return Poll::Ready(Some(Ok(output)));
            }
        }
        Poll::Ready(None)
    }
}
