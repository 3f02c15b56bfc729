//! A list of image transforms.

use std::sync::Arc;

use super::image::Image;
use super::lazy::{LazyImage, check_size};
use super::step::{Form, ImageTransform};
use crate::error::{BoxError, Error, ErrorKind, Result, positive, require};
use crate::format::image::{EncodedImage, Opened};
use crate::random::rng::SeededRng;

/// Decodes images, and passes them through a list of transforms. Clones share the transforms.
///
/// It decodes only the part that a crop needs, and gives the same pixels as one transform after another.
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
    steps: Vec<Arc<dyn ImageTransform>>,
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

    /// Appends a transform of your own, which may change the size. Its error makes a bad record.
    ///
    /// It works on bytes, so it must come before any [`Normalize`](super::Normalize). It needs all
    /// its pixels, so put crops first.
    ///
    /// ```
    /// use batchline::SeededRng;
    /// use batchline::vision::{Compose, Image};
    ///
    /// let invert = Compose::new().then_fn(|image, _rng| {
    ///     let rgb: Vec<u8> = image.to_rgb().iter().map(|value| 255 - value).collect();
    ///     Ok(Image::from_rgb([image.height(), image.width()], &rgb)?)
    /// });
    /// let image = Image::from_rgb(1, &[0, 55, 255])?;
    /// assert_eq!(invert.apply(image, &mut SeededRng::new(0))?.to_rgb(), [255, 200, 0]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn then_fn<F>(self, transform: F) -> Self
    where
        F: Fn(Image, &mut SeededRng) -> Result<Image, BoxError> + Send + Sync + 'static,
    {
        self.then(Custom(transform))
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

    /// Reports a transform with wrong arguments, or in a wrong place, before any image does.
    pub fn check(&self) -> Result<()> {
        self.output_form(Form::default()).map(drop)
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
        self.output_form(Form::default())?;
        let mut decode = || {
            let mut opened = Opened::new(image.bytes())?;
            let orientation = if self.obeys_exif { opened.orientation() } else { 1 };
            self.run(LazyImage::encoded(opened, orientation, self.max_pixels)?, rng)
        };
        decode().map_err(|error| image.locate(error))
    }

    /// Transforms an image that is decoded already. It fails as [`decode`](Self::decode) does, but
    /// the image that is given may have any size.
    pub fn apply(&self, image: Image, rng: &mut SeededRng) -> Result<Image> {
        self.output_form(Form { size: None, is_normalized: image.deferred.normalize.is_some() })?;
        self.run(LazyImage::decoded(image, self.max_pixels), rng)
    }

    fn run(&self, mut image: LazyImage<'_>, rng: &mut SeededRng) -> Result<Image> {
        self.steps.iter().try_for_each(|step| step.apply_to(&mut image, rng))?;
        image.take_image()
    }

    /// What is known of the list's output, unless the list is wrong.
    pub(super) fn output_form(&self, input: Form) -> Result<Form> {
        positive("the limit on pixels", self.max_pixels)?;
        self.steps.iter().try_fold(input, |form, step| {
            let output = || {
                // A size that is too large whatever the image would make every record bad.
                if let Some(size) = step.output_form(Form { size: None, ..form })?.size {
                    check_size(size, self.max_pixels).map_err(Error::setup)?;
                }
                step.output_form(form)
            };
            output().map_err(|error| {
                error.context(format!("{step:?}").split([' ', '(']).next().unwrap_or_default())
            })
        })
    }
}

impl Image {
    /// Decodes a whole image, as an empty [`Compose`] does.
    pub fn decode(image: &EncodedImage) -> Result<Self> {
        Compose::new().decode(image, &mut SeededRng::new(0))
    }
}

/// A user's function as a step.
#[derive(derive_more::Debug)]
#[debug("then_fn")]
struct Custom<F>(F);

impl<F> ImageTransform for Custom<F>
where
    F: Fn(Image, &mut SeededRng) -> Result<Image, BoxError> + Send + Sync + 'static,
{
    fn output_form(&self, input: Form) -> Result<Form> {
        input.changed_to(None)
    }

    fn apply_to(&self, image: &mut LazyImage<'_>, rng: &mut SeededRng) -> Result<()> {
        let made = self.0(image.take_image()?, rng);
        let made = made.map_err(|error| Error::adopt(ErrorKind::BadRecord, error))?;
        let is_bytes = made.deferred.normalize.is_none();
        require!(is_bytes, "`then_fn` gave a normalized image: put `Normalize` after it")?;
        image.replace(made)
    }
}
