//! Pipelines as burn's `DataLoader`.

use std::collections::HashSet;
use std::error::Error as _;
use std::sync::Arc;

use batchline::interop::burn::{loader, tensor};
use batchline::prelude::*;
use batchline::testing::Mock;
use burn::data::dataloader::DataLoader;
use burn::data::dataloader::split::split_dataloader;
use burn::module::{Module, Param};
use burn::optim::SgdConfig;
use burn::tensor::{Device, Tensor};
use burn::train::{InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep};

use crate::common::assert_says;

type Loader<O> = Arc<dyn DataLoader<O>>;

fn plain<T: Send + 'static>(batches: Pipeline<T>) -> Loader<T> {
    loader(batches, |batches, _| batches)
}

fn pass<O>(loader: &Loader<O>) -> Vec<O> {
    loader.iter().map(Result::unwrap).collect()
}

/// What a pass says after each batch: those done, and those in all.
fn progress<O>(loader: &Loader<O>) -> Vec<(usize, usize)> {
    let mut batches = loader.iter();
    let step = || batches.next().map(|_| batches.progress());
    std::iter::from_fn(step).map(|now| (now.items_processed, now.items_total)).collect()
}

#[test]
fn each_pass_is_the_next_epoch_of_the_pipeline() {
    let build = |seed| sampler::random(30).batch(8).seed(seed);
    let epoch = |epoch| Vec::from_iter(build(5).epoch(epoch).blocking().map(Result::unwrap));
    let batches = plain(build(5));
    assert_eq!(pass(&batches), epoch(0));
    batches.iter().next().unwrap().unwrap();
    assert_eq!(pass(&batches), epoch(2));
    assert_eq!(pass(&batches.to_device(&Device::default())), epoch(3));
    let resumed = plain(build(5).epoch(7));
    assert_eq!([pass(&resumed), pass(&resumed)], [epoch(7), epoch(8)]);
    assert_eq!(HashSet::from([epoch(0), epoch(2), pass(&plain(build(6)))]).len(), 3);
}

#[test]
fn batches_go_to_the_trainers_device_on_one_thread_in_all_passes() {
    let batches = loader(sampler::sequential(3), |batches, device| {
        batches
            .to_device(device, |_, device| Ok((device.is_autodiff(), std::thread::current().id())))
    });
    assert!(!pass(&batches)[0].0);
    let moved = batches.to_device(&Device::default().autodiff()).slice(1, 3);
    let seen = Vec::from_iter((0..3).flat_map(|_| pass(&moved)));
    assert_eq!(seen, [(true, seen[0].1); 6]);
}

#[test]
fn progress_counts_batches_and_is_complete_with_the_last_and_no_sooner() {
    let known = plain(sampler::random(20).batch(8));
    assert_eq!((known.num_items(), known.iter().progress().items_total), (3, 3));
    assert_eq!(progress(&known), [(1, 3), (2, 3), (3, 3)]);
    let fewer = loader(sampler::sequential(4), |items, _| items.take(2));
    assert_eq!(progress(&fewer), [(1, 4), (2, 2)]);
    let more = loader(sampler::sequential(2), |items, _| items.epochs(2));
    assert_eq!(progress(&more), [(1, 2), (2, 3), (3, 4), (4, 4)]);
    assert_eq!(progress(&plain(sampler::sequential(0))), []);
}

#[test]
fn an_unknown_length_is_learnt_in_the_first_whole_pass_and_cannot_be_sliced() {
    let odd = plain(sampler::sequential(6).filter(|i| i % 2 == 1));
    odd.iter().next();
    assert_eq!(odd.num_items(), 0);
    assert_eq!(progress(&odd), [(1, 2), (2, 3), (3, 3)]);
    assert_eq!((odd.num_items(), progress(&odd)), (3, vec![(1, 3), (2, 3), (3, 3)]));
    for part in split_dataloader(odd, &[Device::default(), Device::default()]) {
        assert_says(part.iter().next().unwrap().unwrap_err(), &["length is not known"]);
    }
}

#[test]
fn errors_come_in_their_place_and_hold_ours() {
    let samples = Mock::new(6).bad_at(1).fail_at(3);
    let items = loader(sampler::sequential(6), move |indices, _| indices.fetch(samples.clone(), 2));
    let is_fatal = |error: burn::data::dataset::DatasetError| {
        error.source().unwrap().downcast_ref::<batchline::Error>().unwrap().is_fatal()
    };
    let items = Vec::from_iter(items.iter().map(|item| item.map_err(is_fatal)));
    assert_eq!(items, [Ok(0), Err(false), Ok(2), Err(true)]);
}

#[test]
fn slices_share_out_each_epoch_with_the_same_draws_and_fetch_only_their_own() {
    let build = |samples: Mock| {
        loader(sampler::random(50).batch(4).seed(3), move |indices, _| {
            let batches = indices.fetch(samples.clone(), 2);
            batches.par_map_seeded(2, |batch, rng| (batch, rng.next_u64()))
        })
    };
    let samples = Mock::new(50);
    let whole = build(Mock::new(50));
    let parts = split_dataloader(build(samples.clone()), &[0; 3].map(|_| Device::default()));
    assert_eq!(Vec::from_iter(parts.iter().map(|part| part.num_items())), [4, 4, 5]);
    for _epoch in 0..2 {
        let mut joined = Vec::new();
        for part in &parts {
            let (before, batches) = (samples.reads().len(), pass(part));
            let mut own = Vec::from_iter(batches.iter().flat_map(|(batch, _)| batch.clone()));
            let mut read = samples.reads().split_off(before);
            own.sort();
            read.sort();
            assert_eq!(read, own);
            joined.extend(batches);
        }
        assert_eq!(
            HashSet::<&usize>::from_iter(joined.iter().flat_map(|(batch, _)| batch)).len(),
            50
        );
        assert_eq!(joined, pass(&whole));
    }
}

#[test]
fn a_slice_draws_for_each_sample_what_the_whole_would() {
    let drawn = loader(sampler::random(12), |indices, _| {
        indices.fetch(Mock::new(12), 2).par_map_seeded(2, |sample, rng| (sample, rng.next_u64()))
    });
    let slices = [drawn.slice(2, 10).slice(3, 5), drawn.slice(10, 99), drawn.slice(5, 2)];
    let whole = pass(&drawn);
    assert_eq!(slices.each_ref().map(pass), [&whole[5..7], &whole[10..], &[]]);
    assert_eq!(slices.map(|slice| slice.num_items()), [2, 2, 0]);
}

/// Its gradient is minus the sum of a batch, so descent at a rate of 1 adds up all that it was given.
#[derive(Module, Debug)]
struct Total {
    sum: Param<Tensor<1>>,
}

impl TrainStep for Total {
    type Input = Tensor<1>;
    type Output = ();

    fn step(&self, batch: Tensor<1>) -> TrainOutput<()> {
        TrainOutput::new(self, (-self.sum.val() * batch.sum()).backward(), ())
    }
}

impl InferenceStep for Total {
    type Input = Tensor<1>;
    type Output = ();

    fn step(&self, _: Tensor<1>) {}
}

#[test]
fn burns_trainer_applies_the_gathered_gradient_of_every_sample_even_if_the_length_is_unknown() {
    for indices in [sampler::random(20), sampler::random(20).filter(|_| true)] {
        let batches = loader(indices.batch(3), |batches, device| {
            batches.to_device(device, |batch, device| Ok(tensor(batch, device)?))
        });
        let sum = Param::from_tensor(Tensor::zeros([1], &Device::default().autodiff()));
        let logs = tempfile::tempdir().unwrap();
        // Seven batches, so the last is left over when three are gathered for a step.
        let trained = SupervisedTraining::new(logs.path(), batches.clone(), batches)
            .grads_accumulation(3)
            .num_epochs(2)
            .with_application_logger(None)
            .launch(Learner::new(Total { sum }, SgdConfig::new().init(), 1.0));
        assert!(trained.error.is_none());
        assert_eq!(trained.model.sum.val().into_scalar::<f32>(), 2.0 * 190.0);
    }
}
