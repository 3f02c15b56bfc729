//! Sending a request: redirects, and what lies between `object_store` and servers that are not as it
//! expects.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use http::header::{ACCEPT_ENCODING, CONTENT_RANGE, LOCATION, RANGE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use reqwest::Url;

use super::body::Extent;
use super::failure::Failure;
use super::headers::{Headers, origin};

const MOST_REDIRECTS: usize = 10;
/// What a request keeps when a redirect leads to another origin. Any other header may be a credential.
static KEPT: [HeaderName; 3] = [RANGE, ACCEPT_ENCODING, HeaderName::from_static("depth")];

/// Marks a request for an object, with the bytes that it asks for.
#[derive(Clone)]
pub(super) struct ForObject(pub Option<Range<u64>>);

/// What sets one store's server apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Server {
    pub headers: Arc<Headers>,
    /// The S3 region that requests are signed for.
    pub region: Option<String>,
    /// It unpacks an object that is stored with `Content-Encoding: gzip`, unless the client accepts
    /// gzip. Its listed size and its ranges are those of the stored bytes.
    pub unpacks_gzip: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub client: HttpClient,
    pub server: Server,
}

/// For a store that shares the connections of others.
impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

fn unusable(text: &str) -> Failure {
    Failure::Plain(ErrorKind::InvalidInput, text.into())
}

impl Transport {
    /// The answer after all redirects, and the URL that gave it.
    pub async fn send(&self, request: HttpRequest) -> Result<(HttpResponse, Url), HttpError> {
        let first = Url::parse(&request.uri().to_string());
        let first = first.map_err(|_| unusable("this is not a valid URL"))?;
        let mut url = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            let mut sent = request.clone();
            if url != first {
                let uri = url.as_str().parse();
                *sent.uri_mut() = uri.map_err(|_| unusable("a redirect leads to no valid URL"))?;
            }
            if url.origin() != first.origin() {
                let kept = request.headers().iter().filter(|(name, _)| KEPT.contains(name));
                *sent.headers_mut() =
                    kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            }
            self.server.headers.add_for(&url, sent.headers_mut());
            let response = self.client.execute(sent).await?;
            self.check_region(&response)?;
            // The body of a request for a token is a credential too.
            let is_redirect = [301, 302, 303, 307, 308].contains(&response.status().as_u16())
                && request.body().content_length() == 0;
            let Some(location) = response.headers().get(LOCATION).filter(|_| is_redirect) else {
                return Ok((response, url));
            };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes())).ok();
            let next = next.filter(|next| origin(next).is_some());
            url = next.ok_or_else(|| unusable("a redirect leads to no valid URL"))?;
            url.set_fragment(None);
        }
        Err(unusable("there are too many redirects").into())
    }

    fn check_region(&self, response: &HttpResponse) -> Result<(), Failure> {
        let named = response.headers().get("x-amz-bucket-region").and_then(|it| it.to_str().ok());
        // It becomes part of a host's name.
        let is_name = |name: &&str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        };
        match (named.filter(is_name), &self.server.region, response.status().as_u16()) {
            (Some(named), Some(signed), 301 | 307 | 400) if named != signed => {
                Err(Failure::OtherRegion(named.into()))
            }
            _ => Ok(()),
        }
    }
}

/// Why a response holds no data.
pub(super) async fn refusal(response: HttpResponse) -> Failure {
    let (head, body) = response.into_parts();
    let top = body.bytes_stream().next().await.and_then(Result::ok).unwrap_or_default();
    Failure::of_answer(head.status, &head.headers, &String::from_utf8_lossy(&top))
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let object = request.extensions().get::<ForObject>().cloned();
        if object.is_some() && self.server.unpacks_gzip {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let is_webdav = request.method() == "PROPFIND";
        let (mut response, _) = self.send(request).await?;
        let status = response.status();
        // `object_store` drops a refusal's headers. It would also hold all of a file in memory, if
        // a server gives that in answer to any method.
        if (!status.is_success() && response.headers().contains_key(RETRY_AFTER))
            || (is_webdav && status == StatusCode::OK)
        {
            return Err(refusal(response).await.into());
        }
        if let Some(ForObject(asked)) = object.filter(|_| status.is_success()) {
            asked.inspect(|asked| accept_range(&mut response, asked));
            drop_foreign_text(response.headers_mut());
        }
        Ok(response)
    }
}

/// Makes the start of a range pass for all of it, which is all that `object_store` takes. The body
/// then ends early, and the reader goes on from there.
fn accept_range(response: &mut HttpResponse, asked: &Range<u64>) {
    if let Some(Extent { range: Some(range), size: Some(size) }) = Extent::of(response)
        && range.start == asked.start
        && range.end <= asked.end
    {
        let last = asked.end.min(size).saturating_sub(1);
        let whole = format!("bytes {}-{last}/{size}", range.start).parse().expect("it is ASCII");
        response.headers_mut().insert(CONTENT_RANGE, whole);
        *response.status_mut() = StatusCode::PARTIAL_CONTENT;
    }
}

/// `object_store` refuses an object whose file name or metadata is not ASCII.
fn drop_foreign_text(headers: &mut HeaderMap) {
    let foreign = headers.iter().filter(|(_, value)| value.to_str().is_err());
    for name in Vec::from_iter(foreign.map(|(name, _)| name.clone())) {
        headers.remove(name);
    }
}
