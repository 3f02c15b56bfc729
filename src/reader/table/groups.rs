//! Finding the groups of rows in one file, and which are a lane's.

use std::sync::Arc;

use async_stream::try_stream;
use futures::{StreamExt, stream};

use super::request;
use crate::error::{Error, Result};
use crate::format::cut::Cut;
use crate::format::options::Options;
use crate::format::table::group::Group;
use crate::format::table::ipc::{self, Footer, StreamCutter};
use crate::reader::decode::{Block, Restart};
use crate::reader::shard::{Blocks, Shard};
use crate::reader::split::Split;

/// How many headers of an Arrow file's batches are being read at once.
const HEADERS: usize = 8;

impl Shard {
    /// A block of the group at `place` among `count`, unless none of its rows is wanted.
    ///
    /// Lanes take whole groups if there are enough, and otherwise a part of each.
    fn share(
        &self,
        restart: Restart,
        mut cut: Cut<Group>,
        place: usize,
        count: usize,
    ) -> Option<Block<Group>> {
        let (first, stride) = (self.split.first as usize, self.split.stride as usize);
        let is_own = match &mut cut.value {
            Err(failure) if failure.is_fatal() => {
                return Some(Block { restart, records: vec![cut] });
            }
            Ok(group) if count < stride => {
                group.own = group.rows * first / stride..group.rows * (first + 1) / stride;
                !group.own.is_empty()
            }
            _ => place % stride == first,
        };
        (is_own && cut.number > self.after).then(|| Block { restart, records: vec![cut] })
    }

    /// One last bad record, after `rows`, for a file that cannot be read on.
    fn broken(&self, rows: u64, error: Error) -> Option<Block<Group>> {
        self.share(Restart::default(), Cut::new(rows + 1, 0, Err(error)), 0, 0)
    }

    async fn read(&self, bytes: std::ops::Range<u64>) -> Result<bytes::Bytes> {
        self.split.file.read(bytes, &self.handle.run.io).await
    }

    async fn tail(&self, len: u64) -> Result<bytes::Bytes> {
        let size = self.split.file.size;
        self.read(size.checked_sub(len).unwrap_or(size)..size).await
    }
}

#[cfg(feature = "parquet")]
pub(super) fn of_parquet(shard: Shard, options: &Arc<Options>) -> Blocks<Group> {
    use crate::format::table::parquet::{TAIL, footer_range, groups};
    use crate::random::digest::Digest;

    let options = options.clone();
    Box::pin(try_stream! {
        let file = &shard.split.file;
        let found = async {
            let (footer, size) = (shard.read(footer_range(&shard.tail(TAIL).await?, file.size, &options)?).await?, file.size);
            let request = request(file, &options);
            shard.handle.run.cpu.run(move || groups(&footer, size, &request)).await
        };
        let mut all = match found.await {
            Ok(all) => {
                let starts = crate::data::offsets_of(all.iter().map(|(rows, _)| *rows));
                Vec::from_iter(all.into_iter().zip(starts).filter(|((rows, _), _)| *rows > 0))
            }
            Err(error) => {
                for block in shard.broken(0, error).into_iter() {
                    yield block;
                }
                return;
            }
        };
        if let Some(key) = shard.key {
            // The lanes that share a file must agree, so it is known by its name and size, and not by its split.
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            key.rng(Digest::default().bytes(name.as_bytes()).word(file.size).finish()).shuffle(&mut all);
        }
        let (count, mut number) = (all.len(), 0);
        for (place, ((rows, group), start)) in all.into_iter().enumerate() {
            number += rows as u64;
            let cut = Cut { origin: start as u64 + 1, ..Cut::new(number, 0, group) };
            for block in shard.share(Restart::default(), cut, place, count).into_iter() {
                yield block;
            }
        }
    })
}

pub(super) fn of_arrow(shard: Shard, options: &Arc<Options>) -> Blocks<Group> {
    let options = options.clone();
    Box::pin(try_stream! {
        let head = shard.read(0..shard.split.file.size.min(ipc::MARK.len() as u64)).await?;
        for await block in if head == ipc::MARK { of_arrow_file(shard, options) } else { of_arrow_stream(shard, options) } {
            yield block?;
        }
    })
}

/// Each lane reads it all, and takes a part of each batch.
fn of_arrow_stream(shard: Shard, options: Arc<Options>) -> Blocks<Group> {
    let whole =
        Shard { split: Split { first: 0, stride: 1, ..shard.split.clone() }, ..shard.clone() };
    Box::pin(try_stream! {
        for await block in whole.cut(StreamCutter::new(request(&shard.split.file, &options)), &options) {
            let Block { restart, records } = block?;
            for block in records.into_iter().filter_map(|cut| shard.share(restart, cut, 0, 0)) {
                yield block;
            }
        }
    })
}

/// A restart's `seek` is the number of a batch.
fn of_arrow_file(shard: Shard, options: Arc<Options>) -> Blocks<Group> {
    Box::pin(try_stream! {
        let size = shard.split.file.size;
        let opened = async {
            let range = Footer::range(&shard.tail(ipc::TAIL).await?, size, &options)?;
            let mut footer = Footer::parse(&shard.read(range).await?, size, &request(&shard.split.file, &options))?;
            for (header, body) in std::mem::take(&mut footer.dictionaries) {
                let (header, body) = (shard.read(header).await?, shard.read(body).await?);
                let add = move || footer.decoder.add_dictionary(&header, body).map(|()| footer);
                footer = shard.handle.run.cpu.run(add).await?;
            }
            Ok(footer)
        };
        let (mut restart, mut failure) = (shard.from, None);
        match opened.await {
            Err(error) => failure = Some(error),
            Ok(Footer { decoder, batches, .. }) => {
                let (count, rest) = (batches.len(), batches.into_iter().skip(restart.seek as usize));
                let (shard, decoder) = (&shard, &decoder);
                let find = |(header, body)| async move { decoder.group(shard.read(header).await?, Err(body)) };
                for await group in stream::iter(rest).map(find).buffered(HEADERS) {
                    let Ok((rows, group)) = group.map_err(|error| failure = Some(error)) else { break };
                    let number = restart.lines + rows as u64;
                    let cut = Cut { origin: restart.lines + 1, ..Cut::new(number, 0, group) };
                    for block in shard.share(restart, cut, restart.seek as usize, count).filter(|_| rows > 0).into_iter() {
                        yield block;
                    }
                    restart = Restart { seek: restart.seek + 1, lines: number, ..restart };
                }
            }
        }
        for block in failure.and_then(|error| shard.broken(restart.lines, error)).into_iter() {
            yield block;
        }
    })
}
