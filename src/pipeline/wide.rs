//! Marks for stages with many inputs, at a constant cost for each item.
//!
//! Consecutive marks share a page: the state of every input at one moment, and a log of the changes
//! since. A mark is a page and a number of changes.

use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::mark::{Anchor, Mark, Position};
use crate::error::Result;

type Spell<C> = Arc<dyn Fn(&[&C]) -> Result<Value> + Send + Sync>;

struct Page<C> {
    base: Vec<C>,
    changes: Box<[OnceLock<(usize, C)>]>,
    spell: Spell<C>,
}

impl<C> Page<C> {
    fn new(base: Vec<C>, spell: Spell<C>) -> Arc<Self> {
        // At least one change for each input pays for copying them all to the next page.
        let changes =
            std::iter::repeat_with(OnceLock::new).take((2 * base.len()).max(32)).collect();
        Arc::new(Self { base, changes, spell })
    }

    fn after(&self, changes: usize) -> Vec<&C> {
        let mut inputs: Vec<&C> = self.base.iter().collect();
        for (input, state) in self.changes[..changes].iter().filter_map(OnceLock::get) {
            inputs[*input] = state;
        }
        inputs
    }
}

impl<C: Send + Sync> Anchor for Page<C> {
    fn write(&self, changes: u64, position: &mut Position) -> Result<()> {
        position.push((self.spell)(&self.after(changes as usize))?);
        Ok(())
    }
}

/// The state `C` of each input.
pub(super) struct Wide<C> {
    page: Arc<Page<C>>,
    changes: usize,
}

impl<C: Clone + Send + Sync + 'static> Wide<C> {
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
        if self.changes == self.page.changes.len() {
            let base = self.page.after(self.changes).into_iter().cloned().collect();
            (self.page, self.changes) = (Page::new(base, self.page.spell.clone()), 0);
        }
        self.page.changes[self.changes].get_or_init(|| (input, state));
        self.changes += 1;
        Mark { anchor: Some(self.page.clone()), offset: self.changes as u64 }
    }
}
