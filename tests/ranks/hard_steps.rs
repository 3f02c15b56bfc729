//! Steps of `distribute` in which ramps, skipped steps, bad records and the ends of lanes meet.

use batchline::ThreadVote;
use batchline::prelude::*;
use futures::future::join_all;

use crate::common::{assert_says, failure, outcomes};
use crate::support::{World, on, whole_step};

fn numbers(len: u32) -> Pipeline<u32> {
    Pipeline::from_vec(Vec::from_iter(0..len))
}

/// The numbers, of which these are bad records.
fn with_bad(len: u32, bad: &'static [u32]) -> Pipeline<u32> {
    numbers(len).try_map(|n| if bad.contains(&n) { Err(format!("{n} is bad")) } else { Ok(n) })
}

#[tokio::test]
async fn a_ramp_can_give_data_to_a_rank_that_had_ended() {
    let build = |batch| {
        numbers(40).filter(|n| n % 4 == 1).distribute(GlobalBatch::new(batch).lanes(4).uneven())
    };
    let mut world = World::new(3, None, || build(4));
    assert_eq!(whole_step(&mut world).await, [1]);
    // The first rank's slots now reach into the second lane, which is the only one with data.
    let mut wider = World::new(3, Some(&world.merged()), || build(12));
    assert_eq!(whole_step(&mut wider).await, [5, 9, 13]);
    assert_eq!(whole_step(&mut World::new(1, Some(&wider.merged()), || build(4))).await, [17]);
}

#[tokio::test]
async fn a_resize_after_one_lanes_bad_record_still_reports_anothers() {
    let build = || with_bad(4, &[0, 1]).distribute(GlobalBatch::new(2).lanes(2));
    let mut alone = build();
    assert_says(alone.next().await.unwrap().unwrap_err(), &["0 is bad"]);
    let second = outcomes(on(build(), 1, 2).resume(alone.checkpoint().unwrap())).await;
    assert_says(second[0].as_ref().unwrap_err(), &["1 is bad"]);
}

/// Two lanes of unknown length: the even numbers below 8,000, and 1, 3 and 5.
fn lopsided(batch: GlobalBatch) -> Pipeline<Step<u32>> {
    numbers(8000).filter(|n| n % 2 == 0 || *n < 6).distribute(batch.lanes(2))
}

/// What each rank gets from a vote on truth values.
async fn by_vote<T: Send + 'static>(world: &mut World<T>) -> Vec<Option<batchline::Result<T>>> {
    let ranks = ThreadVote::ranks(world.ranks.len()).into_iter().zip(&mut world.ranks);
    join_all(ranks.map(async |(vote, rank)| {
        let vote = tokio::sync::Mutex::new(vote);
        let all = async |mine: bool| {
            let mut against = [u64::from(!mine)];
            vote.lock().await.sum_async(&mut against).await.unwrap();
            against == [0]
        };
        rank.next_by_vote(all).await
    }))
    .await
}

/// The number that each rank gives the next step, and all its samples.
async fn voted_step(world: &mut World<Step<u32>>) -> (Vec<u64>, Vec<u32>) {
    let steps = Vec::from_iter(by_vote(world).await.into_iter().map(|step| step.unwrap().unwrap()));
    (
        steps.iter().map(Step::number).collect(),
        steps.into_iter().flat_map(Step::into_samples).collect(),
    )
}

#[tokio::test]
async fn the_skipped_steps_in_which_a_lane_ends_stay_skipped_after_a_resize() {
    let batch = || GlobalBatch::new(2);
    let builds: [&dyn Fn() -> _; 2] =
        [&|| lopsided(batch().skip_steps(0..4)), &|| lopsided(batch()).skip(4)];
    for build in builds {
        let mut world = World::new(2, None, build);
        assert_eq!(voted_step(&mut world).await.1, [8]);
        let mut alone = World::new(1, Some(&world.merged()), build);
        assert_eq!(whole_step(&mut alone).await, [10]);
    }

    let build = || lopsided(batch().skip_steps(1..4).uneven());
    let mut world = World::new(2, None, build);
    assert_eq!([whole_step(&mut world).await, whole_step(&mut world).await], [vec![0, 1], vec![8]]);
    assert_eq!(whole_step(&mut World::new(1, Some(&world.merged()), build)).await, [10]);
}

#[tokio::test]
async fn the_skipped_steps_in_which_a_lane_ends_stay_skipped_after_a_ramp() {
    let build = |batch| lopsided(GlobalBatch::new(batch).skip_steps(0..1));
    let mut world = World::new(2, None, || build(6));
    assert_eq!(voted_step(&mut world).await, (vec![1, 1], vec![6, 8, 10]));
    let mut narrower = World::new(2, Some(&world.merged()), || build(2));
    assert_eq!(voted_step(&mut narrower).await, (vec![2, 2], vec![12]));

    let own = on(build(2), 1, 2).resume(world.checkpoints().remove(1));
    assert_says(own.checkpoint().unwrap_err(), &["rank 0 is missing"]);
    let summed = |batch| build(batch).scan(0, |sum, step| *sum += step.real());
    let mut world = World::new(2, None, || summed(6));
    by_vote(&mut world).await;
    let own = on(summed(2), 1, 2).resume(world.merged());
    assert_says(own.checkpoint().unwrap_err(), &["another global batch", "scan"]);
}

#[tokio::test]
async fn fillers_keep_the_steps_numbers_over_long_skips_and_resumes() {
    let build = || lopsided(GlobalBatch::new(2).skip_steps(0..3).skip_steps(4..3000));
    let mut world = World::new(2, None, build);
    assert_eq!(voted_step(&mut world).await, (vec![3, 3], vec![6]));
    assert_eq!(voted_step(&mut world).await, (vec![3000, 3000], vec![6000]));
    let mut resumed = World::new(2, Some(&world.merged()), build);
    assert_eq!(voted_step(&mut resumed).await, (vec![3001, 3001], vec![6002]));
}

#[tokio::test]
async fn a_vote_on_truth_values_carries_a_failure_also_where_the_end_is_known() {
    let fail = |n| if n == 1 { Err(batchline::Error::fatal("the disk is gone")) } else { Ok(n) };
    let mut world = World::new(2, None, || numbers(8).try_map(fail).distribute(2));
    let mut errors = by_vote(&mut world).await.into_iter().map(|last| last.unwrap().unwrap_err());
    assert_says(errors.next().unwrap(), &["rank 1 has failed"]);
    assert_says(errors.next().unwrap(), &["the disk is gone"]);
}

#[tokio::test]
async fn a_batch_of_steps_has_no_slot_for_a_bad_record() {
    let fail = |n| if n == 4 { Err("4 fails") } else { Ok(n) };
    let build = || with_bad(12, &[1, 11]).distribute(2).try_par_map_each(1, fail).batch(3);
    let mut world = World::new(2, None, build);
    let numbers = |batches: Vec<Vec<Step<u32>>>| {
        Vec::from_iter(batches.iter().map(|steps| Vec::from_iter(steps.iter().map(Step::number))))
    };
    assert_eq!(numbers(world.step().await), [[0, 1, 2]; 2]);
    let mut alone = World::new(1, Some(&world.merged()), build);
    assert_eq!(numbers(world.rest().await), [[3, 4, 5]; 2]);
    assert_eq!(world.bad.len(), 3);
    let rest = alone.rest().await.concat().into_iter().flat_map(Step::into_samples);
    assert_eq!(Vec::from_iter(rest), [6, 9, 8, 10]);

    let last_is_bad = outcomes(with_bad(3, &[2]).distribute(1).batch(2)).await;
    assert_says(last_is_bad[1].as_ref().unwrap_err(), &["2 is bad"]);
}

#[tokio::test]
async fn a_known_length_holds_the_longest_lane_of_later_passes() {
    // Passes 5 to 9 give the only item to the first lane three times.
    let build = || numbers(1).epochs(5).distribute(3).epoch(1);
    assert_eq!(on(build(), 0, 3).len(), Some(3));
    let steps = World::new(3, None, build).rest().await;
    assert_eq!(Vec::from_iter(steps.iter().map(Step::real)), [1, 1, 1, 1, 0, 0, 1, 0, 0]);
}

#[tokio::test]
async fn a_length_that_bad_records_can_exceed_is_not_known() {
    let pairs = || with_bad(8, &[0, 4]).batch(2);
    assert_eq!(World::new(2, None, || pairs().distribute(2)).rest().await.len(), 4);
    assert_says(failure(on(pairs().batch(2).distribute(2), 0, 2)).await, &["next_voted"]);
}

#[tokio::test]
async fn a_bad_record_after_a_skipped_step_leaves_its_rank_in_step_with_the_others() {
    let build = || with_bad(10, &[4]).distribute(GlobalBatch::new(2).skip_steps(1..2));
    let mut world = World::new(2, None, build);
    assert_eq!(whole_step(&mut world).await, [0, 1]);
    assert_says(world.ranks[0].next().await.unwrap().unwrap_err(), &["4 is bad"]);
    assert_eq!(whole_step(&mut World::new(1, Some(&world.merged()), build)).await, [6, 5]);
}

#[tokio::test]
async fn a_rank_whose_every_sample_fails_is_filled_with_anothers_though_the_data_has_no_end() {
    let fail = |n| if n == 1 { Err("1 fails") } else { Ok(n) };
    let build = || sampler::sequential(2).repeat().distribute(2).try_par_map_each(1, fail);
    let second = World::new(2, None, build).step().await.remove(1);
    assert_eq!((second.real(), second.rows()), (0, &[0][..]));
}
