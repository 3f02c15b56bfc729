//! Finding the groups of rows in one file, and which are a lane's.

use async_stream::try_stream;
use futures::{Stream, StreamExt, stream};

use super::request;
use crate::error::Result;
use crate::format::cut::Cut;
use crate::format::table::group::{Group, tail};
use crate::format::table::ipc::{self, Footer, StreamCutter};
use crate::reader::decode::{Block, Restart};
use crate::reader::portion::Extent;
use crate::reader::shard::{Blocks, Shard};

/// How many headers of an Arrow file's batches are being read at once.
const HEADERS: usize = 8;

/// A group, and its place among `count`. The count is 0 where it is not known.
struct Found {
    restart: Restart,
    cut: Cut<Group>,
    place: usize,
    count: usize,
    extent: Extent,
}

impl Found {
    fn of_unknown(restart: Restart, cut: Cut<Group>) -> Self {
        Self { restart, cut, place: 0, count: 0, extent: Extent { units: 0..1, total: 1 } }
    }
}

impl Shard {
    /// A block of the group, unless none of its rows is wanted.
    fn share(
        &self,
        Found { restart, mut cut, place, count, extent }: Found,
    ) -> Option<Block<Group>> {
        let portion = self.split.portion;
        if portion.has_common_groups(count) {
            cut.value.iter_mut().for_each(|group| group.is_common = true);
            let is_wanted = match &cut.value {
                Ok(_) => cut.number > self.after,
                Err(bad) => bad.is_fatal() || self.wants(cut.number),
            };
            return is_wanted.then(|| self.block(restart, vec![cut], |group| group.bytes));
        } else if self.deals {
            return Some(Block::new(restart, Vec::new()));
        }
        let (first, stride) = (portion.part as usize, portion.parts as usize);
        let is_wanted = match &mut cut.value {
            Err(failure) if failure.is_fatal() => true,
            _ if cut.number <= self.after => false,
            Ok(group) if let Some(own) = portion.rows(group.rows, &extent) => {
                *group = group.clone().with_rows(own);
                !group.own.is_empty()
            }
            // In orders 1 and 2, lanes take whole groups if there are enough, and otherwise a part of each.
            Ok(group) if count < stride => {
                group.own = group.rows * first / stride..group.rows * (first + 1) / stride;
                !group.own.is_empty()
            }
            _ => place % stride == first,
        };
        is_wanted.then(|| Block::new(restart, vec![cut]))
    }

    /// This lane's share of all the groups. An error ends the file, as one last bad record.
    fn share_all(self, all: impl Stream<Item = Result<Found>> + Send + 'static) -> Blocks<Group> {
        let mut rows = self.from.lines;
        let blocks = all.filter_map(move |found| {
            let found = found.unwrap_or_else(|error| {
                let cut = Cut::new(rows + 1, 0, Err(error));
                Found::of_unknown(Restart::default(), cut)
            });
            rows = found.cut.number;
            std::future::ready(self.share(found).map(Ok))
        });
        blocks.boxed()
    }

    async fn read(&self, bytes: std::ops::Range<u64>) -> Result<bytes::Bytes> {
        self.split.file.read(bytes, &self.handle.run.io).await
    }
}

#[cfg(feature = "parquet")]
pub(super) fn of_parquet(shard: Shard) -> Blocks<Group> {
    use crate::random::digest::Digest;

    let size = shard.split.file.size;
    shard.clone().share_all(try_stream! {
        let footer = super::footers::footer(&shard).await?;
        let all = shard.handle.run.cpu.run(move || footer.groups()).await?;
        let starts = crate::data::offsets_of(all.iter().map(|(rows, _)| *rows));
        let mut all = Vec::from_iter(all.into_iter().zip(starts).filter(|((rows, _), _)| *rows > 0));
        if let Some(key) = shard.key.filter(|_| all.len() > 1) {
            shard.content.is_shuffled.store(true, std::sync::atomic::Ordering::Relaxed);
            // The lanes that share a file must agree, so it is known by its name and size, and not by its split.
            let name = shard.split.file.name();
            key.rng(Digest::default().bytes(name.as_bytes()).word(size).finish()).shuffle(&mut all);
        }
        let (count, mut number) = (all.len(), 0);
        let total = all.iter().map(|((rows, _), _)| *rows as u64).sum();
        for (place, ((rows, group), start)) in all.into_iter().enumerate() {
            number += rows as u64;
            let cut = Cut { origin: start as u64 + 1, ..Cut::new(number, 0, group) };
            let extent = Extent { units: number - rows as u64..number, total };
            yield Found { restart: Restart::default(), cut, place, count, extent };
        }
    })
}

pub(super) fn of_arrow(shard: Shard) -> Blocks<Group> {
    Box::pin(try_stream! {
        let head = shard.read(0..shard.split.file.size.min(ipc::MARK.len() as u64)).await?;
        for await block in if head == ipc::MARK { of_arrow_file(shard) } else { of_arrow_stream(shard) } {
            yield block?;
        }
    })
}

/// It can only be read through, so all its lanes have rows in each batch.
fn of_arrow_stream(shard: Shard) -> Blocks<Group> {
    let whole = Shard { from: shard.from, after: shard.after, ..shard.all_of(&shard.split.file) };
    Box::pin(try_stream! {
        for await block in whole.cut(|file, options| StreamCutter::new(request(file, options))) {
            let Block { restart, records, .. } = block?;
            for block in records.into_iter().filter_map(|cut| shard.share(Found::of_unknown(restart, cut))) {
                yield block;
            }
        }
    })
}

/// A restart's `seek` is the number of a batch.
fn of_arrow_file(shard: Shard) -> Blocks<Group> {
    let (request, size) = (request(&shard.split.file, &shard.options), shard.split.file.size);
    shard.clone().share_all(try_stream! {
        let range = Footer::range(&shard.read(tail(size)).await?, size, &shard.options)?;
        let Footer { mut decoder, dictionaries, batches } = Footer::parse(&shard.read(range).await?, size, &request)?;
        for (header, body) in dictionaries {
            let (header, body) = (shard.read(header).await?, shard.read(body).await?);
            decoder = shard.handle.run.cpu.run(move || decoder.add_dictionary(&header, body).map(|()| decoder)).await?;
        }
        let (shard, decoder, count, mut restart) = (&shard, &decoder, batches.len(), shard.from);
        let find = |(header, body)| async move { decoder.group(shard.read(header).await?, Err(body)) };
        for await group in stream::iter(batches).skip(restart.seek as usize).map(find).buffered(HEADERS) {
            let (rows, group) = group?;
            let number = restart.lines + rows as u64;
            if rows > 0 {
                let cut = Cut { origin: restart.lines + 1, ..Cut::new(number, 0, group) };
                let extent = Extent { units: restart.seek..restart.seek + 1, total: count as u64 };
                yield Found { restart, cut, place: restart.seek as usize, count, extent };
            }
            restart = Restart { seek: restart.seek + 1, lines: number, ..restart };
        }
    })
}
