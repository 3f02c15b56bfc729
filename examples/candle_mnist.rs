//! Trains a classifier of digits with candle, in an async loop that can be stopped and resumed exactly.
//!
//! ```sh
//! cargo run --release --features candle-example --example candle_mnist -- --images FILE --labels FILE
//! ```

#[path = "mnist/digits.rs"]
mod digits;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use batchline::SeededRng;
use batchline::interop::candle::tensor;
use batchline::prelude::*;
use candle_core::{DType, Device, Tensor, Var};
use candle_nn::{Optimizer, SGD, loss};
use clap::Parser;

use digits::{BATCH, CLASSES, Digits, Input};

const HIDDEN: usize = 128;
const SAVE_EVERY: u64 = 100;

/// Trains on the first 80% of two IDX files, and prints the accuracy on the rest.
#[derive(Parser)]
#[command(name = "candle_mnist")]
struct Options {
    #[command(flatten)]
    input: Input,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 10)]
    epochs: u64,
    /// The seed of the data's order and of the model
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Save there every 100 steps and at the end, and continue from it if it exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Stop after this many more steps
    #[arg(long, value_name = "N")]
    stop_after: Option<u64>,
}

/// Two layers: weights and biases in turn.
struct Model(Vec<Var>);

impl Model {
    fn new(pixels: usize, seed: u64, device: &Device) -> Result<Self, BoxError> {
        let (mut rng, mut variables) = (SeededRng::new(seed), Vec::new());
        for (inputs, outputs) in [(pixels, HIDDEN), (HIDDEN, CLASSES)] {
            let bound = (6.0 / inputs as f64).sqrt();
            let draw = |_| ((2.0 * rng.uniform() - 1.0) * bound) as f32;
            let weights = (0..inputs * outputs).map(draw).collect();
            variables.push(Var::from_vec(weights, (inputs, outputs), device)?);
            variables.push(Var::zeros(outputs, DType::F32, device)?);
        }
        Ok(Self(variables))
    }

    fn logits(&self, images: &Tensor) -> candle_core::Result<Tensor> {
        let hidden = images.matmul(&self.0[0])?.broadcast_add(&self.0[1])?.relu()?;
        hidden.matmul(&self.0[2])?.broadcast_add(&self.0[3])
    }

    /// The loader's place goes into the model's file, so that no crash can part them.
    fn save(&self, loader: &Checkpoint, path: &Path) -> Result<(), BoxError> {
        let weights = self.0.iter().enumerate();
        let mut tensors: HashMap<_, _> =
            weights.map(|(at, weights)| (at.to_string(), weights.as_tensor().clone())).collect();
        tensors.insert("loader".into(), tensor(serde_json::to_vec(loader)?, &Device::Cpu)?);
        let partial = path.with_added_extension("partial");
        candle_core::safetensors::save(&tensors, &partial)?;
        File::options().write(true).open(&partial)?.sync_all()?;
        Ok(fs::rename(partial, path)?)
    }

    fn restore(&self, path: &Path, device: &Device) -> Result<Checkpoint, BoxError> {
        let tensors = candle_core::safetensors::load(path, device)?;
        let named = |name: &str| tensors.get(name).ok_or("it is no checkpoint of this program");
        for (at, weights) in self.0.iter().enumerate() {
            weights.set(named(&at.to_string())?)?;
        }
        Ok(serde_json::from_slice(&named("loader")?.to_vec1::<u8>()?)?)
    }
}

/// The whole loader, from batches of indices to tensors on the device.
fn load(
    digits: &Digits,
    indices: Pipeline<Vec<usize>>,
    device: &Device,
) -> Pipeline<(Tensor, Tensor)> {
    digits.load(indices).to_device(device.clone(), |(images, labels), device| {
        Ok((tensor(images, device)?, tensor(labels, device)?))
    })
}

async fn run(options: Options) -> Result<(), BoxError> {
    let (digits, device) = (Digits::open(&options.input)?, Device::cuda_if_available(0)?);
    let model = Model::new(digits.pixels, options.seed, &device)?;
    let saved = options.checkpoint.as_deref().filter(|path| path.exists()).map(|path| {
        model
            .restore(path, &device)
            .map_err(|error| format!("cannot continue from {path:?}: {error}"))
    });
    let save = |loader: Checkpoint| match &options.checkpoint {
        Some(path) => {
            model.save(&loader, path).map_err(|error| format!("cannot save {path:?}: {error}"))
        }
        None => Ok(()),
    };

    let (train, test) = digits.split();
    let indices = sampler::random(train).batch(BATCH).epochs(options.epochs);
    let mut batches = load(&digits, indices, &device).seed(options.seed).resume(saved.transpose()?);
    let (mut optimizer, mut steps) = (SGD::new(model.0.clone(), 0.2)?, 0);
    while Some(steps) != options.stop_after
        && let Some((images, labels)) = batches.try_next().await?
    {
        let loss = loss::cross_entropy(&model.logits(&images)?, &labels)?;
        optimizer.backward_step(&loss)?;
        steps += 1;
        if steps % SAVE_EVERY == 0 {
            save(batches.checkpoint()?)?;
            let left = batches.remaining().unwrap_or_default();
            eprintln!("loss {:.4}, with {left} steps to go", loss.to_scalar::<f32>()?);
        }
    }
    save(batches.checkpoint()?)?;

    let (mut right, count) = (0.0, test.len() as f32);
    let mut batches = load(&digits, sampler::sequential(test).batch(BATCH), &device);
    while let Some((images, labels)) = batches.try_next().await? {
        let guesses = model.logits(&images)?.argmax(1)?.to_dtype(DType::I64)?;
        right += guesses.eq(&labels)?.to_dtype(DType::F32)?.sum_all()?.to_scalar::<f32>()?;
    }
    Ok(writeln!(io::stdout(), "accuracy: {:.4}", right / count)?)
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(usage) => {
            let _closed = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    match run(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
