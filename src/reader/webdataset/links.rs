//! Filling in hard links. `tar` stores a file's content under the first of its names only.

use std::collections::HashMap;

use bytes::Bytes;
use futures::TryStreamExt;

use crate::error::Result;
use crate::format::cut::Cut;
use crate::format::options::over_limit;
use crate::format::webdataset::{Name, Sample};
use crate::pipeline::build::Raw;
use crate::reader::shard::Shard;

/// About what a name takes in memory, besides its text.
const OVERHEAD: usize = 128;

/// Each member that is linked to, with the number of its sample. Joined archives can repeat a name.
type Targets = HashMap<Name, Vec<(u64, Option<Bytes>)>>;

pub(super) struct Links {
    /// All of the file, from its top.
    whole: Shard,
    targets: Option<Targets>,
}

impl Links {
    pub fn new(whole: Shard) -> Self {
        Self { whole, targets: None }
    }

    /// Gives the links among these samples their content. One that is left makes a bad record.
    pub async fn fill(&mut self, records: &mut [Cut<Sample>]) -> Result<()> {
        for Cut { number, value, .. } in records {
            let Some(sample) = value.as_mut().ok().filter(|sample| !sample.links.is_empty()) else {
                continue;
            };
            let targets = match &self.targets {
                Some(targets) => targets,
                None => self.targets.insert(self.find_targets().await?),
            };
            sample.links.retain(|(at, target)| {
                let versions = targets.get(target).map_or(&[][..], Vec::as_slice);
                let latest = versions[..versions.partition_point(|(of, _)| of <= number)].last();
                let content = latest.and_then(|(_, content)| content.clone());
                content.map(|content| sample.members[*at].1 = content).is_none()
            });
            let limit = self.whole.options.max_record_bytes;
            if sample.bytes() > limit {
                *value = Err(over_limit("sample", limit));
            }
        }
        Ok(())
    }

    /// Reads the file once for the names and once for their content, of which it keeps no more than
    /// the limit on a record. So every lane and resume finds the same.
    async fn find_targets(&self) -> Result<Targets> {
        let (mut targets, mut room) = (Targets::new(), self.whole.options.max_record_bytes);
        let mut fits = |bytes: usize| {
            room = room.saturating_sub(bytes + OVERHEAD);
            room > 0
        };
        let mut samples = self.whole.samples();
        while let Some((_, sample)) = samples.try_next().await? {
            for (_, target) in sample.links {
                if !targets.contains_key(&target) && fits(target.0.len() + target.1.len()) {
                    targets.insert(target, Vec::new());
                }
            }
        }
        let mut samples = self.whole.samples();
        while let Some((number, Sample { key, members, links, .. })) = samples.try_next().await? {
            for (at, (extension, content)) in members.into_iter().enumerate() {
                let Some(versions) = targets.get_mut(&(key.clone(), extension)) else { continue };
                let is_known = links.iter().all(|(link, _)| *link != at) && fits(content.len());
                // A slice would keep its whole block alive.
                let content = is_known.then(|| Bytes::copy_from_slice(&content));
                if is_known || versions.last().is_some_and(|(_, last)| last.is_some()) {
                    versions.push((number, content));
                }
            }
        }
        Ok(targets)
    }
}
