//! JPEG, PNG and WebP, told apart by their first bytes.

mod baseline;
mod encoded;
mod jpeg;
mod webp;

use std::io::Cursor;
use std::ops::Range;

use image::codecs::png::PngDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, Limits};

use self::baseline::Header;
pub(crate) use self::baseline::Workspace;
pub use self::encoded::EncodedImage;
use self::jpeg::Jpeg;
use crate::error::{BoxError, Error, ErrorKind, Result, catch_panic};

/// Red, green, blue, and a byte with no meaning. Four suit vector instructions better than three.
pub(crate) type Rgbx = [u8; 4];

/// Rows, and then columns.
pub(crate) type Area = [Range<usize>; 2];

const CUT: &str = "the JPEG is cut short";

/// What a PNG's decoder may take for text, profiles and rows.
const PNG_WORKSPACE: u64 = 256 << 20;

/// An image whose header has been read.
pub(crate) struct Opened<'a> {
    /// Height and width, as stored.
    pub size: [usize; 2],
    decoder: Decoder<'a>,
}

enum Decoder<'a> {
    Baseline(Header<'a>),
    Jpeg(Box<Jpeg<'a>>),
    Other(Box<dyn ImageDecoder + 'a>),
}

impl<'a> Opened<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let decoder = match image::guess_format(bytes) {
            Ok(ImageFormat::Jpeg) => match Header::parse(bytes) {
                Some(header) => Decoder::Baseline(header),
                None => Decoder::Jpeg(guarded(|| Jpeg::open(bytes))?),
            },
            Ok(ImageFormat::Png) => Decoder::Other(guarded(|| {
                let mut limits = Limits::no_limits();
                limits.max_alloc = Some(PNG_WORKSPACE);
                Ok(Box::new(PngDecoder::with_limits(Cursor::new(bytes), limits)?))
            })?),
            Ok(ImageFormat::WebP) => Decoder::Other(guarded(|| webp::open(bytes))?),
            other => return Err(unknown(bytes, other.ok())),
        };
        let size = match &decoder {
            Decoder::Baseline(header) => header.size,
            Decoder::Jpeg(jpeg) => jpeg.size,
            Decoder::Other(other) => {
                let (width, height) = other.dimensions();
                [height as usize, width as usize]
            }
        };
        Ok(Self { size, decoder })
    }

    /// EXIF's orientation, from 1 to 8. It is 1 if the block is missing or damaged.
    pub fn orientation(&mut self) -> u8 {
        let exif = match &mut self.decoder {
            Decoder::Baseline(header) => header.exif.map(Vec::from),
            Decoder::Jpeg(jpeg) => jpeg.exif(),
            Decoder::Other(other) => guarded(|| Ok(other.exif_metadata()?)).ok().flatten(),
        };
        let exif = exif.as_deref().map(|exif| exif.strip_prefix(b"Exif\0\0").unwrap_or(exif));
        exif.and_then(Orientation::from_exif_chunk).map_or(1, Orientation::to_exif)
    }

    /// Writes the pixels of `area` into `out`, whose rows lie `stride` apart.
    pub fn decode(
        self,
        area: &Area,
        out: &mut [Rgbx],
        stride: usize,
        workspace: &mut Workspace,
    ) -> Result<()> {
        guarded(|| {
            let whole = match self.decoder {
                Decoder::Baseline(header) => return header.decode(area, out, stride, workspace),
                Decoder::Jpeg(mut jpeg) => jpeg.decode()?,
                Decoder::Other(other) => DynamicImage::from_decoder(other)?.into_rgba8().into_raw(),
            };
            let ([rows, columns], pixels) = (area, whole.as_chunks().0);
            for (y, out) in rows.clone().zip(out.chunks_mut(stride)) {
                out[..columns.len()].copy_from_slice(&pixels[y * self.size[1]..][columns.clone()]);
            }
            Ok(())
        })
    }
}

/// Whatever a decoder does with a file, the outcome is one bad record.
fn guarded<T>(decode: impl FnOnce() -> Result<T, BoxError>) -> Result<T> {
    let outcome = catch_panic(decode).unwrap_or_else(|panic| Err(panic.to_string().into()));
    outcome.map_err(|cause| {
        Error::adopt(ErrorKind::BadRecord, cause).context("the image cannot be decoded")
    })
}

fn unknown(bytes: &[u8], format: Option<ImageFormat>) -> Error {
    Error::bad(match format {
        _ if bytes.is_empty() => "the image is empty".into(),
        Some(format) => {
            let name = format!("{format:?}").to_uppercase();
            format!("the image is {name}, and only JPEG, PNG and WebP can be decoded")
        }
        None => {
            let start = bytes[..bytes.len().min(16)].escape_ascii();
            format!("this is no JPEG, PNG or WebP: it starts with \"{start}\"")
        }
    })
}
