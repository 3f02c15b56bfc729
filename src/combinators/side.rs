//! The inputs of a stage that has several.

use std::task::Context;

use crate::error::{Result, require};
use crate::pipeline::definition::Plan;
use crate::pipeline::plan::{LengthOf, Pin, StageInfo};
use crate::pipeline::run::{List, Marked, Opener, Start};
use crate::stream::flow::{BoxFlow, Flow, Polled};

/// The stages of all inputs, one after another.
#[derive(Default)]
pub(crate) struct Inputs {
    stages: Vec<StageInfo>,
    /// Where each input's stages end.
    ends: Vec<usize>,
    lists: Vec<Option<List>>,
    pins: Vec<Pin>,
}

impl Inputs {
    pub fn add<T>(&mut self, plan: Plan<T>, pin: Pin, salt: Option<u32>) -> Side<T> {
        let (input, sources_before) = (self.ends.len(), self.lists.len() as u16);
        self.lists.extend(plan.lists);
        self.stages.extend(plan.stages);
        self.ends.push(self.stages.len());
        self.pins.push(pin);
        Side { opener: plan.opener, input, pin, sources_before, salt }
    }

    /// The plan of all the stages, and after them `stage`, which reads the inputs.
    pub fn feed<T>(mut self, mut stage: StageInfo, length: LengthOf, opener: Opener<T>) -> Plan<T> {
        (stage.upstream, stage.draws.pins) = (self.stages.len(), self.pins);
        stage.inputs = self.ends.iter().map(|end| stage.upstream + 1 - end).collect();
        let fits = require!(self.lists.len() < 1 << 16, "there are more than 65,535 sources");
        self.stages.push(stage.checked(fits));
        Plan::new(self.stages, self.lists, length, opener)
    }
}

/// One input, with the settings that stay its own.
pub(crate) struct Side<T> {
    opener: Opener<T>,
    input: usize,
    pin: Pin,
    sources_before: u16,
    /// Tells its items from equal ones of other inputs.
    salt: Option<u32>,
}

impl<T: Send + 'static> Side<T> {
    pub fn open(&self, start: &mut Start) -> Result<Branch<T>> {
        let Self { input, pin, sources_before, salt, .. } = *self;
        let mut start = start.input(input);
        start.seed = pin.seed.unwrap_or(start.seed);
        start.epoch = start.epoch.wrapping_add(pin.epoch.unwrap_or(0));
        Ok(Branch { flow: self.opener.open(start)?, sources_before, salt })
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
