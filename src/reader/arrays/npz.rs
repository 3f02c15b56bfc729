//! NPZ files, as a stream and as maps.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

use async_stream::try_stream;
use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::format::array::ArrayRow;
use crate::format::cut::Cut;
use crate::format::npy::npz::{Columns, NpzCutter, Step};
use crate::format::npy::zip::{Member, members};
use crate::format::options::Options;
use crate::reader::decode::Restart;
use crate::reader::shard::{Blocks, Shard};
use crate::storage::decompress::Compression;
use crate::storage::file::Listed;
use crate::storage::local::BLOCK;
use crate::storage::map::{map, map_content};

/// How much is read at a time in search of the members.
const WINDOW: u64 = 64 << 10;
/// With more arrays than this, none is read ahead.
const MOST_AHEAD: usize = 8;

/// A file as the `zip` crate reads it.
struct Seekable {
    file: Listed,
    position: u64,
    /// The bytes that were last read, and where they start.
    window: (u64, Bytes),
    /// The crate would take it for damage.
    failure: Option<Error>,
}

impl Read for Seekable {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let start = self.position - self.position % WINDOW;
        if self.position >= self.file.size {
            return Ok(0);
        } else if self.window.0 != start || self.window.1.is_empty() {
            let read = self.file.read_here(start..self.file.size.min(start + WINDOW), &mut None);
            let failed = |failure| {
                self.failure = Some(failure);
                io::ErrorKind::Other
            };
            self.window = (start, read.map_err(failed)?);
        }
        let len = (&self.window.1[(self.position - start) as usize..]).read(out)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for Seekable {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.file.size.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// All the rows of a file, some at a time, up to an error.
fn rows(shard: Shard) -> impl Stream<Item = Result<Vec<ArrayRow>>> {
    try_stream! {
        let (Shard { handle, options, .. }, file) = (&shard, &shard.split.file);
        let (io, limit, options, size) = (&handle.run.io, options.max_record_bytes, options.clone(), file.size);
        let mut zip = Seekable { file: file.clone(), position: 0, window: (0, Bytes::new()), failure: None };
        let members = io.run(move || {
            let found = members(&mut zip, size, &options);
            zip.failure.map_or(found, Err)
        }).await?;
        let ahead = shard.requests(members.len());
        let mut inputs = Vec::from_iter(members.iter().map(|member| match members.len() > MOST_AHEAD {
            true => file.steps(member.place.clone(), BLOCK, io),
            false => file.blocks(member.place.clone(), 4 * BLOCK, ahead, io),
        }));
        let mut cutter = NpzCutter::new(members);
        loop {
            let step;
            (step, cutter) = shard.work(cutter, move |cutter| cutter.step(limit)).await?;
            match step? {
                Step::Wants(at) => cutter.members[at].push(inputs[at].try_next().await?.expect("it wants no more than is stored")),
                Step::Rows(rows) if rows.is_empty() => break,
                Step::Rows(rows) => yield rows,
            }
        }
    }
}

/// A resume starts at the top, as the unpacking and the checksums must.
pub(super) fn streamed(shard: Shard) -> Blocks<ArrayRow> {
    let mut numbers = 1..;
    let blocks = rows(shard.clone()).filter_map(move |rows| {
        let rows =
            rows.map_or_else(|error| vec![Err(error)], |rows| rows.into_iter().map(Ok).collect());
        let cuts = rows.into_iter().zip(&mut numbers).map(|(row, number)| Cut::new(number, 0, row));
        std::future::ready(
            shard.in_turn(Restart::default(), cuts.collect(), ArrayRow::bytes).map(Ok),
        )
    });
    blocks.boxed()
}

/// The arrays of a file, and the data of each. Those that are compressed are first unpacked into the
/// temporary folder.
pub(super) fn mapped(file: &Listed, options: &Options) -> Result<(Columns, Vec<Bytes>)> {
    let zip = map_content(file, Compression::Plain)?;
    let open = || {
        let mut members = members(Cursor::new(&zip[..]), zip.len() as u64, options)?;
        let arrays = members.iter_mut().map(|member| {
            member.push(zip.slice(member.place.start as usize..member.place.end as usize));
            Ok(member.header()?.expect("it has all its stored bytes"))
        });
        let arrays = arrays.collect::<Result<_>>()?;
        let columns = Columns::new(&members, arrays)?;
        let data =
            members.iter_mut().zip(&columns.arrays).map(|(member, array)| match member.place.end {
                _ if member.is_deflated() => unpacked(member),
                end => Ok(zip.slice((end - array.bytes) as usize..end as usize)),
            });
        data.collect::<Result<_>>().map(|data| (columns, data))
    };
    open().map_err(|error| file.locate(error))
}

/// The rest of a member's content.
fn unpacked(member: &mut Member) -> Result<Bytes> {
    let no_room = |error| Error::fatal(error).context("copying into the temporary folder");
    let mut copy = tempfile::tempfile().map_err(no_room)?;
    while !member.content.is_empty() || (member.to_unpack > 0 && member.unpack()?) {
        copy.write_all(member.content.bytes()).map_err(no_room)?;
        member.content.skip(u64::MAX);
    }
    map(&copy).map_err(no_room)
}
