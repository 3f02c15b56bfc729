//! Resuming a mix, as it was and with changes.

use std::sync::{Arc, Mutex};

use batchline::prelude::*;
use batchline::{ErrorKind, SeededRng};

use crate::common::{all, checkpoint_after, outcomes, stored};
use crate::support::{
    Item, assert_refused, assert_resumes_twice, indices, letters, next_n, sorted, spelled,
};

fn add_two(mix: Mix<Item>) -> Mix<Item> {
    mix.source("a", 1, letters('a', 500)).source("b", 1, letters('b', 500))
}

fn two() -> Mix<Item> {
    add_two(Mix::new(Stop::AllEnd))
}

/// The same with a third source from `draw` on, declared last and declared first.
fn three(draw: u64, third: impl Fn() -> Pipeline<Item>) -> [Mix<Item>; 2] {
    [two().source("c", 0, third()), add_two(Mix::new(Stop::AllEnd).source("c", 0, third()))]
        .map(|mix| mix.phase(draw, [("a", 2), ("b", 1), ("c", 1)]))
}

#[tokio::test]
async fn a_new_source_starts_at_its_start_and_the_others_go_on() {
    let saved = checkpoint_after(two().build(), 100).await;
    for mix in three(100, || letters('c', 500)) {
        let items = next_n(&mut mix.build().resume(saved.clone()), 40).await;
        assert_eq!(indices(&items, 'a'), Vec::from_iter(50..70));
        assert_eq!(indices(&items, 'b'), Vec::from_iter(50..60));
        assert_eq!(indices(&items, 'c'), Vec::from_iter(0..10));
    }
}

/// Adds a source after the open window of a shuffle, which must then drain as it would have.
async fn assert_joins_under_a_shuffle(third: impl Fn() -> Pipeline<Item>) {
    for how in [std::convert::identity, Mix::random] {
        let build =
            |mix| how(mix).build().shuffle(32).map_seeded(|item, rng| (item, rng.next_u64()));
        let before = next_n(&mut build(two()), 128).await;
        let saved = checkpoint_after(build(two()), 100).await;
        for mix in three(128, &third) {
            let rest = all(build(mix).resume(saved.clone())).await;
            assert_eq!(rest[..28], before[100..]);
            let seen: Vec<Item> = before[..100].iter().chain(&rest).map(|drawn| drawn.0).collect();
            for letter in ['a', 'b', 'c'] {
                assert_eq!(sorted(indices(&seen, letter)), Vec::from_iter(0..500));
            }
        }
    }
}

#[tokio::test]
async fn a_source_can_join_under_a_shuffle_whose_window_is_open() {
    assert_joins_under_a_shuffle(|| letters('c', 500)).await;
}

#[tokio::test]
async fn a_source_that_draws_for_itself_can_join_and_changes_no_other_draws() {
    assert_joins_under_a_shuffle(|| letters('c', 500).shuffle(8)).await;
    assert_joins_under_a_shuffle(|| letters('c', 500).map_seeded(|item, _| item)).await;
    assert_joins_under_a_shuffle(|| Pipeline::interleave([letters('c', 500)])).await;
}

#[tokio::test]
async fn a_changed_past_is_refused() {
    let saved = checkpoint_after(two().build(), 100).await;
    let weighed = |first: (&str, char), second: (&str, char), weight| {
        let mix = Mix::new(Stop::AllEnd).source(first.0, weight, letters(first.1, 500));
        mix.source(second.0, 1, letters(second.1, 500))
    };
    for mix in [
        weighed(("a", 'a'), ("b", 'b'), 2),
        weighed(("b", 'b'), ("a", 'a'), 1),
        two().phase(99, [("a", 1)]),
        two().source("c", 1, letters('c', 9)),
    ] {
        let resumed = mix.build().resume(saved.clone());
        assert_refused(resumed, ErrorKind::Checkpoint, &["before draw 100", "phase"]).await;
    }
    for (mix, cause) in [(two().random(), "random"), (two().by_tokens(|_| 1), "by tokens")] {
        assert_refused(mix.build().resume(saved.clone()), ErrorKind::Checkpoint, &[cause]).await;
    }
}

#[tokio::test]
async fn a_phase_that_has_not_begun_can_be_changed() {
    let saved = checkpoint_after(two().phase(4, [("a", 1)]).build(), 4).await;
    let mut resumed = two().phase(6, [("b", 1)]).build().resume(saved);
    assert_eq!(spelled(&next_n(&mut resumed, 5).await), "abbbb");
}

#[tokio::test]
async fn a_changed_mix_under_a_shuffle_is_refused_or_loses_nothing() {
    let whole = sorted(all(two().build()).await);
    for at in [5, 32, 40, 63] {
        let mut first = two().build().shuffle(32);
        let before = next_n(&mut first, at).await;
        let saved = stored(&first.checkpoint().unwrap());
        for draw in [1, 20, 32, 50, 64, 70] {
            let changed = two().phase(draw, [("a", 9), ("b", 1)]).build().shuffle(32);
            let resumed = changed.resume(saved.clone());
            if (draw as usize) < at.next_multiple_of(32) {
                assert_refused(resumed, ErrorKind::Checkpoint, &["the checkpoint saw"]).await;
            } else {
                assert_eq!(sorted([before.clone(), all(resumed).await].concat()), whole);
            }
        }
    }
}

#[tokio::test]
async fn a_removed_or_changed_source_is_refused_by_name() {
    let saved = checkpoint_after(two().build(), 10).await;
    let only_a = || Mix::new(Stop::AllEnd).source("a", 1, letters('a', 500));
    let removed = only_a().build().resume(saved.clone());
    assert_refused(removed, ErrorKind::Checkpoint, &["source \"b\"", "keep it in the mix"]).await;
    let shuffled = only_a().source("b", 1, letters('b', 500).shuffle(4)).build().resume(saved);
    assert_refused(shuffled, ErrorKind::Checkpoint, &["in source \"b\"", "shuffle"]).await;
}

#[tokio::test]
async fn a_seeded_source_may_be_retuned_but_not_reseeded() {
    let build = |source| Mix::new(Stop::AllEnd).source("a", 1, source).build();
    let source = |seed| sampler::random(20).seed(seed);
    let saved = checkpoint_after(build(source(1)), 5).await;
    let rest = all(build(source(1).prefetch(2)).resume(saved.clone())).await;
    assert_eq!(rest, all(source(1)).await[5..]);
    assert_refused(build(source(2)).resume(saved), ErrorKind::Checkpoint, &["seed 1"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_source_is_not_read_until_it_is_drawn_from() {
    let build = || {
        let read = Arc::new(Mutex::new(Vec::new()));
        let source = |letter| {
            let read = read.clone();
            let note = move |item| {
                read.lock().unwrap().push(item);
                item
            };
            letters(letter, 99).map(note).prefetch(4)
        };
        let mix = Mix::new(Stop::AllEnd).source("a", 1, source('a')).source("b", 0, source('b'));
        (mix.phase(20, [("b", 1)]).phase(40, [("a", 1)]).build().prefetch(1), read)
    };
    let settle = || tokio::time::sleep(std::time::Duration::from_secs(1));
    let (mut first, read) = build();
    next_n(&mut first, 10).await;
    settle().await;
    assert_eq!(indices(&read.lock().unwrap(), 'b'), [0; 0]);
    next_n(&mut first, 12).await;

    let (second, read) = build();
    let mut second = second.resume(stored(&first.checkpoint().unwrap()));
    assert_eq!(indices(&next_n(&mut second, 8).await, 'b'), Vec::from_iter(2..10));
    settle().await;
    assert_eq!(indices(&read.lock().unwrap(), 'a'), [0; 0]);

    // The place of a source that was never opened is handed on.
    let mut third = build().0.resume(stored(&second.checkpoint().unwrap()));
    assert_eq!(next_n(&mut third, 11).await[9..], [('b', 19), ('a', 20)]);
}

/// A mix of any kind. With `whole`, it ends only when it has given each record, which `made` counts.
fn any_mix(rng: &mut SeededRng, depth: usize, whole: bool, made: &mut usize) -> Pipeline<usize> {
    let stop = if whole {
        Stop::AllEnd
    } else {
        [Stop::FirstEnds, Stop::AllEnd, Stop::Never][rng.below(3)]
    };
    let (names, mut mix) = (&["a", "b", "c"][..1 + rng.below(3)], Mix::new(stop));
    let weights = |rng: &mut SeededRng, least: usize| {
        let sure = rng.below(names.len());
        let weight = |at| rng.below(4).max(least).max(usize::from(at == sure)) as f64 * 0.3;
        names.iter().copied().zip((0..names.len()).map(weight)).collect::<Vec<_>>()
    };
    for (name, weight) in weights(rng, 0) {
        let source = match depth > 0 && rng.below(3) == 0 {
            true => any_mix(rng, depth - 1, whole, made),
            false => any_source(rng, usize::from(!whole), made),
        };
        mix = mix.source(name, weight, source);
    }
    let mut draw = 0;
    for phases_left in (0..rng.below(3) + usize::from(whole)).rev() {
        draw += 1 + rng.below(9) as u64;
        mix = mix.phase(draw, weights(rng, usize::from(whole && phases_left == 0)));
    }
    mix = if rng.below(2) == 0 { mix.random() } else { mix };
    if rng.below(2) == 0 { mix.by_tokens(|id| id % 5) } else { mix }.build()
}

fn any_source(rng: &mut SeededRng, least: usize, made: &mut usize) -> Pipeline<usize> {
    let ids = *made..*made + least * 2 + rng.below(7);
    *made = ids.end;
    let source = match rng.below(3) {
        0 => sampler::sequential(ids),
        1 => sampler::random(ids),
        _ => sampler::sequential(ids).shuffle(3),
    };
    let every = 3 + rng.below(9);
    source.try_map(move |id| if id % every == 2 { Err(format!("torn #{id}")) } else { Ok(id) })
}

#[tokio::test]
async fn any_mix_resumes_anywhere() {
    for case in 0..60 {
        assert_resumes_twice(case, || {
            let mix = any_mix(&mut SeededRng::new(case), 2, false, &mut 0);
            if case % 3 == 0 { mix.shuffle(4) } else { mix }.take(24).seed(case)
        })
        .await;
    }
}

#[tokio::test]
async fn any_mix_that_runs_out_gives_each_record_once_and_resumes_anywhere() {
    for case in 0..40 {
        let build = |made: &mut usize| any_mix(&mut SeededRng::new(case), 1, true, made).seed(case);
        let mut made = 0;
        let mix = build(&mut made);
        assert_eq!(mix.len(), Some(made as u64), "case {case}");
        let id_in = |message: String| message.rsplit('#').next().unwrap().parse().unwrap();
        let ids = outcomes(mix).await.into_iter().map(|item| item.unwrap_or_else(id_in));
        assert_eq!(sorted(ids.collect()), Vec::from_iter(0..made), "case {case}");
        assert_resumes_twice(case, || build(&mut 0)).await;
        if case % 4 == 0 {
            assert_resumes_twice((case, "in lanes"), || build(&mut 0).lanes(3)).await;
        }
    }
}

#[tokio::test]
async fn a_source_that_is_added_changes_no_draw_after_a_zip() {
    let build = |has_more: bool| {
        let mix = Mix::new(Stop::Never).source("a", 1, sampler::random(50));
        let mix = if has_more { mix.source("b", 0, sampler::random(50)) } else { mix };
        mix.build().zip(sampler::random(40)).map_seeded(|_, rng| rng.next_u64()).shuffle(16)
    };
    let saved = checkpoint_after(build(false), 5).await;
    assert_eq!(all(build(true).resume(saved)).await, all(build(false)).await[5..]);
}
