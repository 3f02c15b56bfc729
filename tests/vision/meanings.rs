//! What each transform does to given pixels. The longer literals are those of torchvision 0.29.

use std::collections::BTreeSet;

use batchline::vision::Interpolation::{Bicubic, Bilinear, Lanczos, Nearest};
use batchline::vision::*;

use crate::support::*;

#[test]
fn resize_gives_the_sizes_that_torchvision_gives() {
    for (had, resize, wanted) in [
        ([30, 50], Resize::new(8), [8, 13]),
        ([50, 30], Resize::new(8), [13, 8]),
        ([7, 7], Resize::new(3), [3, 3]),
        ([30, 50], Resize::new([8, 8]), [8, 8]),
        ([33, 100], Resize::new(10).max_size(30), [10, 30]),
        ([33, 100], Resize::new(10).max_size(20), [6, 20]),
        ([100, 33], Resize::new(10).max_size(29), [29, 9]),
        ([3, 4], Resize::new(7).max_size(9), [7, 9]),
        // torchvision fails here, with a side of 0.
        ([1, 100], Resize::new(4).max_size(5), [1, 5]),
    ] {
        assert_eq!(size(&through(&only(resize.clone()), &picture(had), 0)), wanted, "{resize:?}");
    }
}

#[test]
fn each_filter_is_within_one_level_of_pillows() {
    let filters = [Nearest, Bilinear, Bicubic, Lanczos];
    let squares = [
        [40, 92, 248, 68, 140, 60, 103, 185, 115],
        [49, 103, 173, 67, 131, 107, 104, 138, 87],
        [43, 100, 180, 61, 138, 106, 108, 140, 84],
        [41, 97, 181, 54, 146, 107, 112, 141, 86],
    ];
    let rows = [
        [68, 68, 91, 140, 140, 215, 60, 60],
        [63, 72, 87, 116, 136, 149, 121, 99],
        [63, 70, 86, 118, 141, 149, 120, 98],
        [63, 68, 87, 117, 144, 149, 120, 97],
    ];
    for (at, filter) in filters.into_iter().enumerate() {
        for (size, reds) in [([3, 3], &squares[at][..]), ([1, 8], &rows[at])] {
            let whole = RandomResizedCrop::new(size).scale(1.0..=1.0).ratio(1.25..=1.25);
            for list in
                [only(Resize::new(size).interpolation(filter)), only(whole.interpolation(filter))]
            {
                assert_near(&channel(&through(&list, &picture([4, 5]), 0), 0), reds, 1.0);
            }
        }
    }
}

#[test]
fn a_centre_crop_rounds_and_pads_as_torchvision_does() {
    let cases: [(usize, &[u8]); 8] = [
        (5, &[3, 4]),
        (5, &[1, 2, 3, 4]),
        (6, &[3]),
        (6, &[3, 4, 5]),
        (7, &[3, 4]),
        (2, &[0, 1, 2, 0, 0]),
        (3, &[1, 2, 3, 0]),
        (2, &[0, 0, 1, 2, 0, 0]),
    ];
    for (had, kept) in cases {
        let column = through(&only(CenterCrop::new([kept.len(), 1])), &grid([had, 1]), 0);
        let row = through(&only(CenterCrop::new([1, kept.len()])), &grid([1, had]), 0);
        assert_eq!([channel(&column, 0), channel(&row, 1)], [kept; 2]);
    }
}

#[test]
fn a_crop_is_black_outside_the_image() {
    for (top, left) in [(0, 0), (1, 2), (3, 0), (2, 4), (4, 1), (usize::MAX, usize::MAX)] {
        let wanted =
            painted([2, 3], |y, x| match (top.saturating_add(y), left.saturating_add(x)) {
                (y @ 0..4, x @ 0..5) => [y + 1, x + 1, 255],
                _ => [0; 3],
            });
        assert_eq!(through(&only(Crop::new(top, left, [2, 3])), &grid([4, 5]), 0), wanted);
    }
}

#[test]
fn a_random_crop_takes_every_window_of_the_padded_image_and_no_other() {
    // Three rows with two more at each end, and three columns with four more.
    for (mode, columns) in [
        (PaddingMode::Constant([7, 8, 9]), [0, 0, 0, 0, 1, 2, 3, 0, 0, 0, 0]),
        (PaddingMode::Edge, [1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3]),
        (PaddingMode::Reflect, [1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3]),
        (PaddingMode::Symmetric, [3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1]),
    ] {
        let window = |corner: usize| {
            painted([5, 7], |y, x| match [columns[2 + corner / 5 + y], columns[corner % 5 + x]] {
                [0, _] | [_, 0] => [7, 8, 9],
                [row, column] => [row, column, 255],
            })
        };
        let wanted = BTreeSet::from_iter((0..3 * 5).map(|corner| window(corner).to_rgb()));
        let crop = RandomCrop::new([5, 7]).padding_mode(mode);
        for list in [only(crop.clone().padding([2, 4])), only(crop.pad_if_needed())] {
            let found = (0..200).map(|seed| through(&list, &grid([3, 3]), seed).to_rgb());
            assert_eq!(BTreeSet::from_iter(found), wanted, "{list:?}");
        }
    }
}

#[test]
fn one_pixel_pads_with_itself() {
    for mode in [PaddingMode::Edge, PaddingMode::Reflect, PaddingMode::Symmetric] {
        let list = only(RandomCrop::new(4).padding(1).pad_if_needed().padding_mode(mode));
        assert_eq!(through(&list, &grid([1, 1]), 0), painted([4, 4], |_, _| [1, 1, 255]));
    }
}

#[test]
fn flips_reverse_one_axis() {
    let flipped = |list| through(&list, &grid([2, 3]), 0);
    assert_eq!(channel(&flipped(only(RandomHorizontalFlip::new(1.0))), 1), [3, 2, 1, 3, 2, 1]);
    assert_eq!(channel(&flipped(only(RandomVerticalFlip::new(1.0))), 0), [2, 2, 2, 1, 1, 1]);
    assert_eq!(flipped(only(RandomVerticalFlip::new(0.0))), grid([2, 3]));
}

#[test]
fn each_part_of_colour_jitter_gives_torchvisions_bytes() {
    let colours = [255, 0, 0, 10, 200, 90, 77, 77, 77, 30, 60, 240, 250, 240, 5];
    let none = || ColorJitter::new(0.0, 0.0, 0.0, 0.0);
    let (light, contrast) = (|x| none().brightness(x..=x), |x| none().contrast(x..=x));
    let (saturation, hue) = (|x| none().saturation(x..=x), |x| none().hue(x..=x));
    for (jitter, wanted) in [
        (none(), colours),
        (light(0.5), [127, 0, 0, 5, 100, 45, 38, 38, 38, 15, 30, 120, 125, 120, 2]),
        (light(1.5), [255, 0, 0, 15, 255, 135, 115, 115, 115, 45, 90, 255, 255, 255, 7]),
        (contrast(0.25), [149, 85, 85, 87, 135, 107, 104, 104, 104, 92, 100, 145, 147, 145, 86]),
        (contrast(1.75), [255, 0, 0, 0, 255, 72, 49, 49, 49, 0, 19, 255, 255, 255, 0]),
        (saturation(0.0), [76, 76, 76, 130, 130, 130, 76, 76, 76, 71, 71, 71, 216, 216, 216]),
        (saturation(1.5), [255, 0, 0, 0, 235, 70, 77, 77, 77, 9, 54, 255, 255, 252, 0]),
        (hue(0.125), [255, 191, 0, 10, 168, 200, 77, 77, 77, 158, 30, 240, 76, 250, 5]),
        (hue(-0.375), [0, 63, 255, 200, 42, 10, 77, 77, 77, 112, 240, 30, 179, 5, 250]),
        (hue(0.5), [0, 255, 255, 200, 10, 120, 77, 77, 77, 240, 210, 30, 5, 15, 250]),
    ] {
        let image = Image::from_rgb([1, 5], &colours).unwrap();
        assert_eq!(through(&only(jitter.clone()), &image, 0).to_rgb(), wanted, "{jitter:?}");
    }
}

#[test]
fn normalize_gives_torchvisions_floats() {
    let image = Image::from_rgb([1, 2], &[255, 0, 0, 10, 200, 90]).unwrap();
    let image = through(&only(Normalize::IMAGENET), &image, 0);
    let batch = Stack::<f32>::new().channels_last().images(&[image]).unwrap();
    let wanted = [2.248_908, -2.035_714, -1.804_444, -1.946_656, 1.465_686, -0.235_817];
    assert_near(batch.values(), &wanted, 2e-6);
}
