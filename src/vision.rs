//! Images: folders of them, decoding, torchvision's transforms, and batches.
//!
//! ```
//! use batchline::prelude::*;
//! use batchline::vision::*;
//! # let folder = tempfile::tempdir()?;
//! # let root = folder.path();
//! # std::fs::create_dir(root.join("cat"))?;
//! # for n in 0..4 { image::RgbImage::new(50, 40).save(root.join(format!("cat/{n}.png")))?; }
//!
//! let (images, stack) = (ImageFolder::open(root)?, Stack::<f32>::new());
//! let augment = Compose::new()
//!     .then(RandomResizedCrop::new(32))
//!     .then(RandomHorizontalFlip::new(0.5))
//!     .then(Normalize::IMAGENET);
//! let train = sampler::random(images.len())
//!     .batch(4)
//!     .fetch(images, Auto)
//!     .try_par_map_each_seeded(Auto, move |(file, label), rng| {
//!         augment.decode(&file, rng).map(|image| (image, label))
//!     })
//!     .try_par_map(Auto, move |samples| stack.labelled(samples));
//!
//! let (pixels, labels) = train.blocking().next().unwrap()?;
//! assert_eq!((pixels.shape(), labels), ([4, 3, 32, 32], vec![0; 4]));
//! # Ok::<(), BoxError>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | read | [`ImageFolder`], [`ImageList`]; [`EncodedImage`] as a field of any record |
//! | decode and transform | [`Compose`] |
//! | resize | [`Resize`], [`RandomResizedCrop`] |
//! | crop and pad | [`Crop`], [`CenterCrop`], [`RandomCrop`] |
//! | flip | [`RandomHorizontalFlip`], [`RandomVerticalFlip`] |
//! | change values | [`ColorJitter`], [`Normalize`], [`RandomErasing`] |
//! | make batches, and mix them | [`Stack`], [`MixUp`], [`CutMix`] |

pub use crate::format::image::EncodedImage;
pub use crate::reader::images::{ImageFolder, ImageList};
pub use crate::transform::vision::*;
