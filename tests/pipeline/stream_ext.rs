//! A pipeline is a `Stream`, and its own methods win over those of the `StreamExt` traits.

/// Uses each method that a `StreamExt` also has. Only a `Pipeline` has `checkpoint`.
macro_rules! own_methods_win {
    () => {
        #[tokio::test]
        async fn the_pipelines_own_methods_win() {
            let mut items = sampler::sequential(3)
                .chain(sampler::sequential(3..9))
                .map(|id| id + 1)
                .filter(|id| id % 2 == 1)
                .flat_map(|id| [id, id])
                .skip(1)
                .scan(0, |sum, id| std::mem::replace(sum, id) + id)
                .zip(sampler::sequential(9))
                .enumerate()
                .take(4)
                .par_map(2, |(n, (sum, _))| (n, sum))
                .batch(2)
                .prefetch(2);
            assert_eq!(items.next().await.unwrap().unwrap(), [(0, 1), (1, 4)]);
            assert_eq!(items.try_next().await.unwrap().unwrap(), [(2, 6), (3, 8)]);
            assert_eq!(items.checkpoint().unwrap().delivered(), 2);
        }
    };
}

mod with_futures {
    use batchline::prelude::*;
    use futures::{StreamExt, TryStreamExt};

    own_methods_win!();

    #[tokio::test]
    async fn foreign_combinators_on_a_borrow_leave_the_checkpoint_exact() {
        let mut ids = sampler::sequential(5);
        let head: Vec<_> =
            ids.by_ref().take_while(|_| async { true }).take(2).try_collect().await.unwrap();
        let rest = sampler::sequential(5).resume(ids.checkpoint().unwrap());
        assert_eq!((head, rest.try_collect().await.unwrap()), (vec![0, 1], vec![2, 3, 4]));
    }
}

mod with_tokio_stream {
    use batchline::prelude::*;
    use tokio_stream::StreamExt;

    own_methods_win!();

    #[tokio::test]
    async fn a_pipeline_can_be_collected_on_another_task() {
        let ids = tokio::spawn(sampler::sequential(3).collect::<Result<Vec<_>, _>>());
        assert_eq!(ids.await.unwrap().unwrap(), [0, 1, 2]);
    }
}

#[test]
fn what_users_keep_in_their_own_types_can_cross_threads() {
    use batchline::prelude::*;
    use batchline::{Blocking, Error, Origin, Recording, Stats, Threads};
    use batchline::{data::Record, storage::Remote, transform::Transforms};

    fn shared<T: Send + Sync + 'static>() {}
    fn moved<T: Send + Unpin + 'static>() {}
    shared::<(Error, Checkpoint, Stats, Origin, Recording)>();
    shared::<(Files, Remote, Tokenizer, Threads, sampler::Timeline)>();
    shared::<(Record, PaddedBatch, PackedBatch, Transforms)>();
    moved::<(Pipeline<std::cell::Cell<u8>>, Blocking<u8>)>();
}

mod on_results {
    use batchline::prelude::*;
    use futures::{StreamExt, TryStreamExt};

    use crate::common::outcomes;
    use crate::support::{assert_resumes_anywhere, with_bad};

    fn ids() -> Pipeline<usize> {
        with_bad(20, &[3, 11])
    }

    async fn plain<T>(
        stream: impl futures::Stream<Item = batchline::Result<T>>,
    ) -> Vec<Result<T, String>> {
        stream.map_err(|error| error.to_string()).collect().await
    }

    /// The pipeline's own form gives what that of the trait does, and resumes anywhere.
    macro_rules! assert_own_form {
        ($($method:ident($($argument:expr),*);)*) => {$(
            let expected = plain(BatchStreamExt::$method(ids(), $($argument),*)).await;
            assert_eq!(outcomes(ids().$method($($argument),*)).await, expected, stringify!($method));
            assert_resumes_anywhere(|| ids().$method($($argument),*)).await;
        )*};
    }

    #[tokio::test]
    async fn each_try_form_keeps_the_checkpoint() {
        assert_own_form! {
            try_shuffle(6, 42);
            try_sort_pool(6, |id: &usize| id % 4);
            try_batch(3);
            try_batch_drop_last(3);
            try_batch_by_tokens(8, |id: &usize| 1 + id % 4);
            try_prefetch(2);
            try_prefetch_bytes(100, |id: &usize| *id);
        }
    }

    #[tokio::test]
    async fn chunks_are_batches() {
        let batches = outcomes(ids().batch(3)).await;
        assert_eq!(outcomes(ids().chunks(3)).await, batches);
        assert_eq!(outcomes(ids().try_chunks(3)).await, batches);
        assert_resumes_anywhere(|| ids().chunks(3).try_chunks(2)).await;
    }

    /// A method that is added to the trait must be given to `Pipeline` too.
    #[test]
    fn no_method_of_the_trait_is_left_to_it() {
        let own = include_str!("../../src/combinators/mod.rs");
        let lines = include_str!("../../src/stream/ext.rs").lines();
        let names = lines.filter_map(|line| line.strip_prefix("    fn ")?.split(['<', '(']).next());
        let names = Vec::from_iter(names);
        assert!(names.contains(&"try_batch"));
        for name in names {
            assert!(
                ['<', '('].iter().any(|next| own.contains(&format!("pub fn {name}{next}"))),
                "{name}"
            );
        }
    }
}
