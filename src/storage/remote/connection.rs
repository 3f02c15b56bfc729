//! The HTTP client. It is built here because `object_store`'s own follows redirects by itself, and
//! takes tokens and signed queries along to other servers.

use std::time::Duration;

use object_store::client::HttpClient;
use object_store::{ClientConfigKey as Key, ClientOptions};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, redirect};

use super::network::random_word;
use crate::error::BoxError;

const USER_AGENT: &str = concat!("batchline/", env!("CARGO_PKG_VERSION"));

/// What holds unless an option says otherwise. Timeouts are ours, which count only silence.
pub(super) fn default_options() -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_connect_timeout_disabled()
}

type Setter<T> = fn(ClientBuilder, T) -> ClientBuilder;

// What each of `object_store`'s options does to a client, by the type of its value.
const FLAGS: [(Key, Setter<bool>); 7] = [
    (Key::AllowHttp, |client, on| client.https_only(!on)),
    (Key::AllowInvalidCertificates, ClientBuilder::danger_accept_invalid_certs),
    (Key::NoSystemCertificates, |client, on| if on { client.tls_certs_only([]) } else { client }),
    (Key::Http1Only, |client, on| if on { client.http1_only() } else { client }),
    (Key::Http2Only, |client, on| if on { client.http2_prior_knowledge() } else { client }),
    (Key::Http2KeepAliveWhileIdle, ClientBuilder::http2_keep_alive_while_idle),
    (Key::RandomizeAddresses, |client, on| if on { client.dns_resolver(Shuffled) } else { client }),
];
const TIMES: [(Key, Setter<Duration>); 6] = [
    (Key::Timeout, ClientBuilder::timeout),
    (Key::ConnectTimeout, ClientBuilder::connect_timeout),
    (Key::ReadTimeout, ClientBuilder::read_timeout),
    (Key::PoolIdleTimeout, ClientBuilder::pool_idle_timeout),
    (Key::Http2KeepAliveInterval, ClientBuilder::http2_keep_alive_interval),
    (Key::Http2KeepAliveTimeout, ClientBuilder::http2_keep_alive_timeout),
];

pub(super) fn flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "true" | "on" | "yes" | "y" => Some(true),
        "0" | "false" | "off" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// A client that neither follows redirects nor unpacks bodies.
pub(super) fn connect(options: &ClientOptions) -> Result<HttpClient, BoxError> {
    let get = |key: Key| options.get_config_value(&key);
    let wrong =
        |key: Key| format!("the value of {} is not of the type that it takes", key.as_ref());
    let mut client = Client::builder()
        .user_agent(get(Key::UserAgent).as_deref().unwrap_or(USER_AGENT))
        .redirect(redirect::Policy::none())
        // Another crate in the program can turn these on.
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    if let Some(url) = get(Key::ProxyUrl) {
        let excluded = get(Key::ProxyExcludes).and_then(|list| NoProxy::from_string(&list));
        client =
            client.proxy(Proxy::all(url).map_err(|_| wrong(Key::ProxyUrl))?.no_proxy(excluded));
        let pem = get(Key::ProxyCaCertificate).map(|pem| Certificate::from_pem(pem.as_bytes()));
        client =
            client.tls_certs_merge(pem.transpose().map_err(|_| wrong(Key::ProxyCaCertificate))?);
    }
    for (key, set) in FLAGS {
        let Some(text) = get(key) else { continue };
        client = set(client, flag(&text).ok_or_else(|| wrong(key))?);
    }
    for (key, set) in TIMES {
        let Some(text) = get(key) else { continue };
        client = set(client, humantime::parse_duration(&text).map_err(|_| wrong(key))?);
    }
    if let Some(count) = get(Key::PoolMaxIdlePerHost) {
        let count = count.parse().map_err(|_| wrong(Key::PoolMaxIdlePerHost))?;
        client = client.pool_max_idle_per_host(count);
    }
    let size = get(Key::Http2MaxFrameSize).map(|size| size.parse::<u32>()).transpose();
    client = client.http2_max_frame_size(size.map_err(|_| wrong(Key::Http2MaxFrameSize))?);
    Ok(HttpClient::new(client.build()?))
}

/// Starts each connection at a random one of a host's addresses, which spreads the load on a cloud.
struct Shuffled;

impl Resolve for Shuffled {
    fn resolve(&self, host: Name) -> Resolving {
        Box::pin(async move {
            let mut addresses = Vec::from_iter(tokio::net::lookup_host((host.as_str(), 0)).await?);
            addresses.sort_by_cached_key(|_| random_word());
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
