//! Text to token ids.

#[cfg(feature = "tokenizer")]
mod by_words;
#[cfg(feature = "tokenizer")]
mod hugging_face;
mod tokenizer;
#[cfg(feature = "tokenizer")]
mod word_cache;

pub use tokenizer::Tokenizer;
