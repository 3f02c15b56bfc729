//! Image files, their transforms, and mixing a batch of them.

use std::ops::RangeInclusive;

use batchline::data::ElementType;
use batchline::vision::{
    CenterCrop, ColorJitter, Compose, Crop, CutMix, EncodedImage, Image, ImageFolder, ImageList,
    Interpolation, MixUp, Normalize, PaddingMode, RandomCrop, RandomErasing, RandomHorizontalFlip,
    RandomResizedCrop, RandomVerticalFlip, Resize, Size,
};
use batchline::{Auto, BoxError, Dataset, SeededRng};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::arrays::element_type;
use crate::collate::to_tensor;
use crate::errors::{OrRaise, misuse};
use crate::fetch;
use crate::interpreter::interruptibly;
use crate::item::{Item, Layout, with_images};
use crate::sources::{Files, Indexed};
use crate::stages::Stages;

fn labelled((image, label): (EncodedImage, usize)) -> Item {
    Item::record([("image", Item::Encoded(Box::new(image))), ("label", label.into())])
}

/// The dataset, and the names of its classes.
#[pyfunction]
pub fn image_folder(
    py: Python<'_>,
    root: &Files,
    classes: Option<Vec<String>>,
) -> PyResult<(Indexed, Vec<String>)> {
    let root = root.0.clone();
    let open = move || match classes {
        Some(classes) => ImageFolder::open_with_classes(root, classes),
        None => ImageFolder::open(root),
    };
    let folder = interruptibly(py, open)?.or_raise(py)?;
    let classes = folder.classes().to_vec();
    Ok((Indexed(fetch::native(folder, labelled)), classes))
}

#[pyfunction]
pub fn image_list(py: Python<'_>, files: &Files, labels: Option<Vec<usize>>) -> PyResult<Indexed> {
    let files = files.0.clone();
    Indexed::open(py, move || match labels {
        Some(labels) => Ok(fetch::native(ImageList::open(files, labels)?, labelled)),
        None => {
            let files = files.listed()?;
            let none = vec![(); files.paths()?.len()];
            let alone = |(image, ()): <ImageList<()> as Dataset>::Item| {
                Item::record([("image", Item::Encoded(Box::new(image)))])
            };
            Ok(fetch::native(ImageList::open(files, none)?, alone))
        }
    })
}

/// Appends a transform of `batchline.vision`, whose attributes are its arguments.
fn then(list: Compose, transform: &Bound<'_, PyAny>) -> PyResult<Compose> {
    macro_rules! get {
        ($name:literal) => {
            transform.getattr($name)?.extract()?
        };
    }
    let range = |name| {
        transform.getattr(name)?.extract().map(|(low, high)| RangeInclusive::<f64>::new(low, high))
    };
    let size = |name| {
        let size = transform.getattr(name)?;
        size.extract::<usize>()
            .map(Size::from)
            .or_else(|_| size.extract::<[usize; 2]>().map(Size::from))
    };
    let filter = || {
        PyResult::Ok(match &*transform.getattr("interpolation")?.extract::<String>()? {
            "nearest" => Interpolation::Nearest,
            "bicubic" => Interpolation::Bicubic,
            "lanczos" => Interpolation::Lanczos,
            _ => Interpolation::Bilinear,
        })
    };
    Ok(match &*transform.getattr("_kind")?.extract::<String>()? {
        "Resize" => {
            let longest: Option<usize> = get!("max_size");
            list.then(
                longest
                    .into_iter()
                    .fold(Resize::new(size("size")?), Resize::max_size)
                    .interpolation(filter()?),
            )
        }
        "RandomResizedCrop" => {
            let crop =
                RandomResizedCrop::new(size("size")?).scale(range("scale")?).ratio(range("ratio")?);
            list.then(crop.interpolation(filter()?))
        }
        "Crop" => list.then(Crop::new(get!("top"), get!("left"), size("size")?)),
        "CenterCrop" => list.then(CenterCrop::new(size("size")?)),
        "RandomCrop" => {
            let mode = match &*transform.getattr("padding_mode")?.extract::<String>()? {
                "edge" => PaddingMode::Edge,
                "reflect" => PaddingMode::Reflect,
                "symmetric" => PaddingMode::Symmetric,
                _ => PaddingMode::Constant(get!("fill")),
            };
            let crop = RandomCrop::new(size("size")?).padding(size("padding")?).padding_mode(mode);
            let pads: bool = get!("pad_if_needed");
            list.then(if pads { crop.pad_if_needed() } else { crop })
        }
        "RandomHorizontalFlip" => list.then(RandomHorizontalFlip::new(get!("p"))),
        "RandomVerticalFlip" => list.then(RandomVerticalFlip::new(get!("p"))),
        "ColorJitter" => {
            let jitter = ColorJitter::new(0.0, 0.0, 0.0, 0.0)
                .brightness(range("brightness")?)
                .contrast(range("contrast")?);
            list.then(jitter.saturation(range("saturation")?).hue(range("hue")?))
        }
        "Normalize" => list.then(Normalize::new(get!("mean"), get!("std"))),
        "RandomErasing" => {
            let erasing =
                RandomErasing::new(get!("p")).scale(range("scale")?).ratio(range("ratio")?);
            let value: Option<[f32; 3]> = get!("value");
            list.then(value.map_or(erasing.clone().noise(), |value| erasing.value(value)))
        }
        other => return Err(PyTypeError::new_err(format!("there is no transform {other}"))),
    })
}

fn decode(list: &Compose, source: &Item, rng: &mut SeededRng) -> Result<Image, BoxError> {
    // Hugging Face's tables keep an image as a dict.
    Ok(match source.get("bytes").unwrap_or(source) {
        Item::Encoded(image) => list.decode(image, rng)?,
        Item::Bytes(bytes) => list.decode(&EncodedImage::new(bytes.clone()), rng)?,
        Item::Image(image) => list.apply(image.0.clone(), rng)?,
        Item::Tensor(pixels)
            if let (&[height, width, 3], Ok(rgb)) = (pixels.shape(), pixels.values()) =>
        {
            list.apply(Image::from_rgb([height, width], rgb)?, rng)?
        }
        other => {
            let wanted = "the bytes of a file, or a uint8 array of [height, width, 3], as `np.asarray` makes of a PIL image";
            return Err(format!("an image must be {wanted}, and this is {}", other.kind()).into());
        }
    })
}

#[pyfunction]
pub fn decode_images(
    py: Python<'_>,
    stages: &Stages,
    transforms: Vec<Bound<'_, PyAny>>,
    field: String,
    layout: (String, bool),
    options: (bool, Option<usize>),
) -> PyResult<Stages> {
    let (dtype, channels_last) = layout;
    let (obeys_exif, max_pixels) = options;
    let list = max_pixels
        .into_iter()
        .fold(Compose::new().exif_orientation(obeys_exif), Compose::max_pixels);
    let list = transforms.iter().try_fold(list, then)?;
    list.check().or_raise(py)?;
    let layout = Layout { element: element_type(&dtype)?, channels_last };
    let decoded = move |mut item: Item, rng: &mut SeededRng| -> Result<Item, BoxError> {
        let source = match &mut item {
            Item::Tuple(places, _) if !places.is_empty() => &mut places[0],
            record @ Item::Fields(_) => record.field_mut(&field)?,
            alone => alone,
        };
        *source = Item::Image(Box::new((decode(&list, source, rng)?, layout)));
        Ok(item)
    };
    Ok(stages
        .native()
        .try_par_map_seeded(Auto, decoded)
        .named("decode_images")
        .weigh(Item::bytes)
        .into())
}

/// Mixup, or else cutmix. The labels become targets.
#[pyfunction]
pub fn mix_images(
    stages: &Stages,
    is_mixup: bool,
    alpha: f64,
    classes: usize,
    fields: (String, String),
) -> PyResult<Stages> {
    if !(1e-6..=1e6).contains(&alpha) {
        return Err(PyValueError::new_err(format!(
            "alpha is {alpha}, but must be from 1e-6 to 1e6"
        )));
    }
    let mixed = move |mut batch: Item, rng: &mut SeededRng| -> Result<Item, BoxError> {
        let labels = to_tensor(batch.field(&fields.1).map_err(misuse)?)
            .filter(|labels| labels.shape().len() == 1);
        let labels = labels.ok_or_else(|| misuse("each image needs one class as its label"))?;
        let labels = labels.into_owned().cast(ElementType::U32)?;
        let labels = Vec::from_iter(labels.values::<u32>()?.iter().map(|&label| label as usize));
        let Item::Images(images) = batch.field_mut(&fields.0).map_err(misuse)? else {
            return Err(misuse(
                "the images must come from `decode_images` and a batch, with no callable in between",
            ));
        };
        let targets = with_images!(&mut **images, images => match is_mixup {
            true => MixUp::new(alpha, classes).apply(images, &labels, rng),
            false => CutMix::new(alpha, classes).apply(images, &labels, rng),
        })?;
        batch.set(&fields.1, targets.into());
        Ok(batch)
    };
    Ok(stages
        .native()
        .try_par_map_seeded(Auto, mixed)
        .named(if is_mixup { "mixup" } else { "cutmix" })
        .into())
}
