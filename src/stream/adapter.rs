//! Turns an operator into a public `Stream` adapter.

use std::ops::DerefMut;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::Stream;
use futures::stream::Fuse;
use pin_project::pin_project;

use super::flow::{CoopBudget, Flow, Operator, Polled};
use crate::error::Result;

/// Any pinned stream as a flow.
pub(crate) struct Plain<P, C> {
    pub stream: Pin<P>,
    pub coop: C,
}

impl<P, C> Flow for Plain<P, C>
where
    P: DerefMut<Target: Stream>,
    C: std::borrow::BorrowMut<CoopBudget>,
{
    type Item = <P::Target as Stream>::Item;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item> {
        ready!(self.coop.borrow_mut().poll(cx));
        self.stream.as_mut().poll_next(cx).map(|item| item.map(Ok))
    }
}

/// An operator on a plain stream.
#[pin_project]
pub(crate) struct Adapter<S, O> {
    #[pin]
    pub input: Fuse<S>,
    pub coop: CoopBudget,
    /// `None` after the end.
    pub operator: Option<O>,
}

impl<S: Stream, O: Operator<S::Item>> Stream for Adapter<S, O> {
    type Item = O::Out;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<O::Out>> {
        let this = self.project();
        let Some(operator) = this.operator else { return Poll::Ready(None) };
        let mut input = Plain { stream: this.input, coop: this.coop };
        let item = ready!(operator.poll(&mut input, cx));
        if !matches!(item, Some(Ok(_))) {
            *this.operator = None;
        }
        Poll::Ready(item.map(or_panic))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let hint = |operator: &O| operator.size_hint(self.input.size_hint());
        self.operator.as_ref().map_or((0, Some(0)), hint)
    }
}

/// A plain stream has no place for an error of ours, so a bad argument or a worker's panic panics.
#[inline]
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Declares a public stream that is an [`Adapter`] inside, and is fused, `must_use` and `Debug`.
/// `for<..>` lists the types that only its bounds name.
macro_rules! adapter {
    (
        $(#[$doc:meta])*
        $name:ident<S $(, $param:ident)*>($operator:ty) -> $item:ty
        $(, for<$($other:ident),*>)? $(where $($bounds:tt)*)?
    ) => {
        $(#[$doc])*
        #[pin_project::pin_project]
        #[must_use = "streams do nothing unless polled"]
        pub struct $name<S: futures::Stream $(, $param)*>(
            #[pin] $crate::stream::adapter::Adapter<S, $operator>,
        );

        impl<S: futures::Stream $(, $param)*> $name<S $(, $param)*> {
            pub(super) fn new(input: S, operator: $operator) -> Self {
                let (input, operator) = (futures::StreamExt::fuse(input), Some(operator));
                Self($crate::stream::adapter::Adapter { input, coop: Default::default(), operator })
            }
        }

        impl<S: futures::Stream $(, $param)* $($(, $other)*)?> futures::Stream for $name<S $(, $param)*>
        $(where $($bounds)*)?
        {
            type Item = $item;

            #[inline]
            fn poll_next(
                self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Option<$item>> {
                self.project().0.poll_next(cx)
            }

            fn size_hint(&self) -> (usize, Option<usize>) {
                self.0.size_hint()
            }
        }

        impl<S: futures::Stream $(, $param)*> futures::stream::FusedStream for $name<S $(, $param)*>
        where
            Self: futures::Stream,
        {
            fn is_terminated(&self) -> bool {
                self.0.operator.is_none()
            }
        }

        impl<S: futures::Stream $(, $param)*> std::fmt::Debug for $name<S $(, $param)*> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

pub(crate) use adapter;
