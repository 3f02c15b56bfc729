//! The clients of web servers and clouds.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{ClientOptions, HeaderMap, HeaderValue, ObjectStore, RetryConfig};

use super::Remote;
use super::find::Place;
use super::objects::{Objects, scrubbed};
use super::store::AnyStore;
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Clients {
    web: Option<Shared>,
    buckets: HashMap<String, Arc<dyn AnyStore>>,
}

/// Each signed URL needs a store of its own, and they should share connections.
#[derive(Clone, Debug)]
struct Shared(HttpClient);

impl HttpConnector for Shared {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// Retries and timeouts are ours, which count silence and go on from the last byte.
fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

fn client_options() -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_connect_timeout_disabled()
}

fn refused(error: object_store::Error) -> Error {
    Error::setup(scrubbed(&error))
}

impl Clients {
    /// `rest` follows `://`. It is `None` if the feature is off.
    pub fn place(
        &mut self,
        feature: &str,
        scheme: &str,
        rest: &str,
        remote: &Remote,
    ) -> Result<Option<Place>> {
        let (rest, query) =
            rest.split_at(rest.find('?').filter(|_| feature == "http").unwrap_or(rest.len()));
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        if host.contains(if feature == "http" { '@' } else { ':' }) {
            return Err(Error::setup(
                "a URL must not hold credentials: use `Remote::header` or `Remote::option`",
            ));
        }
        let (root, query) = (format!("{scheme}://{host}/"), query.to_owned());
        if feature == "http" {
            let builder = HttpBuilder::new()
                .with_url(format!("{scheme}://{host}{query}"))
                .with_retry(no_retries());
            let store = builder.with_http_connector(self.web(remote)?).build().map_err(refused)?;
            let path = Path::from_url_path(key).map_err(Error::setup)?;
            let key = format!("{path}{}", if key.ends_with('/') { "/" } else { "" });
            return Ok(Some(Place {
                store: Arc::new(Objects::on_the_web(store)),
                root,
                query,
                key,
            }));
        }
        if !self.buckets.contains_key(&root) {
            let Some(store) = bucket(feature, &root, remote)? else { return Ok(None) };
            self.buckets.insert(root.clone(), Arc::new(Objects::new(store)));
        }
        Ok(Some(Place { store: self.buckets[&root].clone(), root, query, key: key.into() }))
    }

    fn web(&mut self, remote: &Remote) -> Result<Shared> {
        if let Some(client) = &self.web {
            return Ok(client.clone());
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
            let invalid = || {
                Error::setup(format!(
                    "the header {name:?} has a character that HTTP does not allow"
                ))
            };
            let mut value = HeaderValue::from_str(value).map_err(|_| invalid())?;
            value.set_sensitive(true);
            let name: http::HeaderName = name.parse().map_err(|_| invalid())?;
            headers.append(name, value);
        }
        let client =
            ReqwestConnector::default().connect(&client_options().with_default_headers(headers));
        Ok(self.web.insert(Shared(client.map_err(refused)?)).clone())
    }
}

#[cfg_attr(not(any(feature = "s3", feature = "gcs", feature = "azure")), expect(unused))]
fn bucket(feature: &str, url: &str, remote: &Remote) -> Result<Option<Arc<dyn ObjectStore>>> {
    macro_rules! build {
        ($builder:ty, $prefix:literal) => {{
            // The environment comes after our settings of the client, so it can add a proxy.
            let mut builder =
                <$builder>::new().with_client_options(client_options()).with_retry(no_retries());
            let lowered = |(key, value): (std::ffi::OsString, std::ffi::OsString)| {
                Some((key.to_str()?.to_lowercase(), value.into_string().ok()?))
            };
            for (key, value) in std::env::vars_os().filter_map(lowered) {
                if let Some(key) = key
                    .parse()
                    .ok()
                    .filter(|_| key.starts_with($prefix) || key == "identity_endpoint")
                {
                    builder = builder.with_config(key, value);
                }
            }
            let is_anothers = |key: &str| {
                ["aws_", "google_", "azure_"]
                    .iter()
                    .any(|&cloud| cloud != $prefix && key.starts_with(cloud))
            };
            for (key, value) in remote.options.iter().filter(|(key, _)| !is_anothers(key)) {
                builder = builder.with_config(key.parse().map_err(refused)?, value);
            }
            Ok(Some(Arc::new(builder.with_url(url).build().map_err(refused)?)))
        }};
    }
    match feature {
        #[cfg(feature = "s3")]
        "s3" => build!(object_store::aws::AmazonS3Builder, "aws_"),
        #[cfg(feature = "gcs")]
        "gcs" => build!(object_store::gcp::GoogleCloudStorageBuilder, "google_"),
        #[cfg(feature = "azure")]
        "azure" => build!(object_store::azure::MicrosoftAzureBuilder, "azure_"),
        _ => Ok(None),
    }
}
