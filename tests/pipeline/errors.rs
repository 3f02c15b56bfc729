//! Bad records are items: they have fixed places, and can be skipped within a budget.

use batchline::ErrorKind;
use batchline::prelude::*;

use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::support::{Corrupt, next_n, slots, with_bad};

#[tokio::test]
async fn a_bad_record_passes_through_maps_and_filters_in_its_place() {
    let items = with_bad(5, &[1, 4])
        .map(|i| i * 10)
        .par_map(3, |i| i + 1)
        .map_async(3, async |i| i + 1)
        .filter(|&i| i != 22)
        .flat_map(|i| [i, i])
        .prefetch(2);
    assert_eq!(slots(items).await, [Ok(2), Ok(2), Err(1), Ok(32), Ok(32), Err(4)]);
}

#[tokio::test]
async fn a_bad_record_shortens_its_batch_and_comes_just_before_it() {
    let expected = [Err(1), Ok(vec![0, 2]), Err(3), Err(4), Err(5), Err(7), Ok(vec![6])];
    let items = || with_bad(8, &[1, 3, 4, 5, 7]);
    assert_eq!(slots(items().batch(3)).await, expected);
    assert_eq!(slots(items().batch_by_tokens(6, |_| 2)).await[..2], expected[..2]);
    assert_eq!(slots(items().batch_drop_last(3)).await, expected[..6]);
}

#[tokio::test]
async fn a_bad_record_takes_the_place_in_a_shuffle_that_the_good_one_would() {
    let good = all(sampler::sequential(20).shuffle(8)).await;
    let expected: Vec<_> =
        good.into_iter().map(|i| if [3, 12].contains(&i) { Err(i) } else { Ok(i) }).collect();
    assert_eq!(slots(with_bad(20, &[3, 12]).shuffle(8)).await, expected);
}

#[tokio::test]
async fn bad_records_come_first_in_their_pool_or_window() {
    let items = || with_bad(6, &[1, 5]);
    let falling = [Err(1), Ok(2), Ok(0), Err(5), Ok(4), Ok(3)];
    assert_eq!(slots(items().sort_pool(3, |&i| std::cmp::Reverse(i))).await, falling);
    assert_eq!(slots(items().window(3, |ids, _| ids.into_iter().rev())).await, falling);
    assert_eq!(
        slots(items().batch_sorted(3, Budget::items(3), |i| 9 - i)).await,
        [Err(1), Ok(vec![2, 0]), Err(5), Ok(vec![4, 3])]
    );
}

#[tokio::test]
async fn a_bad_half_keeps_the_other_pairs_of_a_zip_aligned() {
    let pairs = with_bad(4, &[1]).zip(with_bad(4, &[2]));
    assert_eq!(slots(pairs).await, [Ok((0, 0)), Err(1), Err(2), Ok((3, 3))]);
}

#[tokio::test]
async fn the_users_own_error_comes_back_from_every_kind_of_stage() {
    let ids = || sampler::sequential(7..8);
    let data = dataset::from_fn(9, async |i| Err(Corrupt(i)));
    for pipeline in [
        ids().try_map(|i| Err::<usize, _>(Corrupt(i))),
        ids().try_map(|i| Err(BoxError::from(Corrupt(i)))),
        ids().try_map_seeded(|i, _| Err(Corrupt(i))),
        ids().try_par_map(2, |i| Err(Corrupt(i))),
        ids().try_par_map_seeded(2, |i, _| Err(Corrupt(i))),
        ids().try_par_map_unordered(2, |i| Err(Corrupt(i))),
        ids().try_map_async(2, async |i| Err(Corrupt(i))),
        ids().try_map_async_unordered(2, async |i| Err(Corrupt(i))),
        ids().fetch(data, 2),
    ] {
        assert_eq!(slots(pipeline).await, [Err(7)]);
    }
}

#[tokio::test]
async fn an_error_inside_an_io_error_comes_back_too() {
    let mut wrapped =
        sampler::sequential(1).try_map(|i| Err::<(), _>(std::io::Error::other(Corrupt(i))));
    let error = wrapped.try_next().await.unwrap_err();
    assert_eq!(error.downcast_ref::<std::io::Error>().unwrap().kind(), std::io::ErrorKind::Other);
    assert_eq!(error.downcast_ref(), Some(&Corrupt(0)));
}

#[tokio::test]
async fn a_fatal_error_stays_so_inside_another() {
    use batchline::Error;
    #[derive(Debug)]
    struct Own(Error);
    impl std::fmt::Display for Own {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("own")
        }
    }
    impl std::error::Error for Own {
        fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
            Some(&self.0)
        }
    }
    assert_eq!(anyhow::Error::from(Error::fatal("down")).root_cause().to_string(), "down");
    let wrappers: [fn(Error) -> BoxError; _] = [
        |error| Own(error).into(),
        |error| anyhow::Error::from(error).into(),
        |error| anyhow::Error::from(error).context("while asking").into(),
        |error| std::io::Error::other(error).into(),
        |error| anyhow::Error::from(std::io::Error::other(error)).into(),
    ];
    for wrap in wrappers {
        let failing = |error: fn() -> Error| {
            sampler::sequential(3).try_map(move |_| Err::<(), _>(wrap(error()))).skip_errors(9)
        };
        let error = failure(failing(|| Error::fatal(Corrupt(7)))).await;
        assert_eq!(
            (error.kind(), error.downcast_ref()),
            (ErrorKind::Environment, Some(&Corrupt(7)))
        );
        let error = failure(failing(|| Replica::new(1, 1).unwrap_err())).await;
        assert_eq!(error.kind(), ErrorKind::Setup);
        let bad_record = || with_bad(1, &[0]).blocking().next().unwrap().unwrap_err();
        assert_eq!(all(failing(bad_record)).await, []);
    }
}

#[tokio::test]
async fn a_run_that_a_bad_record_stopped_can_resume_with_skip_errors_at_its_end() {
    let build = || with_bad(12, &[4, 9]).batch(3);
    for (taken, rest) in [(0, 0), (1, 1), (2, 1), (3, 2)] {
        let saved = checkpoint_after(build(), taken).await;
        let mended = build().skip_errors(2).resume(saved);
        let expected = &[vec![0, 1, 2], vec![3, 5], vec![6, 7, 8], vec![10, 11]][rest..];
        let again = build().skip_errors(2).resume(mended.checkpoint().unwrap());
        assert_eq!([all(mended).await, all(again).await], [expected; 2], "after {taken}");
    }
    // Further up, it would change the batch that was under way.
    let saved = checkpoint_after(build(), 2).await;
    let error = failure(with_bad(12, &[4, 9]).skip_errors(2).batch(3).resume(saved)).await;
    assert_says(error, &["`skip_errors` can only be added at the end"]);
}

#[tokio::test]
async fn skipping_first_gives_full_batches() {
    let batches = with_bad(8, &[1, 4]).skip_errors(2).batch(3);
    assert_eq!(all(batches).await, [[0, 2, 3], [5, 6, 7]]);
}

#[tokio::test]
async fn one_bad_record_over_the_budget_ends_the_stream_and_is_quoted() {
    let mut items = with_bad(9, &[1, 2, 5]).skip_errors(2);
    assert_eq!(next_n(&mut items, 3).await, [0, 3, 4]);
    let error = failure(items).await;
    assert_eq!(error.kind(), ErrorKind::TooManyErrors);
    assert_eq!(error.downcast_ref(), Some(&Corrupt(5)));
    assert_says(error, &["budget of 2", "index 5", "sample 5 is corrupt"]);
}

#[tokio::test]
async fn the_budget_and_the_count_go_on_after_a_resume() {
    let build = |budget| with_bad(9, &[1, 2, 5, 8]).skip_errors(budget);
    let saved = checkpoint_after(build(2), 2).await;
    let error = failure(build(2).resume(saved.clone())).await;
    assert_eq!(error.downcast_ref(), Some(&Corrupt(5)));

    let mut raised = build(4).resume(saved);
    assert_eq!(next_n(&mut raised, 3).await, [4, 6, 7]);
    assert!(raised.next().await.is_none());
    assert_eq!(raised.stats().stage("skip_errors").unwrap().skipped(), 4);
}

#[tokio::test]
async fn the_budget_is_for_each_pass_before_epochs_and_for_the_run_after() {
    assert_eq!(all(with_bad(2, &[1]).skip_errors(1).epochs(3)).await, [0, 0, 0]);
    let error = failure(with_bad(2, &[1]).epochs(3).skip_errors(2)).await;
    assert_eq!(error.kind(), ErrorKind::TooManyErrors);
}
