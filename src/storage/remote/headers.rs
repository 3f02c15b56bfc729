//! The user's headers, and which server gets which.

use std::collections::HashSet;

use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::Url;

use super::{Header, Remote, redacted};
use crate::error::{Error, Result};

/// These hold no credential, so any server may see them.
static PUBLIC: [HeaderName; 2] = [USER_AGENT, ACCEPT];

/// Each header with the origin that gets it, or `None` if all do.
#[derive(Debug, Default)]
pub(super) struct Headers(Vec<(Option<String>, HeaderName, HeaderValue)>);

/// The scheme, host and port of a web URL.
pub(super) fn origin(url: &Url) -> Option<String> {
    ["http", "https"].contains(&url.scheme()).then(|| url.origin().ascii_serialization())
}

impl Headers {
    /// For a file that the user has named by `url`. Its server gets the headers that name no origin.
    pub fn new(remote: &Remote, url: &Url) -> Result<Self> {
        let bound = |header: &Header| {
            let (name, value) = parsed(header)?;
            let receiver = match &header.origin {
                Some(given) => Some(given_origin(given, &name)?),
                None if PUBLIC.contains(&name) => None,
                None => Some(url.origin().ascii_serialization()),
            };
            Ok((receiver, name, value))
        };
        remote.headers.iter().map(bound).collect::<Result<_>>().map(Self)
    }

    /// Adds the headers that the server of `url` may see.
    pub fn add_for(&self, url: &Url, headers: &mut HeaderMap) {
        for (receiver, name, value) in &self.0 {
            if receiver.is_none() || *receiver == origin(url) {
                headers.append(name, value.clone());
            }
        }
    }
}

/// Refuses a header that names no origin if the URLs have several, since it is meant for one.
pub(super) fn check_origins(remote: &Remote, urls: &[String]) -> Result<()> {
    let unbound = remote.headers.iter().filter(|header| header.origin.is_none());
    let names = unbound.map(|header| Ok(parsed(header)?.0)).collect::<Result<Vec<_>>>()?;
    let Some(name) = names.iter().find(|name| !PUBLIC.contains(name)) else { return Ok(()) };
    let (mut seen, on_the_web) =
        (HashSet::new(), urls.iter().filter(|url| remote.own_store(url).is_none()));
    let origins = on_the_web.filter_map(|url| origin(&redacted(url).parse().ok()?));
    let mut origins = origins.filter(|origin| seen.insert(origin.clone()));
    match (origins.next(), origins.next()) {
        (Some(first), Some(second)) => Err(Error::setup(format!(
            "the header \"{name}\" would go to both {first} and {second}: say which server it is \
             for, with `Remote::header_for(\"{first}\", \"{name}\", VALUE)`"
        ))),
        _ => Ok(()),
    }
}

fn parsed(Header { name, value, .. }: &Header) -> Result<(HeaderName, HeaderValue)> {
    // A whole header, given as the name, holds its secret.
    let shown = name.split([':', ' ', '=']).next().unwrap_or_default();
    let invalid =
        || Error::setup(format!("the header {shown:?} has a character that HTTP does not allow"));
    let mut value = HeaderValue::from_str(value).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((name.parse().map_err(|_| invalid())?, value))
}

/// A path is refused, since it would suggest that the rest of the server does not get the header.
fn given_origin(text: &str, name: &HeaderName) -> Result<String> {
    let is_bare = |url: &Url| url.as_str().strip_suffix('/') == origin(url).as_deref();
    text.parse().ok().filter(is_bare).as_ref().and_then(origin).ok_or_else(|| {
        Error::setup(format!(
            "the header \"{name}\" needs an origin such as https://example.com:8443, with no path"
        ))
    })
}
