//! The requests that only a cloud's client makes: for pages of a listing, and for credentials.

use std::io::ErrorKind;

use async_trait::async_trait;
use http::StatusCode;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};

use super::keys::escaped_page;
use crate::storage::remote::connection::connect;
use crate::storage::remote::failure::{Failure, causes, scrubbed};
use crate::storage::remote::transport::{ForObject, Server, Transport, refusal};

/// Marks a request for a page of a listing.
#[derive(Clone)]
pub(super) struct ForListing;

/// A cloud's server, or the client for it.
#[derive(Debug)]
pub(super) struct Cloud<T>(pub T);

impl HttpConnector for Cloud<Server> {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let failed = |source| object_store::Error::Generic { store: "HTTP", source };
        let client = connect(options).map_err(failed)?;
        Ok(HttpClient::new(Cloud(Transport { client, server: self.0.clone() })))
    }
}

#[async_trait]
impl HttpService for Cloud<Transport> {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.extensions().get::<ForObject>().is_some() {
            self.0.call(request).await
        } else if request.extensions().get::<ForListing>().is_some() {
            page(self.0.call(request).await?).await
        } else {
            credentials(self.0.call(request).await).await
        }
    }
}

async fn page(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    if !response.status().is_success() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = body.bytes().await?;
    let page = String::from_utf8_lossy(&body);
    // `object_store` would take such a page for the last.
    if page.contains("<IsTruncated>true<") && !page.contains("<NextContinuationToken>") {
        let text = "the server cuts its listing short and gives no way to go on, as one without \
                    ListObjectsV2 does: name the files, or use a brace range";
        return Err(Failure::Plain(ErrorKind::InvalidData, text.into()).into());
    }
    Ok(HttpResponse::from_parts(head, escaped_page(&page).into()))
}

/// Says what a failed request was for. Its timeout or its 404 would seem to be the bucket's.
async fn credentials(answer: Result<HttpResponse, HttpError>) -> Result<HttpResponse, HttpError> {
    let (kind, cause) = match answer {
        // After a 403, `object_store` may go on with the older protocol of EC2's metadata service.
        Ok(response) if response.status() == StatusCode::FORBIDDEN => return Ok(response),
        Ok(response) if response.status().is_success() => return Ok(response),
        Ok(response) => match refusal(response).await {
            Failure::Plain(ErrorKind::Other, text) => (ErrorKind::Other, text),
            Failure::Plain(_, text) => (ErrorKind::PermissionDenied, text),
            busy => return Err(busy.into()),
        },
        Err(error) if causes(&error).any(|cause| cause.is::<Failure>()) => return Err(error),
        Err(error) => (ErrorKind::Other, scrubbed(&error)),
    };
    let text = format!(
        "the request for credentials failed ({cause}): give others, or for a public bucket the \
         option skip_signature=true"
    );
    Err(Failure::Plain(kind, text).into())
}
