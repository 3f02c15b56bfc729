//! The data of both MNIST examples: two IDX files, and batches of them.

use std::ops::Range;
use std::path::PathBuf;

use batchline::data::{ElementType, Tensor};
use batchline::prelude::*;
use batchline::reader::{ArrayRow, Arrays};

pub const CLASSES: usize = 10;
pub const BATCH: usize = 64;

#[derive(clap::Args)]
pub struct Input {
    /// An IDX or NPY file of images, with values from 0 to 255; plain, gzip or zstd
    #[arg(long, value_name = "FILE")]
    images: PathBuf,
    /// One with a label from 0 to 9 for each image
    #[arg(long, value_name = "FILE")]
    labels: PathBuf,
}

#[derive(Clone)]
pub struct Digits {
    images: Arrays,
    labels: Arrays,
    labels_path: PathBuf,
    /// The values in one image.
    pub pixels: usize,
}

impl Digits {
    pub fn open(Input { images, labels }: &Input) -> Result<Self, BoxError> {
        let (all, rows) = (Arrays::open(images)?, Arrays::open(labels)?);
        if all.len() != rows.len() || all.len() < 2 {
            return Err(format!(
                "{images:?} has {} rows and {labels:?} has {}, but both need as many, and at least 2",
                all.len(),
                rows.len()
            )
            .into());
        }
        let size = |arrays: &Arrays| -> Result<usize, BoxError> {
            let first = futures::executor::block_on(arrays.get(0))?;
            Ok(first.to_tensor()?.shape().iter().product())
        };
        match (size(&all)?, size(&rows)?) {
            (0, _) => Err(format!("the images in {images:?} are empty").into()),
            (pixels, 1) => {
                Ok(Self { images: all, labels: rows, labels_path: labels.clone(), pixels })
            }
            (_, size) => Err(format!("{labels:?} holds no labels: a row has {size} values").into()),
        }
    }

    /// The first 80% of the indices, and the rest.
    pub fn split(&self) -> (Range<usize>, Range<usize>) {
        (0..self.len() * 4 / 5, self.len() * 4 / 5..self.len())
    }

    /// Each batch of indices as `[images, pixels]` from 0 to 1, and the labels.
    pub fn load(&self, indices: Pipeline<Vec<usize>>) -> Pipeline<(Tensor, Vec<usize>)> {
        indices.fetch(self.clone(), Auto).try_par_map(Auto, collate)
    }
}

impl Dataset for Digits {
    type Item = (ArrayRow, usize);

    fn len(&self) -> usize {
        self.images.len()
    }

    async fn get(&self, index: usize) -> Result<Self::Item, BoxError> {
        let label = self.labels.get(index).await?.to_tensor()?.cast(ElementType::F64)?;
        let label = label.values::<f64>()?[0];
        match (0..CLASSES).find(|&class| class as f64 == label) {
            Some(class) => Ok((self.images.get(index).await?, class)),
            None => {
                Err(format!("the label {label} in {:?} is not from 0 to 9", self.labels_path)
                    .into())
            }
        }
    }

    fn access(&self) -> dataset::Access {
        self.images.access()
    }

    fn identity(&self) -> String {
        format!("{}; {}", self.images.identity(), self.labels.identity())
    }
}

fn collate(samples: Vec<(ArrayRow, usize)>) -> Result<(Tensor, Vec<usize>), BoxError> {
    let images: Vec<_> =
        samples.iter().map(|(image, _)| image.to_tensor()).collect::<Result<_, _>>()?;
    let labels = Vec::from_iter(samples.iter().map(|&(_, label)| label));
    let mut values = Tensor::stack(&images)?.cast(ElementType::F32)?.into_values::<f32>()?;
    values.iter_mut().for_each(|value| *value /= 255.0);
    Ok((Tensor::new([labels.len(), values.len() / labels.len().max(1)], values)?, labels))
}
