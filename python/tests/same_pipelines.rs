//! The pipelines of `test_rust.py`, in Rust.
//!
//! It takes a pipeline's name, a folder of data, a rank, the number of ranks, a number of batches, a file to save the
//! checkpoint to, and any files to resume from. It prints each batch as a line of JSON.

use batchline::prelude::*;
use batchline::vision::{Compose, ImageFolder, RandomResizedCrop, Stack};
use serde_json::{Value, json};

#[derive(serde::Deserialize)]
struct Doc {
    id: u64,
    text: String,
}

fn ids(docs: Pipeline<Doc>) -> Pipeline<Vec<u32>> {
    docs.try_par_map(Auto, |doc| {
        Tokenizer::bytes().encode(&doc.text).map(|ids| [ids, vec![0]].concat())
    })
}

fn pipeline(name: &str, data: &str) -> Result<Pipeline<Value>, BoxError> {
    let docs = || jsonl::<Doc>(data);
    Ok(match name {
        "pretraining" => {
            let even = docs().filter(|doc| doc.id % 2 == 0).shuffle(20);
            let mix = Mix::new(Stop::Never).source("even", 0.7, even).source("all", 0.3, docs());
            let steps = ids(mix.build()).pack(Packing::best_fit(16, 30)).distribute(6);
            steps.try_map(|step| PackedBatch::stack(&step, 0).map(|batch| json!(batch.ids())))
        }
        "sorted" => {
            let batches = ids(docs().shuffle(50).epochs(2)).batch_sorted(40, 64, Vec::len);
            batches.map(pad(0)).map(|batch| json!(batch.ids()))
        }
        "dataset" => {
            let squares = dataset::from_vec(Vec::from_iter((0..100).map(|n| n * n)));
            let steps = sampler::random(100).epochs(2).distribute(6).fetch(squares, Auto);
            steps.map(|step| json!(step.rows()))
        }
        _ => {
            let (folder, crop) =
                (ImageFolder::open(data)?, Compose::new().then(RandomResizedCrop::new(4)));
            let files = sampler::random(folder.len()).repeat().fetch(folder, Auto);
            let images =
                files.try_par_map_seeded(Auto, move |(file, _), rng| crop.decode(&file, rng));
            images.batch(2).try_map(|images| {
                Stack::<u8>::new().images(&images).map(|batch| json!(batch.values()))
            })
        }
    })
}

fn main() -> Result<(), BoxError> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [name, data, rank, ranks, count, save, resume @ ..] = &arguments[..] else {
        return Err("there are too few arguments".into());
    };
    let saved = resume.iter().map(Checkpoint::load).collect::<Result<Vec<_>, _>>()?;
    let saved = (!saved.is_empty()).then(|| Checkpoint::merge(saved)).transpose()?;
    let replica = Replica::new(rank.parse()?, ranks.parse()?)?;
    let mut batches = pipeline(name, data)?.seed(7).replica(replica).resume(saved).blocking();
    for batch in batches.by_ref().take(count.parse()?) {
        println!("{}", batch?);
    }
    Ok(batches.checkpoint()?.save(save)?)
}
