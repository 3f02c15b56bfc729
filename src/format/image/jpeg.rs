//! Some rows of a JPEG.

use std::ops::Range;

use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

use crate::error::BoxError;

const CUT: &str = "the JPEG is cut short";

pub(super) struct Jpeg<'a> {
    pub size: [usize; 2],
    decoder: JpegDecoder<ZCursor<&'a [u8]>>,
    has_end: bool,
}

impl<'a> Jpeg<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Box<Self>, BoxError> {
        // Stray bytes between headers are common and harmless. Damage to the pixels is not.
        let lenient = DecoderOptions::default()
            .set_max_width(u16::MAX.into())
            .set_max_height(u16::MAX.into())
            .jpeg_set_out_colorspace(ColorSpace::RGBA)
            .set_strict_mode(false);
        let decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
        let mut jpeg = Box::new(Self { size: [0, 0], decoder, has_end: false });
        let decoder = &mut jpeg.decoder;
        decoder.decode_headers().map_err(described)?;
        // A thumbnail in the headers has an end mark of its own.
        let scan = decoder.inner_reader().position().map_err(|_| CUT)? as usize;
        jpeg.has_end = memchr::memmem::rfind(bytes.get(scan..).ok_or(CUT)?, b"\xff\xd9").is_some();
        decoder.set_options(lenient.set_strict_mode(true));
        let (width, height) = decoder.dimensions().ok_or(CUT)?;
        jpeg.size = [height, width];
        Ok(jpeg)
    }

    pub fn exif(&self) -> Option<Vec<u8>> {
        self.decoder.exif().cloned()
    }

    pub fn decode(mut self: Box<Self>, rows: Range<usize>, out: &mut [u8]) -> Result<(), BoxError> {
        let ([height, width], mut lines) = (self.size, self.decoder.scanline_output());
        lines.start().map_err(described)?;
        // Without its end mark the file may be cut, which must not depend on the crop to be seen.
        let last = if self.has_end { rows.end } else { height };
        while lines.output_scanline() < last {
            let status = match lines.output_scanline() {
                at if at < rows.start => lines.skip_scanlines(rows.start - at),
                at if at >= rows.end => lines.skip_scanlines(last - at),
                at => lines.read_scanlines(&mut out[(at - rows.start) * 4 * width..], 4 * width),
            };
            if !matches!(
                status.map_err(described)?,
                ScanlineReadStatus::RowsProcessed { rows: 1.. }
            ) {
                return Err(CUT.into());
            }
        }
        Ok(())
    }
}

fn described(error: zune_jpeg::errors::DecodeErrors) -> BoxError {
    match error.is_recoverable_eof() {
        true => CUT.into(),
        false => error.to_string().trim().trim_matches('"').into(),
    }
}
