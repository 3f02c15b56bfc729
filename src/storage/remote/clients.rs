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
use super::transport::Transport;
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Clients {
    /// Each signed URL needs a store of its own, and they should share connections.
    web: Option<HttpClient>,
    /// By their root.
    stores: HashMap<String, Arc<dyn AnyStore>>,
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

/// [`refused`], but with only the name of an option whose value `object_store` would quote.
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
fn refused_among(options: &[(String, String)], error: object_store::Error) -> Error {
    let text = error.to_string();
    match options.iter().find(|(_, value)| text.contains(&format!("\"{value}\""))) {
        Some((key, _)) => {
            Error::setup(format!("the value of {key} is not of the type that it takes"))
        }
        None => refused(error),
    }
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
            let path = Path::from_url_path(key).map_err(Error::setup)?;
            let uri = format!("{root}{key}{query}").parse().ok().filter(|_| key.contains('%'));
            let is_plain = query.is_empty() && uri.is_none();
            let store = match self.stores.get(&root).filter(|_| is_plain) {
                Some(store) => store.clone(),
                None => {
                    let as_written = uri.map(|uri| (path.clone(), uri));
                    let transport = Transport { client: Some(self.web(remote)?), as_written };
                    let builder = HttpBuilder::new()
                        .with_url(format!("{scheme}://{host}{query}"))
                        .with_retry(no_retries());
                    let store = builder.with_http_connector(transport).build().map_err(refused)?;
                    Arc::new(Objects::on_the_web(store))
                }
            };
            self.stores.extend(is_plain.then(|| (root.clone(), store.clone())));
            let key = format!("{path}{}", if key.ends_with('/') { "/" } else { "" });
            return Ok(Some(Place { store, root, query, key }));
        }
        if !self.stores.contains_key(&root) {
            let Some(store) = bucket(feature, &root, remote)? else { return Ok(None) };
            self.stores.insert(root.clone(), Arc::new(Objects::new(store)));
        }
        Ok(Some(Place { store: self.stores[&root].clone(), root, query, key: key.into() }))
    }

    fn web(&mut self, remote: &Remote) -> Result<HttpClient> {
        if let Some(client) = &self.web {
            return Ok(client.clone());
        }
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
            // A whole header, given as the name, holds its secret.
            let shown = name.split([':', ' ', '=']).next().unwrap_or_default();
            let invalid = || {
                Error::setup(format!(
                    "the header {shown:?} has a character that HTTP does not allow"
                ))
            };
            let mut value = HeaderValue::from_str(value).map_err(|_| invalid())?;
            value.set_sensitive(true);
            let name: http::HeaderName = name.parse().map_err(|_| invalid())?;
            headers.append(name, value);
        }
        let client =
            ReqwestConnector::default().connect(&client_options().with_default_headers(headers));
        Ok(self.web.insert(client.map_err(refused)?).clone())
    }
}

#[cfg_attr(not(any(feature = "s3", feature = "gcs", feature = "azure")), expect(unused))]
fn bucket(feature: &str, url: &str, remote: &Remote) -> Result<Option<Arc<dyn ObjectStore>>> {
    macro_rules! build {
        ($builder:ty, $prefix:literal) => {{
            // The environment comes after our settings of the client, so it can add a proxy.
            let mut builder =
                <$builder>::new().with_client_options(client_options()).with_retry(no_retries());
            for (key, value) in environment($prefix, remote) {
                if let Ok(known) = key.parse() {
                    builder = builder.with_config(known, checked(&key, &value)?);
                }
            }
            let is_anothers = |key: &str| {
                ["aws_", "google_", "azure_"]
                    .iter()
                    .any(|&cloud| cloud != $prefix && key.starts_with(cloud))
            };
            for (key, value) in remote.options.iter().filter(|(key, _)| !is_anothers(key)) {
                builder = builder.with_config(key.parse().map_err(refused)?, checked(key, value)?);
            }
            let builder = builder.with_url(url).with_http_connector(Transport::default());
            let given = [environment($prefix, remote), remote.options.clone()].concat();
            Ok(Some(Arc::new(builder.build().map_err(|error| refused_among(&given, error))?)))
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

/// A cloud's variables in lower case, without those that would defeat an option.
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
fn environment(prefix: &str, remote: &Remote) -> Vec<(String, String)> {
    let is_given = |name: &str| {
        remote.options.iter().any(|(key, _)| key.trim_start_matches("aws_").starts_with(name))
    };
    let applies = |key: &str| match key {
        "aws_endpoint_url_s3" if is_given("endpoint") => false,
        "aws_session_token" if is_given("access_key_id") => false,
        _ => key.starts_with(prefix) || key == "identity_endpoint",
    };
    std::env::vars_os()
        .filter_map(|(key, value)| Some((key.to_str()?.to_lowercase(), value.into_string().ok()?)))
        .filter(|(key, value)| applies(key) && !value.is_empty())
        .collect()
}

/// Refuses the values on which `object_store` would panic, at its first request.
#[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
fn checked<'a>(key: &str, value: &'a str) -> Result<&'a str> {
    let is_url = ["endpoint", "endpoint_url", "endpoint_url_s3", "base_url"]
        .iter()
        .any(|end| key.ends_with(end) && !key.contains("use_"));
    let is_text = key.ends_with("account_key") || key.ends_with("certificate");
    if is_url && !value.parse::<http::Uri>().is_ok_and(|url| url.scheme().is_some()) {
        Err(Error::setup(format!("{key} must be a URL that starts with http:// or https://")))
    } else if !is_text && value.contains(char::is_control) {
        Err(Error::setup(format!("{key} holds a line end or another control character")))
    } else {
        Ok(value)
    }
}
