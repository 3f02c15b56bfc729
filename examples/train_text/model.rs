//! A neural language model with no framework: embeddings of the last tokens, a tanh, a softmax.
//!
//! The softmax has two levels, which pick a group of ids and then one id in it. That is still an
//! exact probability, and costs the square root of the vocabulary.

use batchline::{PaddedBatch, SeededRng};

const CONTEXT: usize = 2;
const WIDTH: usize = 16;
const LEARNING_RATE: f32 = 0.03;

type Vector = [f32; WIDTH];

pub struct Model {
    vocabulary: usize,
    /// The number of groups, and of ids in each.
    side: usize,
    /// An embedding table for each place in the context, then the groups' output vectors, then
    /// the ids'. The last embedding of a table stands for "before the row".
    weights: Vec<Vector>,
}

impl Model {
    pub fn new(vocabulary: usize, seed: u64) -> Self {
        let (side, mut rng) = ((vocabulary - 1).isqrt() + 1, SeededRng::new(seed));
        let vectors = CONTEXT * (vocabulary + 1) + side + side * side;
        let random = |_| std::array::from_fn(|_| (rng.uniform() as f32 - 0.5) * 0.2);
        Self { vocabulary, side, weights: (0..vectors).map(random).collect() }
    }

    pub fn weights(&self) -> &[f32] {
        self.weights.as_flattened()
    }

    pub fn weights_mut(&mut self) -> &mut [f32] {
        self.weights.as_flattened_mut()
    }

    /// Learns from each token in turn, and returns their mean loss in nats.
    pub fn train(&mut self, batch: &PaddedBatch) -> f32 {
        let mut loss = 0.0;
        for row in batch.rows() {
            let mut context = [self.vocabulary; CONTEXT];
            for &id in row {
                loss += self.learn(context, id as usize);
                context.rotate_right(1);
                context[0] = id as usize;
            }
        }
        loss / batch.lengths().iter().sum::<usize>() as f32
    }

    /// One step of gradient descent on one token.
    fn learn(&mut self, context: [usize; CONTEXT], id: usize) -> f32 {
        let (table, side) = (self.vocabulary + 1, self.side);
        let (embeddings, outputs) = self.weights.split_at_mut(CONTEXT * table);
        let rows: [usize; CONTEXT] = std::array::from_fn(|place| place * table + context[place]);
        let mut hidden: Vector =
            std::array::from_fn(|i| rows.iter().map(|&row| embeddings[row][i]).sum::<f32>().tanh());
        // A constant unit gives each output a bias.
        hidden[0] = 1.0;

        let (groups, ids) = outputs.split_at_mut(side);
        let (group, mut gradient) = (id / side, [0.0; WIDTH]);
        let loss = softmax_step(groups, group, &hidden, &mut gradient)
            + softmax_step(&mut ids[group * side..][..side], id % side, &hidden, &mut gradient);

        let through_tanh = std::array::from_fn(|i| gradient[i] * (1.0 - hidden[i] * hidden[i]));
        for row in rows {
            add_scaled(&mut embeddings[row], -LEARNING_RATE, &through_tanh);
        }
        loss
    }
}

/// Moves `choices` towards `target`, adds to the gradient of `hidden`, and returns the loss.
fn softmax_step(
    choices: &mut [Vector],
    target: usize,
    hidden: &Vector,
    gradient: &mut Vector,
) -> f32 {
    let dot = |choice: &Vector| choice.iter().zip(hidden).map(|(a, b)| a * b).sum::<f32>();
    let mut scores: Vec<f32> = choices.iter().map(dot).collect();
    let top = scores.iter().copied().fold(f32::MIN, f32::max);
    let behind = top - scores[target];
    scores.iter_mut().for_each(|score| *score = (*score - top).exp());
    let total: f32 = scores.iter().sum();
    for (at, (choice, score)) in choices.iter_mut().zip(scores).enumerate() {
        let error = score / total - f32::from(at == target);
        add_scaled(gradient, error, choice);
        add_scaled(choice, -LEARNING_RATE * error, hidden);
    }
    behind + total.ln()
}

fn add_scaled(sum: &mut Vector, scale: f32, other: &Vector) {
    sum.iter_mut().zip(other).for_each(|(sum, other)| *sum += scale * other);
}
