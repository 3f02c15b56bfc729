//! A user's own step in a list of transforms.

use std::fmt;

use super::compose::{Compose, Step};
use super::draft::Draft;
use super::image::Image;
use crate::error::{BoxError, Error, ErrorKind, Result};
use crate::random::rng::SeededRng;

impl Compose {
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
        self.then(Own(transform))
    }
}

struct Own<F>(F);

impl<F> fmt::Debug for Own<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("then_fn")
    }
}

impl<F> Step for Own<F>
where
    F: Fn(Image, &mut SeededRng) -> Result<Image, BoxError> + Send + Sync + 'static,
{
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn apply(&self, image: &mut Draft<'_>, rng: &mut SeededRng) -> Result<()> {
        let made = self.0(image.take_image()?, rng);
        let made = made.map_err(|error| Error::adopt(ErrorKind::BadRecord, error))?;
        if made.finish.normalize.is_some() {
            return Err(Error::setup(
                "`then_fn` gave a normalized image: put `Normalize` after it",
            ));
        }
        image.go_on_with(made)
    }

    fn size(&self, _: Option<[usize; 2]>) -> Option<[usize; 2]> {
        None
    }
}
