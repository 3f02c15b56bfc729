//! UTF-16 files, which Windows tools save with a byte order mark.

use bytes::Bytes;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

/// Turns UTF-16 into UTF-8.
pub(crate) struct Utf16(Decoder);

impl Utf16 {
    /// A decoder, if `head` starts with a UTF-16 byte order mark.
    pub fn detect(head: &[u8]) -> Option<Self> {
        let (encoding, _) = Encoding::for_bom(head).filter(|(encoding, _)| *encoding != UTF_8)?;
        Some(Self(encoding.new_decoder_with_bom_removal()))
    }

    /// Half a character becomes a byte that is never in UTF-8, which makes its line a bad record.
    pub fn decode(&mut self, mut input: &[u8], is_last: bool) -> Bytes {
        let (mut output, mut length) = (vec![0; 2 * input.len() + 16], 0);
        loop {
            let (result, read, written) =
                self.0.decode_to_utf8_without_replacement(input, &mut output[length..], is_last);
            (input, length) = (&input[read..], length + written);
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {
                    unreachable!("two bytes of UTF-16 make at most three of UTF-8")
                }
                DecoderResult::Malformed(..) => {
                    output[length] = 0xff;
                    length += 1;
                }
            }
        }
        output.truncate(length);
        output.into()
    }
}
