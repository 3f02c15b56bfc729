//! Random tensors, to run a model with no data.

use rand::Rng;

use crate::data::buffer::Buffer;
use crate::data::{Tensor, volume};
use crate::error::{Error, Result, require};
use crate::pipeline::Pipeline;
use crate::pipeline::build::item_rng;
use crate::pipeline::plan::{StageInfo, listed};
use crate::random::rng::SeededRng;
use crate::sampler::draws::counting;
use crate::stream::concurrency::Auto;

/// An endless reader of `f32` tensors, uniform in `[low, high)`, or constant if those are equal.
///
/// ```
/// use batchline::reader::RandomData;
///
/// let reader = RandomData::new([vec![2, 3], vec![4, 5, 6]], -1.0, 1.0)?;
/// let tensors = reader.pipeline().seed(7).blocking().next().unwrap()?;
/// assert_eq!(tensors[1].shape(), [4, 5, 6]);
/// assert!(tensors[0].values::<f32>()?.iter().all(|x| (-1.0..1.0).contains(x)));
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct RandomData {
    shapes: Vec<Vec<usize>>,
    low: f32,
    high: f32,
}

impl RandomData {
    /// Each read gives one tensor of each shape.
    ///
    /// # Errors
    ///
    /// If there is no shape, one has fewer than two axes, a bound is not finite, or `low > high`.
    pub fn new(
        shapes: impl IntoIterator<Item: Into<Vec<usize>>>,
        low: f32,
        high: f32,
    ) -> Result<Self> {
        let shapes: Vec<Vec<usize>> = shapes.into_iter().map(Into::into).collect();
        require!(!shapes.is_empty(), "there are no shapes")?;
        for shape in &shapes {
            volume(shape).map_err(Error::setup)?;
            require!(
                shape.len() >= 2,
                "the shape {shape:?} needs at least two axes, the first for the batch"
            )?;
        }
        let is_finite = low.is_finite() && high.is_finite();
        require!(is_finite, "the bounds are {low:?} and {high:?}, but must be finite")?;
        require!(low <= high, "the low bound, {low:?}, is above the high one, {high:?}")?;
        Ok(Self { shapes, low, high })
    }

    /// [`new`](Self::new) with all the shapes in one list, and the number of axes of each:
    /// `[2, 3, 4, 5, 6]` with the ranks `[2, 3]` means `[2, 3]` and `[4, 5, 6]`.
    ///
    /// It is also an error if a number is negative, or the ranks do not sum to the list's length.
    pub fn from_concat(shape_concat: &[i64], ranks: &[i64], low: f32, high: f32) -> Result<Self> {
        let sizes = |what: &str, numbers: &[i64]| -> Result<Vec<usize>> {
            let refuse =
                |number| Error::setup(format!("a {what} is {number}, but must not be negative"));
            numbers.iter().map(|&number| number.try_into().map_err(|_| refuse(number))).collect()
        };
        let (dims, ranks) = (sizes("dimension", shape_concat)?, sizes("rank", ranks)?);
        let sum: u128 = ranks.iter().map(|&rank| rank as u128).sum();
        let given = dims.len() as u128;
        require!(sum == given, "the ranks sum to {sum}, but there are {given} dimensions")?;
        let mut dims = dims.into_iter();
        Self::new(ranks.into_iter().map(|rank| Vec::from_iter(dims.by_ref().take(rank))), low, high)
    }

    /// One read from your own generator, or an error if memory runs out.
    pub fn sample(&self, rng: &mut SeededRng) -> Result<Vec<Tensor>> {
        let tensor = |shape: &Vec<usize>| {
            Ok(Tensor::from_buffer(shape.clone(), self.values(volume(shape)?, rng)?))
        };
        self.shapes.iter().map(tensor).collect()
    }

    /// Reads without end, made on the workers from the pipeline's seed. A resume costs the same
    /// anywhere in them.
    pub fn pipeline(&self) -> Pipeline<Vec<Tensor>> {
        let (reader, Self { shapes, low, high }) = (self.clone(), self);
        let shapes = listed(shapes.iter().map(listed));
        let numbers = StageInfo::tagged("random_data", format_args!("{shapes} in {low}..{high}"));
        let fill = StageInfo::new("fill").drawing("random_data");
        counting(numbers)
            .add_workers(fill, Auto.into(), move |_, trace, start| {
                Ok(reader.sample(&mut item_rng(start, trace))?)
            })
            .infallible()
    }

    /// What turns a random word into a value.
    fn scaler(&self) -> impl Fn(&[u8; 4]) -> f32 + Copy {
        // A width that overflows is taken in halves.
        let scale = if (self.high - self.low).is_finite() { 1.0 } else { 2.0 };
        let (low, high) = (self.low, self.high);
        let (start, width) = (low / scale, high / scale - low / scale);
        move |word| {
            let fraction = (u32::from_le_bytes(*word) >> 8) as f32 / (1 << 24) as f32;
            let value = (start + fraction * width) * scale;
            // Rounding gives each bound half a share, so together they make a whole one for `low`.
            if value < high { value } else { low }
        }
    }

    fn values(&self, len: usize, rng: &mut SeededRng) -> Result<Buffer<f32>> {
        let (mut values, mut words, value) =
            (Buffer::with_room(len)?, [[0; 4]; 512], self.scaler());
        while values.len() < len {
            let words = &mut words[..512.min(len - values.len())];
            rng.fill_bytes(words.as_flattened_mut());
            values.extend(words.iter().map(value));
        }
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_gives_high_or_leaves_the_bounds() {
        let bounds =
            [-f32::MAX, -1001.0, -1.0, -1e-45, 0.0, 1e-45, 4e-45, 0.3, 1000.0, 1001.0, f32::MAX];
        for (at, &high) in bounds.iter().enumerate() {
            for &low in &bounds[..at] {
                for word in [0, 1 << 8, 1 << 31, u32::MAX << 9, u32::MAX] {
                    let value =
                        RandomData::new([[1, 1]], low, high).unwrap().scaler()(&word.to_le_bytes());
                    assert!((low..high).contains(&value), "{value} is not in {low}..{high}");
                }
            }
        }
    }
}
