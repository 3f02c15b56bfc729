//! The checkpoint folder.

use std::fs;
use std::path::Path;

use batchline::ThreadVote;
use batchline::prelude::*;
use futures::future::join_all;

use crate::common::assert_says;
use crate::support::{World, on, sorted, whole_step};

fn build() -> Pipeline<Step<u32>> {
    Pipeline::from_vec((0..999).collect()).distribute(GlobalBatch::new(4).lanes(4))
}

fn names(folder: &Path) -> Vec<String> {
    sorted(
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap()),
    )
}

fn newest(folder: &CheckpointFolder) -> Option<u64> {
    folder.load().unwrap().map(|saved| saved.steps())
}

#[tokio::test]
async fn a_step_counts_once_every_rank_has_saved_it_in_whatever_order() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path().join("new/run")).keep(1);
    let mut world = World::new(3, None, build);
    for step in 1..=12 {
        world.step().await;
        for turn in 0..3 {
            assert_eq!(newest(&folder), (step > 1).then_some(step - 1));
            world.ranks[(step as usize + turn) % 3].save_to(&folder).unwrap();
        }
        assert_eq!(newest(&folder), Some(step));
    }
    assert_eq!(names(&temporary.path().join("new/run")), ["epoch-0-step-11", "epoch-0-step-12"]);
    let mut two = World::new(2, folder.load().unwrap().as_ref(), build);
    assert_eq!(whole_step(&mut two).await, [48, 49, 50, 51]);
}

#[tokio::test]
async fn what_a_killed_run_has_left_does_not_complete_the_step_of_another() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path());
    let ramped = || Pipeline::from_vec((0..999).collect()).distribute(GlobalBatch::new(8).lanes(4));
    let mut runs =
        [World::new(2, None, build), World::new(4, None, build), World::new(2, None, ramped)];
    for (world, rank) in runs.iter_mut().zip([0, 1, 1]) {
        world.step().await;
        world.ranks[rank].save_to(&folder).unwrap();
    }
    fs::write(temporary.path().join("epoch-0-step-1/.tmp123"), "{").unwrap();
    assert_eq!(newest(&folder), None);
    runs[2].ranks[0].save_to(&folder).unwrap();
    let mut alone = World::new(1, folder.load().unwrap().as_ref(), build);
    assert_eq!(whole_step(&mut alone).await, [8, 9, 10, 11]);
}

#[tokio::test]
async fn a_model_goes_with_its_step_and_other_files_stay() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path());
    fs::write(temporary.path().join("notes.txt"), "mine").unwrap();
    for (epoch, steps) in [(0, 10), (1, 2)] {
        let mut alone = build().epoch(epoch);
        for step in 1..=steps {
            alone.try_next().await.unwrap();
            let model = folder.folder_of(&alone.checkpoint().unwrap()).unwrap().join("model");
            fs::write(model, format!("{epoch} {step}")).unwrap();
            alone.save_to(&folder).unwrap();
        }
    }
    assert_eq!(names(temporary.path()), ["epoch-1-step-1", "epoch-1-step-2", "notes.txt"]);
    let model =
        |saved: Checkpoint| fs::read_to_string(folder.folder_of(&saved).unwrap().join("model"));
    assert_eq!(model(folder.load().unwrap().unwrap()).unwrap(), "1 2");
    assert_eq!(model(folder.load_before(1, 1).unwrap().unwrap()).unwrap(), "1 1");
    assert!(folder.load_before(0, 99).unwrap().is_none());
}

#[tokio::test]
async fn a_rank_that_has_ended_early_counts_for_the_later_steps() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path()).keep(1);
    let build = || {
        let kept = Pipeline::from_vec((0..20).collect()).filter(|id| id % 2 == 0 || *id == 1);
        kept.distribute(GlobalBatch::new(2).uneven())
    };
    let mut world = World::new(2, None, build);
    world.steps(2).await;
    world.ranks[1].save_to(&folder).unwrap();
    for step in 3..7 {
        world.step().await;
        world.ranks[0].save_to(&folder).unwrap();
        assert_eq!(newest(&folder), Some(step));
    }
    let rest = World::new(1, folder.load().unwrap().as_ref(), build).rest().await;
    assert!(rest.into_iter().flat_map(Step::into_samples).eq([12, 14, 16, 18]));
}

#[tokio::test]
async fn damage_and_bad_arguments_are_named() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path());
    assert_says(build().save_to(&folder.clone().keep(0)).unwrap_err(), &["steps to keep"]);
    build().save_to(&folder).unwrap();
    let step = temporary.path().join("epoch-0-step-0");
    let file = step.join(&names(&step)[0]);
    fs::write(&file, "{").unwrap();
    assert_says(folder.load().unwrap_err(), &["rank-0-of-1", "damaged"]);
    assert_says(CheckpointFolder::new(&file).load().unwrap_err(), &["cannot read", "rank-0-of-1"]);
    assert_says(build().save_to(&CheckpointFolder::new(file)).unwrap_err(), &["cannot read"]);
}

fn save_all<T: Send + 'static>(world: &World<T>, folder: &CheckpointFolder) {
    world.ranks.iter().for_each(|rank| rank.save_to(folder).unwrap());
}

#[tokio::test]
async fn a_loop_over_epochs_may_save_at_the_end_of_those_that_are_over() {
    for size in 1..=3 {
        let temporary = tempfile::tempdir().unwrap();
        let folder = CheckpointFolder::new(temporary.path());
        let mut first = World::new(2, None, || build().epoch(1));
        first.step().await;
        save_all(&first, &folder);

        let mut past = World::new(size, folder.load().unwrap().as_ref(), || build().epoch(0));
        assert!(past.step().await.is_empty());
        save_all(&past, &folder);
        let mut next = World::new(2, folder.load().unwrap().as_ref(), || build().epoch(1));
        assert_eq!(sorted(whole_step(&mut next).await), [4, 5, 6, 7]);
    }
}

#[tokio::test]
async fn a_run_that_has_gone_back_is_loaded_in_place_of_the_one_that_it_left() {
    let skipping = |skipped| {
        let batch = GlobalBatch::new(4).lanes(4).skip_steps(skipped);
        Pipeline::from_vec((0..999u32).collect()).distribute(batch)
    };
    for (size, skips) in [(2, false), (2, true), (3, true)] {
        let temporary = tempfile::tempdir().unwrap();
        let folder = CheckpointFolder::new(temporary.path()).keep(9);
        let mut first = World::new(2, None, build);
        for _ in 0..5 {
            first.step().await;
            save_all(&first, &folder);
        }
        let program = || if skips { skipping(2..4) } else { build() };
        let mut second = World::new(size, folder.load_before(0, 2).unwrap().as_ref(), program);
        save_all(&second, &folder);
        assert_eq!(newest(&folder), Some(5));
        second.step().await;
        save_all(&second, &folder);
        let mut third = World::new(1, folder.load().unwrap().as_ref(), program);
        let expected = if skips { [20, 21, 22, 23] } else { [12, 13, 14, 15] };
        assert_eq!(whole_step(&mut third).await, expected);
    }
}

/// A run of so many steps, on data of unknown length.
fn limited(batch: GlobalBatch, steps: u64) -> Pipeline<Step<u32>> {
    Pipeline::from_vec((0..999).collect()).filter(|_| true).distribute(batch).take(steps)
}

async fn voted_step(world: &mut World<Step<u32>>) {
    let ranks = ThreadVote::ranks(world.ranks.len()).into_iter().zip(&mut world.ranks);
    let steps = ranks.map(async |(mut vote, rank)| {
        rank.next_voted(async |counts| vote.sum_async(counts).await).await.transpose().unwrap();
    });
    join_all(steps).await;
}

#[tokio::test]
async fn the_end_of_a_voted_run_does_not_complete_the_steps_of_its_extension() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path());
    let mut first = World::new(2, None, || limited(4.into(), 1));
    for _ in 0..2 {
        voted_step(&mut first).await;
        save_all(&first, &folder);
    }
    let ended = folder.load().unwrap().unwrap();
    let mut second = World::new(2, Some(&ended), || limited(4.into(), 9));
    voted_step(&mut second).await;
    second.ranks[0].save_to(&folder).unwrap();
    assert_eq!(newest(&folder), Some(1));
    assert!(ended.is_finished());
}

#[tokio::test]
async fn an_uneven_end_no_longer_counts_once_its_rank_has_gone_on() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path()).keep(9);
    let uneven = |steps| limited(GlobalBatch::new(4).uneven(), steps);
    let mut first = World::new(2, None, || uneven(1));
    for _ in 0..2 {
        first.step().await;
        save_all(&first, &folder);
    }
    let ended = folder.load().unwrap().unwrap();
    let mut second = World::new(2, Some(&ended), || uneven(9));
    second.step().await;
    save_all(&second, &folder);
    second.step().await;
    second.ranks[0].save_to(&folder).unwrap();
    assert_eq!(newest(&folder), Some(2));
    assert!(ended.is_finished());
}

/// Rank `r` of three has `ends[r]` steps.
fn ending_at(ends: [u32; 3]) -> Pipeline<Step<u32>> {
    let kept =
        Pipeline::from_vec((0..300).collect()).filter(move |id| id / 3 < ends[*id as usize % 3]);
    kept.distribute(GlobalBatch::new(3).uneven())
}

#[tokio::test]
async fn old_steps_are_removed_whichever_ranks_have_ended() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path());
    let build = || ending_at([2, 9, 30]);
    let mut world = World::new(3, None, build);
    for step in 1..=31 {
        if step % 7 == 0 {
            world = World::new(3, folder.load().unwrap().as_ref(), build);
        }
        world.step().await;
        save_all(&world, &folder);
        assert_eq!(newest(&folder), Some(step.min(30)));
        // Up to three steps, two that hold an end, and the notes of those ends.
        assert!(names(temporary.path()).len() <= 6, "{:?}", names(temporary.path()));
    }
    assert!(folder.load().unwrap().unwrap().is_finished());
}

#[test]
fn ranks_at_their_own_pace_leave_only_the_last_steps_and_the_ends() {
    for ends in [[3, 40, 20], [40, 3, 20], [20, 20, 40]] {
        let temporary = tempfile::tempdir().unwrap();
        let folder = CheckpointFolder::new(temporary.path()).keep(1);
        let run = |rank| {
            let mut steps = on(ending_at(ends), rank, 3).blocking();
            while steps.next().transpose().unwrap().is_some() {
                steps.save_to(&folder).unwrap();
            }
            steps.save_to(&folder).unwrap();
        };
        std::thread::scope(|scope| (0..3).for_each(|rank| drop(scope.spawn(move || run(rank)))));
        let mut expected = sorted(ends.map(|end| format!("epoch-0-step-{end}")));
        expected.dedup();
        assert_eq!(names(temporary.path())[1..], expected);
        assert_eq!(newest(&folder), Some(40));
    }
}

/// A folder with the first six steps of two ranks.
async fn used(path: &Path) -> CheckpointFolder {
    let (folder, mut world) = (CheckpointFolder::new(path).keep(9), World::new(2, None, build));
    for _ in 0..6 {
        world.step().await;
        save_all(&world, &folder);
    }
    folder
}

#[tokio::test]
async fn the_steps_before_the_first_save_of_a_run_that_went_back_are_not_loaded() {
    for size in [2, 3] {
        let temporary = tempfile::tempdir().unwrap();
        let folder = used(temporary.path()).await;
        let mut second = World::new(size, folder.load_before(0, 2).unwrap().as_ref(), build);
        second.steps(3).await;
        second.ranks[0].save_to(&folder).unwrap();
        assert_eq!(folder.load_before(0, 4).unwrap().unwrap().steps(), 2);
        assert!([Some(2), Some(5)].contains(&newest(&folder)));
        save_all(&second, &folder);
        assert_eq!(newest(&folder), Some(5));
    }
}

#[tokio::test]
async fn a_run_goes_back_also_if_its_first_rank_has_ended() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path()).keep(99);
    let build = || ending_at([1, 9, 9]);
    let mut first = World::new(3, None, build);
    for _ in 0..8 {
        first.step().await;
        save_all(&first, &folder);
    }
    let mut second = World::new(3, folder.load_before(0, 3).unwrap().as_ref(), build);
    second.step().await;
    save_all(&second, &folder);
    assert_eq!(newest(&folder), Some(4));
}

#[tokio::test]
async fn a_run_that_has_not_resumed_from_a_used_folder_leaves_it_as_it_is() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = used(temporary.path()).await;
    let before = names(temporary.path());
    let at_start = World::new(2, None, build).merged();
    for (size, steps, saved) in [(2, 0, None), (2, 1, None), (3, 6, None), (2, 9, Some(&at_start))]
    {
        let mut afresh = World::new(size, saved, build);
        afresh.steps(steps).await;
        // After a resume, another rank cannot tell these steps from those of ranks that are ahead of it.
        for rank in &afresh.ranks[..if saved.is_some() { 1 } else { size }] {
            assert_says(rank.save_to(&folder).unwrap_err(), &["up to step 6", "another folder"]);
        }
    }
    assert_eq!((names(temporary.path()), newest(&folder)), (before, Some(6)));
}

#[tokio::test]
async fn a_rank_that_starts_late_is_not_taken_for_another_run() {
    let temporary = tempfile::tempdir().unwrap();
    let folder = CheckpointFolder::new(temporary.path()).keep(1);
    let mut first = World::new(2, None, build);
    first.step().await;
    save_all(&first, &folder);
    let mut second = World::new(2, folder.load().unwrap().as_ref(), build);
    // Rank 1 was ahead when the first run was killed, and now rank 0 is.
    for (rank, steps) in [(&mut first.ranks[1], 3), (&mut second.ranks[0], 5)] {
        for _ in 0..steps {
            rank.try_next().await.unwrap();
            rank.save_to(&folder).unwrap();
        }
    }
    for step in 2..=6 {
        second.ranks[1].try_next().await.unwrap();
        second.ranks[1].save_to(&folder).unwrap();
        assert_eq!(newest(&folder), Some(step.max(4)));
    }
}
