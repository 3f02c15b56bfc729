//! From a URL to the client of its store, web server or cloud.

use super::store::Location;
use super::{Remote, split_scheme};
use crate::error::{Error, Result};

/// URLs of one host or bucket share their connections.
#[derive(Default)]
pub(super) struct Clients {
    /// Each URL on the web has a store of its own, on this client.
    #[cfg(feature = "http")]
    web: Option<object_store::client::HttpClient>,
    /// By their root.
    #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
    buckets: super::cloud::Buckets,
}

impl Clients {
    pub fn location(&mut self, url: &str, remote: &Remote) -> Result<Location> {
        if let Some((root, store)) = remote.own_store(url).cloned() {
            let key = url.get(root.len()..).unwrap_or_default().into();
            return Ok(Location { store, root, query: String::new(), key });
        }
        let (scheme, _rest) = split_scheme(url).ok_or_else(|| Error::setup("this is not a URL"))?;
        let scheme = &*scheme.to_lowercase();
        let feature = match scheme {
            "http" | "https" => "http",
            "s3" | "s3a" => "s3",
            "gs" => "gcs",
            "az" | "azure" | "abfs" | "abfss" => "azure",
            _ => {
                let fix = "give it a store through `Remote::store`";
                return Err(Error::setup(format!("{scheme}:// is not known: {fix}")));
            }
        };
        #[cfg(feature = "http")]
        if feature == "http" {
            return super::web::location(scheme, _rest, remote, &mut self.web);
        }
        #[cfg(any(feature = "s3", feature = "gcs", feature = "azure"))]
        if let Some(location) = self.buckets.location(feature, scheme, _rest, remote)? {
            return Ok(location);
        }
        Err(Error::setup(format!("{scheme}:// URLs need batchline's feature \"{feature}\"")))
    }
}
