//! `tokenizer.json`, through the crates that `tokenizers` is made of.

use std::path::Path;
use std::sync::Arc;

use tk_encode::TruncationParams;
use tk_encode::pipeline::{DecodeOptions, EncodeOptions, Tokenizer};

use super::by_words::ByWords;
use crate::error::{BoxError, Error, Result, catch_panic};

#[derive(Clone)]
pub(super) struct Model {
    tokenizer: Arc<Tokenizer>,
    options: Arc<EncodeOptions>,
    by_words: Option<Arc<ByWords>>,
    pub vocab_size: usize,
}

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        let read = || -> Result<Tokenizer, BoxError> {
            let json = std::fs::read_to_string(path)?;
            let json = tk_convert::canonicalize_str(json.trim_start_matches('\u{feff}'))?;
            tk_serialize::from_json(&json)
        };
        let tokenizer = catch_panic(|| read().map_err(Error::setup)).flatten();
        let tokenizer = tokenizer.map_err(|error| {
            error.context(format_args!("cannot load the tokenizer {}", path.display()))
        })?;
        let options = EncodeOptions::default().without_padding().without_truncation();
        let highest = tokenizer.get_vocab(true).map(|(_, id)| id).max();
        Ok(Self {
            vocab_size: highest.map_or(0, |id| id as usize + 1),
            by_words: ByWords::new(&tokenizer).map(Arc::new),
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
        let specials = self.tokenizer.get_post_processor().single().n_special();
        let adds_specials = self.options.add_special_tokens && specials > 0;
        if let Some(quick) =
            self.by_words.as_ref().filter(|quick| !adds_specials && quick.suits(text))
        {
            return quick.encode(&self.tokenizer, text, longest).map_err(Error::bad);
        }
        let mut options = (*self.options).clone();
        if adds_specials {
            options = options.with_truncation(TruncationParams::new(longest));
        }
        // A token is about four bytes of English.
        let mut tokens = Vec::with_capacity(text.len() / 4);
        self.tokenizer.encode_into(text, &options, &mut tokens).map_err(Error::bad)?;
        Ok(tokens.iter().take(longest).map(|token| token.id()).collect())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, &DecodeOptions::keep_specials()).map_err(Error::bad)
    }

    pub fn token_id(&self, token: &str) -> Option<u32> {
        self.tokenizer.token_to_id(token)
    }
}
