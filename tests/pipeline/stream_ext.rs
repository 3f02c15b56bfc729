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
