//! A `Source` of the user's own gets checkpoints, epochs and errors like any other.

use batchline::prelude::*;
use batchline::source::{Entry, Opening};
use batchline::{Error, ErrorKind};
use futures::{Stream, stream};
use serde::{Deserialize, Serialize};

use crate::common::{all, assert_says, checkpoint_after, failure};
use crate::support::{Corrupt, assert_resumes_anywhere, next_n, range, slots, sorted, with_bad};

#[derive(Serialize, Deserialize)]
struct Cursor {
    next: usize,
}

type Row = Result<Entry<usize, Cursor>, BoxError>;

/// Ten rows, which `read` makes from their number.
struct Table {
    version: u32,
    shuffled: bool,
    read: fn(usize, Cursor) -> Row,
}

const TABLE: Table =
    Table { version: 1, shuffled: false, read: |id, after| Ok(Entry::new(id, after)) };

impl Source for Table {
    type Item = usize;
    type Position = Cursor;

    fn open(&self, at: Opening<Cursor>) -> impl Stream<Item = Row> + Send {
        let mut ids = range(0..10);
        if self.shuffled {
            at.rng().shuffle(&mut ids);
        }
        let (first, base) =
            (at.position().map_or(0, |cursor| cursor.next), at.epoch() as usize * 10);
        stream::iter((first..10).map(move |n| (self.read)(base + ids[n], Cursor { next: n + 1 })))
    }

    fn identity(&self) -> String {
        format!("version {}", self.version)
    }

    fn len(&self) -> Option<u64> {
        Some(10)
    }
}

#[tokio::test]
async fn a_source_knows_its_epoch_and_has_a_generator_for_each() {
    let build = || Pipeline::from_source(Table { shuffled: true, ..TABLE }).epochs(2);
    assert_eq!(build().len(), Some(20));
    let ids = all(build()).await;
    assert_eq!(sorted(ids.clone()), range(0..20));
    assert!((0..10).any(|n| ids[n] + 10 != ids[n + 10]));
    assert_resumes_anywhere(build).await;
}

#[tokio::test]
async fn a_bad_entry_is_a_bad_record_with_the_same_number_after_a_resume() {
    let read = |id, after| {
        Ok(if id == 6 { Entry::bad(Corrupt(id), after) } else { Entry::new(id, after) })
    };
    let build = || Pipeline::from_source(Table { read, ..TABLE });
    assert_eq!(slots(build()).await[5..8], [Ok(5), Err(6), Ok(7)]);
    let mut resumed = build().resume(checkpoint_after(build(), 6).await);
    assert_says(resumed.try_next().await.unwrap_err(), &["record 6", "stage \"source\""]);
}

#[tokio::test]
async fn a_failed_source_cannot_be_skipped_and_resumes_where_it_stopped() {
    let read =
        |id, after| if id == 4 { Err(Corrupt(id).into()) } else { Ok(Entry::new(id, after)) };
    let mut first = Pipeline::from_source(Table { read, ..TABLE }).skip_errors(9);
    assert_eq!(next_n(&mut first, 4).await, range(0..4));
    let error = first.try_next().await.unwrap_err();
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Environment, Some(&Corrupt(4))));

    let mended = Pipeline::from_source(TABLE).skip_errors(9).resume(first.checkpoint().unwrap());
    assert_eq!(all(mended).await, range(4..10));
}

#[tokio::test]
async fn a_source_that_fails_with_another_pipelines_bad_record_does_not_seem_to_end_well() {
    fn inner_error() -> Error {
        with_bad(1, &[0]).blocking().next().unwrap().unwrap_err()
    }

    let read = |_, _| Err(inner_error().into());
    let error = failure(Pipeline::from_source(Table { read, ..TABLE })).await;
    assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Environment, Some(&Corrupt(0))));
}

#[tokio::test]
async fn a_panic_in_a_source_names_it() {
    let read = |_, _| panic!("no connection");
    let error = failure(Pipeline::from_source(Table { read, ..TABLE }).named("orders")).await;
    assert_eq!((error.kind(), error.stage()), (ErrorKind::Panic, Some("orders")));
}

#[tokio::test]
async fn another_identity_is_refused() {
    let saved = checkpoint_after(Pipeline::from_source(TABLE), 3).await;
    let error = failure(Pipeline::from_source(Table { version: 2, ..TABLE }).resume(saved)).await;
    assert_eq!(error.kind(), ErrorKind::Checkpoint);
    assert_says(error, &["data has changed", "version 1", "version 2"]);
}
