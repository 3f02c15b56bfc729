//! How the draws are distributed. The figures are from 30,000 draws of torchvision's.

use std::collections::BTreeSet;

use batchline::SeededRng;
use batchline::vision::*;

use crate::support::*;

const DRAWS: u64 = 2500;

/// The top, left, height and width of the part of a [`grid`] that has these pixels.
fn bounds<'a>(pixels: impl Iterator<Item = &'a [u8]>) -> Option<[u8; 4]> {
    let corners = pixels.map(|pixel| [pixel[0], pixel[1], pixel[0], pixel[1]]);
    let [top, left, bottom, right] = corners.reduce(|[y, x, ..], [.., a, b]| [y, x, a, b])?;
    Some([top - 1, left - 1, bottom - top + 1, right - left + 1])
}

fn cropped(crop: RandomResizedCrop, grid: &Image, seed: u64) -> [u8; 4] {
    let rgb = through(&only(crop.interpolation(Interpolation::Nearest)), grid, seed).to_rgb();
    bounds([&rgb[..3], &rgb[rgb.len() - 3..]].into_iter()).unwrap()
}

fn erased(erasing: RandomErasing, grid: &Image, seed: u64) -> Option<[u8; 4]> {
    let (before, after) = (grid.to_rgb(), through(&only(erasing), grid, seed).to_rgb());
    bounds(before.chunks(3).zip(after.chunks(3)).filter(|(_, new)| new[2] == 0).map(|(old, _)| old))
}

#[track_caller]
fn assert_boxes(boxes: &[[u8; 4]], means: [f64; 4], deviations: [f64; 4]) {
    for at in 0..4 {
        assert_spread(boxes.iter().map(|found| found[at].into()), means[at], deviations[at]);
    }
}

#[test]
fn resized_crops_are_distributed_as_torchvisions() {
    for (size, means, deviations) in [
        ([24, 32], [3.21, 6.83, 17.56, 18.3], [3.41, 5.32, 4.62, 5.62]),
        ([10, 40], [0.79, 15.44, 8.43, 9.08], [1.08, 8.99, 1.44, 2.24]),
    ] {
        let (crop, grid) = (RandomResizedCrop::new(size), grid(size));
        let boxes = Vec::from_iter((0..DRAWS).map(|seed| cropped(crop.clone(), &grid, seed)));
        assert_boxes(&boxes, means, deviations);
    }
}

#[test]
fn erasures_are_distributed_as_torchvisions() {
    let grid = grid([10, 40]);
    let boxes = (0..DRAWS).filter_map(|seed| erased(RandomErasing::new(1.0), &grid, seed));
    assert_boxes(&Vec::from_iter(boxes), [1.95, 15.38, 6.12, 9.25], [1.77, 9.53, 1.89, 4.45]);
}

#[test]
fn a_crop_that_never_fits_is_the_centre_at_the_nearest_ratio() {
    for (size, wanted) in [
        ([10, 40], [0, 13, 10, 13]),
        ([41, 10], [14, 0, 13, 10]),
        ([10, 11], [0, 0, 10, 11]),
        ([1, 1], [0, 0, 1, 1]),
    ] {
        assert_eq!(cropped(RandomResizedCrop::new(50).scale(3.0..=4.0), &grid(size), 0), wanted);
    }
}

#[test]
fn an_erasure_has_the_given_shape_and_value_or_leaves_the_image_alone() {
    let (erasing, grid) = (RandomErasing::new(1.0).scale(0.125..=0.125), grid([8, 12]));
    assert_eq!(erased(erasing.clone().ratio(3.0..=3.0), &grid, 0).unwrap()[2..], [6, 2]);
    let rgb =
        through(&only(erasing.clone().ratio(3.0..=3.0).value([1.0, 0.2, 0.0])), &grid, 0).to_rgb();
    assert_eq!(rgb.chunks(3).filter(|&pixel| pixel == [255, 51, 0]).count(), 12);
    for nothing in [
        erasing.clone().scale(1.0..=1.0),
        erasing.clone().scale(0.0..=0.0),
        erasing.ratio(6.0..=6.0),
    ] {
        assert_eq!(through(&only(nothing), &grid, 0), grid);
    }
}

#[test]
fn a_probability_is_the_share_of_images_that_change() {
    let (erasing, grid) = (RandomErasing::new(0.2).scale(0.2..=0.3), grid([4, 4]));
    for list in
        [only(RandomHorizontalFlip::new(0.2)), only(RandomVerticalFlip::new(0.2)), only(erasing)]
    {
        let changed = (0..DRAWS).map(|seed| f64::from(through(&list, &grid, seed) != grid));
        assert_spread(changed, 0.2, 0.4);
    }
}

#[test]
fn jitter_draws_uniformly_and_in_either_order() {
    let grey = painted([1, 1], |_, _| [100; 3]);
    // Factors from 0.6 to 1.4, and from 0 to 2.5. Half a level is lost by cutting off fractions.
    for (amount, mean, width) in [(0.4, 99.5, 80.0), (1.5, 124.5, 250.0)] {
        let list = only(ColorJitter::new(amount, 0.0, 0.0, 0.0));
        let levels = (0..DRAWS).map(|seed| through(&list, &grey, seed).to_rgb()[0].into());
        assert_spread(levels, mean, width / 12f64.sqrt());
    }
    let both = ColorJitter::new(0.0, 0.0, 0.0, 0.0).brightness(2.0..=2.0).saturation(0.0..=0.0);
    let red = painted([1, 1], |_, _| [255, 0, 0]);
    let levels = (0..20).map(|seed| through(&only(both.clone()), &red, seed).to_rgb()[0]);
    assert_eq!(BTreeSet::from_iter(levels), BTreeSet::from([76, 152]));
}

#[test]
fn erasing_noise_is_standard_normal() {
    let noise = RandomErasing::new(1.0).scale(0.25..=0.25).ratio(1.0..=1.0).noise();
    let list = only(Normalize::new([-100.0; 3], [1.0; 3])).then(noise);
    let batch = Stack::<f32>::new().images(&[through(&list, &grid([80, 80]), 0)]).unwrap();
    let noise = Vec::from_iter(batch.values().iter().map(|&x| f64::from(x)).filter(|&x| x < 50.0));
    assert_eq!(BTreeSet::from_iter(noise.iter().map(|x| x.to_bits())).len(), 3 * 40 * 40);
    assert_spread(noise.iter().copied(), 0.0, 1.0);
    assert_spread(noise.iter().map(|x| f64::from(x.abs() < 1.0)), 0.6827, 0.4654);
}

#[test]
fn seeded_draws_never_change_between_releases() {
    let (grid, rng) = (grid([40, 60]), || SeededRng::new(7));
    let first = |list| through(&list, &grid, 7).to_rgb()[..3].to_vec();
    let flips = (0..8).map(|seed| through(&only(RandomHorizontalFlip::new(0.5)), &grid, seed));
    let noise = only(Normalize::new([-100.0; 3], [1.0; 3])).then(RandomErasing::new(1.0).noise());
    let mut batch = Stack::<f32>::new().images(&[through(&noise, &grid, 7), grid.clone()]).unwrap();
    let noise = batch.values().iter().copied().find(|&x| x < 50.0).unwrap();
    let mixup = MixUp::new(0.8, 2).apply(&mut batch, &[0, 1], &mut rng()).unwrap();
    let cutmix = CutMix::new(0.8, 2).apply(&mut batch, &[0, 1], &mut rng()).unwrap();
    assert_eq!(
        (
            cropped(RandomResizedCrop::new(60), &grid, 7),
            erased(RandomErasing::new(1.0), &grid, 7).unwrap(),
            [only(RandomCrop::new(8)), only(ColorJitter::new(0.4, 0.4, 0.4, 0.1))].map(first),
            Vec::from_iter(flips.map(|image| u8::from(image != grid))),
            [noise, mixup.values().unwrap()[0], cutmix.values().unwrap()[0]],
        ),
        (
            [4, 20, 19, 21],
            [12, 9, 16, 33],
            [vec![4, 36, 255], vec![2, 0, 149]],
            vec![0, 0, 1, 1, 0, 1, 1, 1],
            [-0.648_578_1, 0.917_137, 0.953_333_3]
        )
    );
}
