//! Reading local files in blocks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures::Stream;

use super::list::Listed;
use crate::error::{Error, Result};
use crate::stream::pool::Pool;

/// Large enough to hide two hand-overs, and small enough for many open files.
pub(crate) const BLOCK: usize = 128 << 10;

/// The bytes of a file from `offset` on, read on `pool` up to `size` at a time.
///
/// Blocks end at multiples of `size` wherever the reading starts. Decoders therefore see the
/// same pieces after a resume, and find damage at the same place.
pub(crate) fn blocks(
    file: Listed,
    mut offset: u64,
    size: usize,
    pool: Arc<Pool>,
) -> impl Stream<Item = Result<Bytes>> + Send {
    let file = Arc::new(file);
    try_stream! {
        let mut handle = None;
        loop {
            let (file, open) = (file.clone(), handle.take());
            let read = move || read_block(&file, open, offset, size as u64).map_err(|error| Error::fatal(error).context(file.path.display()));
            let (block, open) = pool.run(read).await?;
            offset += block.len() as u64;
            handle = open;
            yield block;
            if handle.is_none() {
                break;
            }
        }
    }
}

/// The block at `offset`, and the open file if there is more in it.
fn read_block(
    listed: &Listed,
    open: Option<File>,
    offset: u64,
    most: u64,
) -> io::Result<(Bytes, Option<File>)> {
    let mut file = open.map_or_else(|| File::open(&listed.path), Ok)?;
    let wanted = (most - offset % most).min(listed.size.saturating_sub(offset));
    let mut block = Vec::with_capacity(wanted as usize);
    file.seek(SeekFrom::Start(offset))?;
    (&file).take(wanted).read_to_end(&mut block)?;
    let size = file.metadata()?.len();
    if size != listed.size || block.len() as u64 != wanted {
        let message = format!(
            "the file changed while it was in use: it had {} bytes and has {size}",
            listed.size
        );
        return Err(io::Error::other(message));
    }
    Ok((block.into(), (offset + wanted < size).then_some(file)))
}
