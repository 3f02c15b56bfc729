//! A store of the `object_store` crate as one of ours.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, ObjectStore, RetryConfig};

use super::body::cut;
use super::failure::{changed, io_error};
use super::transport::ForObject;
use super::{Object, Store};

pub(crate) struct Objects(pub Arc<dyn ObjectStore>);

/// Retries are ours, which go on from the last byte.
pub(super) fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// Refuses a key that `object_store` cannot ask for, or would take for another.
pub(super) fn path(key: &str) -> io::Result<Path> {
    Path::parse(key).ok().filter(|path| path.as_ref() == key).ok_or_else(|| {
        let text = format!(
            "the key {key:?} cannot be read, since it has an empty name, `.`, `..` or a control \
             character: rename the object, or use a pattern that leaves it out"
        );
        io::Error::new(ErrorKind::InvalidInput, text)
    })
}

/// An ETag, or else the time of the last change.
pub(super) fn version(etag: Option<&str>, modified: i64) -> String {
    // Listings and headers quote an ETag differently.
    let bare = |tag: &str| tag.trim_start_matches("W/").trim_matches('"').to_owned();
    etag.map_or_else(|| modified.to_string(), bare)
}

pub(super) fn object(meta: &ObjectMeta) -> Object {
    let version = version(meta.e_tag.as_deref(), meta.last_modified.timestamp());
    Object::new(meta.location.as_ref(), meta.size).with_version(version)
}

impl Objects {
    async fn get(&self, key: &str, range: Option<Range<u64>>, head: bool) -> io::Result<GetResult> {
        let mut options =
            GetOptions { range: range.clone().map(Into::into), head, ..GetOptions::default() };
        options.extensions.insert(ForObject(range));
        self.0.get_opts(&path(key)?, options).await.map_err(io_error)
    }
}

impl Store for Objects {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        self.get(key, None, true).await.map(|found| object(&found.meta))
    }

    fn read(
        &self,
        listed: &Object,
        bytes: Range<u64>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send {
        try_stream! {
            let range = Some(bytes.clone()).filter(|bytes| *bytes != (0..listed.size));
            let found = self.get(&listed.key, range, false).await?;
            if (found.meta.size, &object(&found.meta).version) != (listed.size, &listed.version) {
                Err(changed())?;
            }
            let start = found.range.start;
            for await piece in cut(found.into_stream().map_err(io_error), start, bytes, listed.size) {
                yield piece?;
            }
        }
    }

    fn list(&self, folder: &str) -> impl Stream<Item = io::Result<Object>> + Send {
        try_stream! {
            for await meta in self.0.list(Some(&path(folder)?)) {
                yield object(&meta.map_err(io_error)?);
            }
        }
    }
}
