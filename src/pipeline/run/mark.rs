//! Marks: how each item knows the place just after it.

use std::sync::Arc;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::error::origin::Trace;
use crate::error::{Error, Result};
use crate::stream::bytes::Weight;

/// A place in a pipeline: one value for each stage that has state, the source first.
/// The empty position is the start.
pub(crate) type Position = Vec<Value>;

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
}

impl Extra {
    #[inline]
    pub fn of(members: Option<Vec<Trace>>, weight: Option<Weight>) -> Option<Box<Self>> {
        (members.is_some() || weight.is_some())
            .then(|| Box::new(Self { members, weight, weighed_by: None }))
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
    fn write(&self, offset: u64, position: &mut Position) -> Result<()>;
}

/// A position that is cheap to make, and is only spelled out for a checkpoint.
#[derive(Clone, Default)]
pub(crate) struct Mark {
    /// With no anchor, the offset is the whole position.
    pub anchor: Option<Arc<dyn Anchor>>,
    pub offset: u64,
}

impl Mark {
    pub fn new(anchor: impl Anchor + 'static, offset: u64) -> Self {
        Self { anchor: Some(Arc::new(anchor)), offset }
    }

    /// This place, with the state of one more stage.
    pub fn with_state<S: Serialize + DeserializeOwned + Send + Sync + 'static>(
        self,
        state: S,
    ) -> Self {
        Self::new(WithState(self, state), 0)
    }

    pub fn write(&self, position: &mut Position) -> Result<()> {
        write(&self.anchor, self.offset, position)
    }

    pub fn position(&self) -> Result<Position> {
        let mut position = Position::new();
        self.write(&mut position)?;
        Ok(position)
    }
}

fn write(anchor: &Option<Arc<dyn Anchor>>, offset: u64, position: &mut Position) -> Result<()> {
    match anchor {
        Some(anchor) => anchor.write(offset, position)?,
        None => position.push(offset.into()),
    }
    Ok(())
}

struct WithState<S>(Mark, S);

impl<S: Serialize + DeserializeOwned + Send + Sync> Anchor for WithState<S> {
    fn write(&self, _offset: u64, position: &mut Position) -> Result<()> {
        self.0.write(position)?;
        position.push(to_state(&self.1)?);
        Ok(())
    }
}

impl Anchor for Position {
    fn write(&self, _offset: u64, position: &mut Position) -> Result<()> {
        position.extend_from_slice(self);
        Ok(())
    }
}

/// A stage's state as a value, checked to come back: JSON has no NaN, for one.
pub(crate) fn to_state<S: Serialize + DeserializeOwned>(state: &S) -> Result<Value> {
    let unsaved = |error| {
        Error::checkpoint(error).context("the state of a `scan` or a `Source` cannot be saved as JSON, which has no NaN or infinity")
    };
    crate::pipeline::checkpoint::finite::check(state).map_err(unsaved)?;
    let value = serde_json::to_value(state).map_err(unsaved)?;
    S::deserialize(&value).map_err(unsaved)?;
    Ok(value)
}

/// Reads a count that goes on rising. No run reaches 2^63, so below that it cannot overflow.
pub(crate) fn rising<'de, D: Deserializer<'de>>(saved: D) -> std::result::Result<u64, D::Error> {
    match u64::deserialize(saved)? {
        count if count < 1 << 63 => Ok(count),
        count => Err(D::Error::custom(format!("no run reaches a count of {count}"))),
    }
}

/// A state, or a part of one, that is only such a count.
#[derive(Default, Deserialize)]
pub(crate) struct Rising(#[serde(deserialize_with = "rising")] pub u64);

/// The state of `skip_errors`. No user's field has its name, so a merge knows that ranks may differ in it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Skipped {
    #[serde(rename = "$skipped", deserialize_with = "rising")]
    pub skipped: u64,
}

impl Skipped {
    pub fn state(skipped: u64) -> Value {
        serde_json::json!(Self { skipped })
    }
}

/// The state of a `repeat` whose current pass has given only bad records. Otherwise it is the epoch alone.
#[derive(Serialize, Deserialize)]
pub(crate) struct BadPass {
    #[serde(rename = "$bad_pass")]
    pub epoch: u64,
    /// How many passes just before it gave no good item.
    #[serde(deserialize_with = "rising")]
    pub empty_passes: u64,
}

/// Adds one number of a stage's own to the marks that pass through it.
///
/// Consecutive items share one anchor while the anchor below stays the same, and the number
/// either stays the same or keeps step with the offset.
pub(crate) struct Layer {
    last: Option<Arc<Layered>>,
    spell: fn(u64) -> Value,
}

impl Default for Layer {
    fn default() -> Self {
        Self::spelled(Value::from)
    }
}

struct Layered {
    below: Option<Arc<dyn Anchor>>,
    base: u64,
    follows_offset: bool,
    spell: fn(u64) -> Value,
}

impl Layer {
    pub fn spelled(spell: fn(u64) -> Value) -> Self {
        Self { last: None, spell }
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
        let address =
            |anchor: &Option<Arc<dyn Anchor>>| anchor.as_ref().map(|a| Arc::as_ptr(a).cast::<()>());
        let layered = match &self.last {
            Some(last) if last.base == base && address(&last.below) == address(&mark.anchor) => {
                last
            }
            _ => self.last.insert(Arc::new(Layered {
                below: mark.anchor.take(),
                base,
                follows_offset,
                spell: self.spell,
            })),
        };
        mark.anchor = Some(layered.clone());
    }
}

impl Anchor for Layered {
    fn write(&self, offset: u64, position: &mut Position) -> Result<()> {
        write(&self.below, offset, position)?;
        let step = if self.follows_offset { offset } else { 0 };
        position.push((self.spell)(self.base.wrapping_add(step)));
        Ok(())
    }
}
