//! Image transforms with torchvision's meanings, and batches of images.

mod batch;
mod colour;
mod compose;
mod crop;
mod deferred;
mod erase;
mod flip;
mod image;
mod interpolation;
mod lazy;
mod mix;
mod random;
mod resize;
mod step;
mod stream;
mod view;
mod write;

pub use self::batch::{ImageBatch, Stack};
pub use self::colour::{ColorJitter, Normalize};
pub use self::compose::Compose;
pub use self::crop::{CenterCrop, Crop, PaddingMode, RandomCrop};
pub use self::erase::RandomErasing;
pub use self::flip::{RandomHorizontalFlip, RandomVerticalFlip};
pub use self::image::{Image, Size};
pub use self::interpolation::Interpolation;
pub use self::mix::{CutMix, MixUp};
pub use self::resize::{RandomResizedCrop, Resize};
pub use self::step::ImageTransform;
pub use self::write::Pixel;
