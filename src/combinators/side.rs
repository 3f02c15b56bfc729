//! The inputs of a stage that has several.

use std::task::Context;

use crate::error::{Error, Result};
use crate::pipeline::definition::Plan;
use crate::pipeline::plan::info::{Pin, StageInfo};
use crate::pipeline::plan::length::LengthOf;
use crate::pipeline::run::handle::Start;
use crate::pipeline::run::list::List;
use crate::pipeline::run::mark::Marked;
use crate::pipeline::run::opener::Opener;
use crate::stream::flow::{BoxFlow, Flow, Polled};

/// The stages of all inputs, one after another.
#[derive(Default)]
pub(crate) struct Inputs {
    stages: Vec<StageInfo>,
    /// Where each input's stages end.
    ends: Vec<usize>,
    lists: Vec<Option<List>>,
}

impl Inputs {
    pub fn add<T>(&mut self, plan: Plan<T>) -> Side<T> {
        let (input, sources_before) = (self.ends.len(), self.lists.len() as u16);
        self.lists.extend(plan.lists);
        self.stages.extend(plan.stages);
        self.ends.push(self.stages.len());
        Side { opener: plan.opener, input, seed: None, epoch: None, sources_before, salt: None }
    }

    /// The plan of all the stages, and after them `stage`, which reads the inputs.
    pub fn feed<T>(mut self, stage: StageInfo, length: LengthOf, opener: Opener<T>) -> Plan<T> {
        let too_many = |_| Error::setup("there are more than 65,535 sources");
        let upstream = self.stages.len();
        let stage = StageInfo {
            inputs: self.ends.iter().map(|end| upstream + 1 - end).collect(),
            upstream,
            ..stage
        };
        self.stages
            .push(stage.checked(u16::try_from(self.lists.len()).map(drop).map_err(too_many)));
        Plan::new(self.stages, self.lists, length, opener)
    }
}

/// One input, with the settings that stay its own.
pub(crate) struct Side<T> {
    pub opener: Opener<T>,
    pub input: usize,
    pub seed: Option<u64>,
    pub epoch: Option<u64>,
    pub sources_before: u16,
    /// Tells its items from equal ones of other inputs.
    pub salt: Option<u32>,
}

impl<T> Clone for Side<T> {
    fn clone(&self) -> Self {
        Self { opener: self.opener.clone(), ..*self }
    }
}

impl<T: Send + 'static> Side<T> {
    pub fn pin(&self) -> Pin {
        Pin { has_seed: self.seed.is_some(), epoch: self.epoch.unwrap_or(0) }
    }

    pub fn open(&self, start: &mut Start) -> Result<Branch<T>> {
        let mut start = start.input(self.input);
        start.seed = self.seed.unwrap_or(start.seed);
        start.epoch = start.epoch.wrapping_add(self.epoch.unwrap_or(0));
        Ok(Branch {
            flow: self.opener.open(start)?,
            sources_before: self.sources_before,
            salt: self.salt,
        })
    }
}

/// An open input, whose sources are renumbered to follow those on its left.
pub(crate) struct Branch<T> {
    pub flow: BoxFlow<Marked<T>>,
    sources_before: u16,
    salt: Option<u32>,
}

impl<T> Branch<T> {
    #[inline]
    pub fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Marked<T>> {
        self.flow.poll_item(cx).map_ok(|mut item| {
            item.traces().for_each(|trace| {
                trace.source += self.sources_before;
                self.salt.into_iter().for_each(|salt| trace.salt(salt));
            });
            item
        })
    }
}
