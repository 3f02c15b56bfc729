//! The options that say how to reach URLs.

use std::path::PathBuf;
use std::time::Duration;

use batchline::BoxError;
use batchline::storage::Remote;
use clap::Args;

use crate::size;

const HEADER_FORM: &str = "--http-header needs NAME:VALUE, or ORIGIN=NAME:VALUE";

#[derive(Args)]
#[group(id = "remote")]
#[command(next_help_heading = "URLs")]
pub struct Options {
    /// Configure a cloud, as in endpoint=http://localhost:9000 or skip_signature=true
    #[arg(long = "option", value_name = "KEY=VALUE")]
    options: Vec<String>,
    /// Send a header to the web server of the paths, or to one origin, as in https://example.com=X-Key:123
    #[arg(long = "http-header", value_name = "[ORIGIN=]NAME:VALUE")]
    headers: Vec<String>,
    /// Give up after this many more tries [default: 10]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Try again after this much silence [default: 30]
    #[arg(long, value_name = "SECONDS")]
    idle_timeout: Option<f64>,
    /// Keep what is read in this folder
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
    /// The most that the cache holds
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "10G")]
    cache_bytes: u64,
}

impl Options {
    // These are not parsed by clap, whose errors would quote a credential.
    pub fn remote(&self) -> Result<Remote, BoxError> {
        let mut remote = self.retries.into_iter().fold(Remote::new(), Remote::retries);
        for option in &self.options {
            let (key, value) = option.split_once('=').ok_or("--option needs KEY=VALUE")?;
            remote = remote.option(key.trim(), value);
        }
        for header in &self.headers {
            let header = header.trim();
            let has_origin = header.split_once(':').is_some_and(|(scheme, rest)| {
                ["http", "https"].contains(&&*scheme.to_lowercase()) && rest.starts_with("//")
            });
            let (origin, header) = match has_origin {
                true => header.split_once('=').map(|(origin, rest)| (Some(origin), rest)),
                false => Some((None, header)),
            }
            .ok_or(HEADER_FORM)?;
            let (name, value) = header.split_once(':').ok_or(HEADER_FORM)?;
            remote = match origin {
                Some(origin) => remote.header_for(origin, name.trim(), value.trim()),
                None => remote.header(name.trim(), value.trim()),
            };
        }
        if let Some(seconds) = self.idle_timeout {
            let time = Duration::try_from_secs_f64(seconds);
            remote = remote.idle_timeout(time.map_err(|error| format!("--idle-timeout: {error}"))?);
        }
        Ok(self.cache.iter().fold(remote, |remote, folder| remote.cache(folder, self.cache_bytes)))
    }
}
