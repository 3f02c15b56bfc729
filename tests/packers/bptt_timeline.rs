//! Truncated BPTT on the minibatches of a timeline.

use batchline::SeededRng;
use batchline::data::{Grid, Record};
use batchline::prelude::*;
use batchline::sampler::{ShuffleWindow, Timeline};
use batchline::testing::{Mock, check_pipeline};

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes};
use crate::model::{assert_cells, lengths, on, records, schema, truncated, values};

type Packed = Minibatch<Record<Grid>>;

fn read(timeline: Timeline, lengths: &[usize], size: usize) -> Pipeline<Minibatch<Vec<Record>>> {
    timeline.read(dataset::from_vec(records(lengths)), size)
}

/// Each batch as its values, its positions, and `s` or `e` if it ends a sweep or an epoch.
fn spelled(batches: &[Packed]) -> Vec<String> {
    let each = batches.iter().map(|batch| {
        let flags = [(batch.ends_sweep(), "s"), (batch.ends_epoch(), "e")];
        let flags = flags.map(|(is_set, flag)| if is_set { flag } else { "" }).concat();
        format!("{:?} {:?}{flags}", values(batch.data()), batch.positions())
    });
    each.collect()
}

#[derive(Debug)]
struct Case {
    lengths: Vec<usize>,
    timeline: Timeline,
    bad: [usize; 2],
    size: usize,
    rank: usize,
    world: usize,
    /// On each rank.
    rows: usize,
    steps: usize,
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut rng = SeededRng::new(seed);
        let (lengths, world) = (lengths(&mut rng), 1 + rng.below(3));
        let (len, sweep) = (lengths.len(), lengths.iter().sum::<usize>());
        let mut timeline = Timeline::new(lengths.clone()).epochs(3);
        timeline = timeline.epoch_size([sweep, 1 + rng.below(2 * sweep)][rng.below(2)] as u64);
        if seed.is_multiple_of(2) {
            timeline = timeline
                .chunks(lengths.chunks(3).map(<[_]>::len))
                .shuffle(ShuffleWindow::Chunks(2));
        }
        if seed.is_multiple_of(3) {
            timeline = timeline.across_sweeps();
        }
        let (bad, size) = ([rng.below(2 * len), rng.below(2 * len)], 1 + rng.below(12));
        let (rank, rows, steps) = (rng.below(world), 1 + rng.below(3), 1 + rng.below(4));
        Self { lengths, timeline, bad, size, rank, world, rows, steps }
    }

    fn indices(&self, size: usize) -> Pipeline<Minibatch<Vec<usize>>> {
        let mock = self.bad.into_iter().fold(Mock::new(self.lengths.len()), Mock::bad_at);
        on(self.timeline.clone().read(mock, size), self.rank, self.world)
    }

    fn packed(&self, size: usize) -> Pipeline<Packed> {
        let records = records(&self.lengths);
        let sequences = self.indices(size).par_map_each(1, move |index| records[index].clone());
        sequences.truncated_bptt(&schema(), self.rows * self.world * self.steps, self.steps)
    }
}

#[tokio::test]
async fn rows_go_on_over_the_end_of_a_sweep_and_run_out_at_the_end_of_an_epoch() {
    let timeline = Timeline::new([3, 2]).epoch_size(8).epochs(2);
    let batches = all(read(timeline, &[3, 2], 3).truncated_bptt(&schema(), 2, 2)).await;
    let expected = [
        "[100, 101] 0..3",
        "[102, 200] 3..5s",
        "[201, 100] 5..8",
        "[101, 102] 8..8e",
        "[200, 201] 8..10s",
        "[100, 101] 10..13",
        "[102, 200] 13..15s",
        "[201, 100] 15..18",
        "[101, 102] 18..18e",
    ];
    assert_eq!(spelled(&batches), expected);
    assert_eq!(
        batches.iter().map(Minibatch::epoch).collect::<Vec<_>>(),
        [0, 0, 0, 0, 1, 1, 1, 1, 1]
    );
}

#[tokio::test]
async fn a_rank_with_nothing_left_gets_the_end_of_an_epoch_in_a_batch_of_gaps() {
    let table = [(0, &["[100, 101] 0..2", "[0, 0] 2..5se"][..]), (2, &["[0, 0] 0..5se"])];
    for (rank, expected) in table {
        let packed = read(Timeline::new([2, 3]), &[2, 3], 2).truncated_bptt(&schema(), 6, 2);
        assert_eq!(spelled(&all(on(packed, rank, 3)).await), expected);
    }
}

#[tokio::test]
async fn each_epoch_is_laid_out_as_in_a_plain_model_and_no_flag_position_or_bad_record_is_lost() {
    for case in (0..150).map(Case::new) {
        let (inputs, outputs) =
            (outcomes(case.indices(case.size)).await, outcomes(case.packed(case.size)).await);
        let bad = inputs.iter().filter_map(|item| item.as_ref().err());
        assert!(bad.eq(outputs.iter().filter_map(|item| item.as_ref().err())), "{case:?}");
        let inputs: Vec<_> = inputs.into_iter().flatten().collect();
        let outputs: Vec<_> = outputs.into_iter().flatten().collect();

        let mut position = 0;
        for batch in &outputs {
            let (start, end) = (batch.positions().start, batch.positions().end);
            let mut covered =
                inputs.iter().filter(|input| (start..end).contains(&input.positions().start));
            assert_eq!(start, position, "{case:?}");
            assert_eq!(batch.ends_sweep(), covered.any(Minibatch::ends_sweep), "{case:?}");
            position = end;
        }
        assert_eq!(position, inputs.last().unwrap().positions().end);

        let mut epochs = outputs.split_inclusive(Minibatch::ends_epoch);
        for inputs in inputs.split_inclusive(Minibatch::ends_epoch) {
            let batches = epochs.next().unwrap();
            assert!(batches.iter().all(|batch| batch.epoch() == inputs[0].epoch()), "{case:?}");
            assert!(batches.last().unwrap().ends_epoch());
            let order: Vec<_> = inputs.iter().flat_map(|input| input.data().clone()).collect();
            let mut expected = truncated(&order, &case.lengths, case.rows, case.steps);
            if batches.len() > expected.len() {
                expected.push(vec![vec![None; case.steps]; case.rows]);
            }
            assert_eq!(batches.len(), expected.len(), "{case:?}");
            for (batch, rows) in batches.iter().zip(&expected) {
                assert_cells(batch.data(), rows);
            }
        }
        assert!(epochs.next().is_none());
    }
}

#[tokio::test]
async fn it_resumes_at_every_batch_and_bad_record() {
    for case in (0..36).map(Case::new) {
        let checked = check_pipeline(case.packed(case.size)).await;
        checked.unwrap_or_else(|error| panic!("{error}: {case:?}"));
    }
}

#[tokio::test]
async fn a_resume_may_change_the_size_of_the_minibatches_that_feed_it() {
    // Whether the end of an epoch needs a batch of its own depends on that size.
    let content = |batches: &[Packed]| {
        let ends = batches.iter().filter(|batch| batch.ends_epoch()).count();
        let filled =
            batches.iter().map(Minibatch::data).filter(|data| !data["x"].spans().is_empty());
        (filled.cloned().collect::<Vec<_>>(), ends)
    };
    for case in (0..16).map(|seed| Case { bad: [usize::MAX; 2], ..Case::new(seed) }) {
        let whole = all(case.packed(case.size)).await;
        for given in (0..whole.len()).step_by(1 + whole.len() / 10) {
            let saved = checkpoint_after(case.packed(case.size), given).await;
            let rest = all(case.packed([1, 5, 40][given % 3]).resume(saved)).await;
            assert_eq!(content(&rest), content(&whole[given..]), "after {given}, {case:?}");
        }
    }
}

#[tokio::test]
async fn it_resumes_when_its_input_is_cut_short_or_its_positions_do_not_rise() {
    const LENGTHS: [usize; 9] = [3, 5, 2, 4, 1, 6, 2, 3, 7];
    for (size, rank) in [(1, 0), (1, 1), (9, 0), (9, 1), (16, 0), (16, 1)] {
        let input = || read(Timeline::new(LENGTHS), &LENGTHS, size);
        let mix = Mix::new(Stop::AllEnd).source("a", 3, input()).source("b", 1, input());
        let table = [
            ("cut", input().take(2)),
            ("chained", input().chain(input())),
            ("shuffled", input().shuffle(9).epochs(3)),
            ("mixed", mix.build()),
        ];
        for (name, input) in table {
            let checked = check_pipeline(on(input.truncated_bptt(&schema(), 8, 2), rank, 2)).await;
            checked.unwrap_or_else(|error| panic!("{error}: {name}, {size} on rank {rank}"));
        }
    }
}

#[tokio::test]
async fn rows_cannot_move_to_another_number_of_ranks() {
    let open = |world| {
        on(read(Timeline::new([5; 6]), &[5; 6], 9).truncated_bptt(&schema(), 12, 2), 0, world)
    };
    let saved = checkpoint_after(open(2), 1).await;
    assert_says(failure(open(3).resume(saved)).await, &["from 2 ranks", "truncated_bptt"]);
}
