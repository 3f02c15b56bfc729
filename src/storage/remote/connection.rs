//! The HTTP client. It is built here because `object_store`'s own follows redirects by itself, and
//! takes tokens and signed queries along to other servers.

use std::sync::Arc;

use object_store::client::HttpClient;
use object_store::{ClientConfigKey as Key, ClientOptions};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, redirect};

use super::network::random_word;
use crate::error::BoxError;

/// What holds unless an option says otherwise. Timeouts are ours, which count only silence.
pub(super) fn default_options() -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled()
        .with_connect_timeout_disabled()
}

type Setter = fn(ClientBuilder, &str) -> Option<ClientBuilder>;

/// What each of `object_store`'s options does to a client, or `None` for a value of another type.
const SETTERS: [(Key, Setter); 16] = [
    (Key::AllowHttp, |client, on| Some(client.https_only(!flag(on)?))),
    (Key::AllowInvalidCertificates, |client, on| {
        Some(client.danger_accept_invalid_certs(flag(on)?))
    }),
    (Key::NoSystemCertificates, |client, on| {
        Some(if flag(on)? { client.tls_certs_only([]) } else { client })
    }),
    (Key::Timeout, |client, time| Some(client.timeout(duration(time)?))),
    (Key::ConnectTimeout, |client, time| Some(client.connect_timeout(duration(time)?))),
    (Key::ReadTimeout, |client, time| Some(client.read_timeout(duration(time)?))),
    (Key::PoolIdleTimeout, |client, time| Some(client.pool_idle_timeout(duration(time)?))),
    (Key::PoolMaxIdlePerHost, |client, count| {
        Some(client.pool_max_idle_per_host(count.parse().ok()?))
    }),
    (Key::Http1Only, |client, on| Some(if flag(on)? { client.http1_only() } else { client })),
    (Key::Http2Only, |client, on| {
        Some(if flag(on)? { client.http2_prior_knowledge() } else { client })
    }),
    (Key::Http2KeepAliveInterval, |client, time| {
        Some(client.http2_keep_alive_interval(duration(time)?))
    }),
    (Key::Http2KeepAliveTimeout, |client, time| {
        Some(client.http2_keep_alive_timeout(duration(time)?))
    }),
    (Key::Http2KeepAliveWhileIdle, |client, on| {
        Some(client.http2_keep_alive_while_idle(flag(on)?))
    }),
    (Key::Http2MaxFrameSize, |client, size| {
        Some(client.http2_max_frame_size(size.parse::<u32>().ok()?))
    }),
    (Key::RandomizeAddresses, |client, on| {
        Some(if flag(on)? { client.dns_resolver(Arc::new(AnyAddress)) } else { client })
    }),
    (Key::UserAgent, |client, name| Some(client.user_agent(name))),
];

pub(super) fn flag(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "true" | "on" | "yes" | "y" => Some(true),
        "0" | "false" | "off" | "no" | "n" => Some(false),
        _ => None,
    }
}

fn duration(text: &str) -> Option<std::time::Duration> {
    humantime::parse_duration(text).ok()
}

/// A client that neither follows redirects nor unpacks bodies.
pub(super) fn connect(options: &ClientOptions) -> Result<HttpClient, BoxError> {
    let wrong =
        |key: Key| format!("the value of {} is not of the type that it takes", key.as_ref());
    let mut client = Client::builder()
        .user_agent(concat!("batchline/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        // Another crate in the program can turn these on.
        .no_gzip()
        .no_brotli()
        .no_zstd()
        .no_deflate();
    if let Some(url) = options.get_config_value(&Key::ProxyUrl) {
        let excluded = options.get_config_value(&Key::ProxyExcludes);
        let proxy = Proxy::all(url).map_err(|_| wrong(Key::ProxyUrl))?;
        client =
            client.proxy(proxy.no_proxy(excluded.and_then(|list| NoProxy::from_string(&list))));
        if let Some(pem) = options.get_config_value(&Key::ProxyCaCertificate) {
            let certificate = Certificate::from_pem(pem.as_bytes());
            client =
                client.tls_certs_merge([certificate.map_err(|_| wrong(Key::ProxyCaCertificate))?]);
        }
    }
    for (key, set) in SETTERS {
        if let Some(value) = options.get_config_value(&key) {
            client = set(client, &value).ok_or_else(|| wrong(key))?;
        }
    }
    Ok(HttpClient::new(client.build()?))
}

/// Starts each connection at a random one of a host's addresses, which spreads the load on a cloud.
struct AnyAddress;

impl Resolve for AnyAddress {
    fn resolve(&self, host: Name) -> Resolving {
        Box::pin(async move {
            let mut addresses = Vec::from_iter(tokio::net::lookup_host((host.as_str(), 0)).await?);
            addresses.sort_by_cached_key(|_| random_word());
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}
