//! Inputs that are strict about how they are polled, and a consumer that is as strict.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::Poll;

use futures::stream::{self, FusedStream};
use futures::{Stream, StreamExt};

/// Gives each item after as many `Pending`s as stand beside it, and panics if polled after its end.
pub struct Halting<T> {
    items: std::iter::Peekable<std::vec::IntoIter<(T, u8)>>,
    ended: bool,
}

impl<T> Halting<T> {
    pub fn new(items: impl IntoIterator<Item = (T, u8)>) -> Self {
        Self { items: Vec::from_iter(items).into_iter().peekable(), ended: false }
    }
}

impl<T: Unpin> Stream for Halting<T> {
    type Item = T;

    fn poll_next(
        mut self: std::pin::Pin<&mut Self>,
        cx: &mut std::task::Context<'_>,
    ) -> Poll<Option<T>> {
        assert!(!self.ended, "the input was polled after its end");
        if let Some((_, halts @ 1..)) = self.items.peek_mut() {
            *halts -= 1;
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let item = self.items.next().map(|(item, _)| item);
        self.ended = item.is_none();
        Poll::Ready(item)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
    }
}

/// Every item, checking that each size hint on the way was true and that the end is fused.
pub async fn drain<S: FusedStream>(stream: S) -> Vec<S::Item> {
    let mut stream = std::pin::pin!(stream);
    let (mut items, mut hints) = (Vec::new(), Vec::new());
    loop {
        assert!(!stream.is_terminated());
        let next = std::future::poll_fn(|cx| {
            hints.push((items.len(), stream.size_hint()));
            stream.as_mut().poll_next(cx)
        });
        let Some(item) = next.await else { break };
        items.push(item);
    }
    for (given, (low, high)) in hints {
        let left = items.len() - given;
        assert!(low <= left && high >= Some(left), "hinted {low}..={high:?} with {left} to come");
    }
    assert!(stream.is_terminated());
    assert_eq!(stream.size_hint(), (0, Some(0)));
    assert!(stream.next().await.is_none());
    items
}

/// The numbers from 0 on, and a way to ask how many have been read.
pub fn counted() -> (impl Stream<Item = usize> + Send + Unpin, impl Fn() -> usize) {
    let read = Arc::new(AtomicUsize::new(0));
    let count = read.clone();
    (stream::repeat_with(move || count.fetch_add(1, SeqCst)), move || read.load(SeqCst))
}
