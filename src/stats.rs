//! What a pipeline has done so far.

use std::fmt::{self, Write as _};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::counters::{Counters, SourceCounters};
use crate::error::Printable;

/// A snapshot of a pipeline's counters, from [`stats`](crate::Pipeline::stats). It prints as a table.
///
/// Stages count what they have done, so those that read ahead are ahead of the consumer.
#[derive(Clone, Debug)]
pub struct Stats {
    pub(crate) stages: Vec<StageStats>,
    pub(crate) elapsed: Duration,
    pub(crate) waited: Duration,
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
}

/// One stage's row in [`Stats`].
#[derive(Clone, Debug)]
pub struct StageStats {
    name: Arc<str>,
    items: u64,
    errors: u64,
    skipped: u64,
    dropped: u64,
    fillers: u64,
    truncated: u64,
    busy: Duration,
    lanes: usize,
    sources: Vec<SourceStats>,
}

impl StageStats {
    pub(crate) fn read(name: Arc<str>, lanes: usize, counters: &Counters) -> Self {
        let source = |source: &SourceCounters| SourceStats {
            name: source.name.clone(),
            items: source.items.get(),
            tokens: source.tokens.get(),
            passes: source.passes.load(Relaxed),
        };
        Self {
            name,
            lanes,
            sources: counters.sources.iter().map(source).collect(),
            fillers: counters.fillers.get(),
            truncated: counters.truncated.get(),
            items: counters.items.get(),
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
}

/// One source's share of a mix on this rank, with what was drawn before a resume.
#[derive(Clone, Debug)]
pub struct SourceStats {
    name: Arc<str>,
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

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.elapsed.as_secs_f64();
        let per_second = |amount: f64| if seconds > 0.0 { amount / seconds } else { 0.0 };
        let header = ["stage", "items", "items/s", "busy s", "errors", "skipped", "dropped"];
        let mut rows = vec![header.map(String::from)];
        for stage in &self.stages {
            let mut name = Printable(String::new());
            name.write_str(&stage.name)?;
            if stage.lanes > 1 {
                write!(name, " x{}", stage.lanes)?;
            }
            rows.push([
                name.0,
                stage.items.to_string(),
                format!("{:.0}", per_second(stage.items as f64)),
                format!("{:.3}", stage.busy.as_secs_f64()),
                stage.errors.to_string(),
                stage.skipped.to_string(),
                stage.dropped.to_string(),
            ]);
        }
        let widths: [usize; 7] = std::array::from_fn(|column| {
            rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
        });
        for row in &rows {
            write!(f, "{:<1$}", row[0], widths[0])?;
            for (cell, width) in row.iter().zip(widths).skip(1) {
                write!(f, "  {cell:>width$}")?;
            }
            writeln!(f)?;
        }
        for stage in &self.stages {
            let counts = [(stage.fillers, "fillers added"), (stage.truncated, "tokens cut off")];
            let counts = counts
                .into_iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}"));
            let sources =
                stage.sources.iter().map(|SourceStats { name, items, tokens, passes }| {
                    format!(
                        "\"{name}\" gave {items} items, {tokens} tokens, and is in pass {passes}"
                    )
                });
            for note in counts.chain(sources) {
                write!(Printable(&mut *f), "{}: {note}", stage.name)?;
                writeln!(f)?;
            }
        }
        let share = 100.0 * per_second(self.waited.as_secs_f64());
        write!(f, "the consumer waited for {share:.1}% of {seconds:.2} s")
    }
}
