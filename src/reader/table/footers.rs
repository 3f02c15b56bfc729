//! Reading a Parquet file's footer once for the lanes of a process.
//!
//! It describes each column of each group, so in a large file it takes more memory than a lane's pages.

use std::sync::Arc;

use super::request;
use crate::error::Result;
use crate::format::table::group::tail;
use crate::format::table::parquet::{Footer, footer_range};
use crate::reader::files::Shards;
use crate::reader::shard::Shard;
use crate::system::sync::lock;

/// The footer of the shard's file, which is another lane's if one holds it.
pub(super) async fn footer(shard: &Shard) -> Result<Arc<Footer>> {
    let Some(sharers) = shard.sharers else { return read(shard).await };
    let footers = &shard.handle.listed::<Shards>().footers;
    let held = lock(footers).entry(sharers.first_split).or_default().clone();
    let mut held = held.lock().await;
    if let Some(footer) = held.upgrade() {
        return Ok(footer);
    }
    read(shard).await.inspect(|footer| *held = Arc::downgrade(footer))
}

async fn read(Shard { split, handle, options, .. }: &Shard) -> Result<Arc<Footer>> {
    let (file, size, io) = (&split.file, split.file.size, &handle.run.io);
    let range = footer_range(&file.read(tail(size), io).await?, size, options)?;
    let (footer, request) = (file.read(range, io).await?, request(file, options));
    handle.run.cpu.run(move || Footer::parse(&footer, size, &request)).await
}
