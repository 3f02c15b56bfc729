//! JPEG, PNG, WebP, BMP, GIF, PNM and TIFF, told apart by their first bytes.

mod baseline;
mod depth;
mod encoded;
mod jpeg;
mod pixels;
mod png;
mod webp;

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use self::baseline::Header;
pub(crate) use self::baseline::Workspace;
pub use self::encoded::EncodedImage;
use self::jpeg::Jpeg;
pub(crate) use self::pixels::{Area, Rgbx};
use crate::error::{BoxError, Error, ErrorKind, Result, catch_panic};

/// An image whose header has been read.
pub(crate) struct Opened<'a> {
    /// Height and width, as stored.
    pub size: [usize; 2],
    decoder: Decoder<'a>,
}

enum Decoder<'a> {
    Baseline(Header<'a>),
    Jpeg(Box<Jpeg<'a>>),
    Png(Box<dyn ImageDecoder + 'a>, &'a [u8]),
    Other(Box<dyn ImageDecoder + 'a>),
}

impl<'a> Opened<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let decoder = match image::guess_format(bytes) {
            Ok(ImageFormat::Jpeg) => match Header::parse(bytes) {
                Some(header) => Decoder::Baseline(header),
                None => Decoder::Jpeg(guarded(|| Jpeg::open(bytes))?),
            },
            Ok(ImageFormat::Png) => Decoder::Png(guarded(|| png::open(bytes))?, bytes),
            Ok(ImageFormat::WebP) => Decoder::Other(guarded(|| webp::open(bytes))?),
            Ok(
                format @ (ImageFormat::Bmp
                | ImageFormat::Gif
                | ImageFormat::Pnm
                | ImageFormat::Tiff),
            ) => Decoder::Other(guarded(|| {
                Ok(Box::new(ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?))
            })?),
            other => return Err(unknown(bytes, other.ok())),
        };
        let size = match &decoder {
            Decoder::Baseline(header) => header.size,
            Decoder::Jpeg(jpeg) => jpeg.size,
            Decoder::Png(other, _) | Decoder::Other(other) => {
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
            Decoder::Png(_, bytes) => png::exif(bytes).map(Vec::from),
            Decoder::Other(other) => match guarded(|| Ok(other.exif_metadata()?)) {
                Ok(Some(exif)) => Some(exif),
                // A TIFF has the tag among its own.
                _ => return guarded(|| Ok(other.orientation()?)).map_or(1, Orientation::to_exif),
            },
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
                Decoder::Png(other, _) | Decoder::Other(other) => {
                    depth::to_bytes(DynamicImage::from_decoder(other)?)?
                }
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
    let name = match (bytes.get(4..12), format) {
        _ if bytes.is_empty() => return Error::bad("the image is empty"),
        (Some(b"ftypheic" | b"ftypheix" | b"ftypmif1" | b"ftypmsf1"), _) => "HEIC".into(),
        (Some(b"ftypavif" | b"ftypavis"), _) => "AVIF".into(),
        (Some(b"JXL \r\n\x87\n"), _) => "JPEG XL".into(),
        (Some(b"jP  \r\n\x87\n"), _) => "JPEG 2000".into(),
        (_, Some(format)) => format!("{format:?}").to_uppercase(),
        _ => {
            let start = bytes[..bytes.len().min(16)].escape_ascii();
            return Error::bad(format!(
                "this is no image of a known format: it starts with \"{start}\""
            ));
        }
    };
    Error::bad(format!("the image is {name}, which cannot be decoded: convert it to JPEG or PNG"))
}
