//! `distribute`: the slots of a step, resumes on any number of ranks, and what it refuses.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchline::prelude::*;

use crate::common::{all, assert_says, failure, outcomes};
use crate::support::{World, numbered, on, shares, sorted, whole_step};

fn ids(len: usize) -> Pipeline<u32> {
    Pipeline::from_vec((0..len as u32).collect())
}

fn samples<T: Clone>(steps: &[Step<T>]) -> Vec<Vec<T>> {
    steps.iter().map(|step| step.samples().to_vec()).collect()
}

#[tokio::test]
async fn ranks_take_equal_runs_of_slots_that_are_laid_out_lane_by_lane() {
    let build = || ids(24).distribute(GlobalBatch::new(8).lanes(2));
    let first = World::new(3, None, build).step().await;
    assert_eq!(samples(&first), [vec![0, 2], vec![4, 6, 1], vec![3, 5, 7]]);
    for world in 1..=8 {
        let mut ranks = World::new(world, None, build);
        ranks.step().await;
        assert_eq!(whole_step(&mut ranks).await, [8, 10, 12, 14, 9, 11, 13, 15], "{world} ranks");
    }
}

#[tokio::test]
async fn where_the_ranks_divide_the_lanes_nothing_is_mapped_twice() {
    let (folder, calls) = (numbered(5, 12), Arc::new(AtomicUsize::new(0)));
    let build = || {
        let calls = calls.clone();
        let counted = jsonl::<u32>(folder.path()).inspect(move |_| _ = calls.fetch_add(1, Relaxed));
        counted.distribute(GlobalBatch::new(12).lanes(6).uneven())
    };
    let ranks = shares(3, build).await;
    assert_eq!(sorted(samples(&ranks.concat()).concat()), Vec::from_iter(0..60));
    assert_eq!(calls.load(Relaxed), 60);
}

#[tokio::test]
async fn a_known_length_needs_no_vote_and_its_tail_is_filled() {
    for (len, epochs, batch, world) in
        [(10, 1, 4, 4), (10, 3, 4, 4), (1, 2, 6, 3), (29, 5, 12, 5), (0, 1, 4, 2)]
    {
        let build = || ids(len).shuffle(3).epochs(epochs).distribute(batch);
        let (ranks, total) = (shares(world, build).await, len * epochs as usize);
        for (rank, steps) in ranks.iter().enumerate() {
            assert_eq!(steps.len(), total.div_ceil(batch));
            assert_eq!(on(build(), rank, world).len(), Some(steps.len() as u64));
            let slots = (rank + 1) * batch / world - rank * batch / world;
            assert!(steps.iter().all(|step| step.rows().len() == slots));
        }
        let expected = (0..len as u32).flat_map(|id| vec![id; epochs as usize]);
        assert_eq!(sorted(samples(&ranks.concat()).concat()), Vec::from_iter(expected));
    }
}

#[tokio::test]
async fn indices_have_one_lane_so_any_checkpoint_serves_and_a_filter_needs_no_vote() {
    let build = || sampler::sequential(13).filter(|n| n % 2 == 0).distribute(6);
    let last = Vec::from_iter(shares(3, build).await.into_iter().map(|mut steps| steps.remove(1)));
    assert_eq!(samples(&last), [vec![12], vec![], vec![]]);
    assert_eq!((last[0].rows(), last[2].rows()), (&[12, 12][..], &[8, 8][..]));
    assert!(last[0].valid().eq([true, false]) && last[2].valid().eq([false, false]));

    let mut three = World::new(3, None, build);
    three.step().await;
    let one = three.checkpoints().pop();
    assert_eq!(whole_step(&mut World::new(2, one.as_ref(), build)).await, [12]);
}

fn pretraining(folders: &[tempfile::TempDir], batch: usize) -> Pipeline<Step<PackedRow>> {
    let documents = |at: usize| {
        let kept = jsonl::<u32>(folders[at].path()).filter(|id| id % 5 != 0).shuffle(7);
        kept.par_map(Auto, move |id| vec![id + 1000 * at as u32; 1 + id as usize % 9])
    };
    let mix = Mix::new(Stop::Never).source("a", 3, documents(0)).source("b", 1, documents(1));
    mix.build().pack(Packing::best_fit(16, 10)).distribute(batch).seed(7)
}

#[tokio::test]
async fn a_packed_mix_resumes_on_any_number_of_ranks_with_the_same_steps() {
    let folders = [numbered(7, 30), numbered(2, 40)];
    let build = || pretraining(&folders, 24);
    let (mut unbroken, mut ranks) = (World::new(6, None, build), World::new(6, None, build));
    for next in [4, 5, 8, 1, 24, 6] {
        for _ in 0..3 {
            let expected = whole_step(&mut unbroken).await;
            assert_eq!((expected.len(), &expected), (24, &whole_step(&mut ranks).await));
        }
        ranks = World::new(next, Some(&ranks.merged()), build);
    }
}

#[tokio::test]
async fn a_ramp_of_the_batch_goes_on_in_each_lane_where_it_was() {
    let folders = [numbered(7, 30), numbered(2, 40)];
    // With a batch of 6, a step has the next row of each lane.
    let mut one_by_one = World::new(6, None, || pretraining(&folders, 6));
    let mut saved = None;
    for (world, batch) in [(6, 12), (4, 24), (5, 24), (8, 48), (1, 6)] {
        let mut ranks = World::new(world, saved.as_ref(), || pretraining(&folders, batch));
        for _ in 0..2 {
            let mut lanes = vec![Vec::new(); 6];
            for _ in 0..batch / 6 {
                let rows = whole_step(&mut one_by_one).await;
                lanes.iter_mut().zip(rows).for_each(|(lane, row)| lane.push(row));
            }
            assert_eq!(whole_step(&mut ranks).await, lanes.concat(), "{batch} on {world} ranks");
        }
        saved = Some(ranks.merged());
    }
    assert_says(
        failure(pretraining(&folders, 8).resume(saved)).await,
        &["6 lanes", "multiple of 6"],
    );
}

#[tokio::test]
async fn a_ramp_that_moves_a_rank_into_other_lanes_needs_all_checkpoints() {
    let build = |batch| move || ids(99).distribute(batch);
    let mut ranks = World::new(5, None, build(8));
    ranks.step().await;
    // Of 8 slots, rank 2 has one in lane 1. Of 20, it also has two in lane 2.
    let alone = on(build(20)(), 2, 5).resume(ranks.checkpoints().remove(2));
    assert_says(failure(alone).await, &["other lanes", "all ranks"]);
    let mut ramped = World::new(5, Some(&ranks.merged()), build(20));
    assert_eq!(sorted(whole_step(&mut ramped).await), Vec::from_iter(8..28));
}

#[tokio::test]
async fn a_ramp_on_data_of_known_length_ends_with_its_last_sample() {
    let mut ranks = World::new(4, None, || ids(30).distribute(4));
    let mut seen = [whole_step(&mut ranks).await, whole_step(&mut ranks).await].concat();
    let mut ranks = World::new(3, Some(&ranks.merged()), || ids(30).distribute(12));
    let rest = ranks.rest().await;
    assert_eq!(rest.len(), 2 * 3);
    seen.extend(samples(&rest).concat());
    assert_eq!(sorted(seen), Vec::from_iter(0..30));
}

#[tokio::test]
async fn a_bad_record_takes_no_slot_and_comes_once_across_resumes() {
    let build = || {
        let checked = ids(10).try_map(|id| if id % 4 == 1 { Err("bad") } else { Ok(id) });
        checked.distribute(GlobalBatch::new(4).lanes(1)).map(Step::into_samples).enumerate()
    };
    let whole = outcomes(build()).await;
    let good = Vec::from_iter(whole.iter().cloned().map(Result::ok));
    assert_eq!(good, [None, Some((0, vec![0, 2, 3, 4])), None, None, Some((1, vec![6, 7, 8]))]);
    for given in 0..=whole.len() {
        let saved = crate::common::checkpoint_after(build(), given).await;
        assert_eq!(outcomes(build().resume(saved)).await, whole[given..]);
    }
}

#[tokio::test]
async fn a_sample_that_fails_after_the_split_becomes_a_filler() {
    let build = || {
        let get = async |at| if [0, 1, 4].contains(&at) { Err("unreadable") } else { Ok(at * 10) };
        let steps = sampler::sequential(12).distribute(4).fetch(dataset::from_fn(12, get), Auto);
        steps.par_map_each(Auto, |sample| sample + 1).take(2)
    };
    let mut ranks = World::new(2, None, build);
    let steps = ranks.rest().await;
    assert_eq!(samples(&steps), [vec![], vec![21, 31], vec![51], vec![61, 71]]);
    assert_eq!((steps[0].rows(), steps[2].rows()), (&[21, 21][..], &[51, 51][..]));
    assert_eq!(ranks.bad.len(), 3);
    let stats = ranks.ranks[0].stats();
    let fetch = stats.stages().iter().find(|stage| stage.name() == "fetch").unwrap();
    assert_eq!((fetch.errors(), fetch.fillers()), (3, 3));
}

#[tokio::test]
async fn a_stage_that_no_sample_passes_or_that_fails_a_whole_step_ends_the_stream() {
    let none = sampler::sequential(3)
        .repeat()
        .distribute(2)
        .try_par_map_each(Auto, |_| Err::<u8, _>("no"));
    assert_says(failure(none).await, &["par_map_each", "no sample passes"]);
    let whole = sampler::sequential(9).distribute(2).try_map(|_| Err::<u8, _>("too wide"));
    assert_says(failure(whole.skip_errors(9)).await, &["whole step", "too wide"]);
}

#[tokio::test]
async fn a_stream_that_opens_only_once_is_filled_too() {
    let steps = Pipeline::from_stream(futures::stream::iter([5, 6, 7]));
    let steps = all(on(steps.distribute(GlobalBatch::new(2).lanes(1)), 1, 2)).await;
    assert_eq!((samples(&steps), steps[1].rows()), (vec![vec![6], vec![]], &[6][..]));
}

#[tokio::test]
async fn a_samples_draws_do_not_depend_on_its_rank() {
    let build = || {
        sampler::random(12)
            .distribute(6)
            .par_map_each_seeded(Auto, |id, rng| (id, rng.below(1 << 30)))
    };
    let alone = all(sampler::random(12).map_seeded(|id, rng| (id, rng.below(1 << 30)))).await;
    for world in [1, 4] {
        assert_eq!(samples(&World::new(world, None, build).rest().await).concat(), alone);
    }
}

#[tokio::test]
async fn fillers_have_no_weight_in_padded_and_packed_batches() {
    let documents = || Pipeline::from_vec(vec![vec![7u32, 8]]);
    let padded = shares(2, || documents().distribute(4).map(|step| step.pad(0))).await.concat();
    assert_eq!((padded[0].ids(), padded[0].mask()), (&[7, 8, 0, 0][..], &[1, 1, 0, 0][..]));
    assert_eq!((padded[1].shape(), padded[1].mask()), ([2, 2], &[0; 4][..]));
    assert_eq!((padded[0].real(), padded[0].lengths(), padded[1].real()), (1, &[2, 0][..], 0));

    let rows = documents().pack(Packing::concat(3)).distribute(2);
    let packed = all(rows.try_map(|step| PackedBatch::stack(&step, 9))).await.remove(0);
    assert_eq!(
        (packed.ids(), packed.segment_ids()),
        (&[7, 8, 9, 9, 9, 9][..], &[1, 1, 0, 0, 0, 0][..])
    );
    assert_eq!((packed.real(), packed.cumulative_lengths()), (1, &[0, 2, 3, 6][..]));
}

#[cfg(feature = "image")]
#[tokio::test]
async fn fillers_have_no_weight_in_stacked_or_mixed_images() {
    use batchline::vision::{Image, MixUp, Stack};

    let images =
        [0, 255].map(|grey| (Image::from_rgb(1, &[grey; 3]).unwrap(), usize::from(grey > 0)));
    let step = all(Pipeline::from_vec(images.into()).distribute(3)).await.remove(0);
    let (mut batch, labels) = Stack::<f32>::new().labelled_step(step).unwrap();
    assert_eq!(
        (batch.shape(), batch.real(), batch.weights()),
        ([3, 3, 1, 1], 2, vec![1.0, 1.0, 0.0])
    );
    let targets =
        MixUp::new(1.0, 2).apply(&mut batch, &labels, &mut batchline::SeededRng::new(1)).unwrap();
    let targets = targets.values::<f32>().unwrap();
    // The black image is mixed with the white one, and not with the filler, which is black too.
    assert!(targets[1] > 0.0 && (batch.values()[0] - targets[1]).abs() < 1e-6);
    assert_eq!(targets[4..], [0.0, 0.0]);
}

#[tokio::test]
async fn origins_show_which_rows_are_fillers() {
    let early = all(ids(1).with_origin().distribute(2)).await.remove(0);
    assert!(early.rows().iter().map(|(origin, _)| origin.is_filler()).eq([false, true]));
    let late = shares(2, || ids(1).distribute(2).with_origin()).await.concat();
    let shown = late.iter().map(|(origin, _)| (origin.is_filler(), origin.samples().len()));
    assert!(shown.eq([(false, 1), (true, 0)]));
}

#[tokio::test]
async fn skipped_steps_leave_the_others_as_they_were() {
    let build = |batch: GlobalBatch| move || ids(24).distribute(batch.clone());
    let mut ranks = World::new(2, None, build(4.into()));
    ranks.step().await;
    let skipping = build(GlobalBatch::new(4).skip_steps(1..3).skip_steps(2..4));
    assert_eq!(on(skipping(), 0, 2).len(), Some(3));
    let rest = World::new(4, Some(&ranks.merged()), skipping).rest().await;
    assert!(rest.iter().map(Step::number).eq([4, 4, 4, 4, 5, 5, 5, 5]));
    assert_eq!(samples(&rest).concat(), [16, 18, 17, 19, 20, 22, 21, 23]);
}

#[tokio::test]
async fn one_machine_lists_the_records_inside_the_rows_of_a_later_step() {
    let folder = numbered(3, 50);
    let build = || {
        let documents =
            jsonl::<u32>(folder.path()).shuffle(9).map(|id| vec![id; 1 + id as usize % 4]);
        documents
            .pack(Packing::best_fit(8, 10))
            .repeat()
            .distribute(6)
            .par_map_each(Auto, |row| row)
    };
    let mut ranks = World::new(3, None, build);
    ranks.steps(2).await;
    let saved = ranks.merged();
    ranks.steps(3).await;
    let rows = whole_step(&mut ranks).await;
    let documents = rows.iter().flat_map(PackedRow::segments).map(|segment| segment[0]);
    let expected = documents.map(|id| format!("{:03}.jsonl, line {}", id / 50, id % 50 + 1));

    let hunt = build().resume(saved);
    let found = hunt.records_of_step(5).await.unwrap();
    let found = found.iter().flat_map(|row| row.samples()).map(ToString::to_string);
    let found = found.map(|origin| origin.rsplit('/').next().unwrap().to_owned());
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    assert_says(hunt.records_of_step(1).await.unwrap_err(), &["before step 2", "earlier"]);
    assert_says(
        ids(4).distribute(2).records_of_step(2).await.unwrap_err(),
        &["ends before step 2"],
    );
    assert_says(ids(4).records_of_step(0).await.unwrap_err(), &["distribute"]);
}

#[tokio::test]
async fn what_could_hang_or_cannot_be_shared_is_refused_before_the_first_item() {
    async fn refused<T: Send + 'static>(pipeline: Pipeline<T>, world: usize, parts: &[&str]) {
        let first = on(pipeline, 0, world).next().await.unwrap();
        assert_says(first.err().expect("it gave an item"), parts);
    }
    let kept = || ids(9).filter(|id| id % 2 == 0);
    refused(
        kept().distribute(4),
        2,
        &["distribute", "next_voted", "repeat()", "GlobalBatch::uneven"],
    )
    .await;
    refused(ids(9).distribute(4).filter(|_| true), 2, &["filter", "move it before the split"])
        .await;
    refused(
        ids(9).deal(Tail::Drop).map(|id| vec![id]).pack(Packing::concat(2)),
        2,
        &["pack", "hang"],
    )
    .await;
    refused(ids(9).batch(2).shard(Tail::Pad).batch_by_tokens(9, Vec::len), 2, &["batch_by_tokens"])
        .await;
    refused(ids(9).distribute(2), 3, &["3 ranks", "global batch of 2"]).await;
    refused(ids(9).distribute(0), 1, &["global batch is 0"]).await;
    refused(ids(9).distribute(usize::MAX), 1, &["the most is"]).await;
    refused(ids(9).distribute(GlobalBatch::new(4).lanes(0)), 1, &["lanes is 0"]).await;
    refused(ids(9).distribute(GlobalBatch::new(4).lanes(3)), 1, &["3 lanes", "multiple of 3"])
        .await;
    refused(ids(9).deal(Tail::Drop).distribute(2), 1, &["split it once"]).await;
    let saved = on(ids(9).distribute(4), 0, 2).checkpoint().unwrap();
    refused(ids(9).distribute(GlobalBatch::new(4).lanes(4)).resume(saved), 2, &["has 2 lanes"])
        .await;

    assert_eq!(all(ids(9).distribute(4).filter(|step| step.real() == 4)).await.len(), 2);
    assert_eq!(
        all(on(kept().repeat().distribute(4).filter(|_| true).take(3), 0, 2)).await.len(),
        3
    );
}
