//! Marks for stages with many inputs, at a constant cost for each item.
//!
//! Consecutive marks share a page: the state of every input at one moment, and a log of the changes
//! since. A mark is a page and a number of changes.

use std::sync::{Arc, Mutex};

use super::mark::{Anchor, Mark, Writer};
use crate::error::Result;
use crate::pipeline::checkpoint::State;
use crate::system::sync::lock;

type ToState<C> = Arc<dyn Fn(&[&C], &Writer) -> Result<State> + Send + Sync>;

struct Page<C> {
    base: Vec<C>,
    changes: Mutex<Vec<(usize, C)>>,
    to_state: ToState<C>,
}

impl<C> Page<C> {
    fn new(base: Vec<C>, to_state: ToState<C>) -> Arc<Self> {
        Arc::new(Self { changes: Mutex::new(Vec::with_capacity(room(base.len()))), base, to_state })
    }

    /// Calls `read` with every input's state after the first `count` changes.
    fn after<R>(&self, count: usize, read: impl FnOnce(&[&C]) -> R) -> R {
        let (changes, mut inputs) = (lock(&self.changes), Vec::from_iter(&self.base));
        for (input, state) in &changes[..count] {
            inputs[*input] = state;
        }
        read(&inputs)
    }
}

/// The changes in a page. Several for each input pay for copying them all to the next.
fn room(inputs: usize) -> usize {
    (4 * inputs).max(32)
}

impl<C: Send + Sync> Anchor for Page<C> {
    fn write(&self, changes: u64, position: &mut Writer) -> Result<()> {
        let state = self.after(changes as usize, |inputs| (self.to_state)(inputs, position))?;
        position.push(state);
        Ok(())
    }
}

/// The state `C` of each input.
pub(crate) struct InputMarks<C> {
    page: Arc<Page<C>>,
    changes: usize,
}

impl<C: Clone + Send + Sync + 'static> InputMarks<C> {
    /// `to_state` makes the stage's saved state from that of all its inputs.
    pub fn new(
        inputs: Vec<C>,
        to_state: impl Fn(&[&C], &Writer) -> Result<State> + Send + Sync + 'static,
    ) -> Self {
        Self { page: Page::new(inputs, Arc::new(to_state)), changes: 0 }
    }

    /// Changes one input's state, and marks the place after that.
    #[inline]
    pub fn set(&mut self, input: usize, state: C) -> Mark {
        if self.changes == room(self.page.base.len()) {
            let base =
                self.page.after(self.changes, |inputs| inputs.iter().copied().cloned().collect());
            (self.page, self.changes) = (Page::new(base, self.page.to_state.clone()), 0);
        }
        lock(&self.page.changes).push((input, state));
        self.changes += 1;
        Mark { anchor: Some(self.page.clone()), offset: self.changes as u64 }
    }
}
