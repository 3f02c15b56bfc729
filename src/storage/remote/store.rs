//! What a store must do.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};

use super::network::with_timeout;

/// A place that holds files by key, for [`Remote::store`](super::Remote::store).
///
/// Do each thing once, and leave retries, timeouts, reading ahead and caching to the caller. The
/// kind of an error decides what happens next, and its text is shown to users.
///
/// | Kind | Is |
/// |---|---|
/// | `NotFound`, `InvalidInput`, `InvalidData`, `Unsupported` | final |
/// | `PermissionDenied` | tried twice more, in case a credential has just been renewed |
/// | any other | tried again, after a growing pause |
///
/// ```
/// use std::io;
/// use std::ops::Range;
///
/// use batchline::prelude::*;
/// use batchline::storage::{Object, Remote, Store};
/// use bytes::Bytes;
/// use futures::{Stream, stream};
///
/// struct One(Bytes);
///
/// impl Store for One {
///     async fn stat(&self, key: &str) -> io::Result<Object> {
///         Ok(Object::new(key, self.0.len() as u64))
///     }
///
///     fn read(&self, _: &Object, bytes: Range<u64>) -> impl Stream<Item = io::Result<Bytes>> + Send {
///         stream::iter([Ok(self.0.slice(bytes.start as usize..bytes.end as usize))])
///     }
/// }
///
/// let remote = Remote::new().store("own://", One("a\nb\n".into()));
/// let letters = lines(Files::from("own://any.txt").remote(remote));
/// assert_eq!(letters.blocking().collect::<Result<String, _>>()?, "ab");
/// # Ok::<(), BoxError>(())
/// ```
pub trait Store: Send + Sync + 'static {
    /// The object with this key.
    fn stat(&self, key: &str) -> impl Future<Output = io::Result<Object>> + Send;

    /// Some bytes of an object, which are never none. If it is no longer the version that was
    /// listed, fail with `InvalidData`. If the stream ends early, the rest is asked for.
    fn read(
        &self,
        object: &Object,
        bytes: Range<u64>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send;

    /// All objects at any depth below `folder`, in any order. It has no final slash, and is empty
    /// for the root. Folders and globs need this.
    fn list(&self, folder: &str) -> impl Stream<Item = io::Result<Object>> + Send {
        let refusal =
            format!("this store cannot list \"{folder}\": name the files, or use a brace range");
        futures::stream::iter([Err(io::Error::new(io::ErrorKind::Unsupported, refusal))])
    }
}

/// A file in a [`Store`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Object {
    pub(crate) key: String,
    pub(crate) size: u64,
    pub(crate) version: Option<String>,
    /// Its server ignores ranges, so each read starts at the top.
    pub(crate) is_sequential: bool,
    /// Its web server gives neither an ETag nor a time, so what an earlier run kept may be stale.
    pub(crate) hides_changes: bool,
}

impl Object {
    /// An object of `size` bytes.
    pub fn new(key: impl Into<String>, size: u64) -> Self {
        Self { key: key.into(), size, version: None, is_sequential: false, hides_changes: false }
    }

    /// Adds what changes with its content, such as an ETag. Checkpoints, caches and indexes check it.
    /// Without it, they take an object of the same key and size to be unchanged.
    pub fn with_version(self, version: impl Into<String>) -> Self {
        Self { version: Some(version.into()), ..self }
    }

    /// Its key, from the root of the store.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its number of bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// See [`with_version`](Self::with_version).
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }
}

/// A URL, taken apart.
pub(super) struct Location {
    pub store: Arc<dyn AnyStore>,
    /// The URL up to the key, and what follows the key.
    pub root: String,
    pub query: String,
    pub key: String,
}

/// Part of a listing, and the token of the next part unless this is the last.
pub(super) type Page = (Vec<Object>, Option<String>);

/// [`Store`] as a trait object, with what only our own stores can do. `timeout` is the longest wait
/// for one answer.
#[async_trait]
pub(super) trait AnyStore: Send + Sync {
    async fn stat(&self, key: &str, timeout: Duration) -> io::Result<Object>;

    fn read<'a>(&'a self, object: &'a Object, bytes: Range<u64>) -> Body<'a>;

    /// Lists at least the keys that start with `prefix`.
    async fn page(&self, prefix: &str, token: Option<&str>, timeout: Duration) -> io::Result<Page>;

    /// Refuses a key that can be listed, but not read.
    fn check_key(&self, _key: &str) -> io::Result<()> {
        Ok(())
    }
}

pub(super) type Body<'a> = BoxStream<'a, io::Result<Bytes>>;

#[async_trait]
impl<S: Store> AnyStore for S {
    async fn stat(&self, key: &str, timeout: Duration) -> io::Result<Object> {
        with_timeout(timeout, Store::stat(self, key)).await
    }

    fn read<'a>(&'a self, object: &'a Object, bytes: Range<u64>) -> Body<'a> {
        Store::read(self, object, bytes).boxed()
    }

    async fn page(&self, prefix: &str, _: Option<&str>, timeout: Duration) -> io::Result<Page> {
        let (folder, _) = prefix.rsplit_once('/').unwrap_or_default();
        let (mut listing, mut objects) = (self.list(folder).boxed(), Vec::new());
        while let Some(object) = with_timeout(timeout, listing.try_next()).await? {
            objects.push(object);
        }
        Ok((objects, None))
    }
}
