//! Cutting a text into pieces whose ids, joined, are those of the whole.
//!
//! `tokenizers` encodes all of a text before it truncates. Piece by piece, we can stop early.

use bitcannon::regexes::{CL100K, GPT2, KIMI_K2, O200K, QWEN35, TEKKEN};
use tokenizers::pipeline::PreTokenizer;
use tokenizers::pre_tokenizers::SplitPattern;
use tokenizers::{SplitDelimiterBehavior, Tokenizer};

/// Cuts at the first space from byte `from` on that follows a letter.
pub(super) fn cut_after_word(text: &str, from: usize) -> (&str, &str) {
    let spaces = text.as_bytes().iter().enumerate().skip(from).filter(|(_, byte)| **byte == b' ');
    let cut = spaces.map(|(at, _)| at).find(|&at| text[..at].ends_with(char::is_alphabetic));
    text.split_at(cut.unwrap_or(text.len()))
}

/// Whether [`cut_after_word`] changes no id. Every GPT pattern ends a word there and none looks
/// behind, but a normalizer or an added token could reach across the cut.
pub(super) fn allows_cuts(tokenizer: &Tokenizer) -> bool {
    let steps = match tokenizer.get_pre_tokenizer() {
        PreTokenizer::Sequence(steps) => steps.pre_tokenizers(),
        one => std::slice::from_ref(one),
    };
    let [PreTokenizer::Split(split)] = steps else { return false };
    let SplitPattern::Regex(regex) = &split.pattern else { return false };
    let qwen = CL100K.replace("{1,3}", "");
    let takes_a_space =
        tokenizer.get_added_vocabulary().get_added_tokens_decoder().any(|(_, token)| {
            token.content.contains(' ')
                || token.rstrip && token.content.ends_with(char::is_alphabetic)
        });
    [GPT2, CL100K, &qwen, QWEN35, O200K, TEKKEN, KIMI_K2].contains(&&*regex.pattern)
        && split.behavior == SplitDelimiterBehavior::Isolated
        && !split.invert
        && tokenizer.get_normalizers().is_empty()
        && tokenizer.get_piece_normalizer().is_none()
        && !takes_a_space
}
