//! Seeded runs with changes at several resumes, on changing numbers of ranks.
//!
//! Every token of the data is a number of its own, so what a run has lost or repeated can be counted.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use batchline::prelude::*;
use batchline::{SeededRng, ThreadVote};
use futures::future::join_all;

use crate::common::stored;
use crate::support::sorted;

const SOURCES: [&str; 3] = ["a", "b", "late"];
const FILES: u32 = 3;
const LINES: u32 = 20;

/// A document is named by its source, file and line, which are counted from 0.
fn id(source: usize, file: u32, line: u32) -> u32 {
    (source as u32 * FILES + file) * LINES + line
}

fn tokens(id: u32) -> Vec<u32> {
    Vec::from_iter(16 * id..16 * id + 1 + id * 7 % 11)
}

fn is_torn(id: u32) -> bool {
    id % 13 == 5
}

fn write_data(root: &Path) {
    for (source, name) in SOURCES.iter().enumerate() {
        std::fs::create_dir(root.join(name)).unwrap();
        for file in 0..FILES {
            let ids = (0..LINES).map(|line| id(source, file, line));
            let text = ids.map(|id| if is_torn(id) { "torn\n".into() } else { format!("{id}\n") });
            std::fs::write(root.join(format!("{name}/{file}.jsonl")), text.collect::<String>())
                .unwrap();
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Split {
    None,
    Deal,
    Lanes,
    Steps,
    Voted,
}

#[derive(Clone, Debug)]
struct Program {
    split: Split,
    lanes: usize,
    /// Of the shuffles in each source, after the mix and after the packer, and of the packer's pool. 0 is none.
    windows: [usize; 4],
    random: bool,
    by_tokens: bool,
    filters: bool,
    epochs: u32,
    batch: usize,
    /// For two sources, or for all three.
    weights: Vec<Vec<u32>>,
    widths: Vec<usize>,
    /// Of the first source: a file, and a line unless it is all of them.
    left_out: Vec<(u32, Option<u32>)>,
}

/// A step's number, or for other splits 0, and the tokens of its rows.
type Output = (u64, Vec<Vec<u32>>);

fn shuffled<T: Send + 'static>(input: Pipeline<T>, window: usize) -> Pipeline<T> {
    if window > 0 { input.shuffle(window) } else { input }
}

impl Program {
    fn any(splits: &[Split], rng: &mut SeededRng) -> Self {
        let split = splits[rng.below(splits.len())];
        let lanes = if split == Split::None { 1 } else { [1, 2, 4][rng.below(3)] };
        let windows = [(); 4].map(|()| [0, 0, 3, 7][rng.below(4)]);
        let [random, by_tokens, filters] = [(); 3].map(|()| rng.below(2) == 0);
        let (epochs, batch) = (1 + rng.below(2) as u32, 8);
        let (weights, widths, left_out) = Default::default();
        Self {
            split,
            lanes,
            windows,
            random,
            by_tokens,
            filters,
            epochs,
            batch,
            weights,
            widths,
            left_out,
        }
    }

    fn change(&mut self, rng: &mut SeededRng) {
        match rng.below(5) {
            0 => {
                let sources = self.weights.last().map_or(2, Vec::len).max(2 + rng.below(2));
                self.weights.push((0..sources).map(|_| 1 + rng.below(5) as u32).collect());
            }
            1 => self.widths.push(self.widths.last().unwrap_or(&6) + 1 + rng.below(4)),
            2 => self.left_out.push((rng.below(2) as u32, None)),
            3 => self
                .left_out
                .extend((0..8).map(|_| (rng.below(3) as u32, Some(rng.below(20) as u32)))),
            _ => self.batch = [8, 12, 20][rng.below(3)],
        }
    }

    /// Makes some changes, but adds no source where that comes too late.
    fn change_at(
        &mut self,
        saved: Option<&Checkpoint>,
        count: usize,
        root: &Path,
        case: u64,
        rng: &mut SeededRng,
    ) {
        let before = self.weights.clone();
        (0..count).for_each(|_| self.change(rng));
        let Some(saved) = saved else { return };
        let refusal = self.build(root).seed(case).resume(saved.clone()).checkpoint().err();
        if saved.is_finished()
            || refusal.is_some_and(|it| it.to_string().contains("never read its share"))
        {
            self.weights = before;
        }
    }

    fn is_named(&self, id: u32) -> bool {
        let (file, line) = (id / LINES, id % LINES);
        self.left_out.iter().any(|&(of, only)| of == file && only.is_none_or(|only| only == line))
    }

    fn assert_leaves_out(&self, case: u64, outputs: &[Output]) {
        let mut tokens = outputs.iter().flat_map(|(_, rows)| rows).flatten();
        assert_eq!(tokens.find(|&token| self.is_named(token / 16)), None, "case {case}: {self:?}");
    }

    fn any_world(&self, rng: &mut SeededRng) -> usize {
        match self.split {
            Split::None => 1,
            Split::Lanes => self.lanes.min([1, 2, 4][rng.below(3)]),
            Split::Deal | Split::Steps | Split::Voted => 1 + rng.below(5),
        }
    }

    fn build(&self, root: &Path) -> Pipeline<Output> {
        let [in_source, after_mix, after_pack, pool] = self.windows;
        let mut mix = Mix::new(Stop::AllEnd);
        for (source, name) in SOURCES[..self.weights.last().map_or(2, Vec::len)].iter().enumerate()
        {
            let names = self.left_out.iter().filter(|_| source == 0).map(|named| match named {
                (file, None) => format!("{file}.jsonl"),
                (file, Some(line)) => format!("{file}.jsonl, line {}", line + 1),
            });
            let ids = jsonl::<u32>(Files::from(root.join(name)).leave_out(names));
            mix = mix.source(name, [2, 1, 0][source], shuffled(ids, in_source).map(tokens));
        }
        for weights in &self.weights {
            mix = mix.change_weights(SOURCES.into_iter().zip(weights.iter().copied()));
        }
        mix = if self.random { mix.random() } else { mix };
        mix = if self.by_tokens { mix.by_tokens(Vec::len) } else { mix };
        let filters = self.filters;
        let kept = mix.build().filter(move |tokens| !filters || tokens[0] / 16 % 3 != 0);
        let packing = if pool > 0 { Packing::best_fit(6, pool) } else { Packing::concat(6) };
        let packing =
            self.widths.iter().fold(packing, |packing, &width| packing.change_width(width));
        let rows = shuffled(kept, after_mix).pack(packing).epochs(self.epochs.into());
        let rows = shuffled(rows, after_pack).map(|row| row.ids().to_vec());
        let batch = GlobalBatch::new(self.batch).lanes(self.lanes);
        let output = |step: Step<_>| (step.number(), step.into_samples());
        match self.split {
            Split::None => rows.map(|row| (0, vec![row])),
            Split::Deal => rows.deal(Tail::Uneven).map(|row| (0, vec![row])),
            Split::Lanes => rows.lanes(Lanes::uneven(self.lanes)).map(|row| (0, vec![row])),
            Split::Steps => rows.distribute(batch.uneven()).map(output),
            Split::Voted => rows.distribute(batch).map(output),
        }
    }

    /// The fewest and the most times that a document may come.
    fn times(&self, source: usize, file: u32, line: u32) -> (u32, u32) {
        let id = id(source, file, line);

        let is_absent = source >= self.weights.last().map_or(2, Vec::len);
        if is_torn(id) || self.filters && id.is_multiple_of(3) || is_absent {
            return (0, 0);
        }
        match source {
            _ if LOST_ROWS.get() > 0 => (0, self.epochs),
            0 if self.is_named(id) => (0, self.epochs),
            2 => (1, self.epochs),
            _ => (self.epochs, self.epochs),
        }
    }
}

thread_local! {
    /// The rows of the current case that were reported as dropped, with a record that is left out.
    static LOST_ROWS: Cell<u32> = const { Cell::new(0) };
}

fn note(bad: &batchline::Error) {
    assert!(!bad.is_fatal(), "{bad}");
    LOST_ROWS.set(LOST_ROWS.get() + u32::from(bad.to_string().contains("was left out")));
}

/// Up to `steps` good outputs of each rank, by their number, and each rank's checkpoint after them.
async fn run(
    pipeline: impl Fn(usize) -> Pipeline<Output>,
    world: usize,
    steps: usize,
) -> (Vec<Output>, Vec<Checkpoint>) {
    let (mut outputs, mut saved) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for rank in 0..world {
        let (mut own, mut left) =
            (pipeline(rank).replica(Replica::new(rank, world).unwrap()), steps);
        while left > 0 {
            match own.next().await {
                Some(Ok((number, rows))) => {
                    outputs.entry(number).or_default().extend(rows);
                    left -= 1;
                }
                Some(Err(bad)) => note(&bad),
                None => break,
            }
        }
        saved.push(stored(&own.checkpoint().unwrap()));
    }
    (outputs.into_iter().collect(), saved)
}

/// Each row with its step's number. Only the ranks of `distribute` have a common order.
fn rows(outputs: &[Output], split: Split) -> Vec<(u64, &Vec<u32>)> {
    let rows =
        outputs.iter().flat_map(|(number, rows)| rows.iter().map(|row| (*number, row))).collect();
    if matches!(split, Split::Deal | Split::Lanes) { sorted(rows) } else { rows }
}

fn assert_counts(case: u64, program: &Program, outputs: &[Output]) {
    assert!(LOST_ROWS.get() == 0 || program.windows[2] > 0, "case {case}: {program:?}");
    let mut counts = BTreeMap::<u32, u32>::new();
    for &token in outputs.iter().flat_map(|(_, rows)| rows).flatten() {
        *counts.entry(token).or_default() += 1;
    }
    for (source, file, line) in
        (0..3).flat_map(|s| (0..FILES).flat_map(move |f| (0..LINES).map(move |l| (s, f, l))))
    {
        let times = BTreeSet::from_iter(
            tokens(id(source, file, line)).iter().map(|token| counts.remove(token).unwrap_or(0)),
        );
        let (least, most) = program.times(source, file, line);
        let is_right = (times.len() == 1 || least == 0)
            && times.iter().all(|times| (least..=most).contains(times));
        assert!(
            is_right,
            "case {case}: {source}, {file}, {line} came {times:?} times in {program:?}"
        );
    }
    assert_eq!(counts, BTreeMap::new());
}

async fn check(case: u64, root: &Path) -> BTreeSet<String> {
    LOST_ROWS.set(0);
    let rng = &mut SeededRng::new(case);
    let splits = [Split::None, Split::Deal, Split::Lanes, Split::Steps, Split::Steps];
    let (mut program, mut outputs) = (Program::any(&splits, rng), Vec::new());
    // Each checkpoint, and the outputs before it.
    let mut stops = Vec::<(Checkpoint, usize)>::new();
    let mut own = Vec::<Checkpoint>::new();
    let resumes = 2 + rng.below(3);
    for resume in 0..=resumes {
        let batch = program.batch;
        let count = resume.min(1 + rng.below(2));
        program.change_at(stops.last().map(|(all, _)| all), count, root, case, rng);
        // Ranks that keep their slots need no checkpoint but their own, even where two share a lane.
        let is_alone = resume > 0 && batch == program.batch && rng.below(2) == 0;
        let world = if is_alone { own.len() } else { program.any_world(rng) };
        let steps = match program.split {
            _ if resume == resumes => usize::MAX,
            Split::Steps => rng.below(5),
            _ => rng.below(40) / world,
        };
        let saved =
            |rank: usize| if is_alone { own.get(rank) } else { stops.last().map(|(all, _)| all) };
        let pipeline = |rank| program.build(root).seed(case).resume(saved(rank).cloned());
        let (more, saved) = run(pipeline, world, steps).await;
        program.assert_leaves_out(case, &more);
        outputs.extend(more);
        stops.push((Checkpoint::merge(saved.clone()).unwrap(), outputs.len()));
        own = saved;
    }

    assert_counts(case, &program, &outputs);

    let (last, _) = stops.pop().unwrap();
    for earlier in [None, Some(stops.swap_remove(rng.below(stops.len())))] {
        let (earlier, from) = earlier.unzip();
        let replay = program.build(root).seed(case).resume(earlier).replay(last.clone());
        let (again, _) = run(|_| replay.fresh(), program.any_world(rng), usize::MAX).await;
        let expected = rows(&outputs[from.unwrap_or(0)..], program.split);
        assert_eq!(
            rows(&again, program.split),
            expected,
            "case {case}, from {from:?}: {program:?}"
        );
    }
    let kind =
        |change: &batchline::Change| change.to_string().split(": ").nth(1).unwrap()[..4].to_owned();
    last.changes().map(kind).collect()
}

#[tokio::test]
async fn no_record_is_lost_or_repeated_and_a_replay_gives_the_same_steps() {
    let root = tempfile::tempdir().unwrap();
    write_data(root.path());
    let mut kinds = BTreeSet::new();
    for case in 0..60 {
        kinds.extend(check(case, root.path()).await);
    }
    assert_eq!(Vec::from_iter(kinds), ["a gl", "leav", "rows", "weig"]);
}

/// Up to `steps` voted steps of ranks that save each one, and also where they stop.
async fn run_voted(
    pipeline: Pipeline<Output>,
    world: usize,
    steps: usize,
    folder: &CheckpointFolder,
) -> Vec<Output> {
    let rank = async |mut vote: ThreadVote| {
        let (mut own, mut outputs) = (pipeline.fresh().replica(vote.replica()), Vec::new());
        while outputs.len() < steps {
            match own.next_voted(async |counts| vote.sum_async(counts).await).await {
                Some(Ok(output)) => {
                    outputs.push(output);
                    own.save_to(folder).unwrap();
                }
                Some(Err(bad)) => note(&bad),
                None => break,
            }
        }
        own.save_to(folder).unwrap();
        outputs
    };
    let mut ranks = join_all(ThreadVote::ranks(world).into_iter().map(rank)).await;
    let mut outputs = ranks.remove(0);
    for rank in ranks {
        assert_eq!(rank.len(), outputs.len());
        for ((number, rows), (own, more)) in outputs.iter_mut().zip(rank) {
            assert_eq!(*number, own);
            rows.extend(more);
        }
    }
    outputs
}

async fn check_voted(case: u64, root: &Path) {
    LOST_ROWS.set(0);
    let (rng, temporary) = (&mut SeededRng::new(case), tempfile::tempdir().unwrap());
    let folders = ["run", "replay"].map(|name| CheckpointFolder::new(temporary.path().join(name)));
    let (mut program, mut outputs) = (Program::any(&[Split::Voted], rng), Vec::new());
    let resumes = 3 + rng.below(4);
    for resume in 0..=resumes {
        let (count, saved) = (resume.min(rng.below(3)), folders[0].load().unwrap());
        program.change_at(saved.as_ref(), count, root, case, rng);
        let steps = if resume == resumes { usize::MAX } else { rng.below(7) };
        let pipeline = program.build(root).seed(case).resume(saved);
        let more = run_voted(pipeline, program.any_world(rng), steps, &folders[0]).await;
        program.assert_leaves_out(case, &more);
        outputs.extend(more);
    }
    assert_counts(case, &program, &outputs);
    assert!(outputs.iter().zip(0..).all(|((number, _), at)| *number == at), "case {case}");

    let replay = program.build(root).seed(case).replay(folders[0].load().unwrap().unwrap());
    let again = run_voted(replay, program.any_world(rng), usize::MAX, &folders[1]).await;
    assert_eq!(again, outputs, "case {case}: {program:?}");
}

#[tokio::test]
async fn that_also_holds_for_ranks_that_vote_and_save_into_a_folder() {
    let root = tempfile::tempdir().unwrap();
    write_data(root.path());
    for case in 0..10 {
        check_voted(case, root.path()).await;
    }
}
