//! `explain` tells the plan that will run.

use batchline::prelude::*;

use crate::common::assert_says;

#[test]
fn it_shows_the_rewrites_the_buffers_and_the_split() {
    let batches = jsonl::<String>("none/*.jsonl")
        .shuffle(5000)
        .repeat()
        .par_map(Auto, |text| text.len())
        .lanes(8)
        .batch(32)
        .prefetch(4)
        .cpu_budget(3)
        .replica(Replica::new(1, 2).unwrap());
    let expected = "\
 1. jsonl          shuffles its files, because a shuffle follows; runs in 4 lanes on this rank
 2. shuffle(5000)  holds 5000 items, which a worker arranges; runs in 4 lanes on this rank
 3. repeat         runs on the task that polls it; runs in 4 lanes on this rank
 4. parse          is moved into the workers of the next stage; runs in 4 lanes on this rank
 5. par_map        workers: Auto; items in flight: Auto; runs in 4 lanes on this rank
 6. lanes(8)       runs each lane on a task; splits the data among the ranks, which end at one step
 7. batch(32)      runs on the task that polls it
 8. prefetch       holds up to 4 items
Workers: up to 3 at once, over all stages.
Ranks: this is rank 1 of 2.
Checkpoints: those of all ranks, merged, resume on any number of ranks that divides 8.";
    assert_eq!(batches.explain().trim(), expected);
}

#[test]
fn it_tells_what_a_checkpoint_can_resume_on() {
    let numbers = || sampler::random(100).replica(Replica::new(0, 1).unwrap());
    assert_says(numbers().replicated().explain(), &["on any rank"]);
    assert_says(numbers().explain(), &["on one rank", "a queue at the end"]);
    assert_says(
        numbers().batch(12).shard(Tail::Drop).explain(),
        &["that of any rank", "divides 12"],
    );
    assert_says(
        numbers().deal(Tail::Drop).shuffle(4).explain(),
        &["only from its own", "\"shuffle\""],
    );
    assert_says(
        numbers().par_map_unordered(2, |n| n).explain(),
        &["there are none", "par_map_unordered", "workers: 2"],
    );
}

#[test]
fn it_tells_what_is_wrong_and_keeps_names_as_text() {
    let text =
        sampler::sequential(3).zip(sampler::sequential(3)).batch(0).named("a\x1b[2J").explain();
    assert_says(&text, &["It will not run", "batch size", "reads stages 1, 2"]);
    assert!(!text.contains('\x1b'));
}
