//! The other kinds of JPEG, such as progressive and CMYK.

use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::baseline::CUT;
use crate::error::BoxError;

pub(super) struct Jpeg<'a> {
    pub size: [usize; 2],
    decoder: JpegDecoder<ZCursor<&'a [u8]>>,
}

impl<'a> Jpeg<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Box<Self>, BoxError> {
        // Stray bytes between headers are common and harmless. Damage to the pixels is not.
        let lenient = DecoderOptions::default()
            .set_max_width(u16::MAX.into())
            .set_max_height(u16::MAX.into())
            .set_strict_mode(false);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
        decoder.decode_headers().map_err(described)?;
        // The decoder cannot add a fourth byte to colours that are stored as RGB.
        let is_rgb = decoder.input_colorspace() == Some(ColorSpace::RGB);
        let out = if is_rgb { ColorSpace::RGB } else { ColorSpace::RGBA };
        decoder.set_options(lenient.set_strict_mode(true).jpeg_set_out_colorspace(out));
        let (width, height) = decoder.dimensions().ok_or(CUT)?;
        Ok(Box::new(Self { size: [height, width], decoder }))
    }

    pub fn exif(&self) -> Option<Vec<u8>> {
        self.decoder.exif().cloned()
    }

    /// Four bytes for each pixel.
    pub fn decode(&mut self) -> Result<Vec<u8>, BoxError> {
        let pixels = self.decoder.decode().map_err(described)?;
        Ok(match self.decoder.output_colorspace() {
            Some(ColorSpace::RGB) => {
                pixels.as_chunks().0.iter().flat_map(|&[r, g, b]| [r, g, b, 0]).collect()
            }
            _ => pixels,
        })
    }
}

fn described(error: DecodeErrors) -> BoxError {
    match error.is_recoverable_eof() {
        true => CUT.into(),
        false => error.to_string().trim().trim_matches('"').into(),
    }
}
