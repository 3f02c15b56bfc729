//! Checks against data that is not in the repository. Run them with `-- --ignored`.
//!
//! `BATCHLINE_SHARED` is the folder that holds `data/text` and `formats`, by default `../shared`.
//! `BATCHLINE_GPT2` is the path of GPT-2's `tokenizer.json`.

mod common;
#[cfg(feature = "tokenizer")]
#[path = "common/library.rs"]
mod library;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use batchline::prelude::*;
use batchline::reader::Json;
use common::{all, checkpoint_after};
use serde::Deserialize;

#[derive(Deserialize)]
struct Doc {
    id: Json,
    source: String,
    text: String,
}

fn shared(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    std::env::var_os("BATCHLINE_SHARED").map_or_else(beside, PathBuf::from).join(path)
}

fn corpus() -> Pipeline<Doc> {
    jsonl(shared("data/text/corpus-{00..07}.jsonl.gz"))
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn the_corpus_has_its_published_rows() {
    let (mut rows, mut bytes) = (BTreeMap::new(), 0);
    let docs = all(corpus()).await;
    for doc in &docs {
        *rows.entry(doc.source.as_str()).or_insert(0) += 1;
        bytes += doc.text.len();
    }
    let expected = [
        ("inaugural", 1573),
        ("movie_reviews", 2000),
        ("state_union", 6642),
        ("war_and_peace", 10_515),
        ("wikitext2", 4024),
    ];
    assert_eq!(rows, expected.into());
    assert!((15_950_000..16_050_000).contains(&bytes), "{bytes}");
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn the_shuffled_corpus_has_each_row_once_and_resumes() {
    let ids = || corpus().shuffle(1000).map(|doc| doc.id.to_string()).seed(42);
    let whole = all(ids()).await;
    assert_eq!((whole.len(), BTreeSet::from_iter(&whole).len()), (24_754, 24_754));
    let saved = checkpoint_after(ids(), 12_345).await;
    assert!(all(ids().resume(saved)).await == whole[12_345..]);
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn translation_pairs_have_their_published_counts() {
    for (part, count) in [("train", 29_000), ("val", 1014), ("test2016", 1000)] {
        let path = shared(&format!("data/text/multi30k-{part}.jsonl.gz"));
        let pairs = all(jsonl::<BTreeMap<String, String>>(path)).await;
        assert_eq!(pairs.len(), count);
        assert!(pairs.iter().all(|pair| pair.keys().eq(["src", "tgt"])));
    }
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn files_from_other_projects_give_the_answers_of_another_parser() {
    let answers = std::fs::read(shared("formats/expected.json")).unwrap();
    let mut answers: Vec<Json> = serde_json::from_slice(&answers).unwrap();
    answers.retain(|answer| answer["format"] == "jsonl");
    assert!(!answers.is_empty());
    for answer in answers {
        let name = answer["path"].as_str().unwrap();
        let records = all(jsonl::<Json>(shared("formats").join(name))).await;
        assert_eq!(records.len(), answer["records"], "{name}");
        let fields = records.iter().flat_map(|record| record.as_object().unwrap().keys());
        let expected = BTreeSet::<String>::deserialize(&answer["fields"]).unwrap();
        assert_eq!(BTreeSet::from_iter(fields.cloned()), expected, "{name}");
        for spot in answer["spots"].as_array().unwrap() {
            let record = &records[spot["row"].as_u64().unwrap() as usize];
            assert_eq!(record[spot["field"].as_str().unwrap()], spot["value"], "{name}: {spot}");
        }
    }
}

#[cfg(feature = "tokenizer")]
mod gpt2 {
    use super::*;

    fn tokenizer() -> Tokenizer {
        let path = std::env::var_os("BATCHLINE_GPT2").expect("BATCHLINE_GPT2 is not set");
        Tokenizer::from_file(path).unwrap()
    }

    #[test]
    #[ignore = "needs GPT-2's tokenizer"]
    fn well_known_ids_are_right() {
        let tokenizer = tokenizer();
        assert_eq!(tokenizer.vocab_size(), 50_257);
        assert_eq!(tokenizer.encode("Hello world<|endoftext|>").unwrap(), [15_496, 995, 50_256]);
        let ids = ["<|endoftext|>", "Hello", "Ġworld", "Ċ"].map(|token| tokenizer.token_id(token));
        assert_eq!(ids, [50_256, 15_496, 995, 198].map(Some));
        let text = " naïve 🦀\n\tend";
        assert_eq!(tokenizer.decode(&tokenizer.encode(text).unwrap()).unwrap(), text);
    }

    #[tokio::test]
    #[ignore = "needs the shared data and GPT-2's tokenizer"]
    async fn the_corpus_has_its_published_tokens() {
        let tokenizer = tokenizer();
        let rows = corpus().try_par_map(Auto, move |doc| tokenizer.encode(&doc.text));
        let lengths = all(rows.map(|ids| ids.len())).await;
        assert_eq!((lengths.len(), lengths.iter().sum()), (24_754, 3_667_388));
        assert_eq!(lengths.iter().max(), Some(&3365));
        assert_eq!(lengths.iter().filter(|&&length| length > 512).count(), 1805);
    }
}

#[cfg(feature = "tokenizer")]
#[tokio::test]
#[ignore = "needs the shared data and GPT-2's tokenizer"]
async fn every_length_of_every_text_has_the_ids_that_the_library_gives() {
    let path = std::env::var_os("BATCHLINE_GPT2").unwrap();
    let mut texts = all(corpus().take(2000).map(|doc| doc.text)).await;
    texts.extend(library::awkward_texts());
    library::assert_same_ids(path.as_ref(), &texts);
}
