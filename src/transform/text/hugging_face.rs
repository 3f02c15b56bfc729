//! `tokenizer.json`, through the `tokenizers` crate.

use std::cell::RefCell;
use std::path::Path;
use std::sync::Arc;

use tokenizers::pipeline::{
    EncodeOptions, Override, PipelinePreTokenizer, PipelineToken, PipelineTokenizer,
};
use tokenizers::{SplitDelimiterBehavior, TruncationParams};

use crate::error::{BoxError, Error, ErrorKind, Result, catch_panic};

/// The longest run of unused ids that a vocabulary may have below its highest.
const LONGEST_GAP: u32 = 1 << 16;
/// The room that each thread keeps for the next text.
const KEPT_TOKENS: usize = 1 << 16;
/// Fewer bytes than this are not worth a call of their own.
const LEAST_PIECE: usize = 64;

#[derive(Clone)]
pub(super) struct Model {
    tokenizer: Arc<PipelineTokenizer>,
    options: Arc<EncodeOptions>,
    /// Whether a text that is cut between a letter and a space gives the same tokens in pieces.
    splits_at_spaces: bool,
    pub vocab_size: usize,
}

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<PipelineTokenizer, BoxError> {
            let json = std::fs::read_to_string(path)?;
            tokenizers::from_json(&tokenizers::canonicalize_str(
                json.trim_start_matches('\u{feff}'),
            )?)
        };
        let tokenizer = catch_panic(|| read().map_err(Error::setup)).flatten();
        let tokenizer = tokenizer.map_err(|error| {
            error.context(format_args!("cannot load the tokenizer {}", path.display()))
        })?;
        let options = EncodeOptions {
            padding: Override::Off,
            truncation: Override::Off,
            ..EncodeOptions::default()
        };
        Ok(Self {
            vocab_size: vocab_size(&tokenizer),
            splits_at_spaces: splits_at_spaces(&tokenizer),
            tokenizer: Arc::new(tokenizer),
            options: Arc::new(options),
        })
    }

    pub fn special_tokens(mut self, add: bool) -> Self {
        Arc::make_mut(&mut self.options).add_special_tokens = add;
        self
    }

    /// At most `longest` ids.
    pub fn encode(&self, text: &str, longest: usize) -> Result<Vec<u32>> {
        thread_local! {
            static TOKENS: RefCell<Vec<PipelineToken>> = const { RefCell::new(Vec::new()) };
        }
        TOKENS.with_borrow_mut(|tokens| {
            tokens.clear();
            tokens.shrink_to(KEPT_TOKENS);
            self.encode_into(text, longest, tokens).map_err(bad_record)?;
            Ok(tokens.iter().take(longest).map(|token| token.id()).collect())
        })
    }

    fn encode_into(
        &self,
        mut text: &str,
        longest: usize,
        tokens: &mut Vec<PipelineToken>,
    ) -> Result<(), BoxError> {
        let specials = self.tokenizer.get_post_processor().single.n_special();
        if self.options.add_special_tokens && specials > 0 {
            let cut = TruncationParams { max_length: longest, ..TruncationParams::default() };
            let options =
                EncodeOptions { truncation: Override::With(cut), ..(*self.options).clone() };
            return self.tokenizer.encode_into(text, &options, tokens);
        }
        while tokens.len() < longest && !text.is_empty() {
            // A token is about four bytes of English.
            let enough = (longest - tokens.len()).saturating_mul(4).max(LEAST_PIECE);
            let cut = if self.splits_at_spaces { word_end(text, enough) } else { None };
            let (piece, rest) = text.split_at(cut.unwrap_or(text.len()));
            self.tokenizer.encode_into(piece, &self.options, tokens)?;
            text = rest;
        }
        Ok(())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, false).map_err(bad_record)
    }

    pub fn token_id(&self, token: &str) -> Option<u32> {
        let model = self.tokenizer.get_model();
        let in_model = || {
            (0..self.vocab_size as u32)
                .find(|&id| model.id_to_token(id).is_some_and(|known| known == token))
        };
        self.tokenizer.get_added_vocabulary().token_to_id(token).or_else(in_model)
    }
}

/// The first space from byte `from` on that follows a letter.
fn word_end(text: &str, from: usize) -> Option<usize> {
    let mut pairs = text.as_bytes().get(from - 1..)?.windows(2);
    pairs.position(|pair| pair[0].is_ascii_alphabetic() && pair[1] == b' ').map(|at| from + at)
}

/// The patterns of GPT-2 and its successors end a word there, and never look behind. Nothing else
/// may reach across the cut.
fn splits_at_spaces(tokenizer: &PipelineTokenizer) -> bool {
    let PipelinePreTokenizer::Split(split) = tokenizer.get_pre_tokenizer() else { return false };
    let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    split.grammar().is_some()
        && split.behavior == SplitDelimiterBehavior::Isolated
        && !split.invert
        && tokenizer.get_normalizers().is_empty()
        && added.values().all(|token| !token.rstrip && !token.content.contains(' '))
}

/// The models do not tell their size, only whether an id is theirs.
fn vocab_size(tokenizer: &PipelineTokenizer) -> usize {
    let (mut id, mut end) = (0, 0);
    while id - end < LONGEST_GAP {
        id += 1;
        if tokenizer.get_model().id_to_token(id - 1).is_some() {
            end = id;
        }
    }
    let added = tokenizer.get_added_vocabulary().get_vocab().into_values();
    added.map(|id| id as usize + 1).fold(end as usize, usize::max)
}

fn bad_record(error: BoxError) -> Error {
    Error::new(ErrorKind::BadRecord, error)
}
