//! A dataset's reads, away from the async runtime.

use crate::error::{BoxError, Error, catch_panic};

/// One result for each index, from a `load` that appends them in order up to its first failure.
pub(crate) async fn on_thread<T: Send + 'static>(
    indices: &[usize],
    load: impl FnOnce(&[usize], &mut Vec<Result<T, BoxError>>) -> Result<(), BoxError> + Send + 'static,
) -> Vec<Result<T, BoxError>> {
    let wanted = indices.to_vec();
    let loaded = tokio::task::spawn_blocking(move || {
        let mut records = Vec::with_capacity(wanted.len());
        let outcome =
            catch_panic(|| load(&wanted, &mut records)).unwrap_or_else(|panic| Err(panic.into()));
        records.extend(outcome.err().map(Err));
        records
    });
    let mut records = loaded.await.unwrap_or_else(|error| vec![Err(Error::fatal(error).into())]);
    records.resize_with(indices.len(), || Err(Error::fatal("an earlier read failed").into()));
    records
}
