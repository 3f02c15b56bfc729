//! The order of a shuffled sweep.

use std::collections::HashSet;

use batchline::sampler::{ShuffleWindow, Timeline};

use crate::common::all;
use crate::model::{Case, on, order};

/// The places in the window of the chunk at `slot`. The chunks lie between `starts`.
fn window_of(window: ShuffleWindow, slot: usize, starts: &[u64]) -> Vec<usize> {
    let chunks = starts.len() - 1;
    let holds = |&place: &usize| match window {
        ShuffleWindow::Chunks(width) => {
            let first = slot.saturating_sub(width / 2).min(chunks.saturating_sub(width));
            (first..first + width).contains(&place)
        }
        ShuffleWindow::Samples(width) => {
            let is_near = |at: usize| starts[at].abs_diff(starts[slot]) <= width / 2;
            place == slot || is_near(place) && is_near(place + 1)
        }
        _ => true,
    };
    (0..chunks).filter(holds).collect()
}

#[tokio::test]
async fn each_sweep_is_a_permutation_whose_sequences_stay_within_a_window_that_only_advances() {
    for (case, _) in Case::each(24) {
        let Some(window) = case.window else { continue };
        for sweep in 0..2 {
            let (mut order, places) = (case.order(sweep).await, case.places(sweep).await);
            let before = |place| {
                let earlier = places.iter().zip(&case.lengths).filter(|(at, _)| **at < place);
                earlier.map(|(_, &len)| len as u64).sum()
            };
            let starts: Vec<u64> = (0..places.iter().max().unwrap() + 2).map(before).collect();
            let mut slot = 0;
            for &index in &order {
                let holds =
                    |&slot: &usize| window_of(window, slot, &starts).contains(&places[index]);
                let next = (slot..starts.len() - 1).find(holds);
                slot = next.unwrap_or_else(|| panic!("{index} comes too late in {case:?}"));
            }
            order.sort_unstable();
            assert!(order.into_iter().eq(0..case.lengths.len()), "{case:?}");
        }
    }
}

#[tokio::test]
async fn a_window_mixes_as_many_chunks_as_it_holds() {
    let table = [
        (ShuffleWindow::Chunks(1), 1),
        (ShuffleWindow::Chunks(2), 2),
        (ShuffleWindow::Chunks(5), 5),
        (ShuffleWindow::Chunks(usize::MAX), 8),
        (ShuffleWindow::Samples(1), 1),
        (ShuffleWindow::Samples(399), 2),
        (ShuffleWindow::Samples(400), 4),
        (ShuffleWindow::Samples(u64::MAX), 8),
        (ShuffleWindow::All, 8),
    ];
    for (window, expected) in table {
        let order = order(Timeline::new([1; 800]).chunks([100; 8]).shuffle(window).minibatches(64));
        let chunks: Vec<_> = order.await.iter().map(|index| index / 100).collect();
        let open_at = |at: usize| {
            (0..8).filter(|one| chunks[..=at].contains(one) && chunks[at..].contains(one)).count()
        };
        assert_eq!((0..800).step_by(10).map(open_at).max(), Some(expected), "{window:?}");
    }
}

#[tokio::test]
async fn a_full_shuffle_gives_all_orders_equally_often() {
    let four = Timeline::new([1; 4]).epochs(1200);
    for timeline in [
        four.clone().shuffle(ShuffleWindow::Chunks(1)),
        four.chunks([3, 1]).shuffle(ShuffleWindow::All),
    ] {
        let mut orders = order(timeline.minibatches(4)).await.as_chunks::<4>().0.to_vec();
        orders.sort_unstable();
        let counts: Vec<_> = orders.chunk_by(|a, b| a == b).map(|same| same.len() as f64).collect();
        let chi_squared: f64 = counts.iter().map(|count| (count - 50.0).powi(2) / 50.0).sum();
        // The 99.9th percentile for 23 degrees of freedom.
        assert!(counts.len() == 24 && chi_squared < 49.7, "{counts:?}");
    }
}

#[tokio::test]
async fn no_two_pairs_of_seed_and_sweep_share_an_order() {
    let plain = Timeline::new([1; 24]);
    let shapes = [plain.clone(), plain.clone().chunks([24]), plain.chunks([2; 12])];
    for timeline in shapes.map(|timeline| timeline.shuffle(ShuffleWindow::Chunks(1))) {
        let mut orders = HashSet::new();
        for seed in [0, 1, 2, 3, 1 << 32] {
            for sweep in [0, 1, 2, 3, 1 << 32] {
                let order = order(timeline.clone().minibatches(24).seed(seed).epoch(sweep)).await;
                assert!(orders.insert(order), "seed {seed}, sweep {sweep}");
            }
        }
    }
}

#[tokio::test]
async fn a_sequence_draws_anew_in_each_sweep_and_the_same_on_any_rank() {
    let draws = async |size, rank, world| {
        let indices = Timeline::new([1; 6]).epoch_size(18).across_sweeps().minibatches(size);
        let drawn = indices.par_map_each_seeded(2, |index, rng| (index, rng.next_u64()));
        let steps = all(on(drawn, rank, world)).await;
        steps.into_iter().flat_map(|step| step.into_data()).collect::<Vec<_>>()
    };
    let mut alone = draws(4, 0, 1).await;
    assert_eq!(alone.iter().map(|(_, draw)| draw).collect::<HashSet<_>>().len(), 18);
    alone.retain(|(index, _)| index % 3 == 1);
    assert_eq!(draws(7, 1, 3).await, alone);
}

#[tokio::test]
async fn shuffled_orders_never_change_between_releases() {
    let plain = Timeline::new([3, 1, 2, 4, 1, 1, 2, 5, 1, 2]);
    let chunked = plain.clone().chunks([2, 3, 1, 2, 2]);
    let timelines = [
        plain.shuffle(ShuffleWindow::All),
        chunked.clone().shuffle(ShuffleWindow::Chunks(1)),
        chunked.clone().shuffle(ShuffleWindow::Chunks(3)),
        chunked.clone().shuffle(ShuffleWindow::Samples(14)),
        chunked.shuffle(ShuffleWindow::All),
    ];
    let mut orders = Vec::new();
    for timeline in timelines {
        orders.push(order(timeline.minibatches(8).seed(7).epoch(1)).await);
    }
    let expected = [
        [6, 9, 1, 0, 7, 8, 4, 3, 5, 2],
        [8, 9, 5, 4, 3, 2, 1, 0, 7, 6],
        [3, 9, 5, 8, 0, 1, 7, 2, 6, 4],
        [5, 8, 9, 3, 2, 0, 1, 4, 6, 7],
        [0, 5, 3, 1, 7, 9, 6, 8, 2, 4],
    ];
    assert_eq!(orders, expected);
}
