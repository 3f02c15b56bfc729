//! Arguments that make no timeline.

use batchline::ErrorKind;
use batchline::prelude::*;
use batchline::sampler::{MinibatchSize, ShuffleWindow, Timeline};
use batchline::testing::Mock;

use crate::common::{assert_says, failure};
use crate::model::on;

#[tokio::test]
async fn a_bad_timeline_is_refused_before_any_read() {
    let two = || Timeline::new([3, 1]);
    let table = [
        (Timeline::new([]), "there is no sequence"),
        (Timeline::new([]).chunks([]).shuffle(ShuffleWindow::All).seek(5), "there is no sequence"),
        (Timeline::new([3, 0]), "sequence 1 has no samples"),
        (Timeline::new([usize::MAX, usize::MAX]), "too many samples"),
        (two().chunks([]), "the chunks hold 0 sequences, but there are 2"),
        (two().chunks([2, 1]), "the chunks hold 3 sequences, but there are 2"),
        (two().chunks([usize::MAX, 3]), "but there are 2"),
        (two().chunks([2, 0]), "chunk 1 has no sequences"),
        (two().shuffle(ShuffleWindow::Chunks(0)), "the window"),
        (two().chunks([2]).shuffle(ShuffleWindow::Samples(0)), "the window"),
        (two().epoch_size(0).seek(3), "the size of an epoch"),
        (two().seek(u64::MAX), "past the timeline"),
        (two().repeat().seek(u64::MAX), "past the timeline"),
    ];
    for (timeline, message) in table {
        let mock = Mock::new(2);
        for pipeline in [timeline.clone().minibatches(4), timeline.read(mock.clone(), 4)] {
            let error = failure(pipeline).await;
            assert_eq!((error.kind(), error.stage()), (ErrorKind::Setup, Some("timeline")));
            assert_says(error, &[message]);
        }
        assert!(mock.reads().is_empty());
    }
}

#[tokio::test]
async fn a_bad_budget_epoch_dataset_or_split_is_refused() {
    let two = || Timeline::new([3, 1]);
    let divided = MinibatchSize::divided;
    let table = [
        (two().minibatches(0), "the size of a minibatch"),
        (two().minibatches(MinibatchSize::global(4).local(0)), "the size of a minibatch"),
        (two().minibatches(divided(0)), "the size of a minibatch"),
        (two().minibatches(4).epoch(u64::MAX), "past the timeline"),
        (two().epochs(u64::MAX).minibatches(4).epoch(2), "past the timeline"),
        (two().read(Mock::new(3), 4), "the dataset has 3 sequences, and the timeline 2"),
        (two().chunks([2]).read(Mock::new(1), 4), "the dataset has 1 sequences"),
        (on(two().minibatches(divided(9)), 0, 3), "3 ranks cannot each fill a local budget"),
        (
            on(two().chunks([2]).shuffle(ShuffleWindow::All).minibatches(divided(9)), 0, 2),
            "smaller chunks",
        ),
        (two().minibatches(4).deal(Tail::Drop), "split it once"),
    ];
    for (pipeline, message) in table {
        let error = failure(pipeline).await;
        assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
        assert_says(error, &[message]);
    }
}
