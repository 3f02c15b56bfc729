//! The conformance checks on the crate's own datasets, readers, samplers and stages.

use std::path::PathBuf;
use std::time::Duration;

use batchline::data::{ElementType, Record, Schema, StreamDescription};
use batchline::prelude::*;
use batchline::reader::{Ctf, CtfOptions, TokenFiles, TokenType};
use batchline::sampler::{
    ShuffleWindow, Timeline, random, sequential, sorted, sorted_by, split, weighted,
    weighted_without_replacement,
};
use batchline::testing::{Mock, check_dataset, check_pipeline, check_source, check_stage};
use batchline::transform::{self, Transforms};
use tempfile::TempDir;

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

fn len(number: &usize) -> usize {
    1 + number * 7 % 5
}

fn schema() -> Schema {
    Schema::new([StreamDescription::dense("x", ElementType::F32, [])]).unwrap()
}

fn record(number: usize) -> Record {
    Record::new().with("x", vec![number as f32; len(&number)])
}

#[tokio::test(start_paused = true)]
async fn datasets_in_memory_and_the_mock_conform() {
    check_dataset(dataset::from_vec(Vec::from_iter(0..40))).await.unwrap();
    let halves = dataset::from_fn(40, async |n| if n % 2 == 0 { Ok(n / 2) } else { Err("odd") });
    check_dataset(halves).await.unwrap();
    let mock = Mock::new(40).delay(Duration::from_secs(1)).bad_at(0).bad_at(17).bad_at(39);
    check_source(mock.source()).await.unwrap();
    check_dataset(mock).await.unwrap();
}

#[tokio::test]
async fn token_files_conform() {
    let folder = TempDir::new().unwrap();
    let paths = [("a.bin", 0..101u16), ("b.bin", 500..560)]
        .map(|(name, ids)| write(&folder, name, Vec::from_iter(ids.flat_map(u16::to_le_bytes))));
    let tokens = TokenFiles::open(Files::new(paths), TokenType::U16).unwrap();
    check_dataset(tokens.windows(5, 4).unwrap()).await.unwrap();
}

#[tokio::test]
async fn ctf_files_and_their_timeline_conform() {
    let folder = TempDir::new().unwrap();
    let paths = [("a.ctf", 0..25), ("b.ctf", 25..40)].map(|(name, ids)| {
        write(
            &folder,
            name,
            String::from_iter(ids.map(|n| format!("{n} |x {n}\n").repeat(len(&n)))),
        )
    });
    check_dataset(Ctf::open(Files::new(&paths), &schema()).unwrap()).await.unwrap();
    let ctf = CtfOptions::new().chunk_bytes(1000).open(Files::new(&paths), &schema()).unwrap();
    check_dataset(ctf.clone()).await.unwrap();
    let steps = || ctf.timeline().shuffle(ShuffleWindow::Chunks(3)).epochs(2).read(ctf.clone(), 12);
    check_pipeline(steps().pack_sequences(&schema())).await.unwrap();
    check_pipeline(steps().truncated_bptt(&schema(), 8, 4)).await.unwrap();
}

#[tokio::test]
async fn text_readers_conform() {
    let folder = TempDir::new().unwrap();
    let text = |numbers: std::ops::Range<u32>| String::from_iter(numbers.map(|n| format!("{n}\n")));
    write(&folder, "a.jsonl", text(0..12) + "{broken\n\n12");
    write(&folder, "b.jsonl", "");
    write(&folder, "c.jsonl.zst", zstd::encode_all(text(20..35).as_bytes(), 1).unwrap());
    let files = || Files::new([folder.path()]);
    check_pipeline(lines(files())).await.unwrap();
    check_pipeline(jsonl::<u32>(files().shuffle(true).interleave(2)).epochs(2)).await.unwrap();
    check_pipeline(jsonl::<u32>(files()).lanes(Lanes::uneven(2))).await.unwrap();
}

#[tokio::test]
async fn samplers_conform() {
    for sampler in [
        Pipeline::from_vec(Vec::from_iter(0..70)),
        sequential(70),
        random(split(100, 0.3, 1).unwrap().0),
        sorted(random(70), 16, (0..70).map(|index| len(&index)).collect()),
        sorted_by(random(70), 16, Mock::new(70).bad_at(3), 2, len),
        weighted([1, 2, 3], 70),
        weighted_without_replacement(1..100, 70),
    ] {
        let name = format!("{sampler:?}");
        check_pipeline(sampler.epoch(1).seed(3)).await.expect(&name);
        check_pipeline(sampler.lanes(Lanes::uneven(3))).await.expect(&name);
    }
    let timeline = || Timeline::new((0..40).map(|index| len(&index))).chunks([5; 8]);
    check_pipeline(timeline().epoch_size(50).epochs(4).minibatches(9)).await.unwrap();
    let shuffled =
        timeline().shuffle(ShuffleWindow::Samples(40)).across_sweeps().seek(17).epochs(2);
    check_pipeline(shuffled.minibatches(9)).await.unwrap();
}

#[tokio::test]
async fn shares_of_ranks_conform() {
    let (batches, rank) = (|| random(50).batch(6).epochs(2), Replica::new(2, 3).unwrap());
    for tail in [Tail::Drop, Tail::Pad, Tail::Uneven] {
        check_pipeline(batches().shard(tail).replica(rank)).await.unwrap();
        check_pipeline(batches().deal(tail).replica(rank)).await.unwrap();
    }
}

/// One test for each, so that a failure names its stage.
macro_rules! stages {
    ($($name:ident: $stage:expr,)*) => {$(
        #[tokio::test]
        async fn $name() {
            check_stage($stage).await.unwrap();
        }
    )*};
}

stages! {
    maps_conform: |all| all.map(|n| n + 1).try_map(i8::try_from).map_seeded(|n, rng| (n, rng.below(99))),
    parallel_maps_conform: |all| all.par_map_seeded(2, |n, rng| n + rng.below(99)).take(50),
    async_maps_and_prefetch_conform: |all| all.map_async(3, async |n| n).prefetch(4).take(50),
    fetch_conforms: |all| all.take(50).fetch(Mock::new(100).bad_at(7), 3),
    filter_and_flat_map_conform: |all| all.filter(|n| n % 3 == 0).flat_map(|n| vec![n; n % 4]),
    counters_conform: |all| all.skip_errors(4).skip(5).enumerate().take(60).with_origin(),
    scan_conforms: |all| all.scan(0.1, |sum, n| std::mem::replace(sum, *sum / 3.0 + n as f64)),
    epochs_conform: |all| all.take(7).shuffle(4).epochs(3),
    chain_and_zip_conform: |all| random(5).chain(all).zip(random(60)),
    shuffle_conforms: |all| all.shuffle(16),
    sort_pool_conforms: |all| all.sort_pool(16, len),
    window_conforms: |all| all.window(9, |mut window, rng| window.split_off(rng.below(window.len()))),
    batches_conform: |all| all.batch(3).batch_drop_last(2),
    stages_on_samples_conform: |all| {
        let batches = all.batch(8).fetch(Mock::new(100).bad_at(7), 2);
        batches.par_map_each_seeded(2, |n, rng| n + rng.below(99))
    },
    batches_by_tokens_conform: |all| all.batch_by_tokens(Budget::tokens(16), len),
    sorted_batches_conform: |all| all.batch_sorted(30, Budget::tokens(16), len),
    buckets_conform: |all| all.batch_by_bucket(30, Buckets::estimated(2), Budget::tokens(16), len),
    concatenated_rows_conform: |all| all.map(|n| vec![n as u32; len(&n)]).pack(Packing::concat(8)),
    best_fit_rows_conform: |all| all.map(|n| vec![n as u32; len(&n)]).pack(Packing::best_fit(8, 20)),
    mixes_conform: |all| {
        Mix::new(Stop::AllEnd).source("a", 3, all.take(50)).source("b", 1, random(9)).random().build()
    },
    interleave_conforms: |all| Pipeline::interleave([all.take(50), random(9)]),
    lanes_conform: |all| all.shuffle(5).lanes(Lanes::uneven(3)).take(50),
    transforms_and_sequence_packing_conform: |all| {
        let doubled = Transforms::new(&schema()).then("x", transform::scale(2.0)).unwrap();
        all.map(record).batch(8).transform(2, &doubled).pack_sequences(&schema())
    },
    frame_packing_conforms: |all| {
        all.map(|n| Record::new().with("x", vec![n as f32])).batch(8).pack_frames(&schema())
    },
    truncated_bptt_conforms: |all| all.map(record).truncated_bptt(&schema(), 12, 4),
}
