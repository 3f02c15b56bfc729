//! Drops the records that a resume has left out while a stage was holding them.
//!
//! The reader must give those again, since the stage makes the outputs of its open window again. So the stage
//! works as before, and its outputs are sifted from the first on which no delivered item depends.

use std::sync::Arc;

use crate::error::{Error, Result, Trace};
use crate::pipeline::checkpoint::What;
use crate::pipeline::plan::passes::sharing::is_uneven;
use crate::pipeline::run::{Marked, Named, StageHandle, Start};

/// One change of a reader, as a later stage sees it.
struct LeftOut {
    /// The first output for which it holds.
    from: u64,
    /// The reader's number among the stage's sources, and the change's among those of the reader.
    source: usize,
    change: usize,
    named: Arc<Named>,
}

pub(crate) struct Sieve {
    handle: StageHandle,
    all: Vec<LeftOut>,
    /// The inputs that are or hold such a record, each with that record.
    held: Vec<(Trace, Trace)>,
}

impl Sieve {
    /// There is one if the stage has had such a change by the end of this opening.
    pub fn open(start: &Start) -> Option<Box<Self>> {
        let (handle, run) = (&start.handle, &start.handle.run);
        let numbers =
            start.changes(|what| if let What::Sift(at) = what { Some(*at) } else { None });
        let left_out = |(from, number): (u64, usize)| {
            let key = &run.changes.get(number).filter(|_| from < u64::MAX)?.key;
            let readers =
                run.sources[handle.node().first_source..].iter().map(|&at| &run.nodes[at]);
            let (source, reader) =
                readers.enumerate().find(|(_, it)| it.key.as_ref() == Some(key))?;
            let change = run.changes[..number].iter().filter(|it| it.key == *key).count();
            Some(LeftOut { from, source, change, named: reader.listing.get()?.named.clone() })
        };
        let all = Vec::from_iter(numbers.0.into_iter().filter_map(left_out));
        (!all.is_empty()).then(|| Box::new(Self { handle: handle.clone(), all, held: Vec::new() }))
    }

    /// Whether this is a single record, or a part of one, that is left out at output number `output`.
    pub fn drops(&self, trace: &Trace, output: u64) -> bool {
        let has = |it: &LeftOut| {
            let change = |record| it.named.get(&(trace.shard, record)).copied();
            it.from <= output
                && it.source == usize::from(trace.source)
                && [None, Some(trace.record)].map(change).contains(&Some(it.change))
        };
        !trace.grouped && self.all.iter().any(has)
    }

    /// Forgets the inputs so far, of which no more outputs are made.
    pub fn clear(&mut self) {
        self.held.clear();
    }

    /// Likewise, but the last of them can still be held.
    pub fn keep_last(&mut self) {
        let last = self.held.last().map(|(input, _)| *input);
        self.held.retain(|(input, _)| Some(*input) == last);
    }

    pub fn note_input<T>(&mut self, item: &Marked<T>) {
        let stage = &self.handle.node().stage;
        // Such a stage's outputs show each single record by themselves.
        if !item.trace.grouped
            && (stage.execution.keeps_items || stage.saved.remove_sample.is_some())
        {
            return;
        }
        let samples = item.members().unwrap_or_default().iter();
        for record in samples.chain([&item.trace]).filter(|_| item.value.is_ok()) {
            if self.drops(record, u64::MAX) {
                self.held.push((item.trace, *record));
            }
        }
    }

    /// Takes what is left out from the output with this `number`, and says whether any of it remains.
    pub fn sift<T: 'static>(&self, item: &mut Marked<T>, number: u64) -> Result<bool> {
        if self.all.iter().all(|it| number < it.from) {
            return Ok(true);
        } else if self.drops(&item.trace, number) {
            return self.drop_whole().and(Ok(false));
        }
        let stage = &self.handle.node().stage;
        let Marked { value: Ok(value), trace, extra, .. } = item else { return Ok(true) };
        let mut samples = extra.as_mut().and_then(|extra| extra.members.as_mut());
        if let Some((remove, samples)) = stage.saved.remove_sample.zip(samples.as_mut()) {
            while let Some(at) = samples.iter().rposition(|sample| self.drops(sample, number)) {
                if samples.len() == 1 {
                    return self.drop_whole().and(Ok(false));
                }
                samples.remove(at);
                remove(value, at);
                self.handle.counters().dropped.add(1);
            }
        }
        let may_hold = |input: &Trace| match &samples {
            _ if stage.execution.keeps_items => input == trace,
            // A packer changes the occurrence.
            Some(samples) if stage.saved.remove_sample.is_some() => {
                let is_it =
                    |sample: &Trace| Trace { occurrence: input.occurrence, ..*sample } == *input;
                samples.iter().any(is_it)
            }
            // A closure has made it, of any of the inputs.
            _ => trace.grouped,
        };
        let found = self.held.iter().find(|(input, it)| may_hold(input) && self.drops(it, number));
        if let Some((_, record)) = found {
            self.check_can_drop()?;
            let message = format!(
                "this item is dropped, because it was made before {} was left out, and that record cannot be taken \
                 out of it: to lose no other record, resume from a checkpoint that is a window earlier",
                self.handle.origin(record)
            );
            item.value = Err(self.handle.locate(Error::bad(message), &item.trace));
        }
        Ok(true)
    }

    /// Counts an item that is dropped.
    pub fn drop_whole(&self) -> Result<()> {
        self.check_can_drop().map(|()| self.handle.counters().dropped.add(1))
    }

    #[cold]
    fn check_can_drop(&self) -> Result<()> {
        let (node, run) = (self.handle.node(), &self.handle.run);
        let stages = || Vec::from_iter(run.nodes.iter().map(|node| node.stage.clone()));
        let is_split = node.is_after_split && run.replica.world_size() > 1;
        match is_split && !node.stage.execution.reads_endless && !is_uneven(&stages()) {
            true => Err(Error::checkpoint(
                "a record that is left out waits in this stage, which comes after the split, so dropping it would \
                 leave this rank a step short: resume from a checkpoint that is a window earlier",
            )),
            false => Ok(()),
        }
    }
}
