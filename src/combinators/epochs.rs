//! Several passes over the same input.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use crate::error::{Error, Result};
use crate::pipeline::Pipeline;
use crate::pipeline::build::{Parses, empty_passes_allowed};
use crate::pipeline::checkpoint::{Pass, State};
use crate::pipeline::plan::{Length, Pace, Pin, StageInfo};
use crate::pipeline::run::{Layer, Marked, Opener, StageHandle, Start, take_state};
use crate::random::digest::Digest;
use crate::stream::flow::{BoxFlow, CoopBudget, Flow, Polled, ready_or_end};

/// A number of epochs can be so large as to mean no end, so only this many in a row may be empty.
const EMPTY_EPOCHS: u64 = 1000;

/// With no `count`, the passes never end.
pub(super) fn epochs<T: Send + 'static>(input: Pipeline<T>, count: Option<u64>) -> Pipeline<T> {
    let parses = input.parses();
    input.before_parsing(|raw| passes(raw, count, parses), |items| passes(items, count, None))
}

/// `parses` tells the good records among those that are still to be parsed.
fn passes<T: Send + 'static>(
    mut input: Pipeline<T>,
    count: Option<u64>,
    parses: Option<Parses<T>>,
) -> Pipeline<T> {
    let name = if count.is_some() { "epochs" } else { "repeat" };
    let length = move |length: Length| match count {
        None => Length::Endless,
        Some(0) => Length::Exactly(0),
        Some(count) => length.map(|len| len.checked_mul(count)),
    };
    let offset = input.settings.epoch.take().unwrap_or(0);
    let from = if offset > 0 { format!("from={offset}") } else { String::new() };
    let stage = StageInfo::tagged(name, from);
    let stage = stage.with(|it| it.draws.pins = vec![Pin { seed: None, epoch: Some(offset) }]);
    // Each epoch of the outer pipeline has its own range of inner ones.
    let first_pass = move |epoch: u64| {
        let far = || Digest::default().word(epoch).finish();
        let first = match count {
            Some(count) => epoch.wrapping_mul(count),
            None => epoch.checked_mul(1 << 32).unwrap_or_else(far),
        };
        first.wrapping_add(offset)
    };
    let stage = stage
        .with(|it| it.draws.first_pass = Some(Arc::new(first_pass)))
        .with(|it| it.draws.passes = count);
    input.wrap(stage.paced(Pace::Restarts), length, move |mut start, input| {
        let first = first_pass(start.epoch);
        // The count decides where that range starts, so it is saved too.
        let pinned = count.filter(|_| start.epoch != 0);
        let saved = take_state!(start, State::Pass(pass) => pass);
        if let Some((count, saved)) = count.zip(saved) {
            check_saved(saved, first, count, pinned.is_some())?;
        }
        let pass = saved.unwrap_or(Pass { epoch: first, count: pinned, empty_passes: Some(0) });
        let allowed = empty_passes_allowed(start.lane.count).max(count.map_or(0, |_| EMPTY_EPOCHS));
        let state = move |epoch| State::Pass(Pass { epoch, count: pinned, empty_passes: None });
        Ok(Passes {
            input: input.clone(),
            source: start.handle.input(0).only_source(),
            start: Start { epoch: pass.epoch, ..start },
            end: count.map(|count| first.wrapping_add(count)),
            current: None,
            parses: parses.clone(),
            has_items: pass.empty_passes.is_none(),
            empty_passes: pass.empty_passes.unwrap_or(0),
            allowed: Some(allowed).filter(|&allowed| count.is_none_or(|count| count > allowed)),
            last_bad: None,
            layer: Layer::new(state),
            pinned,
            coop: CoopBudget::default(),
        })
    })
}

/// Refuses a saved pass that is not one of the `count` from epoch `first` on.
fn check_saved(saved: Pass, first: u64, count: u64, is_pinned: bool) -> Result<()> {
    Err(Error::checkpoint(match saved.count {
        Some(then) if is_pinned && then != count => format!(
            "the checkpoint has {then} epochs and this pipeline has {count}, which cannot change \
             inside a later epoch of the whole: use {then}, or start afresh"
        ),
        _ if saved.epoch.wrapping_sub(first) < count => return Ok(()),
        _ => format!("the checkpoint lies outside these {count} epochs"),
    }))
}

struct Passes<T> {
    input: Opener<T>,
    /// The source that can tell which passes are empty.
    source: Option<StageHandle>,
    /// Of the current pass.
    start: Start,
    /// The epoch after the last.
    end: Option<u64>,
    current: Option<BoxFlow<Marked<T>>>,
    parses: Option<Parses<T>>,
    /// Whether this pass has given a good item, if only before a resume.
    has_items: bool,
    /// How many passes in a row have given none, and how many may, if there can be too many.
    empty_passes: u64,
    allowed: Option<u64>,
    /// What was wrong with the last record, while those have all been bad.
    last_bad: Option<String>,
    layer: Layer,
    /// The count, if checkpoints must hold it.
    pinned: Option<u64>,
    coop: CoopBudget,
}

impl<T: Send + 'static> Passes<T> {
    /// The current pass, which is opened if need be.
    #[inline]
    fn poll_pass(&mut self, cx: &mut Context<'_>) -> Polled<&mut BoxFlow<Marked<T>>> {
        if self.current.is_none() && self.end != Some(self.start.epoch) {
            ready!(self.coop.poll(cx));
            self.current = Some(self.input.open(self.start.input(0))?);
        }
        Poll::Ready(self.current.as_mut().map(Ok))
    }

    /// Adds this stage's state to an item of the current pass.
    #[inline]
    fn mark(&mut self, item: &mut Marked<T>) {
        let epoch = self.start.epoch;
        if self.has_items || self.is_first_good(item) {
            self.layer.steady(&mut item.mark, epoch);
        } else {
            let pass = Pass { epoch, count: self.pinned, empty_passes: Some(self.empty_passes) };
            item.mark = std::mem::take(&mut item.mark).then(State::Pass(pass));
        }
    }

    /// Looks at an item of a pass that has had no good one.
    #[cold]
    fn is_first_good(&mut self, item: &Marked<T>) -> bool {
        self.last_bad = match (&item.value, &self.parses) {
            _ if self.allowed.is_none() => None,
            (Err(bad), _) => Some(bad.to_string()),
            (Ok(record), Some(parses)) => parses(record)
                .err()
                .map(|cause| format!("{}: {cause}", self.start.handle.origin(&item.trace))),
            (Ok(_), None) => None,
        };
        self.has_items = self.last_bad.is_none();
        self.has_items
    }

    /// Also goes past the next passes, if they are known to be empty. On many lanes, most of those over a small source are.
    #[cold]
    fn end_pass(&mut self) -> Result<()> {
        let (had_items, next) =
            (std::mem::take(&mut self.has_items), self.start.epoch.wrapping_add(1));
        let empty = self.source.as_ref().map_or(0, |it| it.known_empty(self.start.lane, next));
        let empty = self.end.map_or(empty, |end| empty.min(end.wrapping_sub(next)));
        let so_far = if had_items { 0 } else { self.empty_passes.saturating_add(1) };
        self.empty_passes = so_far.saturating_add(empty);
        if self.allowed.is_some_and(|allowed| self.empty_passes > allowed) {
            let gave = match &self.last_bad {
                Some(bad) => format!("only bad records; the last: {bad}"),
                None => "no items".into(),
            };
            let message = format!("there is nothing to repeat: a whole pass gave {gave}");
            return Err(Error::setup(message));
        }
        (self.current, self.start.epoch) = (None, next.wrapping_add(empty));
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
                    self.mark(&mut item);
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
        let before = out.len();
        let polled = ready_or_end!(self.poll_pass(cx)).poll_many(cx, out, most);
        out[before..].iter_mut().for_each(|item| self.mark(item));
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
