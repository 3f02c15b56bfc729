//! NPZ files, as a stream and as maps.

use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use async_stream::try_stream;
use bytes::Bytes;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::error::{Error, Result};
use crate::format::array::ArrayRow;
use crate::format::cut::Cut;
use crate::format::npy::npz::{Columns, NpzCutter, Step};
use crate::format::npy::zip::{Member, Unpacker, members};
use crate::format::options::Options;
use crate::reader::decode::Restart;
use crate::reader::files::Shards;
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

/// A cutter, with the stored bytes of each of its members.
struct Reading {
    shard: Shard,
    /// It is away during a step.
    cutter: Option<NpzCutter>,
    inputs: Vec<BoxStream<'static, Result<Bytes>>>,
}

impl Reading {
    async fn open(shard: Shard) -> Result<Self> {
        let Shard { split, handle, .. } = &shard;
        let (file, options, io) = (split.file.clone(), shard.options.clone(), &handle.run.io);
        let list = move || {
            let size = file.size;
            let mut file = Seekable { file, position: 0, window: (0, Bytes::new()), failure: None };
            let found = members(&mut file, size, &options);
            file.failure.map_or(found, Err)
        };
        let members = io.run(list).await?;
        let among = handle.listed::<Shards>().interleave * handle.lanes() * members.len();
        let read = |Member { place, .. }: &Member| match members.len() > MOST_AHEAD {
            true => split.file.steps(place.clone(), BLOCK, io),
            false => split.file.blocks(place.clone(), 4 * BLOCK, among, io),
        };
        let inputs = members.iter().map(read).collect();
        Ok(Self { shard, cutter: Some(NpzCutter::new(members)), inputs })
    }

    /// Takes a step on a worker, and again with the bytes that it wants, until it is done.
    async fn run<T: Send + 'static>(
        &mut self,
        step: impl Fn(&mut NpzCutter) -> Result<Step<T>> + Clone + Send + 'static,
    ) -> Result<T> {
        loop {
            let mut cutter = self.cutter.take().expect("there is no step after an error");
            let (step, counters) = (step.clone(), self.shard.handle.counters().clone());
            let work = move || Ok((counters.work(|| step(&mut cutter))?, cutter));
            let (outcome, cutter) = self.shard.handle.run.cpu.run(work).await?;
            let cutter = self.cutter.insert(cutter);
            match outcome {
                Step::Done(done) => return Ok(done),
                Step::Wants(at) => {
                    let bytes = self.inputs[at].try_next().await?;
                    cutter.push(at, bytes.expect("a member wants no more than is stored"));
                }
            }
        }
    }
}

/// A resume starts at the top, as the unpacking and the checksums must.
pub(super) fn streamed(shard: Shard) -> Blocks<ArrayRow> {
    Box::pin(try_stream! {
        let (limit, mut given) = (shard.options.max_record_bytes, 0);
        let opened = async {
            let mut reading = Reading::open(shard.clone()).await?;
            reading.run(NpzCutter::columns).await.map(|columns| (reading, Arc::new(columns)))
        };
        let failure = match opened.await {
            Err(error) => error,
            Ok((mut reading, columns)) => loop {
                let columns = columns.clone();
                let rows = match reading.run(move |cutter| cutter.rows(&columns, limit)).await {
                    Ok(rows) if rows.is_empty() => return,
                    Ok(rows) => rows,
                    Err(error) if error.is_fatal() => break error,
                    Err(error) => break error.context("the file cannot be read from here on"),
                };
                let cuts = Vec::from_iter(rows.into_iter().zip(given + 1..).map(|(row, number)| Cut::new(number, 0, Ok(row))));
                given += cuts.len() as u64;
                if let Some(block) = shard.in_turn(Restart::default(), cuts) {
                    yield block;
                }
            },
        };
        if let Some(block) = shard.in_turn(Restart::default(), vec![Cut::new(given + 1, 0, Err(failure))]) {
            yield block;
        }
    })
}

/// The arrays of a file, and the data of each. Those that are compressed are first unpacked into the
/// temporary folder.
pub(super) fn mapped(file: &Listed, options: &Options) -> Result<(Columns, Vec<Bytes>)> {
    let zip = map_content(file, Compression::Plain)?;
    let stored = |place: &Range<u64>| zip.slice(place.start as usize..place.end as usize);
    let open = || {
        let mut cutter = NpzCutter::new(members(Cursor::new(&zip[..]), zip.len() as u64, options)?);
        let columns = loop {
            match cutter.columns()? {
                Step::Wants(at) => cutter.push(at, stored(&cutter.members[at].place)),
                Step::Done(columns) => break columns,
            }
        };
        let data = cutter.members.iter().zip(&columns.arrays).map(|(member, array)| {
            let mut content = stored(&member.place);
            if member.is_deflated {
                content = unpacked(member, content).map_err(|error| member.locate(error))?;
            }
            Ok(content.slice(content.len() - array.bytes as usize..))
        });
        data.collect::<Result<_>>().map(|data| (columns, data))
    };
    open().map_err(|error| file.locate(error))
}

fn unpacked(member: &Member, stored: Bytes) -> Result<Bytes> {
    let no_room = |error| Error::fatal(error).context("copying into the temporary folder");
    let (mut copy, mut unpacker) = (tempfile::tempfile().map_err(no_room)?, Unpacker::new(member));
    unpacker.push(stored);
    while unpacker.to_give > 0 {
        copy.write_all(&unpacker.piece()?.unwrap_or_default()).map_err(no_room)?;
    }
    map(&copy).map_err(no_room)
}
