//! From files to mixed batches, again and again.

use std::collections::BTreeSet;

use batchline::data::Tensor;
use batchline::prelude::*;
use batchline::testing::check_pipeline;
use batchline::vision::*;
use jpeg_encoder::SamplingFactor;

use crate::common::{all, checkpoint_after};
use crate::support::*;

/// Six batches in each of two epochs. Every file is the same, so only the draws tell them apart.
fn train(workers: usize, rank: usize, world: usize) -> Pipeline<(ImageBatch, Tensor)> {
    let file = jpeg(&picture([16, 20]), 1, SamplingFactor::F_2_2);
    let files = dataset::from_vec(Vec::from_iter((0..18).map(|at| (file.clone(), at % 4))));
    let stack = Stack::<f32>::new();
    let augment = only(RandomResizedCrop::new(6))
        .then(RandomHorizontalFlip::new(0.5))
        .then(ColorJitter::new(0.4, 0.4, 0.4, 0.1))
        .then(Normalize::IMAGENET)
        .then(RandomErasing::new(0.5).noise());
    sampler::random(18)
        .batch(3)
        .deal(Tail::Drop)
        .fetch(files, workers)
        .try_par_map_each_seeded(workers, move |(file, label), rng| {
            augment.decode(&file, rng).map(|image| (image, label))
        })
        .try_par_map_seeded(workers, move |samples, rng| -> batchline::Result<_> {
            let (mut images, labels) = stack.labelled(samples)?;
            let targets = CutMix::new(1.0, 4).apply(&mut images, &labels, rng)?;
            Ok((images, targets))
        })
        .epochs(2)
        .replica(Replica::new(rank, world).unwrap())
}

#[tokio::test]
async fn batches_are_the_same_at_any_concurrency_and_after_a_resume() {
    assert_eq!(all(train(1, 0, 1)).await, all(train(5, 0, 1)).await);
    check_pipeline(train(3, 0, 1)).await.unwrap();
}

#[tokio::test]
async fn a_run_on_two_ranks_goes_on_with_the_same_batches_on_four() {
    let whole = all(train(2, 0, 1)).await;
    let saved = checkpoint_after(train(2, 1, 2), 4).await;
    for rank in 0..4 {
        assert_eq!(all(train(2, rank, 4).resume(saved.clone())).await, [whole[8 + rank].clone()]);
    }
    let share = Vec::from_iter(whole.into_iter().skip(1).step_by(3));
    assert_eq!(all(train(2, 1, 3)).await, share);
}

#[tokio::test]
async fn each_sample_epoch_and_seed_has_draws_of_its_own() {
    let batches = [all(train(2, 0, 1)).await, all(train(2, 0, 1).seed(1)).await].concat();
    let images = batches.iter().flat_map(|(images, _)| images.values().chunks(3 * 6 * 6));
    let distinct = images.map(|image| Vec::from_iter(image.iter().map(|x| x.to_bits())));
    assert_eq!(BTreeSet::from_iter(distinct).len(), 2 * 2 * 18);
}
