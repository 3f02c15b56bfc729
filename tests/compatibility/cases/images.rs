//! The draws of image transforms.

use batchline::prelude::*;
use batchline::vision::*;

use super::Cases;

fn image(id: usize) -> Image {
    let rgb = Vec::from_iter((0..6 * 6 * 3).map(|at| (id + at * 2) as u8));
    Image::from_rgb(6, &rgb).unwrap()
}

/// Every seventh value, which keeps the fixture short and meets all channels.
fn some(values: &[u8]) -> Vec<u8> {
    values.iter().step_by(7).copied().collect()
}

fn transformed(transform: impl ImageTransform) -> Pipeline<Vec<u8>> {
    let compose = Compose::new().then(transform);
    sampler::sequential(6).try_map_seeded(move |id, rng| {
        Stack::<u8>::new()
            .images(&[compose.apply(image(id), rng)?])
            .map(|batch| some(batch.values()))
    })
}

pub fn add(cases: &mut Cases) {
    // No filter that blends, since another crate rounds its values.
    cases.add(
        "RandomResizedCrop",
        transformed(RandomResizedCrop::new(3).interpolation(Interpolation::Nearest)),
    );
    cases.add("Resize", transformed(Resize::new(3).interpolation(Interpolation::Nearest)));
    cases.add("Crop", transformed(Crop::new(1, 2, 3)));
    cases.add("CenterCrop", transformed(CenterCrop::new(3)));
    let own = Compose::new().then(RandomCrop::new(4)).then_fn(|_, rng| Ok(image(rng.below(100))));
    let own = sampler::sequential(6).try_map_seeded(move |id, rng| own.apply(image(id), rng));
    cases.add("then_fn", own.map(|image| some(&image.to_rgb())));
    cases.add("RandomCrop", transformed(RandomCrop::new(4).padding(1)));
    cases.add("RandomHorizontalFlip", transformed(RandomHorizontalFlip::new(0.5)));
    cases.add("RandomVerticalFlip", transformed(RandomVerticalFlip::new(0.5)));
    cases.add("ColorJitter", transformed(ColorJitter::new(0.4, 0.4, 0.4, 0.1)));
    cases.add("RandomCrop, of a small image", transformed(RandomCrop::new(8).pad_if_needed()));
    let erase = Compose::new().then(Normalize::IMAGENET).then(RandomErasing::new(0.8).noise());
    let erased = sampler::sequential(6)
        .try_map_seeded(move |id, rng| Stack::<f32>::new().images(&[erase.apply(image(id), rng)?]));
    cases.add(
        "RandomErasing",
        erased.map(|batch| {
            some(&Vec::from_iter(batch.values().iter().map(|x| (x * 30.0 + 128.0) as u8)))
        }),
    );
    let mixed = |cuts: bool| {
        sampler::sequential(4).try_map_seeded(move |_, rng| {
            let mut batch = Stack::<u8>::new().images(&[image(0), image(40)])?;
            let targets = match cuts {
                true => CutMix::new(1.0, 2).apply(&mut batch, &[0, 1], rng),
                false => MixUp::new(0.4, 2).apply(&mut batch, &[0, 1], rng),
            };
            targets?.into_values::<f32>().map(|targets| (some(batch.values()), targets))
        })
    };
    cases.add("MixUp", mixed(false));
    cases.add("CutMix", mixed(true));
}
