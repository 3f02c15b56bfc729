//! Word vectors, trained as skip-grams with a sampled softmax. The loader draws the negatives.
//!
//! ```sh
//! cargo run --release --example sampled_softmax
//! cargo run --release --example sampled_softmax -- --steps 50000 --near war,she 'corpus/*.jsonl.gz'
//! ```

use std::collections::HashMap;
use std::io::{Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;

use batchline::SeededRng;
use batchline::prelude::*;
use batchline::reader::Json;
use batchline::sampler::{CandidateSampler, Candidates};
use clap::Parser;

const DIM: usize = 32;
/// How far from a word its neighbours lie.
const REACH: usize = 2;
const RATE: f32 = 0.05;

/// Trains word vectors on text or JSON Lines, or on a built-in text.
#[derive(Parser)]
#[command(name = "sampled_softmax")]
struct Options {
    /// Files, folders, globs or brace ranges
    paths: Vec<PathBuf>,
    /// Read JSON Lines, and this field of them [default: "text" for .jsonl files]
    #[arg(long, value_name = "NAME")]
    field: Option<String>,
    /// Keep this many of the commonest words
    #[arg(long, default_value_t = 10_000)]
    words: usize,
    /// The sampled words that a batch shares
    #[arg(long, default_value_t = 16)]
    negatives: usize,
    /// The batches of 64 pairs to train on
    #[arg(long, default_value_t = 2000)]
    steps: u64,
    /// Show the words nearest to these [default: a few common ones]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    near: Vec<String>,
    /// The seed of the order, the negatives and the first vectors
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn texts(options: &Options) -> Result<Pipeline<String>, BoxError> {
    if options.paths.is_empty() {
        return Ok(Pipeline::from_vec(
            include_str!("train_text/ferry.txt").lines().map(Into::into).collect(),
        ));
    }
    let files = Files::new(&options.paths);
    let is_json =
        files.paths()?.iter().any(|path| path.to_string_lossy().to_lowercase().contains(".jsonl"));
    Ok(match options.field.clone().or(is_json.then(|| "text".into())) {
        None => lines(files),
        Some(field) => jsonl::<Json>(files).try_map(move |record| {
            let text = record[&field].as_str().map(str::to_owned);
            text.ok_or_else(|| {
                format!("there is no text in the field {field:?}: name another with --field")
            })
        }),
    })
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
}

/// The commonest words first, and their counts.
fn vocabulary(options: &Options) -> Result<(Vec<String>, Vec<f64>), BoxError> {
    let mut counts = HashMap::<String, f64>::new();
    for text in texts(options)?.replicated().blocking() {
        words(&text?).for_each(|word| *counts.entry(word).or_default() += 1.0);
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(counts.into_iter().take(options.words).unzip())
}

/// Each word of a text with each of its neighbours.
fn pairs(text: &str, ids: &HashMap<String, usize>) -> Vec<(usize, usize)> {
    let known: Vec<usize> = words(text).filter_map(|word| ids.get(&word).copied()).collect();
    let apart =
        (1..=REACH).flat_map(|gap| known.windows(gap + 1).map(move |span| (span[0], span[gap])));
    apart.flat_map(|(left, right)| [(left, right), (right, left)]).collect()
}

fn dot(a: &[f32; DIM], b: &[f32; DIM]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

struct Model {
    words: Vec<[f32; DIM]>,
    neighbours: Vec<[f32; DIM]>,
}

impl Model {
    fn new(count: usize, seed: u64) -> Self {
        let mut rng = SeededRng::new(seed);
        let words = (0..count).map(|_| std::array::from_fn(|_| (rng.uniform() as f32 - 0.5) / 4.0));
        Self { words: words.collect(), neighbours: vec![[0.0; DIM]; count] }
    }

    /// One step of descent on a softmax over the true neighbour and the sampled ones. Returns the loss.
    fn learn(&mut self, word: usize, candidates: Candidates<'_>) -> batchline::Result<f32> {
        let vector = self.words[word];
        let mut logits: Vec<f32> =
            candidates.classes().map(|class| dot(&vector, &self.neighbours[class])).collect();
        candidates.correct_logits(&mut logits)?;
        candidates.mask_hits(&mut logits)?;
        let top = logits.iter().copied().fold(f32::MIN, f32::max);
        let log_sum = top + logits.iter().map(|logit| (logit - top).exp()).sum::<f32>().ln();
        for (at, (class, logit)) in candidates.classes().zip(&logits).enumerate() {
            let step = RATE * ((logit - log_sum).exp() - f32::from(at == 0));
            for ((own, other), before) in
                self.words[word].iter_mut().zip(&mut self.neighbours[class]).zip(vector)
            {
                *own -= step * *other;
                *other -= step * before;
            }
        }
        Ok(log_sum - logits[0])
    }

    /// The other words, the most alike first.
    fn nearest(&self, word: usize) -> Vec<usize> {
        let likeness = |&other: &usize| {
            dot(&self.words[word], &self.words[other])
                / dot(&self.words[other], &self.words[other]).sqrt()
        };
        let mut others: Vec<usize> = (0..self.words.len()).filter(|&other| other != word).collect();
        others.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
        others
    }
}

fn run(options: &Options) -> Result<(), BoxError> {
    let (names, counts) = vocabulary(options)?;
    if names.len() <= options.negatives {
        return Err(format!(
            "{} different words are too few for --negatives {}",
            names.len(),
            options.negatives
        )
        .into());
    }
    let ids: HashMap<String, usize> = names.iter().cloned().zip(0..).collect();
    let unknown = |word| format!("{word:?} is not among the {} commonest words", names.len());
    let asked = options
        .near
        .iter()
        .map(|word| ids.get(&word.trim().to_lowercase()).copied().ok_or_else(|| unknown(word)));
    let asked: Vec<usize> = asked.collect::<Result<_, _>>()?;

    let noise = CandidateSampler::from_weights_with_power(counts, 0.75)?;
    let batches = texts(options)?
        .shuffle(1000)
        .par_map(Auto, move |text| pairs(&text, &ids))
        .flat_map(|pairs| pairs)
        .repeat()
        .shuffle(50_000)
        .batch(64)
        .with_shared_negatives(&noise, options.negatives, |&(_, neighbour)| [neighbour])
        .take(options.steps)
        .seed(options.seed)
        .replicated();

    let (mut model, mut losses) = (Model::new(names.len(), options.seed), Vec::new());
    for (batch, step) in batches.blocking().zip(1..) {
        let (pairs, negatives) = batch?;
        for (&(word, _), candidates) in pairs.iter().zip(negatives.iter()) {
            losses.push(f64::from(model.learn(word, candidates)?));
        }
        if step % options.steps.div_ceil(10) == 0 || step == options.steps {
            let count = losses.len() as f64;
            writeln!(stdout(), "step {step}: loss {:.4}", losses.drain(..).sum::<f64>() / count)?;
        }
    }
    for word in if asked.is_empty() { (0..names.len()).step_by(8).take(5).collect() } else { asked }
    {
        let nearest: Vec<&str> =
            model.nearest(word).into_iter().take(6).map(|other| &*names[other]).collect();
        writeln!(stdout(), "near {}: {}", names[word], nearest.join(" "))?;
    }
    Ok(())
}

fn main() -> ExitCode {
    let is_closed = |error: &std::io::Error| error.kind() == std::io::ErrorKind::BrokenPipe;
    match run(&Options::parse()) {
        Err(error) if !error.downcast_ref().is_some_and(is_closed) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
