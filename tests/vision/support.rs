//! Small pictures, and ways to look at them.

use batchline::vision::{Compose, EncodedImage, Image, ImageTransform};
use batchline::{Error, ErrorKind, SeededRng};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};
use jpeg_encoder::{ColorType, Encoder, SamplingFactor};

use crate::common::assert_says;

pub fn painted([height, width]: [usize; 2], colour: impl Fn(usize, usize) -> [usize; 3]) -> Image {
    let bytes = (0..height * width).flat_map(|at| colour(at / width, at % width).map(|x| x as u8));
    Image::from_rgb([height, width], &Vec::from_iter(bytes)).unwrap()
}

/// Busy, and with no symmetry.
pub fn picture(size: [usize; 2]) -> Image {
    painted(size, |y, x| [40, 123, 206].map(|start| start + 7 * y * y + 13 * x * x + 5 * x * y))
}

/// Red is the row and green the column, both from 1, so that black is padding.
pub fn grid(size: [usize; 2]) -> Image {
    painted(size, |y, x| [y + 1, x + 1, 255])
}

pub fn size(image: &Image) -> [usize; 2] {
    [image.height(), image.width()]
}

pub fn channel(image: &Image, channel: usize) -> Vec<u8> {
    image.to_rgb().into_iter().skip(channel).step_by(3).collect()
}

pub fn only(transform: impl ImageTransform) -> Compose {
    Compose::new().then(transform)
}

pub fn through(list: &Compose, image: &Image, seed: u64) -> Image {
    list.apply(image.clone(), &mut SeededRng::new(seed)).unwrap()
}

fn exif(orientation: u8) -> Vec<u8> {
    [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0", &[orientation][..], &[0; 7]].concat()
}

pub fn png(image: &Image, orientation: u8) -> EncodedImage {
    let ([height, width], mut file) = (size(image).map(|side| side as u32), Vec::new());
    let mut encoder = PngEncoder::new(&mut file);
    encoder.set_exif_metadata(exif(orientation)).unwrap();
    encoder.write_image(&image.to_rgb(), width, height, ExtendedColorType::Rgb8).unwrap();
    EncodedImage::new(file)
}

pub fn jpeg(image: &Image, orientation: u8, sampling: SamplingFactor) -> EncodedImage {
    let ([height, width], mut file) = (size(image).map(|side| side as u16), Vec::new());
    let mut encoder = Encoder::new(&mut file, 80);
    encoder.set_sampling_factor(sampling);
    encoder.add_exif_metadata(&exif(orientation)).unwrap();
    encoder.encode(&image.to_rgb(), width, height, ColorType::Rgb).unwrap();
    EncodedImage::new(file)
}

#[track_caller]
pub fn assert_near<T: Copy + Into<f64> + std::fmt::Debug>(found: &[T], wanted: &[T], margin: f64) {
    let is_near = |(&a, &b): (&T, &T)| (a.into() - b.into()).abs() <= margin;
    let is_right = found.len() == wanted.len() && found.iter().zip(wanted).all(is_near);
    assert!(is_right, "{found:?} is not within {margin} of {wanted:?}");
}

#[track_caller]
pub fn assert_error(error: Error, kind: ErrorKind, parts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    assert_says(error, parts);
}

/// Allows five standard errors in the mean, and 7% in the standard deviation.
#[track_caller]
pub fn assert_spread(draws: impl IntoIterator<Item = f64>, mean: f64, deviation: f64) {
    let draws = Vec::from_iter(draws);
    let count = draws.len() as f64;
    let found = draws.iter().sum::<f64>() / count;
    let spread = (draws.iter().map(|x| (x - found).powi(2)).sum::<f64>() / count).sqrt();
    assert_near(&[found], &[mean], 5.0 * deviation / count.sqrt());
    assert_near(&[spread], &[deviation], 0.07 * deviation);
}
