//! One budget for what a pipeline's readers have decoded for lanes that have not yet taken it.

use std::any::Any;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::stream::bytes::{ByteBudget, ByteLimit, Weight};
use crate::system::sync::lock;

const BUDGET: usize = 64 << 20;
/// So many of the files that no lane has open are kept in any case, since their lanes may be just behind.
const NEWEST: usize = 4;

/// The records of one file that wait for their lanes.
pub(crate) trait Backlog: Any + Send + Sync {
    fn state(&self) -> Waiting;

    /// Drops the records of the lanes that are furthest behind.
    fn trim(&self);
}

pub(crate) struct Waiting {
    /// For the lane that is furthest behind.
    pub bytes: u64,
    /// Whether any lane has the file open.
    pub is_open: bool,
}

/// A reader's stage, one of its files, and an epoch.
pub(crate) type FileId = (usize, u32, u64);

pub(crate) struct Backlogs {
    budget: Arc<ByteBudget>,
    files: Mutex<Files>,
}

#[derive(Default)]
struct Files {
    /// Each with its number in the order of their making.
    all: HashMap<FileId, (u64, Arc<dyn Backlog>)>,
    made: u64,
}

impl Backlogs {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { budget: ByteBudget::new(BUDGET), files: Mutex::default() })
    }

    /// Counts `bytes` towards the budget for as long as the result lives.
    pub fn weight(&self, bytes: usize) -> Weight {
        Weight::new(bytes, Some(self.budget.clone()))
    }

    /// The file's backlog if it `fits`, and otherwise a `new` one in its place.
    pub fn get<B: Backlog>(
        &self,
        id: FileId,
        fits: impl FnOnce(&B) -> bool,
        new: impl FnOnce() -> B,
    ) -> Arc<B> {
        let mut files = lock(&self.files);
        let known =
            files.all.get(&id).map(|(_, known)| known.clone() as Arc<dyn Any + Send + Sync>);
        known.and_then(|known| known.downcast().ok()).filter(|known| fits(known)).unwrap_or_else(
            || {
                let (number, new) = (files.made, Arc::new(new()));
                files.made += 1;
                files.all.insert(id, (number, new.clone()));
                new
            },
        )
    }

    /// Forgets a backlog that all its lanes are done with.
    pub fn remove(&self, id: FileId, done: &Arc<impl Backlog>) {
        let all = &mut lock(&self.files).all;
        if all.get(&id).is_some_and(|(_, it)| std::ptr::addr_eq(Arc::as_ptr(it), Arc::as_ptr(done)))
        {
            all.remove(&id);
        }
    }

    /// Frees memory if the budget is used up: first the oldest files that no lane has open, and then
    /// the longest backlogs. The caller must not have locked any of them.
    pub fn enforce(&self) {
        let room = || ByteLimit::share(&self.budget, 1).room(0);
        if room().is_some() {
            return;
        }
        // With less, the next block would set off another search.
        let is_enough = || room().is_some_and(|room| room >= BUDGET as u64 / 4);
        let all = &mut lock(&self.files).all;
        let states =
            Vec::from_iter(all.iter().map(|(id, (number, it))| (*number, *id, it.state())));
        let mut closed = Vec::from_iter(states.iter().filter(|(.., state)| !state.is_open));
        closed.sort_unstable_by_key(|(number, ..)| *number);
        closed.truncate(closed.len().saturating_sub(NEWEST));
        for (_, id, _) in closed.into_iter().take_while(|_| !is_enough()) {
            all.remove(id);
        }
        let mut longest = states;
        longest.sort_unstable_by_key(|(.., state)| Reverse(state.bytes));
        let longest = longest.iter().filter_map(|(_, id, _)| all.get(id));
        longest.take_while(|_| !is_enough()).for_each(|(_, backlog)| backlog.trim());
    }
}
