//! Delays and passing faults, for the user's code in a pipeline and for its store.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use batchline::storage::{Object, Store};
use batchline::{Error, SeededRng};
use bytes::Bytes;
use futures::{Stream, stream};

/// The text of every fault, by which the consumer tells it from the failures that the model has.
pub const INJECTED: &str = "injected";

#[derive(Clone, Debug, Default)]
pub struct Weather(Option<Arc<Mutex<Storm>>>);

#[derive(Debug)]
struct Storm {
    dice: SeededRng,
    one_in: usize,
    /// They run out, so that every run comes to its end.
    faults: usize,
}

impl Weather {
    pub fn storm(seed: u64) -> Self {
        let mut dice = SeededRng::new(seed);
        let (one_in, faults) = (2 << dice.below(8), dice.below(8));
        Self(Some(Arc::new(Mutex::new(Storm { dice, one_in, faults }))))
    }

    pub fn below(&self, bound: usize) -> usize {
        self.0.as_ref().map_or(0, |storm| storm.lock().unwrap().dice.below(bound))
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn strikes(&self) -> bool {
        let Some(mut storm) = self.0.as_ref().map(|storm| storm.lock().unwrap()) else {
            return false;
        };
        let one_in = storm.one_in;
        let strikes = storm.faults > 0 && storm.dice.below(one_in) == 0;
        storm.faults -= usize::from(strikes);
        strikes
    }

    /// Gives `value` back, or panics without a word on the terminal.
    pub fn pass<T>(&self, value: T) -> T {
        if self.strikes() {
            std::panic::resume_unwind(Box::new(INJECTED));
        }
        value
    }

    /// Gives `value` back, or fails as a read does, or panics.
    pub fn risk<T>(&self, value: T) -> Result<T, Error> {
        if self.strikes() { Err(Error::fatal(INJECTED)) } else { Ok(self.pass(value)) }
    }

    /// Makes futures finish out of order. Only a storm needs a clock for that.
    pub async fn dawdle(&self, value: u64) {
        match self.below(4) {
            0 | 1 => {
                for _ in 0..value % 3 {
                    tokio::task::yield_now().await;
                }
            }
            _ => tokio::time::sleep(self.a_while()).await,
        }
    }

    /// From a millisecond to half a second.
    pub fn a_while(&self) -> Duration {
        Duration::from_millis(1 << self.below(10))
    }
}

/// Files named by their number, which arrive in pieces of any size, and can break off.
pub struct Shelf(pub Vec<Bytes>, pub Weather);

impl Shelf {
    fn file(&self, key: &str) -> io::Result<&Bytes> {
        match self.1.strikes() {
            true => Err(io::Error::other(INJECTED)),
            false => Ok(&self.0[key.parse::<usize>().unwrap()]),
        }
    }
}

impl Store for Shelf {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        Ok(Object::new(key, self.file(key)?.len() as u64))
    }

    fn read(
        &self,
        object: &Object,
        bytes: Range<u64>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send {
        let (size, end, key) = (1 + self.1.below(40), bytes.end as usize, object.key().to_owned());
        let piece = move |start: usize| Ok(self.file(&key)?.slice(start..end.min(start + size)));
        stream::iter((bytes.start as usize..end).step_by(size).map(piece))
    }
}
