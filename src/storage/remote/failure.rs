//! Failed requests as errors whose kind says whether to try again, and whose text holds no secret.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};
use std::time::Duration;

use chrono::DateTime;
use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, StatusCode};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::{Error, RetryError};

use super::network::Busy;

/// What our own code inside a client has found. It passes through `object_store` as a cause.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{1}")]
    Plain(ErrorKind, String),
    #[error("{0}")]
    Busy(Busy),
    #[error("the bucket is in the region {0}")]
    OtherRegion(String),
}

impl Failure {
    /// An answer with no data. Of its body, only the error's code is shown, since the rest may quote
    /// the request's key and token.
    pub fn of_answer(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let code = body.split_once("<Code>").and_then(|(_, code)| code.split_once("</Code>"));
        let code = code
            .filter(|(code, _)| code.len() < 64 && code.chars().all(|c| c.is_ascii_alphabetic()))
            .map_or(String::new(), |(code, _)| format!(" ({code})"));
        let (text, wait) = (format!("the server answered {status}{code}"), retry_after(headers));
        let kind = match status.as_u16() {
            404 | 410 => ErrorKind::NotFound,
            405 | 501 => ErrorKind::Unsupported,
            416 => return changed(),
            status if wait.is_some() || [429, 503].contains(&status) => {
                return Self::Busy(Busy { text, wait: wait.unwrap_or_default() });
            }
            408 => ErrorKind::Other,
            // S3 answers 400 to a token that has expired.
            400..=499 => ErrorKind::PermissionDenied,
            _ => ErrorKind::Other,
        };
        Self::Plain(kind, text)
    }
}

/// The wait that a server asks for, in seconds or as a date by its own clock.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let asked = text(RETRY_AFTER)?;
    asked.parse().ok().map(Duration::from_secs).or_else(|| {
        let now = text(DATE).and_then(seconds_since_1970).or_else(|| {
            std::time::UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs().cast_signed())
        });
        Some(Duration::from_secs((seconds_since_1970(asked)? - now?).try_into().unwrap_or(0)))
    })
}

pub(super) fn seconds_since_1970(date: &str) -> Option<i64> {
    DateTime::parse_from_rfc2822(date).ok().map(|date| date.timestamp())
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Plain(kind, text) => Self::new(kind, text),
            Failure::Busy(busy) => Self::other(busy),
            Failure::OtherRegion(_) => Self::other(failure),
        }
    }
}

impl From<Failure> for HttpError {
    fn from(failure: Failure) -> Self {
        Self::new(HttpErrorKind::Unknown, failure)
    }
}

pub(super) const HOLDS_CREDENTIALS: &str =
    "a URL must not hold credentials: use `Remote::header` or `Remote::option`";

pub(super) fn changed() -> Failure {
    let text = "the file changed while it was in use: its size or ETag is another";
    Failure::Plain(ErrorKind::InvalidData, text.into())
}

pub(super) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

/// The innermost cause alone, since those around it quote the URL.
pub(super) fn scrubbed(error: &(dyn StdError + 'static)) -> String {
    let text = causes(error).last().map(ToString::to_string).unwrap_or_default();
    let words = text.split(' ').map(|word| word.split_once('?').map_or(word, |(before, _)| before));
    words.collect::<Vec<_>>().join(" ")
}

/// An error of `object_store` or of its HTTP client as one of a [`Store`](super::Store).
pub(super) fn io_error(error: impl StdError + 'static) -> io::Error {
    let of_cause = |cause: &(dyn StdError + 'static)| {
        cause.downcast_ref::<Failure>().cloned().or_else(|| {
            let answer = cause.downcast_ref::<RetryError>()?;
            let body = answer.body().unwrap_or_default();
            Some(Failure::of_answer(answer.status()?, &HeaderMap::new(), body))
        })
    };
    if let Some(failure) = causes(&error).find_map(of_cause) {
        return failure.into();
    }
    let text = scrubbed(&error);
    let kind = match (&error as &dyn StdError).downcast_ref() {
        Some(Error::NotFound { .. }) => ErrorKind::NotFound,
        Some(Error::NotSupported { .. } | Error::NotImplemented { .. }) => ErrorKind::Unsupported,
        Some(Error::InvalidPath { .. }) => ErrorKind::InvalidInput,
        Some(Error::PermissionDenied { .. } | Error::Unauthenticated { .. }) => {
            ErrorKind::PermissionDenied
        }
        _ if text.contains("non-partial response") => ErrorKind::Unsupported,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, text)
}
