//! A store of the `object_store` crate as one of ours.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use async_stream::try_stream;
use bytes::{Buf, Bytes};
use futures::{Stream, StreamExt};
use object_store::path::Path;
use object_store::{Error, GetOptions, GetResult, ObjectMeta, ObjectStore};

use super::{Object, Store};

pub(crate) struct Objects {
    store: Arc<dyn ObjectStore>,
    is_web: bool,
}

impl Objects {
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { store, is_web: false }
    }

    pub(super) fn on_the_web(store: impl ObjectStore) -> Self {
        Self { store: Arc::new(store), is_web: true }
    }

    async fn get(
        &self,
        key: &str,
        range: Option<Range<u64>>,
        head: bool,
    ) -> Result<GetResult, Error> {
        let options = GetOptions { range: range.map(Into::into), head, ..GetOptions::default() };
        self.store.get_opts(&Path::parse(key)?, options).await
    }
}

/// The innermost cause alone. Those around it quote the URL, and a server's answer may quote the
/// request's key and token.
pub(super) fn scrubbed(error: &Error) -> String {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    let text = causes.last().map(ToString::to_string).unwrap_or_default();
    if let Some((_, answer)) = error.to_string().split_once("status code: ") {
        let code = answer.split_once("<Code>").and_then(|(_, code)| code.split_once("</Code>"));
        let code = code
            .filter(|(code, _)| code.len() < 64 && code.chars().all(|c| c.is_ascii_alphabetic()))
            .map_or(String::new(), |(code, _)| format!(" ({code})"));
        return format!(
            "the server answered {}{code}",
            answer.split(':').next().unwrap_or_default()
        );
    }
    let words = text.split(' ').map(|word| word.split_once('?').map_or(word, |(before, _)| before));
    words.collect::<Vec<_>>().join(" ")
}

fn ours(error: Error) -> io::Error {
    let text = scrubbed(&error);
    let status =
        text.strip_prefix("the server answered ").and_then(|answer| answer.get(..3)?.parse().ok());
    // A listing's errors have a status, and no variant of their own.
    let kind = match (&error, status) {
        (Error::NotFound { .. }, _) | (_, Some(404 | 410)) => ErrorKind::NotFound,
        (Error::NotSupported { .. } | Error::NotImplemented { .. }, _) | (_, Some(405 | 501)) => {
            ErrorKind::Unsupported
        }
        _ if text.contains("non-partial response") => ErrorKind::Unsupported,
        (Error::InvalidPath { .. }, _) => ErrorKind::InvalidInput,
        (_, Some(416)) => return changed(),
        (_, Some(408 | 429)) => ErrorKind::Other,
        // S3 answers 400 to a token that has expired.
        (Error::PermissionDenied { .. } | Error::Unauthenticated { .. }, _)
        | (_, Some(400..=499)) => ErrorKind::PermissionDenied,
        _ => ErrorKind::Other,
    };
    io::Error::new(kind, text)
}

fn changed() -> io::Error {
    io::Error::new(
        ErrorKind::InvalidData,
        "the file changed while it was in use: its size or ETag is another",
    )
}

fn object(meta: &ObjectMeta) -> Object {
    // Listings and headers quote an ETag differently.
    let version = match &meta.e_tag {
        Some(tag) => tag.trim_start_matches("W/").trim_matches('"').to_owned(),
        None => meta.last_modified.timestamp().to_string(),
    };
    Object::new(meta.location.as_ref(), meta.size).with_version(version)
}

impl Store for Objects {
    async fn stat(&self, key: &str) -> io::Result<Object> {
        if !self.is_web {
            return self.get(key, None, true).await.map(|found| object(&found.meta)).map_err(ours);
        }
        // A signed URL allows no HEAD, and this also shows whether the server knows ranges.
        match self.get(key, Some(0..1), false).await.map_err(ours) {
            Ok(first) => {
                let found = object(&first.meta);
                first.bytes().await.map(|_| found).map_err(ours)
            }
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidData) =>
            {
                let whole = self.get(key, None, false).await.map_err(ours)?;
                Ok(Object { is_sequential: true, ..object(&whole.meta) })
            }
            Err(error) => Err(error),
        }
    }

    fn read(
        &self,
        listed: &Object,
        bytes: Range<u64>,
    ) -> impl Stream<Item = io::Result<Bytes>> + Send {
        try_stream! {
            let is_whole = listed.is_sequential || bytes == (0..listed.size);
            let found = self.get(&listed.key, (!is_whole).then(|| bytes.clone()), false).await.map_err(ours)?;
            if (found.meta.size, &object(&found.meta).version) != (listed.size, &listed.version) {
                Err(changed())?;
            }
            let mut at = found.range.start;
            for await piece in found.into_stream() {
                let mut piece = piece.map_err(ours)?;
                let start = at;
                at += piece.len() as u64;
                piece.truncate(bytes.end.saturating_sub(start).min(at - start) as usize);
                piece.advance(bytes.start.saturating_sub(start).min(piece.len() as u64) as usize);
                // Even when it is empty, since it shows that the server is not silent.
                yield piece;
                if at > bytes.end {
                    break;
                }
            }
        }
    }

    fn list(&self, folder: &str) -> impl Stream<Item = io::Result<Object>> + Send {
        try_stream! {
            let folder = Path::parse(folder).map_err(|error| ours(error.into()))?;
            let explained = |error| match ours(error) {
                error if self.is_web => io::Error::new(
                    ErrorKind::Unsupported,
                    format!("only WebDAV can list a web folder, so name the files, or use a brace range: {error}"),
                ),
                error => error,
            };
            let mut listing = self.store.list(Some(&folder));
            while let Some(meta) = listing.next().await {
                yield object(&meta.map_err(explained)?);
            }
        }
    }
}
