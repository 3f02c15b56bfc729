//! Refusing a tar file whose samples are in parts, before it gives the first part.
//!
//! Only all the keys of a file can tell, and reading each file twice would be too slow. So a file is
//! read through for its keys only once a sample does not [fit](Usual::fits) its first. The first few
//! samples and the last are looked at before any is given.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::{StreamExt, TryStreamExt, stream};

use crate::error::Result;
use crate::format::cut::Cut;
use crate::format::webdataset::order::{Usual, last_samples};
use crate::format::webdataset::{BLOCK, Sample, TarSamples};
use crate::pipeline::build::Raw;
use crate::reader::decode::{Block, Restart, compression};
use crate::reader::shard::{Blocks, Shard};
use crate::storage::decompress::Compression;
use crate::storage::file::HEAD;
use crate::system::sync::lock;

/// The first samples end after this many, or this many bytes.
const FIRST_SAMPLES: u64 = 16;
const FIRST_BYTES: usize = 4 << 20;
/// How much of a file's end is read in search of its last sample, in turn.
const TAILS: [u64; 3] = [128 << 10, 1 << 20, 8 << 20];
/// Up to this size, a file of single members is read through if its last sample cannot be found.
const SMALL: u64 = 64 << 20;

/// The path, size and stamp of each file that has been read through, and found in order.
pub(super) type Sound = Mutex<HashSet<(PathBuf, u64, String)>>;

pub(super) struct Order {
    /// All of the file, from its top.
    whole: Shard,
    sound: Arc<Sound>,
    usual: Option<Usual>,
    is_sound: bool,
}

impl Order {
    pub fn new(whole: Shard, sound: Arc<Sound>) -> Self {
        Self { whole, sound, usual: None, is_sound: false }
    }

    /// The blocks that were read from `from` on, or only the refusal if the file's ends lead to one.
    pub async fn check_ends(
        &mut self,
        from: Restart,
        blocks: Blocks<Sample>,
    ) -> Result<Blocks<Sample>> {
        let (mut blocks, mut first) = (blocks.fuse(), Vec::new());
        let is_doubtful = match from.is_top() {
            true => self.first_samples(&mut blocks, &mut first).await?,
            false => self.first_sample_again().await.map(|()| false)?,
        };
        if (is_doubtful || (!blocks.is_done() && self.doubts_end().await?))
            && let Some(refusal) = self.read_through().await?
        {
            return Ok(stream::iter([Ok(Block::new(from, vec![refusal]))]).boxed());
        }
        Ok(stream::iter(first).map(Ok).chain(blocks).boxed())
    }

    /// Whether this may be part of a sample. The first that it is shown sets what is usual.
    fn doubts(&mut self, cut: &Cut<Sample>) -> bool {
        let Ok(sample) = &cut.value else { return false };
        !self.is_sound && !self.usual.get_or_insert_with(|| Usual::of(sample)).fits(sample)
    }

    /// Puts the file's refusal, if it has one, in place of the first sample in doubt and the rest.
    pub async fn check(&mut self, records: &mut Vec<Cut<Sample>>) -> Result<()> {
        if let Some(at) = records.iter().position(|cut| self.doubts(cut))
            && let Some(refusal) = self.read_through().await?
        {
            records.truncate(at);
            records.push(refusal);
        }
        Ok(())
    }

    /// Moves the blocks with the first samples into `first`, and says whether one of those is in doubt.
    async fn first_samples(
        &mut self,
        blocks: &mut stream::Fuse<Blocks<Sample>>,
        first: &mut Vec<Block<Sample>>,
    ) -> Result<bool> {
        let mut bytes = 0;
        while let Some(block) = blocks.try_next().await? {
            let verdict = block.records.iter().find_map(|cut| {
                bytes += cut.value.as_ref().map_or(0, Raw::bytes);
                let is_doubtful = self.doubts(cut);
                (is_doubtful || cut.number >= FIRST_SAMPLES || bytes >= FIRST_BYTES)
                    .then_some(is_doubtful)
            });
            first.push(block);
            if let Some(is_doubtful) = verdict {
                return Ok(is_doubtful);
            }
        }
        Ok(false)
    }

    /// Finds what is usual after a resume, with little reading.
    async fn first_sample_again(&mut self) -> Result<()> {
        let (mut top, size) = (self.whole.clone(), self.whole.split.file.size);
        top.split.bytes.end = 0;
        while self.usual.is_none() && top.split.bytes.end < size {
            top.split.bytes.end = (8 * top.split.bytes.end).max(16 << 10).min(size);
            self.usual = top.samples().try_next().await?.map(|(_, first)| Usual::of(&first));
        }
        Ok(())
    }

    /// Whether the last sample is in doubt, as it is if all pictures come before all captions.
    async fn doubts_end(&mut self) -> Result<bool> {
        let Some(usual) = &self.usual else { return Ok(false) };
        let (file, io) = (&self.whole.split.file, &self.whole.handle.run.io);
        // A server that has no ranges would send the whole file for its end.
        if file.remote.is_some() && !usual.is_single() {
            return Ok(false);
        }
        for len in TAILS {
            let start = file.size.saturating_sub(len) / BLOCK as u64 * BLOCK as u64;
            match &last_samples(&file.read(start..file.size, io).await?, &self.whole.options)[..] {
                [.., last] if usual.fits(last) => return Ok(false),
                [_, _, ..] => return Ok(true),
                _ if start == 0 => break,
                _ => {}
            }
            let head = file.read(0..HEAD.min(file.size), io).await?;
            if compression::<TarSamples>(file, &head)? != Compression::Plain {
                break;
            }
        }
        Ok(usual.is_single() && file.size <= SMALL)
    }

    /// Reads the file through for its keys, unless that has been done, and gives its refusal if any.
    async fn read_through(&mut self) -> Result<Option<Cut<Sample>>> {
        let file = &self.whole.split.file;
        let id = (file.path.clone(), file.size, file.stamp.clone());
        if !lock(&self.sound).contains(&id) {
            let mut blocks = self.whole.clone().cut(|_, options| <TarSamples>::new(options));
            while let Some(Block { records, .. }) = blocks.try_next().await? {
                if let Some(refusal) = records.into_iter().find(Cut::is_fatal) {
                    return Ok(Some(refusal));
                }
            }
            lock(&self.sound).insert(id);
        }
        self.is_sound = true;
        Ok(None)
    }
}
