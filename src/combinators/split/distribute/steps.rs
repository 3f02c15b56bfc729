//! One rank's slots of each step, from the lanes that they lie in.

use std::task::{Context, Poll, ready};

use super::fillers::Filler;
use super::schedule::Schedule;
use crate::combinators::split::again::Again;
use crate::combinators::split::rounds::{LanePlace, OpenLane, Rounds};
use crate::error::{Error, Origin, Result};
use crate::pipeline::Step;
use crate::pipeline::build::Members;
use crate::pipeline::checkpoint::{State, StepsState};
use crate::pipeline::plan::{End, Length};
use crate::pipeline::ranks::{Lane, LanesHere};
use crate::pipeline::run::{
    Anchor, Mark, Marked, Opener, Opening, StageHandle, Start, Writer, take_state,
};
use crate::stream::flow::{BoxFlow, CoopBudget, Flow, Polled};

/// How many steps an opening for fillers gives. With no end, a later filter could drop them for ever.
const FILLER_STEPS: u64 = 1024;

/// Every sample of the pass as a step of its own.
fn singly<T: Send + 'static>(
    start: &Start,
    input: &Opener<T>,
) -> impl Flow<Item = Marked<Step<T>>> + Send + use<T> {
    let alone = |item: Marked<T>| {
        let members = vec![item.trace];
        let mut step = item.map(|sample| Step::from(vec![sample]));
        step.set_members(members);
        step
    };
    Again::new(start, input, 0, start.handle.input(0).lanes(), alone)
}

/// What follows a rank's last real sample.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    /// A step of fillers, if the only lane has given other ranks something.
    WithLane,
    /// Steps of fillers, until each lane has had so many slots.
    After(u64),
}

/// The place between two steps. A mark's offset counts the bad records since.
struct Between {
    state: StepsState,
    lanes: Vec<LanePlace>,
}

impl Anchor for Between {
    fn write(&self, errors: u64, position: &mut Writer) -> Result<()> {
        let lanes = LanePlace::states(self.lanes.iter(), position)?;
        position.push(State::Steps(StepsState { lanes, errors, ..self.state }));
        Ok(())
    }
}

pub(super) struct Steps<T> {
    schedule: Schedule,
    handle: StageHandle,
    rounds: Rounds<T>,
    /// A step's slots: those of all ranks, and of this rank.
    batch: usize,
    slots: usize,
    last: Last,
    /// The current step's number, and the slots that each lane has had before it.
    number: u64,
    filled: u64,
    before: Mark,
    /// The place after the last step that was not skipped. All ranks have it, whichever has a bad record next.
    after_last: Mark,
    /// The bad records since then, and how many of them were delivered before a resume.
    errors: u64,
    replay: u64,
    members: Members<T>,
    /// The origins of this step's samples, if it is the one that `records_of_step` asks for.
    origins: Vec<Origin>,
    bad: std::vec::IntoIter<Marked<Step<T>>>,
    filler: Filler<T>,
    /// In a search for a stand-in, what follows this rank's first step.
    others: Option<BoxFlow<Marked<Step<T>>>>,
    coop: CoopBudget,
}

impl<T: Clone + Send + 'static> Steps<T> {
    pub fn open(mut start: Start, input: &Opener<T>, size: usize) -> Result<Self> {
        let again = input.clone();
        let filler =
            Filler::new(&start, move |start| Ok(Box::new(Self::open(start, &again, size)?)));
        let others = (start.opening == Opening::StandIn)
            .then(|| Box::new(singly(&start, input)) as BoxFlow<_>);
        let mut state = take_state!(start, State::Steps(state) => state).unwrap_or_default();
        let handle = start.handle.clone();
        let (count, replica) = (handle.input(0).lanes(), handle.run.replica);
        let (world, ranks) = (replica.world_size(), &handle.node().stage.ranks);
        let longest = ranks.distribution.as_ref().map(|it| (it.longest)(count, start.epoch));
        let schedule = Schedule::open(&start, size);
        if let Opening::Fillers { number, .. } = start.opening {
            state.number = schedule.next_kept(number);
        }
        let (batch, mut indices) = (schedule.batch(state.number), schedule.lanes_from(&state)?);
        let last = match (start.opening, ranks.split.map(|split| split.end), longest) {
            (Opening::StandIn, ..) => Last::Nothing,
            (Opening::Fillers { .. }, ..) => {
                indices.clear();
                Last::After(FILLER_STEPS * (batch / count) as u64)
            }
            (_, Some(End::Together), _) if count == 1 => Last::WithLane,
            (_, Some(End::Together), Some(Length::Exactly(all))) if world > 1 => Last::After(all),
            _ => Last::Nothing,
        };

        // After a change, or in other lanes, the step can have other bad records, or meet them in another order.
        let is_same = state.batch == batch
            && handle.run.new_changes().is_empty()
            && state.lanes.keys().eq(&indices);
        let here = LanesHere::around(&indices);
        let data = Start { opening: Opening::Data, ..start };
        let open = |&index: &usize| {
            let lane = (Lane { index, count }, here);
            OpenLane::open(&data, input, lane, state.lanes.remove(&index), indices.len() > 1)
        };
        let rounds = Rounds::new(indices.iter().map(open).collect::<Result<_>>()?, 0);
        let mut steps = Self {
            filler,
            others,
            members: Members::new(&handle),
            schedule,
            handle,
            rounds,
            slots: 0,
            batch,
            last,
            number: state.number,
            filled: state.filled,
            before: Mark::default(),
            after_last: Mark::default(),
            errors: 0,
            replay: if is_same { state.errors } else { 0 },
            origins: Vec::new(),
            bad: Vec::new().into_iter(),
            coop: CoopBudget::default(),
        };
        steps.lay_out(batch);
        steps.before = steps.mark();
        steps.after_last = steps.before.clone();
        Ok(steps)
    }

    /// Finds this rank's slots in a step of `batch`.
    fn lay_out(&mut self, batch: usize) {
        let (own, each) = self.schedule.slots(batch);
        (self.batch, self.rounds.each, self.slots) = (batch, each as u64, own.len());
        for lane in &mut self.rounds.lanes {
            let [start, end] =
                [own.start, own.end].map(|slot| slot.saturating_sub(lane.index() * each) as u64);
            // A replay also keeps up with the lanes in which the rank only has slots at another batch.
            lane.own = if end > 0 { start..end } else { each as u64..each as u64 };
        }
    }

    fn mark(&self) -> Mark {
        let (number, filled, batch) = (self.number, self.filled, self.batch);
        let lanes = self.rounds.lanes.iter().map(OpenLane::place).collect();
        let state = StepsState { number, filled, batch, ..StepsState::default() };
        Mark::new(Between { state, lanes }, 0)
    }

    /// Adds the good ones among a lane's items to this step, and keeps the bad records to be given next.
    fn sort_arrivals(&mut self) {
        let (arrivals, handle) = (&mut self.rounds.arrivals, &self.handle);
        if handle.run.search.as_ref().is_some_and(|search| search.step == self.number) {
            let good = arrivals.iter().filter(|item| item.value.is_ok());
            self.origins.extend(good.map(|item| handle.origin_with_samples(item)));
        }
        let mut bad = Vec::new();
        self.members.add_all(arrivals, &mut bad);
        if !bad.is_empty() {
            bad.retain_mut(|bad| {
                self.errors += 1;
                bad.mark = Mark { offset: self.errors, ..self.after_last.clone() };
                self.errors > self.replay
            });
            self.bad = bad.into_iter();
        }
    }

    /// Whether this rank takes part in the step that the lanes have just filled.
    fn has_step(&self) -> Result<bool> {
        let lanes = || self.rounds.lanes.iter();
        let has_items = lanes().any(|lane| lane.filled > 0);
        match self.last {
            Last::After(all) if self.filled >= all && has_items => Err(Error::setup(
                "a lane has more items than the data's length allows, so the ranks do not know their last \
                 step: give the source its true length, or none",
            )),
            Last::After(all) => Ok(self.filled < all),
            Last::WithLane => Ok(has_items),
            // A later batch of a replay can give this rank slots in a lane that goes on.
            Last::Nothing if self.schedule.has_batch_after(self.number) => Ok(has_items),
            Last::Nothing => Ok(lanes().any(|lane| lane.filled > lane.own.start)),
        }
    }

    fn end_step(&mut self) {
        self.rounds.begin_next();
        (self.number, self.filled) =
            (self.number.saturating_add(1), self.filled + self.rounds.each);
        if self.rounds.lanes.is_empty() {
            // An opening for fillers has only so many steps, and spends none on those that are skipped.
            self.number = self.schedule.next_kept(self.number);
        }
        if self.schedule.batch(self.number) != self.batch {
            self.lay_out(self.schedule.batch(self.number));
        }
        self.before = self.mark();
    }
}

impl<T: Clone + Send + 'static> Flow for Steps<T> {
    type Item = Marked<Step<T>>;

    fn poll_item(&mut self, cx: &mut Context<'_>) -> Polled<Self::Item> {
        loop {
            ready!(self.coop.poll(cx));
            if let Some(bad) = self.bad.next() {
                return Poll::Ready(Some(Ok(bad)));
            } else if ready!(self.rounds.poll_lane(cx))?.is_some() {
                self.sort_arrivals();
                continue;
            } else if !self.has_step()? {
                // Openings for fillers and for a stand-in are of another run.
                self.handle.run.steps_end.get_or_init(|| self.before.clone());
                return self
                    .others
                    .as_mut()
                    .map_or(Poll::Ready(None), |others| others.poll_item(cx));
            }
            let (number, search) = (self.number, &self.handle.run.search);
            if let Some(search) = search.as_ref().filter(|search| search.step <= number) {
                search.found.get_or_init(|| (number, std::mem::take(&mut self.origins)));
                return Poll::Ready(None);
            }
            let samples = self.members.take();
            let real =
                samples.iter().flat_map(|samples| &samples.value).map(Vec::len).sum::<usize>();
            if search.is_some() || self.schedule.next_kept(number) > number {
                self.handle.counters().dropped.add(real as u64);
                self.end_step();
                continue;
            }
            let samples = match samples {
                Some(samples) => samples,
                None => match ready!(self.filler.poll_stand_in(cx))? {
                    Some(trace) => Marked::unmarked(Ok(Vec::new()), trace),
                    None => return Poll::Ready(None),
                },
            };
            self.handle.counters().fillers.add((self.slots - real) as u64);
            let step = self.filler.fill(samples, number, self.slots);
            self.end_step();
            (self.after_last, self.errors, self.replay) = (self.before.clone(), 0, 0);
            if self.others.is_some() {
                // This rank's slots may never have a sample that passes the later stages, and may have no end.
                self.rounds = Rounds::new(Vec::new(), self.rounds.each);
            }
            return Poll::Ready(Some(Ok(Marked { mark: self.before.clone(), ..step })));
        }
    }

    fn advance(&mut self, cx: &mut Context<'_>) {
        self.rounds.advance(cx);
    }
}
