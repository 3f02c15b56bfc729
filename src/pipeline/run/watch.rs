//! The calls and reads that are under way, so that a stall can be put down to one of them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use slab::Slab;
use tokio::time::Instant;

use crate::error::Trace;
use crate::system::sync::lock;

/// Threads note their calls in different lists, so that they seldom meet at a lock.
const LISTS: usize = 16;

thread_local! {
    static LIST: usize =
        BuildHasherDefault::<DefaultHasher>::new().hash_one(std::thread::current().id()) as usize % LISTS;
}

/// What a stage is at.
#[derive(Clone)]
pub(crate) enum Subject {
    Record(Trace),
    File(Arc<str>),
}

#[derive(Clone)]
pub(super) struct Call {
    pub node: usize,
    pub subject: Subject,
    pub began: Instant,
}

/// The calls that are under way in a run.
pub(crate) struct Watch {
    pub limit: Duration,
    lists: [Mutex<Slab<Call>>; LISTS],
}

impl Watch {
    pub fn new(limit: Duration) -> Self {
        Self { limit, lists: Default::default() }
    }

    #[cold]
    pub(super) fn note(&self, node: usize, subject: Subject) -> Noted<'_> {
        let list = &self.lists[LIST.with(|at| *at)];
        Noted(list, lock(list).insert(Call { node, subject, began: Instant::now() }))
    }

    pub(super) fn oldest(&self) -> Option<Call> {
        let calls = self.lists.iter().flat_map(|list| lock(list).clone());
        calls.map(|(_, call)| call).min_by_key(|call| call.began)
    }
}

/// Keeps a call in its list for as long as it lives.
pub(crate) struct Noted<'a>(&'a Mutex<Slab<Call>>, usize);

impl Drop for Noted<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        lock(self.0).remove(self.1);
    }
}
