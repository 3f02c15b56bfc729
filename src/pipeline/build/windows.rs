//! Stages that make their outputs of a whole window of inputs.

use std::sync::Arc;

use super::endless::{Drops, MANY};
use super::resumable::Resumable;
use crate::error::Result;
use crate::pipeline::Pipeline;
use crate::pipeline::plan::{Fillers, Length, Runs, StageInfo};
use crate::pipeline::run::{Marked, StageHandle, Start};
use crate::random::rng::SeededRng;
use crate::stage::Context;
use crate::stats::counters::Role;
use crate::stream::bytes::Weight;
use crate::stream::window::{Arrange, EachWindow, Windows};

/// Sorting or shuffling more items than this is worth a trip to a worker.
pub(crate) const LARGE: usize = 1024;

impl<T: Send + 'static> Pipeline<T> {
    /// Adds a window stage, which uses a worker for windows of more than `inline` items.
    pub(crate) fn windows<U: Send + 'static>(
        self,
        stage: StageInfo,
        size: usize,
        inline: usize,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        f: impl Fn(Vec<Marked<T>>, &StageHandle, &mut SeededRng) -> Result<Vec<Marked<U>>>
        + Send
        + Sync
        + 'static,
    ) -> Pipeline<U> {
        let f = Arc::new(f);
        self.windows_with_state(stage, size, inline, length, move |_| {
            let f = f.clone();
            move |items, handle: &StageHandle, rng: &mut SeededRng| f(items, handle, rng)
        })
    }

    /// Likewise, where `open` makes a closure for each opening.
    pub(crate) fn windows_with_state<U: Send + 'static, F>(
        self,
        stage: StageInfo,
        size: usize,
        inline: usize,
        length: impl Fn(Length) -> Length + Send + Sync + 'static,
        open: impl Fn(&Start) -> F + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        F: FnMut(Vec<Marked<T>>, &StageHandle, &mut SeededRng) -> Result<Vec<Marked<U>>>
            + Send
            + 'static,
    {
        let is_new = !stage.execution.keeps_items && stage.ranks.fillers == Fillers::Keeps;
        let stage = if is_new { stage.with_fillers(Fillers::Loses) } else { stage };
        self.then(stage.sifting().runs(Runs::Window { size, inline }), length, move |start| {
            let (handle, drops) =
                (start.handle.clone(), Drops::new(start, MANY.div_ceil(size as u64)));
            handle.counters().declare(Role::Window);
            let stage =
                EachWindow::new(Arranger { f: open(start), handle, drops }, start.context());
            Ok(Windows::new(size, Resumable::open(stage, start)?.in_windows_of(size))
                .with_worker(inline, start.handle.run.cpu.clone()))
        })
    }
}

/// The items in the order of their keys, with equals in their old order. Only the keys are
/// moved about while sorting.
pub(crate) fn sorted_by<K: Ord, T>(keys: Vec<K>, items: Vec<T>) -> impl Iterator<Item = (K, T)> {
    let mut order: Vec<(K, usize)> = keys.into_iter().zip(0..).collect();
    order.sort_unstable();
    let mut items: Vec<Option<T>> = items.into_iter().map(Some).collect();
    order.into_iter().map(move |(key, at)| (key, items[at].take().expect("it is listed once")))
}

/// Divides the `bytes` of a window's inputs among outputs that were made anew, and have no weight.
fn share_weight<U>(bytes: usize, outputs: &mut [Marked<U>], handle: &StageHandle) {
    if bytes > 0 && outputs.iter().filter_map(Marked::weight).all(|weight| weight.bytes() == 0) {
        let each = bytes.div_ceil(outputs.len().max(1));
        outputs.iter_mut().for_each(|output| output.set_weight(Some(handle.weight(each))));
    }
}

struct Arranger<F> {
    f: F,
    handle: StageHandle,
    /// The windows that gave nothing.
    drops: Drops,
}

impl<T, U, F> Arrange<Marked<T>> for Arranger<F>
where
    F: FnMut(Vec<Marked<T>>, &StageHandle, &mut SeededRng) -> Result<Vec<Marked<U>>>,
{
    type Out = Marked<U>;

    fn arrange(
        &mut self,
        items: Vec<Marked<T>>,
        context: &Context,
        number: u64,
    ) -> Result<Vec<Marked<U>>> {
        let Self { f, handle, drops } = self;
        handle.counters().work(|| {
            let weights = || items.iter().filter_map(Marked::weight).map(Weight::bytes);
            let bytes = handle.is_weighed().then(|| weights().fold(0, usize::saturating_add));
            let first = items[0].trace;
            let mut outputs = f(items, handle, &mut context.rng(number))?;
            match outputs.len() {
                0 => drops.add(&first, handle)?,
                _ => drops.reset(),
            }
            bytes.into_iter().for_each(|bytes| share_weight(bytes, &mut outputs, handle));
            Ok(outputs)
        })
    }
}
