//! `tokenizer.json`, through the `tokenizers` crate.

use std::path::Path;
use std::sync::Arc;

use tokenizers::TruncationParams;
use tokenizers::pipeline::{EncodeOptions, Override, PipelineTokenizer};

use super::by_words::ByWords;
use crate::error::{BoxError, Error, Result, catch_panic};

/// The longest run of unused ids that a vocabulary may have below its highest.
const LONGEST_GAP: u32 = 1 << 16;

#[derive(Clone)]
pub(super) struct Model {
    tokenizer: Arc<PipelineTokenizer>,
    options: Arc<EncodeOptions>,
    by_words: Option<Arc<ByWords>>,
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
        let specials = self.tokenizer.get_post_processor().single.n_special();
        let adds_specials = self.options.add_special_tokens && specials > 0;
        if let Some(quick) =
            self.by_words.as_ref().filter(|quick| !adds_specials && quick.suits(text))
        {
            return quick.encode(&self.tokenizer, text, longest).map_err(Error::bad);
        }
        let mut options = (*self.options).clone();
        if adds_specials {
            options.truncation = Override::With(TruncationParams {
                max_length: longest,
                ..TruncationParams::default()
            });
        }
        // A token is about four bytes of English.
        let mut tokens = Vec::with_capacity(text.len() / 4);
        self.tokenizer.encode_into(text, &options, &mut tokens).map_err(Error::bad)?;
        Ok(tokens.iter().take(longest).map(|token| token.id()).collect())
    }

    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        self.tokenizer.decode(ids, false).map_err(Error::bad)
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
