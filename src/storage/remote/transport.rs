//! Between `object_store` and the network, where servers are not as it expects.

use futures::future::BoxFuture;
use http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_RANGE, RANGE};
use http::{Method, StatusCode, Uri};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path;

#[derive(Debug, Default)]
pub(super) struct Transport {
    /// One to share, in place of a new one.
    pub client: Option<HttpClient>,
    /// `object_store` escapes a path in its own way, but to a server or a signature `%2F` is no `/`
    /// and `%2B` no `+`.
    pub as_written: Option<(Path, Uri)>,
}

impl HttpConnector for Transport {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let new = || ReqwestConnector::default().connect(options);
        let client = self.client.clone().map_or_else(new, Ok)?;
        Ok(HttpClient::new(Connected { client, as_written: self.as_written.clone() }))
    }
}

#[derive(Debug)]
struct Connected {
    client: HttpClient,
    as_written: Option<(Path, Uri)>,
}

impl HttpService for Connected {
    fn call<'a: 'b, 'b>(
        &'a self,
        mut request: HttpRequest,
    ) -> BoxFuture<'b, Result<HttpResponse, HttpError>> {
        if let Some((path, uri)) = &self.as_written
            && request.method() == Method::GET
            && Path::from_url_path(request.uri().path()).is_ok_and(|asked| asked == *path)
        {
            *request.uri_mut() = uri.clone();
        }
        let wants_range = request.headers().contains_key(RANGE);
        Box::pin(async move {
            let mut response = self.client.execute(request).await?;
            // `rclone serve s3` gives the range, but with the status of a whole file.
            if wants_range && response.status() == StatusCode::OK && is_a_range(&response) {
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            }
            // `object_store` refuses a file whose name there is not ASCII.
            response.headers_mut().remove(CONTENT_DISPOSITION);
            Ok(response)
        })
    }
}

/// Whether the body claims to be a range, and is as long as that.
fn is_a_range(response: &HttpResponse) -> bool {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let agrees = || {
        let range = header(CONTENT_RANGE)?.strip_prefix("bytes ")?.split_once('/')?.0;
        let (first, last) = range.split_once('-')?;
        let [first, last, len] = [first, last, header(CONTENT_LENGTH)?].map(str::parse::<u64>);
        Some(last.ok()?.checked_sub(first.ok()?)? == len.ok()?.checked_sub(1)?)
    };
    agrees() == Some(true)
}
