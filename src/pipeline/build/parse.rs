//! Parsing a reader's records, as late as gives the same output.
//!
//! A shuffle of unparsed records moves less, and its resume parses nothing that it passes over. A
//! `par_map` that parses its own input finds it in the processor's cache, and saves a hand-over.

use std::sync::Arc;

use bytes::Bytes;

use crate::error::{BoxError, Error, ErrorKind, Trace, catch_panic};
use crate::pipeline::Pipeline;
use crate::pipeline::definition::{Parse, Unparsed};
use crate::pipeline::plan::{Runs, StageInfo};
use crate::pipeline::run::{Marked, Start};
use crate::stream::concurrency::{Auto, Workers};

pub(crate) type Parses<T> = Arc<dyn Fn(&T) -> Result<(), BoxError> + Send + Sync>;

const NAME: &str = "parse";

impl Pipeline<Bytes> {
    pub(crate) fn parsed<T: Send + 'static>(self, parse: Parse<T>) -> Pipeline<T> {
        let unparsed = Unparsed { records: self.plan.clone(), parse: parse.clone() };
        let mut parsed = self.decoded(move |record| parse(&record));
        parsed.plan.unparsed = Some(Arc::new(unparsed));
        parsed
    }
}

/// A record as a reader cuts it.
pub(crate) trait Raw: Send + 'static {
    /// About how much memory it keeps alive.
    fn bytes(&self) -> usize;
}

impl Raw for Bytes {
    fn bytes(&self) -> usize {
        self.len()
    }
}

fn weigh<T: Raw>(record: &Marked<T>) -> usize {
    record.value.as_ref().map_or(0, T::bytes)
}

impl<T: Send + 'static> Pipeline<T> {
    /// Adds a parser that stays where it is.
    pub(crate) fn decoded<U: Send + 'static>(
        self,
        parse: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U>
    where
        T: Raw,
    {
        let parse = move |record, _: &Trace, _: &Start| parse(record);
        self.add_weighing_workers(StageInfo::new(NAME), Auto.into(), Some(weigh), parse)
    }

    /// Adds a stage that never looks at its items: by `early` if that can go before a parser, and
    /// otherwise by `here`.
    pub(crate) fn before_parsing(
        self,
        early: impl FnOnce(Pipeline<Bytes>) -> Pipeline<Bytes>,
        here: impl FnOnce(Self) -> Self,
    ) -> Self {
        match self.plan.unparsed.clone() {
            Some(unparsed) => early(self.records(&unparsed)).parsed(unparsed.parse.clone()),
            None => here(self),
        }
    }

    /// The parser that [`before_parsing`](Self::before_parsing) puts off, as a test of a record.
    pub(crate) fn parses(&self) -> Option<Parses<Bytes>> {
        let parse = self.plan.unparsed.as_ref()?.parse.clone();
        // A panic is reported when the record reaches the parser.
        Some(Arc::new(move |record| catch_panic(|| parse(record).map(drop)).unwrap_or(Ok(()))))
    }

    /// Adds a stage on the workers, which also parses unless the user has limited it.
    pub(crate) fn map_on_workers<U: Send + 'static>(
        self,
        stage: StageInfo,
        workers: Workers,
        f: impl Fn(T, &Trace, &Start) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Pipeline<U> {
        let unparsed = self.plan.unparsed.clone().filter(|_| workers.concurrency == Auto.into());
        let Some(unparsed) = unparsed else { return self.add_workers(stage, workers, f) };
        // The parser keeps a stage, which counts its items and is named in its errors.
        let records =
            self.records(&unparsed).pass_through(StageInfo::new(NAME).runs(Runs::InNextStage));
        records.add_weighing_workers(stage, workers, Some(weigh), move |record, trace, start| {
            let parsed =
                catch_panic(|| (unparsed.parse)(&record)).unwrap_or_else(|panic| Err(panic.into()));
            let locate = |error| {
                start.handle.input(0).locate(Error::adopt(ErrorKind::BadRecord, error), trace)
            };
            f(parsed.map_err(locate)?, trace, start)
        })
    }

    fn records(self, unparsed: &Unparsed<T>) -> Pipeline<Bytes> {
        Pipeline::assemble(unparsed.records.clone(), self.dismantle().1)
    }
}

#[cfg(test)]
mod tests {
    use crate::pipeline::plan::Runs;
    use crate::prelude::*;

    /// The place of the parser among the stages, and whether the next stage's workers call it.
    fn parser<T: Send + 'static>(pipeline: Pipeline<T>) -> (usize, bool) {
        let at = pipeline.stages().iter().position(|stage| &*stage.name == super::NAME).unwrap();
        (at, matches!(pipeline.stages()[at].execution.runs, Runs::InNextStage))
    }

    #[test]
    fn a_parser_moves_past_stages_that_never_look_at_their_items() {
        let records = || jsonl::<u8>("a");
        assert_eq!(parser(records().shuffle(4).epochs(2).repeat().batch(2)), (4, false));
        assert_eq!(parser(records().filter(|_| true).shuffle(4)), (1, false));
        assert_eq!(parser(records().shuffle(4).par_map(Auto, |n| n)), (2, true));
        assert_eq!(parser(records().par_map(1, |n| n)), (1, false));
    }
}
