//! What a WebP's decoder finds out too late, or not at all.

use std::io::Cursor;

use image::ImageDecoder;
use image::codecs::webp::WebPDecoder;

use crate::error::BoxError;

const CUT: &str = "the WebP is cut short";

/// The decoder makes up the last bytes of a cut file, and allocates whatever a chunk claims.
pub(super) fn open(bytes: &[u8]) -> Result<Box<dyn ImageDecoder + '_>, BoxError> {
    let mut rest = chunk(bytes).and_then(|(_, body)| body.get(4..)).ok_or(CUT)?;
    let decoder = WebPDecoder::new(Cursor::new(bytes))?;
    let (width, height) = decoder.dimensions();
    while rest.len() >= 8 {
        let (name, body) = chunk(rest).ok_or(CUT)?;
        if let (b"VP8 ", Some(&[w0, w1, h0, h1])) = (name, body.get(6..10)) {
            let side = |low, high: u8| u32::from(u16::from_le_bytes([low, high & 0x3f]));
            if side(w0, w1) > width || side(h0, h1) > height {
                return Err("a frame is larger than the WebP's header says".into());
            }
        }
        // An animation's frame has 16 bytes of its own, and then chunks.
        let own = if name == b"ANMF" { 16 } else { body.len().next_multiple_of(2) };
        rest = rest.get(8 + own..).unwrap_or_default();
    }
    Ok(Box::new(decoder))
}

/// The name and the content of the chunk that starts here.
fn chunk(bytes: &[u8]) -> Option<(&[u8; 4], &[u8])> {
    let (name, rest) = bytes.split_first_chunk()?;
    let (&len, rest) = rest.split_first_chunk()?;
    Some((name, rest.get(..u32::from_le_bytes(len) as usize)?))
}
