//! The checkpoint folder.

use std::fs;
use std::path::Path;

use batchline::prelude::*;

use crate::common::assert_says;
use crate::support::{World, sorted, whole_step};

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
    assert_says(build().save_to(&CheckpointFolder::new(file)).unwrap_err(), &["cannot make"]);
}
