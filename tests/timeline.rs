//! The global timeline: the same minibatches on any number of ranks, and a seek to any position.

#[path = "timeline/bad_input.rs"]
mod bad_input;
#[path = "timeline/budgets.rs"]
mod budgets;
mod common;
#[path = "timeline/model.rs"]
mod model;
#[path = "timeline/read.rs"]
mod read;
#[path = "timeline/resume.rs"]
mod resume;
#[path = "timeline/shuffle.rs"]
mod shuffle;

use batchline::sampler::{ShuffleWindow, Timeline};
use common::all;
use model::{Case, Size, Step, on, order, steps};

#[tokio::test]
async fn one_two_three_and_five_workers_cover_the_same_global_minibatches() {
    for (case, mut rng) in Case::each(3) {
        let size = 1 + rng.below(25);
        let alone = steps(case.open(size, 0, 1)).await;
        for world in [2, 3, 5] {
            let mut unclaimed = alone.clone();
            for rank in 0..world {
                let shares = steps(case.open(size, rank, world)).await;
                assert_eq!(shares.len(), alone.len(), "rank {rank} of {world}, {case:?}");
                for (share, whole) in shares.into_iter().zip(&mut unclaimed) {
                    for index in &share.data {
                        let at = whole.data.iter().position(|other| other == index);
                        whole.data.remove(at.expect("the global minibatch still holds it"));
                    }
                    assert_eq!(*whole, Step { data: whole.data.clone(), ..share }, "{case:?}");
                }
            }
            assert!(unclaimed.iter().all(|step| step.data.is_empty()), "{world} ranks, {case:?}");
        }
    }
}

#[tokio::test]
async fn a_seek_to_any_position_equals_reading_up_to_it() {
    for (case, _) in Case::each(2) {
        // With a budget of 1, each sequence is a step, so every position is between two steps.
        let read = steps(case.open(1, 0, 1)).await;
        for position in 0..=case.end() + 1 {
            let rest = read.iter().filter(|step| step.positions.start >= position);
            let sought = case.timeline().seek(position).minibatches(1).seed(case.seed);
            let sought = steps(sought.replicated()).await;
            assert_eq!(sought, rest.cloned().collect::<Vec<_>>(), "at {position}, {case:?}");
        }
    }
}

#[tokio::test]
async fn a_seek_may_change_the_budget_and_the_number_of_ranks() {
    for (case, mut rng) in Case::each(4) {
        let (model, mut position) = (case.model().await, 0);
        while position < case.end() {
            let (size, world) = (Size::draw(&mut rng), 1 + rng.below(5));
            let rank = rng.below(world);
            let sought = case.timeline().seek(position).minibatches(size).seed(case.seed);
            let expected = model.steps(position, size, rank, world);
            assert_eq!(steps(on(sought, rank, world)).await, expected, "{size:?}, {case:?}");
            position += 1 + rng.below(30) as u64;
        }
    }
}

#[tokio::test]
async fn a_seek_in_a_pipeline_of_one_epoch_gives_the_rest_of_the_epoch_that_holds_it() {
    // The sequences start at 0, 3, 4 and 6, and then at 10, 13, 14 and 16.
    let timeline = Timeline::new([3, 1, 2, 4]).epoch_size(7);
    let rests: [(u64, &[usize]); 5] =
        [(4, &[2, 3]), (7, &[0, 1]), (11, &[1]), (14, &[2, 3, 0]), (27, &[])];
    for (position, rest) in rests {
        assert_eq!(order(timeline.clone().seek(position).minibatches(5)).await, rest);
    }
}

#[tokio::test]
async fn a_seek_to_a_far_position_is_at_once_and_equals_reading_up_to_it() {
    const FAR: u64 = 1 << 60;
    for (case, _) in Case::each(1) {
        let from = |position| {
            let far = case.timeline().repeat().seek(position).minibatches(1);
            steps(far.seed(case.seed).replicated().take(3 * case.lengths.len() as u64))
        };
        let boundary = FAR - FAR % case.sweep_size();
        let (read, sought) = (from(boundary).await, from(FAR).await);
        assert_eq!(read[0].positions.start, boundary);
        let rest: Vec<_> = read.into_iter().filter(|step| step.positions.start >= FAR).collect();
        assert_eq!(sought[..rest.len()], rest, "{case:?}");
        assert_eq!(rest[0].epoch, rest[0].positions.start / case.epoch_size);
    }
}

#[tokio::test]
async fn an_endless_timeline_stops_short_of_the_end_of_its_numbers() {
    let last =
        Timeline::new([5]).shuffle(ShuffleWindow::All).repeat().seek(u64::MAX - 15).minibatches(9);
    let starts: Vec<_> = all(last).await.iter().map(|step| step.positions().start).collect();
    assert_eq!(starts, [u64::MAX - 15, u64::MAX - 10]);
}
