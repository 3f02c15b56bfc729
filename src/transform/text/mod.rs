//! Text to token ids.

#[cfg(feature = "tokenizer")]
mod hugging_face;
#[cfg(feature = "tokenizer")]
mod pieces;
mod tokenizer;

pub use tokenizer::Tokenizer;
