//! Marks: how each item knows the place just after it.

use std::sync::Arc;

use crate::error::{Result, Trace};
use crate::pipeline::checkpoint::{Position, State};
use crate::pipeline::step::StepCount;
use crate::stream::bytes::Weight;

/// What flows between the stages of a pipeline.
pub(crate) struct Marked<T> {
    /// The item, or the bad record in its slot.
    pub value: Result<T>,
    pub mark: Mark,
    pub trace: Trace,
    pub extra: Option<Box<Extra>>,
}

/// What few items have. It is boxed, since every item carries the field.
#[derive(Default)]
pub(crate) struct Extra {
    /// The samples of a batch, if a later stage wants them.
    pub members: Option<Vec<Trace>>,
    pub weight: Option<Weight>,
    /// The stage whose closure gave this very item its weight.
    pub weighed_by: Option<usize>,
    /// It is there for a step of `distribute`, and for what that is mapped to.
    pub count: Option<StepCount>,
}

impl Extra {
    #[inline]
    pub fn of(members: Option<Vec<Trace>>, weight: Option<Weight>) -> Option<Box<Self>> {
        (members.is_some() || weight.is_some())
            .then(|| Box::new(Self { members, weight, ..Self::default() }))
    }
}

impl<T> Marked<T> {
    #[inline]
    pub fn new(value: Result<T>, mark: Mark, trace: Trace) -> Self {
        Self { value, mark, trace, extra: None }
    }

    /// An output whose mark is still to be set.
    pub fn unmarked(value: Result<T>, trace: Trace) -> Self {
        Self::new(value, Mark::default(), trace)
    }

    #[inline]
    pub fn map<U>(self, f: impl FnOnce(T) -> U) -> Marked<U> {
        let Self { value, mark, trace, extra } = self;
        Marked { value: value.map(f), mark, trace, extra }
    }

    /// The item's own origin, and those of its samples.
    #[inline]
    pub fn traces(&mut self) -> impl Iterator<Item = &mut Trace> {
        let members = self.extra.as_mut().and_then(|extra| extra.members.as_deref_mut());
        std::iter::once(&mut self.trace).chain(members.unwrap_or_default())
    }

    #[inline]
    pub fn members(&self) -> Option<&[Trace]> {
        self.extra.as_ref()?.members.as_deref()
    }

    pub fn set_members(&mut self, members: Vec<Trace>) {
        self.extra.get_or_insert_default().members = Some(members);
    }

    #[inline]
    pub fn weight(&self) -> Option<&Weight> {
        self.extra.as_ref()?.weight.as_ref()
    }

    #[inline]
    pub fn set_weight(&mut self, weight: Option<Weight>) {
        if weight.is_some() {
            self.extra.get_or_insert_default().weight = weight;
        }
    }

    /// The origins of a batch's `len` samples. If they are not known, they count as its parts.
    pub fn take_members(&mut self, len: usize) -> Vec<Trace> {
        match self.extra.as_mut().and_then(|extra| extra.members.take()) {
            Some(members) if members.len() == len => members,
            _ => (0..len as u64).map(|at| self.trace.child(at)).collect(),
        }
    }
}

/// The value of a result that was checked to be good.
///
/// `unwrap` would read the error in order to drop it, and so copy the value in pieces through the
/// stack, which doubles the time of a tight loop.
#[inline]
pub(crate) fn known_good<T, E>(result: Result<T, E>) -> T {
    result.map_err(std::mem::forget).expect("the result was checked")
}

/// What many consecutive marks have in common.
pub(crate) trait Anchor: Send + Sync {
    /// Appends the position that `offset` stands for.
    fn write(&self, offset: u64, position: &mut Writer) -> Result<()>;
}

/// A position that is being spelled out.
pub(crate) struct Writer {
    states: Position,
    /// Whether it is the furthest position, in which each stage that holds inputs or is in mid-output gives
    /// way to the last input that it has taken.
    pub is_furthest: bool,
}

impl Writer {
    pub fn push(&mut self, state: State) {
        self.states.push(state);
    }

    pub fn last_mut(&mut self) -> Option<&mut State> {
        self.states.last_mut()
    }

    /// The position of a further input, spelled out in the same way.
    pub fn nested(&self, mark: &Mark) -> Result<Position> {
        mark.spelled(self.is_furthest)
    }
}

/// A position that is cheap to make, and is only spelled out for a checkpoint.
#[derive(Clone, Default)]
pub(crate) struct Mark {
    /// With no anchor, the offset is a sampler's whole position.
    pub anchor: Option<Arc<dyn Anchor>>,
    pub offset: u64,
}

impl Mark {
    pub fn new(anchor: impl Anchor + 'static, offset: u64) -> Self {
        Self { anchor: Some(Arc::new(anchor)), offset }
    }

    /// This place, with the state of one more stage.
    pub fn then(self, state: State) -> Self {
        Self::new((self, state), 0)
    }

    pub fn write(&self, position: &mut Writer) -> Result<()> {
        match &self.anchor {
            Some(anchor) => anchor.write(self.offset, position)?,
            None => position.push(State::Sampler(self.offset)),
        }
        Ok(())
    }

    /// This place, at which the stage has been found to end.
    pub fn ended(self) -> Self {
        Self::new(Ended(self), 0)
    }

    /// This place, for an item that was made after the input had come as far as `last`.
    pub fn reaching(self, last: Self) -> Self {
        Self::new(Reaching { own: self, last }, 0)
    }

    /// Where a resume opens the stages.
    pub fn position(&self) -> Result<Position> {
        self.spelled(false)
    }

    /// How far the stages had come when they had made all that this item depends on.
    pub fn furthest(&self) -> Result<Position> {
        self.spelled(true)
    }

    fn spelled(&self, is_furthest: bool) -> Result<Position> {
        let mut position = Writer { states: Position::new(), is_furthest };
        self.write(&mut position)?;
        Ok(position.states)
    }
}

struct Ended(Mark);

impl Anchor for Ended {
    fn write(&self, _offset: u64, position: &mut Writer) -> Result<()> {
        self.0.write(position)?;
        position.states.extend(position.is_furthest.then_some(State::Ended));
        Ok(())
    }
}

struct Reaching {
    own: Mark,
    last: Mark,
}

impl Anchor for Reaching {
    fn write(&self, _offset: u64, position: &mut Writer) -> Result<()> {
        if position.is_furthest { &self.last } else { &self.own }.write(position)
    }
}

impl Anchor for (Mark, State) {
    fn write(&self, _offset: u64, position: &mut Writer) -> Result<()> {
        self.0.write(position).map(|()| position.push(self.1.clone()))
    }
}

impl Anchor for Position {
    fn write(&self, _offset: u64, position: &mut Writer) -> Result<()> {
        position.states.extend_from_slice(self);
        Ok(())
    }
}

type ToState = Arc<dyn Fn(u64) -> State + Send + Sync>;

/// Adds one number of a stage's own to the marks that pass through it.
///
/// Consecutive items share one anchor while the anchor below stays the same, and the number
/// either stays the same or keeps step with the offset.
pub(crate) struct Layer {
    last: Option<Arc<Layered>>,
    to_state: ToState,
}

struct Layered {
    below: Option<Arc<dyn Anchor>>,
    base: u64,
    follows_offset: bool,
    to_state: ToState,
}

impl Layer {
    pub fn new(to_state: impl Fn(u64) -> State + Send + Sync + 'static) -> Self {
        Self { last: None, to_state: Arc::new(to_state) }
    }

    /// For a number that seldom changes, such as an epoch.
    #[inline]
    pub fn steady(&mut self, mark: &mut Mark, number: u64) {
        self.add(mark, number, false);
    }

    /// For a number that goes up by one with each item.
    #[inline]
    pub fn counting(&mut self, mark: &mut Mark, number: u64) {
        self.add(mark, number.wrapping_sub(mark.offset), true);
    }

    #[inline]
    fn add(&mut self, mark: &mut Mark, base: u64, follows_offset: bool) {
        let address = |it: &Option<Arc<dyn Anchor>>| it.as_ref().map(|it| Arc::as_ptr(it).addr());
        let fits =
            |last: &Layered| last.base == base && address(&last.below) == address(&mark.anchor);
        let layered = match &self.last {
            Some(last) if fits(last) => last,
            _ => {
                let (below, to_state) = (mark.anchor.take(), self.to_state.clone());
                self.last.insert(Arc::new(Layered { below, base, follows_offset, to_state }))
            }
        };
        mark.anchor = Some(layered.clone());
    }
}

impl Anchor for Layered {
    fn write(&self, offset: u64, position: &mut Writer) -> Result<()> {
        Mark { anchor: self.below.clone(), offset }.write(position)?;
        let step = if self.follows_offset { offset } else { 0 };
        position.push((self.to_state)(self.base.wrapping_add(step)));
        Ok(())
    }
}
