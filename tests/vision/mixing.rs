//! Mixup and cutmix.

use batchline::ErrorKind::Setup;
use batchline::SeededRng;
use batchline::data::f16;
use batchline::vision::*;

use crate::support::*;

const LABELS: [usize; 3] = [2, 0, 0];

/// No two have the same byte in one place.
fn three() -> [Image; 3] {
    [0, 80, 160].map(|shift| painted([12, 16], |y, x| [shift + y, shift + x, shift + 50]))
}

/// The targets for [`LABELS`] in four classes.
fn targets(kept: f32) -> Vec<f32> {
    [[1.0 - kept, 0.0, kept, 0.0], [kept, 0.0, 1.0 - kept, 0.0], [1.0, 0.0, 0.0, 0.0]].concat()
}

#[test]
fn mixup_blends_each_image_with_the_one_before_as_it_blends_the_labels() {
    fn check<E: Pixel + Into<f64>>(margin: f64) {
        let numbers = |of: &ImageBatch<E>| Vec::from_iter(of.values().iter().map(|&x| x.into()));
        let mut batch = Stack::<E>::new().images(&three()).unwrap();
        let old: Vec<f64> = numbers(&batch);
        let mixed = MixUp::new(5.0, 4).apply(&mut batch, &LABELS, &mut SeededRng::new(1)).unwrap();
        let kept = mixed.values::<f32>().unwrap()[2];
        assert_eq!(mixed.shape(), [3, 4]);
        assert_near(mixed.values().unwrap(), &targets(kept), 1e-7);
        let (kept, before) = (f64::from(kept), old.iter().cycle().skip(old.len() / 3 * 2));
        let wanted = old.iter().zip(before).map(|(own, other)| own * kept + other * (1.0 - kept));
        assert_near(&numbers(&batch), &Vec::from_iter(wanted), margin);
    }
    check::<f32>(2e-7);
    check::<f16>(2.5e-4);
    check::<u8>(0.501);
}

#[test]
fn cutmix_pastes_one_box_from_the_image_before_and_weighs_labels_by_its_area() {
    let old = three().map(|image| image.to_rgb());
    for seed in 0..30 {
        let cut = |stack: &Stack<u8>| {
            let mut batch = stack.images(&three()).unwrap();
            let mixed = CutMix::new(1.0, 4).apply(&mut batch, &LABELS, &mut SeededRng::new(seed));
            (batch, mixed.unwrap())
        };
        let layouts = [Stack::new().channels_last(), Stack::new()];
        let batch = cut(&layouts[0]).0;
        let changed =
            Vec::from_iter((0..192).filter(|at| batch.values()[3 * at] != old[0][3 * at]));
        let [first, last] = [changed.first(), changed.last()].map(|at| at.copied());
        let is_pasted = |y, x| {
            let inside = |(a, b)| (a / 16..=b / 16).contains(&y) && (a % 16..=b % 16).contains(&x);
            first.zip(last).is_some_and(inside)
        };
        let wanted = [0, 1, 2].map(|own| {
            painted([12, 16], |y, x| {
                let from = &old[if is_pasted(y, x) { (own + 2) % 3 } else { own }];
                [0, 1, 2].map(|channel| from[3 * (16 * y + x) + channel].into())
            })
        });
        for stack in &layouts {
            let (batch, mixed) = cut(stack);
            assert_eq!(batch, stack.images(&wanted).unwrap(), "seed {seed}");
            assert_near(
                mixed.values().unwrap(),
                &targets(1.0 - changed.len() as f32 / 192.0),
                2e-7,
            );
        }
    }
}

#[test]
fn the_share_that_is_kept_follows_the_beta_distribution() {
    let mut batch = Stack::<u8>::new().images(&vec![grid([1, 1]); 2]).unwrap();
    let mut rng = SeededRng::new(0);
    // With the chance of a draw below 0.1.
    for (alpha, low) in [(1e-6, 0.5f64), (0.5, 0.2048), (1.0, 0.1), (2.0, 0.028), (1e6, 0.0)] {
        let mut draw = || MixUp::new(alpha, 2).apply(&mut batch, &[0, 1], &mut rng).unwrap();
        let kept = Vec::from_iter((0..8000).map(|_| f64::from(draw().values::<f32>().unwrap()[0])));
        assert_spread(kept.iter().copied(), 0.5, 0.5 / (2.0 * alpha + 1.0).sqrt());
        assert_spread(kept.iter().map(|&x| f64::from(x < 0.1)), low, (low * (1.0 - low)).sqrt());
    }
}

#[test]
fn cutmix_keeps_as_much_as_torchvisions_does() {
    let mut batch = Stack::<u8>::new().images(&three()[..2]).unwrap();
    let mut rng = SeededRng::new(0);
    let mut draw = || CutMix::new(1.0, 2).apply(&mut batch, &[0, 1], &mut rng).unwrap();
    assert_spread((0..4000).map(|_| draw().values::<f32>().unwrap()[0].into()), 0.7312, 0.1708);
}

#[test]
fn one_image_or_none_stays_as_it_is() {
    for count in [0, 1] {
        let old = Stack::<u8>::new().images(&three()[..count]).unwrap();
        let (mut batch, labels, rng) = (old.clone(), &[1][..count], &mut SeededRng::new(0));
        let mixup = MixUp::new(1.0, 2).apply(&mut batch, labels, rng).unwrap();
        for mixed in [mixup, CutMix::new(1.0, 2).apply(&mut batch, labels, rng).unwrap()] {
            assert_eq!((mixed.shape(), &batch), (&[count, 2][..], &old));
            assert_near(mixed.values().unwrap(), &[0f32, 1.0][..2 * count], 1e-7);
        }
    }
}

#[test]
fn wrong_arguments_are_refused_before_any_image_changes() {
    let old = Stack::<u8>::new().images(&three()).unwrap();
    for (alpha, classes, labels, says) in [
        (0.0, 4, &LABELS[..], "alpha is 0"),
        (f64::NAN, 4, &LABELS, "alpha is NaN"),
        (1.0, 0, &LABELS, "classes"),
        (1.0, 2, &LABELS, "label 2"),
        (1.0, 4, &LABELS[..2], "3 images, but 2 labels"),
    ] {
        let (mut batch, rng) = (old.clone(), &mut SeededRng::new(0));
        let mixup = MixUp::new(alpha, classes).apply(&mut batch, labels, rng);
        let kind = if says == "label 2" { batchline::ErrorKind::BadRecord } else { Setup };
        assert_error(mixup.unwrap_err(), kind, &["MixUp", says]);
        let cutmix = CutMix::new(alpha, classes).apply(&mut batch, labels, rng);
        assert_error(cutmix.unwrap_err(), kind, &["CutMix", says]);
        assert_eq!(batch, old);
    }
    let huge = MixUp::new(1.0, usize::MAX).apply(&mut old.clone(), &LABELS, &mut SeededRng::new(0));
    crate::common::assert_says(huge.unwrap_err(), &["no room"]);
}
