//! New weights and widths at a resume, with the place where each must begin worked out by hand.

use batchline::ErrorKind;
use batchline::prelude::*;

use crate::common::{all, assert_says, checkpoint_after, failure, outcomes, stored};
use crate::support::{
    Item, assert_bad_setup, assert_refused, indices, letters, next_n, sorted, spelled,
};

const NEW: [(&str, u32); 2] = [("a", 1), ("b", 4)];

fn two(stop: Stop) -> Mix<Item> {
    Mix::new(stop).source("a", 1, letters('a', 90)).source("b", 1, letters('b', 90))
}

fn printed(checkpoint: &Checkpoint) -> Vec<String> {
    checkpoint.changes().map(ToString::to_string).collect()
}

/// Checks that a change after each number of items is a phase at the draw that `reach` gives for that number.
async fn assert_begins_at<T>(
    after: impl Fn(Pipeline<Item>) -> Pipeline<T>,
    reach: impl Fn(usize) -> usize,
) where
    T: std::fmt::Debug + PartialEq + Send + 'static,
{
    for how in [std::convert::identity, Mix::random] {
        let mix = || how(two(Stop::Never));
        for at in 1..20 {
            let expected = all(after(mix().phase(reach(at) as u64, NEW).build()).take(60)).await;
            let saved = checkpoint_after(after(mix().build()).take(60), at).await;
            let changed = || after(mix().change_weights(NEW).build()).take(60);
            assert_eq!(all(changed().resume(saved.clone())).await, expected[at..], "after {at}");
            // A later resume neither makes the change again nor moves it.
            let later = checkpoint_after(changed().resume(saved), at % 3).await;
            assert_eq!(all(changed().resume(later.clone())).await, expected[at + at % 3..]);
            assert_eq!(all(changed().replay(later)).await, expected, "replayed, after {at}");
        }
    }
}

#[tokio::test]
async fn weights_begin_with_the_next_item_however_far_the_stages_have_read_ahead() {
    assert_begins_at(|mix| mix.par_map(2, |item| item).prefetch(50), |at| at).await;
    assert_begins_at(|mix| mix.batch(3), |at| 3 * at).await;
}

#[tokio::test]
async fn weights_begin_just_beyond_the_open_windows() {
    assert_begins_at(|mix| mix.shuffle(8), |at| at.next_multiple_of(8)).await;
    let twice = |at: usize| at.next_multiple_of(5).next_multiple_of(8);
    assert_begins_at(|mix| mix.shuffle(8).shuffle(5), twice).await;
    assert_begins_at(|mix| mix.flat_map(|item| [item; 3]), |at| at.div_ceil(3)).await;
}

#[tokio::test]
async fn weights_begin_just_beyond_the_inputs_that_a_stage_holds() {
    let rows = |mix: Pipeline<Item>| mix.map(|item| vec![item; 4]).pack(Packing::concat(3));
    assert_begins_at(rows, |at| (3 * at).div_ceil(4)).await;
}

#[tokio::test]
async fn weights_begin_in_each_lane() {
    let steps = |mix: Pipeline<Item>| mix.shuffle(5).distribute(GlobalBatch::new(6).lanes(3));
    assert_begins_at(steps, |at| 3 * (2 * at).next_multiple_of(5)).await;
    assert_begins_at(|mix| mix.lanes(3), |at| at).await;
}

#[tokio::test]
async fn a_bad_record_in_an_open_window_keeps_its_place() {
    let torn = || letters('a', 9).try_map(|item| if item.1 == 2 { Err("torn") } else { Ok(item) });
    let mix = || Mix::new(Stop::AllEnd).source("a", 1, torn()).source("b", 0, letters('b', 2));
    let before = outcomes(mix().build().shuffle(3)).await;
    let saved = checkpoint_after(mix().build().shuffle(3), 1).await;
    let rest = outcomes(mix().change_weights([("b", 1)]).build().shuffle(3).resume(saved)).await;
    assert_eq!(rest[..2], before[1..3]);
    // The draw that met the bad record is finished with the old weights.
    let after = sorted(rest[2..].iter().cloned().map(Result::unwrap).collect());
    assert_eq!(after, [('a', 3), ('b', 0), ('b', 1)]);
}

#[tokio::test]
async fn a_change_holds_until_the_next_phase_and_through_later_passes() {
    let mix = || two(Stop::Never).phase(8, [("a", 1)]);
    let saved = checkpoint_after(mix().build(), 4).await;
    let mut resumed = mix().change_weights([("b", 1)]).build().resume(saved);
    assert_eq!(spelled(&next_n(&mut resumed, 7).await), "bbbbaaa");

    let short = || {
        Mix::new(Stop::FirstEnds).source("a", 1, letters('a', 3)).source("b", 1, letters('b', 3))
    };
    let saved = checkpoint_after(short().build().epochs(3), 8).await;
    let changed = short().change_weights([("b", 1)]).build().epochs(3);
    let later = checkpoint_after(changed.fresh().resume(saved.clone()), 4).await;
    assert_eq!(spelled(&all(changed.fresh().resume(saved)).await), "bbbbb");
    assert_eq!(spelled(&all(changed.replay(later)).await), "ababababbbbbb");
}

#[tokio::test]
async fn a_loop_over_epochs_has_the_change_from_its_checkpoint_on() {
    let short = || {
        Mix::new(Stop::FirstEnds).source("a", 1, letters('a', 2)).source("b", 1, letters('b', 2))
    };
    let saved = checkpoint_after(short().build().epoch(1), 2).await;
    let changed = short().change_weights([("b", 1)]).build();
    let resumed = changed.fresh().resume(saved);
    let later = checkpoint_after(resumed.epoch(2), 1).await;
    assert_eq!(printed(&later), ["epoch 1, step 2, stage \"mix\": weights b 1"]);
    let replayed = changed.replay(later);
    for (epoch, rest, whole) in [(0, "", "abab"), (1, "b", "abb"), (2, "bb", "bb")] {
        assert_eq!(spelled(&all(resumed.epoch(epoch)).await), rest);
        assert_eq!(spelled(&all(replayed.epoch(epoch)).await), whole);
    }
}

#[tokio::test]
async fn a_mix_that_was_seen_to_end_stays_ended_and_a_longer_take_goes_on() {
    let mix =
        || Mix::new(Stop::AllEnd).source("a", 1, letters('a', 6)).source("b", 0, letters('b', 6));
    let build = |mix: Mix<Item>| mix.build().filter(|item| item.1 < 3).shuffle(8);
    let saved = checkpoint_after(build(mix()), 1).await;
    let rest = all(build(mix().change_weights([("a", 2)])).resume(saved)).await;
    assert_eq!(rest, all(build(mix())).await[1..]);

    let mut first = mix().build().take(3).batch(2);
    while first.next().await.is_some() {}
    let longer = mix().change_weights([("b", 1)]).build().take(5).batch(2);
    assert_eq!(all(longer.resume(first.checkpoint().unwrap())).await, [[('b', 0), ('b', 1)]]);
}

#[tokio::test]
async fn a_source_can_be_retired_and_then_taken_out_of_the_program() {
    let only_b = |mix: Mix<Item>| {
        mix.source("b", 1, letters('b', 90)).change_weights([("b", 1)]).build().shuffle(8)
    };
    let kept = || only_b(Mix::new(Stop::AllEnd).source("a", 1, letters('a', 90)));
    let gone = || only_b(Mix::new(Stop::AllEnd).retired_source("a", 1));
    let mut first = two(Stop::AllEnd).build().shuffle(8);
    let mut seen = next_n(&mut first, 10).await;
    let saved = stored(&first.checkpoint().unwrap());
    assert_refused(gone().resume(saved.clone()), ErrorKind::Setup, &["\"a\" is still drawn from"])
        .await;

    let mut second = kept().resume(saved);
    seen.extend(next_n(&mut second, 6).await);
    let mut third = gone().resume(stored(&second.checkpoint().unwrap()));
    seen.extend(next_n(&mut third, 3).await);
    seen.extend(all(gone().resume(stored(&third.checkpoint().unwrap()))).await);
    assert_eq!(sorted(indices(&seen, 'a')), Vec::from_iter(0..8));
    assert_eq!(sorted(indices(&seen, 'b')), Vec::from_iter(0..90));
}

#[tokio::test]
async fn a_change_that_was_not_asked_for_is_refused() {
    let saved = checkpoint_after(two(Stop::Never).build(), 5).await;
    let saved =
        checkpoint_after(two(Stop::Never).change_weights(NEW).build().resume(saved), 5).await;
    let typo =
        Mix::new(Stop::Never).source("a", 1, letters('a', 90)).source("b", 10, letters('b', 90));
    for (mix, cause) in [
        (two(Stop::Never), "has had the change \"weights a 1, b 4\""),
        (two(Stop::Never).change_weights([("a", 1), ("b", 40)]), "has had the change"),
        (typo.change_weights(NEW), "not those that the checkpoint saw"),
    ] {
        assert_refused(mix.build().resume(saved.clone()), ErrorKind::Checkpoint, &[cause]).await;
    }
    let rows = |packing| letters('a', 9).map(|item| vec![item; 3]).pack(packing);
    let saved = checkpoint_after(rows(Packing::concat(2)), 1).await;
    assert_refused(rows(Packing::concat(4)).resume(saved), ErrorKind::Checkpoint, &["width=2"])
        .await;

    assert_bad_setup(
        two(Stop::Never).change_weights([("c", 1)]).build(),
        &["change_weights", "no source \"c\""],
    )
    .await;
    assert_bad_setup(rows(Packing::concat(2).change_width(0)), &["width"]).await;
    assert_bad_setup(Mix::<Item>::new(Stop::Never).retired_source("a", 1).build(), &["retired"])
        .await;
}

#[tokio::test]
async fn an_input_of_a_zip_cannot_change_in_lanes() {
    let pairs = |mix: Mix<Item>| mix.build().zip(letters('c', 50)).lanes(2);
    let saved = checkpoint_after(pairs(two(Stop::Never)), 3).await;
    let resumed = pairs(two(Stop::Never).change_weights(NEW)).resume(saved);
    assert_refused(resumed, ErrorKind::Checkpoint, &["`zip`"]).await;
}

/// Documents of these lengths, whose tokens count up from 0.
fn documents(lengths: &[u32]) -> Pipeline<Vec<u32>> {
    let mut tokens = 0..;
    Pipeline::from_vec(
        lengths.iter().map(|&len| tokens.by_ref().take(len as usize).collect()).collect(),
    )
}

#[tokio::test]
async fn concatenated_rows_are_wider_from_the_next_row_on() {
    let (lengths, tokens) = ([2, 11, 1, 4, 9, 3], Vec::from_iter(0..30));
    for at in 0..10 {
        let saved = checkpoint_after(documents(&lengths).pack(Packing::concat(3)), at).await;
        let wider = documents(&lengths)
            .pack(Packing::concat(3).change_width(7))
            .map(|row| row.ids().to_vec());
        let expected = Vec::from_iter(tokens[..3 * at].chunks(3).chain(tokens[3 * at..].chunks(7)));
        assert_eq!(all(wider.fresh().resume(saved.clone())).await, expected[at..]);
        let later = checkpoint_after(wider.fresh().resume(saved), 1).await;
        assert_eq!(all(wider.fresh().resume(later.clone())).await, expected[at + 1..]);
        assert_eq!(all(wider.replay(later)).await, expected);
    }
}

#[tokio::test]
async fn a_document_that_was_cut_keeps_the_limit_that_it_was_taken_with() {
    let rows =
        |packing: Packing| documents(&[2, 5, 5, 6, 6]).pack(packing.overflow(Overflow::Truncate));
    let saved = checkpoint_after(rows(Packing::concat(3)), 1).await;
    let mut second = rows(Packing::concat(3).change_width(4)).resume(saved);
    assert_eq!(next_n(&mut second, 1).await[0].ids(), [3, 4, 7, 8]);
    let third = rows(Packing::concat(3).change_width(4).change_width(6));
    let rest =
        all(third.map(|row| row.ids().to_vec()).resume(stored(&second.checkpoint().unwrap())))
            .await;
    assert_eq!(rest, [&[9, 10, 12, 13, 14, 15][..], &[16, 17, 18, 19, 20, 21], &[22, 23]]);
}

#[tokio::test]
async fn best_fit_rows_are_wider_from_the_next_pool_on() {
    for at in 1..8 {
        let saved = checkpoint_after(documents(&[2; 12]).pack(Packing::best_fit(2, 4)), at).await;
        let wider = documents(&[2; 12]).pack(Packing::best_fit(2, 4).change_width(4)).resume(saved);
        let widths = all(wider.map(|row| (row.width(), row.ids().len()))).await;
        let old = at.next_multiple_of(4);
        assert_eq!(widths, [vec![(2, 2); old - at], vec![(4, 4); (12 - old) / 2]].concat());
    }
}

#[tokio::test]
async fn a_packer_after_the_split_changes_at_each_rank_s_own_place() {
    let rows = |packing, rank| {
        let own = documents(&[4; 8]).lanes(Lanes::uneven(2)).pack(packing);
        own.map(|row| row.ids().len()).replica(Replica::new(rank, 2).unwrap())
    };
    let mut later = Vec::new();
    for (rank, at) in [(0, 2), (1, 2)] {
        let saved = checkpoint_after(rows(Packing::concat(2), rank), at).await;
        later.push(
            checkpoint_after(rows(Packing::concat(2).change_width(6), rank).resume(saved), 1).await,
        );
    }
    let one = rows(Packing::concat(2).change_width(6), 0).replay(later[0].clone());
    assert_refused(one, ErrorKind::Checkpoint, &["cannot replay", "rank 1 is missing"]).await;
    let later = Checkpoint::merge(later).unwrap();
    for rank in 0..2 {
        assert_eq!(
            all(rows(Packing::concat(2).change_width(6), rank).replay(later.clone())).await,
            [2, 2, 6, 6]
        );
    }
}

#[tokio::test]
async fn the_global_batch_and_skipped_steps_are_printed_and_replayed() {
    let steps = |batch: GlobalBatch| {
        sampler::sequential(20).distribute(batch).map(|step| (step.number(), step.into_samples()))
    };
    let first = checkpoint_after(steps(GlobalBatch::new(2)), 2).await;
    assert_eq!(printed(&first), [""; 0]);
    // Step 1 was delivered before the range was added.
    let second =
        checkpoint_after(steps(GlobalBatch::new(2).skip_steps(1..4)).resume(first.clone()), 1)
            .await;
    let last = steps(GlobalBatch::new(5).skip_steps(1..4));
    let later = checkpoint_after(last.fresh().resume(second), 1).await;
    assert_eq!(
        printed(&later),
        [
            "epoch 0, step 2, stage \"distribute\": skip steps 1..4",
            "epoch 0, step 5, stage \"distribute\": a global batch of 5"
        ]
    );
    let expected = [(0, 0..2), (1, 2..4), (4, 8..10), (5, 10..15), (6, 15..20)]
        .map(|(at, all)| (at, Vec::from_iter(all)));
    let replayed = last.replay(later);
    assert_eq!(all(replayed.fresh()).await, expected);
    assert_eq!(all(replayed.fresh().resume(first)).await, expected[2..]);
    let records = replayed.records_of_step(5).await.unwrap();
    assert_eq!(Vec::from_iter(records.iter().map(|origin| origin.record())), [10, 11, 12, 13, 14]);
}

#[tokio::test]
async fn a_rank_whose_lane_has_ended_waits_in_a_replay_for_slots_in_another() {
    // The first lane has only the 0. Rank 2 of 5 has slots in the second lane at a batch of 14, and not of 6.
    let steps = |batch| {
        let numbers = sampler::sequential(30).filter(|n| n % 2 == 1 || *n == 0);
        numbers.distribute(GlobalBatch::new(batch).lanes(2).uneven()).map(Step::into_samples)
    };
    let saved = checkpoint_after(steps(6), 2).await;
    let later = checkpoint_after(steps(14).resume(saved), 1).await;
    let mut seen = Vec::new();
    for rank in 0..5 {
        seen.extend(
            all(steps(14).replay(later.clone()).replica(Replica::new(rank, 5).unwrap()))
                .await
                .concat(),
        );
    }
    assert_eq!(sorted(seen), Vec::from_iter([0].into_iter().chain((1..30).step_by(2))));
}

#[tokio::test]
async fn checkpoints_that_have_parted_are_neither_replayed_nor_merged() {
    let changed = || two(Stop::Never).change_weights(NEW).build();
    let saved = checkpoint_after(two(Stop::Never).build(), 4).await;
    let later = checkpoint_after(changed().resume(saved.clone()), 9).await;
    let unchanged = checkpoint_after(two(Stop::Never).build(), 6).await;
    for later in [later, checkpoint_after(changed(), 9).await] {
        assert_says(
            failure(changed().resume(unchanged.clone()).replay(later)).await,
            &["not from one run"],
        );
    }

    let other = checkpoint_after(changed().resume(saved.clone()), 0).await;
    assert_says(Checkpoint::merge([saved, other]).unwrap_err(), &["different changes"]);
}

/// The first of two lanes has one item of `a`, and the second has nine.
fn lopsided() -> Pipeline<Item> {
    letters('a', 18).filter(|item| item.1 % 2 == 1 || item.1 == 0)
}

#[tokio::test]
async fn a_source_is_not_added_where_a_lane_would_never_read_its_share() {
    let mix = || Mix::new(Stop::AllEnd).source("a", 1, lopsided());
    let added = || mix().source("b", 0, letters('b', 6)).change_weights(NEW);
    for window in [1, 4] {
        let steps = |mix: Mix<Item>, epochs| {
            let items = mix.build().epochs(epochs).shuffle(window);
            items.distribute(GlobalBatch::new(2).lanes(2)).map(Step::into_samples)
        };
        let saved = checkpoint_after(steps(mix(), 1), 2).await;
        let causes = ["lane 0", "source \"b\"", "earlier checkpoint"];
        assert_refused(steps(added(), 1).resume(saved.clone()), ErrorKind::Checkpoint, &causes)
            .await;
        let rest = all(steps(mix().change_weights([("a", 3)]), 1).resume(saved.clone())).await;
        assert_eq!(rest.len(), 7);
        let next = all(steps(added(), 1).resume(saved).epoch(1)).await.concat();
        assert_eq!(sorted(indices(&next, 'b')), Vec::from_iter(0..6));
    }
    // A rank that has ended by itself does not know that the others go on.
    let first = |mix: Mix<Item>| {
        mix.build().distribute(GlobalBatch::new(2).uneven()).replica(Replica::new(0, 2).unwrap())
    };
    let mut ended = first(mix());
    while ended.next().await.is_some() {}
    let resumed = first(added()).resume(ended.checkpoint().unwrap());
    assert_refused(resumed, ErrorKind::Checkpoint, &["lane 0"]).await;

    // A further pass reads every share.
    let steps = |mix: Mix<Item>| {
        mix.build()
            .shuffle(4)
            .epochs(2)
            .distribute(GlobalBatch::new(2).lanes(2))
            .map(Step::into_samples)
    };
    let saved = checkpoint_after(steps(mix()), 1).await;
    let mut seen = sorted(indices(&all(steps(added()).resume(saved)).await.concat(), 'b'));
    seen.dedup();
    assert_eq!(seen, Vec::from_iter(0..6));
}

#[tokio::test]
async fn the_last_source_of_a_lane_that_has_ended_can_be_retired() {
    let steps = |mix: Mix<Item>, is_changed| {
        let mix = mix.source("b", 1, letters('b', 40).filter(|item| item.1 % 2 == 1));
        let mix = if is_changed { mix.change_weights([("b", 1)]) } else { mix };
        mix.build().shuffle(4).distribute(GlobalBatch::new(2).lanes(2)).map(Step::into_samples)
    };
    let kept = |is_changed| steps(Mix::new(Stop::AllEnd).source("a", 1, lopsided()), is_changed);
    let gone = || steps(Mix::new(Stop::AllEnd).retired_source("a", 1), true);
    let saved = checkpoint_after(kept(false), 4).await;
    let expected = all(kept(true).resume(saved.clone())).await;
    assert_eq!(expected.len(), 18);
    assert_eq!(all(gone().resume(saved.clone())).await, expected);
    let later = checkpoint_after(gone().resume(saved), 3).await;
    assert_eq!(all(gone().resume(later.clone())).await, expected[3..]);
    assert_says(failure(gone().replay(later)).await, &["\"a\" is still drawn from"]);
}
