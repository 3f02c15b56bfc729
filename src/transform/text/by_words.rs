//! A quicker way to the same ids, for tokenizers in the style of GPT-2.
//!
//! `tokenizers` spends most of its time waiting for its word cache, one miss after another. Here
//! the words of a text are all announced before the first is looked up. The library still splits
//! the text, and encodes every word that is not in the cache.

use std::cell::RefCell;
use std::sync::Mutex;

use bitcannon::regexes::{CL100K, GPT2, KIMI_K2, O200K, QWEN35, TEKKEN};
use tk_encode::SplitDelimiterBehavior;
use tk_encode::pipeline::{
    Model, ModelScratch, PreTokenize, PreTokenizer, PreTokenizerScratch, Span, Token, Tokenize,
    Tokenizer,
};
use tk_encode::pre_tokenizers::SplitPattern;

use super::word_cache::{IDS, Key, WordCache};
use crate::error::BoxError;
use crate::system::sync::lock;

/// A long text is split this many bytes at a time, so that the buffers stay small.
const PIECE: usize = 4096;
/// The most ids that a thread keeps room for between texts.
const KEPT: usize = 1 << 16;

pub(super) struct ByWords {
    cache: WordCache,
    /// The tokens that the library finds before it splits a text, sorted.
    added: Vec<String>,
    /// The bytes that those start with.
    leads: [u8; 3],
    /// The library's own, which hold a cache each and so must outlive any thread.
    idle: Mutex<Vec<ModelScratch>>,
}

#[derive(Default)]
struct Buffers {
    split: PreTokenizerScratch,
    words: Vec<Span>,
    keys: Vec<Key>,
    tokens: Vec<Token>,
    ids: Vec<u32>,
}

impl ByWords {
    /// For a tokenizer that only splits by one of the GPT patterns and then encodes each word.
    pub fn new(tokenizer: &Tokenizer) -> Option<Self> {
        let steps = match tokenizer.get_pre_tokenizer() {
            PreTokenizer::Sequence(steps) => steps.pre_tokenizers(),
            one => std::slice::from_ref(one),
        };
        let [PreTokenizer::Split(split)] = steps else { return None };
        let SplitPattern::Regex(regex) = &split.pattern else { return None };
        let qwen = CL100K.replace("{1,3}", "");
        let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
        let mut added: Vec<String> = added.map(|(_, token)| token.content).collect();
        added.sort();
        let mut leads: Vec<u8> = added.iter().filter_map(|token| token.bytes().next()).collect();
        leads.dedup();
        let is_plain = [GPT2, CL100K, &qwen, QWEN35, O200K, TEKKEN, KIMI_K2]
            .contains(&&*regex.pattern)
            && split.behavior == SplitDelimiterBehavior::Isolated
            && !split.invert
            && tokenizer.get_normalizers().is_empty()
            && tokenizer.get_piece_normalizer().is_none()
            && matches!(tokenizer.get_model(), Model::BPE(_));
        // No UTF-8 has the byte 0xff.
        let three = std::array::from_fn(|at| *leads.get(at).unwrap_or(&0xff));
        (is_plain && leads.len() <= 3).then(|| Self {
            cache: WordCache::new(),
            added,
            leads: three,
            idle: Mutex::default(),
        })
    }

    /// Whether the text is free of added tokens, which are left to the library.
    pub fn suits(&self, text: &str) -> bool {
        let [a, b, c] = self.leads;
        !memchr::memchr3_iter(a, b, c, text.as_bytes())
            .any(|at| self.starts_with_added(&text.as_bytes()[at..]))
    }

    fn starts_with_added(&self, mut text: &[u8]) -> bool {
        // Any token that starts the text also starts the last one that sorts before the text.
        while let Some(at) =
            self.added.partition_point(|token| token.as_bytes() <= text).checked_sub(1)
        {
            let token = self.added[at].as_bytes();
            let shared = token.iter().zip(text).take_while(|(a, b)| a == b).count();
            if shared == token.len() {
                return true;
            }
            text = &text[..shared];
        }
        false
    }

    /// The first `longest` ids of a text that [`suits`](Self::suits).
    pub fn encode(
        &self,
        tokenizer: &Tokenizer,
        mut text: &str,
        longest: usize,
    ) -> Result<Vec<u32>, BoxError> {
        thread_local! {
            static BUFFERS: RefCell<Buffers> = RefCell::default();
        }
        BUFFERS.with_borrow_mut(|buffers| {
            let (mut count, mut scratch) = (0, None);
            while count < longest && !text.is_empty() {
                // A token is about four bytes of English.
                let piece;
                (piece, text) =
                    split_after_word(text, (longest - count).saturating_mul(4).clamp(64, PIECE));
                if u32::try_from(piece.len()).is_err() {
                    return Err("the text has more than 4 GiB with no space".into());
                }
                buffers.words.clear();
                tokenizer.get_pre_tokenizer().pre_tokenize(
                    piece,
                    &mut buffers.split,
                    &mut buffers.words,
                )?;
                count =
                    self.encode_words(tokenizer.get_model(), piece, count, buffers, &mut scratch)?;
            }
            if let Some(scratch) = scratch {
                lock(&self.idle).push(scratch);
            }
            let ids = buffers.ids[..count.min(longest)].to_vec();
            if buffers.ids.len() > KEPT {
                *buffers = Buffers::default();
            }
            Ok(ids)
        })
    }

    /// Writes the ids of `words` after the first `count` in the buffer, and returns the new count.
    fn encode_words(
        &self,
        model: &Model,
        text: &str,
        mut count: usize,
        Buffers { words, keys, tokens, ids, .. }: &mut Buffers,
        scratch: &mut Option<ModelScratch>,
    ) -> Result<usize, BoxError> {
        keys.clear();
        keys.extend(words.iter().map(|word| {
            let key = Key::new(&text.as_bytes()[word.start as usize..], word.range().len());
            self.cache.announce(key);
            key
        }));
        let make_room = |ids: &mut Vec<u32>, len: usize| ids.resize(ids.len().max(len), 0);
        make_room(ids, count + IDS * keys.len());
        let mut done = 0;
        loop {
            let room = ids.as_mut_slice();
            for (known, len) in keys[done..].iter().map_while(|&key| self.cache.get(key)) {
                room[count..count + IDS].copy_from_slice(&known);
                (count, done) = (count + len, done + 1);
            }
            let Some(word) = words.get(done) else { return Ok(count) };
            let idle = || lock(&self.idle).pop().unwrap_or_else(|| model.init_scratch());
            tokens.clear();
            model.tokenize(&text[word.range()], scratch.get_or_insert_with(idle), tokens)?;
            make_room(ids, count + tokens.len() + IDS * (keys.len() - done));
            let new = &mut ids[count..count + tokens.len()];
            new.iter_mut().zip(&*tokens).for_each(|(id, token)| *id = token.id());
            self.cache.offer(keys[done], new);
            (count, done) = (count + tokens.len(), done + 1);
        }
    }
}

/// Cuts at the first space from byte `from` on that follows a letter. Every GPT pattern ends a
/// word there, and none looks behind.
fn split_after_word(text: &str, from: usize) -> (&str, &str) {
    let spaces = text.as_bytes().iter().enumerate().skip(from).filter(|(_, byte)| **byte == b' ');
    let cut = spaces.map(|(at, _)| at).find(|&at| text[..at].ends_with(char::is_alphabetic));
    text.split_at(cut.unwrap_or(text.len()))
}
