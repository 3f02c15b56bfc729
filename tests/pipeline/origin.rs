//! Items and errors know their record, and errors their stage.

use batchline::Origin;
use batchline::prelude::*;

use crate::common::{all, outcomes};
use crate::support::{Corrupt, with_bad};

async fn origins<T: Send + 'static>(pipeline: Pipeline<T>) -> Vec<Origin> {
    all(pipeline.with_origin().map(|(origin, _)| origin)).await
}

#[tokio::test]
async fn an_origin_stays_with_its_item_through_maps_and_windows() {
    let items = sampler::random(20).named("train").par_map(3, |id| id * 10).shuffle(7).epochs(2);
    let items = all(items.with_origin()).await;
    assert_eq!(items.len(), 40);
    for ((origin, item), n) in items.into_iter().zip(0..) {
        assert_eq!((origin.record() * 10, origin.epoch()), (item as u64, n / 20));
        assert_eq!((origin.source(), origin.file(), origin.part()), ("train", None, None));
    }
}

#[tokio::test]
async fn parts_and_batches_say_what_they_were_made_from() {
    let said = |origins: Vec<Origin>| origins.iter().map(Origin::to_string).collect::<Vec<_>>();
    let parts = origins(sampler::sequential(4..5).flat_map(|id| [id, id])).await;
    assert_eq!(said(parts), ["index 4, part 0", "index 4, part 1"]);
    let batches = origins(sampler::sequential(4).batch(3)).await;
    assert_eq!(
        said(batches),
        ["the group that starts at index 0", "the group that starts at index 3"]
    );
}

#[tokio::test]
async fn each_side_of_nested_chains_keeps_its_source() {
    let one = |name| sampler::sequential(1).named(name);
    let pair = one("c").zip(one("unseen")).map(|pair| pair.0);
    let joined = origins(one("a").chain(one("b").chain(pair)).chain(one("d"))).await;
    assert_eq!(joined.iter().map(Origin::source).collect::<Vec<_>>(), ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn an_error_far_downstream_names_the_file_and_the_line() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["a.txt", "b.txt"].map(|name| folder.path().join(name));
    std::fs::write(&first, "1\n2\n").unwrap();
    std::fs::write(&second, "3\n\nx\n").unwrap();
    let right = lines([&first, &second]).shuffle(9).try_par_map(2, |line| line.parse::<usize>());
    let items = outcomes(sampler::sequential(2).chain(right.named("number")).batch(2)).await;
    let errors: Vec<_> = items.into_iter().filter_map(Result::err).collect();
    let cause = "invalid digit found in string";
    assert_eq!(errors, [format!("{}, line 3, stage \"number\": {cause}", second.display())]);
}

#[tokio::test]
async fn an_error_names_the_stage_that_found_it_and_unnamed_twins_are_numbered() {
    let mut items = with_bad(2, &[0]).try_map(|id| Err::<(), _>(Corrupt(id))).par_map(2, |()| ());
    for (record, stage) in [(0, "map"), (1, "map 2")] {
        let error = items.try_next().await.unwrap_err();
        assert_eq!((error.origin().unwrap().record(), error.stage()), (record, Some(stage)));
    }
}

#[tokio::test]
async fn a_message_stays_on_one_line() {
    let items = sampler::sequential(1).try_map(|_| Err::<(), _>("two\nlines"));
    assert_eq!(outcomes(items).await, [Err(r#"index 0, stage "map": two\nlines"#.into())]);
}
