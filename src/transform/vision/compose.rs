//! A list of image transforms.

use std::fmt::Debug;
use std::sync::Arc;

use super::draft::{Draft, refusal};
use super::image::Image;
use crate::error::{Error, Result, positive};
use crate::format::image::{EncodedImage, Opened};
use crate::random::rng::SeededRng;

/// One of this module's transforms, for [`Compose::then`]. It cannot be implemented elsewhere: give
/// your own code to [`Compose::then_fn`].
#[diagnostic::on_unimplemented(note = "give a transform of your own to `Compose::then_fn`")]
pub trait ImageTransform: Step {}

impl<T: Step> ImageTransform for T {}

/// The private half of [`ImageTransform`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not one of batchline's image transforms",
    note = "give a transform of your own to `Compose::then_fn`"
)]
pub trait Step: Debug + Send + Sync + 'static {
    /// Refuses its arguments, if they make no sense.
    #[doc(hidden)]
    fn check(&self) -> Result<()>;

    #[doc(hidden)]
    fn apply(&self, image: &mut Draft<'_>, rng: &mut SeededRng) -> Result<()>;

    /// The size of its output, if that is known.
    #[doc(hidden)]
    fn size(&self, input: Option<[usize; 2]>) -> Option<[usize; 2]> {
        input
    }

    /// Whether the image is normalized after it, or why it cannot come here.
    #[doc(hidden)]
    fn follow(&self, is_normalized: bool) -> Result<bool> {
        match is_normalized {
            true => Err(Error::setup("only flips and `RandomErasing` can follow `Normalize`")),
            false => Ok(false),
        }
    }
}

/// Decodes images, and passes them through a list of transforms. Clones share the transforms.
///
/// It finds the quick way by itself, and gives the same pixels as one transform after another.
/// See [the module](crate::vision) for a whole pipeline.
///
/// ```
/// use batchline::SeededRng;
/// use batchline::vision::{CenterCrop, Compose, Image, Resize};
///
/// let evaluate = Compose::new().then(Resize::new(8)).then(CenterCrop::new(6));
/// let grey = Image::from_rgb([20, 30], &[128; 20 * 30 * 3])?;
/// assert_eq!(evaluate.apply(grey, &mut SeededRng::new(0))?.to_rgb(), [128; 6 * 6 * 3]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Compose {
    steps: Vec<Arc<dyn Step>>,
    obeys_exif: bool,
    max_pixels: usize,
}

impl Default for Compose {
    fn default() -> Self {
        Self::new()
    }
}

impl Compose {
    /// An empty list, which only decodes.
    pub fn new() -> Self {
        Self { steps: Vec::new(), obeys_exif: true, max_pixels: 100_000_000 }
    }

    /// Appends a transform.
    pub fn then(mut self, transform: impl ImageTransform) -> Self {
        self.steps.push(Arc::new(transform));
        self
    }

    /// Whether each image is turned upright before the transforms, as its EXIF orientation says.
    /// By default it is, as in an image viewer. With `false`, the pixels stay as they are stored, as
    /// in torchvision.
    pub fn exif_orientation(self, obey: bool) -> Self {
        Self { obeys_exif: obey, ..self }
    }

    /// Makes a bad record of an image that has more pixels, or would have after a transform, before
    /// anything of that size is allocated. The default is 100 million, and the most is `u32::MAX`.
    /// No side can be longer than a million.
    pub fn max_pixels(self, pixels: usize) -> Self {
        Self { max_pixels: pixels.min(u32::MAX as usize), ..self }
    }

    /// Decodes an image to upright RGB with 8 bits a channel, and transforms it.
    ///
    /// Samples of 16 bits are scaled, unless none is above 255, as in a mask: those are kept.
    ///
    /// # Errors
    ///
    /// A bad record, if the file is cut, damaged, too large or of another format, or has 16-bit
    /// labels that 8 bits cannot hold. A transform with wrong arguments, or in a wrong place, is a
    /// mistake in the program, which cannot be skipped.
    pub fn decode(&self, image: &EncodedImage, rng: &mut SeededRng) -> Result<Image> {
        self.check(false)?;
        let mut decode = || {
            let mut opened = Opened::new(image.bytes())?;
            let orientation = if self.obeys_exif { opened.orientation() } else { 1 };
            self.run(Draft::encoded(opened, orientation, self.max_pixels)?, rng)
        };
        decode().map_err(|error| image.locate(error))
    }

    /// Transforms an image that is decoded already. It fails as [`decode`](Self::decode) does, but
    /// the image that is given may have any size.
    pub fn apply(&self, image: Image, rng: &mut SeededRng) -> Result<Image> {
        self.check(image.finish.normalize.is_some())?;
        self.run(Draft::decoded(image, self.max_pixels), rng)
    }

    fn run(&self, mut image: Draft<'_>, rng: &mut SeededRng) -> Result<Image> {
        self.steps.iter().try_for_each(|step| step.apply(&mut image, rng))?;
        image.take_image()
    }

    /// Refuses a wrong list, and says whether its output is normalized.
    pub(super) fn check(&self, is_normalized: bool) -> Result<bool> {
        positive("the limit on pixels", self.max_pixels)?;
        self.steps.iter().try_fold(is_normalized, |is_normalized, step| {
            let check = || {
                step.check()?;
                // A size that is too large whatever the image would make every record bad.
                match step.size(None).and_then(|size| refusal(size, self.max_pixels)) {
                    Some(why) => Err(Error::setup(why)),
                    None => step.follow(is_normalized),
                }
            };
            check().map_err(|error| {
                error.context(format!("{step:?}").split([' ', '(']).next().unwrap_or_default())
            })
        })
    }

    pub(super) fn size(&self, input: Option<[usize; 2]>) -> Option<[usize; 2]> {
        self.steps.iter().fold(input, |size, step| step.size(size))
    }
}

impl Image {
    /// Decodes a whole image, as an empty [`Compose`] does.
    pub fn decode(image: &EncodedImage) -> Result<Self> {
        Compose::new().decode(image, &mut SeededRng::new(0))
    }
}
