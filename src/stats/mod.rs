//! What a pipeline has done so far.

pub(crate) mod bottleneck;
pub(crate) mod counters;
pub(crate) mod gauge;
pub(crate) mod left_out;
pub(crate) mod recording;
mod table;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::{Serialize, Serializer};

use self::bottleneck::Bottleneck;
use self::counters::{Counters, SourceCounters};
use self::left_out::LeftOut;

fn seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    time.as_secs_f64().serialize(serializer)
}

/// A snapshot of a pipeline's counters, from [`stats`](crate::Pipeline::stats). It prints as a table,
/// and serialises with its methods' names as fields, and times in seconds.
///
/// Stages count what they have done, so those that read ahead are ahead of the consumer.
#[derive(Clone, Debug, Serialize)]
pub struct Stats {
    pub(crate) stages: Vec<StageStats>,
    #[serde(serialize_with = "seconds")]
    pub(crate) elapsed: Duration,
    #[serde(serialize_with = "seconds")]
    pub(crate) waited: Duration,
    pub(crate) bottleneck: Bottleneck,
}

impl Stats {
    /// Every stage, each after its inputs.
    pub fn stages(&self) -> &[StageStats] {
        &self.stages
    }

    /// The stage with this name.
    pub fn stage(&self, name: &str) -> Option<&StageStats> {
        self.stages.iter().find(|stage| stage.name() == name)
    }

    /// The time from the first poll until now, or until the stream ended.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// How much of that time the consumer spent waiting for an item.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    /// What has limited the speed, and what to change.
    pub fn bottleneck(&self) -> &Bottleneck {
        &self.bottleneck
    }

    fn share(&self, time: Duration) -> f64 {
        if self.elapsed.is_zero() { 0.0 } else { time.div_duration_f64(self.elapsed) }
    }
}

/// One stage's row in [`Stats`].
#[derive(Clone, Debug, Serialize)]
pub struct StageStats {
    name: String,
    items: u64,
    errors: u64,
    skipped: u64,
    dropped: u64,
    fillers: u64,
    truncated: u64,
    rate: f64,
    workers: Option<usize>,
    #[serde(serialize_with = "seconds")]
    busy: Duration,
    #[serde(serialize_with = "seconds")]
    pub(crate) starved: Duration,
    #[serde(serialize_with = "seconds")]
    pub(crate) blocked: Duration,
    pub(crate) queue_fill: Option<f64>,
    lanes: usize,
    sources: Vec<SourceStats>,
    left_out: Vec<LeftOut>,
}

impl StageStats {
    /// What the counters say by themselves, with a `rate` for a run of this length.
    pub(crate) fn read(counters: &Counters, lanes: usize, elapsed: Duration) -> Self {
        let items = counters.items.get();
        let source = |source: &SourceCounters| SourceStats {
            name: source.name.to_string(),
            items: source.items.get(),
            tokens: source.tokens.get(),
            passes: source.passes.load(Relaxed),
        };
        Self {
            name: counters.name.to_string(),
            lanes,
            starved: Duration::ZERO,
            blocked: Duration::ZERO,
            queue_fill: None,
            rate: if elapsed.is_zero() { 0.0 } else { items as f64 / elapsed.as_secs_f64() },
            workers: Some(counters.workers.load(Relaxed)).filter(|&workers| workers > 0),
            sources: counters.sources.iter().map(source).collect(),
            left_out: counters.left_out.get().cloned().unwrap_or_default(),
            fillers: counters.fillers.get(),
            truncated: counters.truncated.get(),
            items,
            errors: counters.errors.get(),
            skipped: counters.skipped.get(),
            dropped: counters.dropped.get(),
            busy: counters.busy.time(),
        }
    }

    /// The name given by [`named`](crate::Pipeline::named), or else the kind of stage.
    /// A name that is taken gets a number: `map`, `map 2`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Items put out, errors included.
    pub fn items(&self) -> u64 {
        self.items
    }

    /// Bad records that this stage was the first to find.
    pub fn errors(&self) -> u64 {
        self.errors
    }

    /// Bad records that `skip_errors` left out, with those of the same pass before a resume.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Items left out on purpose: filtered, passed over, blank, or in a dropped last batch.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The files that a reader, or the dataset of a `fetch`, found and does not read.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// Repeats that [`Tail::Pad`](crate::Tail::Pad) added on this rank.
    pub fn fillers(&self) -> u64 {
        self.fillers
    }

    /// Tokens that packing cut off.
    pub fn truncated(&self) -> u64 {
        self.truncated
    }

    /// How many copies of the stage this rank runs, each with buffers of its own. The counts are
    /// their sums.
    pub fn lanes(&self) -> usize {
        self.lanes
    }

    /// What a [`Mix`](crate::Mix) has drawn from each of its sources.
    pub fn sources(&self) -> &[SourceStats] {
        &self.sources
    }

    /// Time in this stage's own work, summed over its workers. It is estimated from a sample for
    /// quick inline closures, and zero for stages that only pass items on.
    pub fn busy(&self) -> Duration {
        self.busy
    }

    /// Items put out in a second, on average.
    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// The concurrency of a parallel stage in each lane: for `Auto`, the most that it may use by now.
    pub fn workers(&self) -> Option<usize> {
        self.workers
    }

    /// The time that it lacked input. For a parallel stage it is the mean over its workers, and it
    /// is always the mean over lanes.
    pub fn starved(&self) -> Duration {
        self.starved
    }

    /// The time that it could not go on because what follows had no room, averaged in the same way.
    pub fn blocked(&self) -> Duration {
        self.blocked
    }

    /// How full a `prefetch` or a parallel stage was on average, from 0 to 1.
    pub fn queue_fill(&self) -> Option<f64> {
        self.queue_fill
    }
}

/// One source's share of a mix on this rank, with what was drawn before a resume.
#[derive(Clone, Debug, Serialize)]
pub struct SourceStats {
    name: String,
    items: u64,
    tokens: u64,
    passes: u64,
}

impl SourceStats {
    /// The name that the mix has for it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Good items drawn.
    pub fn items(&self) -> u64 {
        self.items
    }

    /// The tokens in those, or 0 if the mix was not told how to count them.
    pub fn tokens(&self) -> u64 {
        self.tokens
    }

    /// Passes begun, in the lane that has begun the most.
    pub fn passes(&self) -> u64 {
        self.passes
    }
}
