//! What a pipeline has done so far.

use std::fmt::{self, Write as _};
use std::sync::Arc;
use std::time::Duration;

use crate::counters::Counters;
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
    busy: Duration,
}

impl StageStats {
    pub(crate) fn read(name: Arc<str>, counters: &Counters) -> Self {
        Self {
            name,
            items: counters.items(),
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

    /// Time in this stage's own work, summed over its workers. It is estimated from a sample for
    /// quick inline closures, and zero for stages that only pass items on.
    pub fn busy(&self) -> Duration {
        self.busy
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
        let share = 100.0 * per_second(self.waited.as_secs_f64());
        write!(f, "the consumer waited for {share:.1}% of {seconds:.2} s")
    }
}
