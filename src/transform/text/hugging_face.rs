//! `tokenizer.json`, through the crate `tokenizers`.

use std::path::Path;
use std::sync::Arc;

use tokenizers::{DecodeOptions, EncodeOptions, Tokenizer, TruncationParams};

use super::pieces::{allows_cuts, cut_after_word};
use crate::error::{BoxError, Error, Result, catch_panic};

/// A guess, which is about right for English.
const BYTES_PER_TOKEN: usize = 4;
/// The library keeps its buffers, so a long text is given to it in pieces of about this many bytes.
const LONGEST_PIECE: usize = 4096;

#[derive(Clone)]
pub(super) struct Model {
    tokenizer: Arc<Tokenizer>,
    options: Arc<EncodeOptions>,
    allows_cuts: bool,
    pub vocab_size: usize,
}

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Tokenizer, BoxError> {
            let json = std::fs::read_to_string(path)?;
            tokenizers::from_str(json.trim_start_matches('\u{feff}'))
        };
        let tokenizer = catch_panic(|| read().map_err(Error::setup)).flatten();
        let tokenizer = tokenizer.map_err(|error| {
            error.context(format_args!("cannot load the tokenizer {}", path.display()))
        })?;
        let options = EncodeOptions::default().without_padding().without_truncation();
        let highest = tokenizer.get_vocab(true).map(|(_, id)| id).max();
        Ok(Self {
            vocab_size: highest.map_or(0, |id| id as usize + 1),
            allows_cuts: allows_cuts(&tokenizer),
            tokenizer: Arc::new(tokenizer),
            options: Arc::new(options),
        })
    }

    pub fn special_tokens(mut self, add: bool) -> Self {
        Arc::make_mut(&mut self.options).add_special_tokens = add;
        self
    }

    /// At most `longest` ids.
    pub fn encode(&self, mut text: &str, longest: usize) -> Result<Vec<u32>> {
        let specials = self.tokenizer.get_post_processor().single().n_special();
        let mut tokens = Vec::with_capacity((text.len() / BYTES_PER_TOKEN).min(longest));
        let encode = |text, options: &EncodeOptions, tokens: &mut _| {
            self.tokenizer.encode_into(text, options, tokens).map_err(Error::bad)
        };
        if self.options.add_special_tokens && specials > 0 {
            // The library knows which special tokens close a text, and keeps them.
            let options = (*self.options).clone().with_truncation(TruncationParams::new(longest));
            encode(text, &options, &mut tokens)?;
        } else if self.allows_cuts {
            while tokens.len() < longest && !text.is_empty() {
                let bytes = (longest - tokens.len()).saturating_mul(BYTES_PER_TOKEN);
                let (piece, rest) = cut_after_word(text, bytes.clamp(64, LONGEST_PIECE));
                encode(piece, &self.options, &mut tokens)?;
                text = rest;
            }
        } else {
            encode(text, &self.options, &mut tokens)?;
        }
        Ok(tokens.iter().take(longest).map(|token| token.id()).collect())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, &DecodeOptions::keep_specials()).map_err(Error::bad)
    }

    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }
}
