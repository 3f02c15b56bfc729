//! Stages of several kinds.

use std::collections::VecDeque;

use batchline::prelude::*;
use batchline::stage::{Context, Output, Stage};

/// A stage made of two functions, whose state is one number.
#[derive(Clone)]
pub struct Custom {
    pub state: usize,
    pub push: fn(&mut usize, usize, &mut Output<usize>) -> Result<(), BoxError>,
    pub flush: fn(usize, &mut Output<usize>) -> Result<(), BoxError>,
}

pub fn custom(push: fn(&mut usize, usize, &mut Output<usize>) -> Result<(), BoxError>) -> Custom {
    Custom { state: 0, push, flush: |_, _| Ok(()) }
}

impl Stage<usize> for Custom {
    type Out = usize;
    type State = usize;

    fn open(&mut self, _context: &Context, saved: Option<usize>) {
        self.state = saved.unwrap_or(0);
    }

    fn push(&mut self, item: usize, out: &mut Output<usize>) -> Result<(), BoxError> {
        (self.push)(&mut self.state, item, out)
    }

    fn flush(&mut self, out: &mut Output<usize>) -> Result<(), BoxError> {
        (self.flush)(self.state, out)
    }

    fn snapshot(&self) -> Option<usize> {
        Some(self.state)
    }
}

/// Gives each number `n` `n % 3` times, refuses 4 after that, and gives the sum twice at the end.
pub fn repeating() -> Custom {
    let stage = custom(|sum, n, out| {
        *sum += n;
        out.extend(vec![n; n % 3]);
        if n == 4 { Err("four".into()) } else { Ok(()) }
    });
    Custom {
        flush: |sum, out| {
            out.extend([sum, sum]);
            Ok(())
        },
        ..stage
    }
}

/// Each run of `size` consecutive items. No item is in its state.
#[derive(Clone)]
pub struct Sliding {
    pub size: usize,
    pub items: VecDeque<usize>,
    /// What is added to the truth in `held`.
    pub error: isize,
}

pub fn sliding(size: usize) -> Sliding {
    Sliding { size, items: VecDeque::new(), error: 0 }
}

impl Stage<usize> for Sliding {
    type Out = Vec<usize>;
    type State = ();

    fn open(&mut self, _context: &Context, _saved: Option<()>) {}

    fn push(&mut self, item: usize, out: &mut Output<Vec<usize>>) -> Result<(), BoxError> {
        self.items.push_back(item);
        if self.items.len() == self.size {
            out.push(self.items.clone().into());
            self.items.pop_front();
        }
        Ok(())
    }

    fn snapshot(&self) -> Option<()> {
        Some(())
    }

    fn held(&self) -> usize {
        self.items.len().saturating_add_signed(self.error)
    }

    fn identity(&self) -> String {
        format!("size={}", self.size)
    }
}

/// Shuffles runs of five, and has a snapshot only between them.
#[derive(Clone, Default)]
pub struct Fives {
    context: Option<Context>,
    runs: u64,
    items: Vec<usize>,
}

impl Stage<usize> for Fives {
    type Out = usize;
    type State = u64;

    fn open(&mut self, context: &Context, saved: Option<u64>) {
        (self.context, self.runs) = (Some(context.clone()), saved.unwrap_or(0));
    }

    fn push(&mut self, item: usize, out: &mut Output<usize>) -> Result<(), BoxError> {
        self.items.push(item);
        if self.items.len() == 5 { self.flush(out) } else { Ok(()) }
    }

    fn flush(&mut self, out: &mut Output<usize>) -> Result<(), BoxError> {
        self.context.as_ref().unwrap().rng(self.runs).shuffle(&mut self.items);
        self.runs += 1;
        out.extend(self.items.drain(..));
        Ok(())
    }

    fn snapshot(&self) -> Option<u64> {
        self.items.is_empty().then_some(self.runs)
    }
}
