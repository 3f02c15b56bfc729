//! Image transforms with torchvision's meanings, and batches of images.

mod batch;
mod colour;
mod compose;
mod crop;
mod draft;
mod draws;
mod erase;
mod flip;
mod image;
mod mix;
mod own;
mod resize;
mod stream;
mod view;
mod write;

pub use self::batch::{ImageBatch, Stack};
pub use self::colour::{ColorJitter, Normalize};
pub use self::compose::{Compose, ImageTransform};
pub use self::crop::{CenterCrop, Crop, PaddingMode, RandomCrop};
pub use self::erase::RandomErasing;
pub use self::flip::{RandomHorizontalFlip, RandomVerticalFlip};
pub use self::image::{Image, Size};
pub use self::mix::{CutMix, MixUp};
pub use self::resize::{Interpolation, RandomResizedCrop, Resize};
pub use self::write::Pixel;
