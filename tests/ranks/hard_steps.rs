//! Steps of `distribute` in which ramps, skipped steps, bad records and the ends of lanes meet.

use batchline::prelude::*;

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
