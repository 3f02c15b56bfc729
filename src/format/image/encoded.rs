//! An image as it is stored.

use std::fmt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::error::Error;
use crate::format::cell::NAMED_FILE;

/// The bytes of an image file, such as a JPEG. [`Compose::decode`](crate::vision::Compose::decode)
/// makes pixels of them.
///
/// As a field of a record, it takes a WebDataset member, a TFRecord feature, a binary column, or
/// the `{bytes, path}` column of a Hugging Face dataset.
///
/// ```
/// use batchline::vision::EncodedImage;
///
/// #[derive(serde::Deserialize)]
/// struct Sample {
///     #[serde(alias = "jpeg", alias = "png", alias = "webp")]
///     jpg: EncodedImage,
///     cls: usize,
/// }
///
/// assert_eq!(EncodedImage::new(vec![0xff, 0xd8]).bytes().len(), 2);
/// ```
#[derive(Clone, PartialEq, Eq, derive_more::Debug)]
pub struct EncodedImage {
    #[debug("{}", bytes.len())]
    pub(crate) bytes: Bytes,
    pub(crate) path: Option<PathBuf>,
}

impl EncodedImage {
    /// Takes the bytes with no copy, and does not look at them.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), path: None }
    }

    /// The content of the file.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The file that it came from, or its key in a WebDataset, if that is known. Errors name it.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub(crate) fn locate(&self, error: Error) -> Error {
        match &self.path {
            Some(path) => error.context(path.display()),
            None => error,
        }
    }
}

impl<'de> Deserialize<'de> for EncodedImage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(NAMED_FILE, AnyForm)
    }
}

struct AnyForm;

impl<'de> Visitor<'de> for AnyForm {
    type Value = EncodedImage;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the bytes of an image file")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(
        self,
        inner: D,
    ) -> Result<EncodedImage, D::Error> {
        inner.deserialize_any(Self)
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<EncodedImage, E> {
        Ok(EncodedImage::new(bytes.to_vec()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<EncodedImage, E> {
        Err(E::custom("the image is null, which only an `Option` can take"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<EncodedImage, A::Error> {
        match (list.next_element()?, list.next_element::<IgnoredAny>()?) {
            (Some(only), None) => Ok(only),
            _ => Err(de::Error::custom("the list must hold exactly one image")),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<EncodedImage, A::Error> {
        let (mut image, mut path) = (None::<EncodedImage>, None::<String>);
        while let Some(name) = fields.next_key::<String>()? {
            match &*name {
                "bytes" => image = fields.next_value()?,
                "path" => path = fields.next_value()?,
                _ => _ = fields.next_value::<IgnoredAny>()?,
            }
        }
        match (image, path) {
            (Some(image), path) => Ok(EncodedImage { path: path.map(Into::into), ..image }),
            (None, Some(path)) => Err(de::Error::custom(format_args!(
                "the record holds only the path {path:?}, and not the image: read such files with `ImageList`"
            ))),
            (None, None) => Err(de::Error::missing_field("bytes")),
        }
    }
}
