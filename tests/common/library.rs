//! Comparing our early stop with the library alone.

use std::path::Path;

use batchline::{SeededRng, Tokenizer};
use tokenizers::EncodeOptions;

/// Random rows of the pieces on which word patterns and added tokens turn.
pub fn awkward_texts() -> Vec<String> {
    let pieces = [
        " ",
        " ",
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        "\0",
        "a",
        "it",
        "'s",
        "'LL",
        "é",
        "漢字",
        "я",
        "Ⅻ",
        "\u{93e}",
        "🙂",
        "1234",
        "?!",
        "/",
        "Aa",
        "<",
        "<|",
        "<b",
        "xxxxxxx",
        "xxxxxxxxxxxxxx",
        "<|endoftext|>",
        "<a",
        "<a b>",
        "<az",
    ];
    let mut rng = SeededRng::new(1);
    let text = |row: usize| {
        let len = rng.below(if row.is_multiple_of(7) { 3000 } else { 30 });
        (0..len).map(|_| pieces[rng.below(pieces.len())]).collect()
    };
    (0..400).map(text).collect()
}

pub fn assert_same_ids(path: &Path, texts: &[String]) {
    let theirs = tokenizers::from_file(path).unwrap();
    let ours = Tokenizer::from_file(path).unwrap();
    for text in texts {
        let mut tokens = Vec::new();
        theirs.encode_into(text, &EncodeOptions::default(), &mut tokens).unwrap();
        for longest in [1, 17, 100, 512, usize::MAX] {
            let expected: Vec<u32> = tokens.iter().take(longest).map(|token| token.id()).collect();
            let ids = ours.clone().truncate(longest).encode(text).unwrap();
            assert_eq!(ids, expected, "{longest} tokens of {text:?}");
        }
    }
}
