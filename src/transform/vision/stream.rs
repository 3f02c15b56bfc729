//! A list of image transforms as one transform of the controller.

use super::batch::Stack;
use super::compose::Compose;
use super::image::Image;
use super::step::Form;
use super::write::Pixel;
use crate::data::{ElementType, Samples, Storage, StreamDescription, Tensor};
use crate::error::{BoxError, Result};
use crate::format::image::EncodedImage;
use crate::transform::{Context, Transform};

impl Compose {
    /// This list as a transform of one stream, for [`Transforms`](crate::transform::Transforms).
    ///
    /// The stream is dense `u8`. Samples of shape `[]` are the bytes of one file. Samples of shape
    /// `[height, width, 3]` are images, and those of one record get the same draws, as the frames
    /// of a clip should. `stack` gives the type and the layout of the output.
    ///
    /// ```
    /// use batchline::data::{ElementType, Schema, StreamDescription};
    /// use batchline::transform::Transforms;
    /// use batchline::vision::{Compose, RandomResizedCrop, Stack};
    ///
    /// let schema = Schema::new([StreamDescription::dense("photo", ElementType::U8, [])])?;
    /// let augment = Compose::new().then(RandomResizedCrop::new(224)).into_transform(Stack::<f32>::new());
    /// let transforms = Transforms::new(&schema).then("photo", augment)?;
    /// assert_eq!(transforms.schema().to_string(), "photo: dense f32 [3, 224, 224]");
    /// # Ok::<(), batchline::Error>(())
    /// ```
    pub fn into_transform<E: Pixel>(self, stack: Stack<E>) -> impl Transform {
        OnStream { list: self, stack }
    }
}

struct OnStream<E> {
    list: Compose,
    stack: Stack<E>,
}

const NO_IMAGES: &str =
    "images are dense u8, of shape [] for the bytes of a file, or else [height, width, 3]";

/// The size of the images of a stream, unless they are encoded.
fn size_of(sample_shape: &[usize]) -> Result<Option<[usize; 2]>, BoxError> {
    match *sample_shape {
        [] => Ok(None),
        [height, width, 3] => Ok(Some([height, width])),
        _ => Err(format!("{NO_IMAGES}, and these have the shape {sample_shape:?}").into()),
    }
}

impl<E: Pixel> Transform for OnStream<E> {
    fn describe(&self, input: &StreamDescription) -> Result<StreamDescription, BoxError> {
        Stack::<E>::check(self.list.output_form(Form::default())?.is_normalized)?;
        let is_bytes = input.element_type().is_none_or(|element| element == ElementType::U8);
        if input.storage() != Storage::Dense || !is_bytes {
            return Err(NO_IMAGES.into());
        }
        let size = input.sample_shape().map(size_of).transpose()?.flatten();
        let size = self.list.output_form(Form { size, is_normalized: false })?.size;
        let shape = size.map(|size| self.stack.sample_shape(size).to_vec());
        Ok(input.clone().with_element_type(E::TYPE).with_sample_shape(shape))
    }

    fn apply(&self, samples: Samples, context: &mut Context) -> Result<Samples, BoxError> {
        let (size, count, rng) = (size_of(samples.sample_shape())?, samples.len(), context.rng());
        let (bytes, start) = (samples.into_dense()?.into_values::<u8>()?, rng.clone());
        let images = match size {
            None => vec![self.list.decode(&EncodedImage::new(bytes), rng)?],
            Some(size) if count == 0 => {
                let form =
                    self.list.output_form(Form { size: Some(size), is_normalized: false })?;
                let shape = self.stack.sample_shape(form.size.unwrap_or(size));
                return Ok(Tensor::new([&[0], &shape[..]].concat(), Vec::<E>::new())?.into());
            }
            Some(size) => {
                let frames = (0..count).map(|at| {
                    *rng = start.clone();
                    let frame = &bytes[at * (bytes.len() / count)..][..bytes.len() / count];
                    self.list.apply(Image::from_rgb(size, frame)?, rng)
                });
                frames.collect::<Result<_>>()?
            }
        };
        Ok(Tensor::from(self.stack.images(&images)?).into())
    }
}
