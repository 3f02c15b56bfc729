//! Reading one object: in parts, ahead, through the cache, and on from where a body broke.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use async_stream::try_stream;
use bytes::{Bytes, BytesMut};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::network::{Retries, spawn, with_timeout};
use super::store::AnyStore;
use super::{Object, Remote};
use crate::data::buffer::with_room;
use crate::error::{Error, Result};
use crate::storage::file::aligned;
use crate::stream::buffer::REQUESTS;
use crate::system::fork::Process;

/// The bytes of one request, and of one file in the cache.
const PART: u64 = 2 << 20;

const FORKED: &str = "it was listed before this process was forked, and its connections belong to \
                      the parent: list the files, or open the dataset, after the fork";

pub(crate) trait Pieces: Stream<Item = Result<Bytes>> + Send {}

impl<S: Stream<Item = Result<Bytes>> + Send> Pieces for S {}

/// An object, and all that it takes to read it.
#[derive(derive_more::Debug)]
#[debug("{name}")]
pub(crate) struct RemoteFile {
    pub(super) store: Arc<dyn AnyStore>,
    pub object: Object,
    pub(super) remote: Arc<Remote>,
    /// The URL without its secrets.
    pub(super) name: String,
    /// Stands for the whole URL, the version and the size.
    pub id: String,
    /// Stands for the whole URL alone.
    pub url_id: u64,
    /// The one that listed it, and owns the connections of `store`.
    pub(super) process: Process,
}

impl RemoteFile {
    /// See [`Listed::blocks`](crate::storage::file::Listed::blocks).
    pub fn blocks(self: Arc<Self>, bytes: Range<u64>, size: usize, ahead: usize) -> impl Pieces {
        try_stream! {
            let mut start = bytes.start;
            for await part in self.parts(bytes, ahead) {
                let mut part = part?;
                for block in aligned(start..start + part.len() as u64, size as u64) {
                    start = block.end;
                    yield part.split_to((block.end - block.start) as usize);
                }
            }
        }
    }

    /// Some bytes in one piece.
    pub async fn read(self: &Arc<Self>, bytes: Range<u64>) -> Result<Bytes> {
        let len = (bytes.end - bytes.start) as usize;
        joined(self.clone().parts(bytes, REQUESTS), len).await
    }

    fn parts(self: Arc<Self>, bytes: Range<u64>, ahead: usize) -> impl Pieces {
        if self.object.is_sequential {
            return self.sequential_parts(bytes).left_stream();
        }
        stream::iter(aligned(bytes, PART))
            .map(move |bytes| spawn(self.clone().part(bytes)))
            .buffered(ahead)
            .right_stream()
    }

    /// All from one response, since each would start at the top. They are not cached.
    fn sequential_parts(self: Arc<Self>, bytes: Range<u64>) -> impl Pieces {
        try_stream! {
            let (mut pieces, mut held) = (self.pieces(bytes.clone()).boxed(), BytesMut::new());
            for part in aligned(bytes, PART) {
                let len = (part.end - part.start) as usize;
                (pieces, held) = spawn(async move {
                    while held.len() < len {
                        held.extend_from_slice(&pieces.try_next().await?.expect("a short body is an error"));
                    }
                    Ok((pieces, held))
                })
                .await?;
                yield held.split_to(len).freeze();
            }
        }
    }

    /// Bytes within one part.
    async fn part(self: Arc<Self>, bytes: Range<u64>) -> Result<Bytes> {
        let Some(cache) = &self.remote.cache else { return self.fetch(bytes).await };
        let start = bytes.start - bytes.start % PART;
        let (name, whole) =
            (format!("{}-{start}", self.id), start..self.object.size.min(start + PART));
        let inside = (bytes.start - start) as usize..(bytes.end - start) as usize;
        let len = (whole.end - start) as usize;
        if let Some(known) = cache.get(name.clone(), len, inside.clone()).await {
            return Ok(known);
        }
        let part = self.fetch(whole).await?;
        cache.put(name, part.clone()).await;
        // A small slice would keep the whole part alive.
        let is_small = inside.len() < len / 2;
        Ok(if is_small { Bytes::copy_from_slice(&part[inside]) } else { part.slice(inside) })
    }

    async fn fetch(self: &Arc<Self>, bytes: Range<u64>) -> Result<Bytes> {
        let _permit = self.remote.permit().await;
        let len = (bytes.end - bytes.start) as usize;
        joined(self.clone().pieces(bytes), len).await
    }

    /// Exactly `bytes`, as they arrive.
    fn pieces(self: Arc<Self>, mut bytes: Range<u64>) -> impl Pieces {
        try_stream! {
            if !self.process.is_current() {
                Err(Error::setup(FORKED).context(&self.name))?;
            }
            let mut retries = Retries::new(&self.remote);
            while !bytes.is_empty() {
                let (mut body, first) = (self.store.read(&self.object, bytes.clone()), bytes.start);
                let error = loop {
                    match with_timeout(self.remote.idle_timeout, body.try_next()).await {
                        Ok(Some(piece)) if piece.len() as u64 > bytes.end - bytes.start => {
                            break Some(io::Error::new(ErrorKind::InvalidData, "the store gave more bytes than were asked for"));
                        }
                        Ok(Some(piece)) if piece.is_empty() => {}
                        Ok(Some(piece)) => {
                            (bytes.start, retries.failed) = (bytes.start + piece.len() as u64, 0);
                            yield piece;
                        }
                        // A server may answer with a shorter range than was asked for.
                        Ok(None) if bytes.start > first => break None,
                        Ok(None) => break Some(io::Error::new(ErrorKind::UnexpectedEof, "the body ended early")),
                        Err(error) => break Some(error),
                    }
                };
                drop(body);
                if let Some(error) = error.filter(|error| !bytes.is_empty() || error.kind() == ErrorKind::InvalidData) {
                    let failed = |error| Error::fatal(error).context(format_args!("{}, byte {}", self.name, bytes.start));
                    retries.pause(error).await.map_err(failed)?;
                }
            }
        }
    }
}

/// Pieces of `len` bytes in all, with no copy if there is only one.
async fn joined(pieces: impl Pieces, len: usize) -> Result<Bytes> {
    let (mut pieces, mut whole, mut only) = (std::pin::pin!(pieces), Vec::new(), None);
    // To the end, which lets a connection be used again.
    while let Some(piece) = pieces.try_next().await? {
        if piece.len() == len {
            only = Some(piece);
            continue;
        } else if whole.is_empty() {
            whole = with_room(len)?;
        }
        whole.extend_from_slice(&piece);
    }
    Ok(only.unwrap_or(whole.into()))
}
