//! The reader of WebDataset's tar files.

mod links;
mod order;

use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;

use self::links::Links;
use self::order::{Order, Sound};
use super::decode::Block;
use super::files::Files;
use super::kept::Keep;
use super::shard::{Blocks, Kind, Shard, read_files};
use crate::error::Result;
use crate::format::cut::Cut;
use crate::format::webdataset::{Sample, TarSamples};
use crate::pipeline::Pipeline;
use crate::pipeline::build::Raw;

/// The samples of tar files, as any `serde` type or as a [`Value`](super::Value).
///
/// Consecutive members whose paths agree up to the first dot of the name are a sample. Its fields
/// are `__key__` and each member's extension, in lower case. A member gives its bytes, or the text,
/// number or JSON object that they spell.
///
/// A file in which the members of a sample are not together ends the stream with an error. GNU tar
/// keeps them together if it is given `--sort=name`. Files with no extension belong to no sample, and
/// are counted as dropped.
///
/// ```
/// #[derive(serde::Deserialize)]
/// struct Photo {
///     __key__: String,
///     cls: u32,
///     jpg: Option<batchline::reader::Bytes>,
/// }
///
/// # let path = "tests/fixtures/data/ids.tar";
/// // A tar file of 0.cls, 1.cls and so on.
/// let photo = batchline::reader::webdataset::<Photo>(path).blocking().nth(1).unwrap()?;
/// assert_eq!((&*photo.__key__, photo.cls, photo.jpg), ("1", 1, None));
/// # Ok::<(), batchline::BoxError>(())
/// ```
pub fn webdataset<T: DeserializeOwned + Send + 'static>(files: impl Into<Files>) -> Pipeline<T> {
    let sound = Arc::<Sound>::default();
    let samples = read_files(Kind::of::<TarSamples>(), files.into(), move |shard| {
        samples_of(shard, sound.clone())
    });
    samples.decoded(|sample| sample.parse())
}

impl Keep for Sample {
    fn copy(&self) -> Option<(Self, usize)> {
        Some((self.clone(), self.bytes()))
    }
}

fn samples_of(shard: Shard, sound: Arc<Sound>) -> Blocks<Sample> {
    Box::pin(try_stream! {
        // Every lane looks at every sample, so that all refuse a file at the same place.
        let whole = shard.all_of(&shard.split.file);
        let blocks = Shard { from: shard.from, ..whole.clone() }.cut(|_, options| TarSamples::unchecked(options));
        let mut links = Links::new(whole.clone());
        let mut order = Order::new(whole, sound);
        let blocks = order.check_ends(shard.from, blocks).await?;
        for await block in blocks {
            let Block { restart, mut records, .. } = block?;
            order.check(&mut records).await?;
            if let Some(mut block) = shard.in_turn(restart, records, Raw::bytes) {
                links.fill(&mut block.records).await?;
                let left_out = block.records.iter().map(|cut| cut.value.as_ref().map_or(0, |sample| sample.left_out));
                match &mut block.dealing {
                    Some(dealing) => dealing.dropped.extend(dealing.owners.iter().copied().zip(left_out)),
                    None => shard.count_dropped(left_out.sum()),
                }
                yield block;
            }
        }
    })
}

impl Shard {
    /// Its good samples, with their numbers.
    fn samples(&self) -> BoxStream<'static, Result<(u64, Sample)>> {
        let blocks = self.clone().cut(|_, options| TarSamples::unchecked(options));
        let good = |cut: Cut<Sample>| Some(Ok((cut.number, cut.value.ok()?)));
        let each = move |block: Block<_>| stream::iter(block.records.into_iter().filter_map(good));
        blocks.map_ok(each).try_flatten().boxed()
    }
}
