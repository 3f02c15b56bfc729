//! From a URL to the client of its web server or cloud.

use std::sync::Arc;

use object_store::client::HttpClient;
use percent_encoding::percent_decode_str;
use reqwest::Url;

use super::Remote;
use super::connection::{connect, default_options};
use super::failure::scrubbed;
use super::headers::Headers;
use super::store::Location;
use super::transport::{Server, Transport};
use super::web::Web;
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Clients {
    /// Each URL on the web has a store of its own, and they share connections.
    web: Option<HttpClient>,
    /// By their root.
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    buckets: std::collections::HashMap<String, Arc<dyn super::store::AnyStore>>,
}

fn holds_credentials() -> Error {
    Error::setup("a URL must not hold credentials: use `Remote::header` or `Remote::option`")
}

impl Clients {
    /// `rest` follows `://`.
    pub fn on_the_web(&mut self, scheme: &str, rest: &str, remote: &Remote) -> Result<Location> {
        // A fragment is for a browser, and is never sent.
        let rest = rest.split('#').next().unwrap_or_default();
        let (path, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (host, key) = path.split_once('/').unwrap_or((path, ""));
        if host.contains('@') {
            return Err(holds_credentials());
        }
        let url = Url::parse(&format!("{scheme}://{rest}"));
        let url = url.map_err(|error| Error::setup(format!("this is not a valid URL: {error}")))?;
        let headers = Arc::new(Headers::new(remote, &url)?);
        let client = match &self.web {
            Some(client) => client,
            None => {
                let client = connect(&default_options());
                self.web.insert(client.map_err(|error| Error::setup(scrubbed(&*error)))?)
            }
        };
        let transport =
            Transport { client: client.clone(), server: Server { headers, ..Server::default() } };
        let key = percent_decode_str(key).decode_utf8_lossy().into_owned();
        let store = Arc::new(Web::new(transport, url, key.clone()));
        Ok(Location { store, root: format!("{scheme}://{host}/"), query: query.into(), key })
    }

    /// `rest` follows `://`. It is `None` if the feature is off.
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    pub fn in_a_cloud(
        &mut self,
        feature: &str,
        scheme: &str,
        rest: &str,
        remote: &Remote,
    ) -> Result<Option<Location>> {
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        if host.contains(':') {
            return Err(holds_credentials());
        }
        let root = format!("{scheme}://{host}/");
        if !self.buckets.contains_key(&root) {
            let Some(store) = super::cloud::bucket(feature, &root, remote)? else {
                return Ok(None);
            };
            self.buckets.insert(root.clone(), store);
        }
        let store = self.buckets[&root].clone();
        Ok(Some(Location { store, root, query: String::new(), key: key.into() }))
    }
}
