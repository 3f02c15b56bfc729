//! A file on a web server, or a WebDAV folder.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_stream::try_stream;
use async_trait::async_trait;
use bytes::Bytes;
use flate2::Crc;
use futures::{Stream, StreamExt, TryStreamExt};
use http::header::{CONTENT_TYPE, ETAG, HeaderName, LAST_MODIFIED, RANGE};
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody, HttpResponse};
use object_store::http::HttpBuilder;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use scopeguard::ScopeGuard;
use tokio::sync::Mutex;

use super::body::{Extent, cut};
use super::connection::{connect, default_options};
use super::failure::{HOLDS_CREDENTIALS, changed, io_error, scrubbed, seconds_since_1970};
use super::headers::Headers;
use super::network::{Busy, with_timeout};
use super::objects::{Objects, no_retries, version};
use super::store::{AnyStore, Body, Location, Page};
use super::transport::{Server, Transport, refusal};
use super::{Object, Remote};
use crate::error::{Error, Result};

/// No file with one of these extensions is a web page.
const DATA_EXTENSIONS: [&str; 24] = [
    "arrow", "bin", "bz2", "csv", "ctf", "gz", "idx", "jpeg", "jpg", "json", "jsonl", "lz4",
    "ndjson", "npy", "npz", "parquet", "png", "tar", "tfrecord", "tgz", "tsv", "txt", "xz", "zst",
];

/// The store of one URL.
struct Web {
    transport: Transport,
    /// It is sent as it was written, since to a server or a signature `%2F` is no `/`.
    url: Url,
    key: String,
    /// Where the URL last led to. Hubs limit the requests to the server that redirects.
    target: Mutex<Url>,
    /// The checksum of a file whose server does not give its size.
    counted: OnceLock<u32>,
}

/// `rest` follows `://`. The first URL makes the `client`.
pub(super) fn location(
    scheme: &str,
    rest: &str,
    remote: &Remote,
    client: &mut Option<HttpClient>,
) -> Result<Location> {
    // A fragment is for a browser, and is never sent.
    let rest = rest.split('#').next().unwrap_or_default();
    let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
    let (host, key) = path.split_once('/').unwrap_or((path, ""));
    if host.contains('@') {
        return Err(Error::setup(HOLDS_CREDENTIALS));
    }
    let url = Url::parse(&format!("{scheme}://{rest}"));
    let url = url.map_err(|error| Error::setup(format!("this is not a valid URL: {error}")))?;
    let server = Server { headers: Headers::new(remote, &url)?.into(), ..Server::default() };
    let connected = client.take().map_or_else(|| connect(&default_options()), Ok);
    let connected = connected.map_err(|error| Error::setup(scrubbed(&*error)))?;
    let transport = Transport { client: client.insert(connected).clone(), server };
    let (key, target) = (percent_decode_str(key).decode_utf8_lossy(), Mutex::new(url.clone()));
    let store =
        Arc::new(Web { transport, url, key: key.to_string(), target, counted: OnceLock::new() });
    Ok(Location {
        store,
        root: format!("{scheme}://{host}/"),
        query: query.into(),
        key: key.into(),
    })
}

/// A response with data.
struct Download {
    response: HttpResponse,
    extent: Extent,
    /// After all redirects.
    url: Url,
}

impl Download {
    fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    fn modified(&self) -> Option<i64> {
        seconds_since_1970(self.header(LAST_MODIFIED)?)
    }

    fn version(&self) -> String {
        version(self.header(ETAG), self.modified().unwrap_or(0))
    }

    fn body(self) -> impl Stream<Item = io::Result<Bytes>> + Send + Unpin {
        self.response.into_body().bytes_stream().map_err(io_error)
    }
}

impl Web {
    async fn get(&self, url: &Url, bytes: Option<&Range<u64>>) -> io::Result<Download> {
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        let invalid = |_| io::Error::new(ErrorKind::InvalidInput, "this is not a valid URL");
        *request.uri_mut() = url.as_str().parse().map_err(invalid)?;
        if let Some(Range { start, end }) = bytes {
            let range = format!("bytes={start}-{}", end - 1).parse().expect("it is ASCII");
            request.headers_mut().insert(RANGE, range);
        }
        let (response, url) = self.transport.send(request).await.map_err(io_error)?;
        if ![200, 203, 206].contains(&response.status().as_u16()) {
            return Err(refusal(response).await.into());
        }
        let extent = Extent::of(&response);
        let extent = extent.ok_or_else(|| io::Error::other("the server sent no valid range"))?;
        let first = bytes.map_or(0, |bytes| bytes.start);
        match &extent.range {
            Some(range) if !range.contains(&first) => Err(io::Error::other(format!(
                "the server sent the bytes {range:?}, and was asked for those from {first}"
            ))),
            _ => Ok(Download { response, extent, url }),
        }
    }

    /// The first byte, or the whole file if that is the only way to its size.
    async fn probe(&self) -> io::Result<Download> {
        // A signed URL allows no HEAD, and this also shows whether the server knows ranges.
        match self.get(&self.url, Some(&(0..1))).await {
            Ok(answer) => match answer.extent {
                Extent { range: Some(_), size: None } | Extent { range: None, size: Some(1) } => {
                    self.get(&answer.url, None).await
                }
                _ => Ok(answer),
            },
            // An empty file has no first byte.
            Err(error) if error.kind() == ErrorKind::InvalidData => self.get(&self.url, None).await,
            // Some WebDAV servers refuse GET for a folder.
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                Err(io::Error::new(ErrorKind::NotFound, error))
            }
            Err(error) => Err(error),
        }
    }

    /// Refuses a web page that stands where a folder or a data file was named.
    fn check_page(&self, target: &Url) -> io::Result<()> {
        let extension = self.key.rsplit_once('.').unwrap_or_default().1.to_lowercase();
        let is_folder =
            target.path().strip_suffix('/') == Some(self.url.path().trim_end_matches('/'));
        let text = if is_folder {
            "this is a folder, and only WebDAV can list one: name the files, or use a brace range"
        } else if DATA_EXTENSIONS.contains(&&*extension) {
            "the server sent a web page, such as a preview or a login form, in place of the file: \
             use the link that downloads the file, and a header if it needs a token"
        } else {
            return Ok(());
        };
        Err(io::Error::new(ErrorKind::NotFound, text))
    }

    /// Asks `url` for some bytes, and checks that the file is still the one that was listed.
    async fn get_same(
        &self,
        url: &Url,
        listed: &Object,
        bytes: &Range<u64>,
    ) -> io::Result<Download> {
        let is_whole = listed.is_sequential || *bytes == (0..listed.size);
        let answer = self.get(url, Some(bytes).filter(|_| !is_whole)).await?;
        let has_version = answer.header(ETAG).is_some() || self.counted.get().is_none();
        if answer.extent.size.is_some_and(|size| size != listed.size)
            || (has_version && listed.version() != Some(&answer.version()))
        {
            return Err(changed().into());
        }
        Ok(answer)
    }

    async fn open(&self, listed: &Object, bytes: &Range<u64>) -> io::Result<Download> {
        if listed.key != self.key {
            let mut url = self.url.clone();
            url.path_segments_mut().expect("it has a host").clear().extend(listed.key.split('/'));
            return self.get_same(&url, listed, bytes).await;
        }
        let known = self.target.lock().await.clone();
        if known == self.url {
            let answer = self.get_same(&self.url, listed, bytes).await?;
            self.target.lock().await.clone_from(&answer.url);
            return Ok(answer);
        }
        // A mirror that is silent or busy may stay so, and then the next request starts from the URL
        // again. A timeout shows here only as a drop.
        let forget = scopeguard::guard((), |()| {
            let _in_use = self.target.try_lock().map(|mut target| target.clone_from(&self.url));
        });
        let answer = self.get_same(&known, listed, bytes).await;
        let is_busy = answer.as_ref().is_err_and(|error| Busy::of(error).is_some());
        if is_busy {
            drop(forget)
        } else {
            ScopeGuard::into_inner(forget)
        }
        if answer.is_ok() || is_busy {
            return answer;
        }
        // Servers have many ways to say that a signed URL has expired. Of the requests that failed
        // together, one follows the redirect again and the others wait.
        let mut target = self.target.lock().await;
        if *target != known {
            let renewed = target.clone();
            drop(target);
            if let Ok(answer) = self.get_same(&renewed, listed, bytes).await {
                return Ok(answer);
            }
            target = self.target.lock().await;
        }
        let answer = self.get_same(&self.url, listed, bytes).await?;
        target.clone_from(&answer.url);
        Ok(answer)
    }
}

#[async_trait]
impl AnyStore for Web {
    async fn stat(&self, _: &str, timeout: Duration) -> io::Result<Object> {
        let answer = with_timeout(timeout, self.probe()).await?;
        if let Extent { range: Some(_), size: None } = answer.extent {
            let text = "the server gives only parts of the file, and does not say its size";
            return Err(io::Error::new(ErrorKind::InvalidData, text));
        }
        let (has_etag, target) = (answer.header(ETAG).is_some(), answer.url.clone());
        let mut object = Object {
            is_sequential: answer.extent.range.is_none(),
            hides_changes: !has_etag && answer.modified().is_none(),
            ..Object::new(&self.key, 0).with_version(answer.version())
        };
        let is_html = answer.header(CONTENT_TYPE).is_some_and(|it| it.starts_with("text/html"));
        let (size, mut body) = (answer.extent.size, answer.body());
        let mut piece = with_timeout(timeout, body.try_next()).await?;
        // Some servers call anything HTML, so the first byte must agree.
        let first = piece.as_ref().and_then(|piece| piece.first());
        if is_html && first.is_some_and(|&byte| byte == b'<' || byte.is_ascii_whitespace()) {
            self.check_page(&target)?;
        }
        if let Some(size) = size {
            object.size = size;
            if !object.is_sequential {
                // To the end, which lets the connection be used again.
                with_timeout(timeout, body.try_next()).await?;
            }
        } else {
            // Readers need the size first. A copy of the body could fill the disk, so it is only counted.
            let mut crc = Crc::new();
            while let Some(bytes) = piece {
                object.size += bytes.len() as u64;
                crc.update(&bytes);
                piece = with_timeout(timeout, body.try_next()).await?;
            }
            let sum = self.counted.get_or_init(|| crc.sum());
            if !has_etag {
                // Such a file is often made anew for each request, with the present time.
                (object.version, object.hides_changes) = (Some(format!("crc-{sum:08x}")), false);
            }
        }
        *self.target.lock().await = target;
        Ok(object)
    }

    fn read<'a>(&'a self, listed: &'a Object, bytes: Range<u64>) -> Body<'a> {
        Box::pin(try_stream! {
            let answer = self.open(listed, &bytes).await?;
            let start = answer.extent.range.as_ref().map_or(0, |range| range.start);
            let sum = self.counted.get().copied().filter(|_| start == 0);
            let body = verified(answer.body(), listed.size, sum);
            for await piece in cut(body, start, bytes, listed.size) {
                yield piece?;
            }
        })
    }

    async fn page(&self, prefix: &str, _: Option<&str>, timeout: Duration) -> io::Result<Page> {
        let mut root = self.url.clone();
        root.set_path("");
        let builder = HttpBuilder::new().with_url(root).with_retry(no_retries());
        let error = match builder.with_http_connector(self.transport.clone()).build() {
            Ok(store) => match Objects(Arc::new(store)).page(prefix, None, timeout).await {
                Err(error) if Busy::of(&error).is_none() => error.to_string(),
                page => return page,
            },
            Err(error) => scrubbed(&error),
        };
        let fix = "only WebDAV can list a web folder, so name the files, or use a brace range";
        Err(io::Error::new(ErrorKind::Unsupported, format!("{fix}: {error}")))
    }
}

/// Fails at the last of `size` bytes unless they have the checksum `sum`, if there is one.
fn verified(
    body: impl Stream<Item = io::Result<Bytes>>,
    size: u64,
    sum: Option<u32>,
) -> impl Stream<Item = io::Result<Bytes>> {
    let (mut crc, mut len) = (Crc::new(), 0);
    body.map(move |piece| {
        let Some(sum) = sum else { return piece };
        let piece = piece?;
        crc.update(&piece);
        len += piece.len() as u64;
        if len == size && crc.sum() != sum { Err(changed().into()) } else { Ok(piece) }
    })
}
