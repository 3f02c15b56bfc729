//! `explain`: the plan in words.

use std::fmt::Write;

use super::shared::{Node, Run};
use crate::error::{Error, Printable};
use crate::pipeline::checkpoint::Sharing;
use crate::pipeline::plan::passes::sharing::{sharing, splits};
use crate::pipeline::plan::{End, Runs, StageInfo};
use crate::stream::concurrency::{Concurrency, PrefetchDepth};

impl Run {
    /// `fault` is what keeps it from running.
    pub(crate) fn explain(&self, fault: Option<Error>, is_replicated: bool) -> String {
        let titles = Vec::from_iter(self.nodes.iter().map(title));
        let widths = titles.iter().map(|title| title.chars().count());
        let width = widths.filter(|&width| width <= 40).max().unwrap_or(0);
        let stage = |(at, title)| format!("{:>2}. {title:width$}  {}", at + 1, self.work(at));
        let mut lines = Vec::from_iter(titles.iter().enumerate().map(stage));
        if !self.nodes.last().is_some_and(|last| last.stage.execution.runs.prefetches()) {
            lines.push("Read-ahead: a queue at the end holds 2 items, and may hold more if they are quick and small.".into());
        }
        lines.push(format!("Workers: up to {} at once, over all stages.", self.cpu.limit));
        let (rank, world) = (self.replica.rank(), self.replica.world_size());
        lines.extend((!is_replicated).then(|| format!("Ranks: this is rank {rank} of {world}.")));
        lines.push(format!("Checkpoints: {}.", self.resumes(is_replicated)));
        lines.extend(fault.map(|fault| format!("It will not run: {fault}")));
        let mut text = String::new();
        for line in lines {
            Printable(&mut text).write_str(&line).expect("a string takes any text");
            text.push('\n');
        }
        text
    }

    fn work(&self, at: usize) -> String {
        let Node { stage, is_shuffled, .. } = &self.nodes[at];
        let mut notes = vec![match &stage.execution.runs {
            _ if let Some((steps, lanes)) =
                stage.ranks.distribution.as_ref().zip(stage.lanes()) =>
            {
                format!("makes steps of {} samples; lanes: {lanes}", steps.batch)
            }
            _ if stage.lanes().is_some() => "runs each lane on a task".into(),
            Runs::Inline | Runs::OwnSource => "runs on the task that polls it".into(),
            Runs::Reader { shuffles: Some(true) } => "shuffles its files".into(),
            Runs::Reader { shuffles: None } if *is_shuffled => {
                "shuffles its files, because a shuffle follows".into()
            }
            Runs::Reader { .. } => "reads its files in order".into(),
            Runs::OnWorkers(workers) if workers.threads.is_some() => {
                let first =
                    workers.first.filter(|&first| Some(first) != workers.concurrency.workers);
                let first = first.map(|first| format!("; starts with {first}")).unwrap_or_default();
                limits("threads of its own", workers.concurrency) + &first
            }
            Runs::OnWorkers(workers) => limits("workers", workers.concurrency),
            Runs::OnTasks(concurrency) => limits("async calls", *concurrency),
            Runs::InNextStage => "is moved into the workers of the next stage".into(),
            Runs::Window { size, inline } if size > inline => {
                format!("holds {size} items, which a worker arranges")
            }
            Runs::Window { size, .. } => format!("holds {size} items"),
            Runs::Prefetch(PrefetchDepth(Some(items))) => format!("holds up to {items} items"),
            Runs::Prefetch(_) => "holds as many items as bridge its waits".into(),
            Runs::PrefetchBytes(bytes) => format!("holds up to {bytes} bytes"),
        }];
        if stage.inputs.len() > 1 {
            let inputs = stage.inputs.iter().map(|back| (at + 1 - back).to_string());
            notes.push(format!("reads stages {}", Vec::from_iter(inputs).join(", ")));
        }
        let lanes = self.copies(at);
        notes.extend((lanes > 1).then(|| format!("runs in {lanes} lanes on this rank")));
        let end = stage.ranks.split.map(|split| match split.end {
            End::Together => "end at one step",
            End::Vote => "end by a vote",
            End::Uneven | End::Apart | End::Unplanned => "may end at different steps",
        });
        notes.extend(end.map(|end| format!("splits the data among the ranks, which {end}")));
        notes.join("; ")
    }

    fn resumes(&self, is_replicated: bool) -> String {
        let stages = Vec::from_iter(self.nodes.iter().map(|node| node.stage.clone()));
        if let Some((name, why)) =
            stages.iter().find_map(|it| Some(&it.name).zip(it.saved.unresumable))
        {
            return format!("there are none, because of \"{name}\": {why}");
        }
        let limit = |stage: &StageInfo| match &stage.ranks.distribution {
            Some(steps) => Some(format!(" up to {}", steps.batch)),
            None => Some(format!(" that divides {}", stage.lanes().or(stage.ranks.split?.batch)?)),
        };
        let shared = Vec::from_iter(stages.iter().filter_map(limit)).join(" and");
        match sharing(&stages) {
            _ if is_replicated => "they resume on any rank, since each has all the data".into(),
            _ if splits(&stages).next().is_none() => {
                "they resume on one rank, since no stage splits the data".into()
            }
            Sharing::Any => format!("that of any rank resumes on any number of ranks{shared}"),
            Sharing::All => {
                format!("those of all ranks, merged, resume on any number of ranks{shared}")
            }
            Sharing::Own(stage) => format!(
                "each rank resumes only from its own, because \"{stage}\" comes after the split"
            ),
            Sharing::Apart => {
                "each rank resumes only from its own, because it has a local budget".into()
            }
        }
    }
}

/// A stage's name, with the arguments that a checkpoint must match.
fn title(Node { stage, .. }: &Node) -> String {
    let arguments = stage.saved.tag.as_deref().and_then(|tag| Some(&tag[tag.find('(')?..]));
    format!("{}{}", stage.name, arguments.filter(|&arguments| arguments != "()").unwrap_or(""))
}

fn limits(who: &str, Concurrency { workers, in_flight }: Concurrency) -> String {
    let [workers, items] =
        [workers, in_flight].map(|limit| limit.map_or("Auto".into(), |limit| limit.to_string()));
    format!("{who}: {workers}; items in flight: {items}")
}
