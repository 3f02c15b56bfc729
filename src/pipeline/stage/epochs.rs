//! Several passes over the same input.

use std::task::{Context, Poll, ready};

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::mark::{Layer, Mark, Marked};
use crate::pipeline::plan::{Length, Opener, Stage};
use crate::pipeline::ranks::layout::Pace;
use crate::pipeline::site::Start;
use crate::stream::flow::{BoxFlow, Courtesy, Flow, Polled, ready_or_end};

/// # Passes
///
/// Each pass opens everything upstream again with the next epoch number, so samplers, shuffles and
/// seeded maps differ from pass to pass. After [`epoch(e)`](Self::epoch), the first pass is `e`.
impl<T: Send + 'static> Pipeline<T> {
    /// Makes `n` passes, one after another.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let all: Vec<_> = sampler::random(50).epochs(2).blocking().collect::<Result<_, _>>()?;
    /// let second: Vec<_> = sampler::random(50).epoch(1).blocking().collect::<Result<_, _>>()?;
    /// assert_eq!(all[50..], second);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn epochs(self, n: u64) -> Self {
        let length = move |length: Length| match n {
            0 => Length::Exactly(0),
            _ => length.map(|len| len.checked_mul(n)),
        };
        self.before_parsing(
            |records| records.epochs(n),
            |items| items.passes("epochs", Some(n), length),
        )
    }

    /// Makes passes without end. A pass with no items is an error.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let steps = sampler::sequential(2).repeat().take(5);
    /// assert_eq!(steps.blocking().collect::<Result<Vec<_>, _>>()?, [0, 1, 0, 1, 0]);
    /// # Ok::<(), batchline::BoxError>(())
    /// ```
    pub fn repeat(self) -> Self {
        self.before_parsing(Pipeline::repeat, |items| {
            items.passes("repeat", None, |_| Length::Endless)
        })
    }

    fn passes(
        mut self,
        name: &str,
        count: Option<u64>,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
    ) -> Self {
        let offset = self.settings.epoch.take().unwrap_or(0);
        let stage =
            Stage::tagged(name, if offset > 0 { format!("from={offset}") } else { String::new() });
        self.wrap(stage.paced(Pace::Restarts), length, move |mut start, input| {
            // Each epoch of the outer pipeline has its own range of inner ones.
            let first = match count {
                Some(count) => start.epoch.wrapping_mul(count),
                None => start.epoch.checked_mul(1 << 32).unwrap_or(Digest::default().word(start.epoch).finish()),
            };
            let first = first.wrapping_add(offset);
            // The count decides where that range starts, so it is saved too.
            let pinned = count.filter(|_| start.epoch != 0);
            if let Some(count) = pinned && let Some(then) = start.take_state::<u64>()?.filter(|&then| then != count) {
                return Err(Error::checkpoint(format!(
                    "the checkpoint has {then} epochs and this pipeline has {count}, which cannot change \
                     inside a later epoch of the whole: use {then}, or start afresh"
                )));
            }
            let saved = start.take_state::<u64>()?;
            let pass = saved.map_or(0, |epoch| epoch.wrapping_sub(first));
            if let Some(count) = count.filter(|&count| saved.is_some() && pass >= count) {
                return Err(Error::checkpoint(format!(
                    "the checkpoint lies outside these {count} epochs"
                )));
            }
            Ok(Passes {
                input: input.clone(),
                start,
                first,
                count,
                pass,
                current: None,
                has_items: saved.is_some(),
                empty_passes: 0,
                layers: Layers { epoch: Layer::default(), count: pinned.map(|count| (Layer::default(), count)) },
                courtesy: Courtesy::default(),
            })
        })
    }
}

struct Layers {
    epoch: Layer,
    count: Option<(Layer, u64)>,
}

impl Layers {
    #[inline]
    fn add(&mut self, mark: &mut Mark, epoch: u64) {
        self.epoch.steady(mark, epoch);
        if let Some((layer, count)) = &mut self.count {
            layer.steady(mark, *count);
        }
    }
}

struct Passes<T> {
    input: Opener<T>,
    start: Start,
    first: u64,
    count: Option<u64>,
    pass: u64,
    current: Option<BoxFlow<Marked<T>>>,
    /// Whether this pass has given an item, if only before a resume.
    has_items: bool,
    empty_passes: usize,
    layers: Layers,
    courtesy: Courtesy,
}

impl<T: Send + 'static> Passes<T> {
    fn epoch(&self) -> u64 {
        self.first.wrapping_add(self.pass)
    }

    /// The current pass, which is opened if need be.
    #[inline]
    fn poll_pass(&mut self, cx: &mut Context<'_>) -> Polled<&mut BoxFlow<Marked<T>>> {
        if self.current.is_none() && self.count != Some(self.pass) {
            ready!(self.courtesy.poll(cx));
            self.current =
                Some(self.input.open(Start { epoch: self.epoch(), ..self.start.input(0) })?);
        }
        Poll::Ready(self.current.as_mut().map(Ok))
    }

    #[cold]
    fn end_pass(&mut self) -> Result<()> {
        self.empty_passes =
            if std::mem::take(&mut self.has_items) { 0 } else { self.empty_passes + 1 };
        // A lane's part of a small source can be empty, but its part changes with every pass.
        let patience = 32 * (self.start.lane.count - 1);
        if self.empty_passes > patience && self.count.is_none() {
            return Err(Error::setup("there is nothing to repeat: a whole pass gave no items"));
        }
        self.current = None;
        self.pass = self.pass.wrapping_add(1);
        Ok(())
    }
}

impl<T: Send + 'static> Flow for Passes<T> {
    type Item = Marked<T>;

    #[inline]
    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        loop {
            match ready!(ready_or_end!(self.poll_pass(cx)).poll_item(cx)?) {
                Some(mut item) => {
                    self.has_items = true;
                    self.layers.add(&mut item.mark, self.first.wrapping_add(self.pass));
                    return Poll::Ready(Some(Ok(item)));
                }
                None => self.end_pass()?,
            }
        }
    }

    #[inline]
    fn poll_many(
        &mut self,
        cx: &mut Context<'_>,
        out: &mut Vec<Marked<T>>,
        most: usize,
    ) -> Polled<()> {
        let (before, epoch) = (out.len(), self.epoch());
        let polled = ready_or_end!(self.poll_pass(cx)).poll_many(cx, out, most);
        self.has_items |= out.len() > before;
        out[before..].iter_mut().for_each(|item| self.layers.add(&mut item.mark, epoch));
        if ready!(polled?).is_none() {
            self.end_pass()?;
        }
        Poll::Ready(Some(Ok(())))
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        if let Some(current) = &mut self.current {
            current.advance(cx);
        }
    }
}
