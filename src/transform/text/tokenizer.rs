//! One type for all tokenizers.

#[cfg(feature = "tokenizer")]
use super::hugging_face::Model;
use crate::error::{Error, Result, positive};

/// Turns text into token ids. Clones are cheap, and threads can share one.
///
/// ```
/// use batchline::prelude::*;
///
/// let tokenizer = Tokenizer::bytes();
/// let mut rows = Pipeline::from_vec(vec!["Hé"]).try_par_map(Auto, move |text| tokenizer.encode(text)).blocking();
/// assert_eq!(rows.next().unwrap()?, [72, 195, 169]);
/// # Ok::<(), batchline::Error>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Tokenizer {{ vocab_size: {}, .. }}", self.vocab_size())]
pub struct Tokenizer {
    kind: Kind,
    longest: usize,
}

#[derive(Clone)]
enum Kind {
    Bytes,
    #[cfg(feature = "tokenizer")]
    File(Model),
}

impl Tokenizer {
    /// The tokenizer whose 256 ids are the bytes of the text's UTF-8.
    pub fn bytes() -> Self {
        Self { kind: Kind::Bytes, longest: usize::MAX }
    }

    /// Loads a Hugging Face `tokenizer.json`. It needs the feature `tokenizer`.
    ///
    /// Padding and truncation settings in the file are ignored: see
    /// [`truncate`](Self::truncate) and [`Padding`](crate::Padding).
    #[cfg(feature = "tokenizer")]
    pub fn from_file(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Model::load(path.as_ref())
            .map(|model| Self { kind: Kind::File(model), longest: usize::MAX })
    }

    /// Whether [`encode`](Self::encode) puts the model's special tokens, such as `[CLS]` and
    /// `[SEP]`, around each text. It does by default. The byte tokenizer has none.
    #[must_use]
    #[cfg_attr(not(feature = "tokenizer"), expect(unused_variables))]
    pub fn special_tokens(self, add: bool) -> Self {
        match self.kind {
            Kind::Bytes => self,
            #[cfg(feature = "tokenizer")]
            Kind::File(model) => Self { kind: Kind::File(model.special_tokens(add)), ..self },
        }
    }

    /// Keeps the first `tokens` of each text. Special tokens count, and a closing one stays if all fit.
    ///
    /// The rest is not counted, as it is by [`Padding::truncate`](crate::Padding::truncate). A tokenizer in the
    /// style of GPT-2 that neither normalizes nor adds special tokens does not even encode it, as a rule.
    ///
    /// ```
    /// assert_eq!(batchline::Tokenizer::bytes().truncate(2).encode("abc")?, [97, 98]);
    /// # Ok::<(), batchline::Error>(())
    /// ```
    #[must_use]
    pub fn truncate(self, tokens: usize) -> Self {
        Self { longest: tokens, ..self }
    }

    /// The ids of `text`.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        positive("the length to truncate to", self.longest)?;
        match &self.kind {
            Kind::Bytes => Ok(text.bytes().take(self.longest).map(u32::from).collect()),
            #[cfg(feature = "tokenizer")]
            Kind::File(model) => model.encode(text, self.longest),
        }
    }

    /// The text of `ids`, special tokens included. Bytes that are not UTF-8 become U+FFFD.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        if let Some(id) = ids.iter().find(|&&id| id as usize >= self.vocab_size()) {
            let message = format!("id {id} is outside the vocabulary of {}", self.vocab_size());
            return Err(Error::bad(message));
        }
        match &self.kind {
            Kind::Bytes => {
                let bytes = Vec::from_iter(ids.iter().map(|&id| id as u8));
                Ok(String::from_utf8_lossy(&bytes).into_owned())
            }
            #[cfg(feature = "tokenizer")]
            Kind::File(model) => model.decode(ids),
        }
    }

    /// One more than the highest id.
    pub fn vocab_size(&self) -> usize {
        match &self.kind {
            Kind::Bytes => 256,
            #[cfg(feature = "tokenizer")]
            Kind::File(model) => model.vocab_size,
        }
    }

    /// The id of a token as the vocabulary spells it, such as `<|endoftext|>` or `[PAD]`.
    pub fn token_id(&self, token: &str) -> Option<u32> {
        match &self.kind {
            Kind::Bytes => token.bytes().next().filter(|_| token.len() == 1).map(u32::from),
            #[cfg(feature = "tokenizer")]
            Kind::File(model) => model.token_id(token),
        }
    }
}
