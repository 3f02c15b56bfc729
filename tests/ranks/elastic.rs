//! Random pipelines, resumed twice on random numbers of ranks, give the one-rank sequence.

use std::collections::BTreeSet;
use std::path::Path;

use batchline::prelude::*;

use crate::support::{Dice, World, sorted, write};

#[derive(serde::Deserialize)]
struct Doc {
    id: usize,
    text: String,
}

#[derive(Debug)]
struct Case {
    seed: u64,
    lanes: usize,
    /// For each source: its files, the lines in each, and whether they are compressed.
    sources: Vec<(usize, usize, bool)>,
    by_bytes: bool,
    random_mix: bool,
    window: usize,
    best_fit: bool,
    skips: bool,
    prefetch: usize,
}

const WIDTH: usize = 24;
const NAMES: [&str; 3] = ["web", "code", "books"];

fn is_bad(id: usize) -> bool {
    id % 11 == 7
}

fn is_kept(id: usize) -> bool {
    id % 5 != 3
}

fn text(id: usize) -> String {
    format!("{id}{};", "x".repeat(id * 7 % 13))
}

impl Case {
    fn new(seed: u64, dice: &mut Dice) -> Self {
        let source = |dice: &mut Dice| {
            let files = dice.pick(&[1, 2, 5, 13]);
            (files, dice.within(20..40) / files + 1, dice.flip())
        };
        Self {
            seed,
            lanes: dice.pick(&[4, 6, 12]),
            sources: (0..dice.within(1..4)).map(|_| source(dice)).collect(),
            by_bytes: dice.flip(),
            random_mix: dice.flip(),
            window: dice.within(1..9),
            best_fit: dice.flip(),
            skips: dice.flip(),
            prefetch: dice.within(1..5),
        }
    }

    /// Writes the files, and gives the texts that are to reach the rows.
    fn write(&self, folder: &Path) -> BTreeSet<String> {
        let mut next = 0;
        for (name, &(files, lines, gzip)) in NAMES.iter().zip(&self.sources) {
            for file in 0..files {
                let line = |id| match is_bad(id) {
                    true => "{broken\n".to_owned(),
                    false => format!("{{\"id\": {id}, \"text\": \"{}\"}}\n", text(id)),
                };
                let content: String = (next..next + lines).map(line).collect();
                write(&folder.join(format!("{name}-{file:02}")), &content, gzip);
                next += lines;
            }
        }
        (0..next).filter(|&id| !is_bad(id) && is_kept(id)).map(text).collect()
    }

    fn build(&self, folder: &Path) -> Pipeline<String> {
        let mut mix = Mix::new(Stop::Never);
        for (name, weight) in NAMES[..self.sources.len()].iter().zip([2, 1, 1]) {
            let files = Files::from(folder.join(format!("{name}-*")));
            let files = if self.by_bytes { files.min_split_bytes(1) } else { files };
            mix = mix.source(name, weight, jsonl::<Doc>(files));
        }
        let docs = if self.random_mix { mix.random() } else { mix }.build();
        let docs = if self.skips { docs.skip_errors(u64::MAX) } else { docs };
        let tokenizer = Tokenizer::bytes();
        docs.shuffle(self.window)
            .filter(|doc| is_kept(doc.id))
            .try_par_map(2, move |doc| tokenizer.encode(&doc.text))
            .pack(if self.best_fit { Packing::best_fit(WIDTH, 7) } else { Packing::concat(WIDTH) })
            .lanes(self.lanes)
            .map(|row| row.ids().iter().map(|&id| char::from(id as u8)).collect())
            .prefetch(self.prefetch)
            .seed(self.seed)
    }
}

#[tokio::test]
async fn packed_rows_keep_their_order_through_two_resizes() {
    const ROWS: usize = 240;
    for seed in 0..14 {
        let (mut dice, folder) = (Dice(seed), tempfile::tempdir().unwrap());
        let case = Case::new(seed, &mut dice);
        let texts = case.write(folder.path());
        let build = || case.build(folder.path());
        let mut alone = World::new(1, None, build);
        let expected = alone.steps(ROWS).await;

        // A lane's rows, end to end, are whole documents but for the last.
        let mut seen = Vec::new();
        for lane in 0..case.lanes {
            let joined: String = expected.iter().skip(lane).step_by(case.lanes).cloned().collect();
            let whole = joined.split_inclusive(';').filter(|text| text.ends_with(';'));
            seen.extend(whole.map(str::to_owned));
        }
        assert!(seen.len() > 3 * texts.len(), "too few epochs in {case:?}");
        assert_eq!(BTreeSet::from_iter(seen), texts, "{case:?}");
        assert!(expected.iter().all(|row| row.len() == WIDTH || case.best_fit), "{case:?}");
        assert_eq!(alone.bad.is_empty(), case.skips, "{case:?}");

        let sizes =
            Vec::from_iter((1..=case.lanes).filter(|&size| case.lanes.is_multiple_of(size)));
        let (mut rows, mut bad, mut saved, mut legs) = (Vec::new(), Vec::new(), None, Vec::new());
        for leg in 0..3 {
            let size = dice.pick(&sizes);
            let left = ROWS - rows.len();
            let steps = if leg < 2 { dice.within(0..100) } else { left } / size;
            legs.push((size, steps));
            let mut world = World::new(size, saved.as_ref(), build);
            rows.extend(world.steps(steps).await);
            saved = Some(world.merged());
            bad.append(&mut world.bad);
        }
        let mut last = World::new(1, saved.as_ref(), build);
        rows.extend(last.steps(ROWS - rows.len()).await);
        bad.append(&mut last.bad);
        assert_eq!(rows, expected, "{legs:?} of {case:?}");
        assert_eq!(sorted(bad), sorted(alone.bad), "{legs:?} of {case:?}");
    }
}

/// Each sample with a random number, as an augmentation would draw.
fn augmented(batches: Pipeline<Vec<usize>>, len: usize, seed: u64) -> Pipeline<Vec<(usize, u64)>> {
    let samples =
        dataset::from_fn(len, |id| async move { if is_bad(id) { Err("corrupt") } else { Ok(id) } });
    batches
        .fetch(samples, 3)
        .par_map_each_seeded(2, |id, rng| (id, rng.uniform().to_bits()))
        .prefetch(2)
        .seed(seed)
}

/// Checks a one-rank run of three epochs against the dataset.
fn assert_complete(batches: &[Vec<(usize, u64)>], len: usize) {
    let samples = batches.concat();
    let good = Vec::from_iter((0..len).filter(|&id| !is_bad(id)));
    assert_eq!(samples.len(), 3 * good.len());
    for epoch in samples.chunks(good.len()) {
        assert_eq!(sorted(epoch.iter().map(|(id, _)| *id)), good);
    }
    assert_eq!(BTreeSet::from_iter(samples.iter().map(|(_, draw)| draw)).len(), samples.len());
}

#[tokio::test]
async fn sharded_steps_keep_their_samples_and_augmentations() {
    for seed in 0..30 {
        let mut dice = Dice(seed);
        let (len, size) = (dice.within(20..70), dice.within(1..14));
        let build =
            || augmented(sampler::random(len).batch(size).epochs(3).shard(Tail::Uneven), len, seed);
        let expected = World::new(1, None, build).rest().await;
        assert_complete(&expected, len);

        let (mut steps, mut bad, mut saved) = (Vec::new(), 0, None);
        for leg in 0..3 {
            let mut world = World::new(dice.within(1..7), saved.as_ref(), build);
            let left = expected.len() - steps.len();
            for _ in 0..if leg < 2 { dice.within(0..left + 1) } else { left } {
                let shares = world.step().await;
                assert_eq!(shares.len(), world.ranks.len(), "seed {seed}");
                steps.push(sorted(shares.concat()));
            }
            saved = Some(if dice.flip() { world.merged() } else { world.checkpoints().remove(0) });
            bad += world.bad.len();
        }
        assert_eq!(steps, Vec::from_iter(expected.into_iter().map(sorted)), "seed {seed}");
        assert_eq!(bad, 3 * (0..len).filter(|&id| is_bad(id)).count(), "seed {seed}");
        assert!(World::new(2, saved.as_ref(), build).step().await.is_empty(), "seed {seed}");
    }
}

#[tokio::test]
async fn dealt_batches_keep_their_order_and_augmentations() {
    for seed in 0..30 {
        let mut dice = Dice(seed);
        let (len, size) = (dice.within(20..70), dice.within(1..9));
        let build =
            || augmented(sampler::random(len).batch(size).epochs(3).deal(Tail::Uneven), len, seed);
        let expected = World::new(1, None, build).rest().await;
        assert_complete(&expected, len);

        let (mut batches, mut saved) = (Vec::new(), None);
        for leg in 0..3 {
            let ranks = dice.within(1..7);
            let mut world = World::new(ranks, saved.as_ref(), build);
            let left = (expected.len() - batches.len()) / ranks + 2;
            batches.extend(world.steps(if leg < 2 { dice.within(0..left) } else { left }).await);
            saved = Some(world.merged());
        }
        assert_eq!(batches, expected, "seed {seed}");
    }
}
