//! One timed run: the first batch, a second of warm-up, and then the timed window. Linux only.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use batchline::BoxError;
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

pub struct Job {
    pub data: PathBuf,
    pub window: Duration,
}

impl Job {
    /// The files of the data folder that match `pattern`, sorted.
    pub fn files(&self, pattern: &str) -> Result<Vec<PathBuf>, BoxError> {
        let folder = glob::Pattern::escape(&self.data.to_string_lossy());
        let files: Vec<_> =
            glob::glob(&format!("{folder}/{pattern}"))?.collect::<Result<_, _>>()?;
        if files.is_empty() {
            return Err(format!("{:?} has no {pattern}: fill it with prepare.py", self.data).into());
        }
        Ok(files)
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
        let (mut tally, mut items, cpu, began) = (T::default(), 0, cpu_seconds()?, Instant::now());
        while began.elapsed() < self.window {
            items += tally.add(&next()?);
        }
        let seconds = began.elapsed().as_secs_f64();
        let mut result = json!({
            "items_per_s": (items as f64 / seconds) as u64,
            "first_batch_s": rounded(first_batch.as_secs_f64(), 3),
            "cores_used": rounded((cpu_seconds()? - cpu) / seconds, 2),
            "idle_pss_mb": idle_pss_mb,
        });
        tally.report(seconds, &mut result);
        Ok(result)
    }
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
