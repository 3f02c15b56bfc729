//! A run that began in order 1, in which both inputs of a `zip` or a `chain` had the same draws, keeps those.

use batchline::prelude::*;
use batchline::sampler::{random, sequential};
use serde::Deserialize;
use serde_json::Value;

use crate::common::{all, assert_says, checkpoint_after, failure};

/// The release's checkpoints of [`pairs`] on two ranks, after two items on each.
fn stored() -> Vec<Checkpoint> {
    let text = std::fs::read_to_string(crate::fixtures().join("zip-order-1.json")).unwrap();
    let saved: Vec<Value> = serde_json::from_str(&text).unwrap();
    saved.iter().map(|saved| Checkpoint::deserialize(saved).unwrap()).collect()
}

fn side() -> Pipeline<usize> {
    random(24).shuffle(5)
}

fn pairs(second: Pipeline<usize>) -> Pipeline<(usize, usize)> {
    side().zip(second).lanes(Lanes::uneven(2)).seed(42)
}

#[tokio::test]
async fn the_draws_last_through_merges_later_checkpoints_and_later_epochs() {
    let twice = |ids: Vec<usize>| Vec::from_iter(ids.into_iter().map(|id| (id, id)));
    let first_epoch = twice(all(side().seed(42)).await);
    assert_ne!(all(pairs(side())).await, first_epoch);

    // The second is the program after its upgrade step, which gives a fresh run the same draws.
    for build in [|| pairs(side()), || pairs(side().seed(42))] {
        let merged = Checkpoint::merge(stored()).unwrap();
        let mut again = Vec::new();
        for rank in 0..2 {
            let resumed = build().replica(Replica::new(rank, 2).unwrap()).resume(merged.clone());
            again.push(checkpoint_after(resumed, 3).await);
        }
        let resumed = build().resume(Checkpoint::merge(again).unwrap());
        assert_eq!(all(resumed.fresh()).await, first_epoch[10..]);

        let later = checkpoint_after(resumed.epoch(2), 0).await;
        let mut ids = Vec::new();
        for (left, right) in all(build().resume(later)).await {
            assert_eq!(left, right);
            ids.push(left);
        }
        assert_eq!(ids, all(side().seed(42).epoch(2)).await);
    }
}

#[tokio::test]
async fn other_draws_are_refused() {
    let merged = Checkpoint::merge(stored()).unwrap();
    assert_says(failure(pairs(side().seed(43)).resume(merged)).await, &["right seed=43"]);
    let now = checkpoint_after(sequential(9).zip(random(9)), 1).await;
    let pinned = sequential(9).zip(random(9).seed(0));
    assert_says(failure(pinned.resume(now)).await, &["right seed=0"]);

    let fresh = checkpoint_after(pairs(side()).replica(Replica::new(1, 2).unwrap()), 2).await;
    let mixed = Checkpoint::merge([stored().remove(0), fresh]);
    assert_says(mixed.unwrap_err(), &["order versions (1 and 3)"]);
}
