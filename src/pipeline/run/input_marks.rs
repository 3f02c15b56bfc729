//! Marks for stages with many inputs, at a constant cost for each item.
//!
//! Consecutive marks share a page: the state of every input at one moment, and a log of the changes
//! since. A mark is a page and a number of changes.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::error::Result;
use crate::pipeline::run::mark::{Anchor, Mark, Position};
use crate::system::sync::lock;

type Spell<C> = Arc<dyn Fn(&[&C]) -> Result<Value> + Send + Sync>;

struct Page<C> {
    base: Vec<C>,
    changes: Mutex<Vec<(usize, C)>>,
    spell: Spell<C>,
}

impl<C> Page<C> {
    fn new(base: Vec<C>, spell: Spell<C>) -> Arc<Self> {
        Arc::new(Self { changes: Mutex::new(Vec::with_capacity(room(base.len()))), base, spell })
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
    fn write(&self, changes: u64, position: &mut Position) -> Result<()> {
        position.push(self.after(changes as usize, &*self.spell)?);
        Ok(())
    }
}

/// The state `C` of each input.
pub(crate) struct InputMarks<C> {
    page: Arc<Page<C>>,
    changes: usize,
}

impl<C: Clone + Send + Sync + 'static> InputMarks<C> {
    /// `spell` makes the stage's saved state from that of all its inputs.
    pub fn new(
        inputs: Vec<C>,
        spell: impl Fn(&[&C]) -> Result<Value> + Send + Sync + 'static,
    ) -> Self {
        Self { page: Page::new(inputs, Arc::new(spell)), changes: 0 }
    }

    /// Changes one input's state, and marks the place after that.
    #[inline]
    pub fn set(&mut self, input: usize, state: C) -> Mark {
        if self.changes == room(self.page.base.len()) {
            let base =
                self.page.after(self.changes, |inputs| inputs.iter().copied().cloned().collect());
            (self.page, self.changes) = (Page::new(base, self.page.spell.clone()), 0);
        }
        lock(&self.page.changes).push((input, state));
        self.changes += 1;
        Mark { anchor: Some(self.page.clone()), offset: self.changes as u64 }
    }
}
