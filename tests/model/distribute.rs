//! `distribute` gives the model's steps, through faults, votes, resizes, ramps of the batch and skipped steps.

use std::ops::Range;

use batchline::prelude::*;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::build::{Tuning, add_on_samples, build};
use crate::plan::{Engine, Head, Op, Plan, op_on_samples, plan, windows};
use crate::steps::{Code, GlobalStep, Part, Steps};
use crate::work::mix;
use crate::world::{Reading, Setting, Turn, World, assert_all_stop, says, setting, simulate};
use crate::{Case, config};

const MOST_STEPS: u64 = 12;
const READINGS: [Reading; 3] = [Reading::Next, Reading::NextVoted, Reading::NextByVote];

/// A `distribute`, and the stages after it.
#[derive(Clone, Debug)]
struct Layout {
    /// The number of lanes, which is only a divisor of the first batch unless it is set.
    lanes: usize,
    sets_lanes: bool,
    /// A lane has from one to three times so many slots in a step.
    scale: usize,
    is_uneven: bool,
    skipped: Vec<Range<u64>>,
    on_samples: Vec<Op>,
    on_steps: OnSteps,
}

/// A last stage, which gives each step a tag.
#[derive(Clone, Copy, Debug, PartialEq)]
enum OnSteps {
    Map,
    Enumerate,
    SkipErrors,
    /// Its state is made of the rank's own samples, so the ranks and the batch stay as they are.
    Scan,
}

fn layout() -> impl Strategy<Value = Layout> {
    let skipped = vec((0..5u64, 1..4u64).prop_map(|(first, count)| first..first + count), 0..3);
    let on_steps = prop_oneof![
        3 => Just(OnSteps::Map),
        1 => Just(OnSteps::Enumerate),
        1 => Just(OnSteps::SkipErrors),
        1 => Just(OnSteps::Scan),
    ];
    let flags = (prop::bool::weighted(0.7), prop::bool::weighted(0.2), any::<bool>());
    (1..6usize, flags, skipped, vec(op_on_samples(), 0..3), on_steps).prop_map(
        |(lanes, (sets_lanes, is_uneven, skips), skipped, on_samples, on_steps)| {
            let skipped = if skips { skipped } else { Vec::new() };
            Layout { lanes, sets_lanes, scale: 1, is_uneven, skipped, on_samples, on_steps }
        },
    )
}

type Tagged = (u64, Step<u64>);

impl Layout {
    fn build(&self, case: &Case, batch: usize, tuning: &Tuning) -> Pipeline<Tagged> {
        let batch =
            self.skipped.iter().cloned().fold(GlobalBatch::new(batch), GlobalBatch::skip_steps);
        let batch = if self.sets_lanes { batch.lanes(self.lanes) } else { batch };
        let batch = if self.is_uneven { batch.uneven() } else { batch };
        let steps = build(&case.plan, tuning, case.folder.path()).distribute(batch);
        let steps =
            self.on_samples.iter().fold(steps, |steps, op| add_on_samples(steps, op, tuning));
        match self.on_steps {
            OnSteps::Map => steps.map(|step| (0, step)),
            OnSteps::Enumerate => steps.enumerate(),
            OnSteps::SkipErrors => steps.skip_errors(u64::MAX).map(|step| (0, step)),
            OnSteps::Scan => steps.scan(0, |state, step| {
                *state = step.samples().iter().copied().fold(*state, mix);
                (*state, step)
            }),
        }
    }
}

/// One run from its start to its end, over any number of legs.
struct Job<'a> {
    case: &'a Case,
    setting: &'a Setting,
    layout: Layout,
    batch: usize,
    reading: Reading,
    world: World<'a, Tagged>,
    model: Steps,
    /// The steps so far, and the slots that each lane has had in those that were not skipped.
    steps: u64,
    slots: usize,
    /// Of each rank's `scan`.
    states: Vec<u64>,
    /// If the ranks have changed since the last step, the bad records that the former had since then.
    reported: Option<Vec<Code>>,
}

impl<'a> Job<'a> {
    fn new(case: &'a Case, mut layout: Layout, setting: &'a Setting) -> Self {
        let batch = layout.lanes * layout.scale * (1 + setting.weather.below(3));
        let size = any_size(setting, batch / layout.scale);
        if !layout.sets_lanes {
            layout.lanes = (1..=size).rfind(|&lanes| batch.is_multiple_of(lanes)).unwrap();
        }
        let own = layout.clone();
        Self {
            world: World::new(setting, size, None, move |tuning| own.build(case, batch, tuning)),
            model: Steps::new(case, layout.lanes, &layout.on_samples),
            reading: if layout.is_uneven { Reading::Next } else { setting.weather.pick(&READINGS) },
            case,
            setting,
            layout,
            batch,
            steps: 0,
            slots: 0,
            states: vec![0; size],
            reported: None,
        }
    }

    async fn run(mut self) {
        while self.steps < MOST_STEPS {
            let Some(global) = self.model.next(self.batch, &self.layout.skipped) else { return };
            let size = self.world.ranks.len();
            let lacks_samples = (0..size).any(|rank| global.part(rank, size).samples.is_empty());
            if global.fails() {
                return self.fail(&global).await;
            } else if lacks_samples && !self.model.can_fill {
                return;
            }
            if self.setting.weather.below(12) == 0 {
                self.list(&global).await;
            }
            let turns = self.turns().await;
            if !self.check(&global, turns) {
                return;
            }
            (self.steps, self.slots) =
                (self.steps + 1, self.slots + self.batch / self.layout.lanes);
            // Most can go wrong while some rank has nothing.
            while self.setting.weather.below(if lacks_samples { 2 } else { 4 }) == 0 {
                self.resume(true);
            }
        }
    }

    /// Goes on from the merged checkpoint. If that lies `between_steps`, the steps may change.
    fn resume(&mut self, between_steps: bool) {
        let (saved, weather, mut size) =
            (self.world.merged(), &self.setting.weather, self.world.ranks.len());
        if self.layout.on_steps != OnSteps::Scan {
            let unit = self.layout.lanes * self.layout.scale;
            if between_steps && weather.below(2) == 0 {
                self.batch = unit * (1 + weather.below(3));
            }
            if size > self.batch || weather.below(3) > 0 {
                size = any_size(self.setting, self.batch.div_ceil(self.layout.scale));
            }
        }
        if between_steps && weather.below(6) == 0 {
            let first = self.model.number + weather.below(3) as u64;
            self.layout.skipped.push(first..first + 1 + weather.below(2) as u64);
        }
        if !self.layout.is_uneven {
            self.reading = weather.pick(&READINGS);
        }
        let reported = self.world.ranks.iter().flat_map(|rank| &rank.bad);
        self.reported.get_or_insert_default().extend(reported);
        let (case, layout, batch) = (self.case, self.layout.clone(), self.batch);
        self.world = World::new(self.setting, size, Some(saved), move |tuning| {
            layout.build(case, batch, tuning)
        });
    }

    /// The ranks' next turns. They vote if they are told to, and may come back as others after a failure.
    async fn turns(&mut self) -> Vec<Turn<Tagged>> {
        loop {
            match self.world.step(self.reading).await {
                Some(turns) if says(&turns[0].last, "read the pipeline through `next_voted`") => {
                    assert!(
                        turns
                            .iter()
                            .all(|turn| turn.bad.is_empty() && says(&turn.last, "`next_voted`"))
                    );
                    assert!(
                        self.may_need_vote(),
                        "a vote is asked for, though all ranks know the end"
                    );
                    self.reading = self.setting.weather.pick(&READINGS[1..]);
                    self.world.restart();
                }
                Some(turns) => return turns,
                None => {
                    // A checkpoint between a failed sample and its step only serves its own rank.
                    let has_reported = self.world.ranks.iter().any(|rank| !rank.bad.is_empty());
                    let can_move =
                        !has_reported || (self.steps > 0 && self.layout.on_samples.is_empty());
                    if can_move && self.setting.weather.below(2) == 0 {
                        self.resume(false);
                    }
                }
            }
        }
    }

    fn may_need_vote(&self) -> bool {
        let is_known =
            is_counted(&self.case.plan) || matches!(self.case.plan.ops.last(), Some(Op::Repeat));
        !is_known && !self.layout.is_uneven && self.layout.lanes > 1 && self.world.ranks.len() > 1
    }

    /// Compares a step with the model's, and says whether the run goes on.
    fn check(&mut self, global: &GlobalStep, turns: Vec<Turn<Tagged>>) -> bool {
        let (size, reported) = (turns.len(), self.reported.take());
        let parts = Vec::from_iter((0..size).map(|rank| global.part(rank, size)));
        let real = parts.iter().map(|part| part.samples.len() as u64).sum();
        let goes_on = !global.is_empty() || (turns[0].last.is_some() && self.may_be_empty(size));
        for (rank, (Turn { bad, last }, part)) in turns.into_iter().zip(parts).enumerate() {
            let place =
                format!("rank {rank} of {size} in step {} of {} slots", global.number, self.batch);
            let step = last.transpose().unwrap_or_else(|error| panic!("{place}: {error}"));
            match &reported {
                _ if self.layout.on_steps == OnSteps::SkipErrors => assert_eq!(bad, [], "{place}"),
                None => assert_eq!(bad, part.bad, "{place}"),
                // New ranks may report a bad record again, but none is lost.
                Some(before) => {
                    let lost =
                        part.bad.iter().find(|code| !bad.contains(code) && !before.contains(code));
                    assert_eq!(lost, None, "{place}");
                }
            }
            assert_eq!(
                step.is_some(),
                goes_on && (part.has_items || !self.layout.is_uneven),
                "{place}"
            );
            let Some(step) = step else { continue };
            self.check_step(rank, global.number, &part, step, &place);
            if self.reading == Reading::NextVoted {
                assert_eq!(self.world.ranks[rank].pipeline.global_real(), Some(real), "{place}");
            }
        }
        goes_on
    }

    fn check_step(
        &mut self,
        rank: usize,
        number: u64,
        part: &Part,
        (tag, step): Tagged,
        place: &str,
    ) {
        let mut rows = part.samples.clone();
        let stand_in = || step.rows().first().filter(|row| self.model.stand_ins.contains(row));
        let filler = *rows.first().or_else(stand_in).expect("a filler is a sample of the data");
        rows.resize(part.slots, filler);
        assert_eq!(
            (step.number(), step.samples(), step.rows()),
            (number, &part.samples[..], &rows[..]),
            "{place}"
        );
        match self.layout.on_steps {
            OnSteps::Enumerate => assert_eq!(tag, self.steps, "{place}"),
            // The fillers that follow a rank's data go through a stage of their own.
            OnSteps::Scan if part.has_items => {
                self.states[rank] = part.samples.iter().copied().fold(self.states[rank], mix);
                assert_eq!(tag, self.states[rank], "{place}");
            }
            _ => {}
        }
    }

    /// Whether the ranks may make a step with no data. They do if they go by a length that counts bad records.
    /// In a later epoch, the longest lane of several passes is only known to within one item.
    fn may_be_empty(&self, size: usize) -> bool {
        let slack = usize::from(self.setting.epoch > 0);
        let is_within = !is_counted(&self.case.plan) || self.slots < self.model.longest + slack;
        is_within && size > 1 && self.layout.lanes > 1 && !self.layout.is_uneven
    }

    /// The ranks of a lane that fails end with its error, and a vote ends the others.
    async fn fail(&mut self, global: &GlobalStep) {
        let turns = self.turns().await;
        if self.reading != Reading::Next {
            assert_all_stop(turns.iter().map(|turn| &turn.last));
        }
        let size = turns.len();
        for (rank, turn) in turns.into_iter().enumerate() {
            if let Some(kind) = global.part(rank, size).failure {
                assert_eq!(turn.last.unwrap().unwrap_err().kind(), kind, "rank {rank} of {size}");
            }
        }
    }

    /// Lists the step's records on one machine.
    async fn list(&self, global: &GlobalStep) {
        if global.is_empty() || self.layout.on_steps == OnSteps::Scan || self.steps == 0 {
            return;
        }
        let pipeline =
            self.layout.build(self.case, self.batch, &self.setting.tuning(Default::default()));
        let pipeline =
            pipeline.seed(self.setting.seed).resume(self.world.merged()).epoch(self.setting.epoch);
        let origins = pipeline.records_of_step(global.number).await.unwrap();
        let records =
            Vec::from_iter(origins.iter().map(|origin| (origin.record(), origin.epoch())));
        assert_eq!(records, global.records(), "the records of step {}", global.number);
    }
}

/// A number of ranks up to `most`, and more often a small one.
fn any_size(Setting { weather, .. }: &Setting, most: usize) -> usize {
    1 + weather.below(if weather.below(4) == 0 { most } else { most.min(5) })
}

/// Whether the plan gives an item or a bad record for each draw of a sampler.
fn is_counted(Plan { head, ops }: &Plan) -> bool {
    let keeps_count = |op: &Op| {
        use Op::*;
        matches!(
            op,
            Fetch
                | Map(_)
                | TryMap { .. }
                | Seeded { .. }
                | TrySeeded { .. }
                | Shuffle(_)
                | Prefetch
                | Epochs(_)
        )
    };
    !matches!(head, Head::Files(_) | Head::Source(_)) && ops.iter().all(keeps_count)
}

proptest! {
    #![proptest_config(config(120, 5))]

    #[test]
    fn each_step_has_the_same_samples_on_any_ranks(
        plan in prop_oneof![plan(0), plan(1)],
        passes in prop_oneof![3 => Just(None), 2 => (2..6u64).prop_map(|n| Some(Op::Epochs(n))), 1 => Just(Some(Op::Repeat))],
        layout in layout(),
        setting in setting(),
    ) {
        let case = Case::new(plan.then(passes.as_slice()), setting.seed, setting.epoch);
        simulate(Job::new(&case, layout, &setting).run());
    }

    /// The lanes differ much in length, so that ranks give fillers for many steps.
    #[test]
    fn lanes_that_end_early_lose_and_repeat_nothing(values in vec(0..1000u64, 4..16), layout in layout(), setting in setting()) {
        let ops = vec![Op::FlatMap, Op::FlatMap, Op::TryMap { engine: Engine::Inline, one_in: 8 }];
        let case = Case::new(Plan { head: Head::FromVec(values), ops }, setting.seed, setting.epoch);
        let layout = Layout { lanes: layout.lanes + 1, sets_lanes: true, ..layout };
        simulate(Job::new(&case, layout, &setting).run());
    }
}

proptest! {
    #![proptest_config(config(1, 6))]

    /// A worker arranges a window of more than 1,024 items.
    #[test]
    fn large_windows_resume_in_their_middle(
        windows in windows(1025..1200), each in 1300..2400usize, settings in vec(setting(), 6),
    ) {
        for (window, setting) in windows.into_iter().zip(settings) {
            let ops = vec![Op::TryMap { engine: Engine::Inline, one_in: 200 }, window];
            let plan = Plan { head: Head::Sequential(2 * each), ops };
            let case = Case { horizon: usize::MAX, ..Case::new(plan, setting.seed, setting.epoch) };
            let (skipped, on_samples, on_steps) = (Vec::new(), Vec::new(), OnSteps::Map);
            let layout = Layout { lanes: 2, sets_lanes: true, scale: 90, is_uneven: false, skipped, on_samples, on_steps };
            simulate(Job::new(&case, layout, &setting).run());
        }
    }
}
