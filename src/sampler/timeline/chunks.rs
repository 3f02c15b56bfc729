//! The chunks that a rank holds in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::cursor::{Cursor, Visit};
use super::sweep::{Places, Shape};
use crate::error::{BoxError, Error, Result};
use crate::pipeline::build::fetch::get_all;
use crate::pipeline::dataset::{Access, Dataset};
use crate::pipeline::run::handle::Start;
use crate::stream::pool::runtime_gone;

/// How many chunks are read at once, when a whole window is wanted.
const READS: usize = 8;

/// A sweep, and a place in it.
type Id = (u64, usize);

/// This rank's sequences of one chunk that have not been given, by index.
type Chunk<T> = Result<HashMap<usize, Result<T, BoxError>>>;

pub(super) struct Chunks<D: Dataset> {
    dataset: Arc<D>,
    shape: Arc<Shape>,
    start: Start,
    last_sweep: u64,
    held: BTreeMap<Id, Chunk<D::Item>>,
    loading: JoinSet<(Id, Chunk<D::Item>)>,
    turns: Arc<Semaphore>,
    /// The window's first chunk, and the first that has not been asked for.
    floor: Id,
    unasked: Id,
    /// The last chunk asked for.
    newest: Option<Id>,
    places: Option<(u64, Places)>,
}

impl<D: Dataset> Chunks<D> {
    pub fn new(dataset: Arc<D>, cursor: &Cursor) -> Self {
        Self {
            dataset,
            shape: cursor.shape.clone(),
            start: cursor.start.clone(),
            last_sweep: cursor.end.saturating_sub(1) / cursor.shape.samples(),
            held: BTreeMap::new(),
            loading: JoinSet::new(),
            turns: Arc::new(Semaphore::new(READS)),
            floor: (0, 0),
            unasked: (0, 0),
            newest: None,
            places: None,
        }
    }

    /// A sequence, or why it is bad. Each is taken at most once a sweep, in the timeline's order.
    pub async fn take(&mut self, visit: Visit) -> Result<Result<D::Item, BoxError>> {
        self.slide(&visit);
        let id = (visit.sweep, visit.place);
        while !self.held.contains_key(&id) {
            let arrival = self.loading.join_next().await.and_then(Result::ok);
            let (id, chunk) = arrival.ok_or_else(runtime_gone)?;
            self.held.extend((id >= self.floor).then_some((id, chunk)));
        }
        match self.held.get_mut(&id) {
            Some(Ok(chunk)) => Ok(chunk.remove(&visit.index).expect("a sequence comes once")),
            _ => Err(self.held.remove(&id).and_then(Result::err).expect("the read has failed")),
        }
    }

    /// Drops the chunks before the visit's window, and asks for those in it and for one more.
    fn slide(&mut self, visit: &Visit) {
        let (floor, ceiling) = ((visit.sweep, visit.window.start), (visit.sweep, visit.window.end));
        if floor > self.floor {
            (self.held, self.floor) = (self.held.split_off(&floor), floor);
            self.unasked = self.unasked.max(floor);
        }
        while self.newest.is_none_or(|newest| newest < ceiling) && self.unasked.0 <= self.last_sweep
        {
            let (sweep, place) = self.unasked;
            let is_last = place + 1 == self.shape.chunks();
            self.unasked = if is_last { (sweep + 1, 0) } else { (sweep, place + 1) };
            self.ask((sweep, place));
        }
    }

    /// Starts to read this rank's part of a chunk, if it has one.
    fn ask(&mut self, id @ (sweep, place): Id) {
        let (shape, handle) = (&self.shape, self.start.handle.clone());
        self.places.take_if(|(known, _)| *known != sweep);
        let order = || (sweep, Places::new(shape, handle.key(self.start.seed, sweep)));
        let (_, places) = self.places.get_or_insert_with(order);
        let replica = handle.run.replica;
        let is_own =
            |&index: &usize| shape.owner(index, place, replica.world_size()) == replica.rank();
        let indices: Vec<usize> = places.sequences(shape, place).filter(is_own).collect();
        if indices.is_empty() {
            return;
        }
        self.newest = Some(id);
        let (dataset, turns) = (self.dataset.clone(), self.turns.clone());
        self.loading.spawn(async move {
            let _turn = turns.acquire().await;
            handle.run.proceed().await;
            let (first, last) = (indices[0], indices[indices.len() - 1]);
            let named = |error: Error| {
                error.context(format_args!("the chunk of sequences {first} to {last}"))
            };
            (id, read(&*dataset, &indices).await.map_err(named))
        });
    }
}

async fn read<D: Dataset>(dataset: &D, indices: &[usize]) -> Chunk<D::Item> {
    let bulk = if let Access::Bulk(bulk) = dataset.access() { bulk } else { usize::MAX };
    let mut chunk = HashMap::with_capacity(indices.len());
    for indices in indices.chunks(bulk) {
        for (&index, sample) in indices.iter().zip(get_all(dataset, indices).await?) {
            // The results after a failure need not be real, and may be taken before it.
            let sample = match sample.map_err(|error| error.downcast::<Error>()) {
                Err(Ok(ours)) if ours.is_fatal() => return Err(*ours),
                sample => sample
                    .map_err(|error| error.map_or_else(|other| other, |ours| ours as BoxError)),
            };
            chunk.insert(index, sample);
        }
    }
    Ok(chunk)
}
