//! Trains a classifier of digits with burn's own trainer, which reads from a pipeline.
//!
//! ```sh
//! cargo run --release --features burn-example --example burn_mnist -- --images FILE --labels FILE
//! ```

#[path = "mnist/digits.rs"]
mod digits;
#[path = "mnist/progress.rs"]
mod progress;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use batchline::interop::burn::{loader, tensor};
use batchline::prelude::*;
use burn::data::dataloader::DataLoader;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Linear, LinearConfig};
use burn::optim::AdamConfig;
use burn::prelude::{Device, Int, Module, Tensor};
use burn::tensor::activation::relu;
use burn::train::{
    ClassificationOutput, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};
use clap::Parser;

use digits::{BATCH, CLASSES, Digits, Input};

const HIDDEN: usize = 128;

/// Trains on the first 80% of two IDX files, and prints the accuracy on the rest.
#[derive(Parser)]
#[command(name = "burn_mnist")]
struct Options {
    #[command(flatten)]
    input: Input,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 6)]
    epochs: usize,
    /// The seed of the data's order and of the model
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// Images and labels.
type Batch = (Tensor<2>, Tensor<1, Int>);

#[derive(Module, Debug)]
struct Model {
    hidden: Linear,
    output: Linear,
}

impl InferenceStep for Model {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, (images, labels): Batch) -> ClassificationOutput {
        let logits = self.output.forward(relu(self.hidden.forward(images)));
        let entropy = CrossEntropyLossConfig::new().init(&logits.device());
        ClassificationOutput::new(entropy.forward(logits.clone(), labels.clone()), logits, labels)
    }
}

impl TrainStep for Model {
    type Input = Batch;
    type Output = ClassificationOutput;

    fn step(&self, batch: Batch) -> TrainOutput<ClassificationOutput> {
        let output = InferenceStep::step(self, batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

/// The whole loader, from batches of indices to tensors on the device that the trainer chooses.
fn load(digits: &Digits, indices: Pipeline<Vec<usize>>) -> Arc<dyn DataLoader<Batch>> {
    let digits = digits.clone();
    loader(indices, move |indices, device| {
        digits.load(indices).to_device(device, |(images, labels), device| {
            Ok((tensor(images, device)?, tensor(labels, device)?))
        })
    })
}

fn run(options: Options) -> Result<(), BoxError> {
    let (digits, device) = (Digits::open(&options.input)?, Device::default().autodiff());
    device.seed(options.seed);
    let model = Model {
        hidden: LinearConfig::new(digits.pixels, HIDDEN).init(&device),
        output: LinearConfig::new(HIDDEN, CLASSES).init(&device),
    };

    let (train, test) = digits.split();
    let count = test.len();
    let train = load(&digits, sampler::random(train).batch(BATCH).seed(options.seed));
    let test = load(&digits, sampler::sequential(test).batch(BATCH));
    let logs = tempfile::tempdir()?;
    let trained = SupervisedTraining::new(logs.path(), train, test.clone())
        .num_epochs(options.epochs)
        .renderer(Box::new(progress::Bar::new()))
        .with_application_logger(None)
        .launch(Learner::new(model, AdamConfig::new().init(), 2e-3));
    if let Some(error) = trained.error {
        return Err(error.into());
    }

    let mut right = 0;
    for batch in test.to_device(&device.inner()).iter() {
        let ClassificationOutput { output, targets, .. } =
            InferenceStep::step(&trained.model, batch?);
        right += output.argmax(1).squeeze_dim(1).equal(targets).int().sum().into_scalar::<i64>();
    }
    Ok(writeln!(io::stdout(), "accuracy: {:.4}", right as f64 / count as f64)?)
}

fn main() -> ExitCode {
    let options = match Options::try_parse() {
        Ok(options) => options,
        Err(usage) => {
            let _closed = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    match run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
