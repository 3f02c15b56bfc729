//! Tokenizing and padding.

mod common;
#[cfg(feature = "tokenizer")]
#[path = "common/library.rs"]
mod library;

use batchline::ErrorKind;
use batchline::prelude::*;
#[cfg(feature = "tokenizer")]
use batchline::reader::Json;
use common::{all, assert_says, failure};

fn rows() -> Vec<Vec<u32>> {
    vec![vec![1, 2, 3], vec![4]]
}

#[tokio::test]
async fn rows_are_padded_into_flat_arrays() {
    let batches = all(Pipeline::from_vec(rows()).batch(2).par_map(Auto, pad(0))).await;
    let [batch] = <[_; 1]>::try_from(batches).unwrap();
    assert_eq!((batch.shape(), batch.truncated()), ([2, 3], 0));
    assert_eq!(batch.into_parts(), (vec![1, 2, 3, 4, 0, 0], vec![1, 1, 1, 1, 0, 0], vec![3, 1]));
}

#[tokio::test]
async fn shuffling_batches_keeps_their_members() {
    let rows = sampler::sequential(40).map(|id| vec![id as u32]);
    let batches = all(rows.batch(2).map(pad(0)).shuffle(20)).await;
    let mut ids: Vec<_> = batches.iter().map(PaddedBatch::ids).collect();
    assert!(!ids.is_sorted());
    ids.sort();
    assert_eq!(ids.concat(), Vec::from_iter(0..40));
}

#[test]
fn a_token_that_equals_the_padding_id_is_not_masked() {
    let batch = pad(3)(rows());
    assert_eq!((batch.ids(), batch.mask()), (&[1, 2, 3, 4, 3, 3][..], &[1, 1, 1, 1, 0, 0][..]));
}

#[test]
fn padding_can_go_on_the_left() {
    let batch = Padding::new(-100).left().pad(&rows()).unwrap();
    assert_eq!(batch.ids(), [1, 2, 3, -100, -100, 4]);
    assert_eq!((batch.mask(), batch.lengths()), (&[1, 1, 1, 0, 0, 1][..], &[3, 1][..]));
}

#[test]
fn the_width_is_rounded_up_to_a_multiple() {
    let padded = |multiple| Padding::typed(9u32).multiple_of(multiple).pad(&rows()).unwrap();
    assert_eq!([1, 2, 3, 8].map(|multiple| padded(multiple).shape()[1]), [3, 4, 3, 8]);
    assert_eq!(padded(2).ids(), [1, 2, 3, 9, 4, 9, 9, 9]);
    assert_eq!(padded(2).mask(), [1, 1, 1, 0, 1, 0, 0, 0]);
}

#[test]
fn truncation_keeps_either_end_and_counts_what_it_cuts() {
    let padding = Padding::typed(0u32);
    for (padding, ids, cut) in [
        (padding.truncate(2), &[1, 2, 4, 0][..], 1),
        (padding.truncate_start(2), &[2, 3, 4, 0], 1),
        (padding.truncate_start(2).left(), &[2, 3, 0, 4], 1),
        (padding.truncate(1), &[1, 4], 2),
        (padding.truncate(100), &[1, 2, 3, 4, 0, 0], 0),
    ] {
        let batch = padding.pad(&rows()).unwrap();
        assert_eq!((batch.ids(), batch.truncated()), (ids, cut));
        assert_eq!(batch.lengths(), [3 - cut, 1]);
    }
}

#[test]
fn truncating_and_rounding_to_one_number_fixes_the_width() {
    let padding = |width| Padding::typed(0u8).truncate(width).multiple_of(width);
    for width in [1, 4] {
        for length in [0, 1, 4, 9] {
            let batch = padding(width).pad(&[vec![1u8; length]]).unwrap();
            assert_eq!(batch.shape(), [1, width], "a row of {length}");
        }
    }
}

#[test]
fn empty_rows_and_batches_keep_their_shape() {
    let batch = pad(9)(vec![vec![], vec![5u8]]);
    assert_eq!(batch.into_parts(), (vec![9, 5], vec![0, 1], vec![0, 1]));
    for count in [0, 2] {
        let rows = vec![Vec::<u8>::new(); count];
        assert_eq!(Padding::new(0).pad(&rows).unwrap().shape(), [count, 0]);
        assert_eq!(pad(0)(rows).shape(), [count, 0]);
    }
}

#[test]
fn the_padding_id_decides_the_element_type() {
    assert_eq!(Padding::typed(0u8).pad(&[&b"ab"[..], b"c"]).unwrap().ids(), b"abc\0");
    assert_eq!(Padding::typed(-1i32).pad(&[&[u16::MAX][..], &[]]).unwrap().ids(), [65_535, -1]);
    assert_eq!(pad(0)(vec![vec![u32::MAX]]).ids(), [4_294_967_295]);
    let floats = Padding::typed(-1f32).pad(&[vec![0.5f32], vec![]]).unwrap();
    assert_eq!((floats.ids(), floats.mask()), (&[0.5, -1.0][..], &[1.0, 0.0][..]));
}

#[tokio::test]
async fn bad_padding_arguments_stop_the_pipeline() {
    let padding = Padding::new(0);
    for (padding, cause) in [
        (padding.multiple_of(0), "multiple"),
        (padding.truncate(0), "truncate"),
        (padding.truncate_start(0), "truncate"),
        (padding.multiple_of(usize::MAX), "cannot pad 2 rows"),
    ] {
        let batches = Pipeline::from_vec(rows()).batch(2).try_map(move |rows| padding.pad(&rows));
        let error = failure(batches.skip_errors(9)).await;
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, &[cause]);
    }
}

#[test]
fn the_byte_tokenizer_gives_utf8_bytes() {
    let tokenizer = Tokenizer::bytes().special_tokens(true);
    assert_eq!(tokenizer.encode("a\0é").unwrap(), [97, 0, 195, 169]);
    assert_eq!(tokenizer.encode("").unwrap(), [0; 0]);
    assert_eq!(tokenizer.decode(&[97, 195, 169, 195]).unwrap(), "aé\u{fffd}");
    assert_eq!(tokenizer.vocab_size(), 256);
    assert_eq!(["a", "ab", "é", ""].map(|t| tokenizer.token_id(t)), [Some(97), None, None, None]);
    assert_says(tokenizer.decode(&[256]).unwrap_err(), &["id 256", "vocabulary of 256"]);
}

#[cfg(feature = "tokenizer")]
mod from_file {
    use serde_json::json;

    use super::*;

    fn special(id: u32, content: &str) -> Json {
        json!({
            "id": id, "content": content, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        })
    }

    /// A BERT in small, whose `[MASK]` lies past the model's own vocabulary.
    fn word_pieces() -> Json {
        json!({
            "version": "1.0", "truncation": null, "padding": null,
            "added_tokens": [
                special(0, "[PAD]"), special(1, "[UNK]"), special(2, "[CLS]"), special(3, "[SEP]"),
                special(7, "[MASK]"),
            ],
            "normalizer": {"type": "Lowercase"},
            "pre_tokenizer": {"type": "Whitespace"},
            "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
            "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
            "model": {
                "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "the": 4, "cat": 5, "##s": 6},
            },
        })
    }

    fn load(content: impl ToString) -> batchline::Result<Tokenizer> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("tiny.json");
        std::fs::write(&path, content.to_string()).unwrap();
        Tokenizer::from_file(path)
    }

    #[test]
    fn special_tokens_are_added_unless_turned_off() {
        let with = load(word_pieces()).unwrap();
        let without = with.clone().special_tokens(false);
        assert_eq!(with.encode("The cats purr").unwrap(), [2, 4, 5, 6, 1, 3]);
        assert_eq!(with.encode("").unwrap(), [2, 3]);
        assert_eq!(without.encode("the [MASK]").unwrap(), [4, 7]);
        assert_eq!(without.encode("").unwrap(), [0; 0]);
    }

    /// A byte-level model in which any two bytes of `texts` merge, so that its ids show where words end.
    fn byte_pairs(texts: &[String], added: &[Json], pre_tokenizer: Json) -> Json {
        let is_shown = |byte: &u8| matches!(byte, b'!'..=b'~' | 0xa1..=0xac | 0xae..);
        let letter = |byte: u8| match is_shown(&byte) {
            true => char::from(byte).to_string(),
            false => ('Ā'..).nth((0..byte).filter(|b| !is_shown(b)).count()).unwrap().to_string(),
        };
        let used =
            std::collections::BTreeSet::from_iter(texts.iter().flat_map(|text| text.bytes()));
        let pairs = used.iter().flat_map(|&a| used.iter().map(move |&b| [a, b].map(letter)));
        let merges: Vec<_> = pairs.filter(|pair| pair != &["<", "a"]).collect();
        let tokens = (0..=255).map(letter).chain(merges.iter().map(|pair| pair.concat()));
        let vocab: serde_json::Map<_, _> = tokens.zip((0..).map(Json::from)).collect();
        let mut added = added.to_vec();
        added.iter_mut().zip(vocab.len()..).for_each(|(token, id)| token["id"] = id.into());
        json!({
            "version": "1.0", "truncation": null, "padding": null, "normalizer": null,
            "added_tokens": added,
            "pre_tokenizer": pre_tokenizer, "post_processor": null, "decoder": byte_level(true),
            "model": {"type": "BPE", "vocab": vocab, "merges": merges},
        })
    }

    fn byte_level(splits: bool) -> Json {
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": splits})
    }

    fn split_by(regex: &str) -> Json {
        let split = json!({"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": false});
        json!({"type": "Sequence", "pretokenizers": [split, byte_level(false)]})
    }

    #[test]
    fn a_byte_level_model_gives_the_ids_that_the_library_gives() {
        use bitcannon::regexes::*;
        let (folder, texts) = (tempfile::tempdir().unwrap(), library::awkward_texts());
        let qwen = CL100K.replace("{1,3}", "");
        let splits = [CL100K, &qwen, QWEN35, O200K, TEKKEN, KIMI_K2].map(split_by);
        let mut spaced = byte_level(true);
        spaced["add_prefix_space"] = true.into();
        let added = ["<|endoftext|>", "<a"].map(|token| special(0, token));
        for split in splits.into_iter().chain([byte_level(true), spaced]) {
            let path = folder.path().join("bpe.json");
            std::fs::write(&path, byte_pairs(&texts, &added, split).to_string()).unwrap();
            library::assert_same_ids(&path, &texts);
        }
    }

    #[test]
    fn an_added_token_is_found_wherever_a_long_text_is_cut() {
        let folder = tempfile::tempdir().unwrap();
        let (path, texts) = (folder.path().join("bpe.json"), library::awkward_texts());
        for (content, option) in [
            ("<a b>", "normalized"),
            ("<a", "rstrip"),
            ("<|endoftext|>", "rstrip"),
            ("<a", "lstrip"),
            ("<a", "single_word"),
            (" it", "single_word"),
        ] {
            let mut token = special(0, content);
            token[option] = true.into();
            let file = byte_pairs(&texts, &[token], byte_level(true));
            std::fs::write(&path, file.to_string()).unwrap();
            library::assert_same_ids(&path, &texts[..100]);
        }
    }

    #[test]
    fn any_regular_expression_can_split_the_words() {
        let tokenizer = load(byte_pairs(&["ab".into()], &[], split_by("a+"))).unwrap();
        // After the 256 bytes come aa, ab, ba and bb.
        assert_eq!(tokenizer.encode("abbaab").unwrap(), [97, 259, 256, 98]);
    }

    #[test]
    fn truncation_keeps_the_closing_token() {
        let four = load(word_pieces()).unwrap().truncate(4);
        assert_eq!(four.encode("The cats purr").unwrap(), [2, 4, 5, 3]);
        assert_eq!(
            four.clone().special_tokens(false).encode("The cats purr on").unwrap(),
            [4, 5, 6, 1]
        );
        assert_says(four.truncate(0).encode("cat").unwrap_err(), &["truncate to is 0"]);
    }

    #[test]
    fn the_vocabulary_includes_added_tokens() {
        let tokenizer = load(word_pieces()).unwrap();
        assert_eq!(tokenizer.vocab_size(), 8);
        let ids = ["[PAD]", "[MASK]", "##s", "dog"].map(|token| tokenizer.token_id(token));
        assert_eq!(ids, [Some(0), Some(7), Some(6), None]);
        assert_eq!(tokenizer.decode(&[2, 5, 6, 7]).unwrap(), "[CLS] cats [MASK]");
        assert_says(tokenizer.decode(&[8]).unwrap_err(), &["id 8", "vocabulary of 8"]);
    }

    #[test]
    fn padding_and_truncation_in_the_file_are_ignored() {
        let mut file = word_pieces();
        file["truncation"] =
            json!({"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0});
        file["padding"] = json!({
            "strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": null,
            "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]",
        });
        assert_eq!(load(file).unwrap().encode("the cats").unwrap(), [2, 4, 5, 6, 3]);
    }

    #[test]
    fn a_byte_order_mark_is_allowed() {
        let tokenizer = load(format!("\u{feff}{}", word_pieces())).unwrap();
        assert_eq!(tokenizer.encode("cat").unwrap(), [2, 5, 3]);
    }

    #[tokio::test]
    async fn workers_share_one_tokenizer() {
        let tokenizer = load(word_pieces()).unwrap();
        let texts = Pipeline::from_vec(["the cat", "cats"].repeat(200));
        let rows = all(texts.try_par_map(4, move |text| tokenizer.encode(text))).await;
        assert_eq!(rows, [[2, 4, 5, 3], [2, 5, 6, 3]].repeat(200));
    }

    #[test]
    fn a_missing_file_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = Tokenizer::from_file(folder.path().join("gone.json")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Setup);
        assert_says(error, &["cannot load the tokenizer", "gone.json", "os error 2"]);
    }

    #[test]
    fn a_damaged_file_is_named() {
        let whole = word_pieces().to_string();
        let bad_merge = json!({"version": "1.0", "model": {
            "type": "BPE", "vocab": {"a": 0}, "merges": [["a", "b"]],
        }});
        let unknown_model = whole.replace("WordPiece", "Unheard");
        for content in ["", "[]", "{}", &whole[..200], &unknown_model, &bad_merge.to_string()] {
            let error = load(content).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
            assert_says(error, &["cannot load the tokenizer", "tiny.json"]);
        }
    }
}
