//! Stages of your own: the [`Stage`] trait, on which the built-in filters, windows, batchers and packers are written too.

use std::collections::VecDeque;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::BoxError;
use crate::random::rng::{Key, SeededRng};

/// A step that is given items one after another, and makes any number of outputs of them.
///
/// Add one to a pipeline with [`Pipeline::stage`](crate::Pipeline::stage), or to any other stream with
/// [`BatchStreamExt::stage`](crate::BatchStreamExt::stage), and test it with
/// [`check_custom_stage`](crate::testing::check_custom_stage).
///
/// A stage resumes exactly if its outputs depend only on its inputs, its [`Context`] and its state. The
/// pipeline keeps its last [`snapshot`](Self::snapshot), and counts the outputs since. A resume opens the
/// stage with that snapshot, pushes the later inputs again, and skips the outputs that were delivered.
///
/// ```
/// use batchline::prelude::*;
/// use batchline::stage::{Context, Output, Stage};
///
/// /// Joins lines until one ends in a full stop.
/// #[derive(Clone, Default)]
/// struct Sentences(String);
///
/// impl Stage<&'static str> for Sentences {
///     type Out = String;
///     type State = ();
///
///     fn open(&mut self, _context: &Context, _saved: Option<()>) {}
///
///     fn push(&mut self, line: &str, out: &mut Output<String>) -> Result<(), BoxError> {
///         self.0.push_str(line);
///         if line.ends_with('.') {
///             out.push(std::mem::take(&mut self.0));
///         }
///         Ok(())
///     }
///
///     fn snapshot(&self) -> Option<()> {
///         self.0.is_empty().then_some(())
///     }
/// }
///
/// let build = || Pipeline::from_vec(vec!["It ", "works.", "It ", "resumes."]).stage(Sentences::default());
/// let mut first = build().blocking();
/// assert_eq!(first.next().unwrap()?, "It works.");
/// assert_eq!(build().resume(first.checkpoint()?).blocking().next().unwrap()?, "It resumes.");
/// # Ok::<(), BoxError>(())
/// ```
pub trait Stage<In> {
    /// What it gives.
    type Out;
    /// What it remembers of earlier items. Checkpoints store it as JSON, which has no NaN, infinity
    /// or 128-bit integers.
    type State: Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Prepares for the first item. `saved` is a snapshot if the run resumes, and `None` at the start of a pass.
    fn open(&mut self, context: &Context, saved: Option<Self::State>);

    /// Takes one item, and puts whatever is ready into `out`.
    ///
    /// # Errors
    ///
    /// An error is one bad record, which comes out after this call's outputs, and the stage goes on.
    /// An [`Error::fatal`](crate::Error::fatal) ends the stream, and this call's outputs are not given.
    fn push(&mut self, item: In, out: &mut Output<Self::Out>) -> Result<(), BoxError>;

    /// Gives what is left when the input has ended. By default that is nothing.
    ///
    /// # Errors
    ///
    /// As for [`push`](Self::push).
    fn flush(&mut self, _out: &mut Output<Self::Out>) -> Result<(), BoxError> {
        Ok(())
    }

    /// The state from which a resume can go on, or `None` if the stage is in the middle of something.
    ///
    /// A resume reads the input again from the last snapshot, so give one as often as you can. It may be
    /// a clone of something large: the larger the state, the less often it is asked for.
    fn snapshot(&self) -> Option<Self::State>;

    /// How many of the latest inputs the [`snapshot`](Self::snapshot) leaves out. It may rise by at most
    /// one with each push.
    ///
    /// It is for a stage that is never empty, such as a sliding window, and keeps its items out of the
    /// checkpoint. A resume opens the stage with the snapshot, and pushes those inputs again. That must
    /// bring it to where it is now. The outputs of those pushes are thrown away.
    fn held(&self) -> usize {
        0
    }

    /// Names the stage and the arguments that decide its output. A resume is refused if it differs.
    fn identity(&self) -> String {
        String::new()
    }
}

/// Where a [`Stage`] runs. On a plain stream, the seed and the epoch are 0 and there is one lane.
#[derive(Clone, Debug)]
pub struct Context {
    pub(crate) key: Key,
    pub(crate) epoch: u64,
    pub(crate) lane: usize,
}

impl Context {
    /// What the draws of users' stages are made for.
    pub(crate) const PURPOSE: &str = "stage";

    pub(crate) fn plain(seed: u64, purpose: &str) -> Self {
        Self { key: Key::new(seed, 0, purpose, 0), epoch: 0, lane: 0 }
    }

    /// Generator number `number` of this stage. It also depends on the seed, the epoch and the lane.
    ///
    /// Take a new one for each item or group, and keep their count in the state.
    pub fn rng(&self, number: u64) -> SeededRng {
        self.key.rng(number)
    }

    /// The epoch of this pass.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// Which of the [`lanes`](crate::Pipeline::lanes) that follow this copy of the stage is in, from 0.
    pub fn lane(&self) -> usize {
        self.lane
    }
}

/// Receives the outputs of a [`Stage`].
#[derive(Debug)]
pub struct Output<T> {
    pub(crate) items: VecDeque<T>,
    pub(crate) dropped: u64,
}

impl<T> Output<T> {
    /// Gives one item.
    #[inline]
    pub fn push(&mut self, item: T) {
        self.items.push_back(item);
    }

    /// Counts items that the stage has left out, for [`StageStats::dropped`](crate::StageStats::dropped).
    pub fn count_dropped(&mut self, items: u64) {
        self.dropped = self.dropped.saturating_add(items);
    }

    /// Gives a whole window, without moving its items if there are no others.
    pub(crate) fn append(&mut self, items: Vec<T>) {
        match self.items.is_empty() {
            true => self.items = items.into(),
            false => self.items.extend(items),
        }
    }
}

impl<T> Default for Output<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), dropped: 0 }
    }
}

impl<T> Extend<T> for Output<T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.items.extend(items);
    }
}
