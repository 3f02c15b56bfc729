//! One timed run: the first batch, a second of warm-up, and then the timed window. Linux only.

use std::cell::{OnceCell, RefCell};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use batchline::prelude::*;
use batchline::{Blocking, PrefetchDepth, Recording};
use serde_json::{Value, json};

pub struct Workload {
    pub name: &'static str,
    /// A glob of the files to read into the page cache before each run.
    pub inputs: &'static str,
    /// Grouped by peer, with each peer's best known setting first.
    pub entries: &'static [Entry],
}

pub struct Entry {
    pub peer: &'static str,
    /// A JSON object.
    pub settings: &'static str,
    pub run: fn(&Job) -> Result<Value, BoxError>,
}

/// What the consumer does with each batch.
pub trait Tally<B>: Default {
    /// Panics unless the batch is what the workload asks for.
    fn check(batch: &B);

    /// Counts a batch, and returns the number of items in it.
    fn add(&mut self, batch: &B) -> usize;

    /// Adds this workload's own fields.
    fn report(&self, _seconds: f64, _result: &mut Value) {}
}

/// Settings by hand, in place of `Auto`, and what to report of a pipeline.
#[derive(clap::Args, Clone, Copy)]
pub struct Tuning {
    /// Workers for each CPU stage
    #[arg(long)]
    workers: Option<usize>,
    /// Reads at once
    #[arg(long)]
    reads: Option<usize>,
    /// Batches to read ahead
    #[arg(long)]
    prefetch: Option<usize>,
    /// Print the pipeline's statistics, and write its time line to trace.json in the data folder
    #[arg(long)]
    explain: bool,
}

pub struct Job {
    pub data: PathBuf,
    pub window: Duration,
    pub copies: usize,
    pub load: Option<f64>,
    pub tuning: Tuning,
    /// Asks the pipeline how long it has had no item ready.
    pub starved: OnceCell<Box<dyn Fn() -> Duration>>,
}

/// A pipeline's batches. It explains itself when the measurement is over, if it was asked to.
pub struct Batches<B: Send + 'static>(Rc<RefCell<Blocking<B>>>, Option<(Recording, PathBuf)>);

impl<B: Send> Iterator for Batches<B> {
    type Item = batchline::Result<B>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.borrow_mut().next()
    }
}

impl<B: Send> Drop for Batches<B> {
    fn drop(&mut self) {
        if let Some((recording, path)) = &self.1 {
            eprintln!("{}", self.0.borrow().stats());
            File::create(path)
                .and_then(|file| recording.write(file))
                .expect("the trace can be written");
        }
    }
}

impl Job {
    pub fn workers(&self) -> Concurrency {
        self.tuning.workers.map_or(Auto.into(), Concurrency::from)
    }

    #[cfg_attr(not(any(feature = "http", feature = "image")), expect(dead_code))]
    pub fn reads(&self) -> Concurrency {
        self.tuning.reads.map_or(Auto.into(), Concurrency::from)
    }

    pub fn ahead(&self) -> PrefetchDepth {
        self.tuning.prefetch.map_or(Auto.into(), PrefetchDepth::from)
    }

    /// Ends a pipeline in a prefetch.
    pub fn finish<B: Send>(&self, batches: Pipeline<B>) -> Batches<B> {
        let batches = batches.prefetch(self.ahead());
        let trace = self.tuning.explain.then(|| (Recording::new(), self.data.join("trace.json")));
        let batches =
            trace.iter().fold(batches, |batches, (recording, _)| batches.record_into(recording));
        let batches = Rc::new(RefCell::new(batches.blocking()));
        let asked = batches.clone();
        self.starved.get_or_init(|| Box::new(move || asked.borrow().stats().waited()));
        Batches(batches, trace)
    }

    /// The files of the data folder that match `pattern`, sorted.
    pub fn files(&self, pattern: &str) -> Result<Vec<PathBuf>, BoxError> {
        let folder = glob::Pattern::escape(&self.data.to_string_lossy());
        let files: Vec<_> =
            glob::glob(&format!("{folder}/{pattern}"))?.collect::<Result<_, _>>()?;
        if files.is_empty() {
            return Err(format!("{:?} has no {pattern}: fill it with prepare.py", self.data).into());
        }
        Ok(vec![files; self.copies].concat())
    }

    pub fn warm(&self, pattern: &str) -> Result<(), BoxError> {
        for path in self.files(pattern)? {
            io::copy(&mut File::open(path)?, &mut io::sink())?;
        }
        Ok(())
    }

    /// Times the endless batches that `build` makes.
    pub fn measure<T: Tally<B>, B, E: Into<BoxError>, I: Iterator<Item = Result<B, E>>>(
        &self,
        build: impl FnOnce() -> Result<I, BoxError>,
    ) -> Result<Value, BoxError> {
        let (idle_pss_mb, began) = (pss_mb(std::process::id())?, Instant::now());
        let mut batches = build()?;
        let mut next = || batches.next().ok_or("the batches ended")?.map_err(Into::into);
        let first = next()?;
        let first_batch = began.elapsed();
        T::check(&first);
        drop(first);
        let began = Instant::now();
        while began.elapsed() < Duration::from_secs(1) {
            next()?;
        }
        let (mut tally, mut items, mut count) = (T::default(), 0, 0);
        let (cpu, began) = (cpu_seconds()?, Instant::now());
        while began.elapsed() < self.window {
            items += tally.add(&next()?);
            count += 1;
        }
        let seconds = began.elapsed().as_secs_f64();
        let mut result = json!({
            "items_per_s": (items as f64 / seconds) as u64,
            "first_batch_s": rounded(first_batch.as_secs_f64(), 3),
            "cores_used": rounded((cpu_seconds()? - cpu) / seconds, 2),
            "idle_pss_mb": idle_pss_mb,
        });
        tally.report(seconds, &mut result);
        if let Some(load) = self.load {
            // A step takes enough batches to last 5 ms, since no sleep is much shorter.
            let batches = (0.005 * f64::from(count) / seconds).ceil() as u32;
            // A consumer that keeps its batches for a step leaves the loader less of the cache.
            let step = self.steps(batches, Duration::ZERO, &mut next)?.each.div_f64(load);
            // The first window lets a prefetch learn its depth.
            for suffix in ["_at_first", ""] {
                let Steps { waited, in_next, .. } = self.steps(batches, step, &mut next)?;
                result[format!("waited{suffix}")] = json!(rounded(waited, 4));
                result[format!("in_next{suffix}")] = json!(rounded(in_next, 4));
            }
        }
        Ok(result)
    }

    /// One window of a consumer that takes so many batches, and then sleeps through its step.
    fn steps<B>(
        &self,
        batches: u32,
        sleep: Duration,
        mut next: impl FnMut() -> Result<B, BoxError>,
    ) -> Result<Steps, BoxError> {
        let starved = || self.starved.get().map_or(Duration::ZERO, |ask| ask());
        let (before, began, mut held) = (starved(), Instant::now(), Vec::new());
        let (mut in_next, mut count) = (Duration::ZERO, 0);
        while began.elapsed() < self.window {
            let asked = Instant::now();
            (0..batches).try_for_each(|_| next().map(|batch| held.push(batch)))?;
            (in_next, count) = (in_next + asked.elapsed(), count + 1);
            std::thread::sleep(sleep);
            held.clear();
        }
        let took = began.elapsed();
        let [waited, in_next] =
            [starved() - before, in_next].map(|time| time.div_duration_f64(took));
        Ok(Steps { each: took / count, waited, in_next })
    }
}

struct Steps {
    each: Duration,
    /// Shares of the time: with no batch ready, and with the calls' own work as well.
    waited: f64,
    in_next: f64,
}

/// For ceilings: runs `work(thread, threads, sender)` on each core, and gives what they send.
pub fn on_every_core<B: Send + 'static>(
    queue: usize,
    work: impl Fn(usize, usize, &SyncSender<Result<B, BoxError>>) -> Result<(), BoxError>
    + Clone
    + Send
    + 'static,
) -> Result<impl Iterator<Item = Result<B, BoxError>>, BoxError> {
    let (threads, (sender, receiver)) =
        (std::thread::available_parallelism()?, sync_channel(queue));
    for thread in 0..threads.get() {
        let (work, sender) = (work.clone(), sender.clone());
        std::thread::spawn(move || {
            if let Err(error) = work(thread, threads.get(), &sender) {
                let _ended = sender.send(Err(error));
            }
        });
    }
    Ok(receiver.into_iter())
}

pub fn rounded(value: f64, digits: i32) -> f64 {
    (value * 10f64.powi(digits)).round() / 10f64.powi(digits)
}

pub fn pss_mb(process: u32) -> Result<u64, BoxError> {
    let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup"))?;
    let line = rollup.lines().find_map(|line| line.strip_prefix("Pss:")).ok_or("no Pss line")?;
    let kib: u64 = line.trim_end_matches("kB").trim().parse()?;
    Ok((kib * 1024 + 500_000) / 1_000_000)
}

fn cpu_seconds() -> Result<f64, BoxError> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    // After the command's name, the 12th and 13th fields are user and system time, at 100 Hz.
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}
