//! Stacking images.

use batchline::ErrorKind::Setup;
use batchline::data::{Tensor, f16};
use batchline::vision::*;

use crate::support::*;

/// Wider than any vector register, and no multiple of one.
const SIZE: [usize; 2] = [5, 37];
const PIXELS: usize = SIZE[0] * SIZE[1];

/// Checks both layouts against numbers that are given pixel by pixel.
#[track_caller]
fn assert_stacks<E: Pixel + Into<f64>>(images: &[Image], wanted: &[f64], margin: f64) {
    let numbers = |batch: ImageBatch<E>| Vec::from_iter(batch.values().iter().map(|&x| x.into()));
    let last = Stack::<E>::new().channels_last().images(images).unwrap();
    let first = Stack::<E>::new().images(images).unwrap();
    assert_eq!([last.shape(), first.shape()], [[images.len(), 5, 37, 3], [images.len(), 3, 5, 37]]);
    assert_near(&numbers(last), wanted, margin);
    let planes = wanted.chunks(3 * PIXELS).flat_map(|image| {
        (0..3).flat_map(move |channel| image.iter().copied().skip(channel).step_by(3))
    });
    assert_near(&numbers(first), &Vec::from_iter(planes), margin);
}

/// `list`, and then each combination of flips.
fn flipped(list: &Compose) -> [Image; 4] {
    [[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]].map(|[rows, columns]| {
        let list = list.clone().then(RandomVerticalFlip::new(rows));
        through(&list.then(RandomHorizontalFlip::new(columns)), &picture(SIZE), 3)
    })
}

/// What [`flipped`] should make of these numbers.
fn mirrors(numbers: &[f64]) -> Vec<f64> {
    let places = (0..4).flat_map(|flips| (0..PIXELS).map(move |at| (flips, at / 37, at % 37)));
    let places = places.map(|(flips, y, x)| [y, 4 - y][flips / 2] * 37 + [x, 36 - x][flips % 2]);
    places.flat_map(|at| &numbers[3 * at..][..3]).copied().collect()
}

fn scaled(mean: [f64; 3], std: [f64; 3]) -> Vec<f64> {
    let bytes = picture(SIZE).to_rgb().into_iter().enumerate();
    bytes.map(|(at, byte)| (f64::from(byte) / 255.0 - mean[at % 3]) / std[at % 3]).collect()
}

#[test]
fn every_type_and_layout_holds_the_flipped_pixels() {
    let images = flipped(&Compose::new());
    let unit = mirrors(&scaled([0.0; 3], [1.0; 3]));
    assert_stacks::<u8>(&images, &Vec::from_iter(unit.iter().map(|x| x * 255.0)), 1e-9);
    assert_stacks::<f32>(&images, &unit, 2e-7);
    assert_stacks::<f16>(&images, &unit, 2.5e-4);
    let ends = Stack::<f32>::new().images(&[painted([1, 1], |_, _| [0, 255, 0])]).unwrap();
    assert_eq!(ends.values(), [0.0, 1.0, 0.0]);
}

#[test]
fn flips_after_normalize_also_move_what_was_erased() {
    let erasing = RandomErasing::new(1.0).scale(0.05..=0.1);
    let normalize = only(Normalize::new([0.5, 0.25, 0.75], [0.5, 1.0, 0.25]));
    let mut wanted = scaled([0.5, 0.25, 0.75], [0.5, 1.0, 0.25]);
    assert_stacks::<f32>(&flipped(&normalize), &mirrors(&wanted), 1e-6);

    // The same seed draws the same box before `Normalize`, where it can be seen in the bytes.
    let marked = through(&only(erasing.clone()), &grid(SIZE), 3).to_rgb();
    let boxed = wanted.chunks_mut(3).zip(marked.chunks(3)).filter(|(_, pixel)| pixel[2] == 0);
    assert!(boxed.map(|(pixel, _)| pixel.copy_from_slice(&[-7.0, 8.0, 0.5])).count() > 5);
    let list = normalize.then(erasing.clone().value([-7.0, 8.0, 0.5]));
    assert_stacks::<f32>(&flipped(&list), &mirrors(&wanted), 1e-6);
    assert_stacks::<f16>(&flipped(&list), &mirrors(&wanted), 1e-3);

    let noisy = flipped(&list.then(erasing.noise()));
    let unflipped = Stack::<f32>::new().channels_last().images(&noisy[..1]).unwrap();
    let wanted = Vec::from_iter(unflipped.values().iter().map(|&x| f64::from(x)));
    assert_stacks::<f32>(&noisy, &mirrors(&wanted), 0.0);
}

#[test]
fn a_dropped_batchs_memory_is_used_again_and_shows_nothing_old() {
    // All tests share the pool, and no other has batches of this size.
    const SIZE: [usize; 2] = [700, 900];
    const PIXELS: usize = SIZE[0] * SIZE[1];
    let (stack, images) = (Stack::<f32>::new(), vec![picture(SIZE); 4]);
    let mut old = stack.images(&images).unwrap();
    let (place, held) = (old.values().as_ptr(), stack.images(&images).unwrap());
    old.values_mut().fill(f32::NAN);
    drop(old);
    // This would take the memory, if it had gone back to the allocator.
    let _other = std::hint::black_box(vec![1f32; held.values().len()]);
    let new = stack.clone().images(&images[..3]).unwrap();
    assert_eq!(new.values().as_ptr(), place);
    assert_eq!(new.values(), &held.values()[..9 * PIXELS]);
    drop(new);
    assert_eq!(stack.images(&images).unwrap(), held);
    assert!(stack.images(&[grid([1, 1])]).unwrap().into_values().capacity() < 3 + 16);
}

#[test]
fn a_batch_outlives_its_stack_and_becomes_a_tensor_with_no_copy() {
    let samples = vec![(grid([1, 2]), "a"), (grid([1, 2]), "b")];
    let (batch, labels) = Stack::<u8>::new().labelled(samples).unwrap();
    let (place, tensor) = (batch.values().as_ptr(), Tensor::from(batch));
    assert_eq!(tensor, Tensor::new([2, 3, 1, 2], [1u8, 1, 1, 2, 255, 255].repeat(2)).unwrap());
    assert_eq!((tensor.values().unwrap().as_ptr(), labels), (place, vec!["a", "b"]));
}

#[test]
fn no_images_make_an_empty_batch() {
    let batch = Stack::<f16>::new().images(&[]).unwrap();
    assert_eq!((batch.shape(), batch.values().len()), ([0, 3, 0, 0], 0));
}

#[test]
fn mixed_sizes_and_normalized_bytes_are_mistakes_in_the_program() {
    let mixed = Stack::<f32>::new().images(&[grid([2, 3]), grid([3, 2])]).unwrap_err();
    assert_error(mixed, Setup, &["3 x 2 and 2 x 3", "resize"]);
    let normalized = through(&only(Normalize::IMAGENET), &grid([2, 3]), 0);
    let bytes = Stack::<u8>::new().images(&[grid([2, 3]), normalized]).unwrap_err();
    assert_error(bytes, Setup, &["normalized", "u8"]);
}
