//! Checkpoints, also with another budget or number of ranks.

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::sampler::{MinibatchSize, ShuffleWindow, Timeline};
use batchline::testing::check_pipeline;

use crate::common::{assert_says, checkpoint_after, failure};
use crate::model::{Case, Size, on, order, steps};

#[tokio::test]
async fn a_resume_at_every_step_gives_the_rest() {
    for (case, mut rng) in Case::each(3) {
        let (size, world) = (Size::draw(&mut rng), 1 + rng.below(3));
        let checked = check_pipeline(case.open(size, rng.below(world), world)).await;
        checked.unwrap_or_else(|error| panic!("{error}: {size:?}, {case:?}"));
    }
}

#[tokio::test]
async fn seeks_passes_and_far_positions_resume_at_every_step() {
    let timeline =
        Timeline::new([3, 1, 2, 4, 2]).chunks([2, 1, 2]).shuffle(ShuffleWindow::Chunks(2));
    let pipelines = [
        timeline.clone().seek(27).minibatches(3),
        timeline.clone().seek(27).minibatches(3).epochs(2),
        timeline.clone().epoch_size(2).minibatches(3).epochs(9),
        timeline.clone().epochs(2).minibatches(3).epoch(4),
        timeline.repeat().seek((1 << 60) + 1).minibatches(3).take(12),
    ];
    for pipeline in pipelines {
        check_pipeline(on(pipeline, 1, 2)).await.unwrap();
    }
}

#[tokio::test]
async fn a_resume_may_change_the_budget_and_the_number_of_ranks_again_and_again() {
    for (case, mut rng) in Case::each(3) {
        let (model, mut position, mut saved) = (case.model().await, 0, None);
        loop {
            let (size, world) = (Size::Global(1 + rng.below(15)), [1, 2, 3, 5][rng.below(4)]);
            let global = model.steps(position, size, 0, 1);
            let count = rng.below(4).min(global.len());
            let mut checkpoints = Vec::new();
            for rank in 0..world {
                let resumed = || case.open(size, rank, world).resume(saved.clone());
                let expected = model.steps(position, size, rank, world);
                assert_eq!(steps(resumed()).await, expected, "from {position}, {case:?}");
                checkpoints.push(checkpoint_after(resumed(), count).await);
            }
            if global.is_empty() {
                break;
            }
            position = global[..count].last().map_or(position, |step| step.positions.end);
            // Any one rank's is as good as all.
            let one = checkpoints[rng.below(world)].clone();
            assert_eq!(Checkpoint::merge(checkpoints).unwrap(), one);
            saved = Some(one);
        }
    }
}

#[tokio::test]
async fn on_a_local_budget_each_rank_resumes_from_its_own_place_with_any_other() {
    for (case, _) in Case::each(1) {
        let (model, before, after) = (case.model().await, Size::Divided(7), Size::Both(12, 5));
        let mut checkpoints = Vec::new();
        for rank in 0..3 {
            checkpoints.push(checkpoint_after(case.open(before, rank, 3), 2).await);
        }
        let merged = Checkpoint::merge(checkpoints.clone()).unwrap();
        for (rank, own) in checkpoints.into_iter().enumerate() {
            let position = model.steps(0, before, rank, 3)[1].positions.end;
            for saved in [own, merged.clone()] {
                let rest = steps(case.open(after, rank, 3).resume(saved)).await;
                assert_eq!(rest, model.steps(position, after, rank, 3), "{case:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_resume_takes_the_place_of_a_seek_and_may_add_epochs() {
    let four = Timeline::new([3, 1, 2, 4]);
    let saved = checkpoint_after(four.clone().epochs(1).minibatches(4), 2).await;
    let longer = four.clone().epochs(2).seek(14).minibatches(4).resume(saved);
    assert_eq!(order(longer).await, [3, 0, 1, 2, 3]);

    let saved = checkpoint_after(four.clone().seek(23).minibatches(3), 1).await;
    assert_eq!(saved.epoch(), 2);
    assert_eq!(order(four.minibatches(3).resume(saved)).await, [3]);
}

#[tokio::test]
async fn a_checkpoint_of_another_timeline_is_refused() {
    let build = |lengths: [usize; 4], chunks: [usize; 2], window| {
        Timeline::new(lengths).chunks(chunks).shuffle(window)
    };
    let timeline = build([3, 1, 2, 4], [1, 3], ShuffleWindow::Chunks(2));
    let saved = checkpoint_after(timeline.clone().minibatches(4), 1).await;
    let others = [
        build([1, 3, 2, 4], [1, 3], ShuffleWindow::Chunks(2)).minibatches(4),
        build([3, 1, 2, 4], [3, 1], ShuffleWindow::Chunks(2)).minibatches(4),
        build([3, 1, 2, 4], [1, 3], ShuffleWindow::Chunks(1)).minibatches(4),
        build([3, 1, 2, 4], [1, 3], ShuffleWindow::Samples(2)).minibatches(4),
        Timeline::new([3, 1, 2, 4]).chunks([1, 3]).minibatches(4),
        timeline.clone().epoch_size(9).minibatches(4),
        timeline.minibatches(MinibatchSize::divided(4)),
    ];
    for other in others {
        let error = failure(other.resume(saved.clone())).await;
        assert_eq!(error.kind(), ErrorKind::Checkpoint);
        assert_says(error, &["or other data", "timeline(sequences=4"]);
    }
}

#[tokio::test]
async fn ranks_at_different_places_cannot_stand_in_for_each_other() {
    let open = |size, rank, world| on(Timeline::new([2; 30]).minibatches(size), rank, world);
    let local = MinibatchSize::divided(8);
    let saved = checkpoint_after(open(local, 0, 2), 1).await;
    let resized = failure(open(local, 0, 3).resume(saved.clone())).await;
    assert_says(resized, &["from 2 ranks", "local budget"]);
    assert_says(failure(open(local, 1, 2).resume(saved)).await, &["rank 0's", "this is rank 1"]);

    for size in [local, 8.into()] {
        let [behind, ahead] = [0, 1].map(|rank| checkpoint_after(open(size, rank, 2), rank + 1));
        let error = Checkpoint::merge([behind.await, ahead.await]).unwrap_err();
        assert_says(error, &["not from one step"]);
    }
}

#[tokio::test]
async fn a_position_outside_the_epochs_is_refused() {
    let build = |epochs| Timeline::new([3, 1, 2, 4]).epochs(epochs).minibatches(4);
    let third = checkpoint_after(build(3), 7).await;
    let later = checkpoint_after(build(2).epoch(1), 2).await;
    for (epochs, saved) in [(2, &third), (1, &third), (1, &later), (3, &later)] {
        assert_says(
            failure(build(epochs).resume(saved.clone())).await,
            &["outside this timeline's epochs"],
        );
    }
}
