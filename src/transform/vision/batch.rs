//! Images stacked into one array.

use std::marker::PhantomData;
use std::sync::Arc;

use super::image::Image;
use super::write::Pixel;
use crate::data::buffer::Buffer;
use crate::data::pool::BufferPool;
use crate::data::{ElementType, Tensor};
use crate::error::{Error, Result, require};
use crate::pipeline::{Rows, Step};

/// Stacks images of one size into batches of `f32`, [`f16`](crate::data::f16),
/// [`bf16`](crate::data::bf16) or `u8`.
///
/// Floats go from 0 to 1, unless the images are [normalized](super::Normalize). It writes into the
/// memory of batches that were dropped, also as tensors, and keeps up to four large ones or 64 MiB.
///
/// ```
/// use batchline::vision::{Image, Stack};
///
/// let image = Image::from_rgb([1, 2], &[1, 2, 3, 4, 5, 6])?;
/// let (batch, labels) = Stack::<u8>::new().labelled(vec![(image.clone(), "cat")])?;
/// assert_eq!((batch.shape(), batch.values(), labels), ([1, 3, 1, 2], &[1, 4, 2, 5, 3, 6][..], vec!["cat"]));
/// assert_eq!(Stack::<f32>::new().channels_last().images(&[image])?.shape(), [1, 1, 2, 3]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[must_use]
pub struct Stack<E = f32> {
    channels_last: bool,
    #[debug(skip)]
    _pool: Arc<BufferPool>,
    of: PhantomData<E>,
}

impl<E> Default for Stack<E> {
    fn default() -> Self {
        Self { channels_last: false, _pool: BufferPool::hold(), of: PhantomData }
    }
}

impl<E: Pixel> Stack<E> {
    /// Into `[images, 3, height, width]`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Into `[images, height, width, 3]`.
    pub fn channels_last(self) -> Self {
        Self { channels_last: true, ..self }
    }

    /// Makes one batch. If there are no images, its height and width are 0.
    ///
    /// # Errors
    ///
    /// If the images differ in size, or are normalized for a batch of `u8`. Both are mistakes in
    /// the program, which cannot be skipped.
    pub fn images(&self, images: &(impl Rows<Row = Image> + ?Sized)) -> Result<ImageBatch<E>> {
        let (images, real) = images.rows_and_real();
        let size = images.first().map_or([0; 2], |image| image.size);
        if let Some(other) = images.iter().find(|image| image.size != size) {
            let ([height, width], [other_height, other_width]) = (size, other.size);
            return Err(Error::setup(format!(
                "images of {width} x {height} and {other_width} x {other_height} cannot be in one \
                 batch: crop or resize them to one size"
            )));
        }
        images.iter().try_for_each(|image| Self::check(image.deferred.normalize.is_some()))?;
        let (each, mut floats) = (3 * size[0] * size[1], Vec::new());
        let mut values = Buffer::to_overwrite(images.len() * each)?;
        for (image, out) in images.iter().zip(values.chunks_exact_mut(each.max(1))) {
            E::write(image, self.channels_last, out, &mut floats);
        }
        Ok(ImageBatch { values, len: images.len(), real, size, channels_last: self.channels_last })
    }

    /// [`images`](Self::images) for samples that each come with a label.
    pub fn labelled<L>(&self, samples: Vec<(Image, L)>) -> Result<(ImageBatch<E>, Vec<L>)> {
        self.labelled_step(samples.into())
    }

    /// [`labelled`](Self::labelled) for a step, whose fillers get no [weight](ImageBatch::weights).
    pub fn labelled_step<L>(
        &self,
        Step { rows, count }: Step<(Image, L)>,
    ) -> Result<(ImageBatch<E>, Vec<L>)> {
        let (images, labels): (Vec<_>, _) = rows.into_iter().unzip();
        Ok((self.images(&Step { rows: images, count })?, labels))
    }

    pub(super) fn check(is_normalized: bool) -> Result<()> {
        let fits = !is_normalized || E::TYPE != ElementType::U8;
        require!(fits, "normalized images need `f32`, `f16` or `bf16`, and not `u8`")
    }

    pub(super) fn sample_shape(&self, size: [usize; 2]) -> [usize; 3] {
        sample_shape(size, self.channels_last)
    }
}

fn sample_shape([height, width]: [usize; 2], channels_last: bool) -> [usize; 3] {
    if channels_last { [height, width, 3] } else { [3, height, width] }
}

/// Images as one contiguous array, from a [`Stack`]. It becomes a [`Tensor`] with no copy.
#[derive(Clone, PartialEq, derive_more::Debug)]
pub struct ImageBatch<E = f32> {
    #[debug(skip)]
    values: Buffer<E>,
    len: usize,
    pub(super) real: usize,
    pub(super) size: [usize; 2],
    pub(super) channels_last: bool,
}

impl<E> ImageBatch<E> {
    /// `[images, 3, height, width]`, or `[images, height, width, 3]`.
    pub fn shape(&self) -> [usize; 4] {
        let [first, second, third] = sample_shape(self.size, self.channels_last);
        [self.len, first, second, third]
    }

    /// How many of the images are real. Those after them are the fillers of a [`Step`].
    pub fn real(&self) -> usize {
        self.real
    }

    /// Each image's weight in a loss: 1 if it is real, and 0 for a filler.
    pub fn weights(&self) -> Vec<f32> {
        (0..self.len).map(|image| f32::from(image < self.real)).collect()
    }

    /// The numbers, in row-major order.
    pub fn values(&self) -> &[E] {
        &self.values
    }

    /// [`values`](Self::values), to be changed.
    pub fn values_mut(&mut self) -> &mut [E] {
        &mut self.values
    }

    /// [`values`](Self::values) in their own memory, as [`Tensor::into_values`] gives them. The next
    /// batch then needs new memory.
    pub fn into_values(self) -> Vec<E> {
        self.values.into_vec()
    }
}

impl<E: Pixel> From<ImageBatch<E>> for Tensor {
    fn from(batch: ImageBatch<E>) -> Self {
        Self::from_buffer(batch.shape().into(), batch.values)
    }
}
