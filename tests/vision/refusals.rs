//! Wrong lists, and sizes that are out of all proportion.

use batchline::ErrorKind::{BadRecord, Setup};
use batchline::vision::*;
use batchline::{Error, SeededRng};

use crate::support::*;

fn refusal(list: &Compose, image: Image) -> Error {
    list.apply(image, &mut SeededRng::new(0)).unwrap_err()
}

#[test]
fn a_wrong_list_is_a_mistake_that_names_the_transform_even_if_the_file_is_bad_too() {
    let (crop, erasing) = (RandomResizedCrop::new(4), RandomErasing::new(0.0));
    let (normalized, most) = (|| only(Normalize::IMAGENET), usize::MAX);
    for (list, says) in [
        (only(Resize::new(0)), "Resize: the height"),
        (only(Resize::new(8).max_size(8)), "Resize: a `max_size` of 8"),
        (only(Resize::new([2, 2]).max_size(8)), "Resize: a `max_size` of 8"),
        (only(Resize::new([most, most])), "Resize: an image of"),
        (only(Crop::new(0, 0, [1, 0])), "Crop: the width"),
        (only(Crop::new(0, 0, [1, 90_000_000])), "Crop: an image of 90000000 x 1 has a side"),
        (only(CenterCrop::new(0)), "CenterCrop: the height"),
        (only(CenterCrop::new(4)).max_pixels(15), "CenterCrop: an image of 4 x 4 has more than 15"),
        (only(RandomCrop::new(most)), "RandomCrop: an image of"),
        (only(RandomCrop::new(2).padding(most)), "RandomCrop: the padding"),
        (only(RandomResizedCrop::new(1 << 20)), "RandomResizedCrop: an image of"),
        (only(crop.clone().scale(0.9..=0.1)), "RandomResizedCrop: the scale falls"),
        (only(crop.clone().ratio(0.0..=1.0)), "RandomResizedCrop: the ratio is 0"),
        (only(RandomHorizontalFlip::new(1.5)), "RandomHorizontalFlip: the probability is 1.5"),
        (only(RandomVerticalFlip::new(f64::NAN)), "RandomVerticalFlip: the probability is NaN"),
        (only(ColorJitter::new(-0.1, 0.0, 0.0, 0.0)), "ColorJitter: the brightness"),
        (only(ColorJitter::new(0.0, f64::NAN, 0.0, 0.0)), "ColorJitter: the contrast"),
        (only(ColorJitter::new(0.0, 0.0, f64::INFINITY, 0.0)), "ColorJitter: the saturation"),
        (only(ColorJitter::new(0.0, 0.0, 0.0, 0.6)), "ColorJitter: the hue"),
        (only(Normalize::new([0.0; 3], [1.0, 0.0, 1.0])), "Normalize: the mean"),
        (only(Normalize::new([f32::NAN; 3], [1.0; 3])), "Normalize: the mean"),
        (only(RandomErasing::new(-1.0)), "RandomErasing: the probability"),
        (only(erasing.clone().scale(0.5..=1.5)), "RandomErasing: the scale is 1.5"),
        (only(erasing.clone().value([128.0; 3])), "RandomErasing: the value is 128"),
        (only(erasing.clone().noise()), "RandomErasing: noise must follow `Normalize`"),
        (normalized().then(erasing.value([f32::NAN; 3])), "RandomErasing: the value is NaN"),
        (normalized().then(Normalize::IMAGENET), "Normalize: the image is normalized already"),
        (
            normalized().then(RandomVerticalFlip::new(0.5)).then(crop.clone()),
            "RandomResizedCrop: only",
        ),
        (Compose::new().max_pixels(0), "the limit on pixels"),
    ] {
        assert_error(refusal(&list, grid([2, 2])), Setup, &[says]);
        let no_file = list.decode(&EncodedImage::new(Vec::new()), &mut SeededRng::new(0));
        assert_error(no_file.unwrap_err(), Setup, &[says]);
    }
    let second = refusal(&only(crop), through(&normalized(), &grid([2, 2]), 0));
    assert_error(second, Setup, &["can follow `Normalize`"]);
}

#[test]
fn an_image_that_does_not_suit_the_list_is_a_bad_record() {
    for (list, had, says) in [
        (only(RandomCrop::new(5).padding(1)), [2, 9], "9 x 2 is too small for a crop of 5 x 5"),
        (only(Resize::new(256)), [1, 2000], "512000 x 256 has more than 100000000 pixels"),
        (only(Resize::new(20)), [60_000, 1], "20 x 1200000 has a side longer than 1000000"),
        (only(Resize::new(usize::MAX)), [3, 5], "`max_pixels`"),
        (only(Resize::new(4)).max_pixels(31), [1, 2], "8 x 4 has more than 31 pixels"),
    ] {
        assert_error(refusal(&list, painted(had, |_, _| [0; 3])), BadRecord, &[says]);
    }
}

#[test]
fn a_wide_strip_becomes_a_tall_one_with_nothing_huge_in_between() {
    let strip = painted([1, 100_000], |_, x| [if x < 50_000 { 0 } else { 200 }; 3]);
    // Both long sides at once would take 40 GB.
    let tall = channel(&through(&only(Resize::new([100_000, 1])), &strip, 0), 0);
    assert_near(&tall, &[100; 100_000], 2.0);
}

#[test]
fn the_widest_padding_costs_nothing() {
    let list = only(RandomCrop::new(2).padding(1_000_000_000));
    assert_eq!(through(&list, &grid([3, 3]), 0).to_rgb(), [0; 12]);
}

#[test]
fn bytes_must_fill_their_size() {
    for (size, len) in [([2, 2], 11), ([2, 2], 16), ([0, 5], 0), ([usize::MAX, 3], 3)] {
        let error = Image::from_rgb(size, &vec![0; len]).unwrap_err();
        assert_error(error, BadRecord, &[&format!("{len} bytes are no RGB image")]);
    }
}
