//! Statistics as text.

use std::fmt::{self, Write as _};

use super::{SourceStats, StageStats, Stats};
use crate::error::Printable;

const HEADER: [&str; 11] = [
    "stage", "items", "items/s", "workers", "busy s", "starved", "blocked", "queue", "errors",
    "skipped", "dropped",
];

impl Stats {
    fn row(&self, stage: &StageStats) -> Result<[String; 11], fmt::Error> {
        let mut name = Printable(String::new());
        name.write_str(&stage.name)?;
        if stage.lanes > 1 {
            write!(name, " x{}", stage.lanes)?;
        }
        let percent = |share: f64| format!("{:.0}%", 100.0 * share);
        Ok([
            name.0,
            stage.items.to_string(),
            format!("{:.0}", stage.rate),
            stage.workers.map_or("-".into(), |workers| workers.to_string()),
            format!("{:.3}", stage.busy.as_secs_f64()),
            percent(self.share(stage.starved)),
            percent(self.share(stage.blocked)),
            stage.queue_fill.map_or("-".into(), percent),
            stage.errors.to_string(),
            stage.skipped.to_string(),
            stage.dropped.to_string(),
        ])
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![HEADER.map(String::from)];
        for stage in &self.stages {
            rows.push(self.row(stage)?);
        }
        let widths: [usize; 11] = std::array::from_fn(|column| {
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
            let counts = counts.into_iter().filter(|(count, _)| *count > 0);
            let sources = stage.sources.iter().map(|source| {
                let SourceStats { name, items, tokens, passes } = source;
                format!("\"{name}\" gave {items} items, {tokens} tokens, and is in pass {passes}")
            });
            let notes = counts.map(|(count, what)| format!("{count} {what}")).chain(sources);
            for note in notes.chain(stage.left_out.iter().map(ToString::to_string)) {
                write!(Printable(&mut *f), "{}: {note}", stage.name)?;
                writeln!(f)?;
            }
        }
        let (share, seconds) = (100.0 * self.share(self.waited), self.elapsed.as_secs_f64());
        writeln!(f, "the consumer waited for {share:.1}% of {seconds:.2} s")?;
        write!(f, "{}", self.bottleneck)
    }
}
