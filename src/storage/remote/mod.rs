//! Files behind URLs.

#[cfg(feature = "http")]
mod body;
mod cache;
mod clients;
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
mod cloud;
#[cfg(feature = "http")]
mod connection;
#[cfg(feature = "http")]
mod failure;
pub(crate) mod find;
#[cfg(feature = "http")]
mod headers;
mod network;
#[cfg(feature = "http")]
pub(crate) mod objects;
mod read;
mod store;
#[cfg(feature = "http")]
mod transport;
#[cfg(feature = "http")]
mod web;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

use self::cache::Cache;
pub(crate) use self::read::RemoteFile;
use self::store::AnyStore;
pub use self::store::{Object, Store};
use crate::error::{Result, positive};
use crate::system::fork::PerProcess;

/// How to reach URLs, for [`Files::remote`](crate::reader::Files::remote).
///
/// By default, the clouds take their endpoints and credentials from their usual environment
/// variables, then from an AWS profile, and then from the machine's identity. Requests run on a few
/// threads that the whole process shares, so neither a busy trainer nor a paused clock can make one
/// time out.
///
/// ```no_run
/// use batchline::prelude::*;
/// use batchline::reader::Json;
/// use batchline::storage::Remote;
///
/// let remote = Remote::new().option("region", "eu-west-1").cache("ssd/cache", 100 << 30);
/// let records = jsonl::<Json>(Files::from("s3://corpus/train-*.jsonl.zst").remote(remote));
/// ```
// Options and headers hold credentials, which must not be printed.
#[derive(Clone, derive_more::Debug)]
#[debug("Remote {{ cache: {cache:?}, .. }}")]
#[must_use]
pub struct Remote {
    stores: Vec<(String, Arc<dyn AnyStore>)>,
    options: Vec<(String, String)>,
    headers: Vec<Header>,
    retries: u32,
    idle_timeout: Duration,
    max_requests: usize,
    /// A forked child has its own, since requests of the parent would never give theirs back.
    permits: Arc<PerProcess<Semaphore>>,
    cache: Option<Cache>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only web servers get headers"))]
struct Header {
    /// Without it, the header is for the one server that the paths name.
    origin: Option<String>,
    name: String,
    value: String,
}

impl Remote {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            stores: Vec::new(),
            options: Vec::new(),
            headers: Vec::new(),
            retries: 10,
            idle_timeout: Duration::from_secs(30),
            max_requests: 128,
            permits: PerProcess::new().into(),
            cache: None,
        }
    }

    /// Configures the cloud of each URL, by a key of the `object_store` crate: `endpoint`, `region`,
    /// `access_key_id`, `secret_access_key`, `skip_signature` for public buckets, and so on. Google's
    /// endpoint is `base_url`. S3 also takes the name of a `profile`, and Azure a `connection_string`.
    ///
    /// A key that starts with `aws_`, `google_` or `azure_` is for that cloud alone.
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.options.push((key.to_lowercase(), value.into()));
        self
    }

    /// Sends a header, such as `Authorization`, to the web server that the paths name.
    ///
    /// It does not follow a redirect to another origin, which is another scheme, host or port. Paths
    /// with several origins are refused, so use [`header_for`](Self::header_for) with those.
    /// `User-Agent` and `Accept` hold no secret, and go to every server.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(Header { origin: None, name: name.into(), value: value.into() });
        self
    }

    /// Sends a header to one origin alone, whether a path or a redirect leads there.
    ///
    /// ```
    /// use batchline::storage::Remote;
    ///
    /// let remote = Remote::new().header_for("https://example.com", "Authorization", "Bearer 123");
    /// ```
    pub fn header_for(mut self, origin: &str, name: &str, value: &str) -> Self {
        let origin = Some(origin.into());
        self.headers.push(Header { origin, name: name.into(), value: value.into() });
        self
    }

    /// Reads the URLs below `prefix` from a store of your own. What follows the prefix is the key.
    pub fn store(mut self, prefix: &str, store: impl Store) -> Self {
        let slash = if prefix.ends_with('/') { "" } else { "/" };
        self.stores.push((format!("{prefix}{slash}"), Arc::new(store)));
        self
    }

    /// Gives up after this many more tries in a row that bring no new byte. The default is 10, with
    /// pauses that double from 0.1 s up to 10 s, on top of any wait that the server asks for. The first
    /// request for a URL stops after 4 unless the server says that it is busy, since a wrong URL
    /// shows there.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Tries again when a server has been silent for this long. The default is 30 s. A slow download
    /// and a slow consumer are no silence.
    pub fn idle_timeout(self, timeout: Duration) -> Self {
        Self { idle_timeout: timeout, ..self }
    }

    /// Keeps at most this many requests under way, over all clones. The default is 128.
    /// Those to a server that ignores ranges are not counted, since each lasts as long as its file.
    pub fn max_requests(self, count: usize) -> Self {
        Self { max_requests: count, permits: PerProcess::new().into(), ..self }
    }

    /// Keeps up to `bytes` of what was read in a folder, and drops what was least recently used.
    ///
    /// Processes can share the folder, and be killed at any moment. If it fills the disk, reading
    /// goes on without it.
    pub fn cache(self, folder: impl Into<PathBuf>, bytes: u64) -> Self {
        Self { cache: Some(Cache::new(folder.into(), bytes)), ..self }
    }

    /// Refuses a header that names no origin if the URLs of one list of paths have several.
    #[cfg_attr(not(feature = "http"), expect(unused_variables))]
    pub(crate) fn check_origins(&self, urls: &[String]) -> Result<()> {
        #[cfg(feature = "http")]
        headers::check_origins(self, urls)?;
        Ok(())
    }

    /// The user's store for a URL, with its prefix.
    fn own_store(&self, url: &str) -> Option<&(String, Arc<dyn AnyStore>)> {
        let is_below =
            |prefix: &str| url.starts_with(prefix) || prefix.strip_suffix('/') == Some(url);
        let own = self.stores.iter().filter(|(prefix, _)| is_below(prefix));
        own.max_by_key(|(prefix, _)| prefix.len())
    }

    /// Waits until one more request may be under way.
    async fn permit(&self) -> impl Sized {
        let count = self.max_requests.min(Semaphore::MAX_PERMITS);
        self.permits.get_or_init(|| Semaphore::new(count)).acquire().await
    }

    fn check(&self) -> Result<()> {
        positive("the limit on requests", self.max_requests)?;
        positive("the idle timeout", usize::from(!self.idle_timeout.is_zero()))?;
        self.cache.as_ref().map_or(Ok(()), Cache::prepare)
    }
}

impl Default for Remote {
    fn default() -> Self {
        Self::new()
    }
}

/// The scheme of a URL and what follows `://`, or `None` for a path.
pub(crate) fn split_scheme(name: &str) -> Option<(&str, &str)> {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
    name.split_once("://").filter(|(scheme, _)| scheme.len() > 1 && scheme.chars().all(is_part))
}

/// A path or URL without its password and its query, either of which can be a credential.
pub(crate) fn redacted(name: &str) -> String {
    let Some((scheme, rest)) = split_scheme(name.trim_start()) else { return name.into() };
    // Elsewhere than on the web, a question mark with no parameter after it is a wildcard.
    let is_web = scheme.to_lowercase().starts_with("http");
    let query = rest.split_once('?').filter(|(_, query)| is_web || query.contains('='));
    let rest = query.map_or(rest, |(rest, _)| rest);
    let host = rest.split('/').next().unwrap_or_default();
    let has_password = !host.starts_with('[')
        && host.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let shown = match host.rfind('@') {
        // A password can hold any character, and its end may have gone with the query.
        _ if has_password && (query.is_some() || rest.contains('@')) => {
            rest.rsplit_once('@').map_or("...", |(_, shown)| shown)
        }
        // Azure names a container before an `@`.
        Some(at) if is_web => &rest[at + 1..],
        _ => rest,
    };
    format!("{scheme}://{shown}")
}
