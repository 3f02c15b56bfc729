//! Stages that rearrange a window of items.

use std::convert::identity;
use std::sync::{Arc, Mutex};

use crate::error::{Result, positive};
use crate::pipeline::Pipeline;
use crate::pipeline::operators::endless::{Drops, MANY};
use crate::pipeline::operators::group::Groups;
use crate::pipeline::operators::members::Members;
use crate::pipeline::plan::{Description, Fillers, Length, Order};
use crate::pipeline::run::handle::StageHandle;
use crate::pipeline::run::mark::Marked;
use crate::random::rng::{Key, SeededRng};
use crate::stats::counters::Role;
use crate::stream::bytes::Weight;
use crate::stream::window::{Arrange, Arranged, Windows};
use crate::stream::{shuffle, sort_pool};
use crate::system::sync::lock;

/// Sorting or shuffling more items than this is worth a trip to a worker.
pub(crate) const LARGE: usize = 1024;

/// # Windows
///
/// These cut their input into runs of `size` items, in which a bad record takes a slot. The next
/// window fills as the current one drains, also while the consumer is busy, so the stage holds at
/// most `size` inputs. A resume reads one window again.
impl<T: Send + 'static> Pipeline<T> {
    /// Shuffles each window, in a new order every epoch.
    ///
    /// File readers upstream then also [shuffle and interleave their files](crate::reader::Files),
    /// so that a window holds records from many. After a batching stage, it shuffles whole batches.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let mut items: Vec<_> = sampler::sequential(8).shuffle(4).blocking().collect::<Result<_, _>>()?;
    /// assert!(!items.is_sorted());
    /// items.chunks_mut(4).for_each(|window| window.sort());
    /// assert!(items.is_sorted());
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn shuffle(self, size: usize) -> Self {
        let stage = Description {
            order: Order::Shuffles,
            keeps_items: true,
            ..Description::tagged("shuffle", size)
        };
        let stage = stage.drawing(shuffle::PURPOSE).checked(shuffle::check(size));
        let shuffle = |mut items: Vec<_>, _: &StageHandle, rng: &mut SeededRng| {
            rng.shuffle(&mut items);
            Ok(items)
        };
        self.before_parsing(
            |records| records.shuffle(size),
            |items| items.windows(stage, size, LARGE, identity, shuffle),
        )
    }

    /// Sorts each window by `key`, keeping the order of equals. Bad records come first.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let words = Pipeline::from_vec(vec!["three", "a", "to", "z"]).sort_pool(3, |word| word.len());
    /// assert_eq!(words.blocking().collect::<Result<Vec<_>, _>>()?, ["a", "to", "three", "z"]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn sort_pool<K, F>(self, size: usize, key: F) -> Self
    where
        K: Ord,
        F: Fn(&T) -> K + Send + Sync + 'static,
    {
        let stage = Description { keeps_items: true, ..Description::ordered("sort_pool", size) };
        let stage = stage.checked(sort_pool::check(size));
        self.windows(stage, size, LARGE, identity, move |items, handle, _| {
            let key =
                |item: &Marked<T>| handle.guard(&item.trace, || item.value.as_ref().ok().map(&key));
            let keys = items.iter().map(key).collect::<Result<_>>()?;
            Ok(sorted_by(keys, items).map(|(_, item)| item).collect())
        })
    }

    /// Replaces each window with whatever `f` makes of it, on a worker thread.
    ///
    /// `f` gets the good items and a generator that belongs to this window. The window's bad
    /// records come out first. As long as `f` depends only on its arguments, the stage resumes exactly.
    ///
    /// ```
    /// use batchline::prelude::*;
    ///
    /// let distinct = Pipeline::from_vec(vec![1, 1, 2, 2, 2, 3]).window(4, |mut items, _rng| {
    ///     items.dedup();
    ///     items
    /// });
    /// assert_eq!(distinct.blocking().collect::<Result<Vec<_>, _>>()?, [1, 2, 2, 3]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn window<I, F>(self, size: usize, f: F) -> Pipeline<I::Item>
    where
        I: IntoIterator<Item: Send + 'static>,
        F: Fn(Vec<T>, &mut SeededRng) -> I + Send + Sync + 'static,
    {
        let stage = Description::ordered("window", size)
            .remaking()
            .with_fillers(Fillers::Loses)
            .drawing("window")
            .checked(positive("the window size", size));
        self.windows(stage, size, 0, Length::unknown, move |mut items, handle, rng| {
            let (mut members, mut outputs) = (Members::new(handle), Vec::new());
            members.add_all(&mut items, &mut outputs);
            if let Some(Marked { value: Ok(items), trace, .. }) = members.take() {
                let made: Vec<_> = handle.guard(&trace, || f(items, rng).into_iter().collect())?;
                outputs.extend(
                    made.into_iter()
                        .zip(0..)
                        .map(|(item, n)| Marked::unmarked(Ok(item), trace.child(n))),
                );
            }
            Ok(outputs)
        })
    }

    /// Adds a window stage, which uses a worker for windows of more than `inline` items.
    pub(crate) fn windows<U: Send + 'static>(
        self,
        stage: Description,
        size: usize,
        inline: usize,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        f: impl Fn(Vec<Marked<T>>, &StageHandle, &mut SeededRng) -> Result<Vec<Marked<U>>>
        + Send
        + Sync
        + 'static,
    ) -> Pipeline<U> {
        let is_new = !stage.keeps_items && stage.fillers == Fillers::Keeps;
        let (f, stage) =
            (Arc::new(f), if is_new { stage.with_fillers(Fillers::Loses) } else { stage });
        self.then(stage, length, move |start| {
            let (groups, handle) = (Groups::open(start)?, start.handle.clone());
            handle.counters().declare(Role::Window);
            let drops = Arc::new(Mutex::new(Drops::new(start, MANY.div_ceil(size as u64))));
            Ok(Windows::new(
                size,
                Arranger { f: f.clone(), handle, key: start.key(), groups, drops, inline },
            ))
        })
    }
}

/// The items in the order of their keys, with equals in their old order. Only the keys are
/// moved about while sorting.
pub(crate) fn sorted_by<K: Ord, T>(keys: Vec<K>, items: Vec<T>) -> impl Iterator<Item = (K, T)> {
    let mut order: Vec<(K, usize)> = keys.into_iter().zip(0..).collect();
    order.sort_unstable();
    let mut items: Vec<Option<T>> = items.into_iter().map(Some).collect();
    order
        .into_iter()
        .map(move |(key, at)| (key, items[at].take().expect("each place is listed once")))
}

/// Divides the `bytes` of a window's inputs among outputs that were made anew, and have no weight.
fn share_weight<U>(bytes: usize, outputs: &mut [Marked<U>], handle: &StageHandle) {
    if bytes > 0 && outputs.iter().filter_map(Marked::weight).all(|weight| weight.bytes() == 0) {
        let each = bytes.div_ceil(outputs.len().max(1));
        outputs.iter_mut().for_each(|output| output.set_weight(Some(handle.weight(each))));
    }
}

struct Arranger<F> {
    f: Arc<F>,
    handle: StageHandle,
    key: Key,
    groups: Groups,
    /// The windows that gave nothing.
    drops: Arc<Mutex<Drops>>,
    inline: usize,
}

impl<T: Send + 'static, U: Send + 'static, F> Arrange<Marked<T>> for Arranger<F>
where
    F: Fn(Vec<Marked<T>>, &StageHandle, &mut SeededRng) -> Result<Vec<Marked<U>>>
        + Send
        + Sync
        + 'static,
{
    type Out = Marked<U>;

    fn arrange(&mut self, items: Vec<Marked<T>>) -> Arranged<Marked<U>> {
        let group = self.groups.next(items.last().expect("no window is empty").mark.clone());
        let (f, handle, key, is_small) =
            (self.f.clone(), self.handle.clone(), self.key, items.len() <= self.inline);
        let drops = self.drops.clone();
        let job = move || {
            handle.counters().work(|| {
                let weights = || items.iter().filter_map(Marked::weight).map(Weight::bytes);
                let bytes = handle.is_weighed().then(|| weights().fold(0, usize::saturating_add));
                let first = items[0].trace;
                let mut outputs = f(items, &handle, &mut key.rng(group.number()))?;
                match outputs.len() {
                    0 => lock(&drops).add(&first, &handle)?,
                    _ => lock(&drops).reset(),
                }
                bytes.into_iter().for_each(|bytes| share_weight(bytes, &mut outputs, &handle));
                group.seal(&mut outputs)?;
                Ok(outputs)
            })
        };
        if is_small { Arranged::Now(job()) } else { Arranged::Later(self.handle.run.cpu.run(job)) }
    }

    fn finish(&mut self) -> Result<()> {
        self.groups.finish()
    }
}
