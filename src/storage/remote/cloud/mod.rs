//! The clients of the clouds.

#[cfg(feature = "s3")]
mod aws_profile;
#[cfg(feature = "azure")]
mod azure;
mod bucket;
mod keys;
mod requests;
#[cfg(feature = "s3")]
mod s3;
mod settings;

use std::collections::HashMap;
use std::sync::Arc;

use self::bucket::Bucket;
use super::Remote;
use super::failure::HOLDS_CREDENTIALS;
use super::store::Location;
use crate::error::{Error, Result};

/// Builds a client with one of `object_store`'s builders, which share no trait.
macro_rules! build {
    ($builder:expr, $settings:expr, $url:expr, $server:expr) => {{
        use $crate::storage::remote::cloud::{bucket::Client, requests::Cloud};
        use $crate::storage::remote::{connection::default_options, objects::no_retries};

        // The settings come after our defaults, so they can add a proxy.
        let mut builder = $builder.with_client_options(default_options()).with_retry(no_retries());
        for (key, value) in $settings.parsed()? {
            builder = builder.with_config(key, value);
        }
        let built = builder.with_url($url).with_http_connector(Cloud($server)).build();
        Ok(Arc::new(built.map_err(|error| $settings.refused(&error))?) as Arc<dyn Client>)
    }};
}
#[cfg(any(feature = "s3", feature = "azure"))]
use build;

#[derive(Default)]
pub(super) struct Buckets(HashMap<String, Arc<Bucket>>);

impl Buckets {
    /// `rest` follows `://`. It is `None` if the feature is off.
    pub fn location(
        &mut self,
        feature: &str,
        scheme: &str,
        rest: &str,
        remote: &Remote,
    ) -> Result<Option<Location>> {
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let root = format!("{scheme}://{host}/");
        let store = match feature {
            _ if host.contains(':') => return Err(Error::setup(HOLDS_CREDENTIALS)),
            _ if let Some(known) = self.0.get(&root) => known.clone(),
            #[cfg(feature = "s3")]
            "s3" => s3::bucket(&root, remote)?.into(),
            #[cfg(feature = "gcs")]
            "gcs" => google(&root, remote)?.into(),
            #[cfg(feature = "azure")]
            "azure" => azure::bucket(&root, remote)?.into(),
            _ => return Ok(None),
        };
        self.0.insert(root.clone(), store.clone());
        Ok(Some(Location { store, root, query: String::new(), key: key.into() }))
    }
}

#[cfg(feature = "gcs")]
fn google(url: &str, remote: &Remote) -> Result<Bucket> {
    let (settings, root) = (settings::Settings::new("google_", remote), url.to_owned());
    let connect = move |_: Option<&str>| {
        let server = super::transport::Server { unpacks_gzip: true, ..Default::default() };
        build!(object_store::gcp::GoogleCloudStorageBuilder::new(), settings, &root, server)
    };
    Bucket::new(url, Box::new(connect))
}
