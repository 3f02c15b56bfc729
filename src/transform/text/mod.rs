//! Text to token ids.

#[cfg(feature = "tokenizer")]
mod hugging_face;
mod tokenizer;

pub use tokenizer::Tokenizer;
