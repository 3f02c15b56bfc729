//! Who did what when, as a file for Perfetto.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::system::fork::PerProcess;
use crate::system::sync::lock;

const MOST_EVENTS: usize = 250_000;

/// The work of the pipelines that [record into](crate::Pipeline::record_into) it, on a time line.
///
/// It keeps the last 250,000 pieces of work, in 16 MB. Clones share them. In a forked child it
/// starts empty.
///
/// ```
/// use batchline::Recording;
/// use batchline::prelude::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("trace.json");
///
/// let recording = Recording::new();
/// sampler::random(100).par_map(Auto, |i| i * i).named("square").record_into(&recording).blocking().count();
/// recording.write(std::fs::File::create(&path)?)?;
/// assert!(std::fs::read_to_string(&path)?.contains("square"));
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Recording {{ events: {} }}", self.events().len())]
pub struct Recording(Arc<PerProcess<Mutex<VecDeque<Event>>>>);

#[derive(Clone)]
struct Event {
    name: Arc<str>,
    place: Place,
    began: Instant,
    took: Duration,
}

#[derive(Clone)]
pub(crate) enum Place {
    /// Work that holds a thread.
    Thread(Thread),
    /// Work that waits, many pieces at once.
    Task,
    /// The consumer's wait for an item.
    Consumer,
}

impl Place {
    pub fn here() -> Self {
        Self::Thread(thread::current())
    }
}

impl Recording {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    fn events(&self) -> MutexGuard<'_, VecDeque<Event>> {
        lock(self.0.get_or_init(Mutex::default))
    }

    pub(crate) fn add(&self, name: &Arc<str>, place: Place, began: Instant, took: Duration) {
        let mut events = self.events();
        if events.len() == MOST_EVENTS {
            events.pop_front();
        }
        events.push_back(Event { name: name.clone(), place, began, took });
    }

    /// Writes what it has so far as Chrome's trace JSON, which `ui.perfetto.dev` opens.
    ///
    /// Each thread is a track, with the stages that ran on it. So are the consumer's waits, and the
    /// reads of each async stage.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let (events, mut out) = (self.events().clone(), io::BufWriter::new(out));
        let first = events.iter().map(|event| event.began).min();
        let (mut threads, pid) = (HashMap::new(), std::process::id());
        let track = |tid: usize, name: &str| json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": name}});
        write!(out, "{{\"traceEvents\": [\n{}", track(1, "consumer"))?;
        for (id, Event { name, place, began, took }) in events.into_iter().enumerate() {
            let micros = |time: Duration| time.as_nanos() as f64 / 1e3;
            let (name, ts, dur) = (&*name, micros(began - first.unwrap_or(began)), micros(took));
            let tid = match place {
                Place::Consumer => 1,
                Place::Thread(thread) => {
                    let new = threads.len() + 2;
                    let tid = *threads.entry(thread.id()).or_insert(new);
                    if tid == new {
                        write!(out, ",\n{}", track(tid, thread.name().unwrap_or("worker")))?;
                    }
                    tid
                }
                Place::Task => {
                    for (ph, ts) in [("b", ts), ("e", ts + dur)] {
                        let end = json!({"ph": ph, "cat": "wait", "name": name, "id": id, "pid": pid, "tid": 1, "ts": ts});
                        write!(out, ",\n{end}")?;
                    }
                    continue;
                }
            };
            let event =
                json!({"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": ts, "dur": dur});
            write!(out, ",\n{event}")?;
        }
        writeln!(out, "\n]}}")?;
        out.flush()
    }
}
