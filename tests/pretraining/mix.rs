//! What a mix draws, and what it counts.

use std::collections::HashSet;

use batchline::prelude::*;

use crate::common::{all, checkpoint_after};
use crate::support::{Item, assert_bad_setup, indices, letters, next_n, sorted, spelled};

/// A mix of sources that are named by their letters, from `(letter, weight, length)`.
fn mix_of(stop: Stop, sources: &[(char, u32, usize)]) -> Mix<Item> {
    sources.iter().fold(Mix::new(stop), |mix, &(letter, weight, len)| {
        mix.source(&letter.to_string(), weight, letters(letter, len))
    })
}

/// `(items, tokens, passes)` of each source.
fn counts<T: Send + 'static>(pipeline: &Pipeline<T>) -> Vec<(u64, u64, u64)> {
    let stats = pipeline.stats();
    let sources = stats.stage("mix").unwrap().sources().iter();
    sources.map(|source| (source.items(), source.tokens(), source.passes())).collect()
}

fn tokens(item: &Item) -> usize {
    if item.0 == 'a' { 400 } else { 4000 }
}

#[tokio::test]
async fn exact_proportions_hold_at_every_draw() {
    let sources = [('a', 5, 999), ('b', 3, 999), ('c', 2, 999), ('d', 0, 999)];
    let items = all(mix_of(Stop::Never, &sources).build().take(200)).await;
    for (letter, weight, _) in sources {
        assert_eq!(indices(&items, letter), Vec::from_iter(0..20 * weight as usize));
        for drawn in 0..200 {
            let (had, share) = (indices(&items[..drawn], letter).len(), drawn * weight as usize);
            assert!((10 * had).abs_diff(share) < 10, "{letter} gave {had} of {drawn}");
        }
    }
}

#[tokio::test]
async fn random_proportions_hold_on_average_and_follow_seed_and_epoch() {
    let mix = || mix_of(Stop::Never, &[('a', 3, 9999), ('b', 0, 9), ('c', 1, 9999)]).random();
    let build = || mix().build().take(8000);
    let items = all(build()).await;
    let from_a = indices(&items, 'a').len();
    assert!(from_a.abs_diff(6000) < 160, "{from_a}");
    assert_eq!(indices(&items, 'a'), Vec::from_iter(0..from_a));
    assert_eq!(indices(&items, 'c'), Vec::from_iter(0..8000 - from_a));
    assert_eq!(all(build()).await, items);
    assert_ne!(all(build().seed(1)).await, items);
    assert_ne!(all(build().epoch(1)).await, items);
}

#[tokio::test]
async fn the_order_of_a_random_mix_never_changes() {
    let mix = mix_of(Stop::Never, &[('a', 3, 9), ('b', 2, 9), ('c', 1, 9)]).random();
    assert_eq!(
        spelled(&all(mix.build().take(32).seed(7)).await),
        "ccbabaaacaabccabbcabaabccbacbcbb"
    );

    let source = || sampler::random(6);
    let mix = Mix::new(Stop::AllEnd).source("a", 1, source()).source("b", 1, source());
    assert_eq!(all(mix.build().seed(7)).await, [3, 0, 4, 5, 1, 2, 2, 4, 0, 1, 5, 3]);
}

#[tokio::test]
async fn by_tokens_the_totals_stay_within_one_document() {
    let mut mix =
        mix_of(Stop::Never, &[('a', 1, 30), ('b', 1, 30)]).by_tokens(tokens).build().take(110);
    let mut totals = [0usize; 2];
    for item in next_n(&mut mix, 110).await {
        totals[usize::from(item.0 == 'b')] += tokens(&item);
        assert!(totals[0].abs_diff(totals[1]) <= 4000, "{totals:?}");
    }
    assert_eq!(counts(&mix), [(100, 40_000, 4), (10, 40_000, 1)]);
    let stats = mix.stats();
    assert_eq!(stats.stage("mix").unwrap().sources()[1].name(), "b");
    assert!(stats.to_string().contains("\"a\" gave 100 items, 40000 tokens"), "{stats}");
}

#[tokio::test]
async fn random_shares_of_tokens_hold_on_average() {
    let mix = mix_of(Stop::Never, &[('a', 1, 99), ('b', 3, 99)]).random().by_tokens(tokens);
    let items = all(mix.build().take(10_000)).await;
    let [a, b] = [('a', 400), ('b', 4000)].map(|(letter, len)| indices(&items, letter).len() * len);
    assert!((2.7..3.3).contains(&(b as f64 / a as f64)), "{a} and {b}");
}

#[tokio::test]
async fn an_empty_item_weighs_one_token_so_it_starves_no_source() {
    let mix = || mix_of(Stop::Never, &[('a', 1, 99), ('b', 1, 99)]);
    for mix in [mix(), mix().random()] {
        let items = all(mix.by_tokens(|item| usize::from(item.0 == 'b')).build().take(1000)).await;
        let from_b = indices(&items, 'b').len();
        assert!(from_b.abs_diff(500) < 70, "{from_b}");
    }
}

#[tokio::test]
async fn counts_go_on_after_a_resume() {
    let mix = || mix_of(Stop::Never, &[('a', 2, 7), ('b', 1, 10)]).count_tokens(tokens).build();
    for (draws, expected) in
        [(31, [(21, 8400, 3), (10, 40_000, 1)]), (33, [(22, 8800, 4), (11, 44_000, 2)])]
    {
        // Counts include what is read ahead, which `take` bounds.
        let build = || mix().take(draws);
        let mut resumed = build().resume(checkpoint_after(build(), 30).await);
        next_n(&mut resumed, draws as usize - 30).await;
        assert_eq!(counts(&resumed), expected);
    }
}

#[tokio::test]
async fn each_phase_starts_at_its_draw_with_no_debt_from_the_last() {
    let mix = || {
        mix_of(Stop::Never, &[('a', 1, 99), ('b', 0, 99), ('c', 0, 99)])
            .phase(4, [("a", 1), ("b", 1)])
            .phase(10, [("c", 0.5)])
            .phase(12, [("b", 1), ("a", 2)])
    };
    let items = all(mix().build().take(18)).await;
    assert_eq!(spelled(&items), "aaaaabababccabaaba");
    assert_eq!(indices(&items, 'a'), Vec::from_iter(0..11));

    let drawn = spelled(&all(mix().random().build().take(40)).await);
    assert_eq!([&drawn[..4], &drawn[10..12]], ["aaaa", "cc"]);
    assert_eq!(drawn.matches('c').count(), 2);
}

#[tokio::test]
async fn the_three_stop_rules() {
    let build = |stop| mix_of(stop, &[('a', 1, 2), ('b', 1, 5)]).build();
    assert_eq!(spelled(&all(build(Stop::FirstEnds)).await), "abab");
    assert_eq!(spelled(&all(build(Stop::AllEnd)).await), "ababbbb");
    let items = all(build(Stop::Never).take(12)).await;
    assert_eq!(indices(&items, 'a'), [0, 1, 0, 1, 0, 1]);
    assert_eq!(indices(&items, 'b'), [0, 1, 2, 3, 4, 0]);
    let lengths = [Stop::FirstEnds, Stop::AllEnd, Stop::Never].map(|stop| build(stop).len());
    assert_eq!(lengths, [None, Some(7), None]);
}

#[tokio::test]
async fn a_phase_whose_sources_have_ended_gives_way_to_the_next() {
    let mix = mix_of(Stop::AllEnd, &[('a', 1, 2), ('b', 0, 3)]).phase(50, [("b", 1)]);
    assert_eq!(spelled(&all(mix.build()).await), "aabbb");
}

#[tokio::test]
async fn interleave_takes_turns_until_all_have_ended() {
    let build = || {
        Pipeline::interleave(
            [('a', 3), ('b', 0), ('c', 1), ('d', 4)].map(|(letter, len)| letters(letter, len)),
        )
    };
    assert_eq!(build().len(), Some(8));
    assert_eq!(spelled(&all(build()).await), "acdadadd");
}

#[tokio::test]
async fn equal_sources_get_their_own_orders_and_draws() {
    let pair = |source: fn(char) -> Pipeline<Item>| {
        Mix::new(Stop::AllEnd).source("a", 1, source('a')).source("b", 1, source('b')).build()
    };
    let sampled = pair(|letter| sampler::random(40).map(move |index| (letter, index)));
    let shuffled = pair(|letter| letters(letter, 40).shuffle(40));
    for mix in [sampled, shuffled] {
        let items = all(mix).await;
        assert_ne!(indices(&items, 'a'), indices(&items, 'b'));
        assert_eq!(sorted(indices(&items, 'b')), Vec::from_iter(0..40));
    }
    let inside =
        pair(|letter| letters(letter, 40).map_seeded(|item, rng| (item.0, rng.below(usize::MAX))));
    let after =
        pair(|letter| letters(letter, 40)).map_seeded(|item, rng| (item.0, rng.below(usize::MAX)));
    for mix in [inside, after] {
        assert_eq!(all(mix).await.iter().map(|item| item.1).collect::<HashSet<_>>().len(), 80);
    }
}

#[tokio::test]
async fn a_source_with_its_own_seed_keeps_its_order() {
    let source = || sampler::random(20).seed(5);
    let mixed = Mix::new(Stop::AllEnd).source("a", 1, source()).build().seed(9);
    assert_eq!(all(mixed).await, all(source()).await);
}

#[tokio::test]
async fn a_bad_record_is_passed_on_and_is_no_draw() {
    let mix = |bad: fn(usize) -> bool| {
        let flawed =
            letters('a', 99).try_map(move |item| if bad(item.1) { Err("torn") } else { Ok(item) });
        Mix::new(Stop::Never)
            .source("a", 1, flawed)
            .source("b", 1, letters('b', 99))
            .phase(20, [("a", 1), ("b", 3)])
    };
    for how in [std::convert::identity, Mix::random] {
        let clean = all(how(mix(|_| false)).build().take(40)).await;
        let mut flawed = how(mix(|index| index % 3 == 1)).build().skip_errors(99).take(40);
        assert_eq!(spelled(&next_n(&mut flawed, 40).await), spelled(&clean));
        assert_eq!(counts(&flawed)[0].0, indices(&clean, 'a').len() as u64);
    }
    let mut flawed = mix(|index| index == 1).build();
    next_n(&mut flawed, 2).await;
    let error = flawed.next().await.unwrap().unwrap_err();
    assert!(!error.is_fatal() && error.origin().unwrap().source().starts_with("a/"), "{error}");
    assert_eq!(next_n(&mut flawed, 2).await, [('a', 2), ('b', 1)]);
}

#[tokio::test]
async fn in_lanes_a_schedule_counts_the_draws_of_all() {
    for switch in [1, 6, 8, 13] {
        let mix = mix_of(Stop::Never, &[('a', 1, 99), ('b', 0, 99)]).phase(switch, [("b", 1)]);
        let items = all(mix.build().lanes(4).take(20)).await;
        assert_eq!(
            spelled(&items),
            "a".repeat(switch as usize) + &"b".repeat(20 - switch as usize)
        );
    }
}

#[tokio::test]
async fn lanes_do_not_all_draw_one_source_at_once() {
    let mix = |a, b| mix_of(Stop::Never, &[('a', a, 9999), ('b', b, 9999)]);
    for (a, b) in [(1, 1), (3, 1), (1, 7)] {
        let items = all(mix(a, b).build().lanes(8).take(320)).await;
        for round in items.chunks(8) {
            let share = (8 * a / (a + b)) as usize;
            assert!(indices(round, 'a').len().abs_diff(share) <= 1, "{}", spelled(round));
        }
        assert_eq!(indices(&items, 'a').len() as u32, 320 * a / (a + b));
        assert_eq!(items.iter().collect::<HashSet<_>>().len(), 320);
    }
    let items = all(mix(1, 1).random().build().lanes(8).take(320)).await;
    let lane = |lane| items.iter().skip(lane).step_by(8).map(|item| item.0).collect::<String>();
    assert_eq!((0..8).map(lane).collect::<HashSet<_>>().len(), 8);
}

#[tokio::test]
async fn bad_arguments_are_refused_with_the_cause() {
    let one = || mix_of(Stop::AllEnd, &[('a', 1, 3)]);
    let with = |name, weight: f64| one().source(name, weight, letters('b', 3));
    for (mix, cause) in [
        (Mix::new(Stop::Never), "no sources"),
        (with("", 1.0), "empty name"),
        (with("a", 1.0), "two sources are named \"a\""),
        (with("b", -1.0), "\"b\" has weight -1"),
        (with("b", f64::NAN), "\"b\" has weight NaN"),
        (with("b", f64::INFINITY), "\"b\" has weight inf"),
        (mix_of(Stop::AllEnd, &[('a', 0, 3)]), "no weight is above 0"),
        (one().phase(5, [("a", 0)]), "from draw 5 on: no weight is above 0"),
        (one().phase(5, [("z", 1)]), "no source \"z\", only a"),
        (one().phase(5, [("a", 1), ("a", 2)]), "\"a\" is named twice"),
        (one().phase(0, [("a", 1)]), "must start after"),
        (one().phase(5, [("a", 1)]).phase(4, [("a", 1)]), "starts at 5"),
        (mix_of(Stop::Never, &[('a', 1, 3), ('b', 1, 0)]), "nothing to repeat"),
    ] {
        assert_bad_setup(mix.build(), &[cause]).await;
    }
    assert_bad_setup(Pipeline::<u8>::interleave([]), &["interleave", "no sources"]).await;
}
